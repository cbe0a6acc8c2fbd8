"""Which of a connection's statements the server keeps parsed and planned. That is a third of its work in a tick.

They are its writes and the reads that were expected, whose plans do not depend on their values.
A pooler lends each transaction another connection, so behind one nothing is prepared.
"""

import time
from itertools import count

from psycopg import pq

MOST_KEPT = 100
SHORTEST = 50  # bytes; there is nothing to plan in BEGIN
PLANS_LAST = 1.0  # seconds. A plan that was made for a small table must not meet a large one for long.


class Prepared:
    def __init__(self) -> None:
        self._names: dict[
            tuple[bytes, tuple[int, ...]], bytes | None
        ] = {}  # None after a statement's first use
        self._numbers = count()
        self._planned_at = time.monotonic()
        self._doubtful = False

    def doubt(self) -> None:
        """After an error, which may have kept a statement from being prepared."""
        self._doubtful = True

    def chores(self) -> list[str]:
        """What is to run first in the next transaction."""
        if self._doubtful or len(self._names) > MOST_KEPT:
            self._names, self._doubtful = {}, False
            return ["DEALLOCATE ALL"]
        if (now := time.monotonic()) > self._planned_at + PLANS_LAST:
            self._planned_at = now
            return ["DISCARD PLANS"]
        return []

    def name_of(self, wire: pq.abc.PGconn, sql: bytes, types: tuple[int, ...]) -> tuple[bytes | None, bool]:
        """Prepares it at its second use, and says whether it has just done so."""
        if len(sql) < SHORTEST:
            return None, False
        if (key := (sql, types)) not in self._names:
            self._names[key] = None
        elif self._names[key] is None:
            start = sql[:40].decode("ascii", "ignore")  # so that a log shows which it is
            name = self._names[key] = f"{next(self._numbers)} {start}".encode()
            wire.send_prepare(name, sql, types)
            return name, True
        return self._names[key], False
