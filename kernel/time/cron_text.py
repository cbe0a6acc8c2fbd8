"""Cron expressions as people write them, and the five standard fields that they stand for."""

import re

from ..errors import InvalidInput, shown
from . import units
from .typed import MONTHS, WEEKDAYS, named, plain

FIELDS = "minute (0-59), hour (0-23), day of month (1-31), month (1-12) and weekday (0-7)"

_ALIASES = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}
_PARTS_OF_WEEK = {"weekday": "mon-fri", "weekend": "sat,sun"}
_ZONE = re.compile(r"(?:CRON_)?TZ ?= ?(['\"]?)([^ '\"]*)\1;? ?", re.IGNORECASE)
# For each field: the longest step that does what it says, and the interval or calendar for a longer one.
_STEPS = (
    (60, "the interval '{}m'"),
    (24, "the interval '{}h'"),
    (30, "the interval '{}d'"),
    (12, "the calendar 'FREQ=MONTHLY;INTERVAL={}'"),
    (7, "the interval '{}d'"),
)


def _unquoted(expr: str) -> str:
    text = plain(expr)
    return text[1:-1].strip() if re.fullmatch(r"(['\"`]).*\1", text) else text


def without_zone(expr: str, tz: object = None) -> tuple[str, str | None]:
    """The expression less any `CRON_TZ=` before it, and the zone that this or `tz` gives."""
    given = None if tz is None else units.zone_name(tz)
    if not (found := _ZONE.match(text := _unquoted(expr))):
        return expr, given
    if given not in (None, own := units.zone_name(found[2])):
        raise InvalidInput("cron", f"it names the zone {own}, and tz is {given}. Keep one.")
    return text[found.end() :], own


def standard_form(expr: str) -> str:
    """The five fields in lower case, with an alias spelled out, names in three letters, and `5L` for a last Friday."""
    text = re.sub(" ?([,-]) ?", r"\1", _unquoted(expr).lower())
    fields = _ALIASES.get(text.removeprefix("@"), text).split()
    if len(fields) == 5:
        fields[3] = re.sub("[a-z]+", _month, fields[3])
        fields[4] = ",".join(_last(re.sub("[a-z]+", _weekday, item)) for item in fields[4].split(","))
    return " ".join(fields)


def _month(word: re.Match[str]) -> str:
    return word[0] if named(word[0], MONTHS) is None else word[0][:3]


def _weekday(word: re.Match[str]) -> str:
    name = word[0].removesuffix("s")
    return _PARTS_OF_WEEK.get(name, word[0]) if named(name, WEEKDAYS) is None else name[:3]


def _last(item: str) -> str:
    if not (found := re.fullmatch(r"l([0-7])|([0-7]|[a-z]{3})(?:l|#l|#-1)", item)):
        return item
    day = found[1] or found[2]
    return f"{day if (place := named(day, WEEKDAYS)) is None else (place + 1) % 7}l"


def not_five_fields(expr: str) -> InvalidInput:
    """The refusal, with the option to use if it is another kind of trigger."""
    text = _unquoted(expr).lower()
    if text == "@reboot":
        problem = "has no times. For a run at each start and then once a period, use a heartbeat."
    elif "freq=" in text:
        problem = "is a recurrence rule. Give it as a calendar, in place of the cron."
    elif _ZONE.match(text):
        problem = "names a zone. Give that as tz."
    elif period := _period_in(text):
        problem = f"is not a cron. Use the interval {period!r} in its place."
    else:
        count = len(standard_form(expr).split())
        extra = " Leave out a field of seconds or years, and any command. For seconds, use an interval."
        problem = f"has {count} fields. Give five short ones: {FIELDS}.{extra if count > 5 else ''}"
    return InvalidInput("cron", f"{shown(expr)} {problem}")


def _period_in(text: str) -> str | None:
    try:
        return None if text.isdigit() else units.duration_text(units.duration(text, "cron"))
    except InvalidInput:
        return None


def check_steps(expr: str) -> None:
    """Refuses a step that is longer than its field, as in `*/90 * * * *`, which cron runs hourly."""
    for field, (longest, instead) in zip(standard_form(expr).split(), _STEPS, strict=True):
        for step in map(int, re.findall("/([0-9]+)", field)):
            if step > longest:
                raise InvalidInput(
                    "cron",
                    f"{shown(expr)} would not run in steps of {step}, because cron starts counting again at the "
                    f"end of each field. Use {instead.format(step)} in its place.",
                )
