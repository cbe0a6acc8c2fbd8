"""What actors send back: outcomes and news of leases.

Each checks that the lease is still the sender's, so a late message changes nothing.
"""

from ...kernel.rules import lanes, outages, overlap, settlement
from ...kernel.rules.results import Ending
from ...kernel.state import lease, waits
from ...kernel.state.logs import kept_pages
from ...kernel.state.runs import RunState
from ...kernel.state.series import SeriesState
from . import transcribing
from .messages import Claim, Probe
from .work import UnitOfWork


def holder(work: UnitOfWork, claim: Claim) -> SeriesState | None:
    """The claim's series, if that attempt still holds its lease."""
    series = work.series.get(claim.n)
    if series is None or (run := series.lease) is None or not series.node:
        return None
    return series if run.seq == claim.seq and run.attempt == claim.attempt else None


def rename_session(work: UnitOfWork, claim: Claim, session: str) -> None:
    if (series := holder(work, claim)) and series.lease:
        series.lease.session = session
        work.save(series)


def settle(work: UnitOfWork, claim: Claim, ending: Ending) -> None:
    if series := holder(work, claim):
        close(work, series, ending)


def close(work: UnitOfWork, series: SeriesState, ending: Ending) -> None:
    """Ends the attempt that holds a series' lease."""
    run = series.lease
    assert run is not None
    accounts, ordinal = work.accounts.drawn_on(series, run.scopes), run.ordinal
    ended_at = work.now if ending.at is None else work.now - (work.began - ending.at)
    if run.lane is not None:
        _leave_lane(work, series, run, run.lane, ending)
    if run.transcribed:
        transcribing.record(work, series, run, ending, ended_at)
    work.save(series, settlement.settle(series, ending, accounts, work.settings, ended_at))
    if (
        run.log_pages and run.ordinal != ordinal
    ):  # it has joined the record before it, which keeps its own log
        work.drop_logs(series.n, ordinal, kept_pages(run.log_pages))
    if work.queues.may_exist:
        if series.owner:
            work.queues.open(waits.OWNER + series.owner)
        for account in accounts:
            if account.ceilings:
                work.queues.open(waits.RESERVED + account.scope)


def _leave_lane(work: UnitOfWork, series: SeriesState, run: RunState, queue: str, ending: Ending) -> None:
    lane, run.lane = work.lanes.get(queue), None
    if (outage := lane.outage) is not None and outages.explains(outage, ending):
        run.in_outage = True
        if alert := outages.alert(queue, outage, ending, probe=outage.probe == series.n):
            work.post(alert)
    lanes.count_end(lane, series.n)


def probed(work: UnitOfWork, probe: Probe, live: bool) -> None:
    series = work.series.get(probe.n)
    if series and series.lease and series.lease_state == lease.DETACHED and series.lease.seq == probe.seq:
        work.save(series, overlap.answered(series, work.now, live=live))
