"""Migrating a SQL database from format 1, inside one transaction that the store begins and commits.

A process of format 1 that still has the store open can write nothing afterwards: each of its transactions needs the
table `progress` or the column `notes.body`, and both are gone.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ....kernel.ports import Changes
from ....kernel.state.rows import NoteRow, Row, RunRow, ScheduleRow
from .. import schema, word_index
from ..sql import SqlTransaction
from ..sqlite_tables import without_blobs
from . import format1
from .format1 import ProgressRow

PAGE = 2000

_NEW_TABLES = (
    "words",
    "states",
    "lines",
    "waits",
    "accounts",
    "logs",
    "transcripts",
    "signals",
    "events",
    "notes",
)
_NEW_INDEXES = ("schedules_named", "schedules_hosts", "runs_at", "inbox_owner", "inbox_report")

# The definition is read without its prompt and metadata, which the state does not depend on.
_SERIES = ", ".join(
    [
        *("''" if name in ("prompt", "metadata") else f"s.{name}" for name in ScheduleRow._fields),
        *(f"p.{name}" for name in ProgressRow._fields),
    ]
)


class _OldRun(NamedTuple):
    n: int
    ordinal: int
    at: int
    body: str
    rules: str  # its series'


Step = Callable[[SqlTransaction, dict[str, str]], None]


def migrate(tx: SqlTransaction, types: dict[str, str]) -> None:
    """`types` are the dialect's, as `schema.statements` takes them. The caller then records the new format."""
    for step in STEPS:
        step(tx, types)


def _create_tables(tx: SqlTransaction, types: dict[str, str]) -> None:
    tx.execute(f"CREATE TABLE old_notes (key {types['text']} PRIMARY KEY, at BIGINT, body {types['text']})")
    tx.execute("INSERT INTO old_notes SELECT key, at, body FROM notes")
    tx.execute("DROP TABLE notes")
    for statement in schema.statements(types, *_NEW_TABLES):
        tx.execute(statement)


def _move_notes(tx: SqlTransaction, types: dict[str, str]) -> None:
    for page in _pages(tx, "SELECT key, at, body FROM old_notes WHERE key > ? ORDER BY key LIMIT ?", ""):
        changes = Changes()
        for row in page:
            format1.upgrade_note(NoteRow._make(row), changes)
        tx.apply(changes)


def _move_series(tx: SqlTransaction, types: dict[str, str]) -> None:
    sql = f"SELECT {_SERIES} FROM schedules s LEFT JOIN progress p ON p.n = s.n WHERE s.n > ? ORDER BY s.n LIMIT ?"
    size = len(ScheduleRow._fields)
    for page in _pages(tx, sql, 0):
        changes = Changes()
        for row in page:
            schedule, progress = ScheduleRow._make(row[:size]), ProgressRow._make(row[size:])
            format1.upgrade_series(schedule, None if progress.n is None else progress, tx.now, changes)
        changes.notes = list(set(map(tuple, changes.notes)))  # series that share a session give the same ones
        tx.apply(changes)


def _pages(tx: SqlTransaction, sql: str, after: object) -> Iterator[list[Row]]:
    """`sql` takes the key to start after, which is its first column, and a limit."""
    while True:
        rows = tx.query(sql, (after, PAGE))
        yield [without_blobs(row) for row in rows]
        if len(rows) < PAGE:
            return
        after = rows[-1][0]


def _index_words(tx: SqlTransaction, types: dict[str, str]) -> None:
    if tx.indexes_words():
        word_index.build(tx)


def _describe_runs(tx: SqlTransaction, types: dict[str, str]) -> None:
    tx.execute("DROP INDEX runs_at")
    text = f"{types['text']} NOT NULL"
    for column in (
        f"outcome {text} DEFAULT 'ok'",
        "usd BIGINT NOT NULL DEFAULT 0",
        f"lane {text} DEFAULT ''",
    ):
        tx.execute(f"ALTER TABLE runs ADD COLUMN {column}")
    tail = (
        f"FROM runs r {tx.joined('schedules', 's', 's.n = r.n')} WHERE (r.n, r.ordinal) > (?, ?) "
        "ORDER BY r.n, r.ordinal LIMIT ?"
    )
    after = (0, 0)
    while page := tx.select(_OldRun, "r.n, r.ordinal, r.at, r.body, s.rules", tail, (*after, PAGE)):
        rows = (
            format1.upgrade_run(RunRow(n, ordinal, at, body), format1.lane_of(rules))
            for n, ordinal, at, body, rules in page
        )
        changed = [
            row._replace(body="") for row in rows if row != RunRow(row.n, row.ordinal, row.at, row.body)
        ]
        tx.put("runs", changed, kept=("at", "body"))
        after = (page[-1].n, page[-1].ordinal)


def _give_entries_owners(tx: SqlTransaction, types: dict[str, str]) -> None:
    tx.execute(f"ALTER TABLE inbox ADD COLUMN owner {types['text']} NOT NULL DEFAULT ''")
    tx.execute(
        "UPDATE inbox SET owner = coalesce((SELECT owner FROM schedules s WHERE s.n = inbox.n), '') WHERE n > 0"
    )


def _replace_indexes(tx: SqlTransaction, types: dict[str, str]) -> None:
    tx.execute("DROP INDEX schedules_name")
    tx.execute("DROP INDEX inbox_report")
    for statement in schema.indexes(types, (*_NEW_INDEXES, *schema.LISTING_INDEXES)):
        tx.execute(statement)


def _drop_old_tables(tx: SqlTransaction, types: dict[str, str]) -> None:
    tx.execute("DROP TABLE progress")
    tx.execute("DROP TABLE old_notes")


STEPS: tuple[Step, ...] = (
    _create_tables,
    _move_notes,
    _move_series,
    _index_words,
    _describe_runs,
    _give_entries_owners,
    _replace_indexes,
    _drop_old_tables,
)
