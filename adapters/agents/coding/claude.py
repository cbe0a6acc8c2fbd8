"""Claude Code, over its stream of JSON in both directions.

Its calls come in that stream. A sub-agent's come there with their input only, and whole in a file of its own.
"""

import re
import signal
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ....kernel import codec
from ..pricing import Usage
from . import claude_permissions as permissions
from .agent import CodingAgent
from .flags import Flags
from .news import (
    Called,
    Cause,
    LastWords,
    News,
    Opened,
    Replied,
    Said,
    ToolOutput,
    Total,
    Trouble,
    Unknown,
    UsedTool,
    cause_of,
)
from .tail import Tails
from .turn import Event, Job, Start, Turn

OWN_RETRIES = 2  # that it may make of one request
LONGEST_OWN_WAIT = 10.0  # seconds

_SWITCHES = (
    "-p", "--print", "--verbose", "--include-partial-messages", "-c", "--continue", "--fork-session", "--bare",
    "--dangerously-skip-permissions", "--allow-dangerously-skip-permissions", "--no-session-persistence",
    "--strict-mcp-config", "--disable-slash-commands", "--restricted", "--safe-mode", "--cli",
)  # fmt: skip
_LISTS = (
    "--add-dir", "--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools", "--betas", "--file",
    "--mcp-config", "--tools",
)  # fmt: skip
_OURS = (
    "-p",
    "--print",
    "--output-format",
    "--input-format",
    "--verbose",
    "--include-partial-messages",
    "--cli",
)
_OWN_CONVERSATION = ("-c", "--continue", "-r", "--resume", "--session-id", "--no-session-persistence")
_ENV = {
    "CLAUDE_CODE_RETRY_WATCHDOG": "1",  # it then says how long it was told to wait, where it would just fail
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # they would go on after its reply
    "CLAUDE_CODE_DISABLE_CRON": "1",  # its own schedules die with the process
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",  # an @path in a monitor's output is text
    "CLAUDE_CODE_FORWARD_SUBAGENT_TEXT": "1",
}
_NO_MEMORY = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"
}  # it is kept outside the folder, where it could not write
_SETTINGS = ("settings.json", "CLAUDE.md", "agents", "commands", "plugins", "rules", "skills")
_CAUSES = {"billing_error": Cause.QUOTA, "authentication_failed": Cause.SIGN_IN, "rate_limit": Cause.BUSY}


