"""The rule for edits, for a host that stores an agent's schedules itself. `Scheduler.for_owner` applies them all."""

from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series
from ...kernel.model.terms import Terms
from ...kernel.rules import requests
from ...kernel.rules.floor import DEFAULT_FLOOR
from ...kernel.rules.requests import Facts, Requester
from ...kernel.time.units import Duration, duration


def check_edit(series: Series, new: Schedule, floor: Duration = DEFAULT_FLOOR) -> None:
    """Raises unless an agent of the series' owner may put `new` in its place."""
    requester = Requester(series.schedule.owner or "", terms=Terms(floor=duration(floor, "floor")))
    requests.check_edit(series, new, requester, Facts())
