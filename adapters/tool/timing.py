"""The arguments that say when, as the fields of a trigger."""

from datetime import datetime
from typing import Any

from ...kernel.errors import InvalidInput
from ...kernel.model.options import OPTIONS, TRIGGERS
from ...kernel.time import units
from ...kernel.time.triggers import AnyOf, Trigger
from .arguments import Arguments

Fields = dict[str, Any]

_TIMES = ("wake_in_minutes", "wake_at", "repeat_every_minutes", "cron")
WHEN = (*_TIMES, "triggers")

# By kind of trigger: the field that an update's time moves, or else the argument to use.
_MOVED = {"at": "at", "interval": "start", "calendar": "start"}
_SET_BY = {"cron": "cron", "heartbeat": "repeat_every_minutes"}


def trigger_fields(given: Arguments, old: Trigger | None, now: datetime) -> Fields:
    """`old` is the trigger of a series that is being updated. Whatever is given takes the place of all of it."""
    named = [name for name in _TIMES if name in given]
    if len(named) > 1 and ("cron" in named or named[:2] == ["wake_in_minutes", "wake_at"]):
        raise InvalidInput(
            "when", f"{' and '.join(named)} each say when. Keep one, and leave the rest unset."
        )
    if named and isinstance(old, AnyOf) and "triggers" not in given:
        raise InvalidInput(
            named[0],
            "this schedule has several triggers. Also give in triggers all the others that it is to keep.",
        )
    members = [*_repeat(given), *given.get("triggers", ())]
    if (first := _first_run(given, now)) is not None:
        if old is not None and not members:
            return _moved(old, first, named[0])
        members = _starting(members, first)
    if not members:
        return {}
    fields = {"any_of": members} if len(members) > 1 else members[0]
    return (
        fields if any(map(_repeats, members)) else fields | {"skip_dates": None}
    )  # it has no dates left to skip


def _repeats(member: Fields) -> bool:
    return bool(member.keys() & OPTIONS["start"].triggers)


def _repeat(given: Arguments) -> list[Fields]:
    if (period := given.get("repeat_every_minutes")) is None:
        return [{"cron": given["cron"]}] if "cron" in given else []
    if period < units.SECOND:
        raise InvalidInput(
            "repeat_every_minutes", "it is below 1. Give 1 or more, or leave it unset for one run."
        )
    return [{"interval": units.to_timedelta(period)}]


def _first_run(given: Arguments, now: datetime) -> datetime | str | None:
    if (delay := given.get("wake_in_minutes")) is None:
        return given.get("wake_at")
    if delay < 0:
        raise InvalidInput("wake_in_minutes", "it is negative, which is in the past. Give 1 or more.")
    return now + units.to_timedelta(delay)


def _starting(members: list[Fields], first: datetime | str) -> list[Fields]:
    """Those that repeat start at `first`. If none does, it is a trigger of its own."""
    if not any(map(_repeats, members)):
        return [{"at": first}, *members]
    return [each | {"start": first} if _repeats(each) else each for each in members]


def _moved(old: Trigger, first: datetime | str, argument: str) -> Fields:
    [kind] = old.fields().keys() & TRIGGERS
    if kind in _MOVED:
        return {_MOVED[kind]: first}
    raise InvalidInput(
        argument,
        f"this schedule repeats. Change its {_SET_BY.get(kind, 'triggers')}, or create a separate one.",
    )
