"""The one parser: flat fields, as a command line, a file, a form or a model gives them, to a `Schedule`."""

import re
import shlex
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

from attrs import asdict

from .. import exact
from ..errors import InvalidInput, shown, suggestion
from ..time import units
from ..time.cron_text import without_zone
from ..time.listeners import OnSignal
from ..time.triggers import MAX_TRIGGERS, Calendar, Trigger, parts_of
from .budget import DIMENSIONS, Budget
from .options import ALIASES, HOST_ONLY, OPTIONS, SCHEDULE_OPTIONS, TRIGGER_OPTIONS, TRIGGERS
from .schedule import Schedule

TimeReader = Callable[[object, str, str, datetime], datetime]  # as `units.instant`


def parse_schedule(
    given: Mapping[str, Any],
    *,
    now: datetime,
    tz: str = "UTC",
    base: Schedule | None = None,
    trusted: bool = False,
    read_time: TimeReader = units.instant,
) -> Schedule:
    """With `base`, the fields are edits to it, and None puts one back to its default.

    Only a `trusted` source may give a command or a path, or widen what either may do.
    """
    values = _edited(base, canonical(given))
    tz = units.zone(values.pop("tz", tz)).key
    _read_values(values, tz, now, read_time)
    schedule = Schedule(_trigger(values, tz), values.pop("prompt", ""), **values)
    if not trusted:
        _check_command(schedule, base)
        _check_workplace(schedule, base)
    return schedule


def _read_values(values: dict[str, Any], tz: str, now: datetime, read_time: TimeReader) -> None:
    for name, value in values.items():
        kind = OPTIONS[name].kind
        if kind == "time":
            values[name] = read_time(value, name, tz, now)
        elif kind == "triggers":
            values[name] = _members(_object(value, name), tz, now, read_time)
        elif kind in _READERS:
            values[name] = _READERS[kind](value, name)


def _members(given: object, tz: str, now: datetime, read_time: TimeReader) -> list[Trigger]:
    """The triggers of `any_of`. Each has the fields of one trigger, and may have a zone of its own."""
    if (
        not isinstance(given, list | tuple)
        or len(given) > MAX_TRIGGERS
        or not all(isinstance(each, Mapping) for each in given)
    ):
        raise InvalidInput(
            "any_of",
            f"{shown(given)} is not a list of up to {MAX_TRIGGERS} triggers. "
            'Write it like [{"cron": "0 9 * * *"}, {"on_signal": "ci-failed"}].',
        )
    members = []
    for each in given:
        values = {name: value for name, value in canonical(each).items() if value is not None}
        zone = units.zone(values.pop("tz", tz)).key
        for name in values:
            if name not in TRIGGER_OPTIONS or name == "any_of":
                raise InvalidInput(name, "it cannot be inside any_of. Put it beside that.")
        _read_values(values, zone, now, read_time)
        members.append(_trigger(values, zone))
    return members


def _edited(base: Schedule | None, edits: dict[str, Any]) -> dict[str, Any]:
    values = fields_of(base) if base else {}
    if base and isinstance(base.trigger, Calendar) and edits.get("calendar") is not None:
        if not base.trigger.start_goes_with(edits["calendar"], edits.get("tz") or base.trigger.tz):
            values.pop("start", None)
    if any(edits.get(name) is not None for name in TRIGGERS):  # a new trigger takes the old one's place
        same_kind = any(edits.get(name) is not None and name in values for name in TRIGGERS)
        for name in TRIGGERS if same_kind else TRIGGER_OPTIONS:
            values.pop(name, None)
    if base and "target" not in edits and base.target == _default_target(values):
        del values["target"]  # it was never chosen, so it follows the session
    return {name: value for name, value in (values | edits).items() if value is not None}


def _check_command(schedule: Schedule, base: Schedule | None) -> None:
    if not isinstance(schedule.monitor, tuple):
        return
    if base is None or schedule.monitor != base.monitor:
        raise InvalidInput(
            "monitor", "a command cannot be given here. Name a monitor that the host registered."
        )
    if (schedule.shape, schedule.metadata) != (base.shape, base.metadata):
        raise InvalidInput(
            "shape", "this series runs a command, so only the host can change its shape or metadata."
        )
    if not _listens_to(schedule) <= _listens_to(base):
        raise InvalidInput(
            "trigger",
            "this series runs a command, so only the host can give it a signal or a series to wait for.",
        )


def _listens_to(schedule: Schedule) -> set[tuple[type, str]]:
    listeners = parts_of(schedule.trigger)[1]
    return {(type(each), each.name if isinstance(each, OnSignal) else each.series) for each in listeners}


def _check_workplace(schedule: Schedule, base: Schedule | None) -> None:
    for name in HOST_ONLY:
        if getattr(schedule, name) != (getattr(base, name) if base else OPTIONS[name].default):
            raise InvalidInput(
                name, "only the host can set it: in the library, on the command line or in a routines file."
            )
    if (
        base
        and (base.cwd or base.allow is not None)
        and (schedule.agent, schedule.shape) != (base.agent, base.shape)
    ):
        raise InvalidInput(
            "agent" if schedule.agent != base.agent else "shape",
            "the host chose where this series works, so only the host can change its agent or shape.",
        )


def fields_of(schedule: Schedule) -> dict[str, Any]:
    """The fields that are set, as JSON values that `parse_schedule` reads back to an equal schedule."""
    trigger = schedule.trigger
    values = trigger.fields() | {"tz": trigger.tz, "prompt": schedule.prompt}
    for name in SCHEDULE_OPTIONS:
        if (value := getattr(schedule, name)) not in (OPTIONS[name].default, {}):
            values[name] = value
    return {name: plain(value, trigger.tz) for name, value in values.items() if value is not None}


