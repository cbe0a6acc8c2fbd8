"""What the journal adds up to: the store's tables in an in-memory SQLite, and how far the queue file has got."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from attrs import asdict, define, fields

from ....kernel import codec
from ....kernel.ports import Changes, Listing, RunFilter
from ....kernel.state import notes
from ....kernel.state.accounts import read_account
from ....kernel.state.positions import RunOrder, SeriesOrder, SeriesPosition
from ....kernel.state.rows import (
    TABLES,
    AccountRow,
    EventRow,
    LineRow,
    NamedRunRow,
    Row,
    RunPosition,
    ScheduleRow,
    SeriesRow,
)
from ....kernel.state.series import ACTIVE, BROKEN, PAUSED
from .. import word_index
from ..schema import LISTING_INDEXES, indexes
from ..sql import marks
from ..sqlite_tables import TYPES, SqliteTransaction, connect, create_tables

LISTED = (ACTIVE, PAUSED, BROKEN)  # the statuses of the series that the queue file lists

_PART_ROWS = 250
_CHANGES = tuple(field.name for field in fields(Changes))
# `lines` is in a snapshot too: a line's `served` is as of its last change, so it cannot be worked out again exactly.
_COLUMNS = {name: table.columns for name, table in TABLES.items()} | {"lines": LineRow._fields}
_PUT_LINE = (
    f"INSERT INTO lines ({', '.join(LineRow._fields)}, ready) VALUES ({marks(len(LineRow._fields))}, 0)"
)


@define
class FileState:
    """How the queue file compares with the journal. The numbers are those of commits."""

    digest: str = ""  # of the file that was last written, or read in
    envelope: dict[str, Any] | None = None  # its top-level keys, if it is not a plain array
    written: int = 0  # the last commit that it shows
    defined: int = 0  # the last change to a definition or status
    moved: int = 0  # the last change to a series' progress


class MemoryTransaction(SqliteTransaction):
    """The indexes that only searches and listings need are built on first use, so nobody else pays on opening."""

    built_index = False

    def indexes_words(self) -> bool:
        return bool(self.query("SELECT 1 FROM words LIMIT 1"))

    def listing(self, asked: Listing, after: SeriesPosition | None, limit: int) -> Sequence[SeriesRow]:
        if asked.search and not self.indexes_words():
            word_index.build(self)
            self.built_index = True
        if asked.order is SeriesOrder.NAME:
            self._build_listing_indexes()
        return super().listing(asked, after, limit)

    def all_runs(
        self, where: RunFilter, before: RunPosition | None, limit: int, *, order: RunOrder = RunOrder.NEWEST
    ) -> Sequence[NamedRunRow]:
        if where.outcomes or where.lane or order is RunOrder.COST:
            self._build_listing_indexes()
        return super().all_runs(where, before, limit, order=order)

    def _build_listing_indexes(self) -> None:
        if not self.query("SELECT 1 FROM sqlite_master WHERE name = ?", LISTING_INDEXES[:1]):
            for statement in indexes(TYPES, LISTING_INDEXES):
                self.execute(statement)
            self.built_index = True


class JournalTransaction(MemoryTransaction):
    """A transaction that keeps what it applies, to be one line of the journal."""

    def __init__(
        self,
        index: "Index",
        now: int,
        *,
        undisturbed: bool = False,
        uncommitted: dict[str, Any] | None = None,
    ) -> None:
        """`uncommitted` is an edit to the queue file, which the tables show before the journal has it."""
        super().__init__(index.connection, now, undisturbed=undisturbed)
        self._uncommitted = uncommitted["changes"] if uncommitted else ()
        self.applied: list[dict[str, Any]] = []
        self.may_mend = False  # a ceiling was changed while a series is set aside, perhaps for that ceiling

    def apply(self, changes: Changes) -> None:
        if changes.accounts and self.notes_under(notes.BROKEN.prefix, limit=1):
            self.may_mend |= self._changes_ceilings([AccountRow(*row) for row in changes.accounts])
        super().apply(changes)
        if kept := {name: list(rows) for name in _CHANGES if (rows := getattr(changes, name))}:
            self.applied.append(kept)

    def events(self, after: int, limit: int, *, owner: str | None = None) -> Sequence[EventRow]:
        """Leaves out those of an uncommitted edit, whose positions go to others if the file is edited again."""
        unsure = {row.position for changes in self._uncommitted for row in changes.get("events", ())}
        return [row for row in super().events(after, limit, owner=owner) if row.position not in unsure]

    def _changes_ceilings(self, rows: list[AccountRow]) -> bool:
        before = {row.scope: row for row in self.accounts([row.scope for row in rows])}
        return any(
            read_account(row.scope, row).limits != read_account(row.scope, before.get(row.scope)).limits
            for row in rows
        )

    @contextmanager
    def savepoint(self, *, keep: bool = True) -> Iterator[None]:
        """Undoes what the block applied if it raises, or if that is not to be kept."""
        size, kept = len(self.applied), False
        self.connection.execute("SAVEPOINT part")
        try:
            yield
            kept = keep or (self.built_index and len(self.applied) == size)
        finally:
            if not kept:
                del self.applied[size:]
                self.connection.execute("ROLLBACK TO part")
            self.connection.execute("RELEASE part")


class Index:
    """It is filled by `load`, with each part of a snapshot, and then by `replay`, with each commit."""

    outdated = False  # it comes from a journal of an older format, which takes no more commits

    def __init__(self) -> None:
        self.store_id = os.urandom(6).hex()
        self.seq = 0
        self.file = FileState()
        self.listed: dict[int, int] = {}  # each series that belongs in the file, and since which commit
        self._connection = self._new_tables()

    def _new_tables(self) -> sqlite3.Connection:
        connection = connect(":memory:")
        connection.execute("PRAGMA temp_store = MEMORY")
        create_tables(connection)
        for name in LISTING_INDEXES:
            connection.execute(f"DROP INDEX {name}")
        return connection

    @property
    def connection(self) -> sqlite3.Connection:
        """The tables, in the present format."""
        return self._connection

    def close(self) -> None:
        self._connection.close()

    def _tables(self) -> SqliteTransaction:
        return MemoryTransaction(self.connection, 0, undisturbed=False)

    # Commits

    def replay(self, commit: dict[str, Any]) -> None:
        self._connection.execute("BEGIN")
        try:
            for changes in commit["changes"]:
                self._apply(changes)
            self.confirm(commit)
        finally:
            self._connection.rollback()

    def _apply(self, changes: dict[str, Any]) -> None:
        self._tables().apply(Changes(**changes))

    def confirm(self, commit: dict[str, Any]) -> None:
        """Ends the open transaction, in which the commit's changes have been applied."""
        self._connection.commit()
        seq = self.seq = commit["seq"]
        listed, file = self.listed, self.file
        for changes in commit["changes"]:
            for row in map(ScheduleRow._make, changes.get("schedules", ())):
                if row.status in LISTED:
                    listed.setdefault(row.n, seq)
                else:
                    listed.pop(row.n, None)
            dropped = [n for n in changes.get("drop_series", ()) if listed.pop(n, None) is not None]
            if "file" not in commit:  # what came from the file is in it already
                if dropped or "schedules" in changes:
                    file.defined = seq
                if not changes.keys().isdisjoint(("states", "progress", "moves")):
                    file.moved = seq
        for name, value in commit.get("file", {}).items():
            setattr(file, name, value)

    # Snapshots

    def snapshot(self) -> Iterator[str]:
        """Every row, as the JSON texts that `load` reads. SQLite writes them, without the GIL."""
        parts, tables = count(), self._tables()
        for table, columns in _COLUMNS.items():
            sql = (
                f"SELECT max(place), json_group_array(json_array({', '.join(columns)})) FROM "
                f"(SELECT rowid AS place, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {_PART_ROWS})"
            )
            last, rows = tables.query(sql, [0])[0]
            while last is not None:
                yield f'{{"part":{next(parts)},"{table}":{rows}}}'
                last, rows = tables.query(sql, [last])[0]
        state = {
            "last_n": tables.allocate(1)[0] - 1,
            "file": asdict(self.file, recurse=False),
            "listed": [list(self.listed), list(self.listed.values())],
        }
        yield codec.dumps({"part": next(parts), "state": state})

    def load(self, part: dict[str, Any]) -> None:
        connection = self._connection
        if not connection.in_transaction:
            connection.execute("BEGIN")
        for table in part.keys() - {"crc", "part", "state"}:
            self._put(table, part[table])
        if state := part.get("state"):
            self.file = FileState(**state["file"])
            self.listed = dict(zip(*state["listed"], strict=True))
            connection.execute("DELETE FROM sqlite_sequence")
            connection.execute("INSERT INTO sqlite_sequence VALUES ('schedules', ?)", [state["last_n"]])
            connection.commit()

    def _put(self, table: str, rows: list[Row]) -> None:
        if table == "lines":
            self._connection.executemany(_PUT_LINE, rows)
        else:
            self._tables().put(table, rows)
