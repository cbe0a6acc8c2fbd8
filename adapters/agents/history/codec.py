"""What keeping a history needs to know of a framework's messages."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

M = TypeVar("M")  # a framework's own type of message


class Codec(Protocol[M]):
    kind: str  # begins the names of its session files

    def plain(self, prompt: str, reply: str) -> Sequence[M]:
        """A turn of two messages."""

    def encode(self, messages: Sequence[M]) -> list[Any]: ...

    def decode(self, encoded: list[Any]) -> list[M]: ...

    def opens_turn(self, encoded: Any) -> bool:
        """Whether a history may begin with this message."""
