"""The trust rules as an interface calls them. The rules themselves are in `kernel.rules.trust`."""

from collections.abc import Iterable

from attrs import evolve

from ...actors.api.scheduler import Scheduler
from ...kernel.checks import label
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series
from ...kernel.rules import trust
from ...kernel.rules.floor import DEFAULT_FLOOR
from ...kernel.rules.trust import Allowance, Requester
from ...kernel.state.accounts import OWNER, STORE
from ...kernel.time.units import Duration


def check_edit(series: Series, new: Schedule, floor: Duration = DEFAULT_FLOOR) -> None:
    """Raises unless an agent of the series' owner may put `new` in its place."""
    trust.check_edit(series, new, Requester(series.schedule.owner or ""), Allowance(floor=floor))


def offered(keyword: str, names: Iterable[str]) -> tuple[str, ...]:
    """The names that a host lets a model or a client choose from, each once."""
    if isinstance(names, str):
        raise InvalidInput(keyword, f"{shown(names)} is one name. Give a list of names.")
    return tuple(dict.fromkeys(filter(None, (label(keyword, name) for name in names))))


async def with_ceilings(allowance: Allowance, scheduler: Scheduler, owner: str) -> Allowance:
    """`allowance`, with the daily ceilings that the store holds for this owner."""
    scopes = {"your daily ceiling": OWNER + owner, "the store's daily ceiling": STORE}
    ceilings = {whose: (await scheduler.budgets.get(scope)).daily for whose, scope in scopes.items()}
    return evolve(allowance, daily_ceilings=ceilings)
