"""Rows for the contract's tests, and ways to put them in a store and read them back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ....kernel.ports import Changes, Store, Transaction
from ....kernel.state.rows import (
    TABLES,
    AccountRow,
    EntryRow,
    EventRow,
    LineKey,
    LogRow,
    NoteRow,
    Row,
    RunRow,
    ScheduleRow,
    SignalRow,
    StateRow,
    TurnRow,
    WaitRow,
)

NewStore = Callable[[], Store]

NOW = 1_924_992_000_000_000
AWKWARD = 'it\'s "100%" ? $1 %s \\ \n\t übung 日本 \U0001f600'

# The columns of a series' two rows, apart from `n` and `id`.
SERIES: dict[str, Any] = {
    **dict.fromkeys(("lineage", "name", "owner", "mission", "session", "metadata"), ""),
    **dict.fromkeys(("waits_for", "node", "turn", "ledger"), ""),
    **dict.fromkeys(("anchor", "finished_at", "wake_at", "expires_at")),
    **{"status": "active", "created_at": NOW, "prompt": "p", "rules": "{}", "boot": 0, "priority": 2},
    **{"state": "[]", "failing": 0},
}


class Abandoned(Exception):
    """Raised to roll a transaction back."""


@contextmanager
def opened(new_store: NewStore) -> Iterator[Store]:
    store = new_store()
    store.open()
    try:
        yield store
    finally:
        store.close()


@contextmanager
def writing(new_store: NewStore) -> Iterator[Transaction]:
    with opened(new_store) as store, store.transaction(NOW, write=True) as tx:
        yield tx


def state(n: int, **given: Any) -> StateRow:
    values = SERIES | given | {"n": n}
    return StateRow._make(values[column] for column in StateRow._fields)


def add(tx: Transaction, *series: dict[str, Any]) -> list[int]:
    """Adds a series for each set of columns, with its line, and returns their numbers."""
    numbers, changes = list(tx.allocate(len(series))), Changes()
    for n, given in zip(numbers, series, strict=True):
        values = SERIES | {"n": n, "id": f"recur_{n}"} | given
        changes.schedules.append([values[column] for column in ScheduleRow._fields])
        changes.states.append(row := state(n, **given))
        changes.lines.append(LineKey(row.waits_for, row.owner, row.priority))
    tx.apply(changes)
    return numbers


def entry(
    entry_id: str, kind: str = "report", session: str = "", n: int = 0, ordinal: int = 0, ready_at: int = NOW
) -> EntryRow:
    return EntryRow(entry_id, kind, session, n, ordinal, NOW, ready_at, "{}", "owner of " + entry_id)


def fill(tx: Transaction) -> int:
    """Puts one row in every table, and returns the number of the series."""
    [n] = add(tx, {"prompt": AWKWARD, "wake_at": 2**62})
    tx.apply(
        Changes(
            waits=[WaitRow("w", None, AWKWARD)],
            accounts=[AccountRow("store", "", 1, NOW, AWKWARD)],
            runs=[RunRow(n, 1, NOW, AWKWARD)],
            logs=[LogRow(n, 1, 0, NOW, AWKWARD)],
            transcripts=[TurnRow(NOW, "chat", n, 1, NOW, AWKWARD)],
            signals=[SignalRow(NOW, "s", "", "1", NOW, AWKWARD)],
            inbox=[entry("a", n=n)],
            events=[EventRow(1, NOW, "", AWKWARD)],
            notes=[NoteRow("k", NOW, AWKWARD)],
        )
    )
    return n


def put_note(store: Store, key: str, value: str = "1") -> None:
    with store.transaction(NOW, write=True) as tx:
        tx.apply(Changes(notes=[NoteRow(key, NOW, value)]))


def keys(rows: Sequence[Row]) -> list[Any]:
    """The first column of each row."""
    return [key for key, *_ in rows]


def contents(store: Store) -> dict[str, list[Any]]:
    with store.transaction(NOW, write=False) as tx:
        return {table: list(tx.scan(table, None, 10_000)) for table in TABLES}
