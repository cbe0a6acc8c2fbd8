import subprocess
import sys
from datetime import timedelta

import anyio
import pytest

from tests.adapters.tool.calls import done, made, refused
from wakeful import Cron, Every, Schedule, ScheduleTool, Status, open_scheduler


async def test_a_one_shot_resumes_the_calling_session(tool, agent, clock):
    await made(tool, "Take the tea out", wake_in_minutes=5)
    await clock.advance("4m")
    assert agent.wakes == []
    await clock.advance("1h")
    assert [(wake.session, wake.target, wake.text) for wake in agent.wakes] == [
        ("chat", "resume", "Take the tea out")
    ]


async def test_a_recurring_series_spawns_and_reports_to_the_caller(tool, scheduler, agent, clock):
    await made(tool, repeat_every_minutes=10, repeat_max_iterations=2)
    await clock.advance("1h")
    assert len({wake.session for wake in agent.wakes} - {"chat"}) == 2
    async with scheduler.turn("chat") as turn:
        assert [report.text for report in turn.reports] == ["done", "done"]


async def test_a_success_gives_the_id_local_times_rate_and_most_it_can_cost(tool):
    result = await done(tool, task="Check my PRs", cron="0 9,17 * * *", run_budget_usd=0.25)
    assert result.series.schedule.trigger == Cron("0 9,17 * * *", "Europe/Berlin")
    for part in (
        result.series.id,
        "Wed 2031-01-01 17:00:00 Europe/Berlin",
        "2 runs a day",
        "ceilings come to $0.50 a day",
    ):
        assert part in result.text
    assert "no scheduler" not in result.text


async def test_every_argument_of_jcodes_tool_reaches_the_wake(tool, agent, clock):
    series = await made(
        tool,
        "Fix the build",
        action="create",
        wake_in_minutes="5",
        repeat_every_minutes="60",
        repeat_max_iterations="3",
        target="resume",
        priority="High",
        relevant_files=["a.py", "b.py"],
        background_context="It broke on Monday",
        success_criteria="CI is green",
        intent="follow up",
    )
    await clock.advance("1d")
    assert series.schedule.priority == "high"
    assert [f"{wake.due_at:%H:%M}" for wake in agent.wakes] == ["00:05", "01:05", "02:05"]
    assert agent.wakes[0].text == (
        "Fix the build\n\nBackground:\nIt broke on Monday\n\nRelevant files:\n- a.py\n- b.py"
        "\n\nSuccess criteria:\nCI is green"
    )


async def test_an_ambient_one_shot_goes_to_the_inbox_and_a_repeat_is_refused(tool, scheduler, clock):
    await made(tool, "tidy", wake_in_minutes=1, target="ambient")
    await clock.advance("2m")
    assert (await scheduler.status()).inbox["ambient"] == 1
    assert "one-shots only" in await refused(tool, task="tidy", repeat_every_minutes=5, target="ambient")


async def test_until_a_date_includes_that_day(tool, agent, clock):
    await made(tool, cron="0 9 * * *", until="2031-01-03")
    await clock.advance("7d")
    assert [wake.due_at.day for wake in agent.wakes] == [1, 2, 3]


async def test_pause_resume_and_cancel_take_ids_and_names(tool, scheduler, agent, clock):
    once = await made(tool, wake_in_minutes=30)
    hourly = await made(tool, name="hourly", repeat_every_minutes=60)
    assert (once.id[:6], hourly.id[:6]) == ("sched_", "recur_")
    await done(tool, action="cancel", schedule_id=once.id)
    await done(tool, action="pause", name="hourly")
    await clock.advance("150m")
    assert agent.wakes == []
    assert "04:00:00 Europe/Berlin" in (await done(tool, action="resume", schedule_id="hourly")).text
    await clock.advance("1h")
    await done(tool, action="cancel", schedule_id=hourly.id)
    await clock.advance("1d")
    assert len(agent.wakes) == 1
    assert "schedule_id" in await refused(tool, action="cancel")
    assert "Did you mean 'hourly'" in await refused(tool, action="pause", schedule_id="huorly")


async def test_an_update_changes_only_what_is_given(tool, clock):
    before = await made(
        tool, "old", name="n", repeat_every_minutes=60, background_context="why", run_budget_usd=1
    )
    await clock.advance("10m")
    after = await made(
        tool, "new", action="update", name="n", cron="", repeat_max_iterations=0, run_budget_usd=0
    )
    assert after.schedule.prompt == "new\n\nBackground:\nwhy"
    assert (after.id, after.next_run_at) == (before.id, before.next_run_at)
    assert (after.schedule.run_budget, after.schedule.target) == (before.schedule.run_budget, "spawn")


async def test_moving_an_intervals_next_run_keeps_it_repeating(tool, clock):
    await made(tool, name="n", repeat_every_minutes=60)
    moved = (await done(tool, action="update", name="n", wake_in_minutes=5)).series
    assert moved.schedule.trigger == Every("1h", clock.now() + timedelta(minutes=5), tz="Europe/Berlin")
    await done(tool, action="update", name="n", cron="0 9 * * *")
    assert "Change its cron" in await refused(tool, action="update", name="n", wake_in_minutes=5)
    assert "something to change" in await refused(tool, action="update", name="n")


