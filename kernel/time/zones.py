"""IANA zones, and what people write in their place: abbreviations, offsets and cities."""

import re
from datetime import UTC, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from ..errors import InvalidInput, shown


def _by_name(table: dict[str, str]) -> dict[str, tuple[str, ...]]:
    names = dict.fromkeys(name for each in table.values() for name in each.split())
    return {name: tuple(key for key, each in table.items() if name in each.split()) for name in names}


# Each stands for one offset, which its zone has for all or part of the year.
ABBREVIATIONS = _by_name(
    {
        "America/Los_Angeles": "pst pdt",
        "America/Denver": "mst mdt",
        "America/Chicago": "cst cdt",
        "America/New_York": "est edt",
        "America/Anchorage": "akst akdt",
        "America/Halifax": "adt",
        "Pacific/Honolulu": "hst",
        "Etc/GMT": "gmt",
        "Europe/London": "bst",
        "Europe/Lisbon": "wet west",
        "Europe/Berlin": "cet cest",
        "Europe/Athens": "eet eest",
        "Europe/Moscow": "msk",
        "Africa/Johannesburg": "sast",
        "Asia/Kolkata": "ist",
        "Asia/Jerusalem": "ist idt",
        "Europe/Dublin": "ist",
        "Asia/Shanghai": "cst",
        "Asia/Hong_Kong": "hkt",
        "Asia/Tokyo": "jst",
        "Asia/Seoul": "kst",
        "Australia/Perth": "awst",
        "Australia/Adelaide": "acst acdt",
        "Australia/Sydney": "aest aedt",
        "Pacific/Auckland": "nzst nzdt",
    }
)
# Each stands for a zone's clocks, whatever the season.
NICKNAMES = _by_name(
    {
        "UTC": "utc z",
        "America/Los_Angeles": "pt pacific",
        "America/Denver": "mt mountain",
        "America/Chicago": "ct central",
        "America/New_York": "et eastern",
        "America/Sao_Paulo": "brt",
        "Asia/Singapore": "sgt",
    }
)
_PLACES = _by_name(
    {
        "America/Los_Angeles": "san_francisco seattle california",
        "America/New_York": "boston nyc",
        "Europe/London": "uk",
        "Europe/Berlin": "germany munich frankfurt",
        "Asia/Kolkata": "india mumbai delhi new_delhi bangalore bengaluru",
        "Asia/Shanghai": "china beijing",
    }
)
_OFF_THE_HOUR = {210: "Asia/Tehran", 270: "Asia/Kabul", 330: "Asia/Kolkata", 345: "Asia/Kathmandu"}  # minutes
_OFFSET = re.compile(r"(?:utc|gmt)?([+-])([01]?[0-9])(?::?([0-5][0-9]))?")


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


def offset_in(text: str) -> timedelta | None:
    """How far "utc+2" or "-0530" is ahead of UTC."""
    if not (found := _OFFSET.fullmatch(text)) or int(found[2]) > 14:
        return None
    return timedelta(hours=int(found[2]), minutes=int(found[3] or 0)) * (-1 if found[1] == "-" else 1)


@lru_cache(maxsize=1024)
def _find_zone(name: str) -> ZoneInfo:
    if re.fullmatch(r"UTC|([A-Z][A-Za-z0-9_+-]{1,30}/?){1,3}", name):
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            pass
    known = {zone.lower(): zone for zone in sorted(available_timezones() - {"localtime"})}
    typed = name.strip().lower().replace(" ", "_")
    if typed in known:
        return ZoneInfo(known[typed])
    raise InvalidInput(
        "tz",
        f"{shown(name)} is not a known zone.{_hint(typed, known)} Use an IANA name such as 'Europe/Berlin' or 'UTC'.",
    )


def _hint(typed: str, known: dict[str, str]) -> str:
    import difflib

    if (offset := offset_in(typed.replace("_", "").replace("−", "-"))) is not None:
        return _hint_for_offset(offset // timedelta(minutes=1))
    # Only the city is compared: by whole names, 'Asia/Mumbai' is nearest to 'Asia/Dubai'.
    city = re.sub(r"(_standard|_daylight)?_time$", "", typed.rpartition("/")[2])
    cities = {key.rpartition("/")[2]: (zone,) for key, zone in known.items() if "/" in key} | _PLACES
    meant = (cities | ABBREVIATIONS | NICKNAMES).get(city)
    if not meant and len(city) > 4 and (near := difflib.get_close_matches(city, cities, n=1, cutoff=0.8)):
        meant = cities[near[0]]
    return f" Did you mean {' or '.join(map(repr, meant))}?" if meant else ""


def _hint_for_offset(minutes: int) -> str:
    if minutes % 60 or minutes < -12 * 60:
        return f" Did you mean {_OFF_THE_HOUR[minutes]!r}?" if minutes in _OFF_THE_HOUR else ""
    if not minutes:
        return " Did you mean 'UTC'?"
    return (
        f" Did you mean 'Etc/GMT{-minutes // 60:+}'? That is UTC{minutes // 60:+} all year, though its name has "
        "the other sign. Only a city's zone follows summer time."
    )
