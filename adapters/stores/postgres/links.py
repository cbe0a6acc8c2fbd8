"""A store's connections. Each is lent for one transaction or question, and kept for the next."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ....kernel.errors import StoreError, StoreUnavailable, TryAgain
from ....kernel.state.rows import Row
from .address import Address
from .link import Link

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
    def started(self, statements: Sequence[str], limit: float = 0) -> Iterator[tuple[Link, Sequence[Row]]]:
        """A connection on which `statements` have run, and their answer. One that died while idle is replaced.

        `limit` is how long the server may take. What is not committed by the end of the block is rolled back.
        """
        while True:
            with self._mutex:
                if not self._open:
                    raise StoreUnavailable(f"The store {self._address.name} is closed.")
                kept = self._idle.pop() if self._idle else None
            link = kept or Link(self._address)
            try:
                try:
                    answer = link.script(statements, limit + ANSWER_WAIT)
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

    def ask(self, question: str) -> Sequence[Row]:
        with self.started([question]) as (_, answer):
            return answer

    def _put_back(self, link: Link) -> None:
        if not link.lost and not link.idle:
            with suppress(StoreError):
                link.script(["ROLLBACK"], ANSWER_WAIT)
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
