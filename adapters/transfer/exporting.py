"""A store's tables as the rows of an export."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ...actors.transactions.lag import Lag
from ...kernel.ports import Transaction
from ...kernel.state import notes
from ...kernel.state.rows import StateRow
from .layout import LOCAL_NOTES, OF_A_SERIES, PAGE, TABLES_OF, ExportRow, export_row

_NO_STATE = StateRow(
    0, "", "", 2, 0, None, "", "", "", ""
)  # due and unreadable, so the series will be set aside


def rows_in(tx: Transaction) -> Iterator[ExportRow]:
    lag = Lag(tx)
    yield from (export_row("account", lag.account_row(row)._asdict()) for row in _scan(tx, "accounts"))
    yield from _as_they_are(tx, "wait")
    yield from _series(tx, lag)
    yield from _naming_series(tx, "turn")
    yield from _as_they_are(tx, "signal")
    yield from _naming_series(tx, "entry")
    yield from _notes(tx)


def _scan(tx: Transaction, table: str) -> Iterator[Any]:
    after = None
    while rows := tx.scan(table, after, PAGE):
        yield from rows
        after = rows[-1]


def _as_they_are(tx: Transaction, kind: str) -> Iterator[ExportRow]:
    return (export_row(kind, row._asdict()) for row in _scan(tx, *TABLES_OF[kind]))


class _Beside:
    """A table that is read in step with the schedules, by series number."""

    def __init__(self, tx: Transaction, table: str) -> None:
        self._rows = _scan(tx, table)
        self._next = next(self._rows, None)

    def rows_of(self, n: int) -> Iterator[Any]:
        while (row := self._next) is not None and row.n <= n:
            self._next = next(self._rows, None)
            if row.n == n:
                yield row


def _series(tx: Transaction, lag: Lag) -> Iterator[ExportRow]:
    states, parts = _Beside(tx, "states"), {kind: _Beside(tx, *TABLES_OF[kind]) for kind in OF_A_SERIES}
    for schedule in _scan(tx, "schedules"):
        state = lag.series_row(next(states.rows_of(schedule.n), _NO_STATE))
        yield export_row("series", schedule._asdict() | state._asdict() | {"owner": schedule.owner})
        for kind, table in parts.items():
            yield from (export_row(kind, row._asdict()) for row in table.rows_of(schedule.n))


def _naming_series(tx: Transaction, kind: str) -> Iterator[ExportRow]:
    rows = _scan(tx, *TABLES_OF[kind])
    while page := list(islice(rows, PAGE)):
        ids = {series.n: series.id for series in tx.series(list({row.n for row in page}))}
        for row in page:
            yield export_row(kind, row._asdict() | {"series": ids.get(row.n, "")})


def _notes(tx: Transaction) -> Iterator[ExportRow]:
    for note in _scan(tx, "notes"):
        if note.key == notes.REWIND.prefix:  # it holds a series' number, so the rewind starts again
            yield export_row("note", notes.REWIND.row("", note.at, 0)._asdict())
        elif not note.key.startswith(LOCAL_NOTES):
            yield export_row("note", note._asdict())
