"""The routines file: named schedules in TOML, which mean the same each time that they are applied.

[defaults]            fields for every routine that does not set them
[routines.NAME]       one routine; or [[routines]] with a `name`
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from ..kernel import codec
from ..kernel.errors import InvalidInput, shown, suggestion
from ..kernel.model.options import OPTIONS, TRIGGERS
from ..kernel.model.parsing import canonical, parse_schedule, split_command
from ..kernel.model.schedule import Schedule
from ..kernel.time.units import instant

MAX_ROUTINES_FILE = 16 * 1024 * 1024

_SECTIONS = ("routines", "routine", "defaults")
_SHAPE = "Start each routine with a line such as [routines.nightly], and put shared fields under [defaults]."


def parse_routines(text: str, *, now: datetime, tz: str = "UTC", trusted: bool) -> list[Schedule]:
    """Every routine in the file, or `InvalidInput` for the first that is wrong.

    `tz` is the zone of routines that name none. Only a `trusted` file may give commands.
    """
    document = _document(text)
    defaults = _defaults(document.get("defaults", {}))
    schedules: dict[tuple[str | None, str | None], Schedule] = {}
    for name, table in _routines(document):
        try:
            schedule = _routine(name, table, defaults, now, tz, trusted)
            if schedules.setdefault((schedule.name, schedule.owner), schedule) is not schedule:
                raise InvalidInput("name", "two routines have it. Rename one.")
        except InvalidInput as error:
            raise InvalidInput(f"routine {shown(name)}, {error.field}", error.problem) from None
    if not schedules:
        raise InvalidInput("routines", f"the file has none. {_SHAPE}")
    return list(schedules.values())


def _document(text: str) -> dict[str, Any]:
    if len(text) > MAX_ROUTINES_FILE:
        raise InvalidInput("routines", f"the file is over {MAX_ROUTINES_FILE >> 20} MB. Split it.")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line ([0-9]+)", str(error))
        line = ", in " + shown(text.split("\n")[int(place[1]) - 1].rstrip("\r")) if place else ""
        raise InvalidInput(
            "routines",
            f"the file is not valid TOML: {str(error)[:200]}{line}. "
            'Text goes in straight quotes, as in interval = "15m", and a name or field appears once.',
        ) from None
    for key in document:
        if key not in _SECTIONS:
            hint = "" if key in OPTIONS else suggestion(key.lower(), ("routines", "defaults"))
            raise InvalidInput("routines", f"{shown(key)} is not a section of the file.{hint} {_SHAPE}")
    return document


def _defaults(table: object) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InvalidInput("defaults", f"it is not a table. {_SHAPE}")
    try:
        defaults = canonical(table)
    except InvalidInput as error:
        raise InvalidInput(f"defaults, {error.field}", error.problem) from None
    for name in ("name", *TRIGGERS):
        if name in defaults:
            raise InvalidInput(f"defaults, {name}", "routines cannot share it. Give it in each routine.")
    return defaults


def _routines(document: Mapping[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    for section in (document.get("routines", []), document.get("routine", [])):
        if not isinstance(section, dict | list):
            raise InvalidInput("routines", f"{shown(section)} is not a table. {_SHAPE}")
        for key, table in section.items() if isinstance(section, dict) else enumerate(section, 1):
            if not isinstance(table, dict):
                raise InvalidInput("routines", f"{shown(key)} is outside any routine. {_SHAPE}")
            name = key if isinstance(section, dict) else table.get("name")
            if name is None:
                raise InvalidInput(
                    f"routine {key}, name",
                    'it has none, and needs one to be applied again. Add name = "...".',
                )
            yield name, table


def _routine(
    name: Any, table: Mapping[str, Any], defaults: Mapping[str, Any], now: datetime, tz: str, trusted: bool
) -> Schedule:
    fields = {**defaults, **canonical(table)}
    if fields.setdefault("name", name) != name:
        raise InvalidInput("name", f"{shown(fields['name'])} differs from its heading. Leave it out.")
    if trusted and isinstance(monitor := fields.get("monitor"), str) and len(monitor.split()) > 1:
        command = codec.dumps(split_command(monitor[:500], "monitor"))
        raise InvalidInput(
            "monitor", f"text is the name of a registered monitor. Write a command as a list: {command}"
        )
    schedule = parse_schedule(fields, now=now, tz=tz, trusted=trusted)
    for field, value in fields.items():
        if OPTIONS[field].kind == "time":
            moment = instant(value, field, schedule.trigger.tz, now)
            if moment != instant(value, field, schedule.trigger.tz, now - timedelta(seconds=1)):
                raise InvalidInput(
                    field,
                    f"{shown(value)} would be a new time whenever the file is applied. "
                    f"Give the time itself, such as {moment.isoformat(timespec='seconds')}.",
                )
    return schedule
