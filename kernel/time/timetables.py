"""A timetable says when a trigger's occurrences are. The rules know triggers only through it.

Many series share one timetable. What is a series' own is its *anchor*: a one-shot's time, or another trigger's start.
"""

import math
from collections.abc import Hashable
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple, Protocol

from attrs import define, field, frozen

from . import cron
from .hours import Hours
from .recurrence import Recurrence, endless, recurrence
from .rrule import MAX_YEARS, Frequency, Rule
from .skipping import SkippedDates
from .triggers import Calendar, Cron, Every, Heartbeat, Once, Trigger
from .units import DAY, MINUTE, SECOND, maybe_datetime, to_datetime, to_timedelta

ON_TIME = 5 * SECOND
MAX_COUNT = 1000  # missed occurrences are counted up to this


@define(weakref_slot=False)
class Span:
    """A stretch of occurrences: the last of them, how many there are, and the one after."""

    last: int
    size: int
    following: int | None


class Rate(NamedTuple):
    """Occurrences in a day."""

    average: float
    busiest: int


class Timetable(Protocol):
    @property
    def once(self) -> bool:
        """Whether it has a single occurrence, which then waits where one of many would be skipped."""

    @property
    def period(self) -> int:
        """The time between occurrences if they are counted from one another, or 0 if a calendar sets them."""

    def first(self, now: int, anchor: int | None) -> int | None:
        """The first occurrence of a series that is added at `now`."""

    def after(self, due: int, anchor: int | None) -> int | None:
        """The occurrence after the one at `due`."""

    def resume(self, now: int, known: int, anchor: int | None) -> int | None:
        """The first occurrence after `now`, for a series that has one at `known`."""

    def span(self, first: int, end: int, anchor: int | None) -> Span:
        """The occurrences from the one at `first` to `end`. It may stop early once it has counted MAX_COUNT."""


class TriggerTimetable(Timetable, Protocol):
    """The timetable of one kind of trigger, before a schedule's active hours and end narrow it."""

    @property
    def tz(self) -> str: ...

    @property
    def identity(self) -> Hashable:
        """An edit that leaves this and the anchor as they are keeps the series' next time."""

    def rate(self, hours: Hours | None, anchor: int | None = None) -> Rate: ...

    def trigger(self, anchor: int | None) -> Trigger: ...


@frozen
class OnceTimetable:
    tz: str

    once = True
    period = 0
    identity = "once"

    def first(self, now: int, anchor: int | None) -> int | None:
        return anchor

    def after(self, due: int, anchor: int | None) -> int | None:
        return None

    def resume(self, now: int, known: int, anchor: int | None) -> int | None:
        return known  # even if it has passed: it would otherwise be lost

    def span(self, first: int, end: int, anchor: int | None) -> Span:
        return Span(first, 1, None)

    def rate(self, hours: Hours | None, anchor: int | None = None) -> Rate:
        return Rate(1, 1)

    def trigger(self, anchor: int | None) -> Trigger:
        if anchor is None:
            raise ValueError("it has no trigger")
        return Once(to_datetime(anchor), tz=self.tz)


def _counted_from(now: int, start: int | None) -> int:
    """A start that passed while its series was being added is still its first occurrence."""
    return start - 1 if start is not None and start >= now - ON_TIME else now


@frozen
class CronTimetable:
    expr: str
    tz: str

    once = False
    period = 0

    @property
    def identity(self) -> Hashable:
        return self

    def first(self, now: int, anchor: int | None) -> int | None:
        return self.after(_counted_from(now, anchor), anchor)

    def after(self, due: int, anchor: int | None) -> int | None:
        return cron.next_after(self.expr, self.tz, due if anchor is None else max(due, anchor - 1))

    def resume(self, now: int, known: int, anchor: int | None) -> int | None:
        return self.after(now, anchor)

    def span(self, first: int, end: int, anchor: int | None) -> Span:
        return Span(*cron.span(self.expr, self.tz, first, end - end % MINUTE, MAX_COUNT))

    def rate(self, hours: Hours | None, anchor: int | None = None) -> Rate:
        pattern = cron.parse(self.expr)
        count = sum(map(hours.include_time_of_day, pattern.times)) if hours else len(pattern.times)
        return Rate(count * _share_of_days(pattern.days), count)

    def trigger(self, anchor: int | None) -> Trigger:
        return Cron(self.expr, self.tz, start=maybe_datetime(anchor))


@lru_cache(maxsize=1024)
def _share_of_days(days: str) -> float:
    """The part of all days that a cron's last three fields match."""
    weekly = days.startswith(("* * ", "? * ")) and not {"#", "l"} & set(days)
    length = 7 if weekly else 365
    matches, day = 0, cron.next_after(f"0 0 {days}", "UTC", -1)
    while day is not None and day < length * DAY:
        matches, day = matches + 1, cron.next_after(f"0 0 {days}", "UTC", day)
    return (matches or 0.25) / length  # a date that misses a whole year is a 29 February, or as rare


