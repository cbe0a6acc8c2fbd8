"""The stored form of the terms that a series was made under. They bind its runs, in whatever process those ask."""

from typing import Any

from ..model.budget import budget_of, limits_of
from ..model.options import HOST_ONLY
from ..model.parsing import plain
from ..model.terms import Terms, read_defaults
from .spec import read_limits

_ON_THE_SERIES = (
    "agent",
    *HOST_ONLY,
)  # a run hands these down from its series, as the host has last set them


def stored_terms(terms: Terms) -> dict[str, Any]:
    return {
        "floor": terms.floor,
        "budgets": {name: list(limits_of(budget)) for name, budget in terms.budgets.items()},
        "monitors": terms.monitors,
        "agents": terms.agents,
        "signals": terms.signals,
        "defaults": {
            name: plain(value) for name, value in terms.defaults.items() if name not in _ON_THE_SERIES
        },
    }


def terms_from(stored: dict[str, Any]) -> Terms:
    return Terms(
        floor=int(stored["floor"]),
        budgets={name: budget_of(read_limits(limits)) for name, limits in stored["budgets"].items()},
        monitors=stored["monitors"],
        agents=stored["agents"],
        signals=tuple(map(tuple, stored["signals"])),
        defaults=read_defaults(stored["defaults"]),
    )
