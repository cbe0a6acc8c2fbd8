"""Fire times of five-field cron expressions, by the rules of Debian's cron.

croniter parses the expression and says which days match. It never sees a zone, because it is wrong
across clock changes; wall times become instants here. A day's fire times are one sorted table, so
finding the next or counting the missed ones is a bisection and not a walk.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from ..errors import InvalidInput, shown
from .cron_text import FIELDS, not_five_fields
from .cron_text import standard_form as standard_form
from .units import DAY, EPOCH, MINUTE, SECOND, to_datetime, zone

_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec".split(), "sun mon tue wed thu fri sat".split()  # noqa: SIM905
_NUMBERED = {
    name: str(n) for first, names in zip((1, 0), _NAMES, strict=True) for n, name in enumerate(names, first)
}
_EPOCH_DAY = EPOCH.toordinal()

Tables = Iterator[tuple[int, Sequence[int]]]  # in order: each a base, and the fire times counted from it


class Pattern(NamedTuple):
    times: tuple[int, ...]  # since midnight
    days: str  # the last three fields
    follows_clock: bool


@lru_cache(maxsize=8192)
def parse(expr: str) -> Pattern:
    fields = standard_form(expr).split() if len(expr) <= 500 else []
    if len(fields) != 5 or "=" in fields[0]:
        raise not_five_fields(expr)
    if any(re.match(r"[rh]\b", item) for field in fields for item in field.split(",")):
        raise InvalidInput("cron", f"{shown(expr)} uses R or H. Give fixed values, and spread with stagger.")
    minute, hour, *rest = (",".join(map(_without_empty_range, field.split(","))) for field in fields)
    days = " ".join(rest)
    try:
        times = _times(minute, hour)
        possible = _next_day(days, 0) is not None
    except (ValueError, TypeError, LookupError):
        raise InvalidInput(
            "cron", f"{shown(expr)} is not valid. The fields are {FIELDS}, as in '0 9 * * 1-5'."
        ) from None
    if not possible:
        raise InvalidInput("cron", f"{shown(expr)} can never fire: no date has that day in that month.")
    return Pattern(times, days, minute.startswith("*") or hour.startswith("*"))


def _without_empty_range(item: str) -> str:
    """croniter reads `9-9` as the whole field, and cron as 9."""
    if ends := re.fullmatch(r"(\w+)-(\w+)(/0*[1-9][0-9]*)?", item):
        low, high = (_NUMBERED.get(end, end).lstrip("0") for end in ends.group(1, 2))
        if low == high:
            return ends[1]
    return item


@lru_cache(maxsize=2048)
def _times(minute: str, hour: str) -> tuple[int, ...]:
    from croniter import croniter

    expanded = croniter.expand(f"{minute} {hour} * * *")[0]
    minutes, hours = (
        range(size) if field == ["*"] else sorted(map(int, field))
        for field, size in zip(expanded, (60, 24), strict=False)
    )
    return tuple((h * 60 + m) * MINUTE for h in hours for m in minutes)


@lru_cache(maxsize=65536)
def _next_day(days: str, first: int) -> int | None:
    """The first matching day from `first` on. Days are counted from 1970."""
    if days == "* * *":
        return first
    if early := re.fullmatch(r"l-(1?[0-9]|2[0-7])( \S+ [*?])", days):  # so many days before the month's last
        last = _next_day("l" + early[2], first + int(early[1]))
        return None if last is None else last - int(early[1])
    from croniter import CroniterBadDateError, croniter

    # In croniter's spelling. The weekday nearest to the 31st is the last one, in shorter months too.
    days = re.sub(r"\b([0-7])l\b(?=\S*$)", r"l\1", re.sub(r"^lw(?= \S+ [*?]$)", "31w", days))
    start = datetime.fromordinal(_EPOCH_DAY + first) - timedelta(minutes=1)
    try:
        found = croniter(f"0 0 {days}", start, implement_cron_bug=True).get_next(datetime)
    except CroniterBadDateError:
        return None
    return found.toordinal() - _EPOCH_DAY


def _instant(tz: str, wall: int, fold: int = 0) -> int:
    offset = to_datetime(wall).replace(tzinfo=zone(tz), fold=fold).utcoffset()
    assert offset is not None
    return wall - int(offset.total_seconds()) * SECOND


def wall_time(tz: str, moment: int) -> int:
    """What the clocks in `tz` read at `moment`, counted from 1970 like an instant."""
    offset = to_datetime(moment).astimezone(zone(tz)).utcoffset()
    assert offset is not None
    return moment + int(offset.total_seconds()) * SECOND


def instants(tz: str, wall: int, *, follows_clock: bool) -> tuple[int, ...]:
    """When a wall time happens: once, twice in a fold, or in a gap never or at the gap's end."""
    first, second = _instant(tz, wall), _instant(tz, wall, 1)
    if first < second and follows_clock:
        return first, second
    if first <= second:
        return (first,)
    if follows_clock:
        return ()
    moments = range(second, first + MINUTE, MINUTE)
    return (moments[bisect_right(moments, wall, key=lambda moment: wall_time(tz, moment))],)


@lru_cache(maxsize=16384)
def steady_midnight(tz: str, day: int) -> int | None:
    """The instant at which a day starts, unless the clocks change in it."""
    start, end = _instant(tz, day * DAY), _instant(tz, (day + 1) * DAY - MINUTE, 1)
    return start if end - start == DAY - MINUTE else None


@lru_cache(maxsize=1024)
def _changing_day(expr: str, tz: str, day: int) -> tuple[int, ...]:
    times, _, follows_clock = parse(expr)
    return tuple(sorted({i for t in times for i in instants(tz, day * DAY + t, follows_clock=follows_clock)}))


def _tables(expr: str, tz: str, after: int) -> Tables:
    """Each matching day from just before `after`."""
    times, days, _ = parse(expr)
    day = _next_day(days, after // DAY - 1)
    while day is not None and day < date.max.toordinal() - _EPOCH_DAY - 2:
        midnight = steady_midnight(tz, day)
        yield (0, _changing_day(expr, tz, day)) if midnight is None else (midnight, times)
        day = _next_day(days, day + 1)


@lru_cache(maxsize=4096)
def span(expr: str, tz: str, first: int, end: int, most: int) -> tuple[int, int, int | None]:
    return span_in(_tables(expr, tz, first), first, end, most)


def next_after(expr: str, tz: str, after: int) -> int | None:
    return next_in(_tables(expr, tz, after), after)


def span_in(tables: Tables, first: int, end: int, most: int) -> tuple[int, int, int | None]:
    """Of the fire times from `first` to `end`: the last, their number, and the one after.

    It stops early, at the end of a table, once it has counted `most`.
    """
    last, count = first, 1
    for base, times in tables:
        start = bisect_right(times, last - base)
        stop = start if count >= most else bisect_right(times, end - base, start)
        if stop > start:
            last, count = base + times[stop - 1], count + stop - start
        if stop < len(times):
            return last, count, base + times[stop]
    return last, count, None


def next_in(tables: Tables, after: int) -> int | None:
    """The first fire time strictly after `after`."""
    for base, times in tables:
        index = bisect_right(times, after - base)
        if index < len(times):
            return base + times[index]
    return None
