"""Instants, durations and zones, from whatever a caller gives. Inside wakeful the first two are whole microseconds.

Text is read by `durations`, `phrases` and `zones`.
"""

import re
from datetime import UTC, date, datetime, time, timedelta

from ..errors import InvalidInput, shown
from .durations import read_duration
from .phrases import Phrase, Reading, on_the_clocks
from .zones import zone as zone
from .zones import zone_name as zone_name

Duration = float | timedelta | str

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_TICK = timedelta(microseconds=1)
_LONGEST = 36_500 * DAY
_DELAY = re.compile(r"(?:in |\+|now ?\+)(?P<ahead>.*)|(?P<later>.*) from now|(?P<back>.*) ago|now", re.DOTALL)
_FAR_APART = datetime(2100, 1, 10, tzinfo=UTC), datetime(2110, 10, 20, 12, tzinfo=UTC)


def to_micros(moment: datetime) -> int:
    return (moment - EPOCH) // _TICK


def to_datetime(micros: int) -> datetime:
    return EPOCH + _TICK * micros


def maybe_datetime(micros: int | None) -> datetime | None:
    return None if micros is None else EPOCH + _TICK * micros


def to_timedelta(micros: int) -> timedelta:
    return _TICK * micros


def duration(value: object, field: str, *, least: int = 0) -> int:
    """Seconds, a `timedelta` or text such as "1h30m", in microseconds."""
    if isinstance(value, timedelta):
        micros: float = value // _TICK
    elif isinstance(value, str):
        micros = read_duration(value, field)
    elif isinstance(value, int | float) and not isinstance(value, bool) and value == value:
        micros = value * SECOND
    else:
        raise InvalidInput(field, f"{shown(value)} is not a duration. Use seconds, or text such as '15m'.")
    if micros < least:
        floor = f"at least {duration_text(least)}" if least else "zero or more"
        raise InvalidInput(field, f"{shown(value)} is too short. Use a duration of {floor}, such as '15m'.")
    if micros > _LONGEST:
        raise InvalidInput(field, f"{shown(value)} is too long. Use 100 years or less.")
    return round(micros)


def duration_text(micros: int) -> str:
    """The short exact text of a duration, which `duration` reads back."""
    text = ""
    for name, size in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        count, micros = divmod(micros, size)
        text += f"{count}{name}" if count else ""
    if micros or not text:
        text += f"{micros / SECOND:f}".rstrip("0").rstrip(".") + "s"
    return text


def aware(value: object, field: str) -> datetime:
    """A datetime with an offset, as UTC."""
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise InvalidInput(
            field,
            f"{shown(value)} is not a datetime with a zone. Use datetime(..., tzinfo=ZoneInfo('UTC')).",
        )
    if not 1970 <= value.year < 3000:
        raise InvalidInput(field, f"the year {value.year} is out of range. Use 1970 to 2999.")
    return value.astimezone(UTC)


def instant(value: object, field: str, tz: str, now: datetime) -> datetime:
    """A time as people give it, read in `tz` if it names no zone. A day alone means its start."""
    return aware(_read(value, field, tz, now).moment, field)


def last_instant(value: object, field: str, tz: str, now: datetime) -> datetime:
    """As `instant`, but a day alone means its last second."""
    return _end(_read(value, field, tz, now), field, timedelta(seconds=1))


def past_span(start: object, end: object, tz: str, now: datetime) -> tuple[datetime, datetime]:
    """Two times gone by, so "monday" is the last one. A day alone is included whole, or up to `now`."""
    first, last = _read(start, "from", tz, now, -1), _read(end, "to", tz, now, -1)
    until = _end(last, "to", _TICK)
    return aware(first.moment, "from"), min(until, now) if last.moment <= now else until


def _end(reading: Reading, field: str, step: timedelta) -> datetime:
    moment = aware(reading.moment, field)
    return aware(reading.moment + timedelta(days=1), field) - step if reading.whole_day else moment


def moves(value: object, tz: str) -> bool:
    """For a value that `instant` has read: whether it would mean something else at another time."""
    try:
        return len({instant(value, "time", tz, now) for now in _FAR_APART}) > 1
    except InvalidInput:
        return True


def is_delay(text: str) -> bool:
    """Whether it counts from the moment that it is read, as "in 10m" does and "tomorrow 9am" does not."""
    try:
        return _delay(text, "time") is not None
    except InvalidInput:
        return False


def _read(value: object, field: str, tz: str, now: datetime, direction: int = 1) -> Reading:
    if isinstance(value, str | time):
        text = str(value).strip()
        if (delay := _delay(text, field)) is not None:
            return Reading(now + delay)
        if (value := _iso(text)) is None:
            return Phrase(text, field, tz, now, direction).read()
    if isinstance(value, datetime):
        return Reading(value if value.tzinfo else on_the_clocks(value, zone(tz), field))
    if isinstance(value, date):
        return Reading(datetime.combine(value, time(), zone(tz)), whole_day=True)
    raise InvalidInput(
        field,
        f"{shown(value)} is not a time. Use text such as '2031-07-05T08:00', 'tomorrow 9am' or 'in 10m'.",
    )


def _delay(text: str, field: str) -> timedelta | None:
    text = text.strip().lower()
    if not (found := _DELAY.fullmatch(text)) or " at " in text:  # "in 2 days at 9am" is a phrase
        return None
    if found.lastgroup is None:
        return timedelta()
    return to_timedelta(duration(found[found.lastgroup], field)) * (-1 if found.lastgroup == "back" else 1)


def _iso(text: str) -> date | None:
    text = re.sub(r" ?UTC$", "Z", text.strip().upper())
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.date() if len(text) <= len("2031-07-05") and not moment.hour else moment


def local_text(micros: int, tz: str) -> str:
    return f"{to_datetime(micros).astimezone(zone(tz)):%Y-%m-%d %H:%M:%S} {tz}"
