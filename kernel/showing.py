"""Stored rows as the values that callers see."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from . import codec
from .budget import NANOS, RUNS, budget_of
from .ledger import DATE, RESERVED, TODAY, TOTAL, UNMETERED, Account
from .ports import Row
from .record import ACTIVE, BROKEN, LETTERS, ROOM_GATE, TURN_GATE, Occurrence, Record, read_record
from .rules import schedule_of
from .schedule import Schedule
from .times import DAY, EPOCH, maybe_datetime, to_datetime
from .triggers import Once
from .values import Amounts, Balance, Entry, EntryKind, Outcome, Run, Series, Status

DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError)

_OUTCOMES = {letter: Outcome(outcome) for outcome, letter in LETTERS.items()}
_STATUSES = {str(status): status for status in Status}


def series_of(record: Record, book: list[int], now: int, schedule: Schedule | None = None) -> Series:
    rules, lease = record.rules, record.lease
    recent = tuple(map(_OUTCOMES.__getitem__, record.recent))
    if lease is not None and lease.ended is None:
        recent += (Outcome.RUNNING,)
    next_at = record.fire_at if record.retry is None else record.retry_at
    next_run = maybe_datetime(next_at) if record.status == ACTIVE else None
    most = 1 if rules.once else rules.max_iterations
    return Series(
        record.id,
        schedule or schedule_of(record.definition()),
        _STATUSES[record.status],
        next_run,
        maybe_datetime(record.last_run_at),
        recent[-1] if recent else None,
        None if most is None else max(most - record.iterations, 0),
        to_datetime(record.created_at),
        record.iterations,
        recent,
        book[TODAY] / NANOS if book[DATE] == now // DAY else 0.0,
        book[TOTAL] / NANOS,
        None if not record.estimate or record.estimate[0] is None else record.estimate[0] / NANOS,
        tuple(codec.loads(record.lineage)) if record.lineage else None,
        _waiting(record, now),
        None,
        f"n_{record.n}",
        next_run if next_run is None or record.due == next_at else maybe_datetime(record.due),
    )


def _waiting(record: Record, now: int) -> str | None:
    if record.gate.startswith(TURN_GATE):
        return f"session {record.gate.removeprefix(TURN_GATE)} is in another turn"
    if record.gate:
        return (
            f"other runs have reserved what is left of the budget for {record.gate.removeprefix(ROOM_GATE)}"
        )
    if record.wait_until > now:
        return record.waiting
    if record.retry is not None:
        return f"it will be tried again: {record.retry.reason}"
    if record.lease is not None and record.lease.ended is not None:
        return "its last run ignores the interrupt" if record.node else "its last run's session may be live"
    if record.fire_at is not None and record.hold_until > record.fire_at:
        return f"backing off after {record.failures} failures in a row"
    return None


def damage_in(row: Row) -> str:
    """Why a series' row cannot be used."""
    with suppress(*DAMAGE):  # a store that found the damage itself says what it is
        return str(codec.loads(row[18])["problem"])
    try:
        record = read_record(row)
        schedule_of(record.definition())
    except DAMAGE as error:
        return f"its record cannot be read: {error}"[:300]
    return "its record holds values that make no sense"


def broken_series(row: Row) -> Series:
    """What is left to show of a damaged series. It is paused until someone replaces or destroys it."""
    stand_in = Schedule(Once(EPOCH), "(unreadable)")
    for field, value in (("name", row[5]), ("owner", row[6]), ("prompt", row[9])):
        object.__setattr__(stand_in, field, str(value) if value else getattr(stand_in, field))
    created = to_datetime(row[3]) if isinstance(row[3], int) and 0 <= row[3] < 2**55 else EPOCH
    status = Status.PAUSED if row[2] == BROKEN else _STATUSES.get(row[2], Status.PAUSED)
    return Series(
        row[1], stand_in, status, None, None, None, None, created, broken=damage_in(row), cursor=f"n_{row[0]}"
    )


def run_of(n: int, series_id: str, name: str, run: Occurrence) -> Run:
    return Run(
        series_id,
        name or None,
        f"{series_id}:{run.seq}",
        to_datetime(run.due),
        to_datetime(run.started),
        maybe_datetime(run.ended),
        Outcome(run.outcome),
        run.reason,
        run.reply,
        None if run.usd is None else run.usd / NANOS,
        run.tokens,
        run.steps,
        run.estimated,
        run.session,
        run.attempt,
        run.manual,
        to_datetime(run.first_due),
        to_datetime(run.last_due),
        run.count,
        f"{run.started}_{n}_{run.ordinal}",
    )


def entry_body(row: Row) -> dict[str, Any]:
    """An inbox row's body. A damaged one is shown as it is stored, so that it blocks nothing."""
    try:
        body: dict[str, Any] = codec.loads(row[7])
        return body | {"text": str(body["text"])}
    except DAMAGE:
        return {"text": f"(damaged entry) {row[7]}"}


def entry_of(row: Row) -> Entry:
    entry_id, kind, session, _, _, at, ready_at, _ = row
    body = entry_body(row)
    return Entry(
        entry_id,
        EntryKind(kind),
        body["text"],
        to_datetime(at),
        body.get("series_id"),
        body.get("name"),
        body.get("key"),
        session or None,
        body.get("cause"),
        body.get("metadata") or {},
        body.get("attempts", 0),
        body.get("claimed_by"),
        to_datetime(ready_at),
    )


def _amounts(book: list[int], row: int) -> Amounts:
    return Amounts(book[row] / NANOS, *book[row + 1 : row + RUNS + 1])


def balance_of(account: Account) -> Balance:
    book = account.book
    daily: list[int | None] = [None] * 4
    total, left = daily.copy(), daily.copy()
    for dimension, slot, limit in account.ceilings:
        (daily if slot < TOTAL else total)[dimension] = limit
        room, other = max(limit - book[slot] - book[RESERVED + dimension], 0), left[dimension]
        left[dimension] = room if other is None else min(room, other)
    pages = sorted([*(account.past or ()), book])
    return Balance(
        account.scope,
        budget_of(daily),
        budget_of(total),
        _amounts(book, TODAY),
        _amounts(book, TOTAL),
        _amounts(book, RESERVED),
        budget_of(left),
        book[UNMETERED],
        {EPOCH.date() + timedelta(page[DATE]): _amounts(page, TODAY) for page in pages},
    )
