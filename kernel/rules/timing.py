"""Which occurrence of a series is due, and which comes next."""

from collections.abc import Iterator
from datetime import datetime

from ..errors import InvalidInput
from ..model.schedule import Schedule
from ..state.series import SeriesState
from ..state.spec import Spec, definition_of
from ..time.occurrences import missed, staggered
from ..time.timetables import MAX_COUNT, ON_TIME, Span
from ..time.union import UnionTimetable, members_of
from ..time.units import HOUR, MINUTE, local_text, to_datetime, to_micros
from .starts import pinned

BIG_STEP_BACK = 3 * HOUR


def first_due(spec: Spec, anchor: int | None, now: int) -> int | None:
    """The first occurrence of a schedule that someone asks for at `now`. Raises if it could never run."""
    if spec.once and anchor is not None and anchor < now - MINUTE:
        raise InvalidInput(
            "at",
            f"{local_text(anchor, spec.tz)} is in the past; it is now {local_text(now, spec.tz)}. "
            "Give a later time.",
        )
    if (due := spec.timetable.first(now, anchor)) is not None:
        return due
    if spec.listeners and (spec.until is None or spec.until >= now):
        return None
    raise _never_due(spec, anchor, now)


def _never_due(spec: Spec, anchor: int | None, now: int) -> InvalidInput:
    """Names the option without which it would be."""
    unskipped = spec.without("skip_dates")
    if unskipped.timetable.first(now, anchor) is not None:
        return InvalidInput("skip_dates", "every time of the trigger is on one of them. Skip fewer dates.")
    if unskipped.trigger.first(now, anchor) is None and not spec.listeners:
        union = isinstance(spec.trigger, UnionTimetable)
        fix = "Give a later one." if union else "Give it a later UNTIL, a higher COUNT or a later start."
        return InvalidInput(
            "any_of" if union else "calendar", f"it has no time after {local_text(now, spec.tz)}. {fix}"
        )
    if spec.until is not None:
        return InvalidInput(
            "until",
            f"nothing is due by {local_text(spec.until, spec.tz)}; it is now {local_text(now, spec.tz)}. "
            "Give a later time.",
        )
    return InvalidInput("active_hours", f"the trigger never fires within {spec.active_hours}. Widen them.")


def upcoming(schedule: Schedule, after: datetime, first: datetime | None = None) -> Iterator[datetime]:
    """The due times of a schedule added at `after`, or of a series that is next due at `first`."""
    definition = pinned(definition_of(schedule), None, to_micros(after))
    timetable, anchor = definition.spec.timetable, definition.anchor
    due = to_micros(first) if first else timetable.first(to_micros(after), anchor)
    if due is not None and timetable.period and timetable.resume(due - 1, due, anchor) != due:
        anchor = None  # it has left its grid, as jcode's `repeat` does
    while due is not None:
        yield to_datetime(due)
        due = timetable.after(due, anchor)


def following(series: SeriesState, due: int) -> int | None:
    return series.timetable().after(due, series.grid())


def fire_time(series: SeriesState, due: int) -> int:
    """`due` with its stagger, which passes neither the next occurrence nor the end of the active hours."""
    window, hours = series.spec.stagger, series.spec.hours
    if not window:
        return due
    if (after := following(series, due)) is not None:
        window = min(window, after - due)
    if hours is not None and hours.include(due):
        window = min(window, hours.open_until(due) - due)
    return staggered(series.id, due, window)


def set_due(series: SeriesState, due: int | None) -> None:
    spec = series.spec
    if series.passed is not None:
        while due is not None and due in series.passed:
            due = following(series, due)
        series.passed = [moment for moment in series.passed if due is not None and moment > due] or None
    if spec.max_iterations is not None and series.iterations >= spec.max_iterations:
        due = None
    series.due = due
    series.fire_at = fire_time(series, due) if spec.stagger and due is not None else due


def fallen_due(series: SeriesState, until: int) -> Span:
    """For a series that is due: its occurrences whose due times are up to `until`."""
    assert series.due is not None
    return missed(series.timetable(), series.due, until, series.grid())


def fired_by(series: SeriesState, now: int, *, catching_up: bool = False) -> Span:
    """`fallen_due`, less a last occurrence whose stagger has not run out.

    One that is `catching_up` on several does not leave that one out, or it would fire again moments later.
    """
    assert series.due is not None
    span = series.timetable().span(series.due, now, series.grid())
    if span.size == 1:
        return span
    span = fallen_due(series, now) if span.size >= MAX_COUNT else span
    if series.spec.stagger and fire_time(series, span.last) > now:
        if span.size == 2 or not catching_up:
            return fallen_due(series, span.last - 1)
    return span


def lateness(series: SeriesState, due: int, now: int) -> int:
    """How long ago an occurrence should have fired."""
    return now - (series.fire_at or due if due == series.due else fire_time(series, due))


def after_firing(series: SeriesState, span: Span, now: int, up_since: int) -> int | None:
    """The next due time once `span` fires at `now`.

    An interval with no grid counts afresh from a run that was late through downtime, which is one that fell due
    before the scheduler came `up_since`. One that only waited its turn keeps its times.
    """
    if (series.fire_at or 0) < up_since and series.grid() is None and span.following is not None:
        period, late = series.timetable().period, lateness(series, span.last, now)
        if period and (late >= ON_TIME or 2 * late >= period):
            return following(series, span.last + late)
    return span.following


def from_now(series: SeriesState, now: int) -> int | None:
    """A recurring series' first occurrence after `now`, on the grid that it has.

    A one-shot in a union is not passed over, just as one that stands alone is not.
    """
    unstarted = series.anchor is not None and series.anchor > now and not series.iterations
    if series.due is None or unstarted:
        return series.timetable().first(now, series.anchor)
    timetable, members = series.timetable(), members_of(series.spec.trigger, series.anchor)
    for at in sorted((each.anchor or 0 for each in members if each.timetable.once), reverse=True):
        if series.due <= at <= now and timetable.resume(at - 1, at, None) == at:
            return at
    return timetable.resume(now, series.due, series.grid())


def gap_after(series: SeriesState, due: int) -> int:
    """The time from an occurrence to the next: the period, or a calendar's nearest thing to one."""
    return series.spec.timetable.period or (following(series, due) or due) - due
