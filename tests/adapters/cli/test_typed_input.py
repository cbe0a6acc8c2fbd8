"""Typed times reach the same readers from the command line, a routines file, the API and the tool."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.adapters.web.hosting import TOKEN, client_of
from wakeful import Cron, Every, InvalidInput, Schedule, ScheduleTool, open_scheduler
from wakeful.adapters.web import create_app
from wakeful.kernel.rules import cron_steps

TOKYO = "Asia/Tokyo"
CHAIN = """
[defaults]
tz = "Europe/Berlin"
prompt = "x"

[routines.publish]
after_series = "review"
after_on = "any"
overlap = "queue"

[routines.review]
skip_dates = [2931-12-24, "2931-08-01..2931-08-15"]
active_hours = "9am-5pm"
[[routines.review.any_of]]
after_series = "research"
[[routines.review.any_of]]
on_signal = "ci"
debounce = "PT30S"
[[routines.review.any_of]]
cron = "CRON_TZ=Asia/Tokyo 0 17 LW * *"

[routines.research]
calendar = "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9"

[routines.tokyo]
cron = "CRON_TZ=Asia/Tokyo 0 9 * * monday"
start = 2931-07-05
"""


def test_the_command_line_reads_confirms_and_refuses(cli):
    created = cli("schedule create --message x --tz Asia/Tokyo --at '5 July 2931 8am'").stdout
    assert "2931-07-05 08:00:00 Asia/Tokyo" in created
    hourly = cli.json("schedule create --message x --interval hourly --active-hours 9am-5pm")["schedule"]
    assert (hourly["interval"], hourly["active_hours"]) == ("1h", "09:00-17:00")
    for flags, says in (
        ("--at 07/05/2931", "2931-05-07 00:00' or 'Thu 2931-07-05"),
        ("--cron @daily --tz PST", "America/Los_Angeles"),
        ("--cron '*/90 * * * *'", "the interval '90m'"),
        ("--cron '@every 1h'", "the interval '1h'"),
    ):
        assert says in cli.refused(f"schedule create --message x {flags}")
        assert says in cli.refused(f"next {flags}")


def test_a_routines_file_takes_every_trigger_in_any_order_and_applies_again_unchanged(cli):
    Path("r.toml").write_text(CHAIN)
    first = {each["name"]: each for each in cli.json("apply r.toml")}
    review = first["review"]["schedule"]
    assert review["skip_dates"] == ["2931-08-01..2931-08-15", "2931-12-24"]
    assert review["any_of"] == [
        {"cron": "0 17 LW * *", "tz": TOKYO},
        {"after_series": "research"},
        {"on_signal": "ci", "debounce": "30s"},
    ]
    assert first["tokyo"]["schedule"]["start"] == "2931-07-05T00:00:00+09:00"
    assert first["publish"]["awaits"] == 'the end of a run of "review"'
    assert {each["name"]: each for each in cli.json("apply r.toml")} == {
        name: each | {"change": "unchanged"} for name, each in first.items()
    }


@pytest.mark.parametrize(
    "lines",
    [
        'at = "tomorrow 9am"',
        "at = 09:00:00",
        'cron = "@daily"\nstart = "9:00"',
        'interval = "1h"\nuntil = "31 December"',
        'any_of = [{ at = "in 10m" }, { on_signal = "ci" }]',
    ],
)
def test_a_routines_file_refuses_a_time_that_moves(cli, lines):
    Path("r.toml").write_text(f'[routines.a]\nprompt = "x"\n{lines}')
    assert "would be a new time whenever the file is applied" in cli.refused("apply r.toml")


async def test_the_api_and_the_tool_read_and_refuse_alike(clock):
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        tool = ScheduleTool(scheduler, session="chat", tz=TOKYO)
        async with client_of(create_app(scheduler, auth=TOKEN, tz=TOKYO)) as api:
            await api.post("/api/schedules", json={"prompt": "x", "at": "tomorrow 9am"})
            refused = await api.post("/api/schedules", json={"prompt": "x", "at": "next friday"})
        await tool.call({"task": "x", "wake_at": "tomorrow 9am"})
        answer = await tool.call({"task": "x", "wake_at": "next friday"})
        assert [each.next_run_at for each in await scheduler.list()] == [datetime(2031, 1, 2, tzinfo=UTC)] * 2
    for said in (refused.text, answer.text):
        assert "'Fri 2031-01-03 00:00' or 'Fri 2031-01-10 00:00'" in said


async def test_a_series_keeps_a_step_that_no_other_may_take_on(clock, tmp_path, monkeypatch):
    old = Schedule(Cron("*/90 * * * *"), "x", name="old")
    with monkeypatch.context() as before_the_rule:
        before_the_rule.setattr(cron_steps, "check", lambda *specs: None)
        async with open_scheduler(tmp_path / "s.db", clock=clock) as scheduler:
            await scheduler.add_many([old, Schedule(Every("1d"), "x", name="other")])
    hours = []

    async def agent(wake):
        hours.append(f"{wake.due_at:%H:%M}")

    async with open_scheduler(tmp_path / "s.db", agent, clock=clock) as scheduler:
        await scheduler.add(old)
        async with client_of(create_app(scheduler, auth=TOKEN)) as api:
            await api.patch("/api/schedules/old", json={"prompt": "edited", "tz": TOKYO})
        assert (await scheduler.get("old")).schedule.prompt == "edited"
        await clock.advance("3h")
        with pytest.raises(InvalidInput, match="the interval '90m'"):
            await scheduler.update("other", trigger=old.trigger)
    assert hours == ["01:00", "02:00", "03:00"]
