"""A calendar's rule in plain English."""

from collections.abc import Iterable, Sequence

from ...kernel.time import cron, rrule, units
from ...kernel.time.recurrence import recurrence
from ...kernel.time.rrule import Days, Frequency, Rule, Stamp
from ...kernel.time.triggers import Calendar
from ...kernel.time.units import DAY, HOUR, MINUTE, SECOND

_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_PERIODS = dict(zip(Frequency, "second minute hour day week month year".split(), strict=True))  # noqa: SIM905
_CLOCK_PARTS = {HOUR: "hour", MINUTE: "minute", SECOND: "second"}
_WORKING_WEEK = [0, 1, 2, 3, 4]
_MOST_TIMES = 8  # more are told by their hours and minutes


def describe_calendar(trigger: Calendar) -> str:
    """Such as "Every 2 weeks on Monday at 09:00, from 2031-01-06". The zone is left to the caller."""
    rule = rrule.parse(trigger.rule)
    start = units.to_micros(trigger.start) if trigger.start else None
    wall = None if start is None else cron.wall_time(trigger.tz, start)
    days = rule.days if start is None else recurrence(rule, trigger.tz, start, None).grid.days
    # The hours, minutes and seconds at which it fires. An empty one is any.
    clock = [part.values or ((part.of(wall or 0),) if part.size < rule.unit else ()) for part in rule.clock]
    period = _PERIODS[rule.frequency]
    every = f"Every {period}" if rule.interval == 1 else f"Every {rule.interval:,} {period}s"
    text = _joined(every, *_choices(rule, days, clock))
    return ", ".join([text, *_bounds(rule, wall, trigger.tz)])


def _choices(rule: Rule, days: Days, clock: list[tuple[int, ...]]) -> list[str]:
    """Which days and times of each period."""
    on_days, at_times = _days(rule, days), _times(rule, clock)
    one_time = all(
        len(values) == 1 for part, values in zip(rule.clock, clock, strict=True) if part.size < rule.unit
    )
    if not rule.positions or (one_time and rule.frequency.value <= DAY):
        return [on_days, at_times]
    places = _ordinals(rule.positions)
    by_weekday = days.weekdays and not any(
        [days.of_month, days.of_year, days.weeks, *(d.nth for d in days.weekdays)]
    )
    if one_time and by_weekday and (rule.frequency is Frequency.MONTHLY or not days.months):
        names = [each.day for each in days.weekdays]
        kind = "weekday" if names == _WORKING_WEEK else _listed((_DAYS[day] for day in names), "or")
        return [f"on the {places} {kind}", _months(days), at_times]
    return [
        f"at the {places} of these times in that {_PERIODS[rule.frequency]}: {_joined(on_days, at_times)}"
    ]


def _days(rule: Rule, days: Days) -> str:
    """A day must be of every kind that the rule gives."""
    kinds = [_weekdays(rule, days)] if days.weekdays else []
    if days.of_month:
        kinds.append(f"the {_ordinals(days.of_month)} day{_of_month(rule, days)}")
    if days.of_year:
        kinds.append(f"the {_ordinals(days.of_year)} day of the year")
    if rule.implies_days and not kinds:  # it has no start yet
        weekly = rule.frequency is Frequency.WEEKLY or days.weeks
        yearly = rule.frequency is Frequency.YEARLY and not days.months
        kinds = [f"the {'weekday' if weekly else 'date' if yearly else 'day of the month'} that it starts on"]
    return _joined(
        f"on {kinds[0]}" if kinds else "",
        f"(if that is also {' and '.join(kinds[1:])})" if kinds[1:] else "",
        f"in the {_ordinals(days.weeks)} week of the year" if days.weeks else "",
        _months(days),
    )


