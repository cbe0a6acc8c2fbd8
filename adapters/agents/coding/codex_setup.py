"""What Codex is started with: the settings that make `allow` hold, the `schedule` tool, and a scout's own home.

Codex reads files through the shell, so no command is refused by name. Its sandbox bounds what a command can do.
"""

import json
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve

from .flags import Flags
from .turn import Job, Start

Layer = dict[str, Any]

_APPROVED = {"default_tools_approval_mode": "approve"}
_UNSANDBOXED = ("--dangerously-bypass-approvals-and-sandbox", "--yolo")
PERMITTING_SWITCHES = (*_UNSANDBOXED, "--approve-for-me", "--full-auto")
_PERMITTING_FLAGS = (*PERMITTING_SWITCHES, "-s", "--sandbox", "--add-dir")
_PERMITTING_KEYS = (
    "sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions", "approval_policy",
    "approvals_reviewer",
)  # fmt: skip
# Features that bring tools from elsewhere, which count as `other`.
_OTHER_TOOLS = (
    "apps",
    "plugins",
    "browser_use",
    "computer_use",
    "image_generation",
    "skill_mcp_dependency_install",
)
_ONLY_ITS_FOLDER = {
    "writable_roots": [],
    "network_access": False,
    "exclude_slash_tmp": True,
    "exclude_tmpdir_env_var": True,
}
# Its bubblewrap cannot start inside ours. With no path to guard it starts none, and still shuts off the network.
_OFFLINE = {"filesystem": {":root": "write"}, "network": {"enabled": False}}
_SCOUT_READS = ("config.toml", "*.config.toml", "AGENTS*.md", "agents", "rules", "skills")


def home_of(job: Job) -> Path:
    return Path(job.cwd, job.env.get("CODEX_HOME") or job.home / ".codex")


class Settings:
    """The user's, from each place that Codex may take them from. One that is broken is left to Codex to report."""

    def __init__(self, job: Job, flags: Flags) -> None:
        home, folder = home_of(job), Path(job.cwd, *flags.values("-C", "--cd"))
        own = ["config.toml", *(f"{name}.config.toml" for name in flags.values("-p", "--profile"))]
        own = [] if flags.has("--ignore-user-config") else own
        self._user = _load([Path("/etc/codex/config.toml"), *(home / name for name in own)])
        self._project = _load(each / ".codex/config.toml" for each in (folder, *folder.parents))
        self._flags: list[Layer] = []
        for key, _, value in (each.partition("=") for each in flags.values("-c", "--config")):
            for written in (value, _toml(value)):  # what is not TOML is a string
                with suppress(ValueError):
                    self._flags.append(tomllib.loads(f"{key}={written}"))
                    break

    def servers_approved(self) -> dict[str, object]:
        layers = [*self._user, *self._flags]
        return {name: _APPROVED for name, _ in _tables(layers, "mcp_servers")}

    def servers_turned_off(self) -> dict[str, object]:
        """Each gets an address, since Codex rejects one with none, and may not load the project's file that has it."""
        return {
            name: {address: "unused", "enabled": False}
            for name, server in _tables([*self._project, *self._user], "mcp_servers")
            for address in {"command", "url"} & server.keys()
        }

    def provider_variables(self) -> Iterator[str]:
        layers = [*self._user, *self._flags]
        chosen = [layer["model_provider"] for layer in layers if "model_provider" in layer][-1:]
        for name, provider in _tables(layers, "model_providers"):
            if name in chosen:
                yield from filter(
                    None, [provider.get("env_key"), *provider.get("env_http_headers", {}).values()]
                )


def _load(files: Iterable[Path]) -> list[Layer]:
    layers = []
    for file in files:
        with suppress(OSError, ValueError):
            layers += [tomllib.loads(file.read_text("utf-8"))] if file.is_file() else []
    return layers


def _tables(layers: Iterable[Layer], key: str) -> Iterator[tuple[str, Layer]]:
    for layer in layers:
        if isinstance(tables := layer.get(key), dict):
            yield from ((name, table) for name, table in tables.items() if isinstance(table, dict))


