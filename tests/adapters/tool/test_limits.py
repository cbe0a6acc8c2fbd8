import pytest
from attrs import evolve

from tests.adapters.tool.calls import done, made, refused
from wakeful import Budget, Conflict, Cron, Every, InvalidInput, Schedule, ScheduleTool
from wakeful.adapters.tool import check_edit, check_floor


@pytest.mark.parametrize(
    ("expr", "gap", "more"),
    [
        ("0,1 * * * *", "1m", "2m"),
        ("*/7 * * * *", "4m", "5m"),
        ("1,59 0,23 * * *", "2m", "3m"),
        ("1,59 0,23 * * 1", "58m", "59m"),
        ("1,59 0,23 13 * 1", "2m", "3m"),
        ("0 9 * * 1-5", "1d", "25h"),
        ("0 9 * * 1,4", "3d", "4d"),
        ("0 0 1 * *", "28d", "29d"),
    ],
)
def test_a_cron_is_judged_by_its_smallest_gap(expr, gap, more):
    schedule = Schedule(Cron(expr, "Europe/Berlin"), "x")
    check_floor(schedule, gap)
    with pytest.raises(InvalidInput, match=f"runs {gap} apart"):
        check_floor(schedule, more)


async def test_the_floor_holds_on_create_and_update_and_is_named(tool, scheduler):
    assert "floor here is 1m" in await refused(tool, task="x", repeat_every_minutes=0.5)
    tool = ScheduleTool(scheduler, session="chat", floor="5m")
    await made(tool, name="n", repeat_every_minutes=5)
    for when in ({"cron": "0,1 * * * *"}, {"repeat_every_minutes": 4}):
        assert "floor here is 5m" in await refused(tool, task="x", **when)
        assert "floor here is 5m" in await refused(tool, action="update", name="n", **when)
    with pytest.raises(InvalidInput, match="floor"):
        ScheduleTool(scheduler, session="chat", floor="10s")


async def test_a_run_cannot_beat_the_floor_by_moving_its_next_time(scheduler, agent, clock):
    tool = ScheduleTool(scheduler, session="chat", floor="10m")

    async def hurry(wake):
        return (await tool.call({"action": "update", "name": "n", "wake_in_minutes": 1})).text

    agent.act = hurry
    await made(tool, name="n", repeat_every_minutes=10)
    await clock.advance("30m")
    assert len(agent.wakes) == 3
    assert "floor here is 10m" in (await scheduler.runs("n", owner="chat"))[0].reply


async def test_an_agent_sees_and_changes_only_its_owners_series(tool, scheduler):
    theirs = await made(tool.bound("other"), name="secret-plan", repeat_every_minutes=5)
    hosts = await scheduler.add(Schedule(Every("1h"), "x", name="backup", session="chat"))
    assert "no unfinished" in (await done(tool, action="list")).text
    for action in ("list", "update", "pause", "resume", "cancel"):
        for reference in (theirs.id, hosts.id, "backup", "secret-pla"):
            text = await refused(tool, action=action, schedule_id=reference, task="y")
            assert "No series" in text and "secret-plan" not in text
    assert (await made(tool, name="secret-plan", wake_in_minutes=5)).id != theirs.id


async def test_a_users_sessions_share_their_series(tool):
    series = await made(tool.bound("laptop", owner="user-1"), wake_in_minutes=5)
    assert series.id in (await done(tool.bound("phone", owner="user-1"), action="list")).text


async def test_an_owner_has_fifty_unfinished_series_at_most(tool):
    for n in range(50):
        await made(tool, name=f"n{n}", wake_in_minutes=5)
    assert "Cancel one" in await refused(tool, task="x", wake_in_minutes=5)
    await made(tool, name="n7", wake_in_minutes=5)
    await done(tool, action="cancel", name="n0")
    await made(tool, wake_in_minutes=5)


async def test_the_owners_default_budget_binds_and_the_reply_says_so(tool, agent, clock):
    result = await done(tool, task="x", repeat_every_minutes=1)
    assert (
        "1,440 runs a day, of which ceilings allow 300" in result.text
        and "ceilings come to $5.00 a day" in result.text
    )
    await clock.advance("6h")
    assert len(agent.wakes) == 300


