"""The trust rules as an interface calls them. The rules themselves are in `kernel.rules.trust`."""

from attrs import evolve

from ...actors.api.scheduler import Scheduler
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series
from ...kernel.rules import trust
from ...kernel.rules.trust import DEFAULT_FLOOR, Allowance, Requester
from ...kernel.state.accounts import OWNER, STORE
from ...kernel.time.units import Duration


def check_edit(series: Series, new: Schedule, floor: Duration = DEFAULT_FLOOR) -> None:
    """Raises unless an agent of the series' owner may put `new` in its place."""
    trust.check_edit(series, new, Requester(series.schedule.owner or ""), Allowance(floor=floor))


async def with_ceilings(allowance: Allowance, scheduler: Scheduler, owner: str) -> Allowance:
    """`allowance`, with the daily ceilings that the store holds for this owner."""
    scopes = {"your daily ceiling": OWNER + owner, "the store's daily ceiling": STORE}
    ceilings = {whose: (await scheduler.budgets.get(scope)).daily for whose, scope in scopes.items()}
    return evolve(allowance, daily_ceilings=ceilings)
