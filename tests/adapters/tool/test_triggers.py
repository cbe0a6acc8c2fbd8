"""Calendars, signals, chains and backfills, as a model asks for them."""

import json
import re
from datetime import UTC, datetime

import pytest
from jsonschema import Draft202012Validator

from tests.adapters.tool.calls import done, made, refused
from wakeful import After, AnyOf, Calendar, Cron, Every, Once, OnSignal, Schedule, ScheduleTool

BERLIN = "Europe/Berlin"
FORTNIGHTLY = "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9"
MONDAY = datetime(2031, 1, 13, 8, tzinfo=UTC)
CI = OnSignal("ci", tz=BERLIN)


def on(kind, value, debounce=""):
    return {"kind": kind, "value": value, "debounce": debounce}


@pytest.mark.parametrize(
    ("when", "trigger"),
    [
        ({"triggers": [on("signal", "ci", "30s")]}, OnSignal("ci", 30, tz=BERLIN)),
        ({"triggers": [on("after_failed", "first")]}, After("first", "failed", tz=BERLIN)),
        (
            {"triggers": [on("calendar", FORTNIGHTLY)], "wake_at": "13 January 2031 9am"},
            Calendar(FORTNIGHTLY, tz=BERLIN, start=MONDAY),
        ),
        ({"triggers": [on("signal", "ci")], "cron": "0 9 * * *"}, AnyOf(Cron("0 9 * * *", BERLIN), CI)),
        (
            {"triggers": [on("signal", "ci")], "wake_at": "2031-01-13T09:00"},
            AnyOf(Once(MONDAY, tz=BERLIN), CI),
        ),
        ({"triggers": [on("calendar", "n/a")], "repeat_every_minutes": 5}, Every("5m", tz=BERLIN)),
    ],
)
async def test_each_trigger_can_be_asked_for_in_strict_mode(tool, when, trigger):
    await made(tool, name="first", cron="0 8 * * *")
    call = dict.fromkeys(tool.strict_schema["required"]) | {"action": "create", "task": "x"} | when
    Draft202012Validator(tool.strict_schema).validate(call)
    assert (await done(tool, **call)).series.schedule.trigger == trigger


@pytest.mark.parametrize(
    "when",
    [
        {"on_signal": "ci"},
        {"triggers": {"kind": "Signal", "value": "ci"}},
        {"triggers": json.dumps([on("signal", "ci")])},
        {"triggers": [{"on_signal": "ci"}, None]},
    ],
)
async def test_other_shapes_of_a_trigger_are_read_as_meant(tool, when):
    assert (await made(tool, **when)).schedule.trigger == CI


@pytest.mark.parametrize(
    ("triggers", "advice"),
    [
        (["ci"], "Write it like"),
        ([on("signals", "ci")], "Did you mean 'signal'"),
        ([on("signal", "ci") | {"cwd": "/"}], "Write it like"),
        ([on("signal", ["ci"])], "triggers:"),
        ([on("signal", "ci")] * 21, "up to 20"),
        ([on("calendar", "FREQ=MINUTELY")], "floor"),
        ([on("cron", "0 9 * * *"), on("cron", "1 9 * * *")], "floor"),
        ([on("after_ok", "theirs")], "theirs"),
    ],
)
async def test_a_wrong_trigger_is_refused_with_advice(scheduler, triggers, advice):
    await scheduler.add(Schedule(Every("1h"), "x", name="theirs", owner="user-2"))
    assert advice in await refused(
        ScheduleTool(scheduler, session="chat", floor="5m"), task="x", triggers=triggers
    )


async def test_a_series_that_listens_is_confirmed_and_listed_as_waiting(tool, scheduler, clock):
    result = await done(tool, task="x", name="n", triggers=[on("signal", "ci")], overlap="queue")
    assert 'It waits for the signal "ci"' in result.text and "is due" not in result.text
    await done(tool, action="pause", name="n")
    await scheduler.signal("ci")
    assert "signals for its next wake: 1" in (await done(tool, action="list")).text
    await done(tool, action="resume", name="n")
    await clock.advance("1m")
    assert "ok (on a signal)" in (await done(tool, action="list", schedule_id="n")).text


