"""What opencode is started with: its arguments, the plugin with its settings, and what a scout may see."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from attrs import evolve

from ....kernel.errors import AgentFailed
from .flags import Flags
from .turn import Job, Start

PERMITTING = ("--auto", "--yolo", "--dangerously-skip-permissions")
SWITCHES = (
    *PERMITTING, "--print-logs", "--pure", "-c", "--continue", "--fork", "--share", "--thinking", "-i",
    "--interactive", "--mini", "--mdns",
)  # fmt: skip
LISTS = ("-f", "--file", "--cors")
REFUSAL = "This scheduled run may not do that. Go on without it, and say so in your reply."

_OURS = ("--format", "--print-logs", "-i", "--interactive", "--mini", *PERMITTING)
_OF_ACP = ("--port", "--hostname", "--mdns", "--mdns-domain", "--cors")
_EVERY_TOOL = "**"  # as `*`, but the last rule that matches wins, and a new name goes after the user's own
_PROVIDERS = (
    "ANTHROPIC", "CEREBRAS", "DEEPSEEK", "GEMINI", "GOOGLE_GENERATIVE_AI", "GROQ", "MISTRAL", "OPENAI", "OPENROUTER",
    "XAI",
)  # fmt: skip


def folder_of(job: Job, flags: Flags) -> Path:
    """The one that it works in."""
    return Path(job.cwd, *flags.values("--dir", "--cwd")[-1:]).resolve()


def start(job: Job, flags: Flags, *, asks_nothing: bool) -> Start:
    """With `asks_nothing` it does without its own questions, such as whether it may look outside its folder."""
    if flags.has("--attach", "--pure") or job.env.get("OPENCODE_PURE", "").lower() in ("1", "true"):
        raise _refused(
            "with --attach, --pure or OPENCODE_PURE it would not load the plugin that counts its cost and "
            "limits its tools. Leave that out."
        )
    folder = folder_of(job, flags)
    flags.take(*_OURS, *_OF_ACP, "--dir", "--cwd", *["-m", "--model"] * bool(job.model))
    arguments = ["run", "--format=json", "--print-logs", f"--dir={folder}", *flags.rest()]
    arguments += [] if flags.has("--log-level") else ["--log-level=ERROR"]
    arguments += [] if flags.has("--title") else ["--title="]  # or it makes an uncounted call for one
    arguments += ["--auto"] * asks_nothing + [f"--model={job.model}"] * bool(job.model)
    if job.conversation and not flags.has("-c", "--continue", "-s", "--session"):
        arguments.append(f"--session={job.conversation}")
    words = flags.words[flags.words[:1] in (["run"], ["acp"]) :]
    prompt = "\n\n".join(filter(None, [" ".join(words), job.prompt]))
    plain = Start(arguments=arguments, env=_install_plugin(job), input=prompt)
    if not job.fenced:
        return plain
    _prepare_project(folder)
    return _for_scout(job, plain)


def _install_plugin(job: Job) -> dict[str, str]:
    """Returns the variables that load it. Every tool is denied until it has loaded."""
    (plugin := job.folder / "wakeful.js").write_bytes((files(__package__) / "opencode.js").read_bytes())
    try:
        config = json.loads(job.env.get("OPENCODE_CONFIG_CONTENT") or "{}")
        rules = config.get("permission", {})
        config["permission"] = ({"*": rules} if isinstance(rules, str) else rules) | {_EVERY_TOOL: "deny"}
        config["plugin"] = [*config.get("plugin", ()), plugin.as_uri()]
    except (ValueError, TypeError, AttributeError):
        raise _refused(
            "OPENCODE_CONFIG_CONTENT must be a JSON object of settings, with no comments."
        ) from None
    # Before it loads any plugin it installs a package from npm, which with no network takes 70 s to give up.
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_fetch_retries": "0"}
    settings = {
        "everyTool": _EVERY_TOOL,
        "refusal": REFUSAL,
        "shellEnv": {name: None if job.fenced else job.env.get(name) for name in env},
    }
    if (tool := job.tool) is not None:
        server = {"type": "local", "command": [tool.command, *tool.args], "environment": tool.env}
        settings |= {"mcp": {tool.name: server}, "permission": {f"{tool.name}_schedule": "allow"}}
    (job.folder / "settings.json").write_text(json.dumps(settings))
    return env


def scout_database(job: Job) -> Path:
    """The user's own has the conversations of every folder, so scouts have one for each folder."""
    name = hashlib.sha256(job.cwd.encode(errors="replace")).hexdigest()[:16]
    return _own(job, "DATA", ".local/share") / "wakeful-scouts" / name / "opencode.db"


def _prepare_project(folder: Path) -> None:
    """At each start opencode makes this file where it is missing, and fails if it cannot. A scout cannot."""
    for each in (folder, *folder.parents):
        with suppress(OSError), (each / ".opencode/.gitignore").open("x") as file:
            file.write("node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore\n")


def _for_scout(job: Job, plain: Start) -> Start:
    """It fails unless it can write in its own folders, so the scout has empty ones, with their contents read-only."""
    database = scout_database(job)
    settings = [*_own(job, "CONFIG", ".config").glob("*"), *(job.home / ".opencode").glob("*")]
    settings += [Path(job.cwd, name) for name in filter(None, [job.env.get("OPENCODE_CONFIG")])]
    settings += Path(job.cwd, name).glob("*") if (name := job.env.get("OPENCODE_CONFIG_DIR")) else []
    shared = (".claude/CLAUDE.md", ".claude/skills", ".agents/skills")
    return evolve(
        plain,
        env={**plain.env, "OPENCODE_DB": str(database)},
        # A refresh that is not saved would sign the user out.
        writable=[database.parent, *_own(job, "DATA", ".local/share").glob("auth.json")],
        readable=[
            *settings,
            *_own(job, "CACHE", ".cache").glob("*"),
            _own(job, "STATE", ".local/state") / "model.json",  # the last one chosen, which is its default
            *(job.home / name for name in shared),
        ],
        keep_env=["OPENCODE_*", *_key_variables(job, settings)],
    )


def _key_variables(job: Job, settings: list[Path]) -> Iterator[str]:
    named = re.findall(r"^(\w+)/", job.model or "")
    for provider in (*_PROVIDERS, *map(str.upper, named)):
        yield from (f"{provider}_API_KEY", f"{provider}_BASE_URL")
    for file in settings:
        if file.suffix in (".json", ".jsonc") and file.is_file():
            yield from re.findall(
                r'"(?:apiKey|baseURL)"\s*:\s*"\{env:(\w+)\}', file.read_text(errors="replace")
            )


def _own(job: Job, kind: str, default: str) -> Path:
    return Path(job.env.get(f"XDG_{kind}_HOME") or job.home / default, "opencode")


def _refused(why: str) -> AgentFailed:
    return AgentFailed(f"opencode was not started: {why}", spent_nothing=True)
