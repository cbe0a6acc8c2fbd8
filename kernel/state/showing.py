"""Stored state as the snapshots that callers see."""

from datetime import timedelta

from ..model.budget import DAILY, MONTHLY, NANOS, TOTAL, Budget, Limits, Usage, Window, budget_of
from ..model.schedule import Schedule
from ..model.snapshots import Amounts, Balance, Condition, Outcome, Series, SeriesHealth, Status
from ..time.timetables import ON_TIME
from ..time.triggers import Once
from ..time.units import EPOCH, maybe_datetime, to_datetime
from . import lease
from .accounts import Account, Ledger
from .rows import SeriesRow
from .runs import LETTERS
from .series import ACTIVE, SeriesState
from .spec import schedule_of

_OUTCOMES = {letter: Outcome(outcome) for outcome, letter in LETTERS.items()}
_STATUSES = {str(status): status for status in Status}


def series_of(
    series: SeriesState,
    ledger: Ledger,
    schedule: Schedule | None,
    waiting: str | None,
    health: SeriesHealth,
    file: str | None,
) -> Series:
    """`ledger` is its own, on the present day."""
    recent = tuple(map(_OUTCOMES.__getitem__, series.recent))
    if series.running():
        recent += (Outcome.RUNNING,)
    next_at = series.fire_at if series.retry is None else series.retry_at
    if series.heard_at and series.retry is None:
        next_at = min(series.heard_at, next_at or series.heard_at)
    next_run = maybe_datetime(next_at) if series.status == ACTIVE else None
    cost = series.last_cost
    return Series(
        series.id,
        schedule or schedule_of(series.definition()),
        _STATUSES[series.status],
        next_run,
        maybe_datetime(series.last_run_at),
        recent[-1] if recent else None,
        runs_left(series),
        to_datetime(series.created_at),
        series.iterations,
        recent,
        max(ledger.spent(DAILY).usd, 0) / NANOS,
        ledger.usd / NANOS,
        None if cost is None or cost.usd is None else cost.usd / NANOS,
        tuple(series.parents()) if series.lineage else None,
        waiting,
        None,
        f"n_{series.n}",
        next_run if next_run is None or series.due == next_at else maybe_datetime(series.due),
        sum(feed.waiting for feed in series.feeds) if series.feeds else 0,
        len(series.backfill.dues) if series.backfill else 0,
        health,
        file,
        ledger.unmetered,
        tuple(map(series.key, series.queued)) if series.queued else (),
        series.key(series.retry) if series.retry else None,
    )


def runs_left(series: SeriesState) -> int | None:
    most = 1 if series.spec.once else series.spec.max_iterations
    return None if most is None else max(most - series.iterations, 0)


def not_here(series: SeriesState) -> str:
    return f"it cannot run on this node, which does not know its {series.spec.unknown}"


def waiting_for(series: SeriesState, now: int) -> str | None:
    """What holds its next run back, its lane apart."""
    if series.waits_for:
        return series.wait_reason
    if series.spec.unknown:
        return not_here(series)
    if series.retry is not None and series.retry_at + ON_TIME > now:
        return f"it will be tried again: {series.retry.reason}"
    if series.lease_state == lease.RESISTING:
        return "its last run ignores the interrupt"
    if series.lease is not None and series.lease_state == lease.DETACHED:
        return f"session {series.lease.session} of its last run may be live"
    if (
        series.backoff_until > (series.fire_at or series.backoff_until)
        or series.heard_at == series.backoff_until > now
    ):
        return f"backing off after {series.failures} failures in a row"
    return _waiting_to_start(series, now)


def _waiting_to_start(series: SeriesState, now: int) -> str | None:
    if series.node:
        due = series.fire_at is not None and series.fire_at <= now
        postponed = series.queued or series.heard_at or (due and series.next_waits_for(series.lease))
        return "its last run is still going" if postponed else None
    if (wake_at := series.wake_at()) is not None and wake_at + ON_TIME <= now:
        return "it is due, and no running scheduler has a free slot"
    if series.backfill and series.backfill.reason:
        return f"its backfill waits: {series.backfill.reason}"
    return "it is paused, with an attempt still to make" if series.retry else None


def broken_series(row: SeriesRow, problem: str) -> Series:
    """What is left to show of a damaged series. It counts as paused."""
    stand_in = Schedule(Once(EPOCH), "(unreadable)")
    for field, value in (("name", row.name), ("owner", row.owner), ("prompt", row.prompt)):
        object.__setattr__(stand_in, field, str(value) if value else getattr(stand_in, field))
    sane = isinstance(row.created_at, int) and 0 <= row.created_at < 2**55
    return Series(
        row.id,
        stand_in,
        _STATUSES.get(row.status, Status.PAUSED),
        None,
        None,
        None,
        None,
        to_datetime(row.created_at) if sane else EPOCH,
        lineage=() if row.lineage else None,
        broken=problem,
        cursor=f"n_{row.n}",
        health=SeriesHealth(Condition.BROKEN, problem),
    )


def _amounts(usage: Usage) -> Amounts:
    return Amounts(max(usage.usd, 0) / NANOS, usage.tokens, usage.steps, usage.runs)


def _budget(account: Account, window: Window) -> Budget:
    return budget_of(
        Limits(**{each.dimension: each.limit for each in account.ceilings if each.window is window})
    )


def balance_of(account: Account) -> Balance:
    ledger = account.ledger
    left: dict[str, int] = {}
    for ceiling in account.ceilings:
        room = max(ledger.left(ceiling) - ledger.held(ceiling.dimension), 0)
        left[ceiling.dimension] = min(room, left.get(ceiling.dimension, room))
    days = {each.first_day: each.spent for each in ledger.past or () if each.window == DAILY.name}
    days[ledger.day] = ledger.spent(DAILY)
    return Balance(
        account.scope,
        _budget(account, DAILY),
        _budget(account, TOTAL),
        _amounts(ledger.spent(DAILY)),
        _amounts(ledger.total),
        _amounts(ledger.reserved),
        budget_of(Limits(**left)),
        ledger.unmetered,
        {EPOCH.date() + timedelta(day): _amounts(days[day]) for day in sorted(days)},
        _budget(account, MONTHLY),
        _amounts(ledger.spent(MONTHLY)),
    )
