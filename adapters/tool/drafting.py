"""A call's arguments as a `Schedule`.

The tool keeps a note in the schedule's metadata: a digest of the call that made it, by which a repeat of
that call is known, and the budgets that the agent chose, by which any other is known to be the host's.
"""

import hashlib
import re
from datetime import datetime
from typing import Any

from attrs import evolve, frozen

from ...kernel import codec
from ...kernel.errors import InvalidInput
from ...kernel.model.budget import Budget
from ...kernel.model.parsing import fields_of, parse_schedule
from ...kernel.model.schedule import Schedule
from ...kernel.time import units
from ...kernel.time.triggers import Cron, Every, Once
from .arguments import Arguments
from .limits import BUDGETS, Limits, check_within

NOTE = "schedule_tool"

_FIELD_OF = {
    "cron": "cron",
    "timezone": "tz",
    "repeat_max_iterations": "max_iterations",
    "until": "until",
    "name": "name",
    "target": "target",
    "priority": "priority",
    "monitor": "monitor",
}
_SECTIONS = {
    "background_context": "\n\nBackground:\n",
    "relevant_files": "\n\nRelevant files:\n",
    "success_criteria": "\n\nSuccess criteria:\n",
}
_HOSTS_OPTIONS = ("mission", "shape", "timeout", "retries", "stagger", "max_lateness", "monitor_timeout")
_WHEN = ("wake_in_minutes", "wake_at", "repeat_every_minutes", "cron")


@frozen
class Caller:
    """Whose call it is."""

    owner: str
    session: str | None  # the conversation; a spawned run of a series with no session has none
    tz: str
    in_run: bool = False
    scout: bool = False


def draft(given: Arguments, caller: Caller, limits: Limits, now: datetime) -> Schedule:
    """A new schedule. One without a name is named after the call, so that the store keeps repeats as one."""
    if "task" not in given:
        raise InvalidInput("task", "it is missing. Say what to do on waking, or choose another action.")
    if not given.keys() & _WHEN:
        raise InvalidInput(
            "when",
            "no time is given (0 counts as none). Give wake_in_minutes or wake_at for one run, or "
            "repeat_every_minutes or cron to repeat.",
        )
    fields = _fields(given, None, now)
    fields.setdefault("target", "resume" if "at" in fields and caller.session else "spawn")
    fields |= {"session": caller.session, "owner": caller.owner}
    budgets, note = _budgets(given, limits, None)
    schedule = parse_schedule(fields | budgets, now=now, tz=caller.tz)
    limits.check(schedule)

    meant = fields_of(schedule) | _delays(given, fields)
    digest = hashlib.sha256(codec.canonical(meant).encode()).hexdigest()[:16]
    words = "-".join(re.findall(r"[^\W_]+", given["task"][:200].lower())[:4])[:32]
    return evolve(
        schedule,
        name=schedule.name or f"{words or 'task'}-{digest[:10]}",
        metadata={NOTE: note | {"call": digest}},
    )


def revise(old: Schedule, given: Arguments, limits: Limits, now: datetime) -> Schedule:
    """`old` with the changes that are given."""
    fields = _fields(given, old, now)
    fields.setdefault("target", old.target)
    budgets, note = _budgets(given, limits, old)
    new = parse_schedule(fields | budgets, now=now, base=old)
    limits.check(new, old)
    if new == old or NOTE not in old.metadata:
        return new
    return evolve(new, metadata=new.metadata | {NOTE: note | {"call": None}})


def replace(old: Schedule, new: Schedule, given: Arguments, limits: Limits) -> Schedule:
    """A drafted schedule in the place of `old`, which passes on its budgets and what only the host can set."""
    kept = {name: getattr(old, name) for name in _HOSTS_OPTIONS}
    kept["active_hours"] = None if isinstance(new.trigger, Once) else old.active_hours
    if isinstance(old.monitor, tuple):
        kept["monitor"] = old.monitor
    budgets, note = _budgets(given, limits, old)
    metadata = old.metadata | {NOTE: note | {"call": call_of(new)}}
    return evolve(new, **kept, **budgets, metadata=metadata)


