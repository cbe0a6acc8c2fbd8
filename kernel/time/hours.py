"""Active hours: the part of each day in which a series may run."""

import re
from typing import NamedTuple

from ..errors import InvalidInput, shown
from . import cron
from .units import DAY, MINUTE

_QUARTER_HOUR = 15 * MINUTE  # every zone changes its clocks on one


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
    clock = r"\s*([0-9]{1,2})(?::([0-5][0-9]))?\s*"
    if isinstance(text, str) and (found := re.fullmatch(f"{clock}[-–]{clock}", text[:50])):
        start, end = (int(found[i]) * 60 + int(found[i + 1] or 0) for i in (1, 3))
        guessable = start < end or (found[2] and found[4])  # "9-5" may or may not mean overnight
        if start < 1440 and end <= 1440 and start != end and guessable:
            return Hours(start, end, tz)
    raise InvalidInput(
        "active_hours",
        f"{shown(text)} is not a span of the day. Use 24-hour times: '09:00-17:00' or '22:00-06:00'.",
    )