async def test_a_repeated_call_is_one_series_unless_its_day_has_moved(tool, clock):
    delayed = {"triggers": [on("signal", "ci")], "wake_in_minutes": 3000, "until": "in 9d"}
    first = await made(tool, **delayed), await made(tool, wake_at="tomorrow 9am")
    await clock.advance("1d")
    assert (await made(tool, **delayed)).id == first[0].id
    assert (await made(tool, wake_at="tomorrow 9am")).id != first[1].id


async def test_an_update_never_drops_a_trigger_unasked(tool):
    await made(
        tool, name="n", cron="0 9 * * *", triggers=[on("signal", "ci", "1m")], skip_dates=["2031-12-24"]
    )
    assert "several triggers" in await refused(tool, action="update", name="n", cron="0 10 * * *")
    kept = (await done(tool, action="update", name="n", task="y")).series.schedule
    assert (len(kept.trigger.triggers), kept.skip_dates) == (2, ("2031-12-24",))
    for debounce, trigger in (("1m", OnSignal("ci", 60, tz=BERLIN)), ("", CI)):
        result = await done(tool, action="update", name="n", triggers=[on("signal", "ci", debounce)])
        assert result.series.schedule.trigger == trigger


async def test_creating_it_again_takes_out_its_dates_and_keeps_its_overlap(tool):
    await made(tool, name="n", cron="0 9 * * *", skip_dates=["2031-12-24"], overlap="queue")
    again = (await made(tool, name="n", cron="0 9 * * *")).schedule
    assert (again.skip_dates, again.overlap) == (None, "queue")


@pytest.mark.parametrize(
    "change",
    [
        {"skip_dates": ["2031-01-01"]},
        {"timezone": "Pacific/Kiritimati"},
        {"overlap": "queue"},
        {"triggers": [on("signal", "ci")]},
        {"triggers": [on("cron", "0 9 * * 1"), on("signal", "ci")]},
        {"triggers": [on("calendar", "FREQ=DAILY;BYHOUR=9")]},
        {"triggers": [on("calendar", "FREQ=MONTHLY;BYMONTHDAY=1;BYHOUR=9,10")]},
    ],
)
async def test_a_model_cannot_loosen_the_hosts_series(tool, scheduler, change):
    await scheduler.add(Schedule(Cron("0 9 * * 1"), "x", name="n", owner="chat", skip_dates=["2031-12-22"]))
    assert "only the host" in await refused(tool, action="update", name="n", **change)
    await done(tool, action="update", name="n", triggers=[on("calendar", FORTNIGHTLY)])


@pytest.mark.parametrize("trigger", [Calendar("FREQ=DAILY;BYHOUR=9;COUNT=3"), OnSignal("ci")])
async def test_a_model_cannot_give_endless_times_to_the_hosts_series_that_has_none(tool, scheduler, trigger):
    await scheduler.add(Schedule(trigger, "x", name="n", owner="chat"))
    assert "only the host" in await refused(tool, action="update", name="n", cron="0 9 1 1 *")


@pytest.mark.parametrize(
    "when",
    [
        {"triggers": [on("signal", "go")], "repeat_max_iterations": 1},
        {"triggers": [on("calendar", "FREQ=HOURLY;COUNT=1")], "wake_in_minutes": 30},
    ],
)
@pytest.mark.parametrize("action", ["create", "update"])
async def test_single_runs_of_the_new_kinds_cannot_chain_past_the_depth_limit(
    tool, scheduler, agent, clock, when, action
):
    async def again(wake):
        more = {"repeat_max_iterations": 99} if action == "update" else {}
        await ScheduleTool.for_wake(scheduler, wake).call(
            {"action": action, "name": "n", "task": "x"} | when | more
        )

    agent.act = again
    await made(tool, name="n", **when)
    for _ in range(10):
        await scheduler.signal("go")
        await clock.advance("1h")
    assert len(agent.wakes) == (1 if action == "update" else scheduler.settings.max_depth + 1)


