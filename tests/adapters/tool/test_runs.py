"""Whom the tool acts for, inside a run and after it."""

import anyio
import pytest

from tests.adapters.tool.calls import done, made, refused
from wakeful import Every, Result, Schedule, ScheduleTool, open_scheduler


async def test_a_worker_that_a_run_started_never_takes_that_runs_owner(scheduler, agent, clock):
    two, results = ScheduleTool(scheduler, session="two"), []

    async def worker():
        results.append(await refused(two, action="list"))
        results.append(await refused(two, task="x", wake_in_minutes=5))
        await clock.sleep("1d")
        results.append(await made(two, "later", wake_in_minutes=5))
        results.append((await done(two, action="list")).text)

    async def start_worker(wake):
        group.start_soon(worker)
        while len(results) < 2:
            await anyio.lowlevel.checkpoint()

    agent.act = start_worker
    async with anyio.create_task_group() as group:
        await scheduler.add(Schedule(Every("1h"), "secret", owner="one", max_iterations=1))
        await scheduler.add(Schedule(Every("9d"), "secret", owner="one"))
        await clock.advance("25h")
    *refusals, series, listing = results
    assert all("inside a scheduled run of another owner" in text for text in refusals)
    assert (series.schedule.owner, series.schedule.session, series.lineage) == ("two", "two", ())
    assert series.id in listing and "secret" not in listing


async def test_the_owners_other_conversation_is_honoured_and_still_draws_on_the_run(
    tool, scheduler, agent, clock
):
    async def tell_the_phone(wake):
        await made(tool.bound("phone", owner="ada"), wake_in_minutes=5)

    agent.act = tell_the_phone
    parent = await scheduler.add(Schedule(Every("1h"), "x", owner="ada", session="laptop"))
    await clock.advance("1h")
    child = (await scheduler.list())[1]
    assert (child.schedule.owner, child.schedule.session, child.lineage) == ("ada", "phone", (parent.id,))


async def test_a_runs_own_tool_still_works_once_its_record_names_no_such_session(scheduler, agent, clock):
    await scheduler.add(Schedule(Every("1h"), "x", owner="ada"))
    await clock.advance("30h")
    tool = ScheduleTool.for_wake(scheduler, agent.wakes[0])
    assert (await made(tool, wake_in_minutes=5)).schedule.owner == "ada"


@pytest.mark.parametrize("from_another_task", [False, True])
async def test_a_run_that_cancels_its_own_series_finishes_and_reports(
    tool, scheduler, agent, clock, from_another_task
):
    async def cancel(wake):
        await done(ScheduleTool.for_wake(scheduler, wake), action="cancel", schedule_id=wake.series_id)

    async def finish(wake):
        if not from_another_task:
            await cancel(wake)
        await clock.sleep("5m")
        return Result.report("The build is green.")

    agent.act = finish
    series = await made(tool, repeat_every_minutes=60)
    await clock.advance("61m")
    if from_another_task:
        await cancel(agent.wakes[0])
    await clock.advance("1d")
    assert [run.outcome for run in await scheduler.runs(series)] == ["ok"]
    assert [entry.text for entry in await scheduler.inbox.list()] == ["The build is green."]


async def test_a_priority_that_the_model_set_does_not_pass_another_owner(agent, clock):
    async with open_scheduler(":memory:", agent, clock=clock, max_concurrent_runs=1) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "theirs", owner="bob"))
        await scheduler.add(Schedule(Every("1h"), "mine", name="n", owner="chat"))
        await done(ScheduleTool(scheduler, session="chat"), action="update", name="n", priority="high")
        await scheduler.run_now("n")  # so that its owner has had the last turn
        await clock.advance("1h")
    assert [wake.text for wake in agent.wakes] == ["mine", "theirs", "mine"]
