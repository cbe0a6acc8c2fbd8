"""A scratch SQLite database of format 1, in which a store's rows are migrated while the store is left as it is."""

from collections.abc import Sequence

from ....kernel.state.rows import Row
from .. import schema
from ..sql import marks
from ..sqlite_tables import TYPES, SqliteTransaction, connect
from . import format1, tables

# Format 1 had the tables `schedules` and `runs` as they are now, apart from these indexes.
_SCHEMA = """
DROP INDEX schedules_named;
DROP INDEX schedules_hosts;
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
            *schema.statements(TYPES, "schedules", "runs"),
            *_SCHEMA.split(";"),
            *inbox_indexes,
        ):
            self.connection.execute(statement)

    def put(self, table: str, rows: Sequence[Row]) -> None:
        self.connection.executemany(
            f"REPLACE INTO {table} VALUES ({marks(len(format1.COLUMNS[table]))})", rows
        )

    def migrate(self, now: int) -> None:
        tables.migrate(SqliteTransaction(self.connection, now, undisturbed=False), TYPES)
        self.connection.commit()
