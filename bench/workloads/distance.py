"""What single calls and single fires cost when PostgreSQL is at a distance."""

import time
from statistics import median

import anyio

from wakeful import Every, Schedule, Wake, open_scheduler

from .. import real_run
from ..contenders import DAY, Contender, Plan
from ..relay import relayed

BETWEEN_FIRES = 0.35
QUIET = 0.05  # the margin on each side of a fire, within which its round trips are counted


def _schedule(plan: Plan) -> Schedule:
    return real_run.schedule(Every(DAY, plan.start_time), plan, series_an_owner=1)


async def _nothing(wake: Wake) -> None:
    pass


async def lone_fires(contender: Contender, away: float, fires: int, spends: bool) -> dict[str, float]:
    """Medians, so that a lease renewal which falls in one fire's time is left out."""

    async def agent(wake: Wake) -> str:
        if spends:
            await wake.spend(usd=0.0001, tokens=100)
        return real_run.REPLY

    def note(event) -> None:
        if event.kind == "ended":
            ends.append((event.run, time.time()))
            ended.set()

    trips, ends, ended = [], [], anyio.Event()
    with relayed(contender.where, away) as relay:
        async with open_scheduler(relay.url, agent) as scheduler:
            scheduler.observe(note)
            plans = [Plan(i, time.time() + 1 + i * BETWEEN_FIRES) for i in range(fires)]
            await scheduler.add_many(map(_schedule, plans))
            for plan in plans:
                await anyio.sleep(plan.start - QUIET - time.time())
                if time.time() > plan.start:
                    raise RuntimeError("one fire had not ended before the next was due")
                before, ended = relay.round_trips(), anyio.Event()
                with anyio.fail_after(10):
                    await ended.wait()
                await anyio.sleep(QUIET)
                trips.append(relay.round_trips() - before)
    if (seen := {(run.outcome, run.steps) for run, _ in ends}) != {("ok", int(spends))}:
        raise RuntimeError(f"the runs' outcomes and steps were {seen}")
    return {
        "round_trips": median(trips),
        "took": 1000 * median(at - run.due_at.timestamp() for run, at in ends),
    }


def _of_new_owners(first: int, count: int) -> list[Schedule]:
    return [_schedule(Plan(index, time.time() + DAY + index)) for index in range(first, first + count)]


async def adds(contender: Contender, away: float, count: int, calls: int, together: bool) -> dict[str, float]:
    """Adds `count` series, `calls` times: in one `add_many` if `together`, or else in concurrent `add` calls."""
    trips, spans = [], []
    with relayed(contender.where, away) as relay:
        async with open_scheduler(relay.url, _nothing) as scheduler:
            await scheduler.add_many(_of_new_owners(0, 1))
            for call in range(calls):
                schedules = _of_new_owners(1 + call * count, count)
                await anyio.sleep(0.2)  # for the tick that the last call brought on
                before, began = relay.round_trips(), time.perf_counter()
                if together:
                    await scheduler.add_many(schedules)
                else:
                    async with anyio.create_task_group() as group:
                        for schedule in schedules:
                            group.start_soon(scheduler.add, schedule)
                spans.append(time.perf_counter() - began)
                trips.append(relay.round_trips() - before)
            if (stored := (await scheduler.status()).series["active"]) != 1 + calls * count:
                raise RuntimeError(f"{stored} series are stored, of {1 + calls * count}")
    return {"round_trips": median(trips), "took": 1000 * median(spans)}
