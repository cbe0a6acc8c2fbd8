"""The routines file: named schedules in TOML, which mean the same each time that they are applied.

id = "NAME"           optional: what the store knows the file by, in place of its path
[defaults]            fields for every routine that does not set them
[routines.NAME]       one routine; or [[routines]] with a `name`
[agents.NAME]         an agent for `serve` to host
[receivers.NAME]      where `serve` sends reports and alerts
[budgets.SCOPE]       the ceilings of the store, an owner or a mission
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, TypeVar

from attrs import frozen

from ..kernel import codec
from ..kernel.checks import label
from ..kernel.errors import InvalidInput, shown, suggestion
from ..kernel.model.budget import Budget
from ..kernel.model.options import OPTIONS, TRIGGERS
from ..kernel.model.parsing import canonical, parse_schedule, split_command
from ..kernel.model.schedule import Schedule
from ..kernel.time import units
from .display.views import without_urls
from .hosting import declared_budgets
from .hosting.declared import AgentDescription, describe, path_in
from .hosting.declared_receivers import ReceiverDescription, describe_receiver

T = TypeVar("T")

MAX_ROUTINES_FILE = 16 * 1024 * 1024

_SECTIONS = ("routines", "defaults", "agents", "receivers", "budgets")
_ALSO = ("routine", "id")
_SHAPE = "Start each routine with a line such as [routines.nightly], and put shared fields under [defaults]."
NO_ROUTINES = f"the file has none. {_SHAPE}"
_SHAPES = {
    "agent": "Start each agent with a line such as [agents.coder]. "
    'For a default, put agent = "NAME" under [defaults].',
    "receiver": "Start each receiver with a line such as [receivers.ops], or [receivers.default].",
    "budget": declared_budgets.SHAPE,
}


@frozen
class RoutinesFile:
    schedules: list[Schedule]
    agents: dict[str, AgentDescription]
    receivers: dict[str, ReceiverDescription]
    budgets: dict[str, dict[str, Budget]]  # by scope, then window
    path: str | None
    id: str | None

    @property
    def source(self) -> str | None:
        """What the store knows it by."""
        return f"id {self.id}" if self.id else self.path

    def replaces(self, source: str) -> bool:
        """Whether `source` is a file that is gone, or is this one under another name."""
        if not os.path.isabs(source):
            return False
        with suppress(OSError):  # such as a folder that this user cannot read
            try:
                return os.path.samestat(os.stat(source), os.stat(self.path or os.devnull))
            except (FileNotFoundError, NotADirectoryError):
                return True
        return False


def parse_file(
    text: str, *, path: str | None = None, now: datetime, tz: str = "UTC", trusted: bool
) -> RoutinesFile:
    """All that the file says, or `InvalidInput` for the first thing that is wrong.

    Paths in it are relative to its own `path`, or else to the current folder. `tz` is the zone of routines that name
    none. Only a `trusted` file may give commands, paths, agents, receivers and budgets.
    """
    # Links are not followed, so a file stays the same one when a deployment points its link at a new copy.
    path = path and os.path.abspath(path)
    folder = os.path.dirname(path) if path else os.curdir
    document = _document(text)
    defaults = _defaults(document.get("defaults", {}))
    schedules: dict[tuple[str | None, str | None], Schedule] = {}
    for name, table in _routines(document):
        with errors_in(f"routine {shown(name)}"):
            fields = {**defaults, **canonical(table)}
            if trusted and "cwd" in fields:
                fields["cwd"] = path_in(folder, fields["cwd"], "cwd")
            schedule = _routine(name, fields, now, tz, trusted)
            if schedules.setdefault((schedule.name, schedule.owner), schedule) is not schedule:
                raise InvalidInput("name", "two routines have it. Rename one.")
    agents = _declared(document, "agent", describe, folder, trusted)
    receivers = _declared(document, "receiver", describe_receiver, folder, trusted)
    budgets = _declared(
        document, "budget", declared_budgets.describe_budgets, folder, trusted, declared_budgets.shared_scope
    )
    return RoutinesFile(
        list(schedules.values()), agents, receivers, budgets, path, label("id", document.get("id"))
    )


def parse_routines(text: str, *, now: datetime, tz: str = "UTC", trusted: bool) -> list[Schedule]:
    """The routines of a file that must have some. See `parse_file`."""
    if not (schedules := parse_file(text, now=now, tz=tz, trusted=trusted).schedules):
        raise InvalidInput("routines", NO_ROUTINES)
    return schedules


@contextmanager
def errors_in(place: str) -> Iterator[None]:
    """Says in which table of the file a field is wrong."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}, {error.field}", error.problem) from None


