"""Durations as people write them: "90", "1h30m", "every 2 hours", "hourly", "PT15M" or "01:30:00"."""

import math
import re

from ..errors import InvalidInput, shown

_SECOND = 1_000_000
_MICROS_IN = {
    name: size
    for names, size in [
        ("ms", _SECOND // 1000),
        ("s sec secs second seconds", _SECOND),
        ("m min mins minute minutes", 60 * _SECOND),
        ("h hr hrs hour hours", 3600 * _SECOND),
        ("d day days", 86400 * _SECOND),
        ("w wk wks week weeks", 7 * 86400 * _SECOND),
        ("fortnight fortnights", 14 * 86400 * _SECOND),
    ]
    for name in names.split()
}
_ADVERBS = {"minutely": "1m", "hourly": "1h", "daily": "1d", "weekly": "1w", "fortnightly": "2w"}
_TWO_READINGS = {"biweekly": "'2w' or twice a week", "bihourly": "'2h' or '30m'"}
_COUNTS = {"a": 1, "an": 1, "other": 2} | {
    word: count
    for count, word in enumerate("one two three four five six seven eight nine ten eleven twelve".split(), 1)  # noqa: SIM905
}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"
_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*(?:(?:, |and |, and )(?=[0-9]))?")
_ISO = re.compile(rf"p((?:{_NUMBER}[wd])*)(?:t((?:{_NUMBER}[hms])+))?")
_MONTHS_OR_YEARS = re.compile(r"month|year|annual|quarterly|[0-9] ?(mos?|y|yrs?)\b|^p[^t]*[0-9][ym]")


def read_duration(value: str, field: str) -> float:
    """In microseconds. It may be negative, or too long to use."""
    text = " ".join(value.lower().split()) if len(value) <= 100 else ""
    sign, text = (-1, text[1:]) if text.startswith("-") else (1, text)
    if re.fullmatch(_NUMBER, text):
        return sign * float(text) * _SECOND
    text = re.sub(r"^(@?every|each|once (an?|per|every)) |^@", "", text)
    parts = _as_parts(text)
    total, position, last_unit = 0.0, 0, math.inf
    while (part := _PART.match(parts, position)) and _MICROS_IN.get(part[2], math.inf) < last_unit:
        last_unit = _MICROS_IN[part[2]]
        total += float(part[1]) * last_unit
        position = part.end()
    if not parts or position < len(parts):
        raise InvalidInput(field, f"{shown(value)} {_problem(text)}")
    return sign * total


def _as_parts(text: str) -> str:
    """Any spelling as numbers with units."""
    if iso := _ISO.fullmatch(text):
        return iso[1] + (iso[2] or "")
    if clock := re.fullmatch(r"([0-9]+):([0-5][0-9]):([0-5][0-9])", text):
        return "{}h{}m{}s".format(*clock.groups())
    if text in _MICROS_IN and len(text) > 2:
        return f"1 {text}"
    text = re.sub(r"^(a )?half[ -](an? )?", "0.5 ", _ADVERBS.get(text, text))
    return " ".join(str(_COUNTS.get(word, word)) for word in text.split())


def _problem(text: str) -> str:
    if clock := re.fullmatch(r"([0-9]+):([0-5][0-9])", text):
        large, small = map(int, clock.groups())
        return f"may mean '{large}h{small}m' or '{large}m{small}s'. Give one of those."
    if readings := _TWO_READINGS.get(text.replace("-", "")):
        return f"may mean {readings}. Give a number and a unit."
    if _MONTHS_OR_YEARS.search(text):
        return (
            "is not a duration, since months and years differ in length. Use days, as in '30d'. "
            "To repeat by the month or year, use a cron such as '0 9 1 * *', or a calendar."
        )
    return (
        "is not a duration. Use seconds, or numbers with the units w, d, h, m and s, "
        "largest first: '90', '15m', '1h30m'."
    )