async def test_the_hosts_signals_are_told_to_the_model_and_bind_its_runs(scheduler, agent, clock):
    tool = ScheduleTool(scheduler, session="chat", signals=["ci", "approve-*"])
    assert "Signals: ci, approve-*." in json.dumps(tool.schema)
    assert '"signal"' not in json.dumps(ScheduleTool(scheduler, session="chat", signals=[]).schema)
    others = [on("signal", "ci"), on("signal", "payroll")]
    assert "Choose one of ci, approve-*" in await refused(tool, task="x", triggers=others)
    await made(tool, name="n", triggers=[on("signal", "approve-7")])
    assert "Choose one of" in await refused(tool, action="update", name="n", triggers=others)
    allowed = {}

    async def ask(wake):
        own = ScheduleTool.for_wake(scheduler, wake, signals=["approve-8", "payroll"])
        for name in ("approve-8", "payroll", "ci"):
            allowed[name] = (await own.call({"task": "x", "triggers": [on("signal", name)]})).ok

    agent.act = ask
    await scheduler.signal("approve-7")
    await clock.advance("1m")
    assert allowed == {"approve-8": True, "payroll": False, "ci": False}


async def test_no_action_sends_a_signal(tool):
    assert "is not one of" in await refused(tool, action="signal", name="approve-7")


async def plan(tool, **span):
    text = (await done(tool, action="backfill", name="n", backfill=span)).text
    return text, (found := re.search(r"plan-\w+", text)) and found[0]


async def test_a_backfill_starts_only_with_the_code_of_its_plan(tool, agent, clock):
    await made(tool, name="n", cron="0 9 * * *", run_budget_usd=0.5)
    await clock.advance("12h")
    span = {"from": "29 December 2030", "to": "today"}
    text, code = await plan(tool, **span, code="yes")
    assert "Runs: 3," in text and "1 that succeeded" in text and "$0.03" in text and "$1.50" in text
    assert "Nothing has started" in (await plan(tool, **span, redo=True, code=code))[0]
    await clock.advance("1h")
    assert len(agent.wakes) == 1
    assert "Started" in (await plan(tool, **span, code=code))[0]
    assert "Nothing to backfill" in (await plan(tool, **span, code=code))[0]
    await clock.advance("1h")
    assert [(wake.due_at.day, wake.backfill) for wake in agent.wakes[1:]] == [
        (29, True),
        (30, True),
        (31, True),
    ]


async def test_a_backfill_is_listed_and_can_be_stopped(tool, agent, clock):
    await made(tool, name="n", cron="0 9 * * *")
    span = {"from": "9d ago"}
    await plan(tool, **span, code=(await plan(tool, **span))[1])
    await clock.advance("1s")
    assert "backfill runs left: 8" in (await done(tool, action="list")).text
    assert "dropped: 8" in (await done(tool, action="stop_backfill", name="n")).text
    await clock.advance("1h")
    assert len(agent.wakes) == 1


async def test_a_backfill_is_refused_for_the_hosts_series_and_inside_a_run(tool, scheduler, agent, clock):
    call = {"action": "backfill", "backfill": {"from": "3d ago"}}
    await scheduler.add(Schedule(Cron("0 9 * * *"), "x", name="hosts", owner="chat"))
    assert "only the host" in await refused(tool, name="hosts", **call)
    await made(tool, name="n", cron="0 2 * * *")
    assert "it needs from" in await refused(tool, action="backfill", name="n")

    async def ask(wake):
        return (await ScheduleTool.for_wake(scheduler, wake).call(call | {"name": "n"})).text

    agent.act = ask
    await clock.advance("2h")
    assert "A scheduled run cannot" in (await scheduler.runs())[0].reply
