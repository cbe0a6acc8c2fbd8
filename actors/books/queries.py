"""Reading series, history and health. Nothing here writes."""

import re
from contextlib import suppress

from ...kernel.errors import Conflict, InvalidInput, NotFound, shown, suggestion
from ...kernel.ports import Filter, Row
from ...kernel.record import ARCHIVED, DESTROYED, VISIBLE, Occurrence, Record, read_run
from ...kernel.schedule import Schedule, label
from ...kernel.showing import DAMAGE, broken_series, run_of, series_of
from ...kernel.times import to_datetime, to_timedelta
from ...kernel.values import EntryKind, Health, Node, Outcome, Run, Series
from .books import TALLY, Books, read_note

NODE = "node:"  # note of a process that fires; `at` is when its lease lapses
COUNT_LIMIT = 10_000


def look_up(books: Books, reference: str, owner: str | None = None) -> Row:
    """The series with this id or name. A name in use outranks an archived one, and no owner any owner."""
    reference, tx = label("series", reference) or "", books.tx
    rows = [row for row in tx.by_id([reference]) if owner in (None, row[6])]
    rows = rows or list(tx.by_name([(reference, owner or "")]))
    if owner is None and all(row[1] != reference and row[2] in (ARCHIVED, DESTROYED) for row in rows):
        rows += tx.find(Filter(name=reference, statuses=[s for s in VISIBLE if s != ARCHIVED]), 0, 2) or (
            tx.find(Filter(name=reference), 0, 100)
        )
    rows = [row for row in rows if row[2] != DESTROYED]
    if not rows:
        names = [row[5] for row in tx.find(Filter(owner=owner, statuses=VISIBLE), 0, 200, wait=False)]
        hint = suggestion(reference, names) or " List the series to see them."
        raise NotFound(f"No series has the id or name {shown(reference)}.{hint}")
    live = [row for row in rows if row[2] != ARCHIVED]
    if len(live) > 1:
        raise Conflict(f"Several owners have a series named {shown(reference)}. Use its id.")
    return live[0] if live else max(rows, key=lambda row: row[0])


def show(books: Books, record: Record, schedule: Schedule | None = None) -> Series:
    return series_of(record, record.book or books.own_account(record).book, books.now, schedule)


def show_row(books: Books, row: Row) -> Series:
    if record := books.adopt(row):
        with suppress(*DAMAGE):
            return show(books, record)
    return broken_series(row)


def position(books: Books, after: str) -> int:
    return int(after[2:]) if re.fullmatch("n_[0-9]{1,18}", after) else int(look_up(books, after)[0])


def _running(books: Books) -> list[Record]:
    records = (books.adopt(row) for node in books.tx.leases() for row in books.tx.leased(node, 1_000_000))
    return [record for record in records if record and record.status != DESTROYED and record.running()]


def _shown_run(record: Record) -> Run:
    assert record.lease is not None
    return run_of(record.n, record.id, record.name, record.lease)


def running(books: Books) -> list[Run]:
    return sorted(map(_shown_run, _running(books)), key=run_order, reverse=True)


def run_order(run: Run) -> tuple[int, ...]:
    return run_position(run.cursor)


def run_position(cursor: str) -> tuple[int, ...]:
    if not re.fullmatch("[0-9]{1,18}_[0-9]{1,18}_[0-9]{1,18}", cursor):
        raise InvalidInput("after", f"{shown(cursor)} is not a cursor. Use the last run's `cursor`.")
    return tuple(map(int, cursor.split("_")))


def runs(books: Books, reference: str | None, before: tuple[int, ...] | None, limit: int) -> list[Run]:
    """A page of history, newest first. A run in progress is its series' lease, and joins it here."""
    if reference is None:
        live = _running(books)
        rows = books.tx.all_runs(before, limit + len(live))
        part = slice(0, 3)
    else:
        series = look_up(books, reference)
        live = [record] if (record := books.adopt(series)) and record.running() else []
        page = books.tx.runs(series[0], before[2] if before else None, limit + 1)
        rows, part = [(*row, series[1], series[5]) for row in page], slice(2, 3)
    found = [_shown_run(record) for record in live]
    open_runs = {(record.n, record.lease.ordinal) for record in live if record.lease}
    if before:
        found = [run for run in found if run_order(run)[part] < before[part]]
    found += [_stored_run(row) for row in rows if (row[0], row[1]) not in open_runs]
    return sorted(found, key=lambda run: run_order(run)[part], reverse=True)[:limit]


def _stored_run(row: Row) -> Run:
    n, ordinal, at, body, series_id, name = row
    try:
        return run_of(n, series_id, name, read_run(row))
    except DAMAGE:
        lost = Occurrence(0, at, at, at, ordinal=ordinal, started=at, ended=at, outcome=Outcome.FAILED)
        lost.reason, lost.reply = "this record is damaged; the reply shows it as stored", str(body)
        return run_of(n, series_id, name, lost)


def health(books: Books, *, shared: bool, led: bool, role: str, problem: str | None) -> Health:
    tx, now = books.tx, books.now
    leases = tx.leases()
    nodes = tuple(
        Node(
            key.removeprefix(NODE),
            host,
            pid,
            to_datetime(started),
            slots,
            leases.get(key.removeprefix(NODE), 0),
        )
        for key, lapses, body in tx.notes_under(NODE)
        if (lapses > tx.store_now if shared else led)
        for host, pid, started, slots in [read_note(key, body)]
    )
    next_wake = tx.next_wake()
    _, tally = books.note(TALLY) or (0, {})
    return Health(
        now=to_datetime(now),
        running=bool(nodes) or (led and not shared),
        role=role,
        behind=to_timedelta(0 if next_wake is None else max(now - next_wake, 0)),
        due=tx.count_due(0, now + 1, COUNT_LIMIT),
        next_run_at=None if next_wake is None else to_datetime(next_wake),
        runs_in_progress=sum(leases.values()),
        series={status: tally.get(status, 0) for status in VISIBLE},
        inbox={kind.value: tx.count_entries(kind.value, COUNT_LIMIT) for kind in EntryKind},
        nodes=nodes,
        problem=problem,
    )
