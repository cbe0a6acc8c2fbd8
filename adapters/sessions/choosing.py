"""Chooses the turns of a conversation that are worth keeping. The user's turns never make way for wakes.

A wake's turn is known by the frame that its prompt starts with, so any store of messages can be read this way.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, Self, TypeVar

from attrs import evolve, field, frozen

from ...kernel.checks import whole
from ...kernel.model.wake import is_silent

M = TypeVar("M")  # a store's or a framework's own type of message

LEAST_CHARS = 1000
MOST_UNANSWERED = 3  # turns of one routine that ended without a reply

_FRAME = re.compile(r'\[Scheduled wake "(.*?)", due ')
_NO_REPLY = re.compile(r"\[(This turn (failed|was interrupted)|No reply[.:])")
_GAP = "\n[…]\n"


def _turns(value: int) -> int:
    return whole(value, "history_turns")


def _chars(value: int) -> int:
    return whole(value, "history_chars", least=LEAST_CHARS)


@frozen
class Limits:
    """Both hold for the user's turns. Wakes get as many turns again, and at least a quarter of `chars`."""

    turns: int = field(converter=_turns)
    chars: int = field(converter=_chars)


@frozen
class Turn(Generic[M]):
    """A prompt and all that followed it. Turns are equal if they began as the same prompt and reply."""

    identity: int
    prompt: str = field(eq=False)
    reply: str = field(eq=False)
    messages: Sequence[M] = field(eq=False)
    size: int = field(eq=False)  # in characters
    routine: str | None = field(eq=False)  # None in the user's own turn
    plain: bool = field(default=False, eq=False)  # `prompt` and `reply` are to stand for `messages`

    @classmethod
    def of(cls, prompt: str, reply: str, messages: Sequence[M], size: int) -> Self:
        frame = _FRAME.match(prompt)
        return cls(hash((prompt, reply)), prompt, reply, messages, size, frame[1] if frame else None)

    @property
    def silent(self) -> bool:
        return self.routine is not None and is_silent(self.reply)

    @property
    def unanswered(self) -> bool:
        """Whether it is a wake with only a note in the place of its reply."""
        return self.routine is not None and _NO_REPLY.match(self.reply) is not None

    def as_plain(self) -> Self:
        return evolve(self, size=len(self.prompt) + len(self.reply), plain=True)

    def within(self, chars: int) -> Self:
        """Itself if it fits, else its prompt and reply alone, shortened if need be."""
        if self.size <= chars:
            return self
        room = max(chars // 2, chars - len(self.reply))
        # A wake ends in quoted data. Without its middle, the end of a payload could be left outside any fence.
        prompt = _shortened(self.prompt, room) if self.routine is None else self.prompt[:room]
        return evolve(self, prompt=prompt, reply=_shortened(self.reply, chars - len(prompt))).as_plain()

    def repeats(self, earlier_backwards: Iterable[Self]) -> bool:
        """Whether its routine has already ended with the same note, and nothing has been said since."""
        for turn in earlier_backwards:
            if not turn.unanswered:
                break
            if (turn.routine, turn.reply) == (self.routine, self.reply):
                return True
        return False


def split(messages: Iterable[M], opens_turn: Callable[[M], bool]) -> list[list[M]]:
    """The messages of each turn. Any that come before the first prompt are left out."""
    turns: list[list[M]] = []
    for message in messages:
        if opens_turn(message):
            turns.append([])
        if turns:
            turns[-1].append(message)
    return turns


def choose(turns: Sequence[Turn[M]], limits: Limits, *, all_of_the_users: bool = False) -> list[Turn[M]]:
    """The turns that fit `limits`, in their order."""
    newest_first = dict(reversed(list(enumerate(turns))))
    users = {place: turn for place, turn in newest_first.items() if turn.routine is None}
    if not all_of_the_users:
        users = _that_fit(users, limits.turns, limits.chars)
    room = max(limits.chars - size_of(users.values()), limits.chars // 4)
    kept = users | _that_fit(_wakes_by_worth(newest_first, limits.turns), limits.turns, room)
    return [kept[place] for place in sorted(kept)]


def size_of(turns: Iterable[Turn[M]]) -> int:
    return sum(turn.size for turn in turns)


def _wakes_by_worth(newest_first: dict[int, Turn[M]], count: int) -> dict[int, Turn[M]]:
    """Up to half the places go to each routine's latest reply, so a frequent routine leaves room for a rare one."""
    latest: dict[int, Turn[M]] = {}
    others: dict[int, Turn[M]] = {}
    seen = Counter[tuple[str, bool]]()
    for place, turn in newest_first.items():
        if turn.routine is None or turn.silent:
            continue
        seen[turn.routine, turn.unanswered] += 1
        nth = seen[turn.routine, turn.unanswered]
        if not turn.unanswered and nth == 1 and len(latest) < count / 2:
            latest[place] = turn
        elif not turn.unanswered or nth <= MOST_UNANSWERED:
            others[place] = turn
    return latest | others


def _that_fit(by_worth: dict[int, Turn[M]], count: int, room: int) -> dict[int, Turn[M]]:
    """The first is always kept. When room is short, a turn that would take over half of what is left is made plain."""
    wanted = dict(list(by_worth.items())[:count])
    if size_of(wanted.values()) <= room:
        return wanted
    kept: dict[int, Turn[M]] = {}
    for place, turn in wanted.items():
        if turn.size > room // 2:
            turn = turn.as_plain() if kept else turn.as_plain().within(room)
        if turn.size <= room:
            kept[place] = turn
            room -= turn.size
    return kept


def _shortened(text: str, chars: int) -> str:
    """The middle goes, since a user's own words come after the reports that joined their turn."""
    if len(text) <= chars:
        return text
    half = (chars - len(_GAP)) // 2
    return text[:half] + _GAP + text[-half:]