@frozen
class CalendarTimetable:
    rule: Rule
    tz: str
    skipped: SkippedDates | None = field(eq=False)  # for BYSETPOS to pass over. `Narrowed` does the skipping.
    pinned: bool = field(default=False, eq=False)  # as `Calendar.pinned`

    once = False
    period = 0

    @property
    def identity(self) -> Hashable:
        return self

    def times(self, anchor: int | None) -> Recurrence:
        return recurrence(self.rule, self.tz, anchor, self.skipped if self.rule.positions else None)

    def endless(self, interval: int | None = None) -> "CalendarTimetable":
        return CalendarTimetable(endless(self.rule, interval or self.rule.interval), self.tz, self.skipped)

    def first(self, now: int, anchor: int | None) -> int | None:
        return self.after(_counted_from(now, anchor), anchor)

    def after(self, due: int, anchor: int | None) -> int | None:
        return self.times(anchor).next_after(due)

    def resume(self, now: int, known: int, anchor: int | None) -> int | None:
        return self.after(now, anchor)

    def span(self, first: int, end: int, anchor: int | None) -> Span:
        return Span(*self.times(anchor).span(first, end, MAX_COUNT))

    def rate(self, hours: Hours | None, anchor: int | None = None) -> Rate:
        if anchor is None and self.rule.interval > 1:  # a start that the interval suits
            anchor = self.endless(interval=1).after(-1, None)
        return _calendar_rate(self.endless().times(anchor), hours)

    def trigger(self, anchor: int | None) -> Trigger:
        return Calendar(self.rule.text, self.tz, maybe_datetime(anchor), pinned=self.pinned)


@lru_cache(maxsize=1024)
def _calendar_rate(times: Recurrence, hours: Hours | None) -> Rate:
    """Over whole cycles of the rule, of four years or more, from the first day on which it fires."""
    rule = times.grid.rule
    if rule.frequency.value > Frequency.WEEKLY.value:
        length = 1461 * min(rule.interval, MAX_YEARS // 4)
    else:
        cycle = 7 * (rule.interval if rule.unit == DAY else 1)
        length = min(cycle * math.ceil(1456 / cycle), 365 * MAX_YEARS)
    first = next((day for day, _ in times.days(times.start // DAY)), 0)
    tables = [table for _, table in takewhile(lambda each: each[0] < first + length, times.days(first))]
    sizes = {
        key: sum(hours.include_time_of_day(times.shift + time) for time in table) if hours else len(table)
        for key, table in {id(table): table for table in tables}.items()
    }
    return Rate(sum(sizes[id(table)] for table in tables) / length, max(sizes.values(), default=0))


@frozen
class IntervalTimetable:
    """Equal steps of elapsed time. With an anchor, a due time that has left the grid is followed by one on it."""

    period: int
    tz: str

    once = False

    @property
    def identity(self) -> Hashable:
        return "every", self.period

    def first(self, now: int, anchor: int | None) -> int | None:
        if anchor is not None and anchor >= now - min(ON_TIME, self.period // 2):
            return anchor
        return self.resume(now, now, anchor)

    def after(self, due: int, anchor: int | None) -> int:
        if anchor is None or not (due - anchor) % self.period:
            return due + self.period
        return self.resume(due + self.period // 2, due, anchor)

    def resume(self, now: int, known: int, anchor: int | None) -> int:
        return now + self.period - (now - (known if anchor is None else anchor)) % self.period

    def span(self, first: int, end: int, anchor: int | None) -> Span:
        if end < (second := self.after(first, anchor)):
            return Span(first, 1, second)
        following = self.resume(end, second, anchor)
        last = self.resume(following - self.period * 3 // 2, second, anchor)
        return Span(last, 1 + round((following - second) / self.period), following)

    def rate(self, hours: Hours | None, anchor: int | None = None) -> Rate:
        length = hours.length if hours else DAY
        count = math.ceil(length / self.period)
        restarts_daily = self.period <= DAY - length  # the night always interrupts the grid
        return Rate(count if restarts_daily else min(DAY / self.period, count), count)

    def trigger(self, anchor: int | None) -> Trigger:
        return Every(to_timedelta(self.period), maybe_datetime(anchor), tz=self.tz)


@frozen
class LocalDaysTimetable(IntervalTimetable):
    """Steps of whole days on the clocks of `tz`. Across a clock change it acts as a cron with a fixed time does."""

    def after(self, due: int, anchor: int | None) -> int:
        return self.resume(due + self.period // 2, due, anchor)

    def resume(self, now: int, known: int, anchor: int | None) -> int:
        origin = cron.wall_time(self.tz, known if anchor is None else anchor)
        wall = cron.wall_time(self.tz, now)
        wall += self.period - (wall - origin) % self.period
        while (moment := cron.instants(self.tz, wall, follows_clock=False)[0]) <= now:
            wall += self.period
        return moment


@frozen
class HeartbeatTimetable(IntervalTimetable):
    slowest: int | None

    @property
    def identity(self) -> Hashable:
        return "heartbeat", self.period

    def first(self, now: int, anchor: int | None) -> int | None:
        return now

    def trigger(self, anchor: int | None) -> Trigger:
        slowest = None if self.slowest is None else to_timedelta(self.slowest)
        return Heartbeat(to_timedelta(self.period), slowest, tz=self.tz)
