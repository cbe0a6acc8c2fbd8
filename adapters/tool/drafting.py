"""A call's arguments as a `Schedule`.

Whether the agent may have that schedule is for its owner's handle to say. The tool keeps a note in its metadata: a
digest of the call that made it, by which a repeat of that call is known.
"""

import hashlib
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from attrs import evolve

from ...kernel import codec
from ...kernel.errors import InvalidInput
from ...kernel.model.budget import Budget
from ...kernel.model.options import BUDGETS
from ...kernel.model.parsing import fields_of, parse_schedule
from ...kernel.model.schedule import Schedule
from ...kernel.model.terms import DEFAULTABLE
from ...kernel.rules.requests import Requester
from ...kernel.time import units
from ...kernel.time.triggers import Cron, Every, Once
from .arguments import Arguments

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
    "agent": "agent",
}
_SECTIONS = {
    "background_context": "\n\nBackground:\n",
    "relevant_files": "\n\nRelevant files:\n",
    "success_criteria": "\n\nSuccess criteria:\n",
}
# The tool has no argument for these, so a schedule that it replaces passes them on.
_KEPT = ("mission", *(name for name in DEFAULTABLE if name not in ("agent", "model", "metadata")))
_WHEN = ("wake_in_minutes", "wake_at", "repeat_every_minutes", "cron")


def draft(given: Arguments, requester: Requester, tz: str, now: datetime) -> Schedule:
    """A new schedule. One without a name is named after the call, so that the store keeps repeats as one."""
    if "task" not in given and not given.get("agent", requester.own("agent")):  # a free lane needs none
        raise InvalidInput("task", "it is missing. Say what to do on waking, or choose another action.")
    if not given.keys() & _WHEN:
        raise InvalidInput(
            "when",
            "no time is given (0 counts as none). Give wake_in_minutes or wake_at for one run, or "
            "repeat_every_minutes or cron to repeat.",
        )
    fields = _fields(given, None, now)
    fields.setdefault("target", "resume" if "at" in fields and requester.session else "spawn")
    fields |= {"session": requester.session, "owner": requester.owner}
    schedule = parse_schedule(fields | _budgets(given, requester.terms.budgets), now=now, tz=tz)

    meant = fields_of(schedule) | _delays(given, fields)
    digest = hashlib.sha256(codec.canonical(meant).encode()).hexdigest()[:16]
    words = "-".join(re.findall(r"[^\W_]+", given.get("task", "")[:200].lower())[:4])[:32]
    return evolve(
        schedule,
        name=schedule.name or f"{words or 'task'}-{digest[:10]}",
        metadata={NOTE: {"call": digest}},
    )


def revise(old: Schedule, given: Arguments, requester: Requester, now: datetime) -> Schedule:
    """`old` with the changes that are given."""
    fields = _fields(given, old, now)
    fields.setdefault("target", old.target)
    if fields.get("agent", old.agent) != old.agent:
        fields["model"] = requester.model_for(fields["agent"])
    return parse_schedule(fields | _budgets(given, _budgets_of(old)), now=now, base=old)


def replace(old: Schedule, new: Schedule, given: Arguments, requester: Requester) -> Schedule:
    """A drafted schedule in the place of `old`, which passes on its budgets and what the tool cannot set."""
    kept = {name: getattr(old, name) for name in _KEPT}
    kept["active_hours"] = None if isinstance(new.trigger, Once) else old.active_hours
    if isinstance(old.monitor, tuple):
        kept["monitor"] = old.monitor
    if new.agent in (None, old.agent):
        kept |= {"agent": old.agent, "model": old.model}
    else:
        kept["model"] = requester.model_for(new.agent)
    return evolve(new, **kept, **_budgets(given, _budgets_of(old)), metadata=old.metadata | new.metadata)


def call_of(schedule: Schedule) -> object:
    note = schedule.metadata.get(NOTE)
    return note.get("call") if isinstance(note, dict) else None


def without_call(schedule: Schedule) -> Schedule:
    """For one that has been edited, and so is no longer what its call asked for."""
    if NOTE not in schedule.metadata:
        return schedule
    return evolve(schedule, metadata=schedule.metadata | {NOTE: {"call": None}})


def _budgets_of(schedule: Schedule) -> dict[str, Budget | None]:
    return {name: getattr(schedule, name) for name in BUDGETS}


def _budgets(given: Arguments, present: Mapping[str, Budget | None]) -> dict[str, Any]:
    """The `present` budgets, with the dollars that are asked for."""
    budgets = {name: present.get(name) for name in BUDGETS}
    for name, budget in budgets.items():
        if (asked := given.get(f"{name}_usd")) is not None:
            budgets[name] = evolve(budget or Budget(), usd=asked)
    return budgets


def _fields(given: Arguments, old: Schedule | None, now: datetime) -> dict[str, Any]:
    fields = {field: given[name] for name, field in _FIELD_OF.items() if name in given}
    if given.keys() & {"task", *_SECTIONS}:
        parts = (_parts(old.prompt) if old else {}) | given
        sections = (heading + parts[name] for name, heading in _SECTIONS.items() if name in parts)
        fields["prompt"] = parts.get("task", "") + "".join(sections)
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
            "when", f"{' and '.join(named)} each say when. Keep one, and leave the rest unset."
        )
    fields: dict[str, Any] = {}
    if (period := given.get("repeat_every_minutes")) is not None:
        if period < units.SECOND:
            raise InvalidInput(
                "repeat_every_minutes", "it is below 1. Give 1 or more, or leave it unset for one run."
            )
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