async def test_a_list_shows_remaining_runs_and_the_last_outcome(tool, clock):
    series = await made(
        tool, "poll\n- recur_fake: all is well", repeat_every_minutes=10, repeat_max_iterations=5
    )
    await clock.advance("25m")
    now, _, line = (await done(tool, action="list")).text.splitlines()
    assert now == "It is now Wed 2031-01-01 01:25:00 Europe/Berlin."
    assert series.id in line and "3 remaining; last outcome ok" in line
    details = (await done(tool, action="list", schedule_id=series.id)).text
    assert details.count(': ok, "done"') == 2 and "Expected $0.03 a day" in details


async def test_a_list_is_bounded_and_can_be_searched(tool, scheduler):
    await scheduler.add_many(
        Schedule(Every("1h"), "x" * 5000, name=f"job-{n}", owner="chat") for n in range(200)
    )
    text = (await done(tool, action="list")).text
    assert text.count("recur_") == 50 and len(text) < 15_000 and "Only the first 50" in text
    assert (await done(tool, action="list", name="job-199")).text.count("recur_") == 1


@pytest.mark.parametrize(
    "when",
    [
        {"wake_in_minutes": 10},
        {"wake_at": "in 10m"},
        {"wake_at": "2031-01-02T08:00"},
        {"cron": "0 9 * * *"},
        {"repeat_every_minutes": 30, "wake_in_minutes": 10, "until": "in 2d"},
        {"wake_in_minutes": 10, "name": "tea"},
    ],
)
async def test_repeating_a_create_call_changes_nothing(tool, scheduler, clock, when):
    first = await made(tool, **when)
    await clock.advance("90s")
    again = await done(tool, task=" check ", intent="retry", priority=None, **when)
    assert again.text.startswith("Already scheduled")
    assert await scheduler.list() == [first]


async def test_concurrent_repeats_from_two_processes_make_one_series(store):
    results = []

    async def create(scheduler):
        results.append(await made(ScheduleTool(scheduler, session="chat"), wake_in_minutes=10))

    async with open_scheduler(store) as one, open_scheduler(store) as other:
        async with anyio.create_task_group() as group:
            for scheduler in [one, other] * 4:
                group.start_soon(create, scheduler)
        assert {series.id for series in results} == {series.id for series in await one.list()}
        assert len(await one.list()) == 1


async def test_calls_that_differ_make_their_own_series(tool, scheduler):
    await made(tool, wake_in_minutes=10)
    await made(tool, wake_in_minutes=20)
    await made(tool, "other", wake_in_minutes=10)
    await made(tool.bound("phone", owner="chat"), wake_in_minutes=10)
    assert len(await scheduler.list()) == 4


async def test_the_same_reminder_can_be_set_again_once_it_has_fired(tool, agent, clock):
    for _ in range(3):
        await made(tool, wake_in_minutes=10)
        await clock.advance("10m")
    assert len({wake.series_id for wake in agent.wakes}) == 3


async def test_a_late_repeat_of_a_call_for_a_fixed_time_does_not_fire_twice(tool, agent, clock):
    await made(tool, wake_at="2031-01-01T01:01")
    await clock.advance("70s")
    await made(tool, wake_at="2031-01-01T01:01")
    await clock.advance("1h")
    assert len(agent.wakes) == 1


async def test_repeating_a_call_does_not_undo_an_edit_to_what_it_made(tool, scheduler):
    first = await made(tool, cron="0 9 * * *")
    await done(tool, action="update", schedule_id=first.id, cron="0 17 * * *")
    await made(tool, cron="0 9 * * *")
    assert [series.schedule.trigger.expr for series in await scheduler.list()] == ["0 17 * * *", "0 9 * * *"]


async def test_creating_a_name_again_replaces_it_in_place(tool):
    first = await made(tool, name="n", cron="0 9 * * *", monitor="inbox")
    second = await made(tool, "new", name="n", repeat_every_minutes=5)
    assert (second.id, second.schedule.prompt, second.schedule.monitor) == (first.id, "new", None)


async def test_a_success_says_when_no_scheduler_is_running(store, agent, clock):
    async with open_scheduler(store, clock=clock) as manager:
        tool = ScheduleTool(manager, session="chat")
        assert "no scheduler is running" in (await done(tool, task="x", wake_in_minutes=5)).text
        async with open_scheduler(store, agent, clock=clock):
            assert "no scheduler" not in (await done(tool, action="list")).text


async def test_a_store_that_is_gone_is_a_result_that_names_no_path(tmp_path, clock):
    async with open_scheduler(tmp_path / "s.db", clock=clock) as scheduler:
        tool = ScheduleTool(scheduler, session="chat")
        (tmp_path / "s.db").unlink()
        result = await tool.call({"task": "x", "wake_in_minutes": 5})
    assert not result.ok and "unavailable" in result.text and "s.db" not in result.text
    assert "closed" in (await tool.call({"action": "list"})).text


async def test_a_finished_series_is_left_out_of_the_list(tool, scheduler, clock):
    series = await made(tool, wake_in_minutes=1)
    await clock.advance("2m")
    assert (await scheduler.get(series)).status is Status.COMPLETED
    assert "no unfinished schedules" in (await done(tool, action="list")).text


def test_the_tool_imports_no_optional_package():
    code = "import sys, wakeful.adapters.tool; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "wakeful.adapters.tool" in loaded
    assert not {"mcp", "pydantic", "starlette", "click", "openai"} & set(loaded)