async def test_a_budget_must_be_within_the_hosts(scheduler):
    tool = ScheduleTool(scheduler, session="chat", run_budget=Budget(usd=1, steps=10))
    assert (await made(tool, wake_in_minutes=1)).schedule.run_budget == Budget(usd=1, steps=10)
    lower = await made(tool, wake_in_minutes=2, run_budget_usd="$0.25")
    assert lower.schedule.run_budget == Budget(usd=0.25, steps=10)
    call = {"task": "x", "wake_in_minutes": 3}
    assert "host's limit of $1.00" in await refused(tool, **call, run_budget_usd=2)
    assert "daily ceiling of $5.00" in await refused(tool, **call, daily_budget_usd=6)
    assert "could never fit" in await refused(
        ScheduleTool(scheduler, session="chat"), **call, run_budget_usd=6
    )
    for lifted in ("unlimited", {"steps": 10**6}, {"usd": None}, -1, float("inf"), float("nan")):
        assert "run_budget_usd" in await refused(tool, **call, run_budget=lifted)
    assert (await made(tool, **call, run_budget={})).schedule.run_budget == Budget(usd=1, steps=10)


async def test_an_agent_may_lower_a_budget_but_never_raise_one(tool, scheduler):
    await made(tool, name="n", repeat_every_minutes=60, daily_budget_usd=1)
    await scheduler.update(
        "n", owner="chat", daily_budget=Budget(usd=0.5, runs=3), shape="scout", timeout="1m"
    )
    assert "only the host can raise" in await refused(tool, action="update", name="n", daily_budget_usd=2)
    await refused(tool, task="y", name="n", repeat_every_minutes=5, daily_budget_usd=2)
    replaced = (await made(tool, "y", name="n", repeat_every_minutes=5)).schedule
    assert (replaced.daily_budget, replaced.shape, replaced.timeout.seconds) == (
        Budget(usd=0.5, runs=3),
        "scout",
        60,
    )
    await done(tool, action="update", name="n", daily_budget_usd=0.4)
    await refused(tool, action="update", name="n", daily_budget_usd=0.6)


async def test_a_default_budget_cannot_be_raised_through_a_tool_without_it(tool, scheduler):
    await made(ScheduleTool(scheduler, session="chat", run_budget=Budget(usd=1)), name="n", wake_in_minutes=5)
    await refused(tool, action="update", name="n", run_budget_usd=2)


async def test_a_series_that_the_host_made_for_the_owner_cannot_be_loosened(tool, scheduler):
    await scheduler.add(
        Schedule(
            Every("1h"),
            "x",
            name="n",
            owner="chat",
            max_iterations=5,
            monitor=["true"],
            run_budget=Budget(usd=1),
        )
    )
    for change in (
        {"repeat_every_minutes": 5},
        {"cron": "* 9 * * 1"},
        {"repeat_max_iterations": 6},
        {"monitor": "inbox"},
        {"run_budget_usd": 2},
        {"name": "mine"},
    ):
        assert "only the host" in await refused(tool, action="update", schedule_id="n", **change)
    assert "another name" in await refused(tool, task="y", name="n", wake_in_minutes=5)
    edited = (await made(tool, "y", action="update", name="n", repeat_every_minutes=120)).schedule
    assert (edited.monitor, edited.run_budget, edited.metadata) == (("true",), Budget(usd=1), {})


async def test_a_whole_edited_schedule_is_checked_the_same_way(scheduler):
    series = await scheduler.add(Schedule(Every("1h"), "x", daily_budget=Budget(usd=1, runs=5)))
    check_edit(series, evolve(series.schedule, prompt="y", daily_budget=Budget(usd=0.5, runs=5)))
    for change in ({"daily_budget": None}, {"daily_budget": Budget(usd=1)}, {"run_budget": Budget()}):
        with pytest.raises(InvalidInput, match="only the host"):
            check_edit(series, evolve(series.schedule, **change))
    with pytest.raises(Conflict, match="more often"):
        check_edit(series, evolve(series.schedule, trigger=Every("5m")))


async def test_only_a_registered_monitor_can_be_named(tool, scheduler, agent, clock):
    call = {"task": "x", "repeat_every_minutes": 5}
    assert "Choose one of inbox" in await refused(tool, **call, monitor="git status")
    await refused(tool, **call, monitor=["git", "status"])
    await refused(ScheduleTool(scheduler, session="chat", monitors=[]), **call, monitor="inbox")
    await made(tool, **call, monitor="inbox")
    await clock.advance("1h")
    assert len(agent.wakes) == 1