class ClaudeTurn(Turn):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._settings = Path(job.env.get("CLAUDE_CONFIG_DIR") or job.home / ".claude")
        self._tails = Tails()
        self._conversation = ""
        self._began = datetime.now(UTC)  # what is older in its files is an earlier run's
        self._has_sub_agents = False
        self._sub_agents: list[Path] = []  # the folder of their files
        self._streaming: Event | None = None  # the message whose output is not yet counted
        self._said = ""  # in that message
        self._resumes = True
        self._error = ""
        self._reset_at: float | None = None

    def start(self) -> Start:
        job, flags = self.job, Flags(self.job.flags, _SWITCHES, _LISTS)
        arguments = self._unwrapping()
        flags.take(*_OURS, *["--model"] * bool(job.model))
        limits = [*map(float, flags.take("--max-budget-usd")), *filter(None, [job.usd_left])]
        arguments += ["-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"]
        arguments += ["--include-partial-messages", *flags.rest()]
        arguments += [f"--model={job.model}"] * bool(job.model)
        arguments += [f"--max-budget-usd={min(limits):.6f}"] if limits else []
        if not flags.has(*_OWN_CONVERSATION):
            self._resumes = job.conversation is not None
            arguments += [f"--resume={job.conversation}"] * self._resumes
        if job.tool is not None:
            server = {"command": job.tool.command, "args": job.tool.args, "env": job.tool.env}
            (config := job.folder / "mcp.json").write_text(
                codec.dumps({"mcpServers": {job.tool.name: server}})
            )
            arguments += [f"--mcp-config={config}", f"--allowedTools=mcp__{job.tool.name}"]
        mode, greeting = permissions.set_up(job, flags)
        prompt = {"role": "user", "content": "\n\n".join([*flags.words, job.prompt])}
        return Start(
            arguments=[*arguments, *mode],
            env=_ENV | ({} if job.may("execute") and not job.fenced else _NO_MEMORY),
            input=[*greeting, {"type": "user", "message": prompt}],
            stop_signal=signal.SIGINT,  # after which it gives its total
            writable=self._writable(),
            readable=[job.home / ".claude.json", *(self._settings / name for name in _SETTINGS)],
            keep_env=["ANTHROPIC_*", "CLAUDE_*", "DISABLE_*"],
        )

    def _writable(self) -> list[Path]:
        """The conversations of this folder alone. And its sign-in, since a refresh that is not saved ends that."""
        own = self._settings / "projects" / re.sub("[^a-zA-Z0-9]", "-", self.job.cwd)
        credentials = self._settings / ".credentials.json"
        return [own if len(own.name) <= 200 else own.parent, *[credentials] * credentials.exists()]

    def by_hand(self, conversation: str) -> Sequence[str]:
        return [*self._unwrapping(), "--resume", conversation]

    def _unwrapping(self) -> list[str]:
        return ["--cli"] if "claude-agent-acp" in self.job.command[-1] else []

    def read(self, event: Event) -> Iterator[News]:
        match event:
            case {"type": "system", "subtype": "init"}:
                self._conversation = event["session_id"]
                yield Opened(self._conversation)
            case {"type": "system", "subtype": "task_started"}:
                self._has_sub_agents = True
            case {"type": "system", "subtype": "api_retry"}:
                yield from self._retry(event)
            case {"type": "stream_event", "event": {"type": "message_start", "message": message}}:
                yield from self._unfinished_call()
                self._streaming, self._said = message, ""
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}} if (
                self._streaming
            ):
                message, self._streaming = self._streaming, None
                if event["event"]["delta"]["stop_reason"] == "end_turn":
                    yield LastWords(self._said)
                yield _call(message, usage)
            case {"type": "assistant"}:
                yield from self._assistant(event)
            case {"type": "user", "message": {"content": list(blocks)}}:
                yield from (
                    ToolOutput(_text(each.get("content"))) for each in blocks if each["type"] == "tool_result"
                )
            case {"type": "control_request"}:
                yield from permissions.answer(self.job, event)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": at}}:
                self._reset_at = at
            case {"type": "result"}:
                yield from self._result(event)
            case {"type": "system" | "stream_event" | "user" | "control_response" | "rate_limit_event"}:
                pass
            case _:
                yield Unknown(event)

    def _assistant(self, event: Event) -> Iterator[News]:
        message = event["message"]
        if "error" in event:
            self._error = event["error"]
            return
        if message["id"] != (self._streaming or {}).get("id"):  # a sub-agent's, or one that was not streamed
            yield _call(message)
        for block in message["content"]:
            if block["type"] == "text":
                self._said += "" if event.get("parent_tool_use_id") else block["text"]
                yield Said(block["text"])
            elif "name" in block:
                yield UsedTool(block["name"], block.get("input"))

    def _unfinished_call(self) -> Iterator[News]:
        """One that was cut off is billed for its input."""
        if (message := self._streaming) is not None:
            self._streaming = None
            yield _call(message)

    def _retry(self, event: Event) -> Iterator[News]:
        wait, status = event["retry_delay_ms"] / 1000, event.get("error_status")
        if wait > LONGEST_OWN_WAIT or event["attempt"] > OWN_RETRIES:
            cause = _CAUSES.get(event["error"]) or (cause_of(status) if status else Cause.BUSY)
            text = (
                f"its provider answered {status} ({event['error']})"
                if status
                else "its provider is out of reach"
            )
            yield Trouble(cause, text, wait if wait > LONGEST_OWN_WAIT else None)

    def _result(self, event: Event) -> Iterator[News]:
        yield from self.poll()
        whole = self._streaming is None
        yield from self._unfinished_call()
        # After a resume, `modelUsage` may cover the whole conversation.
        by_model = event.get(
            "model_usage_since_last_result", None if self._resumes else event.get("modelUsage")
        )
        if by_model:
            yield Total(tuple(_total(model, usage) for model, usage in by_model.items()), whole)
        yield from permissions.denials(event)
        text = event.get("result") or "; ".join(event.get("errors") or ())
        if event["subtype"] == "success" and not event["is_error"]:
            yield Replied(text)
        elif text.startswith("No conversation found"):
            yield Trouble(Cause.LOST, text)
        else:
            cause = _CAUSES.get(self._error) or cause_of(event.get("api_error_status"))
            yield Trouble(cause, text or event["subtype"], self._reset_at and self._reset_at - time.time())

    def poll(self) -> Iterator[News]:
        if self._has_sub_agents and not self._sub_agents:
            self._sub_agents = list((self._settings / "projects").glob(f"*/{self._conversation}/subagents"))
        for path in (path for folder in self._sub_agents for path in folder.rglob("*.jsonl")):
            for event in self._tails.events_in(path, b'"usage"'):
                if event["type"] == "assistant" and datetime.fromisoformat(event["timestamp"]) >= self._began:
                    yield _call(event["message"])


def _call(message: Event, later: Event | None = None) -> Called:
    counts = message["usage"] | {name: count for name, count in (later or {}).items() if count is not None}
    read, written = counts.get("cache_read_input_tokens") or 0, counts.get("cache_creation_input_tokens") or 0
    tokens_in = counts["input_tokens"] + read + written
    return Called(Usage(message["model"], tokens_in, counts["output_tokens"], read, written), message["id"])


def _total(model: str, usage: Event) -> Usage:
    read, written = usage["cacheReadInputTokens"], usage["cacheCreationInputTokens"]
    return Usage(
        model, usage["inputTokens"] + read + written, usage["outputTokens"], read, written, usage["costUSD"]
    )


def _text(content: Any) -> object:
    return "\n".join(block.get("text", "") for block in content) if isinstance(content, list) else content


class ClaudeCode(CodingAgent):
    program = "claude"
    title = "Claude Code"
    package, version = "@anthropic-ai/claude-code", "2.1.358"
    other_names = (
        "claude-agent-acp",
        "@zed-industries/claude-agent-acp",
    )  # which holds a Claude Code of its own
    sign_in = "run claude auth login, or set ANTHROPIC_API_KEY"
    turn = ClaudeTurn
