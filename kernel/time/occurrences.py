"""What a schedule's options do to its trigger's timetable: active hours, skipped dates, an end and stagger."""

from functools import lru_cache
from hashlib import blake2b

from attrs import frozen

from . import cron
from .hours import Hours
from .rrule import MAX_YEARS, instant_of
from .skipping import SkippedDates
from .timetables import MAX_COUNT, Span, Timetable
from .units import DAY

_MOST_DAYS_SEARCHED = 800  # a cron that has missed its active hours for two years always will
_LONGEST_SEARCH = MAX_YEARS * 366 * DAY


@frozen
class Narrowed:
    """A timetable less what is outside the active hours, on a date that is skipped in `tz`, or past `until`.

    An interval starts again when the hours begin, so with hours its anchor sets only its first time.
    Skipped dates leave its other times as they would have been.
    """

    inner: Timetable
    hours: Hours | None
    until: int | None
    skipped: SkippedDates | None
    tz: str

    @property
    def once(self) -> bool:
        return self.inner.once

    @property
    def period(self) -> int:
        return self.inner.period

    def first(self, now: int, anchor: int | None) -> int | None:
        return self._allowed(self.inner.first(now, anchor), self._grid(anchor))

    def after(self, due: int, anchor: int | None) -> int | None:
        grid = self._grid(anchor)
        return self._allowed(self.inner.after(due, grid), grid)

    def resume(self, now: int, known: int, anchor: int | None) -> int | None:
        grid = self._grid(anchor)
        return self._allowed(self.inner.resume(now, known, grid), grid)

    def span(self, first: int, end: int, anchor: int | None) -> Span:
        """Takes each stretch of open hours in one step, so the work does not depend on the period."""
        end = end if self.until is None else max(min(end, self.until), first)
        count, grid = 0, self._grid(anchor)
        while True:
            part = self.inner.span(first, max(self._same_until(first, end), first), grid)
            count, following = count + part.size, self._allowed(part.following, grid)
            if following is None or following > end or count >= MAX_COUNT:
                return Span(part.last, count, following)
            first = following

    def _grid(self, anchor: int | None) -> int | None:
        return None if self.hours and self.inner.period else anchor

    def _same_until(self, moment: int, end: int) -> int:
        """For a `moment` in the active hours: a time, up to `end`, until which all are allowed or all skipped."""
        if self.hours is not None:
            end = min(end, self.hours.open_until(moment) - 1)
        if self.skipped is not None:
            end = min(end, max(moment, _end_of_day(self.tz, self._day(moment))))
        return end

    def _day(self, moment: int) -> int:
        return cron.wall_time(self.tz, moment) // DAY

    def _allowed(self, moment: int | None, grid: int | None) -> int | None:
        """`moment`, or the first occurrence after it that is not left out; None if that is past `until`."""
        if moment is None:
            return None
        misses, end = (
            0,
            moment + _LONGEST_SEARCH if self.until is None else min(moment + _LONGEST_SEARCH, self.until),
        )
        while moment is not None and moment <= end and misses < _MOST_DAYS_SEARCHED:
            if self.hours is not None and not self.hours.include(moment):
                opening, misses = self.hours.next_opening(moment), misses + 1
                moment = opening if self.inner.period else self.inner.resume(opening - 1, opening, grid)
            elif self.skipped is not None and self._day(moment) in self.skipped:
                moment, misses = self.inner.resume(self._same_until(moment, end), moment, grid), 0
            else:
                return moment
        return None


@lru_cache(maxsize=4096)
def _end_of_day(tz: str, day: int) -> int:
    return instant_of(tz, (day + 1) * DAY) - 1


def missed(timetable: Timetable, first: int, end: int, anchor: int | None) -> Span:
    """The occurrences from the one at `first` to `end`, counted up to MAX_COUNT. The work is bounded for any gap."""
    span = timetable.span(first, end, anchor)
    if span.size < MAX_COUNT:
        return span
    while span.following is not None and span.following <= end:
        span = timetable.span(_shortly_before(timetable, span.following, end, anchor), end, anchor)
    return Span(span.last, MAX_COUNT, span.following)


def _shortly_before(timetable: Timetable, known: int, end: int, anchor: int | None) -> int:
    """An occurrence from `known` on that has few days of others between it and `end`."""
    back = 2 * DAY
    while end - back > known:
        found = timetable.resume(end - back, known, anchor)
        if found is not None and found <= end:
            return found
        back *= 2
    return known


def staggered(series_id: str, due: int, window: int) -> int:
    """A time in the `window` after `due` that is the same whenever and wherever it is worked out."""
    digest = blake2b(f"{series_id} {due}".encode(), digest_size=8).digest()
    return due + int.from_bytes(digest) % window
