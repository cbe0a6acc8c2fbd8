"""The files that set Gemini CLI up for one start: its rules, and a home folder that has the `schedule` tool."""

import hashlib
import os
import shlex
import tomllib
from collections.abc import Iterable
from itertools import starmap
from pathlib import Path
from typing import Any

from ....kernel import codec
from .flags import Flags
from .mounting import McpServer
from .reading_commands import GIT_READS, GIT_WRITES, PROGRAMS
from .turn import Job

SERVER = "wakeful-run"  # not "wakeful", which a server of that name in the user's settings would replace
SHELL = "run_shell_command"
TOOLS = {
    "edit": ("replace", "write_file"),
    "execute": (SHELL,),
    "fetch": ("google_web_search", "web_fetch"),
}

_USERS_OWN = ("-y", "--yolo", "--approval-mode", "--allowed-tools", "--policy", "--admin-policy")
_ABOUT_ARGUMENTS = {"argsPattern", "commandPrefix", "commandRegex"}
# What a scout gets of its settings folder, which also holds other projects' conversations.
_FOR_A_SCOUT = (
    ".env", "GEMINI.md", "agents", "extensions", "gemini-credentials.json", "google_accounts.json", "installation_id",
    "oauth_creds.json", "policies", "settings.json", "skills", "trustedFolders.json",
)  # fmt: skip
_READING_TOOLS = (
    "activate_skill", "cli_help", "codebase_investigator", "complete_task", "generalist", "get_internal_docs", "glob",
    "grep_search", "list_background_processes", "list_directory", "read_background_output", "read_file",
    "read_many_files", "update_topic", "write_todos",
)  # fmt: skip

# `reading_commands.only_reads`, as patterns for the JSON text of a command. Gemini CLI checks each command of a
# list again by itself. It takes no repeated group that holds a repetition, so the pieces are written out.
_PLAIN = r"[\w .,:=+@%^~/-]*"
_QUOTED = r"'[^'\x00]*'|" + r'\\"[^"$`\\!]*\\"'
_MOST_PIECES = 10  # quoted texts and further commands
_PIECE = f"({_QUOTED}|[|&;]+ *(git|{'|'.join(PROGRAMS)})|){_PLAIN}"
_READS = rf"(git (--no-pager |)({'|'.join(GIT_READS)})|{'|'.join(PROGRAMS)})"
_READING_COMMAND = rf'{_READS}( {_PLAIN}{_PIECE * _MOST_PIECES}|)"\x00'
_WRITING_GIT = rf"""git[^\x00]* ['"\\]*({GIT_WRITES.pattern}|-[\w-]*['\\])"""  # a quote could hide a flag

# Its own check that a file is in the working folder, and is not among the settings of git, itself or an editor.
_PATH_CHECKER = """
[[safety_checker]]
toolName = "{tool}"
priority = 999
checker = {{ type = "in-process", name = "allowed-path", required_context = ["environment"] }}
"""


def permissions(job: Job, flags: Flags) -> list[str]:
    """The arguments that hold it to `allow`. Takes out of `flags` those that they replace."""
    path = job.folder / "policy.toml"
    arguments = [f"--admin-policy={path}"]
    if job.allow is None and flags.has(*_USERS_OWN):
        path.write_text(_rule("allow", 999, "schedule", mcpName=SERVER))
    else:
        flags.take(*_USERS_OWN, *["--allowed-mcp-server-names"] * (not job.may("other")))
        path.write_text("\n".join(_rules(job)))
        # --policy counts where an administrator has rules, which make it ignore --admin-policy.
        arguments += [f"--policy={path}", "--approval-mode=default"]
        # A file with one bad rule is dropped whole, so each of these has a file of its own.
        for number, rule in enumerate(_users_denials(job)):
            (own := job.folder / f"denial-{number}.toml").write_text(rule)
            arguments += [f"--admin-policy={own}", f"--policy={own}"]
        arguments += [f"--allowed-mcp-server-names={SERVER}"] * (not job.may("other"))
    arguments += [f"--allowed-mcp-server-names={SERVER}"] * flags.has("--allowed-mcp-server-names")
    arguments += [f"--extensions={SERVER}"] * flags.has("-e", "--extensions")
    return arguments + ["--skip-trust"] * (job.may("execute") or not _has_env_file(job))


def _rules(job: Job) -> Iterable[str]:
    """The highest priority decides. With nobody there, `ask_user` refuses a call, where `deny` hides the tool."""
    yield _rule("deny", 999, ["ask_user", "enter_plan_mode", "exit_plan_mode"])
    yield _rule("allow", 999, "schedule", mcpName=SERVER)
    yield _rule("allow", 997, _READING_TOOLS)
    # A rule with a pattern is taken at its word. Without one, its own idea of a safe command would decide.
    if job.may("execute"):
        yield _rule(
            "allow", 997, SHELL, argsPattern=".", allowRedirection=True, allowCommandSubstitution=True
        )
    yield _rule("ask_user", 996, SHELL, commandRegex=rf"[^\x00]*{_WRITING_GIT}")
    yield _rule("allow", 995, SHELL, commandRegex=_READING_COMMAND)
    yield _rule("ask_user", 994, SHELL, argsPattern=".")
    for kind in ("edit", "fetch"):
        yield _rule("allow" if job.may(kind) else "ask_user", 993, TOOLS[kind])
    yield _rule("allow" if job.may("other") else "ask_user", 992, "*")
    if not job.may("execute"):
        yield from (_PATH_CHECKER.format(tool=tool) for tool in TOOLS["edit"])


