"""Checks on arguments that the scheduler and an owner's handle share."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from ...kernel.errors import InvalidInput, shown, suggestion
from ...kernel.model.schedule import Schedule
from ...kernel.model.terms import Terms
from ...kernel.time.units import aware, to_micros
from ..host import BOARD, Host
from ..transactions import backfills
from ..transactions.lookup import Reference


def one_or_more(given: object) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]


def schedule_list(given: object) -> list[Any]:
    if not isinstance(given, Iterable) or isinstance(given, Mapping):
        raise InvalidInput("schedules", "it takes a list of them. For one, use add.")
    return list(given)


def a_schedule(given: object) -> Schedule:
    if not isinstance(given, Schedule):
        raise InvalidInput("schedule", f"{shown(given)} is not one. Use Schedule(Every('15m'), 'a prompt').")
    return given


def receivers_of(host: Host) -> tuple[str, ...]:
    return tuple(name for name in host.receivers if name != BOARD)


def check_hosted(host: Host, schedule: Schedule) -> None:
    """Raises if it names a monitor or a receiver that this scheduler fires without."""
    if isinstance(schedule.monitor, str):
        _check_monitor(host, schedule.monitor)
    for name in schedule.report if isinstance(schedule.report, tuple) and host.agents else ():
        if name not in (receivers := receivers_of(host)):
            known = f"It has {', '.join(receivers) or 'none'}.{suggestion(name, receivers)}"
            raise InvalidInput("report", f"this scheduler has no receiver named {shown(name)}. {known}")


def check_terms(host: Host, terms: Terms) -> Terms:
    """The host hears of its own mistakes here, so that no error about them reaches an owner."""
    check_hosted(host, terms.sample())
    for name in terms.monitors or ():
        _check_monitor(host, name)
    return terms


def _check_monitor(host: Host, name: str) -> None:
    if host.agents and name not in host.monitors:
        known = f"Registered: {', '.join(host.monitors) or 'none'}. Give a command as a list of arguments."
        raise InvalidInput("monitor", f"{shown(name)} is not a registered monitor. {known}")


def backfill(reference: Reference, start: datetime, end: datetime, *, redo: bool) -> backfills.Request:
    first, last = to_micros(aware(start, "start")), to_micros(aware(end, "end"))
    if last < first:
        raise InvalidInput("end", f"{end.isoformat()} is before the start, {start.isoformat()}. Swap them.")
    return backfills.Request(reference, first, last, redo)
