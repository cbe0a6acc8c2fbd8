"""The stored form of a trigger: its timetable, and the listeners beside that."""

from datetime import timedelta
from typing import Any

from ..time import cron
from ..time.listeners import After, Listener, OnSignal
from ..time.timetables import (
    CronTimetable,
    HeartbeatTimetable,
    IntervalTimetable,
    LocalDaysTimetable,
    OnceTimetable,
    TriggerTimetable,
)
from ..time.triggers import AnyOf, Cron, Heartbeat, Once, Timed, Trigger, parts_of
from ..time.union import Member, UnionTimetable
from ..time.units import DAY, SECOND, to_micros, to_timedelta, zone

KEYS = {"cron", "period", "heartbeat", "slowest", "any_of", "listens", "tz"}

_TICK = timedelta(microseconds=1)


def number(value: object) -> int:
    if type(value) is not int:
        raise ValueError(f"{value!r} is not a whole number")
    return value


def stored_trigger(trigger: Trigger) -> tuple[dict[str, Any], int | None]:
    """Its part of the spec, and its anchor."""
    if isinstance(trigger, Timed):
        return _stored_times(trigger)
    timed, listeners = parts_of(trigger)
    if len(timed) == 1 and timed[0].tz == trigger.tz and not isinstance(timed[0], Once):
        stored, anchor = _stored_times(timed[0])
    else:
        members = [own | {"anchor": anchor} for own, anchor in map(_stored_times, timed)]
        stored, anchor = {"any_of": members} | _stored_zone(trigger), None
    return stored | ({"listens": list(map(_stored_listener, listeners))} if listeners else {}), anchor


def _stored_zone(trigger: Trigger) -> dict[str, Any]:
    return {} if trigger.tz == "UTC" else {"tz": trigger.tz}


def _stored_times(trigger: Timed) -> tuple[dict[str, Any], int | None]:
    if isinstance(trigger, Cron):
        return {"cron": trigger.expr} | _stored_zone(trigger), None
    if isinstance(trigger, Once):
        return _stored_zone(trigger), to_micros(trigger.at)
    stored: dict[str, Any] = {"period": trigger.period // _TICK}
    if isinstance(trigger, Heartbeat):
        stored |= {"heartbeat": True, "slowest": trigger.slowest and trigger.slowest // _TICK}
        return stored | _stored_zone(trigger), None
    return stored | _stored_zone(trigger), to_micros(trigger.start) if trigger.start else None


def _stored_listener(listener: Listener) -> dict[str, Any]:
    if isinstance(listener, After):
        return {"after": listener.series, "on": listener.on}
    return {"signal": listener.name, "debounce": listener.debounce and listener.debounce // _TICK}


def read_timetable(stored: dict[str, Any], tz: str) -> TriggerTimetable:
    if "any_of" in stored:
        return UnionTimetable(tuple(map(_read_member, stored["any_of"])), tz)
    if expr := stored.get("cron"):
        cron.parse(expr)
        return CronTimetable(expr, tz)
    if not (period := stored.get("period")):
        return OnceTimetable(tz)
    if number(period) < SECOND:
        raise ValueError("its period is under a second")
    if stored.get("heartbeat"):
        return HeartbeatTimetable(period, tz, (slowest := stored.get("slowest")) and number(slowest))
    return (LocalDaysTimetable if tz != "UTC" and not period % DAY else IntervalTimetable)(period, tz)


def _read_member(stored: dict[str, Any]) -> Member:
    anchor = None if stored["anchor"] is None else number(stored["anchor"])
    return Member(read_timetable(stored, zone(stored.get("tz", "UTC")).key), anchor)


def read_listeners(stored: dict[str, Any], tz: str) -> tuple[Listener, ...]:
    return tuple(
        After(each["after"], each["on"], tz=tz)
        if "after" in each
        else OnSignal(each["signal"], each["debounce"] and to_timedelta(number(each["debounce"])), tz=tz)
        for each in stored.get("listens", ())
    )


def trigger_of(
    timetable: TriggerTimetable, anchor: int | None, listeners: tuple[Listener, ...], tz: str
) -> Trigger:
    if not listeners:
        return timetable.trigger(anchor)
    timed = timetable.triggers() if isinstance(timetable, UnionTimetable) else [timetable.trigger(anchor)]
    return AnyOf(*timed, *listeners, tz=tz) if timed or len(listeners) > 1 else listeners[0]
