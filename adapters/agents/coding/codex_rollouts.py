"""The files in which Codex records each thread as it goes: a conversation's own, a sub-agent's or a review's."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ..answers import json_value
from ..pricing import Usage
from .codex_setup import home_of
from .news import Called, Cause, Denied, LastWords, News, Said, ToolOutput, Trouble, UsedTool
from .tail import Tails
from .turn import Event, Job

_HEAD = 2000  # bytes, within which a file names its conversation

# Codex records no event for a refusal, so it is told by a line of what a tool returns. A group is named for the word
# of `allow` that would permit it.
_REFUSAL = re.compile(
    r"(?P<edit>^patch rejected:|^Failed to write file)"
    r"|(?P<execute>read-only file system|operation not permitted|could not resolve host|cannot ask for escalated)"
    r"|(?P<other>MCP tool call requires approval|tools\.mcp__\w+ is not a function)"
    r"|(?P<always>^exec_command failed.*` rejected:)",
    re.IGNORECASE,
)
_SCRIPT_ENDED = re.compile(r"\AScript (completed|failed)\nWall time .*\nOutput:\n")
_OUTPUT = re.compile(r'"output":("(?:[^"\\]|\\.)*")')
_NO_TOOLS = re.compile(
    r"^(bwrap: |sandbox-exec: |failed to spawn code-mode host).*|panicked at linux-sandbox.*\n.*", re.M
)


class Rollouts:
    def __init__(self, job: Job) -> None:
        self.has_tools = False  # a tool call has been read from them
        self.main_usage = Usage(None)  # the sum of this turn's calls, without those of sub-agents
        self._job = job
        self._began = datetime.now(UTC) - timedelta(milliseconds=1)
        self._sessions = self._written_in = home_of(job) / "sessions"
        self._tails = Tails()
        self._conversation = ""
        self._followed: dict[str, Path] = {}  # by thread
        self._seen = self._recent()
        self._calls: dict[str, UsedTool] = {}  # by id, since a sub-agent's file repeats its parent's
        self._printed: dict[str, str] = {}  # by the commands that succeeded in a thread's present call
        self._commands_work = False
        self._sandboxed = True
        self._resumed = self._find(job.conversation) if job.conversation else None
        self._tails.skip(filter(None, [self._resumed]))

    def set_apart(self) -> Path:
        """The `sessions` folder of a scout, which holds one conversation.

        It lies within one of the user's days, where Codex finds the conversation outside the fence too.
        """
        name = f"scout-{uuid.uuid4().hex}"
        if (resumed := self._resumed) is None:
            own = self._sessions / _day(self._began) / name
        else:
            parts = resumed.relative_to(self._sessions).parts
            day, inside = Path(*parts[:3]), parts[3:-1]
            own = self._sessions / day / (inside[0] if inside else name)
            if not inside:  # it began outside the fence
                (own / day).mkdir(mode=0o700, parents=True)
                (own / day / resumed.name).hardlink_to(resumed)
        self._written_in = own
        return own

    def follow(self, conversation: str) -> None:
        self._conversation = conversation
        self._follow(conversation, self._resumed if conversation == self._job.conversation else None)

    def news(self) -> Iterator[News]:
        if not self._conversation:
            return
        self._look_for_threads()
        for thread, path in list(self._followed.items()):
            for event in self._tails.events_in(path):
                if datetime.fromisoformat(event["timestamp"]) >= self._began:
                    yield from self._read(thread, event["type"], event["payload"])

    def _follow(self, thread: str, path: Path | None = None) -> None:
        if thread not in self._followed and (path := path or self._find(thread)):
            self._followed[thread] = path

    def _look_for_threads(self) -> None:
        """Nothing announces a review's thread, so each new file is asked whose it is."""
        for folder, name in self._recent() - self._seen:
            if not (name.endswith(".jsonl") and (path := Path(folder, name)).is_file()):
                self._seen.add((folder, name))
                continue
            with path.open("rb") as file:
                head = file.readline(_HEAD)
            if f'"session_id":"{self._conversation}"'.encode() in head:
                self._follow(path.stem[-len(self._conversation) :], path)
            if len(head) == _HEAD or head.endswith(b"\n"):
                self._seen.add((folder, name))

    def _recent(self) -> set[tuple[str, str]]:
        """Folders and names. A day may have thousands, and making a `Path` of each would be slow."""
        found: set[tuple[str, str]] = set()
        for folder in (f"{self._written_in}/{day}" for day in _days_around(datetime.now(UTC))):
            with suppress(FileNotFoundError):
                found.update((folder, name) for name in os.listdir(folder))
        return found

    def _find(self, thread: str) -> Path | None:
        """A thread's id begins with the time at which it was made. Of two names for one file, this is the scout's."""
        if (id := uuid.UUID(thread)).version != 7:
            return None
        days = _days_around(datetime.fromtimestamp((id.int >> 80) / 1000, UTC))
        found = (path for day in days for path in (self._sessions / day).rglob(f"*{thread}.jsonl"))
        return max(found, key=lambda path: len(path.parts), default=None)

    def _read(self, thread: str, kind: str, payload: Event) -> Iterator[News]:
        is_main = thread == self._conversation
        match payload:
            case {"sandbox_policy": {"type": policy}} if is_main:
                self._sandboxed = policy != "danger-full-access"
            case _ if kind == "token_usage_record":
                if is_main:
                    self.main_usage = _usage(payload["model"], payload["turn_token_usage"])
                yield Called(_usage(payload["model"], payload["usage"]), payload["response_id"] or None)
            case {"type": "custom_tool_call" | "function_call", "call_id": call} if call not in self._calls:
                self.has_tools = True
                self._calls[call] = UsedTool(
                    payload["name"], payload.get("input") or payload.get("arguments")
                )
                yield self._calls[call]
            case {"type": "web_search_call"}:
                yield UsedTool("web_search", payload.get("action"))
            case {"type": "custom_tool_call_output" | "function_call_output"}:
                yield ToolOutput(text := _text(payload["output"]))
                yield from self._failures(self._calls.get(payload.get("call_id", "")), text, thread)
            case {"type": "item_completed", "item": {"type": "CommandExecution", "exit_code": 0} as item}:
                self._commands_work = True
                self._printed[thread] = self._printed.get(thread, "") + item.get("aggregated_output", "")
            case {"type": "item_completed", "item": {"type": "AgentMessage"} as item}:
                yield Said(text := "".join(part["text"] for part in item["content"]))
                if is_main and item.get("phase") != "commentary":
                    yield LastWords(text)
            case {
                "type": "item_completed",
                "item": item,
            }:  # a sub-agent of an earlier run may be given more work
                for other in filter(
                    None, [item.get("agent_thread_id"), *item.get("receiver_thread_ids", ())]
                ):
                    self._follow(other)

    def _failures(self, call: UsedTool | None, output: str, thread: str) -> Iterator[News]:
        """What a command printed and then succeeded is passed over, since it may be any file's text."""
        printed = self._printed.pop(thread, "")
        if not self._commands_work and (broken := _NO_TOOLS.search(output)):
            yield Trouble(Cause.TOOLS, broken[0])
        for line in output.splitlines():
            if (refusal := _REFUSAL.search(line)) is None or refusal[0] in printed:
                continue
            kind = refusal.lastgroup
            if kind == "always" or (not self._job.may("other") if kind == "other" else self._sandboxed):
                has_fix = kind != "always" and not (
                    kind == "edit" and (self._job.fenced or self._job.may(kind))
                )
                yield Denied(call.name if call else "a tool", f"({line.strip()})", kind if has_fix else None)
                return


def _usage(model: str, counts: Event) -> Usage:
    cached, written = counts["cached_input_tokens"], counts.get("cache_write_input_tokens", 0)
    return Usage(model, counts["input_tokens"], counts["output_tokens"], cached, written)


def _text(content: str | list[Event]) -> str:
    """A script that calls tools prints the results of commands as JSON, of which their output is wanted."""
    if isinstance(content, str):
        return content
    parts = (_SCRIPT_ENDED.sub("", part.get("text", "")) for part in content)
    return "\n".join(
        str(json_value(output.encode())) if output else part
        for part in parts
        for output in _OUTPUT.findall(part) or [""]
    )


def _day(time: datetime) -> str:
    return f"{time:%Y/%m/%d}"


def _days_around(time: datetime) -> list[str]:
    """Codex names a day's folder in its own time zone."""
    return [_day(time + timedelta(days=days)) for days in (-1, 0, 1)]
