"""The floor: the least time that an agent may put between two runs of a series."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import combinations, islice, pairwise

from ..errors import InvalidInput, shown
from ..model.schedule import Schedule
from ..state.spec import definition_of
from ..time import cron, units
from ..time.recurrence import Recurrence, Times
from ..time.timetables import CalendarTimetable, CronTimetable
from ..time.union import Member, members_of
from ..time.units import DAY, Duration, duration_text, local_text
from .starts import pinned

DEFAULT_FLOOR = "1m"

_DAYS_LOOKED_AT = 400  # matching days, which is over a year of any cron
_TIMES_COMPARED = 4000  # of a union's members, shared among the pairs of them
_LONGEST_COMPARED = 28 * 366 * DAY  # after which dates fall on the same weekdays again
_ANY_TIME = units.to_micros(datetime(2030, 1, 1, tzinfo=UTC))


def check_floor(schedule: Schedule, floor: Duration = DEFAULT_FLOOR) -> None:
    """Raises `InvalidInput` if two of its runs could be closer together than `floor`."""
    check_gaps(schedule, units.duration(floor, "floor"))


def check_gaps(schedule: Schedule, least: int, now: int | None = None) -> None:
    """For a schedule that is added at `now`.

    Listeners have no times to check. Their runs are held apart as they come: see `SeriesState.floor`.
    """
    definition = pinned(definition_of(schedule), None, now or _ANY_TIME)
    members = members_of(definition.spec.trigger, definition.anchor)
    for member in members:
        _check_member(member, least)
    pairs = list(combinations(members, 2))
    for one, other in pairs:
        since = max(now or 0, *((each.anchor or 0) - least for each in (one, other))) or _ANY_TIME
        if close := _close_times(one, other, least, since, _TIMES_COMPARED // len(pairs)):
            first, second = (local_text(each, definition.spec.tz) for each in close)
            raise InvalidInput(
                "any_of",
                f"its triggers fire at {first} and at {second}, and {_rule(least)}. "
                "Make such times the same, or space them out. An interval's start sets its times.",
            )


def _rule(least: int) -> str:
    return f"the floor here is {duration_text(least)} ({least / units.MINUTE:g} min) between runs"


def _check_member(member: Member, least: int) -> None:
    timetable = member.timetable
    if 0 < timetable.period < least:
        raise InvalidInput(
            "interval", f"{duration_text(timetable.period)} is too short: {_rule(least)}. Repeat less often."
        )
    if isinstance(timetable, CronTimetable):
        name, text, gap = "cron", timetable.expr, _cron_gap(timetable.expr, least)
    elif isinstance(timetable, CalendarTimetable):
        times = timetable.endless().times(member.anchor or _ANY_TIME)
        name, text, gap = "calendar", timetable.rule.text, _calendar_gap(times, least)
    else:
        return
    if gap < least:
        raise InvalidInput(
            name, f"{shown(text)} has runs {duration_text(gap)} apart, and {_rule(least)}. Space them out."
        )


@lru_cache(maxsize=1024)
def _cron_gap(expr: str, least: int) -> int:
    pattern = cron.parse(expr)

    def days(midnight: int = 0) -> Iterator[tuple[int, Times]]:
        while midnight := cron.next_after(f"0 0 {pattern.days}", "UTC", midnight) or 0:
            yield midnight // DAY, pattern.times

    return _smallest_gap(days(), least, alike=True)


@lru_cache(maxsize=1024)
def _calendar_gap(times: Recurrence, least: int) -> int:
    alike = times.grid.rule.unit == DAY and not times.grid.rule.positions
    return _smallest_gap(times.days(times.start // DAY - 1), least, alike=alike)


def _smallest_gap(days: Iterable[tuple[int, Times]], most: int, *, alike: bool) -> int:
    """On the wall clock, up to `most`. `days` are those that it fires on, and `alike` if all have the same times."""
    gap, last, seen = most, None, {}
    for day, times in islice(days, _DAYS_LOOKED_AT):
        if id(times) not in seen:  # most days share one table
            seen[id(times)] = times
            gap = min([gap, *(later - earlier for earlier, later in pairwise(times))])
        gap = gap if last is None else min(gap, day * DAY + times[0] - last)
        last = day * DAY + times[-1]
        if alike and gap <= DAY + times[0] - times[-1]:  # no night can be shorter
            break
    return gap


def _close_times(one: Member, other: Member, least: int, since: int, steps: int) -> tuple[int, int] | None:
    """A time of each, apart by less than `least`. Each step leaps to just before the later member's next time."""
    days: set[int] = set()
    end = since + _LONGEST_COMPARED
    for _ in range(steps):
        ours, theirs = one.next_after(since), other.next_after(since)
        if ours is None or theirs is None or since > end or len(days) > _DAYS_LOOKED_AT:
            break
        first, second = sorted((ours, theirs))
        if first < second < first + least:
            return first, second
        since = max(first, second - least)
        days.add(since // DAY)
    return None
