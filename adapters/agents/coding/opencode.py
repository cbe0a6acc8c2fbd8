"""opencode, through `opencode run` and a plugin of ours, opencode.js.

Its own output leaves out sub-agents, retries and stated resets. Its own rules give way to the user's files, and miss
redirections such as `git log && git log > file`. So the plugin prints what happens, and asks here before each tool.
"""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ....kernel.model.workplace import KINDS
from ...http.retry_after import seconds_asked
from ..pricing import Usage
from . import opencode_setup as setup
from .agent import CodingAgent
from .flags import Flags
from .news import (
    Called,
    Cause,
    Denied,
    LastWords,
    News,
    Opened,
    Replied,
    Said,
    ToolOutput,
    Trouble,
    Unknown,
    UsedTool,
    cause_of,
)
from .reading_commands import only_reads
from .turn import Event, Job, Start, Turn

OWN_RETRIES = 1  # that it may make of one request

_KINDS = {
    **dict.fromkeys(("glob", "grep", "invalid", "list", "lsp", "read", "skill", "task", "todowrite"), None),
    **dict.fromkeys(("apply_patch", "edit", "write"), "edit"),
    **dict.fromkeys(("webfetch", "websearch"), "fetch"),
    "bash": "execute",
}
_RUN_COMMANDS = {".git", ".opencode", "opencode.json", "opencode.jsonc"}  # for whoever may change them
_PATCHED_FILE = re.compile(r"\*\*\* (?:\w+ File|Move to):([^\n]*)")
_NO_CREDIT = re.compile(r"credit balance|insufficient[ _](balance|credits|funds|quota)|spending cap", re.I)
_LOGGED_ERROR = re.compile(r'level=ERROR .*? error="((?:[^"\\]|\\.)*)')
_COLOUR = re.compile(r"\x1b\[\d+m")
_COMPLAINTS = {
    "Session not found": Cause.LOST,
    "database is locked": Cause.BUSY,
    "CREATE TABLE": Cause.BUSY,  # another opencode was making the same database
}


class OpenCodeTurn(Turn):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._flags = Flags(job.flags, setup.SWITCHES, setup.LISTS)
        self._folder = setup.folder_of(job, self._flags)
        users_choice = job.allow is None and self._flags.has(*setup.PERMITTING)
        self._allowed = frozenset(KINDS if users_choice else job.allow or ())
        self._opened = False
        self._said: list[str] = []  # in the call that is under way
        self._reply: str | None = None
        self._trouble: Trouble | None = None  # that it may yet get over, as by compacting its conversation
        self._complaint = ""  # on stderr

    def start(self) -> Start:
        return setup.start(self.job, self._flags, asks_nothing="execute" in self._allowed)

    def by_hand(self, conversation: str) -> Sequence[str]:
        return ["--session", conversation]

    def by_hand_env(self) -> Mapping[str, str]:
        return {"OPENCODE_DB": str(setup.scout_database(self.job))} if self.job.fenced else {}

    def read(self, event: Event) -> Iterator[News]:
        match event:
            case {"type": "wakeful.opened"}:
                self._opened = True
                yield Opened(event["id"])
            case {"type": "wakeful.text"}:
                self._said += [event["text"]] * event["main"]
                yield Said(event["text"])
            case {"type": "wakeful.call"}:
                yield from self._call(event)
            case {"type": "wakeful.tool"}:
                yield from self._answer(int(event["question"]), event["tool"], event["args"])
            case {"type": "wakeful.output"}:
                yield ToolOutput(event.get("text"))
            case {"type": "wakeful.failed"}:
                yield from _failed_tool(event)
            case {"type": "wakeful.asked"} if "execute" not in self._allowed:
                yield Denied(event["permission"], " ".join(event["patterns"]), "execute")
            case {"type": "wakeful.retry"}:
                self._said.clear()
                trouble = _trouble(event, otherwise=Cause.BUSY)
                if trouble.cause is not Cause.BUSY or trouble.wait or event["attempt"] > OWN_RETRIES:
                    yield trouble
            case {"type": "wakeful.error"}:
                self._reply, self._trouble = None, _error(event)
            case {"type": "wakeful.idle"} if self._reply is not None:
                yield Replied(self._reply)
            case {"type": "step_start"} if not self._opened:
                yield Trouble(Cause.TOOLS, "it did not load wakeful's plugin")
                raise LookupError("a call has begun that nothing will count")
            case {"type": "step_start" | "step_finish" | "text" | "reasoning" | "tool_use" | "error"}:
                pass
            case {"type": "wakeful.asked" | "wakeful.idle"}:
                pass
            case _:
                yield Unknown(event)

    def _call(self, event: Event) -> Iterator[News]:
        if event["main"]:
            self._reply, self._said, self._trouble = "\n\n".join(self._said), [], None
            if event["reason"] == "stop":
                yield LastWords(self._reply)
        tokens = event["tokens"]
        read, written = tokens["cache"]["read"], tokens["cache"]["write"]
        tokens_in, tokens_out = tokens["input"] + read + written, tokens["output"] + tokens["reasoning"]
        yield Called(
            Usage(event["modelID"], tokens_in, tokens_out, read, written, event["cost"]), event["id"]
        )

    def _answer(self, question: int, tool: str, arguments: Event) -> Iterator[News]:
        yield UsedTool(tool, arguments)
        permitted = False
        try:
            kind = self._kind(tool, arguments)
            permitted = kind is None or kind in self._allowed
        finally:  # it waits for one of these files
            (self.job.folder / f"{question}.{'yes' if permitted else 'no'}").touch(exist_ok=False)
        if not permitted:
            yield Denied(tool, _detail(arguments), kind)

    def _kind(self, tool: str, arguments: Event) -> str | None:
        """What a use of a tool needs to be allowed."""
        if self.job.tool and tool == f"{self.job.tool.name}_schedule":
            return None
        if tool == "bash" and only_reads(str(arguments.get("command"))):
            return None
        if (kind := _KINDS.get(tool, "other")) == "edit" and kind in self._allowed:
            return kind if all(map(self._is_plain_file, _edited(arguments))) else "execute"
        return kind

    def _is_plain_file(self, name: str) -> bool:
        """Whether it is in the folder, and changing it starts no command."""
        written = self._folder / name  # it uses both this and its normal form
        paths = {Path(os.path.realpath(each)) for each in (written, os.path.normpath(written))}
        parts = [part for path in paths for part in Path(os.path.relpath(path, self._folder).lower()).parts]
        return {"..", *_RUN_COMMANDS}.isdisjoint(parts)

    def read_stderr(self, line: str) -> Iterator[News]:
        if logged := _LOGGED_ERROR.search(line):
            self._complaint = logged[1]
        elif (line := _COLOUR.sub("", line)).startswith("Error: "):
            self._complaint = line.removeprefix("Error: ")
        elif self._complaint and not self._opened:  # the details of why it cannot start
            self._complaint = f"{self._complaint} {line.strip()}"[:1000]
        return iter(())

    def ended(self, status: int) -> Iterator[News]:
        if self._trouble is not None:
            yield self._trouble
        elif status and self._reply is None and (text := self._complaint):
            yield Trouble(
                next((cause for words, cause in _COMPLAINTS.items() if words in text), Cause.OTHER), text
            )


