"""Reading what the store's troubles depend on. Each read is indexed and bounded, whatever the store holds."""

from collections.abc import Mapping
from datetime import datetime
from operator import attrgetter

from ...kernel.model.snapshots import Health
from ...kernel.ports import Listing
from ...kernel.rules import health, telling, troubles
from ...kernel.rules.troubles import Evidence
from ...kernel.rules.waiting import LONG_WAIT
from ...kernel.state.series import SeriesState
from ...kernel.state.showing_runs import title_of
from ...kernel.state.waits import read_queue
from . import run_queries, used_up
from .caches import PAGE
from .work import UnitOfWork

FAILING = Listing(failing=True)

_OLDEST_QUEUES = 10


def gather(work: UnitOfWork, figures: Health, queued: Mapping[str, int]) -> Evidence:
    """`queued` counts the series in each kind of queue that has any."""
    ceilings, more = used_up.find(work)
    waits = {kind: _long_wait(work, kind) for kind in troubles.ORDINARY_WAITS if kind in queued}
    return Evidence(
        last_start=_last_start(work) if figures.behind >= troubles.STALLED_AFTER else None,
        failure=_a_failure(work) if figures.failing else None,
        ceilings=ceilings,
        more_ceilings=more,
        queued=queued,
        long_waits={kind: reason for kind, reason in waits.items() if reason},
    )


def _last_start(work: UnitOfWork) -> datetime | None:
    return next((run.started_at for run in run_queries.runs(work, None, None, 1)), None)


def _a_failure(work: UnitOfWork) -> str | None:
    for series in filter(None, map(work.adopt, work.tx.listing(FAILING, None, 1))):
        return f"{_title(series)} ({telling.first_line(health.failure_of(series)).rstrip('.')})"
    return None


def _title(series: SeriesState) -> str:
    return f'"{title}"' if (title := title_of(series.name, series.prompt)) else series.id


def _long_wait(work: UnitOfWork, kind: str) -> str | None:
    """A queue that is old may have kept moving, so it is its first series that counts."""
    queues = sorted(map(read_queue, work.tx.waits_under(kind, "", PAGE)), key=attrgetter("since"))
    for queue in queues[:_OLDEST_QUEUES]:
        if (first := work.tx.first_wake(queue.cause)) is not None and first + LONG_WAIT <= work.now:
            return queue.reason
    return None
