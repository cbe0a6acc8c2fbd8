"""Filling a store with what only wakeful has: sessions, owners, budgets and history. None of this is timed."""

import time
from datetime import UTC, datetime, timedelta

from wakeful import Budget, Cron, Every, Once, Result, Schedule, Wake, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.stores.sqlite import SqliteStore

from ..contenders import DAY, PROMPT, Contender, Plan
from ..zones import ZONES
from .watching import until_stored


def _mixed(index: int, now: datetime) -> Schedule:
    later = now + timedelta(days=8)
    at = later + timedelta(seconds=index * 7919 % (7 * DAY))
    if index % 10 < 3:
        trigger = Cron(
            f"{index % 60} {index % 24} {later.day} {later.month} *", ZONES[index // 10 % len(ZONES)]
        )
    elif index % 10 == 9:
        trigger = Every(at - now, now)
    else:
        trigger = Once(at) if index % 10 == 3 else Every(DAY * (1 + index % 7), at)
    return Schedule(
        trigger,
        PROMPT * (60 if index % 100 == 7 else 2),
        name=f"s{index}",
        session=f"session-{index // 10}" if index % 2 else None,
        owner=f"owner-{index // 40}" if index % 4 == 3 else None,
        run_budget=Budget(usd=0.5) if index % 5 == 1 else None,
        agent="coder" if index % 70 == 9 else None,
    )


async def _first_run(wake: Wake) -> str | Result:
    index = int(wake.name[1:])
    await wake.spend(usd=(1 + index * 7919 % 97) / 1e6, tokens=100)
    return Result.failed("the queue could not be read") if index % 530 == 9 else f"{index} items are waiting."


async def mixed(contender: Contender, count: int) -> None:
    """Crons, intervals and one-shots, none due for a week, with many sessions and owners and some 4 KB prompts.

    A tenth have run once, in two lanes and at many costs. Some of those failed, and the rest have left a report.
    """
    now = datetime.now(UTC)
    async with open_scheduler(contender.where, clock=VirtualClock(now)) as scheduler:
        for start in range(0, count, 20_000):
            await scheduler.add_many(_mixed(i, now) for i in range(start, min(start + 20_000, count)))
    async with open_scheduler(contender.where, _first_run, agents={"coder": _first_run}) as scheduler:
        if (ran := await until_stored(scheduler, count // 10, 600)) != count // 10:
            raise RuntimeError(f"{ran:,} of {count // 10:,} series have run")


async def with_full_history(contender: Contender, count: int) -> None:
    """Each has really run 100 times, so that every further run prunes one."""

    async def agent(wake: Wake) -> None:
        pass

    clock = VirtualClock(datetime.now(UTC) - timedelta(hours=1))
    store = SqliteStore(contender.where, synchronous="NORMAL")
    async with open_scheduler(store, agent, clock=clock, max_concurrent_runs=256) as scheduler:
        await scheduler.add_many(Schedule(Every(10), PROMPT, name=f"s{i}") for i in range(count))
        await clock.advance(10 * scheduler.settings.history_runs)
        assert len(await scheduler.runs(f"s{count - 1}")) == scheduler.settings.history_runs
    await contender.seed([Plan(i, time.time() + 7 * DAY) for i in range(count)])
