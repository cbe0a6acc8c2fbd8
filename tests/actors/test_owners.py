"""One owner's name, run or task never reaches another's series."""

import anyio
import pytest

from tests.actors.support import Recorder, at, outcomes
from wakeful import Budget, Conflict, Every, InvalidInput, NotFound, Once, Result, Schedule, open_scheduler


async def test_a_task_that_was_started_in_a_run_is_outside_it_once_the_run_has_ended(store, clock):
    made, go = [], anyio.Event()

    async def worker(scheduler):
        await go.wait()
        made.append(await scheduler.add(Schedule(Every("1d"), "x", owner="two")))
        assert await scheduler.enclosing_run() is None

    async def behaviour(wake):
        assert (await wake.scheduler.enclosing_run()).owner == "one"
        group.start_soon(worker, wake.scheduler)

    async with open_scheduler(store, Recorder(clock, behaviour), clock=clock) as scheduler:
        async with anyio.create_task_group() as group:
            await scheduler.add(Schedule(Once(at()), "x", owner="one"))
            await clock.advance("1d")
            go.set()
        assert await outcomes(scheduler) == ["ok"]
    assert (made[0].schedule.owner, made[0].lineage) == ("two", None)


async def test_another_owner_is_refused_inside_a_run(store, clock):
    async def behaviour(wake):
        with pytest.raises(InvalidInput, match="the caller acts for 'one' only"):
            await wake.scheduler.add(Schedule(Every("1d"), "x", owner="two"))
        await wake.scheduler.add(Schedule(Every("1d"), "x", name="child", owner="one"))
        await wake.scheduler.pause("child")  # a run finds what it made by its name alone

    async with open_scheduler(store, Recorder(clock, behaviour), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(at()), "x", owner="one"))
        await clock.advance()
        assert [(s.schedule.owner, s.status) for s in await scheduler.list()] == [
            ("one", "completed"),
            ("one", "paused"),
        ]


CALLS = {
    "get": lambda s, **owner: s.get("vacuum", **owner),
    "pause": lambda s, **owner: s.pause("vacuum", **owner),
    "resume": lambda s, **owner: s.resume("vacuum", **owner),
    "cancel": lambda s, **owner: s.cancel("vacuum", **owner),
    "destroy": lambda s, **owner: s.destroy("vacuum", **owner),
    "run_now": lambda s, **owner: s.run_now("vacuum", **owner),
    "runs": lambda s, **owner: s.runs("vacuum", **owner),
    "update": lambda s, **owner: s.update("vacuum", prompt="y", **owner),
    "list": lambda s, **owner: s.list(after="vacuum", **owner),
    "budgets.get": lambda s, **owner: s.budgets.get("series:vacuum", **owner),
    "budgets.set": lambda s, **owner: s.budgets.set("series:vacuum", daily=Budget(usd=1), **owner),
}


async def test_a_bare_name_never_reaches_a_series_that_an_agent_made(store, clock):
    async with open_scheduler(store, clock=clock) as scheduler:
        for name, call in CALLS.items():
            bobs = await scheduler.add(Schedule(Every("1h"), "x", name="vacuum", owner="bob"), by_agent=True)
            with pytest.raises(NotFound, match="These owners have one: 'bob'"):
                await call(scheduler)
            with pytest.raises(NotFound):
                await call(scheduler, owner="eve")
            assert await scheduler.get(bobs) == bobs, name
            await call(scheduler, owner="bob")


async def test_cancelling_the_hosts_series_twice_leaves_an_agents_of_that_name_alone(store, clock):
    async with open_scheduler(store, clock=clock) as scheduler:
        hosts = await scheduler.add(Schedule(Every("1h"), "x", name="vacuum"))
        bobs = await scheduler.add(Schedule(Every("1h"), "x", name="vacuum", owner="bob"), by_agent=True)
        assert [(await scheduler.cancel("vacuum")).id for _ in range(2)] == [hosts.id] * 2
        assert await scheduler.get(bobs) == bobs


async def test_a_name_that_the_host_gave_several_owners_names_them(store, clock):
    async with open_scheduler(store, clock=clock) as scheduler:
        await scheduler.add_many(Schedule(Every("1h"), "x", name="brief", owner=f"u{n}") for n in range(9))
        with pytest.raises(Conflict, match="'u0', 'u1', 'u2', 'u3', 'u4' and more"):
            await scheduler.cancel("brief")


@pytest.mark.parametrize("how", ["cancel", "cancel_mission"])
async def test_a_run_that_cancels_its_own_series_finishes_and_reports(store, clock, how):
    async def behaviour(wake):
        await getattr(wake.scheduler, how)("m")
        await clock.sleep(30)
        return Result.report("CI is green, so I have stopped")

    async with open_scheduler(store, Recorder(clock, behaviour), clock=clock) as scheduler:
        await scheduler.add(Schedule(Every(60), "x", name="m", mission="m"))
        await clock.advance("5m")
        assert ((await scheduler.get("m")).status, await outcomes(scheduler)) == ("archived", ["ok"])
        assert [entry.text for entry in await scheduler.inbox.list()] == ["CI is green, so I have stopped"]
