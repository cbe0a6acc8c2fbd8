"""Gemini CLI, run headless. `gemini_setup` writes what it is given, and `gemini_records` reads what it spends."""

import re
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import evolve

from . import gemini_setup as setup
from .agent import CodingAgent
from .flags import Flags
from .gemini_records import Records
from .news import (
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
)
from .turn import Event, Job, Start, Turn

_SWITCHES = (
    "--acp", "--experimental-acp", "-d", "--debug", "-s", "--sandbox", "-y", "--yolo", "--skip-trust",
    "--screen-reader", "--raw-output", "--accept-raw-output-risk",
)  # fmt: skip
_OURS = ("--acp", "--experimental-acp", "-o", "--output-format")
_OWN_CONVERSATION = ("-r", "--resume", "--session-id", "--session-file")
_ENV = {
    "GEMINI_CLI_NO_RELAUNCH": "true",  # one process, which starts in half the time
    "GEMINI_TELEMETRY_ENABLED": "true",
    "GEMINI_TELEMETRY_TARGET": "local",
    "GEMINI_TELEMETRY_LOG_PROMPTS": "false",
    "GEMINI_TELEMETRY_USE_CLI_AUTH": "false",
    "NO_COLOR": "1",
}
_CLOUD_KEY = ".config/gcloud/application_default_credentials.json"
_BY_EXIT_STATUS = {41: Cause.SIGN_IN, 44: Cause.TOOLS, 55: Cause.TRUST}
_KINDS = {tool: kind for kind, tools in setup.TOOLS.items() for tool in tools}
# After an `@` that has no backslash, it would attach any file whose name holds the next word.
_FILE_MENTION = re.compile(r"(?<!\\)@(?=[^\s,;!?()\[\]{}'`])")


class GeminiTurn(Turn):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._home = setup.Home(job)
        self._records = Records(self._home.project / "chats", job.folder / "telemetry.json")
        self._tools: dict[str, Event] = {}  # that are in use, by id
        self._words: list[str] = []  # since the last tool
        self._said = ""  # before the last tool
        self._stopped_by = ""
        self._stderr = ""
        self._has_worked = False
        self._result: Event | None = None

    def start(self) -> Start:
        job, flags = self.job, Flags(self.job.flags, _SWITCHES)
        flags.take(*_OURS, *("-m", "--model") * bool(job.model))
        arguments = ["--output-format=stream-json", *setup.permissions(job, flags)]
        arguments += [f"--model={job.model}"] * bool(job.model)
        if job.conversation and not flags.has(*_OWN_CONVERSATION):
            arguments += [f"--resume={job.conversation}"]
            self._records.follow(job.conversation)
            self._records.skip_what_is_written()
        self._home.make()
        (temporary := job.folder / "tmp").mkdir()  # where it leaves the whole conversation after each error
        env = {
            "GEMINI_CLI_HOME": str(self._home.path),
            "GEMINI_TELEMETRY_OUTFILE": str(self._records.telemetry),
            "TMPDIR": str(temporary),
        }
        cloud_key = Path(job.env.get("GOOGLE_APPLICATION_CREDENTIALS") or job.home / _CLOUD_KEY)
        return Start(
            arguments=[*flags.words, *arguments, *flags.rest()],
            env=_ENV | env | ({"GEMINI_SANDBOX": "false"} if job.fenced else {}),
            input=_FILE_MENTION.sub(r"\\@", job.prompt),
            stop_signal=signal.SIGKILL,  # on any other, it takes all the work on this prompt out of the conversation
            writable=self._home.writable,
            readable=[*self._home.readable, cloud_key],
            keep_env=["GEMINI_*", "GOOGLE_*"],
        )

    def by_hand(self, conversation: str) -> Sequence[str]:
        return ["--resume", conversation]

    def read(self, event: Event) -> Iterator[News]:
        match event:
            case {"type": "init"}:
                self._records.follow(event["session_id"])
            case {"type": "message", "role": "assistant"}:
                yield from self._at_work()
                self._words.append(event["content"])
            case {"type": "tool_use"}:
                yield from self._at_work()
                words, self._words = "".join(self._words), []
                self._tools[event["tool_id"]], self._said = event, words or self._said
                yield Said(words)
                yield UsedTool(event["tool_name"], event["parameters"])
            case {"type": "tool_result"}:
                yield from self._tool_result(self._tools.pop(event["tool_id"]), event)
            case {"type": "error"}:
                yield Said(event["message"])
                if event["severity"] == "error" or event["message"].startswith("Loop detected"):
                    self._stopped_by = event["message"]
            case {"type": "result"}:
                self._result = event
                if event["status"] == "success" and self._has_worked and not self._stopped_by:
                    yield Replied("".join(self._words) or self._said)
            case {"type": "message"}:
                pass
            case _:
                yield Unknown(event)

    def _at_work(self) -> Iterator[News]:
        """Only now is the conversation kept: it deletes a new one in which the model never answered."""
        if not self._has_worked:
            self._has_worked = True
            yield Opened(self._records.conversation)

    def _tool_result(self, use: Event, result: Event) -> Iterator[News]:
        error, arguments = result.get("error", {}), use["parameters"]
        yield ToolOutput(result.get("output") or error.get("message", ""))
        if error.get("type") == "policy_violation":
            names = ("command", "file_path", "url", "query", "prompt")
            detail = next((str(arguments[name]) for name in names if name in arguments), "")
            yield self._with_fix(Denied(use["tool_name"], detail))

    def _with_fix(self, denied: Denied) -> Denied:
        """There may be none: it refuses some things whatever is allowed, such as to edit a Makefile."""
        kind = _KINDS.get(denied.tool, "other")
        return denied if self.job.may(kind) else evolve(denied, kind=kind)

    def poll(self) -> Iterator[News]:
        for item in self._records.poll():
            yield self._with_fix(item) if isinstance(item, Denied) else item
        if (words := "".join(self._words).strip()) and words == self._records.last_message.strip():
            yield LastWords(words)  # they are whole, since it has saved them

    def read_stderr(self, line: str) -> Iterator[News]:
        self._stderr = line
        if line.startswith("Error resuming session"):
            yield Trouble(Cause.LOST, line)

    def ended(self, status: int) -> Iterator[News]:
        """Only now is its telemetry complete."""
        if (result := self._result) is not None:
            yield from self._records.reconcile(result["stats"])
            if "error" in result:
                yield self._records.last_trouble() or Trouble(Cause.OTHER, result["error"]["message"])
            elif self._stopped_by:
                yield Trouble(Cause.OTHER, self._stopped_by)
            elif not self._has_worked:
                yield Trouble(
                    Cause.LOST, "it never asked the model, as when a conversation has grown too long"
                )
        elif status in _BY_EXIT_STATUS:
            yield Trouble(_BY_EXIT_STATUS[status], self._stderr)
        elif status == 0 and self._tools:  # as its own sandbox does, inside a scout's
            yield Trouble(
                Cause.TOOLS, "it ended in a tool call. If its settings turn on toolSandboxing, turn that off"
            )
        elif status == 0:
            raise LookupError("it gave no result")


class Gemini(CodingAgent):
    program = "gemini"
    title = "Gemini CLI"
    package, version = "@google/gemini-cli", "0.72.0"
    sign_in = "run gemini and choose a way to sign in, or set GEMINI_API_KEY"
    turn = GeminiTurn
