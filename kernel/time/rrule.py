"""The text of an RFC 5545 recurrence rule, read into its parts. `recurrence.py` works out the times."""

import math
import re
from datetime import UTC, datetime
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from attrs import field, frozen

from ..errors import InvalidInput, shown, suggestion
from . import cron, units
from .units import DAY, HOUR, MINUTE, SECOND

MAX_LENGTH = 4000
MAX_COUNT = 1_000_000
MAX_YEARS = 50  # how far any search goes: to the next occurrence, or to the end of a COUNT
MAX_LISTED_TIMES = 8640  # in a day
WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")

_EXAMPLE = "'FREQ=WEEKLY;BYDAY=MO;BYHOUR=9'"
_RANGES = {  # a range that starts below zero counts back from the end, and has no zero
    "INTERVAL": (1, 10**9),
    "COUNT": (1, MAX_COUNT),
    "BYMONTH": (1, 12),
    "BYWEEKNO": (-53, 53),
    "BYYEARDAY": (-366, 366),
    "BYMONTHDAY": (-31, 31),
    "BYHOUR": (0, 23),
    "BYMINUTE": (0, 59),
    "BYSECOND": (0, 59),
    "BYSETPOS": (-366, 366),
}
_PARTS = ("FREQ", "UNTIL", "WKST", "BYDAY", *_RANGES)
_NOT_WITH = {
    "BYWEEKNO": ("MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY", "SECONDLY"),
    "BYYEARDAY": ("MONTHLY", "WEEKLY", "DAILY"),
    "BYMONTHDAY": ("WEEKLY",),
}
_LINE_START = re.compile(r"(?:^|[\s;]+)(DTSTART|DTEND|DURATION|RRULE|EXRULE|RDATE|EXDATE)(?=[:;=])", re.I)
_STAMP = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(?:T(\d\d):?(\d\d)(?::?(\d\d))?(Z)?)?", re.ASCII)


class Frequency(Enum):
    """Each with the length of its period, at the most."""

    SECONDLY = SECOND
    MINUTELY = MINUTE
    HOURLY = HOUR
    DAILY = DAY
    WEEKLY = 7 * DAY
    MONTHLY = 31 * DAY
    YEARLY = 366 * DAY


class Weekday(NamedTuple):
    day: int  # Monday is 0
    nth: int = 0  # in the month or year; 0 for each


class Days(NamedTuple):
    """The parts that pick dates. One that is empty leaves out nothing."""

    months: tuple[int, ...]
    weeks: tuple[int, ...]
    of_year: tuple[int, ...]
    of_month: tuple[int, ...]
    weekdays: tuple[Weekday, ...]
    week_start: int
    nth_in_month: bool  # and not in the year


class Stamp(NamedTuple):
    """A date or a time, as UNTIL, DTSTART and EXDATE give it."""

    wall: int
    whole_day: bool
    utc: bool

    def last_instant(self, tz: str) -> int:
        if self.utc:
            return self.wall
        if self.whole_day:
            return instant_of(tz, self.wall + DAY) - 1
        return instant_of(tz, self.wall)


class ClockPart(NamedTuple):
    """BYHOUR, BYMINUTE or BYSECOND."""

    values: tuple[int, ...]
    size: int
    base: int  # how many there are

    def of(self, wall: int) -> int:
        return wall // self.size % self.base


