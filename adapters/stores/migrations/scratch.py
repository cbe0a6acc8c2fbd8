"""Migrating in SQLite, above all in a scratch database, so that a store can be read while it is left as it is."""

import sqlite3
from collections.abc import Sequence

from ....kernel.state.rows import Row
from .. import schema
from ..sql import marks
from ..sqlite_tables import TYPES, SqliteTransaction, connect
from . import format1, tables

# Format 1 had the table `schedules` as it is now, apart from these indexes.
_SCHEMA = """
DROP INDEX schedules_named;
DROP INDEX schedules_hosts;
DROP INDEX schedules_by_name;
CREATE TABLE runs (n BIGINT, ordinal BIGINT, at BIGINT, body TEXT, PRIMARY KEY (n, ordinal));
CREATE INDEX runs_at ON runs (at, n, ordinal);
CREATE INDEX schedules_name ON schedules (name) WHERE 0;
CREATE TABLE progress (n INTEGER PRIMARY KEY, priority, wake_at, node, turn, gate, state);
CREATE TABLE notes (key TEXT PRIMARY KEY, at, body);
CREATE TABLE inbox (
    id TEXT PRIMARY KEY, kind TEXT, session TEXT, n BIGINT, ordinal BIGINT, at BIGINT, ready_at BIGINT, body TEXT
)
"""


class Scratch:
    """Fill it with `put`, then `migrate` it. `connection` then has the present tables, and is the caller's to close.

    Unless `target` is ":memory:", what does not fit in memory goes to a temporary file that has no name.
    """

    def __init__(self, target: str = "") -> None:
        self.connection = connect(target)
        self.connection.execute("BEGIN")
        inbox_indexes = [each for each in schema.statements(TYPES, "inbox")[1:] if "owner" not in each]
        for statement in (
            *schema.statements(TYPES, "schedules"),
            *_SCHEMA.split(";"),
            *inbox_indexes,
        ):
            self.connection.execute(statement)

    def put(self, table: str, rows: Sequence[Row]) -> None:
        self.connection.executemany(
            f"REPLACE INTO {table} VALUES ({marks(len(format1.COLUMNS[table]))})", rows
        )

    def migrate(self, now: int, kind: type[SqliteTransaction] = SqliteTransaction) -> None:
        migrate(self.connection, now, kind)
        self.connection.commit()


def migrated_copy(source: sqlite3.Connection, now: int) -> sqlite3.Connection:
    """A store's file as `source` sees it, with the present tables. The copy has no name, and goes when it is closed."""
    copy = connect("")
    try:
        source.backup(copy)
        copy.execute("BEGIN")
        migrate(copy, now)
        copy.commit()
    except BaseException:
        copy.close()
        raise
    return copy


def migrate(
    connection: sqlite3.Connection, now: int, kind: type[SqliteTransaction] = SqliteTransaction
) -> None:
    """Migrates any SQLite database of format 1, inside the caller's transaction."""
    tables.migrate(kind(connection, now, undisturbed=False), TYPES)
    connection.execute(f"PRAGMA user_version = {schema.FORMAT}")
