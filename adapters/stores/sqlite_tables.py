"""The tables on one SQLite connection, be it to a store's file or to memory."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cache, partial
from typing import Any

from ...kernel import codec
from ...kernel.errors import StoreError
from ...kernel.state.rows import Row
from . import schema
from .schema import FORMAT
from .sql import R, SqlTransaction, typed

APPLICATION_ID = 0x77616B65  # "wake"
BUSY_TIMEOUT = 5.0
# The oldest that is known to pass the contract. 3.24 has upserts, but refuses ours on a table with two unique keys.
OLDEST_SQLITE = (3, 26, 0)

TYPES = {
    "new_key": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "key": "INTEGER PRIMARY KEY",
    "text": "TEXT",
    "and_n": "",
    "folded_name": "name COLLATE NOCASE",
    "by_key": " WITHOUT ROWID",
}


class SqliteTransaction(SqlTransaction):
    folded_name = TYPES["folded_name"]

    def __init__(self, connection: sqlite3.Connection, now: int, *, undisturbed: bool) -> None:
        self.connection = connection
        self.now = self.store_now = now
        self.undisturbed = undisturbed
        self.most_parameters = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Sequence[Row]:
        return self.connection.execute(sql, parameters).fetchall()

    def select(self, kind: type[R], columns: str, tail: str, parameters: Sequence[Any]) -> list[R]:
        """Fetched as one JSON value, since sqlite3 gives up the GIL for every column of every row."""
        try:
            rows = codec.loads(self.query(f"{_as_json(columns)} {tail})", parameters)[0][0])
        except (sqlite3.OperationalError, ValueError):  # a damaged row holds what JSON cannot
            rows = [without_blobs(row) for row in self.query(f"SELECT {columns} {tail}", parameters)]
        return typed(kind, rows)

    def numbers(self, sql: str, parameters: Sequence[Any]) -> list[int]:
        found: list[int] = codec.loads(
            self.query(f"SELECT json_group_array(n) FROM ({sql})", parameters)[0][0]
        )
        return found

    def allocate(self, count: int) -> Sequence[int]:
        last = next(
            (row[0] for row in self.query("SELECT seq FROM sqlite_sequence WHERE name = 'schedules'")), 0
        )
        return range(last + 1, last + 1 + count)


_text = partial(bytes.decode, errors="replace")


def without_blobs(row: Row) -> Row:
    """SQLite lets a damaged or edited row hold bytes in any column."""
    return [_text(value) if isinstance(value, bytes) else value for value in row]


@cache
def _as_json(columns: str) -> str:
    names = ", ".join(column.rpartition(".")[2] for column in columns.split(", "))
    return f"SELECT json_group_array(json_array({names})) FROM (SELECT {columns}"


def _check_library() -> None:
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute("SELECT json_array()")
            has_json = True
        except sqlite3.OperationalError:
            has_json = False
    if sqlite3.sqlite_version_info < OLDEST_SQLITE or not has_json:
        found, needed = (".".join(map(str, each)) for each in (sqlite3.sqlite_version_info, OLDEST_SQLITE))
        raise StoreError(
            f"This Python uses SQLite {found}{'' if has_json else ' without JSON functions'}, and wakeful needs "
            f"{needed} or later, with JSON functions. Upgrade the SQLite library, or use a Python that has its own."
        )


def connect(target: str, timeout: float = BUSY_TIMEOUT) -> sqlite3.Connection:
    _check_library()
    connection = sqlite3.connect(
        target,
        timeout=timeout,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=256,
        uri=True,
    )
    connection.text_factory = _text
    return connection


def create_tables(connection: sqlite3.Connection) -> None:
    for statement in schema.statements(TYPES):
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT}")
