"""Cron times worked out the slow, obvious way, a local day at a time, to hold the scheduler's against."""

from bisect import bisect_right
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import count, product
from zoneinfo import ZoneInfo

from .evidence import SECOND


def local_date(moment: int, tz: str) -> date:
    return datetime.fromtimestamp(moment // SECOND, ZoneInfo(tz)).date()


def after(expr: str, tz: str, moment: int, on: Callable[[date], bool] = lambda day: True) -> int:
    """The first time later than `moment`, of those for the days that it is `on`."""
    yesterday = local_date(moment, tz) - timedelta(days=1)
    for days in count():
        times = _times_on(expr, tz, day := yesterday + timedelta(days=days))
        if times and times[-1] > moment and on(day):
            return times[bisect_right(times, moment)]
    raise AssertionError


@lru_cache(maxsize=1000)
def _values(field: str, low: int, high: int) -> frozenset[int]:
    values: set[int] = set()
    for part in field.split(","):
        span, _, step = part.partition("/")
        ends = (low, high) if span == "*" else [int(end) for end in span.split("-")]
        values.update(range(ends[0], ends[-1] + 1, int(step or 1)))
    return frozenset(values)


@lru_cache(maxsize=20_000)
def _times_on(expr: str, tz: str, day: date) -> list[int]:
    minutes, hours, dates, months, weekdays = expr.split()
    matches = day.day in _values(dates, 1, 31), day.isoweekday() % 7 in _values(weekdays, 0, 6)
    combine = all if "*" in (dates[0], weekdays[0]) else any
    if day.month not in _values(months, 1, 12) or not combine(matches):
        return []
    zone, follows_clock = ZoneInfo(tz), "*" in (minutes[0], hours[0])
    found: set[int] = set()
    for hour, minute in product(_values(hours, 0, 23), _values(minutes, 0, 59)):
        wall = datetime(day.year, day.month, day.day, hour, minute, tzinfo=zone)
        first, second = int(wall.timestamp()), int(wall.replace(fold=1).timestamp())
        if first <= second:  # it happens once, or twice in a fold
            found.update((first, second) if follows_clock else (first,))
        elif not follows_clock:  # it is in a gap, and fires as the gap ends
            later = wall.replace(fold=1).utcoffset()
            moments = range(second, first + 1, 60)
            found.add(next(t for t in moments if datetime.fromtimestamp(t, zone).utcoffset() == later))
    return [moment * SECOND for moment in sorted(found)]
