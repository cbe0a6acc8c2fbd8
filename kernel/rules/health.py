"""How one series is doing. Every interface shows this, and works out nothing of its own."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.lane import LaneTerms
from ..model.snapshots import Condition, SeriesHealth
from ..settings import Settings
from ..state.accounts import Account
from ..state.runs import FAILURES, LETTERS, OVER_BUDGET, SKIPPED, RunState
from ..state.series import ACTIVE, COMPLETED, PAUSED, SeriesState
from ..time.units import maybe_datetime
from . import lanes, promises, spending
from .lanes import Obstacle
from .ledger import NEVER
from .promises import Stop
from .results import Ending

_LONGEST_REASON = 300
_LASTING = (lanes.HELD, lanes.PAUSED, lanes.UNHOSTED)
_HELD_BACK = (LETTERS[SKIPPED], LETTERS[OVER_BUDGET])


class _Finding(NamedTuple):
    state: Condition
    reason: str | None = None
    since: int | None = None


def note_attempt(series: SeriesState, run: RunState, ending: Ending, settings: Settings) -> None:
    """For an attempt that did not succeed. It counts at once, even if it is to be tried again."""
    at_own_ceiling = ending.outcome == OVER_BUDGET and spending.run_ceiling(series, run, settings)
    if ending.outcome in FAILURES or run.in_outage or at_own_ceiling:
        series.note_failure((ending.reason or ending.outcome)[:_LONGEST_REASON], run.ended or run.started)


def of_series(
    series: SeriesState,
    accounts: Sequence[Account],
    terms: LaneTerms,
    waiting: str | None,
    obstacle: Obstacle | None,
    settings: Settings,
    now: int,
) -> SeriesHealth:
    """`waiting` is what it waits for. `terms` and `obstacle` are its lane's."""
    if series.status != ACTIVE:
        state, reason, since = _at_rest(series)
        return SeriesHealth(state, reason, maybe_datetime(since))
    stop = promises.stop_of(series, accounts, terms, settings, now)
    opens_at, limits = stop.until if stop else 0, promises.run_limits(series, accounts)
    if stop and not is_stopped(series, stop, now):
        stop = None
    if obstacle and obstacle.state in _LASTING and not waiting:  # its next run will meet that
        waiting = obstacle.reason
    state, reason, since = _at_work(series, stop, waiting, now)
    backing_off = series.backoff_until > (series.due or NEVER)
    until = max(stop.until if stop else 0, series.backoff_until if backing_off else 0)
    return SeriesHealth(
        state,
        reason,
        maybe_datetime(since),
        maybe_datetime(promises.first_start(series, opens_at, limits, now)),
        maybe_datetime(until if 0 < until < NEVER else None),
        until == NEVER,
        promises.sentence(series, stop) if stop else None,
        stop.scope if stop else None,
        limits,
    )


def is_stopped(series: SeriesState, stop: Stop, now: int) -> bool:
    """Whether the ceiling has cost it its last run, or will cost it its next."""
    return series.status == ACTIVE and (
        series.recent.endswith(_HELD_BACK) or promises.holds_back(series, stop, now)
    )


def _at_rest(series: SeriesState) -> _Finding:
    failed = (
        f"; its last run went wrong: {failure_of(series)}" if series.failing_since or series.failures else ""
    )
    if series.status == PAUSED:
        why = "its routine was taken out of its file" if series.paused_by_file else "it is paused"
        return _Finding(Condition.PAUSED, why + failed)
    why = "it has no runs left" if series.status == COMPLETED else "it was cancelled"
    return _Finding(Condition.FINISHED, why + failed, series.finished_at)


def _at_work(series: SeriesState, stop: Stop | None, waiting: str | None, now: int) -> _Finding:
    if series.is_failing():
        return _Finding(Condition.FAILING, failure_of(series), series.failing_since or None)
    if stop is not None:
        return _Finding(Condition.STOPPED, f"{stop.name} has no room; it lifts {stop.lifts}")
    if run := series.running():
        return _Finding(Condition.RUNNING, since=run.started)
    if waiting:
        due = series.wake_at()
        return _Finding(Condition.WAITING, waiting, due if due is not None and due <= now else None)
    skipped = None
    if series.fold and series.recent.endswith(LETTERS[SKIPPED]):
        skipped = f"its last occurrence was skipped: {series.fold.reason}"
    return _Finding(Condition.NEW if series.last_run_at is None else Condition.OK, skipped)


def failure_of(series: SeriesState) -> str:
    return series.failure or series.alarm_reason or "its history has the reason"
