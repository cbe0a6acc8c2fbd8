"""What is the same wherever a transcript is kept: checking a call, and picking from messages that come newest first."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain, islice, pairwise
from typing import Literal

from attrs import evolve, frozen

from ...kernel.checks import label, whole
from ...kernel.codec import storable
from ...kernel.errors import InvalidInput, shown
from .choosing import LEAST_CHARS, Limits, Turn, choose

Role = Literal["user", "assistant"]

STAND_INS: dict[Role, str] = {
    "assistant": "[No reply: this turn was interrupted.]",
    "user": "[No message: the assistant goes on.]",
}


@frozen
class Message:
    role: Role
    text: str
    at: datetime
    key: str | None = None  # of the run, if this is a wake or its reply


# It reads no more than it needs, and gives them oldest first.
Picker = Callable[[Iterator[Message]], list[Message]]


def session_name(session: str) -> str:
    return label("session", "" if session is None else session) or ""


def checked_text(role: Role, text: str) -> str:
    if role not in ("user", "assistant"):
        raise InvalidInput("role", f"{shown(role)} is neither 'user' nor 'assistant'.")
    if not isinstance(text, str):
        raise InvalidInput("text", f"{shown(text)} is not text. Give a string.")
    return storable(text, len(text))


def checked_pid(pid: int | None) -> int | None:
    return None if pid is None else whole(pid, "pid", least=1, most=2**31 - 1)


def checked_limits(turns: int, chars: int) -> Limits:
    return Limits(whole(turns, "turns"), whole(chars, "chars", least=LEAST_CHARS))


def alternating(backwards: Iterable[Message]) -> Iterator[Message]:
    """With a stand-in for the other side wherever one speaks twice, or the assistant speaks first."""
    later = None
    for message in backwards:
        if later is not None and later.role == message.role:
            yield _stand_in_before(later)
        yield (later := message)
    if later is not None and later.role == "assistant":
        yield _stand_in_before(later)


def _stand_in_before(message: Message) -> Message:
    other: Role = "user" if message.role == "assistant" else "assistant"
    return Message(other, STAND_INS[other], message.at)


def the_last(count: int | None) -> Picker:
    """For `read`."""
    most = None if count is None else whole(count, "last")

    def pick(backwards: Iterator[Message]) -> list[Message]:
        messages = list(islice(backwards, most))
        if messages and most is not None and messages[-1].role != "user":
            messages.pop()
        return messages[::-1]

    return pick


def for_a_model(limits: Limits) -> Picker:
    """For `recent`."""

    def pick(backwards: Iterator[Message]) -> list[Message]:
        newest, latest, users = list(islice(backwards, 1)), list[Turn[Message]](), 0
        for reply, prompt in pairwise(chain(newest, backwards)):
            if reply.role == "assistant":
                size = len(prompt.text) + len(reply.text)
                latest.append(turn := Turn.of(prompt.text, reply.text, [prompt, reply], size))
                users += turn.routine is None
                if min(users, len(latest) - users) >= limits.turns:
                    break
        return [
            evolve(message, text=text)
            for turn in choose(latest[::-1], limits)
            for message, text in zip(turn.messages, (turn.prompt, turn.reply), strict=True)
        ] + [waiting for waiting in newest if waiting.role == "user"]

    return pick
