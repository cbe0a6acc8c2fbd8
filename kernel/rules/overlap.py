"""A series never overlaps itself: what happens to an occurrence while the last run holds the lease."""

from enum import Enum

from ..state import lease
from ..state.runs import RunState
from ..state.series import ACTIVE, SeriesState
from ..time.units import SECOND
from . import history, status, timing
from .results import Settlement

REASON = "the previous run was still going"
REPLACED = "the next run replaced it"
RECHECK = 10 * SECOND
REPLACED_BEFORE_ALERT = 3


class Overlap(Enum):
    NONE = "the lease is free"
    ALIVE = "the last run is alive, and whatever was due has been dealt with"
    ASK = "only the session store can say whether the last run's work goes on"


def check(series: SeriesState, now: int, out: Settlement) -> Overlap:
    """For a series that holds its lease and is due for a look."""
    assert series.lease is not None
    if series.lease_state != lease.RUNNING and now >= series.lease.stale_at:
        series.move_lease(lease.FREE)
        return Overlap.NONE
    if series.lease_state == lease.DETACHED:
        series.recheck_at = min(now + RECHECK, series.lease.stale_at)
        return Overlap.ASK
    skip_due(series, now, now, out)
    return Overlap.ALIVE


def answered(series: SeriesState, now: int, *, live: bool) -> Settlement:
    """The session store has said whether a detached run's session is live."""
    out = Settlement()
    if not live:
        series.move_lease(lease.FREE)
        return out
    skip_due(series, now, now, out)
    if not (
        series.queued
        or series.retry
        or series.heard_at
        or series.backfill
        or series.next_waits_for(series.lease)
    ):
        series.recheck_at = 0  # nothing waits, so the next occurrence can ask
    return out


def skip_due(series: SeriesState, until: int, now: int, out: Settlement) -> None:
    """Skips what fell due by `until`. It may wait instead, and a retry may yet stand for it."""
    if series.fire_at is not None and series.fire_at <= until and series.status == ACTIVE:
        if not series.next_waits_for(series.lease) and series.retry is None and not series.spec.unknown:
            history.skip_span(series, timing.fired_by(series, until), REASON, now, out)
            status.finish_if_spent(series, now)


def count_replaced(series: SeriesState, run: RunState, out: Settlement) -> None:
    """Runs that take longer than the time between them are all paid for, and none finishes."""
    topic, before = f"replaced:{series.id}", series.replaced
    series.replaced = before + 1 if (run.reason or "").startswith(REPLACED) else 0
    if series.replaced >= REPLACED_BEFORE_ALERT:
        series.note_failure(f"{series.replaced} runs in a row were replaced by the next", run.started)
    if series.replaced == REPLACED_BEFORE_ALERT:
        text = (
            f"{series.label()} does not finish: {series.replaced} runs in a row were replaced by the next. "
            "Run it less often, or give it overlap 'queue'."
        )
        out.alert(series, "failing", text, run, topic=topic)
    elif before >= REPLACED_BEFORE_ALERT and not series.replaced:
        out.closes += (topic,)
