"""What a receiver remembers of the entries that it has sent in part, so that a retry does not repeat that part."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")

KEPT = 1000


class Progress(Generic[T]):
    def __init__(self, new: Callable[[], T]) -> None:
        self._new = new
        self._by_entry: dict[str, T] = {}

    @contextmanager
    def of(self, entry_id: str) -> Iterator[T]:
        """It is forgotten once the block ends without an exception."""
        if entry_id not in self._by_entry:
            if len(self._by_entry) >= KEPT:
                del self._by_entry[next(iter(self._by_entry))]
            self._by_entry[entry_id] = self._new()
        yield self._by_entry[entry_id]
        self._by_entry.pop(entry_id, None)
