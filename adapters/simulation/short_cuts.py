"""Short cuts through a day: occurrences whose outcome is certain are counted from their timetable, and not played."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...actors.transactions.work import UnitOfWork
from ...kernel.model.budget import DIMENSIONS, Usage
from ...kernel.rules import admission, ledger, timing
from ...kernel.state.accounts import Account
from ...kernel.state.runs import RunState
from ...kernel.state.series import ACTIVE, SeriesState
from .tally import Peak, Tally, step_of


class _Day(NamedTuple):
    """One series' part of it."""

    tally: Tally
    accounts: Sequence[Account]
    times: list[int]
    next_due: int
    each: Usage  # what a run is charged
    unmetered: bool


def count_clear_runs(work: UnitOfWork, tallies: Iterable[Tally], end: int, peak: Peak) -> int:
    """Moves series on to `end`, which is in the same UTC day as `work.now`. Says how many runs that took.

    They are those that only their times wake, and whose ceilings all have room for the most that the day can bring.
    It then makes no difference to anyone when their runs are charged.
    """
    days: list[_Day] = []
    spend: dict[tuple[str, str], float] = defaultdict(float)  # the most, by scope and dimension
    reserve: dict[tuple[str, str], int] = defaultdict(int)  # the most for one run
    for tally in tallies:
        series = tally.series
        if not series.feeds and ((at := series.wake_at()) is None or at > end):
            continue
        drawn_on = work.accounts.drawn_on(series, series.scopes())
        accounts, want, free = admission.needs(series, RunState(0, 0, 0, 0), drawn_on, work.settings)
        each, runs = want if tally.cost is None else step_of(tally.cost, want), math.inf
        if _only_its_times(series, work.now) and not (series.owed or series.without_since):
            times, next_due = _times(series, end)
            unmetered = tally.cost is None and series.spec.calls_agent and not (free or want.usd)
            days.append(_Day(tally, accounts, times, next_due, each, unmetered))
            runs = len(times) + (timing.fire_time(series, next_due) <= end)
        for dimension in DIMENSIONS:
            amount, held = getattr(each, dimension), getattr(want, dimension)
            for account in accounts if amount or held else ():
                spend[account.scope, dimension] += amount and runs * amount
                reserve[account.scope, dimension] = max(reserve[account.scope, dimension], held)

    def has_room(account: Account) -> bool:
        keys = ((each, (account.scope, each.dimension)) for each in account.ceilings)
        return not (account.owed or account.damage) and all(
            spend[key] + reserve[key] < account.ledger.left(ceiling) for ceiling, key in keys
        )

    cap = work.settings.max_unmetered_calls or math.inf
    clear = [
        day
        for day in days
        if day.times
        and all(map(has_room, day.accounts))
        and day.accounts[0].ledger.unmetered + day.unmetered * len(day.times) < cap
    ]
    for day in clear:
        _count(work, day, peak)
    work.flush()
    return sum(len(day.times) for day in clear)


def count_skips(work: UnitOfWork, tally: Tally, end: int) -> int:
    """For a series that a limit has just skipped, which lasts until `end` at least. Says how many more it skips.

    The last of them is left to be played, since it may keep room for the next day's run.
    """
    series = tally.series
    if not _only_its_times(series, work.now) or (skips := len(_times(series, end)[0]) - 1) < 1:
        return 0
    for _ in range(skips):
        timing.set_due(series, timing.following(series, series.due or 0))
    work.save(series)
    tally.skips += skips
    return skips


def _only_its_times(series: SeriesState, now: int) -> bool:
    spec = series.spec
    if series.feeds or series.followed or series.backfill or series.queued or series.retry or series.lease:
        return False
    if series.waits_for or series.called_for or series.passed:
        return False
    if series.pace or series.backoff_until or spec.posted or spec.unknown:
        return False
    return series.status == ACTIVE and series.fire_at is not None and series.fire_at >= now


def _times(series: SeriesState, end: int) -> tuple[list[int], int]:
    """When it fires, and its next due time after those. Its last run of all is left to be played."""
    times: list[int] = []
    after, grid, due, at = series.timetable().after, series.grid(), series.due or 0, series.fire_at or 0
    most = (
        math.inf if series.spec.max_iterations is None else series.spec.max_iterations - series.iterations - 1
    )
    while at <= end and len(times) < most and (following := after(due, grid)) is not None:
        times.append(at)
        due, at = following, timing.fire_time(series, following)
    return times, due


def _count(work: UnitOfWork, day: _Day, peak: Peak) -> None:
    tally, series, runs, total = day.tally, day.tally.series, len(day.times), Usage()
    total.add(day.each, runs)
    ledger.charge(day.accounts, total)
    for account in day.accounts:
        account.ledger.runs += total.runs
    day.accounts[0].ledger.unmetered += day.unmetered * runs
    series.iterations += runs
    timing.set_due(series, day.next_due)
    work.save(series)
    tally.spent += 0 if tally.cost is None else total.usd
    tally.count_runs(day.times, peak)
