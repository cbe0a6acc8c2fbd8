"""Reads a command's stdout as it comes, for its charges and its reply. It does no I/O."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from attrs import frozen

from ...kernel.errors import AgentFailed, shown
from .answers import cost_of, count_of, field_at, json_value, text_of

MAX_OUTPUT = 8 << 20  # bytes, of plain output and of one line
RUNNING_TOTAL = "total_cost_usd"

Kind = Literal["auto", "text", "jsonl"]
Event = dict[str, Any]

_CACHED = "cache_read_input_tokens"
_CLAUDE_TOKENS = ("input_tokens", "output_tokens", "cache_creation_input_tokens", _CACHED)
_REMEMBERED = 1000  # message ids and sessions


@frozen
class Format:
    kind: Kind
    reply_field: str
    cost_field: str
    tokens_field: str | None
    cumulative: bool


class Charge(NamedTuple):
    cost: int | None
    tokens: int | None
    covers_earlier: bool  # the cost is also that of the tokens that came before without one


class Reading:
    """`structured` output is a series of JSON events. Any other is the reply itself."""

    def __init__(self, format: Format) -> None:
        self.structured = format.kind == "jsonl"
        self.reply: str | None = None
        self.error: str | None = None  # a failure that the command itself declared
        self.verdict: Event | None = None  # the last event with a "wakeful" field
        self.complete = False  # the last thing that it paid for was its final reply
        self.streaming = False  # Claude Code's stream has begun, and its result has not come
        self.paid = False
        self.events = 0
        self._format = format
        self._head = bytearray()
        self._size = 0
        self._line = bytearray()
        self._overlong = False
        self._prose = False
        self._last: Event | None = None  # the last line, if it was an event after prose
        self._replies = 0
        self._totals: dict[tuple[str, str], int] = {}
        self._messages: dict[str, None] = {}
        self._streamed_tokens = 0
        self._unpriced = False  # tokens have been booked since the last cost

    def text(self) -> str:
        text = self._head.decode("utf-8-sig", errors="replace").strip()
        return text if self._size == len(self._head) else f"[cut from {self._size:,} bytes]\n{text}"

    def feed(self, chunk: bytes) -> Iterator[Charge]:
        self._head += chunk[: MAX_OUTPUT - len(self._head)]
        self._size += len(chunk)
        if self._format.kind == "text" or (self._size > MAX_OUTPUT and not self.structured):
            return
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._extend(end)
            yield from self._end_line()
        self._extend(rest)

    def close(self) -> Iterator[Charge]:
        if self._format.kind == "text":
            return
        yield from self._end_line()
        if self.events or self._size > MAX_OUTPUT:
            return
        # No line was an event by itself. The whole may be one, or a wrapper may have printed a banner.
        whole = json_value(self.text())
        if isinstance(whole, list) and whole and _is_claude(whole[-1], "result"):  # json, with --verbose
            whole = whole[-1]
        elif whole is None and _is_claude(self._last, "result"):
            whole = self._last
        if isinstance(whole, dict) and (self.structured or _is_priced_reply(whole)):
            yield from self._take(whole)

    def _extend(self, part: bytes) -> None:
        self._overlong = self._overlong or len(self._line) + len(part) > MAX_OUTPUT
        if not self._overlong:
            self._line += part
        elif not self.streaming:  # that stream's long lines are tool results, and its total comes last
            raise AgentFailed(f"it printed a line of over {MAX_OUTPUT >> 20} MiB. Print shorter JSON lines.")

    def _end_line(self) -> Iterator[Charge]:
        line = "" if self._overlong else self._line.decode("utf-8-sig", errors="replace").strip()
        self._line.clear()
        self._overlong = False
        if not line:
            return
        event = self._event(line) if line.startswith("{") else None
        if event is not None and (
            self.structured or _begins_stream(event) or (_is_claude(event, "result") and not self._prose)
        ):
            yield from self._take(event)
        else:
            self._prose, self._last = True, event

    def _event(self, line: str) -> Event | None:
        event: Event | None = json_value(line)
        if event is None and self.structured and f'"{self._format.cost_field.rpartition(".")[2]}"' in line:
            raise AgentFailed(f"it reported a cost that cannot be booked, in invalid JSON: {shown(line)}")
        return event

    def _take(self, event: Event) -> Iterator[Charge]:
        format = self._format
        self.structured = True
        self.events += 1
        self.streaming = self.streaming or _begins_stream(event)
        final = event.get("type") == "result" or "wakeful" in event
        stated = cost_of(field_at(event, format.cost_field), format.cost_field)
        cost = self._step(event, "cost", stated)
        if format.tokens_field is None:
            tokens = self._claude_tokens(event)
        else:
            counted = count_of(field_at(event, format.tokens_field), format.tokens_field)
            tokens = self._step(event, "tokens", counted)
        reply = text_of(field_at(event, format.reply_field))
        if reply is not None or final:
            self._replies += 1
            self.complete = final or self._replies == 1  # one that comes again and again is progress
            self.reply, self.streaming = self.reply if reply is None else reply, False
            self.error = _error_of(event, reply)
            self.verdict = event if "wakeful" in event else self.verdict
        elif cost or tokens:
            self.complete = False
        if stated is not None and (tokens or self._unpriced):
            cost = cost or 0  # a total that stands still says that the tokens cost no more
        if cost is not None or tokens is not None:
            self.paid = self.paid or bool(cost or tokens)
            self._unpriced = cost is None and (self._unpriced or bool(tokens))
            yield Charge(cost, tokens, format.cumulative or not tokens)

    def _step(self, event: Event, what: str, amount: int | None) -> int | None:
        """What is new in an amount. A total that falls has started again, as in a script's second call."""
        if amount is None or not self._format.cumulative:
            return amount
        key = what, str(event.get("session_id"))[:100] if _is_claude(event, "result") else ""
        before = self._totals.pop(key, None)
        _remember(self._totals, key, amount)
        return amount if before is None or amount < before else amount - before or None

    def _claude_tokens(self, event: Event) -> int | None:
        """Each message counts when first seen, and the result adds whatever they left out.

        Until then, tokens read from the cache count a tenth, as they cost. In full they would make the estimate of a
        run's dollars many times too high, and stop it far below its ceiling.
        """
        if event.get("type") == "result" or RUNNING_TOTAL in event:
            total, streamed, self._streamed_tokens = _usage(event), self._streamed_tokens, 0
            return None if total is None else max(total - streamed, 0)
        message = event.get("message")
        if event.get("type") != "assistant" or not isinstance(message, dict):
            return None
        name = str(message.get("id", self.events))[:100]
        if name in self._messages or (tokens := _usage(message)) is None:
            return None
        _remember(self._messages, name, None)
        tokens -= (count_of(message["usage"].get(_CACHED), _CACHED) or 0) * 9 // 10
        self._streamed_tokens += tokens
        return tokens


def _remember(recent: dict[Any, Any], key: object, value: object) -> None:
    recent[key] = value
    if len(recent) > _REMEMBERED:
        del recent[next(iter(recent))]


def _is_claude(event: object, kind: str) -> bool:
    return (
        isinstance(event, dict)
        and event.get("type") == kind
        and (RUNNING_TOTAL if kind == "result" else "session_id") in event
    )


def _begins_stream(event: Event) -> bool:
    return _is_claude(event, "system") and event.get("subtype") == "init"


def _is_priced_reply(event: Event) -> bool:
    return _is_claude(event, "result") or (RUNNING_TOTAL in event and isinstance(event.get("result"), str))


def _usage(holder: Event) -> int | None:
    usage = holder.get("usage")
    if not isinstance(usage, dict) or not any(name in usage for name in _CLAUDE_TOKENS):
        return None
    return sum(count_of(usage.get(name), name) or 0 for name in _CLAUDE_TOKENS)


def _error_of(event: Event, reply: str | None) -> str | None:
    subtype = str(event.get("subtype", ""))
    if event.get("is_error") is not True and not subtype.startswith("error"):
        return None
    return reply or text_of(event.get("errors") or None) or subtype or "no reason given"
