"""A change of zone that leaves the rest of a trigger. Counting from now would repeat or drop that day's run."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ..state.series import SeriesState
from ..state.spec import Definition
from ..time import cron
from ..time.rrule import instant_of
from ..time.timetables import CalendarTimetable, CronTimetable
from ..time.union import Member, members_of
from ..time.units import DAY

_WIDEST_MOVE = 2 * DAY  # zones are at most 26 hours apart


class Rezoned(NamedTuple):
    due: int  # the occurrence that was next, as the new zone has it. If that is past, it fires at once.
    passed: list[int] | None  # later times that it has had already


class _Moved(NamedTuple):
    member: Member  # in its new zone
    next: int | None  # its first time that is still to run

    def had(self, since: int, until: int) -> int | None:
        """Its first time in this span that has run already, in the old zone or in this one."""
        at = self.member.next_after(since - 1)
        return at if at is not None and at <= until and (self.next is None or at < self.next) else None

    def is_due_at(self, moment: int) -> bool:
        return self.next is not None and self.next <= moment == self.member.next_after(moment - 1)


def rezone(series: SeriesState, new: Definition, now: int) -> Rezoned | None:
    """None for any other change."""
    old, due, timetable = series.spec, series.due, new.spec.timetable
    if due is None or old.tz == new.spec.tz or old.once:
        return None
    if timetable.period:
        same = (old.trigger.identity, series.anchor) == (new.spec.trigger.identity, new.anchor)
        if not same or old.hours or new.spec.hours or series.pace:
            return None
        at = timetable.resume(due - timetable.period // 2, due, series.grid())
        return None if at is None else Rezoned(at, series.passed)
    before, after = members_of(old.trigger, series.anchor), members_of(new.spec.trigger, new.anchor)
    if list(map(_apart_from_zone, before)) != list(map(_apart_from_zone, after)):
        return None
    if not any(map(_has_fixed_times, before)):
        return None
    moved = [
        _moved(was, becomes, due, series.passed or ()) for was, becomes in zip(before, after, strict=True)
    ]
    first = min((each.next for each in moved if each.next is not None), default=due)
    if (at := timetable.resume(first - 1, first, new.anchor)) is None:
        return None
    if len(moved) == 1:
        return Rezoned(at, series.passed)
    if any(each.had(at, now) for each in moved):  # a run that was due then would stand for those again
        at = min(now, due)
    return Rezoned(at, _had_already(moved, at) or None)


def _moved(was: Member, becomes: Member, due: int, passed: Sequence[int]) -> _Moved:
    if not _has_fixed_times(was):
        return _Moved(becomes, becomes.next_after(due - 1))
    moment = was.next_after(due - 1)
    while moment is not None and moment in passed:
        moment = was.next_after(moment)
    return _Moved(
        becomes, moment and instant_of(becomes.timetable.tz, cron.wall_time(was.timetable.tz, moment))
    )


def _had_already(moved: Sequence[_Moved], due: int) -> list[int]:
    """Fixed times move and the others stay, so one next time cannot say how far each trigger has got."""
    had = set()
    for each in moved:
        at: int | None = due
        while at is not None and (at := each.had(at + 1, due + _WIDEST_MOVE)):
            had.add(at)
    return sorted(at for at in had if not any(each.is_due_at(at) for each in moved))


def _apart_from_zone(member: Member) -> Hashable:
    timetable, anchor = member
    if isinstance(timetable, CalendarTimetable):
        return timetable.rule, anchor and cron.wall_time(timetable.tz, anchor)
    return timetable.expr if isinstance(timetable, CronTimetable) else timetable.identity, anchor


def _has_fixed_times(member: Member) -> bool:
    timetable = member.timetable
    if isinstance(timetable, CalendarTimetable):
        return not timetable.rule.follows_clock
    return isinstance(timetable, CronTimetable) and not cron.parse(timetable.expr).follows_clock