@frozen(cache_hash=True)
class Rule:
    text: str = field(eq=False)  # so the order of its parts does not make it another rule
    frequency: Frequency
    interval: int
    count: int | None
    until: Stamp | None
    days: Days
    clock: tuple[ClockPart, ClockPart, ClockPart]  # hours, minutes, seconds
    positions: tuple[int, ...]
    excluded: tuple[Stamp, ...]

    @property
    def unit(self) -> int:
        """A clock part of this size or more limits the rule's steps. A smaller one lists times within each."""
        return min(self.frequency.value, DAY)

    @property
    def follows_clock(self) -> bool:
        """Whether it is like a cron with `*` for its hour or minute."""
        stepped = any(part.size >= self.unit and not part.values for part in self.clock[:2])
        return stepped and self.unit * self.interval < DAY

    @property
    def implies_days(self) -> bool:
        """Whether its start says on which day of each period it fires."""
        days = self.days
        return self.frequency.value > DAY and not (days.of_year or days.of_month or days.weekdays)

    @property
    def needs_start(self) -> bool:
        return self.interval > 1 or self.count is not None or self.implies_days

    def counts_like(self, other: "Rule") -> bool:
        """Whether a start that was chosen for one suits the other, as after a change of its hour or its UNTIL."""
        ours, theirs = ((each.frequency, each.interval, each.count, each.days) for each in (self, other))
        any_time = self.unit == DAY and not self.count
        return (
            ours == theirs and self.positions == other.positions and (any_time or self.clock == other.clock)
        )

    def implied_time(self, start: int) -> int:
        """The hour, minute and second of a start on the wall clock, of those that the rule does not give."""
        missing = (part for part in self.clock if part.size < self.unit and not part.values)
        return sum(part.of(start) * part.size for part in missing)


class Pasted(NamedTuple):
    """A rule in its one spelling, with the zone and start that were given or that its DTSTART line held."""

    text: str
    tz: str
    start: datetime | None


def instant_of(tz: str, wall: int) -> int:
    """The first instant at which the clocks in `tz` have reached `wall`."""
    return cron.instants(tz, wall, follows_clock=False)[0]


def refusal(problem: str) -> InvalidInput:
    return InvalidInput("calendar", problem)


@lru_cache(maxsize=8192)
def read_pasted(text: str, tz: str) -> Pasted:
    """Takes a rule as calendars export it. A DTSTART's zone stands in for a `tz` of UTC."""
    lines = _lines(text)
    start = None
    for line in lines["DTSTART"]:
        own_zone, stamps = _stamps(line, "DTSTART")
        if own_zone and tz not in (own_zone, "UTC"):
            raise refusal(f"its DTSTART is in {own_zone}, and tz is {tz}. Give {own_zone} as tz too.")
        tz = own_zone or tz
        start = units.to_datetime(_start(stamps[0], tz))
    excluded = {
        _local_text(stamp, own_zone or tz, tz)
        for own_zone, stamps in (_stamps(line, "EXDATE") for line in lines["EXDATE"])
        for stamp in stamps
    }
    parts = re.sub(r"\s*([;=,])\s*", r"\1", lines["RRULE"][0].upper()).lstrip(":")
    spelled = ";".join(part.rstrip(",") for part in parts.split(";") if part)
    spelled += f" EXDATE:{','.join(sorted(excluded))}" if excluded else ""
    if len(spelled) > MAX_LENGTH:
        raise refusal("it has too many EXDATEs. Give the dates as skip_dates.")
    parse(spelled)
    return Pasted(spelled, tz, start)


def _lines(text: str) -> dict[str, list[str]]:
    """What follows the name of each line. A line may also end with a space, as in a form that has one line."""
    unfolded = re.sub(r"\r?\n[ \t](?![ \t]*(DT|RRULE|EX|RDATE|FREQ))", "", text.strip(), flags=re.I)
    named = re.sub(r"(?<![;:\s])\s+(?=FREQ=)", " RRULE:", unfolded.replace("\\n", "\n"), flags=re.I)
    bare, *rest = _LINE_START.split(named)
    lines: dict[str, list[str]] = {"DTSTART": [], "RRULE": [bare] if bare else [], "EXDATE": []}
    for name, line in zip(map(str.upper, rest[::2]), rest[1::2], strict=True):
        if name == "DTSTART" and line.startswith("="):
            raise refusal("DTSTART is not a part of a rule. Give it as start, or on a line of its own.")
        if name in ("RDATE", "EXRULE"):
            fix = "Add its times with any_of" if name == "RDATE" else "Use skip_dates, or narrow the rule"
            raise refusal(f"{name} is not supported. {fix}.")
        if name in lines:  # the others say how long an event lasts
            lines[name].append(line.strip())
    if len(lines["RRULE"]) > 1 or len(lines["DTSTART"]) > 1:
        raise refusal("it holds more than one rule or start. Give each rule as a calendar in any_of.")
    if not lines["RRULE"]:
        raise refusal(f"it has no rule. Give one such as {_EXAMPLE}.")
    return lines


