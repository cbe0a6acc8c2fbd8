"""The options that a host gives every series that the model makes."""

from datetime import timedelta

import pytest

from tests.adapters.tool.calls import done, made, refused
from wakeful import Every, InvalidInput, Schedule, ScheduleTool, open_scheduler

WORK = {"agent": "coder", "model": "small", "cwd": "/srv/app", "allow": ("edit",), "worktree": True}
REST = {
    "retries": 2,
    "stagger": timedelta(minutes=1),
    "timeout": timedelta(minutes=10),
    "max_lateness": timedelta(hours=1),
    "carry_reply": True,
}


def options(series, names):
    return {name: getattr(series.schedule, name) for name in names}


@pytest.fixture
def tool(scheduler):
    defaults = WORK | REST | {"metadata": {"team": "ops"}}
    return ScheduleTool(scheduler, session="chat", agents=["writer"], defaults=defaults)


@pytest.mark.parametrize("when", [{"wake_in_minutes": 20}, {"cron": "0 9 * * *"}])
async def test_every_series_gets_them_and_keeps_them_through_the_models_edits(tool, when):
    first = await made(tool.bound("chat"), name="n", **when)
    updated = (await done(tool, action="update", schedule_id="n", task="updated")).series
    replaced = await made(tool, "replaced", name="n", repeat_every_minutes=60)
    assert [each.schedule.prompt for each in (updated, replaced)] == ["updated", "replaced"]
    for series in (first, updated, replaced):
        assert series.id == first.id and options(series, WORK | REST) == WORK | REST
        assert series.schedule.metadata["team"] == "ops"


async def test_they_are_read_as_any_schedule_is_and_reach_the_run(scheduler, agent, clock):
    async def fail_once(wake):
        if len(agent.wakes) == 1:
            raise RuntimeError("once")

    agent.act = fail_once
    defaults = {"Retries": "1", "max-lateness": "1h", "model": "small", "metadata": '{"team": "ops"}'}
    series = await made(ScheduleTool(scheduler, session="chat", defaults=defaults), wake_in_minutes=5)
    await clock.advance("1h")
    assert [(wake.model, wake.metadata["team"]) for wake in agent.wakes] == [("small", "ops")] * 2
    assert series.schedule.max_lateness == timedelta(hours=1)


async def test_the_same_call_again_is_still_the_same_series(tool):
    first, second = [await done(tool, task="x", wake_in_minutes=5) for _ in range(2)]
    assert second.series.id == first.series.id and "Already scheduled" in second.text


@pytest.mark.parametrize(
    ("defaults", "told"),
    [
        ({"retrys": 2}, "Did you mean 'retries'"),
        ({"timeout": "soon"}, "timeout"),
        ({"worktree": True}, "needs a cwd"),
        ({"allow": "bash"}, "Did you mean 'execute'"),
        ({"cron": "@daily"}, "These can: "),
        ({"owner": "bob"}, "cannot have a default"),
        ({"run_budget": 1}, "there is an option of that name"),
        (["retries"], "not a dict"),
    ],
)
async def test_a_wrong_one_is_refused_when_the_tool_is_made(scheduler, defaults, told):
    with pytest.raises(InvalidInput, match=told) as refusal:
        ScheduleTool(scheduler, session="chat", defaults=defaults)
    assert refusal.value.field == "defaults"


async def test_a_receiver_that_the_scheduler_lacks_is_refused_when_the_tool_is_made(scheduler):
    with pytest.raises(InvalidInput, match="no receiver named 'ops'"):
        ScheduleTool(scheduler, session="chat", defaults={"report": ["ops"]})


@pytest.mark.parametrize("wish", [{"retries": 9}, {"cwd": "/"}, {"allow": "all"}, {"report": "no"}])
async def test_the_model_has_no_argument_for_them(tool, wish):
    await made(tool, name="n", wake_in_minutes=5)
    assert "no such argument" in await refused(tool, task="x", wake_in_minutes=5, **wish)
    assert "no such argument" in await refused(tool, action="update", schedule_id="n", **wish)


async def test_the_default_model_goes_with_the_default_agent(scheduler):
    defaults = {"agent": "coder", "model": "small"}
    tool = ScheduleTool(scheduler, session="chat", agents=["writer"], defaults=defaults)
    assert (await made(tool, name="n", cron="@daily", agent="writer")).schedule.model is None
    assert (await made(tool, "again", name="n", cron="@daily")).schedule.agent == "writer"
    assert (await made(tool, name="n", cron="@daily", agent="coder")).schedule.model == "small"
    for agent, model in [("writer", None), ("coder", "small")]:
        changed = await done(tool, action="update", schedule_id="n", agent=agent)
        assert changed.series.schedule.model == model


@pytest.mark.parametrize("restriction", [{"allow": ["read"]}, {"shape": "scout"}, {"agent": "slow"}])
async def test_a_series_made_without_them_is_no_way_round_them(scheduler, restriction):
    await made(ScheduleTool(scheduler, session="chat"), name="old", cron="@daily")
    tool = ScheduleTool(scheduler, session="chat", defaults=restriction)
    assert "reate" in await refused(tool, action="update", schedule_id="old", task="other work")
    await refused(tool, task="other work", name="old", cron="@daily")
    await done(tool, action="cancel", schedule_id="old")


@pytest.mark.parametrize(
    ("running", "work"),
    [
        ({}, WORK),
        ({"cwd": "/srv/docs"}, {"cwd": "/srv/docs"}),
        ({"agent": "reader"}, {"agent": "reader"}),
    ],
)
async def test_a_run_hands_down_its_own_way_of_working_whole_and_the_rest_are_defaults(clock, running, work):
    async def agent(wake):
        tool = ScheduleTool.for_wake(wake.scheduler, wake, defaults=WORK | REST)
        await made(tool, name="child", repeat_every_minutes=600)
        await done(tool, action="update", schedule_id="child", task="updated")

    async with open_scheduler(":memory:", agent, agents={"reader": agent}, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x", owner="ada", retries=7, **running))
        await clock.advance("1h")
        child = await scheduler.get("child", owner="ada")
    assert child.schedule.prompt == "updated"
    assert options(child, WORK | REST) == dict.fromkeys(WORK) | {"worktree": False} | work | REST
