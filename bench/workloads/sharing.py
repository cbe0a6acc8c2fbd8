"""How series that have to wait share the scheduler. Only wakeful has owners and budgets."""

import time
from contextlib import nullcontext
from datetime import UTC, datetime

import anyio

from wakeful import Budget, Event, Every, Once, Schedule, Wake, open_scheduler
from wakeful.testing import VirtualClock

from ..contenders import PROMPT, Contender
from ..worker import finish

OWNERS = 50
FIRES = 200
CHUNK = 20_000


async def second_owner(contender: Contender, count: int) -> None:
    async def agent(wake: Wake) -> None:
        await anyio.sleep(0.01)

    def note(event: Event) -> None:
        if event.kind == "added":
            marks.append((len(starts), time.perf_counter()))
        elif event.kind == "started" and event.run.name:
            finish(
                {
                    "runs_ahead": len(starts) - marks[0][0],
                    "waited": 1000 * (time.perf_counter() - marks[0][1]),
                }
            )
        elif event.kind == "started":
            starts.append(event.series_id)

    starts: list[str] = []
    marks: list[tuple[int, float]] = []
    async with open_scheduler(contender.where) as manager:
        await manager.add_many([Schedule(Once(datetime.now(UTC)), PROMPT, owner="first")] * count)
    async with open_scheduler(contender.where, agent) as scheduler:
        scheduler.observe(note)
        while len(starts) < count // 100:
            await anyio.sleep(0.001)
        await scheduler.add(Schedule(Once(datetime.now(UTC)), PROMPT, owner="second", name="reminder"))
        await anyio.sleep_forever()


async def beside_waiters(contender: Contender, waiters: int) -> None:
    async def agent(wake: Wake) -> None:
        await anyio.sleep(3600 if wake.owner else 0)

    async with open_scheduler(contender.where, daily_budget=Budget()) as manager:
        now = Once(datetime.now(UTC))
        for owner in map(str, range(OWNERS)):
            await manager.budgets.set(f"owner:{owner}", daily=Budget(usd=1))
            behind = Schedule(now, PROMPT, owner=owner, run_budget=Budget(usd=1))
            await manager.add_many([behind] * (1 + waiters // 2 // OWNERS))
        await manager.add_many([Schedule(now, PROMPT, mode="task")] * (1 + waiters // 2))
        lone = await manager.add(Schedule(Every("30d"), PROMPT))
    async with open_scheduler(contender.where, agent, max_waiting_entries=1) as scheduler:
        while (await scheduler.status()).due:
            await anyio.sleep(0.1)
        events, began = scheduler.events(), time.process_time()
        for _ in range(FIRES):
            await scheduler.run_now(lone)
            while (await anext(events)).kind != "ended":
                pass
        finish({"cost": 1e6 * (time.process_time() - began) / FIRES})


async def _cost_of_fires(
    where: str, count: int, *, real: bool = False, streamed: bool = False, **lanes: int
) -> None:
    """CPU time for each of `count` fires, from the first wake on. The runs of the lane `slow` never end."""
    from wakeful import Lane  # the last release, which runs the other workloads here, has none

    async def agent(wake: Wake) -> str | None:
        nonlocal count, began
        began = began or time.process_time()
        if wake.agent == "slow":
            await anyio.sleep_forever()
        for _ in range(3 * real):
            await wake.spend(usd=0.00005, tokens=100)
        if not (count := count - 1):
            finish({"cost": 1e6 * (time.process_time() - began) / fires})
        return "r" * 800 if real else None

    fires, agents = count, {name: Lane(agent, limit=limit) for name, limit in lanes.items()}
    began = 0.0
    async with (
        open_scheduler(where, agent, agents=agents) as scheduler,
        scheduler.events(owner="nobody") if streamed else nullcontext(),
    ):
        await anyio.sleep_forever()


async def _add_due(
    where: str, count: int, owners: int, agent: str | None = None, *, real: bool = False
) -> None:
    def schedule(n: int) -> Schedule:
        more = {"session": f"chat-{n}", "run_budget": Budget(usd=0.0002)} if real else {}
        return Schedule(due, "p" * 500 if real else PROMPT, owner=f"user-{n % owners}", agent=agent, **more)

    due = Every("30d", datetime.now(UTC))
    async with open_scheduler(where, clock=VirtualClock(due.start)) as manager:
        for first in range(0, count, CHUNK):
            await manager.add_many(map(schedule, range(first, min(first + CHUNK, count))))


async def among_owners(
    contender: Contender, count: int, owners: int, real: bool = False, streamed: bool = False
) -> None:
    await _add_due(contender.where, count, owners, real=real)
    await _cost_of_fires(contender.where, count, real=real, streamed=streamed)


async def beside_a_full_lane(contender: Contender, count: int, waiters: int) -> None:
    await _add_due(contender.where, waiters, waiters, "slow")
    await _add_due(contender.where, count, count)
    await _cost_of_fires(contender.where, count, slow=2)


async def on_a_full_lane(contender: Contender, count: int, waiters: int) -> None:
    await _add_due(contender.where, count + waiters, count + waiters, "quick")
    await _cost_of_fires(contender.where, count, quick=2)
