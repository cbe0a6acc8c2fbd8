"""Active hours: the part of each day in which a series may run."""

import re
from datetime import timedelta
from typing import NamedTuple

from ..errors import InvalidInput, shown
from . import cron
from .typed import TimeOfDay, plain, time_of_day
from .units import DAY, MINUTE

_QUARTER_HOUR = 15 * MINUTE  # every zone changes its clocks on one
_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)
_SPAN = re.compile(r"(?:from |between )?(.+?)(?: ?- ?| ?\.\. ?| (?:to|until|till|and) )(.+)")


class Hours(NamedTuple):
    """Minutes since midnight on the clocks of `tz`. An end before the start means overnight."""

    start: int
    end: int
    tz: str = "UTC"

    def __str__(self) -> str:
        return "-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in (self.start, self.end))

    @property
    def length(self) -> int:
        return ((self.end - self.start) % 1440 or 1440) * MINUTE

    def include(self, moment: int) -> bool:
        return self.include_time_of_day(cron.wall_time(self.tz, moment))

    def include_time_of_day(self, wall: int) -> bool:
        return (wall - self.start * MINUTE) % DAY < self.length

    def next_opening(self, moment: int) -> int:
        hour, minute = divmod(self.start, 60)
        opening = cron.next_after(f"{minute} {hour} * * *", self.tz, moment)
        assert opening is not None
        return opening

    def open_until(self, moment: int) -> int:
        """For a `moment` inside the hours: when they close, or an earlier time if the clocks change first."""
        wall = cron.wall_time(self.tz, moment)
        left = self.length - (wall - self.start * MINUTE) % DAY
        if cron.wall_time(self.tz, moment + left - 1) == wall + left - 1:
            return moment + left
        return moment + min(left, _QUARTER_HOUR - moment % _QUARTER_HOUR)


def read_hours(text: object, tz: str = "UTC") -> Hours:
    """Text such as "09:00-17:00", "9am-5pm" or "from 22:00 to 06:00"."""
    found = _SPAN.fullmatch(plain(text[:50]).lower()) if isinstance(text, str) else None
    start, end = (time_of_day(found[1]), time_of_day(found[2])) if found else (None, None)
    spans = [Hours(*span, tz) for span in _spans(start, end)] if start and end else []
    if len(spans) == 1:
        return spans[0]
    if spans:
        readings = " or ".join(f"'{span}'" for span in spans)
        raise InvalidInput(
            "active_hours", f"{shown(text)} may mean {readings}. Use 24-hour times, or am and pm."
        )
    raise InvalidInput(
        "active_hours",
        f"{shown(text)} is not a span of the day. Use 24-hour times, as in '09:00-17:00' or '22:00-06:00', "
        "or '9am-5pm'. Their zone is tz.",
    )


def _spans(start: TimeOfDay, end: TimeOfDay) -> list[tuple[int, int]]:
    """Each start and end that may be meant, in minutes."""
    first, last = start.since_midnight, end.since_midnight
    spans = [(first, last)]
    if start.has_half and end.other is not None:
        spans.append((first, end.other))
    elif end.has_half and start.other is not None:
        spans.append((start.other, last))
    if len(spans) > 1:  # "9-5pm" does not start in the evening
        spans = [span for span in spans if span[0] < (span[1] or _DAY)] or spans
    elif first > last and end.other is not None and end.other > first:
        spans.append((first, end.other))  # "9-5" may or may not be overnight
    return [
        (begins // _MINUTE, ends // _MINUTE)
        for begins, ends in spans
        if begins < _DAY and begins != ends and not (begins % _MINUTE or ends % _MINUTE)
    ]