def _stamps(line: str, name: str) -> tuple[str | None, list[Stamp]]:
    """The zone and the values of a line such as ";TZID=Europe/Berlin:20310106T090000"."""
    parameters, _, values = line.partition(":")
    named = re.search(r';TZID="?([^;"]+)', parameters, re.I)
    try:
        own_zone = units.zone_name(named[1]) if named else None
    except InvalidInput as error:
        raise refusal(f"in its {name}, {error.problem}") from None
    return own_zone, [_stamp(value.strip().upper(), name) for value in values.rstrip(";").split(",")]


def _stamp(text: str, name: str) -> Stamp:
    try:
        if found := _STAMP.fullmatch(text):
            year, month, day, hour, minute, second = (int(number or 0) for number in found.groups()[:6])
            moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
            return Stamp(units.to_micros(units.aware(moment, name)), not found[4], bool(found[7]))
    except ValueError:
        pass
    raise refusal(
        f"{name} has {shown(text)}, which is not a date or time from 1970 to 2999. "
        "Write it like 20311231, 20311231T170000 or, in UTC, 20311231T170000Z."
    )


def _start(stamp: Stamp, tz: str) -> int:
    if stamp.utc:
        return stamp.wall
    if cron.wall_time(tz, moment := instant_of(tz, stamp.wall)) != stamp.wall:
        raise refusal(
            f"its DTSTART does not exist in {tz}, because the clocks change then. Take another day."
        )
    return moment


def _local_text(stamp: Stamp, own_zone: str, tz: str) -> str:
    if stamp.whole_day:
        return f"{units.to_datetime(stamp.wall):%Y%m%d}"
    local = own_zone == tz and not stamp.utc
    wall = stamp.wall if local else cron.wall_time(tz, stamp.last_instant(own_zone))
    return f"{units.to_datetime(wall):%Y%m%dT%H%M%S}"


@lru_cache(maxsize=8192)
def parse(text: str) -> Rule:
    """Takes a rule as `read_pasted` spells it."""
    own, _, excluded = text.partition(" EXDATE:")
    parts = _parts(own)
    numbers = {name: _numbers(name, parts.get(name)) for name in _RANGES}
    frequency = Frequency[_one_of("FREQ", parts["FREQ"], tuple(Frequency.__members__))]
    rule = Rule(
        text=text,
        frequency=frequency,
        interval=max(numbers["INTERVAL"], default=1),
        count=max(numbers["COUNT"], default=None),
        until=_stamp(parts["UNTIL"], "UNTIL") if "UNTIL" in parts else None,
        days=Days(
            months=numbers["BYMONTH"],
            weeks=numbers["BYWEEKNO"],
            of_year=numbers["BYYEARDAY"],
            of_month=numbers["BYMONTHDAY"],
            weekdays=_weekdays(parts["BYDAY"]) if "BYDAY" in parts else (),
            week_start=WEEKDAYS.index(_one_of("WKST", parts.get("WKST", "MO"), WEEKDAYS)),
            nth_in_month=frequency is Frequency.MONTHLY or "BYMONTH" in parts,
        ),
        clock=(
            ClockPart(numbers["BYHOUR"], HOUR, 24),
            ClockPart(numbers["BYMINUTE"], MINUTE, 60),
            ClockPart(numbers["BYSECOND"], SECOND, 60),
        ),
        positions=numbers["BYSETPOS"],
        excluded=tuple(_stamp(each, "EXDATE") for each in excluded.split(",") if each),
    )
    _check_combination(rule, parts)
    _check_size(rule)
    return rule


