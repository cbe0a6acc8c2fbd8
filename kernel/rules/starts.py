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
    if not spec.needs_start:
        return new
    if new.anchor is not None:  # an edit hands back the start that the series has
        return new._replace(spec=spec.with_pinned_start()) if old and _keeps_pinned_start(new, old) else new
    members = members_of(spec.trigger, None)
    earlier = (
        [each for each in members_of(old.spec.trigger, old.anchor) if each not in members] if old else []
    )
    anchors = [_start(each, earlier, spec, now) if each.lacks_start else each.anchor for each in members]
    if isinstance(spec.trigger, UnionTimetable):
        return new._replace(spec=spec.with_anchors(anchors))
    return new._replace(spec=spec.with_pinned_start(), anchor=anchors[0])


def _keeps_pinned_start(new: Definition, old: Definition) -> bool:
    ours, theirs = Member(new.spec.trigger, None), Member(old.spec.trigger, old.anchor)
    was_pinned = isinstance(theirs.timetable, CalendarTimetable) and theirs.timetable.pinned
    return was_pinned and _kept_start(ours, theirs) == new.anchor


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
    """The start that `old` has, if it suits `new`. In a new zone, a calendar's stays on the wall clock."""
    ours, theirs = new.timetable, old.timetable
    if old.anchor is None or not isinstance(ours, CalendarTimetable):
        return old.anchor if ours.identity == theirs.identity else None
    if not isinstance(theirs, CalendarTimetable) or not ours.rule.counts_like(theirs.rule):
        return None
    wall = cron.wall_time(theirs.tz, old.anchor)
    start = old.anchor if ours.tz == theirs.tz else instant_of(ours.tz, wall)
    return None if _implies_a_time(ours, start) else start


def _implies_a_time(calendar: CalendarTimetable, start: int) -> bool:
    """A start that someone gave may, and so may a day's first instant if the clocks skip its midnight."""
    return calendar.rule.implied_time(cron.wall_time(calendar.tz, start)) > 0


def _calendar_start(calendar: CalendarTimetable, hours: Hours | None, now: int) -> int:
    """A start from which the rule fires as soon as it can: every two weeks on Monday starts with the coming one."""
    today = cron.wall_time(calendar.tz, now) // DAY
    if calendar.rule.unit < DAY:
        start = _first_time_of(calendar, today, hours)
    else:
        start = _first_day_from(calendar, today, now)
    if calendar.rule.count and start <= now:  # what is past must not use any of it up
        return calendar.endless().after(now, start) or start
    return start


def _first_time_of(calendar: CalendarTimetable, day: int, hours: Hours | None) -> int:
    """The first time that the rule and the hours allow, so that every 90 minutes from 08:00 gives 09:30."""
    since = instant_of(calendar.tz, day * DAY)
    if hours is not None and hours.include(since):  # they may have begun the evening before
        since = hours.next_opening(since - DAY)
    allowed = Narrowed(calendar.endless(interval=1), hours, None, None, calendar.tz)
    return allowed.after(since - 1, None) or _midnight_from(calendar, day)


def _first_day_from(calendar: CalendarTimetable, day: int, now: int) -> int:
    if calendar.rule.implies_days and calendar.rule.frequency is not Frequency.WEEKLY:
        while date_of(day).day > _IN_EVERY_MONTH:
            day += 1
    first = calendar.endless(interval=1).after(now, _midnight_from(calendar, day))
    return _midnight_from(calendar, day if first is None else cron.wall_time(calendar.tz, first) // DAY)


def _midnight_from(calendar: CalendarTimetable, day: int) -> int:
    start = instant_of(calendar.tz, day * DAY)
    return _midnight_from(calendar, day + 1) if _implies_a_time(calendar, start) else start
