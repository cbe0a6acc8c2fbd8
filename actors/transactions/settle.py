"""What actors send back: spend, outcomes and news of leases.

Each checks that the lease is still the sender's, so a late message changes nothing but the ledger.
"""

from ...kernel.model.budget import Limits
from ...kernel.model.wake import Step
from ...kernel.rules import lanes, outages, overlap, settlement, spending
from ...kernel.rules.results import Ending
from ...kernel.state import lease, waits
from ...kernel.state.logs import kept_pages
from ...kernel.state.runs import RunState, read_run
from ...kernel.state.series import SeriesState
from .messages import Claim, Probe
from .work import UnitOfWork


def holder(work: UnitOfWork, claim: Claim) -> SeriesState | None:
    """The claim's series, if that attempt still holds its lease."""
    series = work.series.get(claim.n)
    if series is None or (run := series.lease) is None or not series.node:
        return None
    return series if run.seq == claim.seq and run.attempt == claim.attempt else None


def spend(work: UnitOfWork, claim: Claim, step: Step) -> str | None:
    """Books one step. Returns why the run must stop, if it must."""
    if (series := work.series.get(claim.n)) is None:
        work.flush()
        kept = [
            row.scope for row in work.tx.accounts(claim.scopes or ())
        ]  # a purged owner's must not come back
        spending.charge_step(None, step, work.accounts.drawn_on(None, kept))
        return spending.ENDED
    run = _run_of(work, series, claim)
    live = run is not None and run is series.running() and run.attempt == claim.attempt
    accounts = work.accounts.drawn_on(series, claim.scopes)
    work.save(series, result := spending.spend(series, run, step, accounts, work.settings, live=live))
    return result.stop


def left(work: UnitOfWork, claim: Claim, _: None) -> Limits | None:
    """What the run may still spend, unless it has ended."""
    if (series := holder(work, claim)) is None or series.lease is None:
        return None
    return spending.left(series, series.lease, work.accounts.drawn_on(series, claim.scopes), work.settings)


def _run_of(work: UnitOfWork, series: SeriesState, claim: Claim) -> RunState | None:
    for run in (series.lease, series.retry):
        if run is not None and run.seq == claim.seq:
            return run
    work.flush()
    runs = map(read_run, work.tx.runs(series.n, claim.ordinal + 1, 1))
    return next((run for run in runs if run.seq == claim.seq), None)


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
