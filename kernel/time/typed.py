"""What the readers of typed text share: plain characters, the names of days and months, and times of day."""

import re
from datetime import timedelta
from typing import NamedTuple

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
HALF_DAY = timedelta(hours=12)

_PLAIN = str.maketrans(dict.fromkeys("‐‑‒–—−", "-") | dict.fromkeys("‘’", "'") | dict.fromkeys("“”", '"'))
_NAMED_TIMES = {
    "noon": "12pm",
    "midday": "12pm",
    "midnight": "12am",
    "12 noon": "12pm",
    "12 midnight": "12am",
}
_TIME = re.compile(
    r"(?P<hour>[0-9]{1,2})(?:[:.h]?(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]{1,9})?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?|o'?clock|h)?"
)


def plain(text: str) -> str:
    """Without what word processors and chats do to text: their dashes, quotes and spaces."""
    return " ".join(text.translate(_PLAIN).split())


def named(word: str, names: tuple[str, ...]) -> int | None:
    """The place in `names` of a word that is one of them, or its first three letters or more."""
    word = word.removesuffix(".").replace("weds", "wed")
    return next((place for place, name in enumerate(names) if len(word) > 2 and name.startswith(word)), None)


class TimeOfDay(NamedTuple):
    since_midnight: timedelta  # up to 24 hours
    other: timedelta | None  # what it is in the other half of the day, if nothing in the text rules that out
    has_half: bool  # it says am or pm
    has_minutes: bool


def time_of_day(text: str) -> TimeOfDay | None:
    """Reads plain, lower-case text such as "9", "9:30 pm", "21.30", "0930" or "noon"."""
    if not (found := _TIME.fullmatch(_NAMED_TIMES.get(text, text))):
        return None
    hour, half = int(found["hour"]), found["half"]
    if half and not 1 <= hour <= 12:
        return None
    either_half = not half and 1 <= hour <= 12 and not text.startswith("0")
    time = timedelta(
        hours=hour % 12 + 12 * (half == "p") if half else hour,
        minutes=int(found["minute"] or 0),
        seconds=float(found["second"] or 0),
    )
    if time > 2 * HALF_DAY:
        return None
    other = (time + HALF_DAY) % (2 * HALF_DAY) if either_half else None
    return TimeOfDay(time, other, bool(half), bool(found["minute"]))
