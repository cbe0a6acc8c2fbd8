"""Instants, durations and zones. Inside wakeful the first two are whole microseconds."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from ..errors import InvalidInput, shown, suggestion

Duration = float | timedelta | str

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_TICK = timedelta(microseconds=1)
_LONGEST = 36_500 * DAY
_UNITS = {
    name: size
    for names, size in [
        ("ms", SECOND // 1000),
        ("s sec secs second seconds", SECOND),
        ("m min mins minute minutes", MINUTE),
        ("h hr hrs hour hours", HOUR),
        ("d day days", DAY),
        ("w week weeks", 7 * DAY),
    ]
    for name in names.split()
}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"
_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")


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
        micros = _duration_text(value, field)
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


def _duration_text(value: str, field: str) -> float:
    text = value.strip().lower() if len(value) <= 100 else ""
    sign, text = (-1, text[1:]) if text.startswith("-") else (1, text)
    if re.fullmatch(_NUMBER, text):
        return sign * float(text) * SECOND
    total, position, last_unit = 0.0, 0, math.inf
    while (part := _PART.match(text, position)) and _UNITS.get(part[2], math.inf) < last_unit:
        last_unit = _UNITS[part[2]]
        total += float(part[1]) * last_unit
        position = part.end()
    if not text or position < len(text):
        raise InvalidInput(
            field,
            f"{shown(value)} is not a duration. Use seconds, or numbers with the units w, d, h, m and s, "
            "largest first: '90', '15m', '1h30m'.",
        )
    return sign * total


def duration_text(micros: int) -> str:
    """The short exact text of a duration, which `duration` reads back."""
    text = ""
    for name in "dhm":
        count, micros = divmod(micros, _UNITS[name])
        text += f"{count}{name}" if count else ""
    if micros or not text:
        text += f"{micros / SECOND:f}".rstrip("0").rstrip(".") + "s"
    return text


@lru_cache(maxsize=1024)
def _find_zone(name: str) -> ZoneInfo:
    if re.fullmatch(r"UTC|([A-Z][A-Za-z0-9_+-]{1,30}/?){1,3}", name[:100]):
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            pass
    known = {zone.lower(): zone for zone in sorted(available_timezones() - {"localtime"})}
    typed = name.strip().lower().replace(" ", "_")
    if typed in known:
        return ZoneInfo(known[typed])
    cities = {key.rpartition("/")[2]: zone for key, zone in known.items()}
    hint = f" Did you mean {cities[typed]!r}?" if typed in cities else suggestion(name, known.values())
    raise InvalidInput(
        "tz", f"{shown(name)} is not a known zone.{hint} Use an IANA name such as 'Europe/Berlin' or 'UTC'."
    )


def zone(name: object) -> ZoneInfo:
    if isinstance(name, ZoneInfo):
        return name
    if name is UTC:
        return _find_zone("UTC")
    if not isinstance(name, str):
        raise InvalidInput("tz", f"{shown(name)} is not a zone. Use an IANA name such as 'Europe/Berlin'.")
    return _find_zone(name[:100])


def zone_name(tz: object) -> str:
    return zone(tz).key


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
    """A time as people give it: ISO 8601, read in `tz` if it has no offset, or "in 10m"."""
    if isinstance(value, str):
        text = value.strip()
        if relative := re.match(r"in |\+", text, re.IGNORECASE):
            return aware(now + to_timedelta(duration(text[relative.end() :], field)), field)
        try:
            value = datetime.fromisoformat(re.sub(r" ?UTC$", "Z", text.upper()))
        except ValueError:
            raise InvalidInput(
                field, f"{shown(text)} is not a time. Use ISO 8601, as in '2031-07-05T08:00', or 'in 10m'."
            ) from None
    elif isinstance(value, date) and not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    if isinstance(value, datetime) and value.tzinfo is None:
        first, second = (value.replace(tzinfo=zone(tz), fold=fold) for fold in (0, 1))
        if first.utcoffset() != second.utcoffset():
            happens = "happens twice" if aware(first, field) < aware(second, field) else "does not exist"
            raise InvalidInput(
                field,
                f"{value.isoformat()} {happens} in {tz}, because the clocks change then. "
                f"Give an offset: {first.isoformat()} or {second.isoformat()}.",
            )
        value = first
    return aware(value, field)


def local_text(micros: int, tz: str) -> str:
    return f"{to_datetime(micros).astimezone(zone(tz)):%Y-%m-%d %H:%M:%S} {tz}"