def _parts(text: str) -> dict[str, str]:
    parts: dict[str, str] = {}
    for part in text.split(";"):
        name, equals, value = part.partition("=")
        if not equals:
            raise refusal(f"{shown(part)} is not a part of an RFC 5545 rule. Write one like {_EXAMPLE}.")
        if name in parts:
            raise refusal(f"{name} is given twice. Keep one, with commas between its values.")
        parts[_one_of("a part's name", name, _PARTS)] = value
    if "FREQ" not in parts:
        raise refusal(f"it has no FREQ. Start with one, as in {_EXAMPLE}.")
    return parts


def _one_of(what: str, word: str, choices: tuple[str, ...]) -> str:
    if word not in choices:
        raise refusal(f"{what} is {shown(word)}, not one of {', '.join(choices)}.{suggestion(word, choices)}")
    return word


def _numbers(name: str, text: str | None) -> tuple[int, ...]:
    """In the order in which they come in time: those that count back are last."""
    if text is None:
        return ()
    least, most = _RANGES[name]
    items = text.split(",") if name.startswith("BY") else [text]
    for item in items:
        if (
            not re.fullmatch(r"[+-]?[0-9]{1,12}", item)
            or not least <= int(item) <= most
            or least < int(item) == 0
        ):
            back = f", or -1 to {least} from the end" if least < 0 else ""
            form = "whole numbers, with commas between," if name.startswith("BY") else "a whole number"
            raise refusal(
                f"{name} has {shown(item)}. Use {form} from {1 if back else least} to {most:,}{back}."
            )
    return tuple(sorted(set(map(int, items)), key=lambda number: (number < 0, number)))


def _weekdays(text: str) -> tuple[Weekday, ...]:
    days = set()
    for item in text.split(","):
        found = re.fullmatch(rf"([+-]?0?[1-9][0-9]?)?({'|'.join(WEEKDAYS)})", item)
        if not found:
            raise refusal(
                f"BYDAY has {shown(item)}. List days from {','.join(WEEKDAYS)}, with a number for one of a "
                "month or year: 2TU is the second Tuesday, and -1FR the last Friday."
            )
        days.add(Weekday(WEEKDAYS.index(found[2]), int(found[1] or 0)))
    return tuple(sorted(days, key=lambda each: (each.nth < 0, each.nth, each.day)))


def _check_combination(rule: Rule, parts: dict[str, str]) -> None:
    for name, frequencies in _NOT_WITH.items():
        if name in parts and rule.frequency.name in frequencies:
            raise refusal(f"{name} does not go with FREQ={rule.frequency.name}. Use FREQ=YEARLY.")
    if rule.count and rule.until:
        raise refusal("it has both COUNT and UNTIL. Keep one, and give the other as until or max_iterations.")
    if rule.positions and sum(name.startswith("BY") for name in parts) == 1:
        raise refusal("BYSETPOS has nothing to pick from. Add a part such as BYDAY=MO,TU,WE,TH,FR.")
    if nth := max((abs(each.nth) for each in rule.days.weekdays), default=0):
        if rule.frequency not in (Frequency.MONTHLY, Frequency.YEARLY) or rule.days.weeks:
            raise refusal(
                "a number in BYDAY goes with FREQ=MONTHLY, or FREQ=YEARLY without BYWEEKNO. "
                "For every second week, use FREQ=WEEKLY;INTERVAL=2."
            )
        period, most = ("month", 5) if rule.days.nth_in_month else ("year", 53)
        if nth > most:
            raise refusal(f"BYDAY counts to {nth}, and a {period} has at most {most} of each day. Use less.")


def _check_size(rule: Rule) -> None:
    if rule.interval * rule.frequency.value > MAX_YEARS * Frequency.YEARLY.value:
        raise refusal(f"INTERVAL={rule.interval} is too long. Keep it within {MAX_YEARS} years.")
    if any(part.values for part in rule.clock):  # its times are then kept as a list
        sizes = (len(part.values) or (part.base if part.size >= rule.unit else 1) for part in rule.clock)
        stepped = rule.frequency is Frequency.SECONDLY and not rule.clock[2].values
        if math.prod(sizes) / (rule.interval if stepped else 1) > MAX_LISTED_TIMES:
            raise refusal(
                f"it lists more than {MAX_LISTED_TIMES:,} times a day. Use an interval with active_hours."
            )
