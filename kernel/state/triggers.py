"""The stored form of a trigger: its timetable, and the listeners beside that."""

from datetime import timedelta
from typing import Any

from ..errors import InvalidInput
from ..time import cron, rrule
from ..time.listeners import After, Listener, OnSignal
from ..time.skipping import SkippedDates
from ..time.timetables import (
    CalendarTimetable,
    CronTimetable,
    HeartbeatTimetable,
    IntervalTimetable,
    LocalDaysTimetable,
    OnceTimetable,
    TriggerTimetable,
)
from ..time.triggers import AnyOf, Calendar, Cron, Heartbeat, Once, Timed, Trigger, parts_of
from ..time.union import Member, UnionTimetable
from ..time.units import DAY, SECOND, to_micros, to_timedelta, zone

KEYS = {"cron", "calendar", "pinned", "period", "heartbeat", "slowest", "any_of", "listens", "tz"}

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
    stored: dict[str, Any]
    if isinstance(trigger, Once):
        return _stored_zone(trigger), to_micros(trigger.at)
    if isinstance(trigger, Cron):
        stored = {"cron": trigger.expr}
    elif isinstance(trigger, Calendar):
        stored = {"calendar": trigger.rule}
    else:
        stored = {"period": trigger.period // _TICK}
    if isinstance(trigger, Heartbeat):
        stored |= {"heartbeat": True, "slowest": trigger.slowest and trigger.slowest // _TICK}
        return stored | _stored_zone(trigger), None
    return stored | _stored_zone(trigger), to_micros(trigger.start) if trigger.start else None


def _stored_listener(listener: Listener) -> dict[str, Any]:
    if isinstance(listener, After):
        return {"after": listener.series, "on": listener.on}
    return {"signal": listener.name, "debounce": listener.debounce and listener.debounce // _TICK}


def read_zone(stored: dict[str, Any]) -> str:
    """UTC stands in for a zone that this process does not know."""
    try:
        return zone(stored.get("tz", "UTC")).key
    except InvalidInput:
        return "UTC"


def unknown_in(stored: dict[str, Any], keys: set[str]) -> list[str]:
    """The options and zones that this process does not know, in a spec and in the members of its union."""
    unknown = [f"option {name}" for name in sorted(stored.keys() - keys)]
    if read_zone(stored) == "UTC" != stored.get("tz", "UTC"):
        unknown.append("zone " + stored["tz"])
    return unknown + [
        each for member in stored.get("any_of", ()) for each in unknown_in(member, {*KEYS, "anchor"})
    ]


def read_timetable(stored: dict[str, Any], tz: str, skipped: SkippedDates | None) -> TriggerTimetable:
    if "any_of" in stored:
        return UnionTimetable(tuple(_read_member(each, skipped) for each in stored["any_of"]), tz)
    if rule := stored.get("calendar"):
        return CalendarTimetable(rrule.parse(rule), tz, skipped, bool(stored.get("pinned")))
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


def _read_member(stored: dict[str, Any], skipped: SkippedDates | None) -> Member:
    timetable = read_timetable(stored, read_zone(stored), skipped)
    anchor = None if stored["anchor"] is None else number(stored["anchor"])
    return Member(
        timetable, (anchor or 0) if timetable.once else anchor
    )  # an unknown kind reads as a one-shot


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
