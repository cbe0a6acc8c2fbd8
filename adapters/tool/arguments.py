"""A call as a model sent it, reduced to the arguments that it meant."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ...kernel import codec
from ...kernel.checks import MAX_PROMPT, text, whole
from ...kernel.errors import InvalidInput, shown, suggestion
from ...kernel.model.budget import Budget
from ...kernel.model.parsing import parse_budget, parse_number
from ...kernel.time import units
from ...kernel.time.triggers import MAX_TRIGGERS
from .schema import ACTIONS, ARGUMENTS, KINDS, NO_CHOICE

MAX_CALL = 4 * MAX_PROMPT
MAX_FILES = 200
MAX_DATES = 1000

Arguments = dict[str, Any]


class BackfillArguments(NamedTuple):
    start: str
    end: str
    redo: bool
    code: str  # of the plan that the model has seen


_ALIASES = {
    "prompt": "task",
    "message": "task",
    "id": "schedule_id",
    "tz": "timezone",
    "max_iterations": "repeat_max_iterations",
    "run_budget": "run_budget_usd",
    "daily_budget": "daily_budget_usd",
    "monthly_budget": "monthly_budget_usd",
}
# The library's names for what is in `triggers`. A model that knows them may send them beside it, or as an item of it.
_TRIGGER_FIELDS = ("calendar", "on_signal", "debounce", "after_series", "after_on")
_ACTION_ALIASES = {"add": "create", "show": "list", "edit": "update", "delete": "cancel", "remove": "cancel"}
_NOTHING = ("", "null", "none", NO_CHOICE, "undefined", "[]", "{}")
_EXAMPLE = '{"task": "Check the build", "wake_in_minutes": 10}'


def read_arguments(sent: object) -> Arguments:
    """`action` and whatever else is real. Minutes become microseconds, and budgets dollars."""
    given: Arguments = {}
    call, zero_iterations = _as_mapping(sent), False
    for key, value in call.items():
        name = str(key).strip().lower().replace("-", "_")
        name = _ALIASES.get(name, name)
        zero_iterations |= name == "repeat_max_iterations" and _is_zero(value)
        if name == "intent" or _is_filler(value):
            continue
        if name not in ARGUMENTS and name not in _TRIGGER_FIELDS:
            hint = suggestion(name, ARGUMENTS) or f" The arguments are: {', '.join(ARGUMENTS)}."
            raise InvalidInput(shown(key).strip("'"), f"there is no such argument.{hint}")
        if name in given:
            raise InvalidInput(name, f"it is given twice, once as {shown(key)}. Keep one.")
        given[name] = value
    action = _action(given.pop("action", "create"))
    if action not in ("create", "update"):  # nothing else is used, so nothing else can be wrong
        used = ("schedule_id", "name", *["backfill"] * (action == "backfill"))
        return {"action": action} | {name: _read(name, given[name]) for name in used if name in given}
    if _backfill("backfill", given.pop("backfill", {})):
        raise InvalidInput(
            "backfill", f"it does not go with {action}. Use the action backfill, or leave it unset."
        )
    loose = {name: given.pop(name) for name in _TRIGGER_FIELDS if name in given}
    items = [*_items("triggers", given.pop("triggers", []), MAX_TRIGGERS), loose]
    read = {name: _read(name, value) for name, value in given.items()}
    if triggers := list(filter(None, map(_trigger, items))):
        read["triggers"] = triggers
    repeats = read.keys() & {"repeat_every_minutes", "cron", "triggers"}
    if zero_iterations and repeats and not _fills_everything(call):
        raise InvalidInput(
            "repeat_max_iterations",
            "0 would mean no runs at all. Give 1 or more, or leave it unset for no end.",
        )
    return {"action": action} | read


def _read(name: str, value: object) -> Any:
    return _READERS[name](name, value) if name in _READERS else _text(name, value)


def _as_mapping(sent: object) -> Mapping[Any, Any]:
    for _ in range(2):  # models sometimes encode the object twice
        if isinstance(sent, str | bytes):
            if len(sent) > MAX_CALL:
                raise InvalidInput("arguments", f"they are over {MAX_CALL:,} characters. Shorten the task.")
            try:
                sent = codec.loads(sent or "{}")
            except ValueError as error:
                raise InvalidInput(
                    "arguments", f"they are not JSON ({error}). Send, say, {_EXAMPLE}."
                ) from None
    if sent is None:
        return {}
    if not isinstance(sent, Mapping):
        raise InvalidInput("arguments", f"{shown(sent)} is not a JSON object. Send, say, {_EXAMPLE}.")
    return sent


def _fills_everything(call: Mapping[Any, Any]) -> bool:
    """Whether it comes from a model that must give every argument a value, for which 0 is the only way to unset one."""
    return all(call.get(name) is not None for name in ARGUMENTS.keys() - {"monitor", "agent", "backfill"})


def _is_zero(value: object) -> bool:
    if isinstance(value, str):
        return value.strip() in ("0", "0.0", "0.00")
    return isinstance(value, int | float) and not isinstance(value, bool) and value == 0


def _is_filler(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(not isinstance(item, list | tuple) and _is_filler(item) for item in value)
    if isinstance(value, str) and value.strip().lower() in _NOTHING:
        return True
    return value is None or value is False or value == {} or _is_zero(value)


def _action(value: object) -> str:
    word = _text("action", value).lower()
    if (action := _ACTION_ALIASES.get(word, word)) not in ACTIONS:
        raise InvalidInput(
            "action", f"{shown(value)} is not one of {', '.join(ACTIONS)}.{suggestion(word, ACTIONS)}"
        )
    return action


def _text(name: str, value: Any) -> str:
    return text(name, value).strip()


def _prose(name: str, value: object) -> str:
    """Text, or a list of points."""
    if isinstance(value, list):
        return _text(name, "\n".join(f"- {_text(name, point)}" for point in value if point))
    return _text(name, value)


def _minutes(name: str, value: object) -> int:
    with suppress(InvalidInput):
        value = parse_number(value, name)
    if isinstance(value, str):  # it has units of its own, as in "2h"
        with suppress(InvalidInput):
            if value.strip()[-1].isalpha():
                return units.duration(value, name)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        if abs(value) <= 36_500 * 1440 and math.isfinite(value):
            return round(value * units.MINUTE)
    raise InvalidInput(
        name, f"{shown(value)} is not a number of minutes within 100 years. Give one such as 15."
    )


def _count(name: str, value: object) -> int:
    return whole(parse_number(value, name), name, least=1, most=10**9)


def _dollars(name: str, value: object) -> float:
    budget = parse_budget(value, name)
    if not budget.usd or budget != Budget(usd=budget.usd):
        raise InvalidInput(
            name, f"{shown(value)} is not an amount of dollars. Give one such as 0.50, or leave it unset."
        )
    return budget.usd


def _decoded(value: object) -> object:
    """Models sometimes send a list or an object as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return codec.loads(value)
    return value


