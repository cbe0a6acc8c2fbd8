"""Calendars, listeners, unions and typed times as items of the queue file."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from attrs import evolve

from wakeful import After, AnyOf, Calendar, Cron, Every, Once, OnSignal, Schedule, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.kernel.rules import cron_steps

NOW = datetime(2031, 7, 1, 8, 30, tzinfo=UTC)  # a Tuesday
FORTNIGHTLY = "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9"


def july(day, hour=0, minute=0):
    return datetime(2031, 7, day, hour, minute, tzinfo=UTC)


SCHEDULES = {
    "pinned": Schedule(Calendar(FORTNIGHTLY, "Europe/Berlin"), "x", skip_dates=["2031-08-01..2031-08-15"]),
    "counted": Schedule(Calendar("FREQ=DAILY;COUNT=3", start=july(9, 7)), "x", overlap="queue"),
    "cron": Schedule(Cron("0 9 * * *", start=july(20)), "x", overlap="replace"),
    "later cron": Schedule(Cron("0 9 * * *", start=july(25)), "x", overlap="replace"),
    "signal": Schedule(OnSignal("ci", "30s", tz="Asia/Tokyo"), "x", max_iterations=2, until=july(30)),
    "follower": Schedule(After("signal", "failed"), "x"),
    "grid": Schedule(AnyOf(Every("1d", july(2, 6)), OnSignal("ci")), "x", max_iterations=9),
    "other grid": Schedule(AnyOf(Every("1d", july(2, 7)), OnSignal("ci")), "x", max_iterations=9),
    "union": Schedule(AnyOf(Calendar(FORTNIGHTLY), Every("5d"), Cron("0 9 9 * *", "Asia/Tokyo")), "x"),
    "deadline": Schedule(AnyOf(Once(july(4)), After("cron")), "x"),
    "skipping": Schedule(Every("1h"), "x", skip_dates=["2031-07-01"]),
}


@pytest.fixture
def anyio_backend():
    """The store is synchronous. The tests of the actors run it on both loops."""
    return "asyncio"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "queue.json"


@pytest.fixture
def clock():
    return VirtualClock(NOW)


@contextmanager
def editing(path):
    items = json.loads(path.read_text())
    yield {item["name"]: item for item in items}
    path.write_text(json.dumps(items))


def write(path, **items):
    path.write_text(
        json.dumps([{"id": f"id-{name}", "name": name, "context": name} | items[name] for name in items])
    )


async def fill(path, clock):
    async with open_scheduler(path, clock=clock) as scheduler:
        await scheduler.add_many([evolve(each, name=name) for name, each in SCHEDULES.items()])
    return await stored(path, clock)


async def stored(path, clock):
    async with open_scheduler(path, clock=clock) as scheduler:
        found = await scheduler.list()
    assert [each.broken for each in found if each.broken] == []
    return {each.schedule.name: (each.schedule, each.next_run_at) for each in found}


async def test_an_edit_of_another_key_keeps_every_trigger_and_next_time(path, clock):
    before = await fill(path, clock)
    assert before["pinned"][0].trigger.start is not None
    with editing(path) as items:
        for item in items.values():
            item["context"] = "edited"
    await clock.advance("10m")
    assert await stored(path, clock) == {
        name: (evolve(schedule, prompt="edited"), due) for name, (schedule, due) in before.items()
    }


async def test_the_file_alone_gives_back_every_series_in_any_order(path, clock):
    before = await fill(path, clock)
    copy = path.with_name("copy.json")
    items = json.loads(path.read_text())[::-1]
    copy.write_text(json.dumps([{key: item[key] for key in item if key != "wakeful"} for item in items]))
    after = await stored(copy, clock)
    assert list(after) == [item["name"] for item in items]
    assert after.pop("skipping")[1] == before.pop("skipping")[1]  # an interval's next time becomes its start
    assert after == before


async def test_jcode_can_load_an_item_with_no_time_and_would_not_fire_it(path, clock):
    await fill(path, clock)
    with editing(path) as items:
        for name in ("signal", "follower"):
            assert datetime.fromisoformat(items[name]["scheduled_for"]).year == 2999
            assert items[name].keys() >= {"id", "context", "priority", "created_at", "created_by_session"}
        assert "repeat" not in items["grid"]


async def test_no_time_is_not_taken_for_a_time_when_the_trigger_is_replaced(path, clock):
    await fill(path, clock)
    with editing(path) as items:
        del items["signal"]["on_signal"], items["signal"]["debounce"]
        items["signal"]["repeat"] = {"every_minutes": 60}
        del items["follower"]["after_series"], items["follower"]["after_on"]
    async with open_scheduler(path, clock=clock) as scheduler:
        assert (await scheduler.get("signal")).next_run_at == july(1, 9, 30)
        assert "scheduled_for: it is missing" in (await scheduler.get("follower")).broken


async def test_a_start_can_be_edited_and_a_calendars_stays_on_the_clock_in_a_new_zone(path, clock):
    before = await fill(path, clock)
    with editing(path) as items:
        items["cron"]["start"] = "10 July 2031"
        items["counted"]["tz"] = "Europe/Berlin"
        items["grid"]["any_of"][0]["start"] = "2031-07-03T05:00"
        for name in ("signal", "pinned", "other grid"):
            items[name]["scheduled_for"] = "2031-07-01T08:45:00Z"
    after = await stored(path, clock)
    assert [after[name][1] for name in ("cron", "counted", "grid")] == [july(10, 9), july(9, 5), july(3, 5)]
    for name in ("signal", "pinned", "other grid"):
        assert after[name] == before[name]


async def test_items_may_follow_later_ones_and_a_signal_outlasts_a_restart(path, clock):
    write(
        path,
        third={"any_of": [{"after_series": "id-second"}, {"cron": "@yearly"}]},
        second={"after_series": "first"},
        first={"on_signal": "go"},
    )
    async with open_scheduler(path, clock=clock) as scheduler:
        await scheduler.signal("go")
    assert all("scheduled_for" in item for item in json.loads(path.read_text()))
    woken = []

    async def agent(wake):
        woken.append(wake.series_id)
        return "done"

    async with open_scheduler(path, agent, clock=clock):
        await clock.advance("1m")
    assert woken == ["id-first", "id-second", "id-third"]


async def test_followers_come_back_once_the_item_that_they_follow_is_corrected(path, clock):
    followers = {"third": {"after_series": "second"}, "second": {"after_series": "first"}}
    write(path, **followers, first={"cron": "61 * * * *"})
    async with open_scheduler(path, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x", name="other"))
        assert (await scheduler.status()).series["broken"] == 3
    with editing(path) as items:
        items["first"]["cron"] = "0 * * * *"
    assert (await stored(path, clock))["third"][0].trigger == After("second")


async def test_items_that_follow_each_other_are_set_aside_and_the_rest_run(path, clock):
    write(path, a={"after_series": "b"}, b={"after_series": "a"}, c={"cron": "@daily"})
    async with open_scheduler(path, clock=clock) as scheduler:
        assert ["after_series" in (each.broken or "") for each in await scheduler.list()] == [
            True,
            True,
            False,
        ]


async def test_a_time_that_moves_is_read_once_however_often_its_copy_is_saved(path, clock):
    def save(context):
        write(
            path,
            once={"context": context, "scheduled_for": "friday 9am", "tz": "Europe/Berlin"},
            poll={"context": context, "interval": "hourly", "until": "in 5d"},
            cron={"context": context, "cron": "CRON_TZ=Asia/Tokyo 0 9 * * *", "start": "saturday"},
            union={"context": context, "any_of": [{"at": "in 4 days at 9am"}, {"on_signal": "ci"}]},
        )

    for context in ("first", "second"):
        save(context)
        async with open_scheduler(path, clock=clock) as scheduler:
            await scheduler.pause("poll")
            found = {each.schedule.name: each for each in await scheduler.list()}
        assert found["once"].schedule.prompt == context
        assert [found[name].next_run_at for name in ("once", "cron", "union")] == [
            july(4, 7),
            july(5),
            july(5, 9),
        ]
        assert found["poll"].schedule.until == july(6, 8, 30)
        assert "in 5d" not in path.read_text()
        await clock.advance("2d")


async def test_an_item_keeps_a_step_that_no_new_one_may_have(path, clock, monkeypatch):
    with monkeypatch.context() as before_the_rule:
        before_the_rule.setattr(cron_steps, "check", lambda *specs: None)
        async with open_scheduler(path, clock=clock) as scheduler:
            await scheduler.add(Schedule(Cron("*/90 * * * *"), "x", name="old"))
    [old] = json.loads(path.read_text())
    path.write_text(json.dumps([old | {"context": "edited"}, {"context": "x", "cron": "*/90 * * * *"}]))
    async with open_scheduler(path, clock=clock) as scheduler:
        kept, new = await scheduler.list()
    assert (kept.schedule.prompt, kept.next_run_at) == ("edited", july(1, 9))
    assert "the interval '90m'" in new.broken