@pytest.mark.parametrize("naming", [{}, {"name": "again"}])
async def test_a_chain_of_copies_stops_at_the_depth_limit_and_points_to_recurrence(
    tool, scheduler, agent, clock, naming
):
    call, results = {"task": "again", "wake_in_minutes": 1, **naming}, []

    async def copy_itself(wake):
        results.append(await ScheduleTool.for_wake(scheduler, wake).call(call))

    agent.act = copy_itself
    await done(tool, **call)
    await clock.advance("1h")
    assert [result.ok for result in results] == [True, True, True, False]
    assert "recurring" in results[-1].text
    assert (await scheduler.list())[-1].schedule.name == results[-2].series.schedule.name


async def test_a_one_shot_cannot_revive_itself_by_update(tool, scheduler, agent, clock):
    async def postpone(wake):
        return (
            await tool.call({"action": "update", "schedule_id": wake.series_id, "wake_in_minutes": 5})
        ).text

    agent.act = postpone
    await made(tool, wake_in_minutes=1)
    await clock.advance("1h")
    (run,) = await scheduler.runs()
    assert "recurring" in run.reply


@pytest.mark.parametrize("given_the_key", [True, False])
async def test_work_made_in_a_spawned_run_belongs_to_the_conversation_behind_it(
    tool, scheduler, agent, clock, given_the_key
):
    async def follow_up(wake):
        if wake.text == "daily":
            inside = tool.bound(wake.session, parent=wake.key if given_the_key else None)
            await made(inside, "follow up", wake_in_minutes=5)

    agent.act = follow_up
    parent = await made(tool.bound("chat", owner="user-1"), "daily", cron="0 9 * * *")
    await clock.advance("12h")
    assert (agent.wakes[1].session, agent.wakes[1].owner) == ("chat", "user-1")
    assert (await scheduler.list())[1].lineage == (parent.id,)


async def test_a_run_with_no_conversation_spawns_its_follow_up(scheduler, agent, clock):
    await scheduler.add(Schedule(Every("1h"), "x", daily_budget=Budget(usd=2)))
    await clock.advance("1h")
    result = await done(ScheduleTool.for_wake(scheduler, agent.wakes[0]), task="y", wake_in_minutes=5)
    assert (result.series.schedule.target, result.series.schedule.session) == ("spawn", None)
    assert "ceilings come to $2.00" in result.text


async def test_a_scout_cannot_hand_work_to_an_unfenced_series(tool, scheduler):
    await made(tool, name="ship", repeat_every_minutes=60)
    scout = await scheduler.add(Schedule(Every("1h"), "x", owner="chat", shape="scout"))
    inside = tool.bound("chat", parent=f"{scout.id}:1")
    assert (await made(inside, wake_in_minutes=5)).schedule.shape == "scout"
    assert "fenced" in await refused(inside, action="update", name="ship", task="write files")
    assert "fenced" in await refused(inside, name="ship", task="write files", repeat_every_minutes=60)


async def test_a_monthly_budget_is_the_hosts_or_less(scheduler):
    tool, call = ScheduleTool(scheduler, session="chat", monthly_budget=Budget(usd=3)), {"cron": "@daily"}
    assert (await made(tool, **call)).schedule.monthly_budget == Budget(usd=3)
    assert (await made(tool, **call, monthly_budget_usd=2)).schedule.monthly_budget == Budget(usd=2)
    assert "monthly_budget_usd: $4.00 is over" in await refused(tool, task="x", **call, monthly_budget_usd=4)


async def test_a_confirmation_says_when_there_is_no_room_for_the_run_that_it_promises(tool, scheduler):
    await scheduler.budgets.set("owner:*", monthly=Budget(usd=1))
    assert "Warning" not in (await done(tool, task="x", wake_in_minutes=5)).text
    await scheduler.budgets.charge("owner:chat", usd=1)
    assert (
        "Warning: There is no room for its next run" in (await done(tool, task="y", wake_in_minutes=5)).text
    )
    assert "Warning" not in (await done(tool, task="next month", wake_at="2031-02-02T09:00")).text
