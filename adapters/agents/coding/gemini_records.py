"""Gemini CLI's model calls and their errors, which its output leaves out until the end.

Its chat files have the calls of the agent and its sub-agents at once. Its telemetry has every call (its router's, its
summaries' and its web tools' too) and every error, but up to a second late. Whichever has a call first tells of it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

from attrs import evolve

from ....kernel.time.units import zone
from ..answers import json_value
from ..pricing import Usage
from .news import Called, Cause, Denied, News, Total, Trouble, UsedTool, cause_of
from .tail import Tails
from .turn import Event

OWN_RETRIES = 1  # that it may make of one request. Left alone it makes nine, over four minutes.

_NO_CREDIT = re.compile(r"limit: *0(?![.\d]*[1-9])|spend(ing)? cap|CREDITS_BALANCE|credits are depleted")
_STATED_WAIT = re.compile(r'(?:"retryDelay": *"|retry in |reset after )((?:[\d.]+(?:h|ms|m|s))+)')
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


class Records:
    def __init__(self, chats: Path, telemetry: Path) -> None:
        self._folder, self.telemetry = chats, telemetry
        self.conversation = ""
        self.last_message = ""  # of the model's, in that conversation
        self._tails = Tails()
        self._began = datetime.now(UTC)  # what is older in its files is an earlier run's
        self._chats: list[Path] = []
        self._lines: list[bytes] = []  # so far, of one record of telemetry
        self._seen: set[str] = set()  # the ids of messages and tool calls in chat files
        self._calls: list[Usage] = []
        self._in_chats, self._in_telemetry = Counter[Usage](), Counter[Usage]()
        self._failures: list[Event] = []  # of one model, since the last call that worked

    def follow(self, conversation: str) -> None:
        self.conversation = conversation
        self._chats = list(self._folder.glob(f"session-*-{conversation[:8]}.jsonl"))

    def skip_what_is_written(self) -> None:
        self._tails.skip(self._chat_files())

    def poll(self) -> Iterator[News]:
        for path in self._chat_files():
            for message in self._tails.events_in(path, b'"tokens":{'):
                if "model" in message and datetime.fromisoformat(message["timestamp"]) >= self._began:
                    yield from self._chat_message(message, of_sub_agent=path not in self._chats)
        for line in self._tails.lines_in(self.telemetry):
            self._lines.append(line)
            if line == b"}\n":
                record, self._lines = json_value(b"".join(self._lines)), []
                yield from self._telemetry_event(record.get("attributes", {}))
        if len(self._failures) > OWN_RETRIES:
            yield _trouble(self._failures[-1])

    def last_trouble(self) -> Trouble | None:
        return _trouble(self._failures[-1]) if self._failures else None

    def reconcile(self, stats: Event) -> Iterator[Total]:
        """Adds what the final figures have and the files did not. A sum would be priced as one very long call."""
        if stats["total_tokens"] > sum(call.input + call.output for call in self._calls):
            yield Total((*self._calls, *(self._left_out(*each) for each in stats["models"].items())))

    def _left_out(self, model: str, used: Event) -> Usage:
        calls = [call for call in self._calls if call.model == model]
        tokens = used["total_tokens"] - sum(call.input + call.output for call in calls)
        tokens_in = max(used["input_tokens"] - sum(call.input for call in calls), 0)
        cached = max(used["cached"] - sum(call.cache_read for call in calls), 0)
        return Usage(model, tokens_in, max(tokens - tokens_in, 0), min(cached, tokens_in))

    def _chat_files(self) -> list[Path]:
        sub_agents = (self._folder / self.conversation).glob("*.jsonl") if self._chats else ()
        return [*self._chats, *sub_agents]

    def _chat_message(self, message: Event, *, of_sub_agent: bool) -> Iterator[News]:
        """A message is written again each time that it changes."""
        if self._is_new(message["id"]):
            used = message["tokens"]
            tokens = Usage(
                None, used["input"] + used["tool"], used["output"] + used["thoughts"], used["cached"]
            )
            yield from self._call(message["model"], tokens, self._in_chats, self._in_telemetry)
        if of_sub_agent:
            uses = message.get("toolCalls", ())
            yield from (UsedTool(use["name"], use["args"]) for use in uses if self._is_new(use["id"]))
        elif isinstance(message["content"], str):
            self.last_message = message["content"]

    def _is_new(self, id: str) -> bool:
        is_new = id not in self._seen
        self._seen.add(id)
        return is_new

    def _telemetry_event(self, event: Event) -> Iterator[News]:
        is_an_agents = event.get("role") in ("main", "subagent")
        match event.get("event.name"):
            case "gemini_cli.api_response":
                tokens_in = event["input_token_count"] + event["tool_token_count"]
                tokens_out = event["output_token_count"] + event["thoughts_token_count"]
                tokens = Usage(None, tokens_in, tokens_out, event["cached_content_token_count"])
                yield from self._call(event["model"], tokens, self._in_telemetry, self._in_chats)
                if is_an_agents:
                    self._failures = []
            case "gemini_cli.api_error" if is_an_agents:
                self._failures = [
                    *(each for each in self._failures if each["model"] == event["model"]),
                    event,
                ]
            case "gemini_cli.tool_call" if event.get("error_type") == "policy_violation":
                if "#" in event["prompt_id"]:  # a sub-agent's, which its output leaves out
                    yield Denied(event["function_name"])

    def _call(self, model: str, tokens: Usage, here: Counter[Usage], there: Counter[Usage]) -> Iterator[News]:
        """The two sources share no id, and may name a model differently, so calls are matched by their tokens."""
        here[tokens] += 1
        if here[tokens] > there[tokens]:
            self._calls.append(usage := evolve(tokens, model=model))
            yield Called(usage)


def _trouble(failure: Event) -> Trouble:
    error, status = failure["error"], failure.get("status_code")
    message = re.search(r'"message": *("(?:[^"\\]|\\.)*")', error)
    text = json_value(message[1]) if message else error
    if _NO_CREDIT.search(error):
        return Trouble(Cause.QUOTA, text)
    if status == 400 and "API key" in text:
        return Trouble(Cause.SIGN_IN, text)
    if "PerDay" in error:  # the day ends at midnight in California, whatever wait is stated
        now = datetime.now(zone("America/Los_Angeles"))
        midnight = datetime.combine(now + timedelta(days=1), time(), now.tzinfo)
        return Trouble(Cause.BUSY, text, midnight.timestamp() - now.timestamp())
    if stated := _STATED_WAIT.search(error):
        parts = re.findall(r"([\d.]+)([a-z]+)", stated[1])
        return Trouble(Cause.BUSY, text, sum(float(count) * _SECONDS[unit] for count, unit in parts))
    return Trouble(cause_of(status) if status else Cause.BUSY, text)  # no status means no connection