def parse_budget(value: object, name: str) -> Budget:
    """A number of dollars, a table, text such as "usd=0.50,tokens=20000", or "unlimited"."""
    if isinstance(value, Budget):
        return value
    if isinstance(value, str):
        if value.strip().lower() == "unlimited":
            return Budget()
        parts = re.split(r"[,;\s]+(?=[a-z]+\s*=)", value[:500].strip().lower())
        value = {
            (key or "usd").strip(): amount for key, _, amount in (part.rpartition("=") for part in parts)
        }
    elif not isinstance(value, Mapping):
        value = {"usd": value}
    for key in value:
        if key not in DIMENSIONS:
            hint = suggestion(str(key), DIMENSIONS)
            raise InvalidInput(name, f"{shown(key)} is not one of {', '.join(DIMENSIONS)}.{hint}")
    try:
        return Budget(**{key: parse_number(amount, key) for key, amount in value.items()})
    except InvalidInput as error:
        raise InvalidInput(name, str(error)) from None


def parse_number(value: Any, name: str) -> Any:
    """A number from text, with a dollar sign or thousands separators if they leave one meaning."""
    if not isinstance(value, str):
        return value
    text = value.strip().removeprefix("$" if name == "usd" else "").replace("_", "")
    if re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?", text):
        text = text.replace(",", "")
    thousands = name != "usd" and re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", text)  # 20.000: twenty, or not?
    if thousands or not re.fullmatch(r"-?([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,20})", text):
        example = "0.50" if name == "usd" else "20000"
        raise InvalidInput(name, f"{shown(value)} is not a plain number. Write it like {example}.")
    return float(text) if "." in text else int(text)


def split_command(line: str, name: str) -> list[str]:
    """A command line as an argument list. No shell will run it, so shell syntax is refused."""
    try:
        arguments = shlex.split(line)
        bare = shlex.shlex(line, punctuation_chars=True)
        bare.whitespace_split, bare.commenters = True, ""
        operators = [word for word in bare if word in ("|", "||", "&&", ";", ">", ">>", "<", "&", ">&")]
    except ValueError as error:
        raise InvalidInput(name, f"{shown(line)} cannot be split into arguments: {error}.") from None
    if not arguments:
        raise InvalidInput(name, "the command is empty. Name a program.")
    if operators:
        raise InvalidInput(name, f"{operators[0]!r} needs a shell, and none is used. Write: sh -c '...'")
    return arguments


def canonical(given: Mapping[str, Any]) -> dict[str, Any]:
    """The same fields under their own names, without aliases. A zone that a cron names becomes `tz`."""
    values: dict[str, Any] = {}
    for key, value in given.items():
        name = str(key).strip().lower().replace("-", "_")
        name = ALIASES.get(name, name)
        if name not in OPTIONS:
            hint = suggestion(name, [*OPTIONS, *ALIASES]) or f" The fields are: {', '.join(OPTIONS)}."
            raise InvalidInput(shown(key).strip("'"), f"there is no such field.{hint}")
        if name in values:
            raise InvalidInput(name, f"it is given twice, once as {shown(key)}. Keep one.")
        values[name] = value
    if isinstance(expr := values.get("cron"), str):
        values["cron"], tz = without_zone(expr, values.get("tz"))
        values |= {"tz": tz} if tz else {}
    return values


def _default_target(values: Mapping[str, Any]) -> str:
    return "resume" if values.get("session") or values.get("mode") == "mission" else "spawn"


def _trigger(values: dict[str, Any], tz: str) -> Trigger:
    named = [name for name in TRIGGERS if name in values]
    if len(named) != 1:
        problem = f"{' and '.join(named)} are given together" if named else "there is none"
        raise InvalidInput("trigger", f"{problem}. Give exactly one of {', '.join(TRIGGERS)}.")
    kind = named[0]
    for name in values:
        if (others := OPTIONS[name].triggers) and kind not in others:
            raise InvalidInput(name, f"it goes with {' or '.join(others)}, not with {kind}. Leave it out.")
    own = {name: values.pop(name) for name in list(values) if name in TRIGGER_OPTIONS}
    return TRIGGERS[kind](own.pop(kind), tz=tz, **own)


def _flag(value: object, name: str) -> object:
    words = {"true": True, "yes": True, "false": False, "no": False}
    return words.get(value.strip().lower(), value) if isinstance(value, str) else value


def _object(value: object, name: str) -> object:
    try:
        return exact.loads(value) if isinstance(value, str) else value
    except exact.NumberTooLarge as error:
        raise InvalidInput(name, str(error)) from None
    except ValueError as error:
        raise InvalidInput(name, f'it is not JSON ({error}). Write it like {{"team": "ops"}}.') from None


_READERS: dict[str, Callable[[Any, str], Any]] = {
    "count": parse_number,
    "budget": parse_budget,
    "flag": _flag,
    "route": _flag,
    "object": _object,
}


def _plain_member(fields: dict[str, Any], tz: str) -> dict[str, Any]:
    return {name: plain(value, fields.get("tz", tz)) for name, value in fields.items() if value is not None}


def plain(value: Any, tz: str = "UTC") -> Any:
    """An option's value as JSON has it."""
    if isinstance(value, timedelta):
        return units.duration_text(units.duration(value, "duration"))
    if isinstance(value, datetime):
        return value.astimezone(units.zone(tz)).isoformat()
    if isinstance(value, Budget):
        return {key: amount for key, amount in asdict(value).items() if amount is not None}
    if isinstance(value, tuple):
        return [_plain_member(each, tz) if isinstance(each, dict) else each for each in value]
    return str(value) if isinstance(value, str) else value
