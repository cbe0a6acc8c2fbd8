"""A journal of format 1, read without touching it.

Its lines are framed and numbered as they are now, and only the rows in them differ. They are replayed into tables of
format 1, since a process of that format may still be adding commits. Readers get a migrated copy of those tables.
"""

import sqlite3
from typing import Any

from ....kernel.state.rows import Row
from ..migrations.format1 import COLUMNS
from ..migrations.scratch import Scratch
from .index import Index, MemoryTransaction

# What each list in a commit deletes, after its rows have been put.
_DROP_PAIRS = {
    "trim_runs": "DELETE FROM runs WHERE n = ? AND ordinal <= ?",
    "drop_runs": "DELETE FROM runs WHERE n = ? AND ordinal = ?",
    "trim_reports": "DELETE FROM inbox WHERE n = ? AND ordinal <= ? AND kind = 'report'",
}
_DROP_KEYS = {
    "drop_series": ("schedules", "progress", "runs"),
    "drop_inbox": ("inbox",),
    "drop_notes": ("notes",),
}


class Format1Index(Index):
    outdated = True

    def _new_tables(self) -> sqlite3.Connection:
        self._replayed = Scratch(":memory:")
        self._migrated: Scratch | None = None
        return self._replayed.connection

    @property
    def connection(self) -> sqlite3.Connection:
        """It is made when it is asked for, so that a standby does not migrate at each of the other's commits."""
        if self._migrated is None:
            copy = Scratch(":memory:")
            copy.connection.commit()
            self._connection.backup(copy.connection)
            copy.connection.execute("BEGIN")
            copy.migrate(0, MemoryTransaction)
            self._migrated = copy
        return self._migrated.connection

    def close(self) -> None:
        self._drop_copy()
        super().close()

    def _drop_copy(self) -> None:
        if self._migrated is not None:
            self._migrated.connection.close()
            self._migrated = None

    def _put(self, table: str, rows: list[Row]) -> None:
        self._replayed.put(table, rows)

    def _apply(self, changes: dict[str, Any]) -> None:
        self._drop_copy()
        for table in COLUMNS.keys() & changes.keys():
            self._put(table, changes[table])
        for name, sql in _DROP_PAIRS.items():
            self._connection.executemany(sql, changes.get(name, ()))
        for name, tables in _DROP_KEYS.items():
            keys = [(key,) for key in changes.get(name, ())]
            for table in tables:
                self._connection.executemany(f"DELETE FROM {table} WHERE {COLUMNS[table][0]} = ?", keys)
