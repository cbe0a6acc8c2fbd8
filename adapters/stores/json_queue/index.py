"""What the journal adds up to: the store's tables in an in-memory SQLite, and how the queue file stands."""

import os
from collections.abc import Iterator
from itertools import count
from typing import Any

from attrs import asdict, define, fields

from ....kernel import codec
from ....kernel.ports import Changes
from ....kernel.state.series import ACTIVE, BROKEN, PAUSED
from ..migrations.format1 import COLUMNS
from ..sqlite_tables import SqliteTransaction, connect, create_tables

LISTED = (ACTIVE, PAUSED, BROKEN)  # the statuses of the series that the queue file lists

_PART_ROWS = 250
_CHANGES = tuple(field.name for field in fields(Changes))


@define
class Standing:
    """How the queue file stands to the journal. The numbers are those of commits."""

    digest: str = ""  # of the file that was last written, or read in
    envelope: dict[str, Any] | None = None  # its top-level keys, if it is not a plain array
    written: int = 0  # the last commit that it shows
    defined: int = 0  # the last change to a definition or status
    moved: int = 0  # the last change to a series' progress


class Recording(SqliteTransaction):
    """A transaction that keeps what it applies, to be one line of the journal."""

    def __init__(self, index: "Index", now: int, *, undisturbed: bool) -> None:
        super().__init__(index.connection, now, undisturbed=undisturbed)
        self.applied: list[dict[str, Any]] = []

    def apply(self, changes: Changes) -> None:
        super().apply(changes)
        if kept := {name: list(rows) for name in _CHANGES if (rows := getattr(changes, name))}:
            self.applied.append(kept)


class Index:
    def __init__(self) -> None:
        self.connection = connect(":memory:")
        self.connection.execute("PRAGMA temp_store = MEMORY")
        create_tables(self.connection)
        self.store_id = os.urandom(6).hex()
        self.seq = 0
        self.standing = Standing()
        self.listed: dict[int, int] = {}  # each series that belongs in the file, and since which commit
        self._tables = SqliteTransaction(self.connection, 0, undisturbed=False)

    def close(self) -> None:
        self.connection.close()

    def replay(self, commit: dict[str, Any]) -> None:
        self.connection.execute("BEGIN")
        try:
            for changes in commit["changes"]:
                self._tables.apply(Changes(**changes))
            self.confirm(commit)
        finally:
            self.connection.rollback()

    def confirm(self, commit: dict[str, Any]) -> None:
        """Ends the open transaction, in which the commit's changes have been applied."""
        self.connection.commit()
        seq = self.seq = commit["seq"]
        listed, standing = self.listed, self.standing
        for changes in commit["changes"]:
            for row in changes.get("schedules", ()):
                if row[2] in LISTED:
                    listed.setdefault(row[0], seq)
                else:
                    listed.pop(row[0], None)
            dropped = [n for n in changes.get("drop_series", ()) if listed.pop(n, None) is not None]
            if "file" not in commit:  # what came from the file is in it already
                if dropped or "schedules" in changes:
                    standing.defined = seq
                if "progress" in changes:
                    standing.moved = seq
        for name, value in commit.get("file", {}).items():
            setattr(standing, name, value)

    def snapshot(self) -> Iterator[str]:
        """Every row, as the JSON texts that `load` reads. SQLite writes them, without the GIL."""
        parts = count()
        for table, columns in COLUMNS.items():
            sql = (
                f"SELECT max(place), json_group_array(json_array({', '.join(columns)})) FROM "
                f"(SELECT rowid AS place, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {_PART_ROWS})"
            )
            last, rows = self._tables.query(sql, [0])[0]
            while last is not None:
                yield f'{{"part":{next(parts)},"{table}":{rows}}}'
                last, rows = self._tables.query(sql, [last])[0]
        state = {
            "last_n": self._tables.allocate(1)[0] - 1,
            "file": asdict(self.standing),
            "listed": [list(self.listed), list(self.listed.values())],
        }
        yield codec.dumps({"part": next(parts), "state": state})

    def load(self, part: dict[str, Any]) -> None:
        if not self.connection.in_transaction:
            self.connection.execute("BEGIN")
        for table in COLUMNS.keys() & part.keys():
            self._tables.put(table, part[table])
        if state := part.get("state"):
            self.standing = Standing(**state["file"])
            self.listed = dict(zip(*state["listed"], strict=True))
            self.connection.execute("DELETE FROM sqlite_sequence")
            self.connection.execute("INSERT INTO sqlite_sequence VALUES ('schedules', ?)", [state["last_n"]])
            self.connection.commit()