def call_of(schedule: Schedule) -> object:
    return _note(schedule).get("call")


def _budgets(given: Arguments, limits: Limits, old: Schedule | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The three budgets, and the note that says which of them are the agent's own and so may be raised."""
    note = dict(_note(old)) if old else {}
    budgets = {name: getattr(old, name) if old else limits.budgets.get(name) for name in BUDGETS}
    for name, current in budgets.items():
        if (asked := given.get(f"{name}_usd")) is not None:
            own = old is None or current is None or note.get(name) == str(current)
            for ceiling in (limits.budgets.get(name), None if own else current):
                check_within(name, asked, ceiling, "the host's limit")
            budgets[name] = evolve(current or Budget(), usd=asked)
            note[name] = str(budgets[name]) if own else None
    return budgets, note


def _note(schedule: Schedule) -> dict[str, Any]:
    note = schedule.metadata.get(NOTE)
    return note if isinstance(note, dict) else {}


def _fields(given: Arguments, old: Schedule | None, now: datetime) -> dict[str, Any]:
    fields = {field: given[name] for name, field in _FIELD_OF.items() if name in given}
    if given.keys() & {"task", *_SECTIONS}:
        parts = (_parts(old.prompt) if old else {}) | given
        sections = (heading + parts[name] for name, heading in _SECTIONS.items() if name in parts)
        fields["prompt"] = parts["task"] + "".join(sections)
    if re.fullmatch(r"\s*\d{4}-\d\d-\d\d\s*", fields.get("until", "")):  # "until Friday" includes Friday
        fields["until"] += "T23:59:59"
    return fields | _timing(given, old, now)


def _parts(prompt: str) -> dict[str, str]:
    parts = {}
    for name, heading in reversed(_SECTIONS.items()):
        if heading in prompt:
            prompt, _, parts[name] = prompt.rpartition(heading)
    return parts | {"task": prompt}


def _timing(given: Arguments, old: Schedule | None, now: datetime) -> dict[str, Any]:
    named = [name for name in _WHEN if name in given]
    if len(named) > 1 and ("cron" in named or named[:2] == ["wake_in_minutes", "wake_at"]):
        raise InvalidInput(
            "when", f"{' and '.join(named)} each say when. Keep one, and set the rest to null."
        )
    fields: dict[str, Any] = {}
    if (period := given.get("repeat_every_minutes")) is not None:
        if period < units.SECOND:
            raise InvalidInput("repeat_every_minutes", "it is below 1. Give 1 or more, or null for one run.")
        fields["interval"] = units.to_timedelta(period)
    first = given.get("wake_at")
    if (delay := given.get("wake_in_minutes")) is not None:
        if delay < 0:
            raise InvalidInput("wake_in_minutes", "it is negative, which is in the past. Give 1 or more.")
        first = now + units.to_timedelta(delay)
    if first is not None:
        trigger = old.trigger if old and not fields else None
        if trigger is not None and not isinstance(trigger, Once | Every):
            kind = "cron" if isinstance(trigger, Cron) else "repeat_every_minutes"
            raise InvalidInput(
                named[0], f"this schedule repeats. Change its {kind}, or create a separate one."
            )
        fields["start" if fields or isinstance(trigger, Every) else "at"] = first
    return fields


def _delays(given: Arguments, fields: dict[str, Any]) -> dict[str, object]:
    """The times that were given relative to now, as they were given."""
    first = "at" if "at" in fields else "start"
    delays = {first: given["wake_in_minutes"]} if "wake_in_minutes" in given else {}
    for name, field in (("wake_at", first), ("until", "until")):
        if name in given and not given[name][0].isdigit():
            delays[field] = given[name]
    return delays