def _document(text: str) -> dict[str, Any]:
    import tomllib  # here, since every command imports this module

    if len(text) > MAX_ROUTINES_FILE:
        raise InvalidInput("routines", f"the file is over {MAX_ROUTINES_FILE >> 20} MB. Split it.")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line ([0-9]+)", str(error))
        line = (
            ", in " + shown(without_urls(text.split("\n")[int(place[1]) - 1].rstrip("\r"))) if place else ""
        )
        raise InvalidInput(
            "routines",
            f"the file is not valid TOML: {str(error)[:200]}{line}. "
            'Text goes in straight quotes, as in interval = "15m" or [budgets."owner:*"], '
            "and a name or field appears once.",
        ) from None
    for key in document:
        if key not in (*_SECTIONS, *_ALSO):
            is_table = isinstance(document[key], dict)
            hint = "" if key in OPTIONS and not is_table else suggestion(key.lower(), _SECTIONS)
            raise InvalidInput("routines", f"{shown(key)} is not a section of the file.{hint} {_SHAPE}")
    return document


def _defaults(table: object) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InvalidInput("defaults", f"it is not a table. {_SHAPE}")
    with errors_in("defaults"):
        defaults = canonical(table)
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


def _declared(
    document: Mapping[str, Any],
    noun: str,
    read: Callable[[dict[str, Any], str], T],
    folder: str,
    trusted: bool,
    name_of: Callable[[str], str] = lambda key: label("name", key) or "",
) -> dict[str, T]:
    """The agents, the receivers or the budgets."""
    title, shape = f"{noun}s", _SHAPES[noun]
    section = document.get(title, {})
    if section and not trusted:
        raise InvalidInput(title, "only the host's own file can declare them. Take them out.")
    if not isinstance(section, dict):
        raise InvalidInput(title, f"it is not a table. {shape}")
    found: dict[str, T] = {}
    for key, table in section.items():
        if not isinstance(table, dict):
            raise InvalidInput(title, f"{shown(key)} is outside any {noun}. {shape}")
        with errors_in(f"{noun} {shown(key)}"):
            if (name := name_of(key)) in found:
                raise InvalidInput("name", f"two {title} have it. Rename one.")
            found[name] = read(table, folder)
    return found


def _routine(name: Any, fields: dict[str, Any], now: datetime, tz: str, trusted: bool) -> Schedule:
    if fields.setdefault("name", name) != name:
        raise InvalidInput("name", f"{shown(fields['name'])} differs from its heading. Leave it out.")
    if trusted and isinstance(monitor := fields.get("monitor"), str) and len(monitor.split()) > 1:
        command = codec.dumps(split_command(monitor[:500], "monitor"))
        raise InvalidInput(
            "monitor", f"text is the name of a registered monitor. Write a command as a list: {command}"
        )
    return parse_schedule(fields, now=now, tz=tz, trusted=trusted, read_time=_fixed_time)


def _fixed_time(value: object, field: str, tz: str, now: datetime) -> datetime:
    moment = units.instant(value, field, tz, now)
    if units.moves(value, tz):
        raise InvalidInput(
            field,
            f"{shown(str(value))} would be a new time whenever the file is applied. Give the time itself, such as "
            f"{moment.astimezone(units.zone(tz)).isoformat(timespec='seconds')}, or a cron to repeat.",
        )
    return moment
