"""Every change of status that can happen.

Being broken is not one. A series that cannot be read is set aside with its status, and comes back with it.
"""

from ..errors import Conflict
from ..state.series import ACTIVE, ARCHIVED, COMPLETED, DESTROYED, PAUSED, SeriesState

# What is done to a series: each status in which that is allowed, and the status that follows.
CHANGES = {
    "paused": {ACTIVE: PAUSED, PAUSED: PAUSED},
    "resumed": {ACTIVE: ACTIVE, PAUSED: ACTIVE},
    "run": {ACTIVE: ACTIVE, PAUSED: PAUSED, COMPLETED: COMPLETED},
    "changed": {ACTIVE: ACTIVE, PAUSED: PAUSED, COMPLETED: COMPLETED},
    "finished": {ACTIVE: COMPLETED},  # its last run has ended
    "revived": {COMPLETED: ACTIVE},  # a change has given it something to run
    "cancelled": dict.fromkeys((ACTIVE, PAUSED, COMPLETED, ARCHIVED), ARCHIVED),
    "destroyed": dict.fromkeys((ACTIVE, PAUSED, COMPLETED, ARCHIVED), DESTROYED),
}


def require(series: SeriesState, change: str) -> str:
    """The status that the change leads to. Raises `Conflict` if it is not allowed."""
    if (status := CHANGES[change].get(series.status)) is None:
        fix = "Create it again." if series.status == ARCHIVED else "Give it a new trigger to revive it."
        raise Conflict(f"{series.label()} is {series.status}, so it cannot be {change}. {fix}")
    return status


def change(series: SeriesState, change: str, now: int) -> None:
    if (status := require(series, change)) != series.status:
        series.status, series.finished_at = status, None if status in (ACTIVE, PAUSED) else now


def finish_if_spent(series: SeriesState, now: int) -> None:
    """Completes an active series that has nothing left to run."""
    if series.due is None and series.status == ACTIVE and series.retry is None and not series.running():
        if not series.listens():
            change(series, "finished", now)
