"""What the model is told about the tool."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...kernel.model.schedule import Priority, Target
from ...kernel.time.units import duration_text

NAME = "schedule"
ACTIONS = ("create", "list", "update", "pause", "resume", "cancel")
# Some clients make every argument required and none nullable, so an optional choice needs a word for "unset".
NO_CHOICE = "n/a"


class Argument(NamedTuple):
    kind: str  # a JSON Schema type
    help: str
    choices: Sequence[str] = ()


ARGUMENTS = {
    "action": Argument("string", "What to do.", ACTIONS),
    "task": Argument(
        "string", "What to do on waking. Write it so that it is clear without this conversation."
    ),
    "wake_in_minutes": Argument("number", "Run this many minutes from now. With a repeat, the first run."),
    "wake_at": Argument(
        "string", "Run at this ISO 8601 time, such as 2031-07-05T08:00. With a repeat, the first run."
    ),
    "repeat_every_minutes": Argument("number", "Repeat at this interval."),
    "cron": Argument(
        "string", "Repeat at times of day: five fields, such as '0 9 * * 1-5' for weekdays at 09:00."
    ),
    "timezone": Argument("string", "IANA zone of cron and of times without an offset, if not the user's."),
    "repeat_max_iterations": Argument("integer", "Stop repeating after this many runs. Default: no end."),
    "until": Argument("string", "Stop repeating after this ISO 8601 time."),
    "name": Argument(
        "string", "A short name. Creating it again replaces that schedule. With list, a search."
    ),
    "schedule_id": Argument(
        "string", "The id or name to update, pause, resume or cancel, or to list in full."
    ),
    "target": Argument(
        "string",
        "resume wakes this conversation (default for one run). spawn starts a fresh one that reports back "
        "(default for a repeat). ambient queues one run for the host's background cycle.",
        tuple(map(str, Target)),
    ),
    "priority": Argument("string", "Who goes first when many are due.", tuple(map(str, Priority))),
    "relevant_files": Argument("array", "Files that the run should look at."),
    "background_context": Argument("string", "What the run needs to know."),
    "success_criteria": Argument("string", "How the run can tell that it is done."),
    "monitor": Argument("string", "A check that runs first; you are woken only when its output is new."),
    "agent": Argument("string", "The agent that is to run it, if not the usual one."),
    "run_budget_usd": Argument("number", "The ceiling for one run, in dollars."),
    "daily_budget_usd": Argument("number", "The ceiling for this schedule in a day, in dollars."),
    "monthly_budget_usd": Argument("number", "The same for a month."),
    "intent": Argument("string", "Ignored."),
}


def schema(monitors: Sequence[str], agents: Sequence[str]) -> dict[str, Any]:
    """Plain JSON Schema, with no union and no null, since Gemini takes neither."""
    offered = {"monitor": monitors, "agent": agents}
    properties: dict[str, Any] = {}
    for name, (kind, text, choices) in ARGUMENTS.items():
        if name in offered and not offered[name]:
            continue
        properties[name] = {"type": kind, "description": text}
        if choices := offered.get(name, choices):
            properties[name]["enum"] = [*choices] if name == "action" else [*choices, NO_CHOICE]
        if kind == "array":
            properties[name]["items"] = {"type": "string"}
    return {"type": "object", "properties": properties, "required": ["action"]}


def strict(plain: dict[str, Any]) -> dict[str, Any]:
    """OpenAI's strict mode wants every property required, so those that are optional take null."""
    properties = {
        name: each if name in plain["required"] else _nullable(each)
        for name, each in plain["properties"].items()
    }
    return plain | {"properties": properties, "required": list(properties), "additionalProperties": False}


def _nullable(plain: dict[str, Any]) -> dict[str, Any]:
    choices = {"enum": [*plain["enum"], None]} if "enum" in plain else {}
    return plain | {"type": [plain["type"], "null"]} | choices


def description(tz: str, floor: int) -> str:
    """It holds no time of day, so that a prompt cache that includes it stays valid."""
    return (
        "Schedule work for later, once or repeatedly, and list, update, pause, resume or cancel your "
        "schedules. To create one, give task and say when: wake_in_minutes or wake_at for one run, "
        "repeat_every_minutes or cron to repeat. To repeat, make one recurring schedule and not a chain of "
        f"single runs. Runs must be at least {duration_text(floor)} apart. The user's zone is {tz}; list "
        "tells you the current time. Leave unset what you do not need, or if you must give it, give 0, '' or "
        f"{NO_CHOICE}. An update changes only what you give."
    )
