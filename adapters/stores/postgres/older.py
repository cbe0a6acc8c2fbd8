"""A store of format 1. It is read through a migrated copy, and is itself migrated only to be written."""

import threading
import weakref
from collections.abc import Sequence
from typing import Any

from ....kernel.errors import CommitUnknown, StoreUnavailable, TryAgain
from ....kernel.state import notes
from ....kernel.state.rows import NoteRow, Row
from ..migrations import format1, tables
from ..migrations.scratch import Scratch
from ..schema import FORMAT
from ..sqlite_tables import SqliteTransaction
from .beginning import CLOCK
from .schema import STORAGE, TYPES
from .transaction import PostgresTransaction

PAGE = 2000


class OlderNodes(StoreUnavailable):
    """The store cannot be migrated, because nodes of format 1 are firing."""


def migrate(tx: PostgresTransaction, name: str) -> None:
    """Migrates and commits. The caller holds the store's lock, which format 1 does not know."""
    _refuse_older_nodes(tx, name)  # so that a node that stands by does not hold them up at each try
    # Every transaction of format 1 reads this table first, and ends there if it finds a newer format.
    tx.execute("SET LOCAL lock_timeout = 0")
    tx.execute("LOCK wakeful_store IN ACCESS EXCLUSIVE MODE")
    _refuse_older_nodes(tx, name)
    tables.migrate(tx, TYPES)
    for statement in (*STORAGE, f"UPDATE wakeful_store SET format = {FORMAT}"):
        tx.execute(statement)
    try:
        tx.commit()
    except CommitUnknown as error:  # the caller's own write has not begun, and the next try finds out
        raise TryAgain(str(error)) from None


def _refuse_older_nodes(tx: PostgresTransaction, name: str) -> None:
    rows = tx.query(
        f"SELECT key, at, body FROM notes WHERE key LIKE ? AND at > {CLOCK}", [notes.NODE.prefix + "%"]
    )
    if rows:
        nodes = filter(None, (notes.NODE.read(NoteRow(*row)) for row in rows))
        places = ", ".join(f"process {node.value.pid} on {node.value.host}" for node in nodes)
        raise OlderNodes(
            f"The store {name} has format 1, and nodes of an older wakeful are firing from it ({places}). "
            "Stop the older nodes, so that it can be migrated."
        )


class _Copy:
    """Never changes once it is made, so any number of transactions may read it. It is closed when the last has gone."""

    def __init__(self, tx: PostgresTransaction, commits: int) -> None:
        scratch = Scratch()
        weakref.finalize(self, scratch.connection.close)
        self.connection, self.commits, self.mutex = scratch.connection, commits, threading.Lock()
        for table, columns in format1.COLUMNS.items():
            tx.execute(f"DECLARE old_{table} NO SCROLL CURSOR FOR SELECT {', '.join(columns)} FROM {table}")
            while rows := tx.query(f"FETCH {PAGE} FROM old_{table}"):
                scratch.put(table, rows)
        scratch.migrate(tx.now)


class _CopyTransaction(SqliteTransaction):
    def __init__(self, copy: _Copy, now: int, store_now: int) -> None:
        super().__init__(copy.connection, now, undisturbed=False)
        self.store_now = store_now
        self._copy = copy

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Sequence[Row]:
        with self._copy.mutex:
            return super().query(sql, parameters)


class Copies:
    """Keeps the latest copy, until something is committed to the store."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._latest: _Copy | None = None

    def of(self, tx: PostgresTransaction, commits: int) -> SqliteTransaction:
        """What `tx` would read if the store had been migrated."""
        with self._mutex:
            if (copy := self._latest) is None or copy.commits != commits:
                copy = self._latest = _Copy(tx, commits)
        return _CopyTransaction(copy, tx.now, tx.store_now)

    def forget(self) -> None:
        self._latest = None
