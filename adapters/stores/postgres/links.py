"""A store's connections. Each is lent for one transaction or question, and kept for the next."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

from ....kernel.errors import StoreError, StoreUnavailable, TryAgain
from ....kernel.state.rows import Row
from .address import Address
from .link import Link

T = TypeVar("T")

log = logging.getLogger("wakeful")

ANSWER_WAIT = 5  # seconds, beyond the server's own limit


class Links:
    def __init__(self, address: Address) -> None:
        self.losses = 0  # how many connections have been lost
        self._address = address
        self._mutex = threading.Lock()  # guards the next two
        self._open = False
        self._idle: list[Link] = []

    def open(self) -> None:
        with self._mutex:
            self._open = True

    def close(self) -> None:
        with self._mutex:
            self._open = False
        self._close_idle()

    @contextmanager
    def lent(self, first: Callable[[Link], T]) -> Iterator[tuple[Link, T]]:
        """A connection on which `first` has been called, and what that gave. One that died while idle is replaced.

        What is not committed by the end of the block is rolled back.
        """
        while True:
            with self._mutex:
                if not self._open:
                    raise StoreUnavailable(f"The store {self._address.name} is closed.")
                kept = self._idle.pop() if self._idle else None
            link = kept or Link(self._address)
            try:
                try:
                    answer = first(link)
                except TryAgain as error:
                    if kept is None or not link.lost:
                        raise
                    log.warning("%s Reconnecting.", error)
                    self._close_idle()
                    continue
                yield link, answer
                return
            finally:
                self._put_back(link)

    def started(
        self, statements: Sequence[str], limit: float = 0
    ) -> AbstractContextManager[tuple[Link, Sequence[Row]]]:
        """`lent`, with a script. `limit` is how long the server may take."""
        return self.lent(lambda link: link.script(statements, limit + ANSWER_WAIT))

    def ask(self, question: str) -> Sequence[Row]:
        with self.started([question]) as (_, answer):
            return answer

    def _put_back(self, link: Link) -> None:
        if not link.lost:
            with suppress(StoreError):
                link.roll_back(ANSWER_WAIT)
        with self._mutex:
            self.losses += link.lost
            if self._open and link.idle:
                self._idle.append(link)
            else:
                link.close()

    def _close_idle(self) -> None:
        with self._mutex:
            links, self._idle = self._idle, []
        for link in links:
            link.close()
