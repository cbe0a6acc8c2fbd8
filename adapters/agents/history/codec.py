"""What keeping a history needs to know of a framework's messages."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Generic

from ....kernel.codec import dumps, storable
from ...sessions.choosing import M, Turn, split

__all__ = ["Codec", "M"]

NO_REPLY = "[No reply.]"


class Codec(ABC, Generic[M]):
    kind: str  # begins the names of its session files

    @abstractmethod
    def encode(self, messages: Sequence[M]) -> list[Any]: ...

    @abstractmethod
    def decode(self, encoded: list[Any]) -> list[M]: ...

    @abstractmethod
    def opens_turn(self, message: M) -> bool:
        """Whether a history may begin with this message."""

    @abstractmethod
    def text(self, message: M) -> str:
        """What the user or the model says in it. Empty for a tool's result."""

    @abstractmethod
    def plain(self, prompt: str, reply: str) -> list[M]:
        """A turn of two messages."""

    @abstractmethod
    def lasting(self, messages: Sequence[M]) -> list[M]:
        """A turn with only its prompt, the model's words, and the calls and results of local tools.

        The rest does not keep. Ids name items that the provider stores for some weeks, and thinking is signed
        together with the turns before it, which are dropped in time.
        """

    def turns(self, messages: Iterable[M]) -> list[Turn[M]]:
        return [self.turn(each) for each in split(messages, self.opens_turn)]

    def turn(self, messages: Sequence[M]) -> Turn[M]:
        reply = next(filter(None, map(self.text, reversed(messages[1:]))), NO_REPLY)
        prompt, reply = _valid(self.text(messages[0])) or "[No text.]", _valid(reply)
        try:
            encoded = dumps(self.encode(self.lasting(messages)))
            encoded.encode()
        except (TypeError, ValueError):  # it holds something that JSON or UTF-8 cannot
            return Turn.of(prompt, reply, messages, 0).as_plain()
        return Turn.of(prompt, reply, messages, len(encoded))

    def plain_turn(self, prompt: str, reply: str) -> Turn[M]:
        return self.turn(self.plain(_valid(prompt), _valid(reply)))

    def messages(self, turns: Iterable[Turn[M]]) -> list[M]:
        """In the form that lasts."""
        return [
            message
            for turn in turns
            for message in (
                self.plain(turn.prompt, turn.reply) if turn.plain else self.lasting(turn.messages)
            )
        ]


def _valid(text: str) -> str:
    return storable(text, len(text))
