"""Booking a run's steps. One that comes after its attempt has lost the lease changes nothing but the ledger."""

from ...kernel.model.budget import Limits
from ...kernel.model.wake import Step
from ...kernel.rules import spending
from ...kernel.state.runs import RunState, read_run
from ...kernel.state.series import SeriesState
from .messages import Claim
from .settle import holder
from .work import UnitOfWork


def spend(work: UnitOfWork, claim: Claim, step: Step) -> str | None:
    """Books one step. Returns why the run must stop, if it must."""
    if (series := work.series.get(claim.n)) is None:
        work.flush()
        kept = [
            row.scope for row in work.tx.accounts(claim.scopes or ())
        ]  # a purged owner's must not come back
        spending.charge_step(None, step, work.accounts.drawn_on(None, kept))
        return spending.ENDED
    run = series.running()
    if not (live := run is not None and run.seq == claim.seq and run.attempt == claim.attempt):
        run = _run_of(work, series, claim)
    may_lag = live and work.lag.has_room_for(series)
    accounts = work.accounts.drawn_on(series, claim.scopes, may_lag=may_lag)
    result = spending.spend(series, run, step, accounts, work.settings, live=live)
    if may_lag and not (result.notices or result.stop):
        work.lag.take(series)
        return None
    if may_lag:
        work.accounts.drawn_on(series, claim.scopes)  # their rows are written after all
    work.save(series, result)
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
