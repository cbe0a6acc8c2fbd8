"""A call as a model sent it, reduced to the arguments that it meant."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ...kernel import codec
from ...kernel.checks import MAX_PROMPT, text, whole
from ...kernel.errors import InvalidInput, shown, suggestion
from ...kernel.model.budget import Budget
from ...kernel.model.parsing import parse_budget, parse_number
from ...kernel.time import units
from .schema import ACTIONS, ARGUMENTS, NO_CHOICE

MAX_CALL = 4 * MAX_PROMPT
MAX_FILES = 200

Arguments = dict[str, Any]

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
        if name not in ARGUMENTS:
            hint = suggestion(name, ARGUMENTS) or f" The arguments are: {', '.join(ARGUMENTS)}."
            raise InvalidInput(shown(key).strip("'"), f"there is no such argument.{hint}")
        if name in given:
            raise InvalidInput(name, f"it is given twice, once as {shown(key)}. Keep one.")
        given[name] = value
    action = _action(given.pop("action", "create"))
    if action not in ("create", "update"):  # nothing else is used, so nothing else can be wrong
        given = {name: given[name] for name in ("schedule_id", "name") if name in given}
    elif zero_iterations and given.keys() & {"repeat_every_minutes", "cron"} and not _fills_everything(call):
        raise InvalidInput(
            "repeat_max_iterations",
            "0 would mean no runs at all. Give 1 or more, or leave it unset for no end.",
        )
    return {"action": action} | {name: _read(name, value) for name, value in given.items()}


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
    return all(call.get(name) is not None for name in ARGUMENTS.keys() - {"monitor", "agent"})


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


def _files(name: str, value: object) -> str:
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError):
            value = codec.loads(value)
    files = [value] if isinstance(value, str) else value
    if not isinstance(files, list | tuple) or len(files) > MAX_FILES:
        raise InvalidInput(
            name, f"{shown(value)} is not a list of up to {MAX_FILES} paths. Name a folder instead."
        )
    return _prose(name, list(files))


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "wake_in_minutes": _minutes,
    "repeat_every_minutes": _minutes,
    "repeat_max_iterations": _count,
    "run_budget_usd": _dollars,
    "daily_budget_usd": _dollars,
    "monthly_budget_usd": _dollars,
    "relevant_files": _files,
    "background_context": _prose,
    "success_criteria": _prose,
}