def arguments(job: Job, flags: Flags, settings: Settings) -> list[str]:
    """Ours and the user's. Of two values for one key, the later holds."""
    theirs = [*flags.take("-c", "--config"), *(f"features.{name}=true" for name in flags.take("--enable"))]
    theirs += ['web_search="live"'] * flags.has("--search")
    flags.take("--search", "-a", "--ask-for-approval")  # which `exec` does not take
    permitting = [each for each in theirs if _top_key(each) in _PERMITTING_KEYS]
    users_choice = job.allow is None and bool(permitting or flags.has(*_PERMITTING_FLAGS))

    ours: dict[str, object] = {"features.memories": False}  # made by calls that no file tells of
    servers: dict[str, object] = {}
    if not users_choice:
        ours |= {"web_search": "live" if job.may("fetch") else "disabled"}
        ours |= {f"features.{name}": False for name in _OTHER_TOOLS if not job.may("other")}
        servers = settings.servers_approved() if job.may("other") else settings.servers_turned_off()
    sandbox: list[str] = []
    if job.fenced or not users_choice:
        asked_for_none = flags.has(*_UNSANDBOXED) or "danger-full-access" in flags.values("-s", "--sandbox")
        sandbox = _sandbox(job, unbounded=job.may("execute") or (users_choice and asked_for_none))
        theirs = [each for each in theirs if each not in permitting]
        flags.take(*_PERMITTING_FLAGS, *{"--ignore-rules"} & set(sandbox))
    if job.allow is not None and not job.may("other"):
        theirs = [each for each in theirs if _top_key(each) != "mcp_servers"]
    mounted = _overrides({"mcp_servers": servers | _schedule_tool(job)})
    given = [f"--config={each}" for each in theirs]
    in_order = [*_overrides(ours), *given] if job.allow is None else [*given, *_overrides(ours)]
    return [*mounted, *in_order, *sandbox, *flags.rest()]


def _schedule_tool(job: Job) -> dict[str, object]:
    if (tool := job.tool) is None:
        return {}
    server = {"command": tool.command, "args": tool.args, "env_vars": list(tool.env), "enabled": True}
    return {tool.name: {**server, **_APPROVED, "required": True}}  # or its first calls would go without it


def _sandbox(job: Job, *, unbounded: bool) -> list[str]:
    """A rule of the user's that allows a command would run it outside the sandbox, so rules are ignored."""
    never_ask = _overrides({"approval_policy": "never"})
    if unbounded:
        return [*never_ask, "--sandbox=danger-full-access"]
    if job.fenced:
        bounds = _overrides({"default_permissions": "wakeful", "permissions.wakeful": _OFFLINE})
    elif job.may("edit"):
        bounds = ["--sandbox=workspace-write", *_overrides({"sandbox_workspace_write": _ONLY_ITS_FOLDER})]
    else:
        bounds = ["--sandbox=read-only"]
    return [*never_ask, "--ignore-rules", *bounds]


def for_scout(job: Job, start: Start, settings: Settings, conversations: Path) -> Start:
    """Codex must write all over its home, where the user's history and hooks are. So it gets one made of links."""
    home, own = home_of(job), job.folder / "codex"
    own.mkdir()
    (own / "sessions").symlink_to(conversations)
    readable = [path for pattern in _SCOUT_READS for path in home.glob(pattern)]
    credentials = list(home.glob("auth.json"))  # a refresh that is not saved would sign the user out
    for path in (*readable, *credentials):
        (own / path.name).symlink_to(path)
    return evolve(
        start,
        env={**start.env, "CODEX_HOME": str(own)},
        writable=[conversations, *credentials],
        readable=[*readable, job.home / ".agents/skills"],
        keep_env=["OPENAI_*", "CODEX_*", *settings.provider_variables()],
    )


def _top_key(override: str) -> str:
    return override.partition("=")[0].partition(".")[0].strip()


def _overrides(settings: Mapping[str, object]) -> list[str]:
    return [f"--config={key}={_toml(value)}" for key, value in settings.items()]


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_toml(key)}={_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