def _weekdays(rule: Rule, days: Days) -> str:
    plain = [each.day for each in days.weekdays if not each.nth]
    plural = "" if rule.frequency is Frequency.WEEKLY else "s"
    names = ["weekdays"] if plain == _WORKING_WEEK else [_DAYS[day] + plural for day in plain]
    numbered = [f"the {_ordinal(each.nth)} {_DAYS[each.day]}" for each in days.weekdays if each.nth]
    whose = _of_month(rule, days) if days.nth_in_month else " of the year"
    return _listed(names + numbered) + (whose if numbered else "")


def _of_month(rule: Rule, days: Days) -> str:
    """Nothing where the rest of the sentence says which month it counts in."""
    return "" if rule.frequency is Frequency.MONTHLY or len(days.months) == 1 else " of each month"


def _months(days: Days) -> str:
    return f"in {_listed(_MONTHS[month - 1] for month in days.months)}" if days.months else ""


def _times(rule: Rule, clock: list[tuple[int, ...]]) -> str:
    hours, minutes, seconds = clock
    if rule.unit == DAY and len(hours) * len(minutes) * len(seconds) <= _MOST_TIMES:
        times = (h * HOUR + m * MINUTE + s * SECOND for h in hours for m in minutes for s in seconds)
        return f"at {_listed(map(_time_of_day, times))}"
    said = []
    for part, values in zip(rule.clock[1:], clock[1:], strict=True):
        name, numbers = _CLOCK_PARTS[part.size], list(map(str, values))
        if part.size >= rule.unit and values:
            said.append(f"if the {name} is {_listed(numbers, 'or')}")
        elif values and values != (0,):
            said.append(f"at {name} {_listed(numbers)}")
    if not said and minutes == (0,) and rule.unit == DAY:
        said = ["on the hour"]
    spans = (f"{first:02}:00-{last:02}:59" for first, last in _runs(hours))
    return _joined(*said, f"during {_listed(spans)}" if hours else "")


def _bounds(rule: Rule, start: int | None, tz: str) -> list[str]:
    bounds = []
    weeks_matter = rule.frequency is Frequency.WEEKLY and (rule.interval > 1 or rule.positions)
    if rule.days.week_start and (weeks_matter or rule.days.weeks):
        bounds.append(f"with weeks that begin on {_DAYS[rule.days.week_start]}")
    if start is not None:
        bounds.append(f"from {_moment(start, whole_day=not start % DAY)}")
    if rule.count:
        bounds.append(f"{rule.count:,} times" if rule.count > 1 else "one time")
    if rule.until:
        bounds.append(f"{'through' if rule.until.whole_day else 'until'} {_stamp(rule.until, tz)}")
    if rule.excluded:
        bounds.append(f"except {_listed(_stamp(each, tz) for each in rule.excluded)}")
    return bounds


def _stamp(stamp: Stamp, tz: str) -> str:
    return _moment(cron.wall_time(tz, stamp.wall) if stamp.utc else stamp.wall, whole_day=stamp.whole_day)


def _moment(wall: int, *, whole_day: bool) -> str:
    return f"{units.to_datetime(wall):%Y-%m-%d}" + ("" if whole_day else f" {_time_of_day(wall % DAY)}")


def _time_of_day(time: int) -> str:
    return f"{units.to_datetime(time):{'%H:%M:%S' if time % MINUTE else '%H:%M'}}"


def _ordinal(number: int) -> str:
    """One below zero counts from the end."""
    if number < 0:
        return "last" if number == -1 else f"{_ordinal(-number)}-to-last"
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def _ordinals(numbers: Iterable[int]) -> str:
    return _listed(map(_ordinal, numbers))


def _joined(*phrases: str) -> str:
    return " ".join(filter(None, phrases))


def _runs(numbers: Sequence[int]) -> list[tuple[int, int]]:
    """The first and last of each stretch of consecutive numbers."""
    firsts = [each for each in numbers if each - 1 not in numbers]
    return list(zip(firsts, (each for each in numbers if each + 1 not in numbers), strict=True))


def _listed(items: Iterable[str], word: str = "and") -> str:
    *others, last = list(items) or [""]
    return f"{', '.join(others)} {word} {last}" if others else last
