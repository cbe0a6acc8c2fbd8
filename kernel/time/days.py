"""The day in a typed time: "tomorrow", "next monday", "5 July 2031" or "2031/07/05".

Each reader returns every day that the words may mean. None means that they are not a day.
"""

import re
from contextlib import suppress
from datetime import date, timedelta

from .typed import MONTHS, WEEKDAYS, named

_FROM_TODAY = {"today": 0, "tonight": 0, "tomorrow": 1, "yesterday": -1}
_FROM_TODAY |= {"day after tomorrow": 2, "day before yesterday": -2}
_WEEKS_AWAY = {"next": 1, "this": 0, "last": -1}


def days_meant(words: list[str], today: date, direction: int) -> list[date]:
    """`direction` is 1 if a day to come is expected, and -1 if one gone by."""
    text = " ".join(words)
    if text in _FROM_TODAY:
        return [today + timedelta(_FROM_TODAY[text])]
    if away := re.fullmatch(r"(in )?([0-9]{1,4}|a) ?(d|days?|w|weeks?)(?(1)| ago)", text):
        count = int(away[2].replace("a", "1")) * (7 if away[3].startswith("w") else 1)
        return [today + timedelta(count if away[1] else -count)]
    weekdays = {word: day for word in words if (day := named(word, WEEKDAYS)) is not None}
    if not weekdays:
        return _dates(words, today, direction)
    word, weekday = weekdays.popitem()
    rest = [each for each in words if each != word]
    if days := _weekdays(weekday, " ".join(rest), today, direction):
        return days
    dates = _dates(rest, today, direction)
    # A weekday settles which date is meant. If it fits none, either it or the date is a slip.
    return [day for day in dates if day.weekday() == weekday] or [
        each for day in dates[:1] for each in (day, day + timedelta((weekday - day.weekday() + 3) % 7 - 3))
    ]


def _weekdays(weekday: int, qualifier: str, today: date, direction: int) -> list[date]:
    """Weeks start on Monday."""
    this_week = today + timedelta(weekday - today.weekday())
    which = qualifier.removesuffix(" week")
    if qualifier.endswith(" week") and which in _WEEKS_AWAY:
        return [this_week + timedelta(weeks=_WEEKS_AWAY[which])]
    if which not in ("", "coming", "this coming", *_WEEKS_AWAY):
        return []
    direction = 1 if "coming" in which else _WEEKS_AWAY.get(which) or direction
    distance = (weekday - today.weekday()) * direction % 7 or 7
    nearest = today + timedelta(distance * direction)
    if which in ("next", "last"):  # to many people, "next Friday" is never in this week, nor tomorrow
        is_near = nearest == this_week or distance == 1
        return [nearest, nearest + timedelta(weeks=direction)] if is_near else [nearest]
    return [today, nearest] if distance == 7 else [nearest]


def _dates(words: list[str], today: date, direction: int) -> list[date]:
    text = re.sub(r"(?<=[0-9])(st|nd|rd|th)\b", "", " ".join(words))
    parts = re.findall(r"[0-9]+|[a-z]+", text)
    names = [part for part in parts if part.isalpha()]
    if re.search(r"[^0-9a-z ./-]", text) or len(names) > 1 or (names and named(names[0], MONTHS) is None):
        return []
    if not names and not re.fullmatch(r"[0-9]+/[0-9]+|[0-9]+([./-]) ?[0-9]+\1 ?[0-9]+", text):
        return []  # "9.30" and "9-17" are no dates
    parts = [part[:3] if part.isalpha() else part for part in parts]
    years = [part for part in parts if len(part) == 4]
    if len(parts) == 2 and not years:
        found = _read([*parts, str(today.year)])
        if found and all((day - today).days * direction >= 0 for day in found):
            return found
        return found + _read([*parts, str(today.year + direction)])
    if len(parts) != 3:
        return []
    if years:
        return _read(parts)
    year_last, year_first = [*parts[:2], f"20{parts[2]:0>2}"], [f"20{parts[0]:0>2}", *parts[1:]]
    found = list(dict.fromkeys(_read(year_last) + _read(year_first)))
    return found if len(found) > 1 else []  # a year of two digits is never read, only shown to be ambiguous


def _read(parts: list[str]) -> list[date]:
    """dateutil fills in what is missing and picks one order, so it gets all three parts and is asked both ways."""
    from dateutil import parser

    found = []
    for dayfirst in (False,) if len(parts[0]) == 4 else (True, False):
        with suppress(ValueError, OverflowError):
            day = parser.parse(" ".join(parts), dayfirst=dayfirst).date()
            given = [(named(part, MONTHS) or 0) + 1 if part.isalpha() else int(part) for part in parts]
            orders = (
                [day.day, day.month, day.year],
                [day.month, day.day, day.year],
                [day.year, day.month, day.day],
            )
            if given in orders and 1000 < day.year < 9000:
                found.append(day)
    return list(dict.fromkeys(found))
