"""Skipped dates: days on which a recurring trigger has no occurrence. Days are counted from 1970."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time
from functools import lru_cache

from attrs import frozen

from ..errors import InvalidInput, shown
from . import units
from .units import EPOCH

MAX_DATES = 1000  # with each day of a range
MAX_PLACES = 10

_HOLIDAYS = "holidays:"
_EPOCH_DAY = EPOCH.toordinal()
# A comma, unless it is that of "December 25, 2031", or a space before an ISO date or a country.
_BETWEEN_ENTRIES = re.compile(r",(?! ?[0-9]{4} ?(?:,|\.\.|$))| (?=[0-9]{4}-|holidays?:)", re.I)
_FORMS = "Write it like 2031-12-24, 2031-08-01..2031-08-15, holidays:US or holidays:DE-BY."


def day_of(value: date) -> int:
    return value.toordinal() - _EPOCH_DAY


def date_of(day: int) -> date:
    return date.fromordinal(_EPOCH_DAY + day)


@frozen(cache_hash=True)
class SkippedDates:
    days: frozenset[int]
    places: tuple[str, ...]  # whose public holidays are skipped too
    unknown: tuple[str, ...]  # places for which this process has no holidays

    def __contains__(self, day: int) -> bool:
        return day in self.days or any(day in _holidays(place, date_of(day).year) for place in self.places)


def skip_dates(value: Iterable[date | str] | date | str | None) -> tuple[str, ...] | None:
    """Checks dates, ranges and places, and gives each its one spelling. Text may hold several, with commas between."""
    if value is None:
        return None
    given = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    entries = tuple(sorted({_spelled(each) for item in given for each in _entries(item)}))
    for place in read_skipped(entries).unknown:
        _find_place(place)  # says why
    return entries or None


def _entries(item: object) -> list[str]:
    if isinstance(item, date) and not isinstance(item, datetime):
        return [item.isoformat()]
    if not isinstance(item, str):
        raise InvalidInput("skip_dates", f"{shown(item)} is not a date without a time. {_FORMS}")
    text = re.sub(r" ?(\.\.|:) ?", r"\1", " ".join(item.replace("\n", ",").split()))
    return [entry for each in _BETWEEN_ENTRIES.split(text) if (entry := each.strip())]


def _spelled(entry: str) -> str:
    if found := re.fullmatch(r"holidays?:([a-z]{2,4}(-[a-z0-9_]{1,30})?)", entry, re.I | re.A):
        return _HOLIDAYS + found[1].upper()
    ends = [_typed_date(each) for each in entry.split("..", 1)]
    if ends[-1] < ends[0]:
        raise InvalidInput("skip_dates", f"{shown(entry)} ends before it starts. Put the earlier date first.")
    return "..".join(dict.fromkeys(map(date.isoformat, ends)))


def _typed_date(text: str) -> date:
    if re.search("[0-9]{4}", text):
        moment = units.instant(text, "skip_dates", "UTC", EPOCH)
        if moment.time() == time() and not units.moves(text, "UTC"):
            return moment.date()
    raise InvalidInput("skip_dates", f"{shown(text)} is not a date with a year, or a country. {_FORMS}")


def _days(entry: str) -> range:
    ends = [day_of(date.fromisoformat(each)) for each in entry.split("..")]
    return range(ends[0], ends[-1] + 1)


@lru_cache(maxsize=1024)
def read_skipped(entries: tuple[str, ...]) -> SkippedDates:
    places = [each.removeprefix(_HOLIDAYS) for each in entries if each.startswith(_HOLIDAYS)]
    ranges = [_days(each) for each in entries if not each.startswith(_HOLIDAYS)]
    if sum(map(len, ranges)) > MAX_DATES or len(places) > MAX_PLACES:
        raise InvalidInput(
            "skip_dates",
            f"it is too long. Give at most {MAX_DATES:,} dates, counting each day of a range, and {MAX_PLACES} "
            "countries. To stop for longer, pause the series or give it a later start.",
        )
    known = tuple(filter(_is_known, places))
    return SkippedDates(
        frozenset().union(*ranges), known, tuple(each for each in places if each not in known)
    )


def _is_known(place: str) -> bool:
    try:
        _find_place(place)
    except InvalidInput:
        return False
    return True


@lru_cache(maxsize=1024)
def _find_place(place: str) -> tuple[str, str | None]:
    """The country and subdivision, as the `holidays` library spells them."""
    try:
        import holidays
    except ImportError:
        raise InvalidInput(
            "skip_dates", "public holidays need the holidays library. Run: pip install 'wakeful[holidays]'"
        ) from None
    country, _, part = place.partition("-")
    if country not in holidays.registry.EntityLoader.get_country_codes():
        raise InvalidInput(
            "skip_dates",
            f"no holidays are known for {shown(country)}. Use an ISO 3166 code such as US or GB.",
        )
    parts = {each.upper(): each for each in holidays.country_holidays(country).subdivisions}
    if part and part not in parts:
        choices = f"Use one of {', '.join(parts)}, or leave it out." if parts else "Leave it out."
        raise InvalidInput("skip_dates", f"{country} has no subdivision {shown(part)}. {choices}")
    return country, parts.get(part)


@lru_cache(maxsize=4096)
def _holidays(place: str, year: int) -> frozenset[int]:
    import holidays

    return frozenset(map(day_of, holidays.country_holidays(*_find_place(place), years=year)))
