"""Following runs that other processes make, through the store alone."""

import time

import anyio

from wakeful import Outcome, Scheduler

from .. import real_run

SOONEST, LATEST = 0.01, 0.5  # seconds between looks


async def until_stored(scheduler: Scheduler, count: int, box: float) -> int:
    """How many outcomes are stored, as soon as that is `count` or `box` seconds have passed.

    It looks seldom until the end is near, since it shares the cores with what it watches.
    """
    began = time.perf_counter()
    while True:
        stored = (await scheduler.budgets.get()).spent_total.runs
        elapsed = time.perf_counter() - began
        if stored >= count or elapsed > box:
            return stored
        left = elapsed * (count - stored) / stored if stored else elapsed
        await anyio.sleep(min(max(left / 4, SOONEST), LATEST))


async def check_real_runs(scheduler: Scheduler) -> None:
    """Raises unless every run that has ended was a whole one, since a run that fails is quicker."""
    others = [outcome for outcome in Outcome if outcome not in (Outcome.OK, Outcome.RUNNING)]
    for run in await scheduler.runs(outcome=others, limit=1):
        raise RuntimeError(f"a run ended as {run.outcome}: {run.reason}")
    spent = (await scheduler.budgets.get()).spent_total
    if not spent.runs or spent.steps < real_run.SPENDS * spent.runs:
        raise RuntimeError(f"{spent.runs} runs have booked {spent.steps} spends")
