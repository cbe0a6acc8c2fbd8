"""The times of a recurrence rule.

dateutil says which dates of one year match, and no more. Left to itself it walks from a rule's start, and for a
rule that never fires it walks to the year 9999. Intervals are arithmetic here, so no cost grows with a rule's age.

As for crons, a day's times are one sorted table on the wall clock, and `cron.instants` treats the clock changes.
Tables are shared by all starts that are in step, since the time of day that a start implies only shifts them.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from functools import lru_cache
from itertools import accumulate, groupby, islice, product
from typing import NamedTuple

from attrs import evolve, frozen

from . import cron
from .rrule import MAX_YEARS, Days, Frequency, Rule, Weekday, instant_of, refusal
from .skipping import SkippedDates, date_of, day_of
from .units import DAY, EPOCH, MINUTE, SECOND

Times = Sequence[int]  # in order, since midnight

_LAST_YEAR = date.max.year - 2
_NO_END = 2**62


@frozen(cache_hash=True)
class Grid:
    """A rule with what it takes from a start, apart from the time of day."""

    rule: Rule
    days: Days
    phase: int  # the number of each period in which it fires, modulo the interval
    skipped: SkippedDates | None  # what BYSETPOS does not pick


class Year(NamedTuple):
    days: Sequence[int]  # those on which it fires, counted from 1970
    times: Sequence[Times]  # of each
    earlier: Sequence[int]  # how many times the year has before each, and at last in all


@lru_cache(maxsize=4096)
def _matching_days(days: Days, year: int) -> Sequence[int]:
    from dateutil import rrule

    plain = [rrule.weekday(each.day) for each in days.weekdays if not each.nth]
    numbered = [rrule.weekday(each.day, each.nth) for each in days.weekdays if each.nth]
    found: set[datetime] = set()
    # Given both kinds at once, dateutil keeps only the days that are both.
    for weekdays in [kind for kind in (plain, numbered) if kind] or [list(rrule.weekdays)]:
        found.update(
            rrule.rrule(
                rrule.YEARLY,
                datetime(year, 1, 1),
                interval=date.max.year,  # so it stops after this year, even if it finds nothing
                bymonth=days.months or (range(1, 13) if days.nth_in_month else None),
                byyearday=days.of_year or None,
                bymonthday=days.of_month or None,
                byweekday=weekdays,
            )
        )
    return array("l", (day for day in sorted(map(day_of, found)) if not days.weeks or _in_weeks(days, day)))


def _in_weeks(days: Days, day: int) -> bool:
    """A week belongs to the year that has its fourth day. dateutil misnumbers some that lie in two years."""
    fourth = date_of(day + 3 - (date_of(day).weekday() - days.week_start) % 7)
    before, after = fourth - date(fourth.year, 1, 1), date(fourth.year, 12, 31) - fourth
    return before.days // 7 + 1 in days.weeks or -(after.days // 7) - 1 in days.weeks


def _period(rule: Rule, wall: int) -> int:
    """The number of the year, month, week, day, hour, minute or second that `wall` is in."""
    if rule.frequency is Frequency.WEEKLY:
        return (wall // DAY + EPOCH.weekday() - rule.days.week_start) // 7
    if rule.frequency.value <= DAY:
        return wall // rule.unit
    day = date_of(wall // DAY)
    return day.year if rule.frequency is Frequency.YEARLY else day.year * 12 + day.month


def _picked(positions: tuple[int, ...], size: int) -> list[int]:
    """The indexes that BYSETPOS picks from a set of that size."""
    return sorted({each - 1 if each > 0 else size + each for each in positions if abs(each) <= size})


@lru_cache(maxsize=2048)
def _times(rule: Rule, first_step: int) -> Times:
    """A day's times, if the rule's first step in it is that long after midnight."""
    steps: Times = range(first_step, DAY, rule.unit * rule.interval)
    for part in rule.clock:
        if part.values and part.size >= rule.unit:
            steps = [step for step in steps if part.of(step) in part.values]
    listed = (
        [value * part.size for value in part.values or [0]] for part in rule.clock if part.size < rule.unit
    )
    within = list(map(sum, product(*listed)))
    if rule.positions and rule.frequency.value <= DAY:
        within = [within[index] for index in _picked(rule.positions, len(within))]
    if within == [0] and isinstance(steps, range):
        return steps
    return array("q", (step + time for step in steps for time in within))


def _stepped_days(grid: Grid, year: int) -> Iterator[tuple[int, Times]]:
    """For a rule that is daily or finer."""
    rule = grid.rule
    unit = rule.unit
    for day in _matching_days(grid.days, year):
        if (first_step := (grid.phase * unit - day * DAY) % (rule.interval * unit)) < DAY:
            yield day, _times(rule, first_step)


def _days_in_periods(grid: Grid, year: int) -> Iterator[tuple[int, Times]]:
    """For a rule that is weekly or coarser. It may yield days of the years on either side."""
    rule, times = grid.rule, _times(grid.rule, 0)
    days = list(_matching_days(grid.days, year))
    if rule.positions and rule.frequency is Frequency.WEEKLY:  # a week may lie in two years
        days = [*_matching_days(grid.days, year - 1)[-6:], *days, *_matching_days(grid.days, year + 1)[:6]]
    for period, its_days in groupby(days, lambda day: _period(rule, day * DAY)):
        if period % rule.interval != grid.phase:
            continue
        if not rule.positions:
            yield from ((day, times) for day in its_days)
            continue
        choices = [day for day in its_days if grid.skipped is None or day not in grid.skipped]
        picks = _picked(rule.positions, len(choices) * len(times))
        for place, indexes in groupby(picks, lambda index: index // len(times)):
            yield choices[place], array("q", (times[index % len(times)] for index in indexes))


@lru_cache(maxsize=4096)
def _year(grid: Grid, year: int) -> Year:
    find = _stepped_days if grid.rule.frequency.value <= DAY else _days_in_periods
    own = range(day_of(date(year, 1, 1)), day_of(date(year + 1, 1, 1)))
    found = {day: times for day, times in find(grid, year) if times and day in own}
    tables = tuple(found.values())
    return Year(array("l", found), tables, array("l", accumulate(map(len, tables), initial=0)))


@lru_cache(maxsize=8192)
def _minute(tz: str, wall: int, follows_clock: bool) -> tuple[tuple[int, ...], bool]:
    """When a minute on the wall clock starts, and whether it exists."""
    moments = cron.instants(tz, wall, follows_clock=follows_clock)
    return moments, bool(moments) and cron.wall_time(tz, moments[0]) == wall


def _instants(tz: str, wall: int, follows_clock: bool) -> list[int]:
    moments, exists = _minute(tz, wall - wall % MINUTE, follows_clock)
    return [moment + wall % MINUTE * exists for moment in moments]


@lru_cache(maxsize=512)
def _changing_day(grid: Grid, tz: str, shift: int, day: int) -> Times:
    year, follows_clock = _year(grid, date_of(day).year), grid.rule.follows_clock
    index = bisect_left(year.days, day)
    walls = (day * DAY + shift + time for time in year.times[index])
    moments = {moment for wall in walls for moment in _instants(tz, wall, follows_clock)}
    if day + 1 in year.days and shift + year.times[index + 1][0] == 0:
        moments.discard(
            instant_of(tz, (day + 1) * DAY)
        )  # a gap that ends at midnight must not count it twice
    return array("q", sorted(moments))


@lru_cache(maxsize=4096)
def _changing_days(tz: str, year: int) -> list[int]:
    """The days of a year on which the clocks change, and perhaps of the next few."""
    first = day_of(date(year, 1, 1)) - 1
    offsets = {day: cron.wall_time(tz, day * DAY) - day * DAY for day in range(first, first + 378, 7)}
    weeks = [day for day, offset in offsets.items() if offsets.get(day + 7, offset) != offset]
    near = {day for week in weeks for day in range(week - 1, week + 8)}
    return [day for day in near if cron.steady_midnight(tz, day) is None]


@frozen
class Recurrence:
    """The instants at which a rule fires in a zone, from one start."""

    grid: Grid
    tz: str
    shift: int  # the time of day that the start implies, which is added to the grid's times
    start: int
    end: int = _NO_END
    excluded: tuple[range, ...] = ()

    def next_after(self, moment: int) -> int | None:
        moment = max(moment, self.start - 1)
        return cron.next_in(self._tables(moment), moment)

    def span(self, first: int, end: int, most: int) -> tuple[int, int, int | None]:
        return cron.span_in(self._tables(first), first, end, most)

    def days(self, first: int) -> Iterator[tuple[int, Times]]:
        """Each day of the grid from `first` on, with its times. It ignores the start and the end."""
        for number in _years_from(first):
            days, times, _ = _year(self.grid, number)
            for index in range(bisect_left(days, first), len(days)):
                yield days[index], times[index]

    def _tables(self, after: int) -> cron.Tables:
        """The instants from the day before `after` to the end. An EXDATE splits its day's table in two."""
        for day, listed in self.days(after // DAY - 1):
            base, times = self._table(day, listed)
            for gap in self.excluded:
                if times and gap.start <= base + times[-1] and gap.stop > base + times[0]:
                    yield base, times[: bisect_left(times, min(gap.start, self.end + 1) - base)]
                    times = times[bisect_left(times, gap.stop - base) :]
            if times and base + times[-1] > self.end:
                yield base, times[: bisect_right(times, self.end - base)]
                return
            yield base, times

    def _table(self, day: int, times: Times) -> tuple[int, Times]:
        midnight = cron.steady_midnight(self.tz, day)
        if midnight is None:
            return 0, _changing_day(self.grid, self.tz, self.shift, day)
        return midnight + self.shift, times

    def nth(self, count: int) -> int:
        """The instant at which a COUNT runs out. It takes a step for each year, and not for each occurrence."""
        first = cron.wall_time(self.tz, self.start) // DAY
        for day, listed in islice(self.days(first), 1):  # counting starts with the whole of its first day
            base, times = self._table(day, listed)
            count += bisect_left(times, self.start - base)
        for number in _years_from(first):
            year = _year(self.grid, number)
            earlier = self._corrected(year, number)
            count += earlier[bisect_left(year.days, first)]
            if count <= earlier[-1]:
                index = bisect_left(earlier, count) - 1
                base, times = self._table(year.days[index], year.times[index])
                return base + times[count - earlier[index] - 1]
            count -= earlier[-1]
        return self.start + MAX_YEARS * Frequency.YEARLY.value

    def _corrected(self, year: Year, number: int) -> Sequence[int]:
        """`Year.earlier`, with the times that clock changes add or take away."""
        earlier = year.earlier
        if earlier[-1] == len(year.days) and not self.grid.rule.follows_clock:  # one fixed time a day
            return earlier
        for day in _changing_days(self.tz, number):
            if (index := bisect_left(year.days, day)) < len(year.days) and year.days[index] == day:
                if gain := len(self._table(day, year.times[index])[1]) - len(year.times[index]):
                    earlier = [*earlier[: index + 1], *(each + gain for each in earlier[index + 1 :])]
        return earlier


def _years_from(day: int) -> range:
    first = date_of(day).year
    return range(first, min(first + MAX_YEARS + 1, _LAST_YEAR) + 1)


def _days_from(rule: Rule, start: date) -> Days:
    """The rule's days, with those that it leaves to its start."""
    days = rule.days
    if not rule.implies_days:
        return days
    if rule.frequency is Frequency.WEEKLY or days.weeks:
        return days._replace(weekdays=(Weekday(start.weekday()),))
    months = days.months or ((start.month,) if rule.frequency is Frequency.YEARLY else ())
    return days._replace(months=months, of_month=(start.day,))


@lru_cache(maxsize=4096)
def _grid(rule: Rule, days: Days, phase: int, skipped: SkippedDates | None) -> Grid:
    """One object for equal grids, so that the caches find it without comparing."""
    return Grid(rule, days, phase, skipped)


@lru_cache(maxsize=1024)
def _excluded(rule: Rule, tz: str) -> tuple[range, ...]:
    spans = (range(instant_of(tz, each.wall), each.last_instant(tz) + 1) for each in rule.excluded)
    return tuple(sorted(spans, key=lambda span: span.start))


@lru_cache(maxsize=32768)
def recurrence(rule: Rule, tz: str, start: int | None, skipped: SkippedDates | None) -> Recurrence:
    """With no `start` it is as if it had started at midnight on the first day of 1970."""
    wall = 0 if start is None else cron.wall_time(tz, start)
    grid = _grid(rule, _days_from(rule, date_of(wall // DAY)), _period(rule, wall) % rule.interval, skipped)
    shift, first = rule.implied_time(wall), start - start % SECOND if start else 0
    if rule.count:
        end = Recurrence(grid, tz, shift, first).nth(rule.count)
    else:
        end = rule.until.last_instant(tz) if rule.until else _NO_END
    return Recurrence(grid, tz, shift, first, end, _excluded(rule, tz))


@lru_cache(maxsize=1024)
def endless(rule: Rule, interval: int) -> Rule:
    """The rule with that interval, and without its end or its exceptions."""
    return evolve(rule, interval=interval, count=None, until=None, excluded=())


def check_fires(rule: Rule, tz: str, start: int | None) -> None:
    """Raises if it has no time, whatever its end. With no `start`, one will be chosen that the interval suits."""

    def fires(rule: Rule) -> bool:
        return recurrence(rule, tz, start, None).next_after(0) is not None

    if fires(endless(rule, 1 if start is None else rule.interval)):
        return
    if fires(endless(rule, 1)):
        why = f"counted from its start, INTERVAL={rule.interval} never meets its other parts. Move the start"
    elif rule.positions and fires(evolve(endless(rule, 1), positions=())):
        why = "no period has as many times as BYSETPOS counts. Use a smaller one, or -1 for the last"
    else:
        taken = ", with the day that it takes from its start" if rule.implies_days else ""
        why = f"no date and time fits all of its parts{taken}. Change one, or use BYMONTHDAY=-1 for a month's last day"
    raise refusal(f"it can never fire: {why}.")
