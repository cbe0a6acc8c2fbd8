"""The start of a trigger that needs one and was given none."""

from ..state.spec import Definition, Spec
from ..time import cron
from ..time.hours import Hours
from ..time.occurrences import Narrowed
from ..time.rrule import Frequency, instant_of
from ..time.skipping import date_of
from ..time.timetables import CalendarTimetable
from ..time.union import Member, UnionTimetable, members_of
from ..time.units import DAY, MINUTE

_IN_EVERY_MONTH = 28


def pinned(new: Definition, old: Definition | None, now: int) -> Definition:
    """`new`, as it is stored. `old` is what the series has had until now."""
    spec = new.spec
    if not spec.needs_start or new.anchor is not None:
        return new
    members = members_of(spec.trigger, None)
    earlier = (
        [each for each in members_of(old.spec.trigger, old.anchor) if each not in members] if old else []
    )
    anchors = [_start(each, earlier, spec, now) if each.lacks_start else each.anchor for each in members]
    if isinstance(spec.trigger, UnionTimetable):
        return new._replace(spec=spec.with_anchors(anchors))
    return new._replace(anchor=anchors[0])


def _start(member: Member, earlier: list[Member], spec: Spec, now: int) -> int | None:
    for each in earlier:
        if (kept := _kept_start(member, each)) is not None:
            return kept
    timetable = member.timetable
    if isinstance(timetable, CalendarTimetable):
        return _calendar_start(timetable, spec.hours, now)
    # On a whole minute, as crons are, so that their times coincide or are a minute apart.
    return timetable.first(now if timetable.period % MINUTE else now + -now % MINUTE, None)


def _kept_start(new: Member, old: Member) -> int | None:
    """The start that `old` has, if it is the same trigger. In a new zone, a calendar's stays on the wall clock."""
    ours, theirs = new.timetable, old.timetable
    if old.anchor is None or not isinstance(ours, CalendarTimetable):
        return old.anchor if ours.identity == theirs.identity else None
    if not isinstance(theirs, CalendarTimetable) or ours.rule != theirs.rule:
        return None
    wall = cron.wall_time(theirs.tz, old.anchor)
    start = old.anchor if ours.tz == theirs.tz else instant_of(ours.tz, wall)
    return None if _implies_a_time(ours, start) else start


def _implies_a_time(calendar: CalendarTimetable, start: int) -> bool:
    """A start that someone gave may, and so may a day's first instant if the clocks skip its midnight."""
    return calendar.rule.implied_time(cron.wall_time(calendar.tz, start)) > 0


def _calendar_start(calendar: CalendarTimetable, hours: Hours | None, now: int) -> int:
    """A start from which the rule fires as soon as it can: every two weeks on Monday starts with the coming one."""
    rule, tz = calendar.rule, calendar.tz
    today = cron.wall_time(tz, now) // DAY
    if rule.implies_days and rule.frequency is not Frequency.WEEKLY:
        while date_of(today).day > _IN_EVERY_MONTH:
            today += 1
    start = _midnight_from(calendar, today)
    every_period = calendar.endless(interval=1)
    if rule.unit < DAY:  # it counts from the day's first time, so 90 minutes from 08:00 gives 09:30
        start = Narrowed(every_period, hours, None, None, tz).after(start - 1, start) or start
    elif (first := every_period.after(now, start)) is not None:
        start = _midnight_from(calendar, cron.wall_time(tz, first) // DAY)
    if rule.count and start <= now:  # what is past must not use any of it up
        start = calendar.endless().after(now, start) or start
    return start


def _midnight_from(calendar: CalendarTimetable, day: int) -> int:
    start = instant_of(calendar.tz, day * DAY)
    return _midnight_from(calendar, day + 1) if _implies_a_time(calendar, start) else start
