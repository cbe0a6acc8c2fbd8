"""A time in words, such as "tomorrow 9am" or "5 July 2031 08:00 CEST": a time of day, a zone and a day.

Nothing is guessed. Text that may mean several times is refused, with each of them.
"""

import re
from datetime import datetime, time, timedelta, timezone, tzinfo
from typing import NamedTuple

from attrs import frozen

from ..errors import InvalidInput, shown
from . import zones
from .days import days_meant
from .typed import HALF_DAY, plain, time_of_day

# A number alone is an hour only where it cannot be a day of the month.
_TIME_OF_DAY = re.compile(
    r"(?<![^ ,@])(?:(?:12 )?(?:noon|midday|midnight)"
    r"|[0-9]{1,2}(?:[:.][0-9]{2}(?::[0-9]{2})?)? ?(?:[ap]\.?m\.?|o'?clock)"
    r"|[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
    r"|(?<=\bat )[0-9]{1,2}(?:\.[0-9]{2})?"
    r"|(?:(?<=today )|(?<=tomorrow )|(?<=tonight ))[0-9]{1,2}$"
    r"|^(?:[1-9]|1[0-2])$"
    r")(?![^ ,+z-])"
)
_FILLERS = ("at", "on", "the", "of", "@")
_DAY = timedelta(days=1)
_SMALL_HOURS = timedelta(hours=5)


class Reading(NamedTuple):
    moment: datetime  # with a zone
    whole_day: bool = False  # the text has no time of day, and `moment` is when its day starts


@frozen
class Phrase:
    """Typed text, and what it is read against."""

    text: str
    field: str
    tz: str
    now: datetime
    direction: int = 1  # which way "9:00" and "monday" point: 1 is ahead, and -1 back

    def read(self) -> Reading:
        text = plain(self.text).lower() if len(self.text) <= 100 else ""
        text = re.sub(r"(?<=[0-9])t(?=[0-9])", " ", text)
        text = re.sub(r"\b(utc|gmt) ?([+-]) ?", r"\1\2", text)
        found = _TIME_OF_DAY.search(text)
        clock = found[0] if found else ""
        rest = _TIME_OF_DAY.sub(" ", text, count=1)
        words = [word for word in rest.replace(",", " ").split() if word not in _FILLERS]
        label = next((word for word in words if self._is_zone(word, clock)), "")
        if label:
            words.remove(label)
        if not (words or clock):
            raise self._unreadable()
        zone = self._zone(label)
        walls = self._walls(words, clock, self.now.astimezone(zone).replace(tzinfo=None))
        if len(walls) > 1:
            readings = " or ".join(f"'{wall:%a %Y-%m-%d %H:%M}'" for wall in walls[:4])
            raise self._refusal(f"may mean {readings}. Give one of those.")
        if not clock:
            return Reading(walls[0].replace(tzinfo=zone), whole_day=True)
        if label in zones.ABBREVIATIONS or self._is_local(label):
            return Reading(self._in_season(walls[0], zone, label))
        return Reading(on_the_clocks(walls[0], zone, self.field))

    def _walls(self, words: list[str], clock: str, now: datetime) -> list[datetime]:
        """Each time on the zone's clocks that may be meant."""
        times, today = self._times(clock, words), now.date()
        if not words:
            start = datetime.combine(today, time())
            return [now + (start + each - now) * self.direction % _DAY * self.direction for each in times]
        days = days_meant(words, today, self.direction)
        walls = [datetime.combine(day, time()) + each for day in days for each in times]
        if not walls:
            raise self._unreadable()
        if clock and days[0] == today and not re.search("[0-9]", "".join(words)):
            # On a Monday afternoon, "monday 9am" can only be next week's.
            return [wall for wall in walls if (wall - now) * self.direction > timedelta()] or walls
        return walls

    def _times(self, clock: str, words: list[str]) -> list[timedelta]:
        tonight = "tonight" in words
        if not clock and not tonight:
            return [timedelta()]
        if (read := time_of_day(clock)) is None:
            raise self._unreadable()
        first = read.since_midnight
        if tonight and read.other is not None:  # the half of the day that is dark
            first = first % HALF_DAY + HALF_DAY * (first % HALF_DAY >= _SMALL_HOURS)
        if tonight:
            return [first] if first >= HALF_DAY else [first, first + _DAY]
        if words and read.has_half and not read.has_minutes and not first:
            return [first, _DAY]  # the midnight that starts the day, or the one that ends it
        return [first] if read.other is None or read.has_minutes else [first, read.other]

    def _is_zone(self, word: str, clock: str) -> bool:
        if word.startswith("-") and not re.fullmatch("-[0-9]{4}", word) and clock.count(":") < 2:
            return False  # "9:00-10:00" is a span
        if zones.offset_in(word) is not None:
            return bool(clock)
        is_name = re.fullmatch(r"[a-z]+/[a-z][\w/+-]+", word) is not None
        return is_name or word in zones.ABBREVIATIONS or word in zones.NICKNAMES or self._is_local(word)

    def _is_local(self, label: str) -> bool:
        """Whether it is an abbreviation of the schedule's own zone."""
        return label.isalpha() and label in _seasons(zones.zone(self.tz), self.now.year)

    def _zone(self, label: str) -> tzinfo:
        if not label or self._is_local(label):
            return zones.zone(self.tz)
        if (offset := zones.offset_in(label)) is not None:
            return timezone(offset)
        first, *others = zones.ABBREVIATIONS.get(label) or zones.NICKNAMES.get(label) or (label,)
        if others:
            names = " or ".join([first, *others])
            raise self._refusal(f"may be in {names}. Write one of those in place of {label.upper()}.")
        try:
            return zones.zone(first)
        except InvalidInput as error:
            raise InvalidInput(self.field, error.problem) from None

    def _in_season(self, wall: datetime, zone: tzinfo, label: str) -> datetime:
        """Out of its season, an abbreviation may stand for its own offset or for the zone's clocks."""
        for fold in (0, 1):
            if ((moment := wall.replace(tzinfo=zone, fold=fold)).tzname() or "").lower() == label:
                return moment
        if (offset := _seasons(zone, self.now.year).get(label)) is None:
            raise self._unreadable()
        raise self._refusal(
            f"may mean {wall.replace(tzinfo=timezone(offset)).isoformat()} or {moment.isoformat()}, since "
            f"{zone} is on {moment.tzname()} then. Give one of those."
        )

    def _unreadable(self) -> InvalidInput:
        return self._refusal(
            "is not a time. Use ISO 8601, as in '2031-07-05T08:00', a date with a four-digit year, as in "
            "'5 July 2031 8am', or text such as 'tomorrow 9am' or 'in 10m'."
        )

    def _refusal(self, problem: str) -> InvalidInput:
        return InvalidInput(self.field, f"{shown(self.text)} {problem}")


def _seasons(zone: tzinfo, year: int) -> dict[str, timedelta | None]:
    """The zone's abbreviations in winter and summer, with their offsets."""
    moments = (datetime(year, month, 15, tzinfo=zone) for month in (1, 7))
    return {(moment.tzname() or "").lower(): moment.utcoffset() for moment in moments}


def on_the_clocks(wall: datetime, zone: tzinfo, field: str) -> datetime:
    """The one moment at which the zone's clocks read `wall`."""
    first, second = (wall.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    before, after = (each.utcoffset() or timedelta() for each in (first, second))
    if before != after:
        raise InvalidInput(
            field,
            f"{wall.isoformat()} {'happens twice' if before > after else 'does not exist'} in {zone}, because the "
            f"clocks change then. Give an offset: {first.isoformat()} or {second.isoformat()}.",
        )
    return first
