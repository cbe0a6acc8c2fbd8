"""Planning, starting and stopping a backfill."""

from contextlib import suppress
from statistics import fmean

from attrs import frozen

from ...kernel.errors import Conflict, InvalidInput
from ...kernel.model.budget import NANOS
from ...kernel.model.snapshots import Backfill
from ...kernel.rules import admission, backfills, lifecycle, waiting
from ...kernel.rules.results import Settlement
from ...kernel.state.rows import DAMAGE
from ...kernel.state.runs import BACKFILL, RunState, read_run
from ...kernel.state.series import PAUSED, SeriesState
from ...kernel.state.spec import schedule_of
from ...kernel.time.listeners import On
from ...kernel.time.triggers import Once, parts_of
from ...kernel.time.units import to_datetime
from . import commands, feeds, signals
from .lookup import Reference, look_up, readable
from .work import UnitOfWork

_ALL = 10**9


@frozen
class Request:
    reference: Reference
    start: int
    end: int
    redo: bool


def plan(work: UnitOfWork, request: Request) -> Backfill:
    return _plan(work, readable(work, look_up(work, request.reference)), request)[0]


def start(work: UnitOfWork, request: Request) -> Backfill:
    series = readable(work, look_up(work, request.reference))
    shown, dues = _plan(work, series, request)
    if dues:
        feeds.set_floors(work, [series])
        backfills.begin(series, dues, work.now)
        series.recheck_at = 0
        work.save(series)
        work.needs_tick = True
    return shown


def _plan(work: UnitOfWork, series: SeriesState, request: Request) -> tuple[Backfill, list[int]]:
    _check(work, series)
    runs = _history(work, series)
    dues = backfills.occurrences(series, request.start, request.end, work.now)
    choice = backfills.choose(series, dues, runs, work.now, redo=request.redo)
    count, budget = len(choice.dues), series.spec.run_budget
    costs = [run.usd for run in runs if run.attempt and run.usd is not None]
    shown = Backfill(
        series.id,
        tuple(map(to_datetime, choice.dues)),
        choice.succeeded,
        choice.underway,
        choice.unknown,
        round(count * fmean(costs)) / NANOS if costs else None,
        None if budget is None or budget.usd is None else count * budget.usd / NANOS,
        feeds.followers(work, series.id, On.OK, signals.PAGE),
    )
    return shown, choice.dues


def _check(work: UnitOfWork, series: SeriesState) -> None:
    lifecycle.check_runnable(series)
    if series.status == PAUSED:
        raise Conflict(f"{series.label()} is paused, so a backfill would not start. Resume it first.")
    if all(isinstance(each, Once) for each in parts_of(schedule_of(series.definition()).trigger)[0]):
        raise InvalidInput(
            "series", f"{series.label()} has no recurring times to make up for. Run it now instead."
        )
    accounts, want, _ = admission.needs(
        series, RunState(0, 0, 0, 0), work.accounts.drawn_on(series, series.scopes()), work.settings
    )
    if ceiling := backfills.too_tight(series, accounts, want):
        raise Conflict(
            f"A backfill leaves half of each daily ceiling to live runs, and one run of {series.label()} needs more "
            f"than half of {ceiling}. Raise that, or lower its run_budget."
        )


def _history(work: UnitOfWork, series: SeriesState) -> list[RunState]:
    runs = []
    for row in work.tx.runs(series.n, None, _ALL):
        with suppress(*DAMAGE):
            runs.append(read_run(row))
    return runs


def stop(work: UnitOfWork, reference: Reference) -> int:
    """Returns how many runs will now not start. One in progress is interrupted."""
    series, out = readable(work, look_up(work, reference)), Settlement()
    left = len(series.backfill.dues) if series.backfill else 0
    backfills.end(series, out)
    waiting.leave(series)
    work.save(series, out)
    if (run := series.running()) and run.source == BACKFILL:
        commands.interrupt(work, series, lifecycle.STOPPED)
    elif series.retry and series.retry.source == BACKFILL:
        work.save(series, lifecycle.stop_waiting(series, series.retry, work.now))
    work.needs_tick = True
    return left
