"""Named agents, and the workplace that a model inherits and never chooses."""

import pytest

from tests.adapters.tool.calls import done, made, refused
from wakeful import Every, InvalidInput, Lane, Schedule, ScheduleTool, open_scheduler


async def test_the_model_chooses_only_among_the_agents_on_offer(scheduler, tool):
    assert "Leave it out" in await refused(tool, task="x", wake_in_minutes=5, agent="coder")
    offering = ScheduleTool(scheduler, session="chat", agents=["coder", "writer"])
    assert "coder, writer" in await refused(offering, task="x", wake_in_minutes=5, agent="root")
    series = await made(offering, repeat_every_minutes=5, agent="coder", name="a")
    assert (await made(offering, "other", repeat_every_minutes=5, name="a")).schedule.agent == "coder"
    changed = await done(offering, action="update", schedule_id=series.id, agent="writer")
    assert changed.series.schedule.agent == "writer" and '"writer"' in changed.text
    with pytest.raises(InvalidInput, match="list of names"):
        ScheduleTool(scheduler, session="chat", agents="coder")


async def test_what_a_run_makes_works_as_it_does_and_only_that_run_can_give_it_other_work(clock, tmp_path):
    own = {"agent": "coder", "model": "small", "cwd": str(tmp_path), "allow": ("edit",)}

    async def coder(wake):
        tool = ScheduleTool.for_wake(wake.scheduler, wake)
        await made(tool, "first", repeat_every_minutes=600, name="child")
        await made(tool, "replaced", repeat_every_minutes=600, name="child")
        await done(tool, action="update", schedule_id="child", task="updated")

    async with open_scheduler(":memory:", agents={"coder": coder}, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x", owner="ada", **own))
        await clock.advance("1h")
        child = (await scheduler.get("child", owner="ada")).schedule
        assert (child.prompt, {name: getattr(child, name) for name in own}) == ("updated", own)

        outside = ScheduleTool(scheduler, session="ada", agents=["coder"])
        assert "only the host" in await refused(outside, action="update", schedule_id="child", task="mine")
        assert "only the host" in await refused(outside, task="mine", repeat_every_minutes=600, name="child")
        assert "only the host" in await refused(outside, action="update", name="child", cron="@daily")
        await done(outside, action="update", schedule_id="child", run_budget_usd=0.1)


async def test_a_free_lane_needs_no_task_and_is_not_described_as_a_model(clock, agent):
    lanes = {"export": Lane(agent, free=True), "coder": agent}
    async with open_scheduler(":memory:", agents=lanes, clock=clock) as scheduler:
        tool = ScheduleTool(scheduler, session="chat", agents=lanes)
        result = await done(tool, agent="export", cron="@daily")
        assert "with no model" in result.text and "spends nothing" in result.text
        assert "task: it is empty" in await refused(tool, agent="coder", cron="@daily")
        assert "task: it is missing" in await refused(tool, cron="@daily")
