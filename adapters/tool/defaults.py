"""The options that a host gives every series that a model makes. `Requester.inherit` applies them."""

from collections.abc import Mapping
from typing import Any

from ...kernel.errors import InvalidInput, shown
from ...kernel.model.options import BUDGETS, OPTIONS, SCHEDULE_OPTIONS
from ...kernel.model.parsing import canonical, parse_schedule
from ...kernel.time.units import EPOCH

# These say whose a series is, what it does and when, so each call decides them.
_PER_CALL = (
    *("name", "session", "owner", "mission", "target", "mode"),
    *("priority", "monitor", "max_iterations", "until", "active_hours"),
)
DEFAULTABLE = tuple(name for name in SCHEDULE_OPTIONS if name not in (*_PER_CALL, *BUDGETS))

_ANY_SCHEDULE = {"interval": "1d", "prompt": "checks the defaults"}


def read_defaults(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The values as a `Schedule` holds them, less those that it has anyway."""
    if not isinstance(given, Mapping | None):
        raise InvalidInput("defaults", f'{shown(given)} is not a dict. Write it like {{"retries": 2}}.')
    try:
        fields = canonical(given or {})
        for name in fields:
            _check_name(name)
        schedule = parse_schedule(_ANY_SCHEDULE | fields, now=EPOCH, trusted=True)
    except InvalidInput as error:
        raise InvalidInput("defaults", str(error)) from None
    values = {name: getattr(schedule, name) for name in fields}
    return {name: value for name, value in values.items() if value not in (OPTIONS[name].default, {})}


def _check_name(name: str) -> None:
    if name in BUDGETS:
        raise InvalidInput(name, "the tool has an option of that name. Give it there.")
    if name not in DEFAULTABLE:
        raise InvalidInput(name, f"it cannot have a default. These can: {', '.join(DEFAULTABLE)}.")