def _users_denials(job: Job) -> Iterable[str]:
    """The `deny` rules of the user's own policy files, ranked above all that `allow` permits.

    One that denies a whole tool so that a higher rule can permit part of it is left out, and `allow` decides.
    """
    rules = [
        rule for file in sorted(_users_home(job).glob(".gemini/policies/*.toml")) for rule in _rules_in(file)
    ]
    for rule in (each for each in rules if each.get("decision") == "deny"):
        if rule.keys() & _ABOUT_ARGUMENTS or not any(_makes_exception(each, rule) for each in rules):
            conditions = {name: rule[name] for name in rule.keys() - {"decision", "priority", "toolName"}}
            yield _rule("deny", 998, rule.get("toolName", "*"), **conditions)


def _rules_in(file: Path) -> list[dict[str, Any]]:
    """None in a file that Gemini CLI could not read either."""
    try:
        return [
            dict(rule) | {"priority": int(rule["priority"])}
            for rule in tomllib.loads(file.read_text())["rule"]
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _makes_exception(rule: dict[str, Any], denial: dict[str, Any]) -> bool:
    permitted, denied = (_tools_of(each) for each in (rule, denial))
    overlaps = "*" in denied or any(tool in denied for tool in permitted)
    return rule.get("decision") == "allow" and rule["priority"] > denial["priority"] and overlaps


def _tools_of(rule: dict[str, Any]) -> list[object]:
    tools = rule.get("toolName", "*")
    return tools if isinstance(tools, list) else [tools]


def _rule(decision: str, priority: int, tools: object, /, **conditions: object) -> str:
    fields = {"decision": decision, "priority": priority, "toolName": tools, **conditions}
    return "\n".join(["[[rule]]", *starmap(_pair, fields.items()), ""])


def _pair(name: str, value: object) -> str:
    """TOML writes all but a table as JSON does."""
    text = (
        f"{{ {', '.join(starmap(_pair, value.items()))} }}" if isinstance(value, dict) else codec.dumps(value)
    )
    return f"{codec.dumps(name)} = {text}"


def _users_home(job: Job) -> Path:
    return Path(job.env.get("GEMINI_CLI_HOME") or job.home).absolute()


def _has_env_file(job: Job) -> bool:
    """Such a file could start a program (BASH_ENV) or redirect the API key, so trust is left to the user."""
    folders = {cwd := Path(job.cwd), *cwd.parents} - {job.home.resolve()}
    return any(os.path.isfile(folder / name) for folder in folders for name in (".env", ".gemini/.env"))


class Home:
    """Links to what is in the user's home folder, and one more extension.

    Nothing else adds an MCP server without changing the user's files. The list of projects is left out with its lock,
    which would stall the next start after a kill. It finds a project's folder without that list.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._users = _users_home(job)
        self._settings = self._users / ".gemini"
        self.path = job.folder / "home"
        self.project = _project_folder(self._settings / "tmp", job.cwd)
        self.readable = [self._users / ".agents", *(self._settings / name for name in _FOR_A_SCOUT)]
        self.writable = [self.project, *self._settings.glob("oauth_creds.json")]

    def make(self) -> None:
        settings = self.path / ".gemini"
        _link(self.path, self._shown(self._users), ".gemini")
        own = ("extensions", "history", "projects.json", "projects.json.lock", "tmp")
        _link(settings, self._shown(self._settings), *own)
        _link(settings / "tmp", [self.project])
        _link(settings / "extensions", self._settings.glob("extensions/*"), SERVER)
        if self._job.tool is not None:
            _add_extension(settings / "extensions" / SERVER, self._job.tool)

    def _shown(self, folder: Path) -> Iterable[Path]:
        return (path for path in folder.iterdir() if not self._job.fenced or path in self.readable)


def _project_folder(projects: Path, cwd: str) -> Path:
    """Where it keeps the conversations of `cwd`. It knows such a folder by the file that names its owner."""
    owner = os.fsencode(cwd)
    for marker in projects.glob("*/.project_root"):
        if marker.is_file() and marker.read_bytes().strip() == owner:
            return marker.parent
    (folder := projects / hashlib.sha256(owner).hexdigest()[:16]).mkdir(0o700, parents=True, exist_ok=True)
    (folder / ".project_root").write_bytes(owner)
    return folder


def _link(folder: Path, targets: Iterable[Path], *left_out: str) -> None:
    folder.mkdir()
    for target in targets:
        if target.name not in left_out:
            (folder / target.name).symlink_to(target)


def _add_extension(folder: Path, tool: McpServer) -> None:
    """A script starts the server, because Gemini CLI would expand a `$` in a session's name or a password."""
    folder.mkdir()
    exports = [f"{name}={value}" for name, value in tool.env.items()]
    script = folder / "start"
    script.write_text(
        f"{shlex.join(['export', *exports])}\n{shlex.join(['exec', tool.command, *tool.args])}\n"
    )
    servers = {SERVER: {"command": "/bin/sh", "args": [str(script)]}}
    (folder / "gemini-extension.json").write_text(
        codec.dumps({"name": SERVER, "version": "1", "mcpServers": servers})
    )
