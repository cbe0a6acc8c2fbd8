"""What the model is told about the tool."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...kernel.model.schedule import Overlap, Priority, Target
from ...kernel.model.terms import Terms
from ...kernel.time.units import duration_text

NAME = "schedule"
ACTIONS = ("create", "list", "update", "pause", "resume", "cancel", "backfill", "stop_backfill")
KINDS = ("calendar", "cron", "signal", "after_ok", "after_failed", "after_any")  # of an item of `triggers`
# Some clients make every argument required and none nullable, so an optional choice needs a word for "unset".
NO_CHOICE = "n/a"


class Argument(NamedTuple):
    kind: str  # a JSON Schema type
    help: str
    choices: Sequence[str] = ()


# A request to Anthropic may have 24 optional properties in all its strict tools, and all but `action` are optional.
# That is all 24, so the properties inside `triggers` and `backfill` are required.
ARGUMENTS = {
    "action": Argument("string", "What to do.", ACTIONS),
    "task": Argument(
        "string", "What to do on waking. Write it so that it is clear without this conversation."
    ),
    "wake_in_minutes": Argument("number", "Run this many minutes from now. With a repeat, the first run."),
    "wake_at": Argument(
        "string", "Run at this time: 2031-07-05T08:00, or tomorrow 9am. With a repeat, the first run."
    ),
    "repeat_every_minutes": Argument("number", "Repeat at this interval."),
    "cron": Argument(
        "string", "Repeat at times of day: five fields, such as '0 9 * * 1-5' for weekdays at 09:00."
    ),
    "triggers": Argument("array", "More ways to say when. Each wakes it. An update replaces them all."),
    "skip_dates": Argument("array", "Such as 2031-12-24, 2031-08-01..2031-08-15 or holidays:US."),
    "overlap": Argument("string", "If the last run is still going. Default: skip.", tuple(map(str, Overlap))),
    "timezone": Argument("string", "IANA zone of its times, if not the user's."),
    "repeat_max_iterations": Argument("integer", "Stop repeating after this many runs. Default: no end."),
    "until": Argument("string", "Stop repeating after this time."),
    "name": Argument(
        "string", "A short name. Creating it again replaces that schedule. With list, a search."
    ),
    "schedule_id": Argument("string", "The id or name to act on, or to list in full."),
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
    "backfill": Argument("object", "For that action: a span of past times to run."),
}


def schema(terms: Terms) -> dict[str, Any]:
    """Plain JSON Schema, with no union and no null, since Gemini takes neither."""
    offered = {"monitor": terms.monitors or (), "agent": terms.agents}
    properties: dict[str, Any] = {}
    for name, (kind, text, choices) in ARGUMENTS.items():
        if name in offered and not offered[name]:
            continue
        properties[name] = {"type": kind, "description": text}
        if choices := offered.get(name, choices):
            properties[name]["enum"] = [*choices] if name == "action" else [*choices, NO_CHOICE]
        if kind == "array":
            properties[name]["items"] = {"type": "string"}
    properties["triggers"]["items"] = _trigger(terms)
    properties["backfill"] |= _object(
        {
            "from": _text("Such as 2031-07-01 or 7d ago."),
            "to": {"type": "string"},
            "redo": {"type": "boolean", "description": "Also those that succeeded."},
            "code": _text("'' to see the plan. Its code starts it."),
        }
    )
    return {"type": "object", "properties": properties, "required": ["action"]}


def _trigger(terms: Terms) -> dict[str, Any]:
    signals = [name for names in terms.signals for name in names]
    kinds = [kind for kind in KINDS if kind != "signal" or signals or not terms.signals]
    named = f" Signals: {', '.join(signals)}." if signals else ""
    return _object(
        {
            "kind": {"type": "string", "enum": kinds},
            "value": _text(
                "An RRULE such as FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9, a cron, a signal's name, "
                f"or the schedule whose runs it follows.{named}"
            ),
            "debounce": _text("To gather a burst of signals: 30s, say. Or ''."),
        }
    )


def _text(help: str) -> dict[str, Any]:
    return {"type": "string", "description": help}


def _object(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def strict(plain: dict[str, Any]) -> dict[str, Any]:
    """OpenAI's strict mode wants every property required, so those that are optional take null."""
    if "items" in plain:
        return plain | {"items": strict(plain["items"])}
    if "properties" not in plain:
        return plain
    properties = {
        name: strict(each) if name in plain["required"] else _nullable(strict(each))
        for name, each in plain["properties"].items()
    }
    return plain | {"properties": properties, "required": list(properties), "additionalProperties": False}


def _nullable(plain: dict[str, Any]) -> dict[str, Any]:
    choices = {"enum": [*plain["enum"], None]} if "enum" in plain else {}
    return plain | {"type": [plain["type"], "null"]} | choices


def description(tz: str, floor: int) -> str:
    """It holds no time of day, so that a prompt cache that includes it stays valid."""
    return (
        "Schedule work for later, and manage your schedules. To create one, give task and say when: "
        "wake_in_minutes or wake_at for one run; repeat_every_minutes, cron or triggers to repeat. To repeat, make "
        "one recurring schedule and not a chain of single runs. To wait for an approval, give a signal trigger, "
        "repeat_max_iterations 1 and until. "
        f"Runs must be at least {duration_text(floor)} apart. The user's zone is {tz}; list "
        "tells you the current time. Leave unset what you do not need, or if you must give it, give 0, '' or "
        f"{NO_CHOICE}. An update changes only what you give."
    )