def _edited(arguments: Event) -> list[str]:
    patched = [name.strip() for name in _PATCHED_FILE.findall(str(arguments.get("patchText", "")))]
    return [*patched, *filter(None, [str(arguments.get("filePath", ""))])]


def _detail(arguments: Event) -> str:
    return " ".join(
        [*_edited(arguments), *(str(arguments.get(name, "")) for name in ("command", "url", "query"))]
    )


def _failed_tool(event: Event) -> Iterator[News]:
    yield ToolOutput(error := event["error"])
    if error.startswith("The user has specified a rule"):
        yield Denied(event["tool"], f"{_detail(event['input'])} (by a rule in opencode's settings)")
    elif error.startswith(("NotFound: ChildProcess.spawn", "PermissionDenied: ChildProcess.spawn")):
        if not event["input"].get("workdir"):  # which may be what is missing
            yield Trouble(Cause.TOOLS, f"its shell did not start ({error})")


def _error(error: Event) -> Trouble:
    causes = {"ProviderAuthError": Cause.SIGN_IN, "ContextOverflowError": Cause.LOST}
    return _trouble({"message": error["name"], **error["data"]}, causes.get(error["name"], Cause.OTHER))


def _trouble(answer: Event, otherwise: Cause) -> Trouble:
    """For what a provider answered, or failed to."""
    text, body = answer["message"], answer.get("responseBody", "")
    if _NO_CREDIT.search(text + body):
        return Trouble(Cause.QUOTA, text)
    wait = seconds_asked(answer.get("responseHeaders", {}).get("retry-after", ""))
    if reset := re.search(r'"resets_at":\s*(\d+)', body):
        wait = int(reset[1]) - time.time()
    elif delay := re.search(r'"retryDelay":\s*"(\d+)', body):
        wait = int(delay[1]) + 1
    cause = cause_of(answer.get("statusCode"))
    return Trouble(otherwise if cause is Cause.OTHER else cause, text, wait)


class OpenCode(CodingAgent):
    program = "opencode"
    title = "opencode"
    package, version = "opencode-ai", "1.19.5"
    subcommands = ("run", "acp")
    sign_in = "run opencode auth login, or set the provider's API key"
    turn = OpenCodeTurn
