"""What a schedule's options do to its trigger's timetable: active hours, an end, stagger, and what was missed."""

from hashlib import blake2b

from attrs import frozen

from .hours import Hours
from .timetables import MAX_COUNT, Span, Timetable
from .units import DAY

_MOST_DAYS_SEARCHED = 800  # a cron that has missed its active hours for two years always will


@frozen
class Narrowed:
    """A timetable less what is outside the active hours or past `until`.

    An interval starts again when the hours begin, so with hours its anchor sets only its first time.
    """

    inner: Timetable
    hours: Hours | None
    until: int | None

    @property
    def once(self) -> bool:
        return self.inner.once

    @property
    def period(self) -> int:
        return self.inner.period

    def first(self, now: int, anchor: int | None) -> int | None:
        return self._allowed(self.inner.first(now, anchor))

    def after(self, due: int, anchor: int | None) -> int | None:
        return self._allowed(self.inner.after(due, None if self.hours else anchor))

    def resume(self, now: int, known: int, anchor: int | None) -> int | None:
        return self._allowed(self.inner.resume(now, known, None if self.hours else anchor))

    def span(self, first: int, end: int, anchor: int | None) -> Span:
        """Takes each stretch of open hours in one step, so the work does not depend on the period."""
        end = end if self.until is None else max(min(end, self.until), first)
        count = 0
        while True:
            stop = end if self.hours is None else min(end, self.hours.open_until(first) - 1)
            part = self.inner.span(first, max(stop, first), None if self.hours else anchor)
            count, following = count + part.size, self._allowed(part.following)
            if following is None or following > end or count >= MAX_COUNT:
                return Span(part.last, count, following)
            first = following

    def _allowed(self, moment: int | None) -> int | None:
        """`moment`, or the first occurrence after it that is in the active hours; None if that is past `until`."""
        for _ in range(_MOST_DAYS_SEARCHED):
            if moment is None or (self.until is not None and moment > self.until):
                break
            if self.hours is None or self.hours.include(moment):
                return moment
            opening = self.hours.next_opening(moment)
            moment = self.inner.resume(opening - 1, opening, None) if not self.inner.period else opening
        return None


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
