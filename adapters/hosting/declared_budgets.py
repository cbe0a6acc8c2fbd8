"""The ceilings that a routines file declares, in a table for each scope."""

from collections.abc import Mapping
from typing import Any

from ...kernel.checks import label
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import WINDOWS, Budget
from ...kernel.model.parsing import parse_budget
from ...kernel.state.accounts import MISSION, OWNER, STORE
from .declared import canonical_keys

SHAPE = 'Start each with a line such as [budgets.store], [budgets."owner:*"] or [budgets."mission:launch"].'


def shared_scope(key: str) -> str:
    kind, _, name = key.partition(":")
    if key == STORE:
        return key
    if f"{kind}:" not in (OWNER, MISSION) or not name:
        raise InvalidInput(
            "scope", f"{shown(key)} is not the store, an owner or a mission. {SHAPE} A routine has its own."
        )
    return f"{kind}:{label('scope', name)}"


def describe_budgets(table: Mapping[str, Any], folder: str) -> dict[str, Budget]:
    """By window."""
    given = canonical_keys(table, WINDOWS)
    for window in (window for window, value in given.items() if value == {}):
        raise InvalidInput(window, 'it names no ceiling. To lift them all, write "unlimited".')
    if not given:
        raise InvalidInput(
            "daily", f"the table is empty. Give one of {', '.join(WINDOWS)}, such as daily = 5."
        )
    return {window: parse_budget(value, window) for window, value in given.items()}
