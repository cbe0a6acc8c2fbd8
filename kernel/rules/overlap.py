"""A series never overlaps itself: what happens to an occurrence while the last run holds the lease."""

from enum import Enum

from ..state import lease
from ..state.series import ACTIVE, SeriesState
from ..time.units import SECOND
from . import history, status, timing
from .results import Settlement

REASON = "the previous run was still going"
RECHECK = 10 * SECOND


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
    if not series.queued and series.retry is None and not series.spec.once:
        series.recheck_at = 0  # nothing waits, so the next occurrence can ask
    return out


def skip_due(series: SeriesState, until: int, now: int, out: Settlement) -> None:
    """Skips what fell due by `until`. A one-shot waits instead, and a retry may yet stand for it."""
    if series.fire_at is not None and series.fire_at <= until and series.status == ACTIVE:
        if not series.spec.once and series.retry is None and not series.spec.unknown:
            history.skip_span(series, timing.fired_by(series, until), REASON, now, out)
            status.finish_if_spent(series, now)
