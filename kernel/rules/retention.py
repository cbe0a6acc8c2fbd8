"""What has expired."""

from ..state.notes import Note, Uptime, UptimeMark
from ..state.series import SeriesState
from ..time.units import HOUR, MINUTE

_MARKS = 120  # in one `history_age`


def pause_between_passes(history_age: int) -> int:
    return min(HOUR, max(MINUTE, history_age // _MARKS))


def count_uptime(before: Note[Uptime] | None, elapsed: int, history_age: int, now: int) -> Uptime:
    """Adds `elapsed` running time, as far as the wall clock bears it out."""
    total, marks = before.value if before else Uptime(0, [])
    total += max(min(elapsed, now - before.at), 0) if before else 0
    if not marks or total - marks[-1].uptime >= history_age // _MARKS:
        marks = [*marks, UptimeMark(total, now)]
    while len(marks) > 1 and marks[1].uptime <= total - history_age:
        marks = marks[1:]
    return Uptime(total, marks)


def horizon(uptime: Uptime, history_age: int, now: int) -> int:
    """The time before which history has expired, or 0.

    Something is old only when the store has also been running for that long since, so a jump of the wall clock
    prunes nothing.
    """
    if uptime.marks[0].uptime > uptime.total - history_age:
        return 0
    return min(now - history_age, *(mark.wall for mark in uptime.marks))


def still_in_use(series: SeriesState, horizon: int) -> bool:
    """Whether someone has run a finished series by hand since it would have expired."""
    unfinished = series.node or series.queued or series.retry or series.backfill
    return bool(unfinished or (series.last_run_at or 0) >= horizon)