def _items(name: str, value: object, most: int, what: str = "items. Give fewer") -> list[Any]:
    """A list, or its only item."""
    items = _decoded(value)
    items = [items] if isinstance(items, str | Mapping) else items
    if not isinstance(items, list | tuple) or len(items) > most:
        raise InvalidInput(name, f"{shown(value)} is not a list of up to {most:,} {what}.")
    return [each for each in items if not _is_filler(each)]


def _files(name: str, value: object) -> str:
    return _prose(name, _items(name, value, MAX_FILES, "paths. Name a folder instead"))


def _dates(name: str, value: object) -> str:
    return ",".join(_text(name, each) for each in _items(name, value, MAX_DATES))


def _members(name: str, value: object, known: Collection[str], example: str) -> dict[str, Any]:
    """Those of an object that are not filler."""
    if not isinstance(members := _decoded(value), Mapping) or members.keys() - known:
        raise InvalidInput(name, f"{shown(value)} is not understood. Write it like {example}.")
    return {key: each for key, each in members.items() if not _is_filler(each)}


def _trigger(item: object) -> dict[str, Any]:
    """An item of `triggers` as the library's fields. One that is only filler has none."""
    example = '[{"kind": "signal", "value": "ci-failed", "debounce": ""}]'
    given = _members("triggers", item, ("kind", "value", "cron", *_TRIGGER_FIELDS), example)
    fields: dict[str, Any] = {
        name: _text("triggers", str(each) if isinstance(each, int | float) else each)
        for name, each in given.items()
    }
    kind = fields.pop("kind", "").lower()
    if (value := fields.pop("value", None)) is None:
        return fields
    if kind not in KINDS:
        raise InvalidInput(
            "triggers", f"the kind {shown(kind)} is not one of {', '.join(KINDS)}.{suggestion(kind, KINDS)}"
        )
    if kind == "signal":
        return {"on_signal": value, "debounce": None} | fields
    if kind.startswith("after_"):
        return {"after_series": value, "after_on": kind.removeprefix("after_")} | fields
    return {kind: value} | fields


def _backfill(name: str, value: object) -> BackfillArguments | None:
    example = '{"from": "7d ago", "to": "yesterday", "redo": false, "code": ""}'
    given = _members(name, value, ("from", "to", "redo", "code"), example)
    if "from" not in given:
        return None
    if (redo := str(given.pop("redo", False)).lower()) not in ("true", "false"):
        raise InvalidInput(name, f"its redo is neither true nor false. Write it like {example}.")
    texts = {key: _text(name, each) for key, each in given.items()}
    return BackfillArguments(texts["from"], texts.get("to", "now"), redo == "true", texts.get("code", ""))


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "wake_in_minutes": _minutes,
    "repeat_every_minutes": _minutes,
    "repeat_max_iterations": _count,
    "run_budget_usd": _dollars,
    "daily_budget_usd": _dollars,
    "monthly_budget_usd": _dollars,
    "relevant_files": _files,
    "skip_dates": _dates,
    "backfill": _backfill,
    "background_context": _prose,
    "success_criteria": _prose,
}
