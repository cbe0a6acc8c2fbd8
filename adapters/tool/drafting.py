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
from ...kernel.time.triggers import Once
from .arguments import Arguments
from .timing import WHEN, trigger_fields

NOTE = "schedule_tool"

_FIELD_OF = {
    "timezone": "tz",
    "repeat_max_iterations": "max_iterations",
    "until": "until",
    "skip_dates": "skip_dates",
    "overlap": "overlap",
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
# A schedule that is replaced passes these on, unless the call gives them.
_KEPT = ("mission", *(name for name in DEFAULTABLE if name not in ("agent", "model", "metadata")))


def draft(given: Arguments, requester: Requester, tz: str, now: datetime) -> Schedule:
    """A new schedule. One without a name is named after the call, so that the store keeps repeats as one."""
    if "task" not in given and not given.get("agent", requester.own("agent")):  # a free lane needs none
        raise InvalidInput("task", "it is missing. Say what to do on waking, or choose another action.")
    if not given.keys() & WHEN:
        raise InvalidInput(
            "when",
            "no time is given (0 counts as none). Give wake_in_minutes or wake_at for one run, or "
            "repeat_every_minutes, cron or triggers to repeat.",
        )
    fields = _fields(given, None, now)
    one_run = "at" in fields or ("triggers" in given and fields.get("max_iterations") == 1)
    fields.setdefault("target", "resume" if one_run and requester.session else "spawn")
    fields |= {"session": requester.session, "owner": requester.owner}
    schedule = parse_schedule(
        fields | _budgets(given, requester.terms.budgets), now=now, tz=tz, read_time=_time
    )

    meant = fields_of(schedule) | _relative_times(given, fields)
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
    return parse_schedule(fields | _budgets(given, _budgets_of(old)), now=now, base=old, read_time=_time)


def replace(old: Schedule, new: Schedule, given: Arguments, requester: Requester) -> Schedule:
    """A drafted schedule in the place of `old`, which passes on its budgets and what the tool cannot set."""
    kept = {name: getattr(old, name) for name in _KEPT if name not in given}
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
    return trigger_fields(given, old.trigger if old else None, now) | fields


def _time(value: object, field: str, tz: str, now: datetime) -> datetime:
    """A model's "until Friday" includes Friday."""
    return (units.last_instant if field == "until" else units.instant)(value, field, tz, now)


def _parts(prompt: str) -> dict[str, str]:
    parts = {}
    for name, heading in reversed(_SECTIONS.items()):
        if heading in prompt:
            prompt, _, parts[name] = prompt.rpartition(heading)
    return parts | {"task": prompt}


def _relative_times(given: Arguments, fields: dict[str, Any]) -> dict[str, object]:
    """The times that count from the moment of the call, as they were given."""
    first = next((name for name in ("at", "any_of") if name in fields), "start")
    found = {first: given["wake_in_minutes"]} if "wake_in_minutes" in given else {}
    for name, field in (("wake_at", first), ("until", "until")):
        if name in given and units.is_delay(given[name]):
            found[field] = given[name]
    if "any_of" in found:  # the time is inside it
        found["any_of"] = {name: given[name] for name in WHEN if name in given}
    return found
