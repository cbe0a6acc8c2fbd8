"""The series that a countdown or a timeline may promise."""

from ...actors.api.scheduler import Scheduler
from ...kernel.model.schedule import DEFAULT_LANE
from ...kernel.model.snapshots import Health, Series
from ...kernel.rules.lanes import HELD, UNHOSTED

LOOKED_AT = 50  # since some of those that are due first may be stopped


async def soonest(scheduler: Scheduler, health: Health) -> list[Series]:
    """Those that have a run to come with no need for anyone to act first, by the time of that run."""
    if health.on_hold:
        return []
    shut = {lane.name for lane in health.lanes if lane.state in (HELD, UNHOSTED)}
    coming = [
        series
        for series in await scheduler.upcoming(LOOKED_AT)
        if series.health.next_run_at and (series.schedule.agent or DEFAULT_LANE) not in shut
    ]
    return sorted(coming, key=lambda series: series.health.next_run_at or health.now)
