"""What an item asks for, as a definition. A wrong item raises `InvalidInput`."""

import difflib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from attrs import evolve

from ....kernel import codec
from ....kernel.checks import choice, label
from ....kernel.errors import InvalidInput, shown
from ....kernel.model.options import OPTIONS, TRIGGERS
from ....kernel.model.parsing import parse_schedule
from ....kernel.model.snapshots import Status
from ....kernel.state.runs import OK, RunState
from ....kernel.state.series import ACTIVE, BROKEN, SeriesState
from ....kernel.state.spec import Definition, definition_of, schedule_of
from ....kernel.time import units
from ....kernel.time.triggers import AnyOf
from ....kernel.time.units import maybe_datetime, to_datetime, to_micros
from .items import NO_TIME, count_in, fields_in, repeat_of, zone_in
from .stamps import TIME_KEYS, Aspects

_EVERYTHING = Aspects(True, True, True, True)
_JCODE_KEYS = {
    *("id", "context", "created_at", "task_description", "working_dir", "git_branch"),
    *("additional_context", "relevant_files", "repeat", "target"),
}
_MEANINGFUL = (*OPTIONS, *_JCODE_KEYS, "status", "scheduled_for")


def definition_in(
    item: Any, now: int, old: SeriesState | None = None, edited: Aspects = _EVERYTHING
) -> Definition:
    """What was not `edited` is taken from `old`, where it may have moved on."""
    given = fields_in(item)
    given |= _times(item, given, now, old, edited) | _count(item, given, old, edited)
    # Stored metadata was checked under the limits of its time, so it is not checked again.
    metadata = old.metadata if old is not None and _is_stored(given.get("metadata"), old.metadata) else None
    if metadata is not None:
        del given["metadata"]
    new = definition_of(parse_schedule(given, now=to_datetime(now), trusted=True))
    if old is not None and not edited.definition:
        return _with_time_and_count(old.definition(), new, edited)
    return new if metadata is None else new._replace(metadata=metadata)


def _is_stored(value: object, stored: str) -> bool:
    return bool(stored) and stored in (value, codec.dumps(value))


def _times(
    item: dict[str, Any], given: dict[str, Any], now: int, old: SeriesState | None, edited: Aspects
) -> dict[str, Any]:
    """The field `at` or `start`, if its trigger has one."""
    at = next_time(item, now)
    if item.get("at") is not None or not given.keys() & set(TRIGGERS):
        if at is None:
            raise InvalidInput("scheduled_for", 'it is missing. Give a time such as "2031-07-05T08:00:00Z".')
        unmoved = old.anchor if old is not None and old.spec.once and not edited.time else None
        return {"at": to_datetime(unmoved or at)}
    if "interval" not in given:  # its `scheduled_for` is only for show
        takes_start = not given.keys().isdisjoint(OPTIONS["start"].triggers)
        return {"start": item.get("start")} if takes_start else {}
    if old is not None and old.spec.timetable.period:
        has_fired = not has_start(item) and (at or 0) <= (old.last_run_at or 0)
        if has_fired or not edited.time:
            at = old.anchor
    return {"start": maybe_datetime(at)}


def _count(
    item: dict[str, Any], given: dict[str, Any], old: SeriesState | None, edited: Aspects
) -> dict[str, Any]:
    """The field `max_iterations`, from `repeat.remaining`."""
    if (repeat := repeat_of(item)) is None:
        return {}
    if old is not None and not edited.remaining:
        return {"max_iterations": given.get("max_iterations", old.spec.max_iterations)}
    if repeat.get("remaining") is None:
        return {}
    done = 0 if old is None or (old.due is None and edited.time) else old.iterations  # a revival counts anew
    return {"max_iterations": done + count_in(repeat, "remaining")}


def _with_time_and_count(present: Definition, new: Definition, edited: Aspects) -> Definition:
    """The series as it is now, with only the item's time and count."""
    schedule = schedule_of(present._replace(metadata=""))
    kind = type(schedule_of(new._replace(metadata="")).trigger)
    if (
        edited.time and kind is type(schedule.trigger) and kind is not AnyOf
    ):  # its triggers have their own times
        present = present._replace(anchor=new.anchor)
    if edited.remaining:
        counted = evolve(schedule, max_iterations=new.spec.max_iterations)
        present = present._replace(spec=definition_of(counted).spec)
    return present


def readable(item: Any, now: int) -> bool:
    try:
        definition_in(item, now)
    except InvalidInput:
        return False
    return True


def _time(holder: dict[str, Any], key: str, now: int, tz: str = "UTC") -> int | None:
    if (value := holder.get(key)) in (None, NO_TIME):
        return None
    return to_micros(units.instant(value, key, tz, to_datetime(now)))


def next_time(item: dict[str, Any], now: int) -> int | None:
    key = next((key for key in TIME_KEYS if item.get(key) is not None), TIME_KEYS[-1])
    return _time(item, key, now, zone_in(item))


def has_start(item: dict[str, Any]) -> bool:
    """Whether its time sets a grid. `scheduled_for` sets only the next run, and nothing at all for `any_of`."""
    return item.get("start") is not None or item.get("any_of") is not None


def creation_time(item: dict[str, Any], now: int) -> int:
    with suppress(InvalidInput):  # it is only for show
        return _time(item, "created_at", now) or now
    return now


def status_in(item: dict[str, Any]) -> str:
    given = item.get("status")
    return ACTIVE if given in (None, BROKEN) else choice(Status, "status", given)


def active_run(item: dict[str, Any], definition: Definition, now: int) -> RunState | None:
    """A child that jcode spawned, as a run of ours whose work goes on in a session."""
    if (given := (repeat_of(item) or {}).get("active_run")) is None:
        return None
    if not isinstance(given, dict) or not given.get("owner_session") or not given.get("started_at"):
        raise InvalidInput("repeat.active_run", "it needs owner_session and started_at. Remove it.")
    at, spec = min(_time(given, "started_at", now) or 0, now), definition.spec
    run = RunState(0, at, at, at, started=at, ended=at, outcome=OK, child=True)
    run.session = label("owner_session", given["owner_session"])
    run.stale_at = at + max(3 * spec.timetable.period, spec.timeout)
    return run


def stand_in(item: Any, now: int) -> Definition:
    """What is stored for an item that has never been right, so that it can be shown."""
    context = item.get("context") if isinstance(item, dict) else None
    given = {"at": to_datetime(now), "prompt": shown(context or item)}
    return definition_of(parse_schedule(given, now=to_datetime(now)))


def misspelt(keys: Iterable[str]) -> str | None:
    """A key that is nearly one of ours. A misspelt ceiling would otherwise be no ceiling, in silence."""
    for key in sorted(set(keys) - _JCODE_KEYS):
        if near := difflib.get_close_matches(key[:40].lower(), _MEANINGFUL, n=1, cutoff=0.8):
            return f"{shown(key)}, which may be meant as {near[0]!r}"
    return None
