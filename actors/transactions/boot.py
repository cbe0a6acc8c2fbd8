"""What fires because a scheduler has started."""

from ...kernel.ports import Filter
from ...kernel.rules import lifecycle
from ...kernel.state.series import SeriesState
from . import faults
from .work import UnitOfWork

PAGE = 500


def boot(work: UnitOfWork, after: int) -> int | None:
    """Brings one page of heartbeats forward. Returns where the next page starts."""
    rows = work.tx.find(Filter(boot=True), after, PAGE)
    for series in filter(None, map(work.adopt, rows)):
        faults.guarded(work, _beat, series, None)
    return rows[-1].n if len(rows) == PAGE else None


def _beat(work: UnitOfWork, series: SeriesState, _: None) -> None:
    if lifecycle.boot(series, work.now):
        work.save(series)
        work.needs_tick = True
