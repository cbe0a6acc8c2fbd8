from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import anyio
import pytest

from tests.actors.support import Recorder, at, outcomes, replying, taking
from wakeful import AnyOf, Clock, Cron, Every, Heartbeat, InvalidInput, Once, Schedule, open_scheduler
from wakeful.testing import crash


@pytest.mark.parametrize(("late", "following"), [(4, 120), (6, 126)])
async def test_an_interval_keeps_its_grid_unless_it_fires_late(store, clock, late, following):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every(60), "x"))
        await clock.advance()
        clock.jump(60 + late)
        await clock.advance(70)
    assert agent.seconds() == [60 + late, following]


async def test_a_past_start_sets_the_grid_and_until_ends_the_series(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every(60, at(days=-9, seconds=20)), "x", until=at(seconds=140)))
        await clock.advance("1h")
        assert (await scheduler.get(series)).status == "completed"
    assert agent.seconds() == [20, 80, 140]


async def test_a_suspend_is_noticed_on_the_real_clock(file_store):
    class Suspending(Clock):
        slept = 0

        def micros(self):
            return super().micros() + self.slept

    clock, woke = Suspending(), anyio.Event()

    async def agent(wake):
        woke.set()

    async with open_scheduler(file_store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x"))
        await anyio.wait_all_tasks_blocked()
        clock.slept = 8 * 3600 * 10**6
        with anyio.fail_after(20):
            await woke.wait()
        assert [run.count for run in await scheduler.runs()] == [8]


@pytest.mark.parametrize("trigger", [Every(1), Cron("* * * * *")])
async def test_a_jump_of_ten_years_and_back_costs_one_run_and_no_history(store, clock, trigger):
    agent, period = Recorder(clock), 1 if isinstance(trigger, Every) else 60
    async with open_scheduler(store, agent, clock=clock, history_age="1h") as scheduler:
        await scheduler.add(Schedule(trigger, "x"))
        await clock.advance(3 * period)
        clock.jump("3650d")
        await clock.advance()
        assert [run.count for run in await scheduler.runs()] == [1000, 1, 1, 1]
        assert agent.wakes[-1].due_at == clock.now()
        clock.jump("-3650d")
        await clock.advance(3 * period)
        assert len(await scheduler.runs()) == 7
    assert agent.seconds()[4:] == [4 * period, 5 * period, 6 * period]


async def test_a_jump_forward_prunes_nothing(store, clock):
    async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(at(days=40)), "x"))
        await clock.advance("41d")
        clock.jump("3650d")
        await clock.advance("5d")
        assert await outcomes(scheduler) == ["ok"]


@pytest.mark.parametrize("step", ["-2h", "-5h"])
async def test_a_step_back_repeats_no_due_time(store, clock, step):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Cron("0 * * * *"), "x"))
        await clock.advance("8h30m")
    clock.jump(step)
    async with open_scheduler(store, agent, clock=clock):
        await clock.advance_to(at(hours=10))
    assert [wake.due_at for wake in agent.wakes] == [at(hours=hour) for hour in range(1, 11)]


async def test_resuming_does_not_fire_for_the_pause(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every(60), "x", name="s"))
        assert (await scheduler.pause("s")).next_run_at is None
        await clock.advance(610)
        await scheduler.resume("s")
        await clock.advance(60)
    assert agent.seconds() == [660]


@pytest.mark.parametrize("command", ["pause", "cancel"])
async def test_what_was_due_when_a_series_was_stopped_is_on_record(store, clock, command):
    async with open_scheduler(store, clock=clock) as manager:
        await manager.add(Schedule(Every(60), "x", name="s", until=at(minutes=2)))
        await clock.advance(130)
        await getattr(manager, command)("s")
        assert [(run.outcome, run.count) for run in await manager.runs()] == [("skipped", 2)]


async def test_stagger_is_stable_and_never_passes_the_next_occurrence(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, clock=clock) as manager:
        series = await manager.add(Schedule(Every("1m"), "x", stagger="1h"))
    async with open_scheduler(store, agent, clock=clock):
        await clock.advance("51m")
    assert agent.times[0] == series.next_run_at
    assert [wake.due_at for wake in agent.wakes] == [at(minutes=m) for m in range(1, 51)]
    offsets = [time - wake.due_at for time, wake in zip(agent.times, agent.wakes, strict=True)]
    assert len(set(offsets)) == 50
    assert timedelta(0) <= min(offsets) <= max(offsets) < timedelta(minutes=1)


@pytest.mark.parametrize("trigger", [Every("1h", tz="Asia/Tokyo"), Cron("0 * * * *", "Asia/Tokyo")])
async def test_active_hours_are_kept_in_the_series_zone(store, clock, trigger):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(trigger, "x", active_hours="23:00-02:00"))
        await clock.advance("2d")
        assert [s / 3600 for s in agent.seconds()] == [14, 15, 16, 38, 39, 40]
        clock.jump("20h")
        await clock.advance()
        assert "outside the active hours" in (await scheduler.runs())[0].reason


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (Schedule(Once(at(minutes=-2)), "x"), "at: .* in the past; it is now 2031-01-01 00:00:00 UTC"),
        (Schedule(Every("1h"), "x", until=at(minutes=5)), "until: nothing is due"),
        (Schedule(Cron("0 3 * * *"), "x", active_hours="09:00-17:00"), "active_hours: .* never fires"),
    ],
)
async def test_what_could_never_fire_is_refused(clock, schedule, message):
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        with pytest.raises(InvalidInput, match=message):
            await scheduler.add_many([Schedule(Every(60), "fine")] * 2500 + [schedule])
        assert await scheduler.list() == []


async def test_a_heartbeat_slows_while_silent_and_snaps_back_on_news(store, clock):
    async def behaviour(wake):
        return "news" if len(agent.wakes) == 5 else "[SILENT]"

    agent = Recorder(clock, behaviour)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Heartbeat("1m", slowest="6m"), "x", session="main"))
        await clock.advance("21m")
        assert [entry.text for entry in await scheduler.inbox.list("report")] == ["news"]
    assert agent.seconds()[0] == 0
    assert [(b - a) / 60 for a, b in pairwise(agent.seconds())] == [2, 4, 6, 6, 1, 2]


async def test_a_slowed_heartbeat_beats_at_boot_but_not_in_a_restart_loop(store, clock):
    agent, beat = replying(clock, "[SILENT]"), Schedule(Heartbeat("1m", slowest="1d"), "x", name="beat")
    for span in ("20m", 1, 1):
        async with open_scheduler(store, agent, clock=clock) as scheduler:
            await scheduler.add(beat)
            await clock.advance(span)
    assert [s / 60 for s in agent.seconds()] == [0, 2, 6, 14, 20]


@pytest.mark.parametrize("mode", ["task", "message"])
async def test_after_downtime_each_staggered_series_fires_once_for_the_latest(store, clock, mode):
    async with open_scheduler(store, clock=clock) as manager:
        await manager.add_many([Schedule(Cron("0 * * * *"), "x", stagger="1h", mode=mode)] * 200)
    await clock.advance("5h30m")
    async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
        await clock.advance("29m")
        assert [(run.outcome, run.due_at, run.count) for run in await scheduler.runs()] == [
            ("ok", at(hours=5), 5)
        ] * 200


async def test_stagger_does_not_carry_a_run_out_of_its_active_hours(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add_many(
            [Schedule(Cron("50 21 * * *"), "x", stagger="3h", active_hours="08:00-22:00")] * 20
        )
        await clock.advance("26h")
    assert len(agent.times) == 20 and max(agent.times) < at(hours=22)


@pytest.mark.parametrize("delay", ["downtime", "turn"])
async def test_an_interval_with_a_start_keeps_its_grid_however_late_a_run_was(store, clock, delay):
    agent, monday = Recorder(clock), at(days=5, hours=7)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("7d", monday), "x", session="chat"))
        await clock.advance_to(monday - timedelta(minutes=1))
        async with scheduler.turn("chat"):
            clock.jump("2d16h" if delay == "downtime" else 0)
            await clock.advance("3m")
        await clock.advance("15d")
    assert agent.times[1:] == [monday + timedelta(weeks=1), monday + timedelta(weeks=2)]


@pytest.mark.parametrize("options", [{"session": "chat"}, {}])
async def test_an_interval_that_only_waited_its_turn_keeps_its_times(store, clock, options):
    agent = taking(clock, "3m")
    async with open_scheduler(store, agent, clock=clock, max_concurrent_runs=1 + len(options)) as scheduler:
        await scheduler.add(Schedule(Once(at(minutes=59)), "x", **options))
        await scheduler.add(Schedule(Every("1h"), "x", **options))
        await clock.advance("2h")
    assert [second / 60 for second in agent.seconds()] == [59, 62, 120]


async def test_an_interval_of_whole_days_keeps_its_local_time(store, clock):
    agent, zone = Recorder(clock), ZoneInfo("America/Los_Angeles")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("14d", datetime(2031, 3, 3, tzinfo=zone), tz=zone.key), "x"))
        clock.jump("60d")
        await clock.advance("16d")
    assert [f"{time.astimezone(zone):%a %d %H:%M}" for time in agent.times] == [
        "Mon 03 00:00",
        "Mon 17 00:00",
    ]


async def test_history_ages_in_a_process_that_is_killed_before_each_hour_is_out(file_store, clock):
    kept = []
    for span in ["4d", *["55m"] * 30]:
        async with open_scheduler(file_store, Recorder(clock), clock=clock, history_age="5d") as scheduler:
            await scheduler.add(Schedule(Once(at()), "x", name="s"))
            await clock.advance(span)
            kept.append(len(await scheduler.runs()))
            await crash(scheduler)
    assert (kept[25], kept[-1]) == (1, 0)


@pytest.mark.parametrize("hour", [2, 7, 10, 16, 23])
@pytest.mark.parametrize(
    "zones",
    [("Europe/Berlin", "America/New_York"), ("America/New_York", "Europe/Berlin"), ("UTC", "Asia/Tokyo")],
)
async def test_a_change_of_zone_neither_repeats_nor_drops_a_days_run(clock, zones, hour):
    agent = Recorder(clock)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await clock.advance("18h")
        series = await scheduler.add(Schedule(Cron("0 9 * * *", zones[0]), "x"))
        await clock.advance_to(at(days=2, hours=hour))
        await scheduler.update(series, trigger=Cron("0 9 * * *", zones[1]))
        await clock.advance_to(at(days=4, hours=18))
    local = [wake.due_at.astimezone(ZoneInfo(wake.tz)) for wake in agent.wakes]
    assert [(time.day, time.hour) for time in local] == [(day, 9) for day in (2, 3, 4, 5)]


@pytest.mark.parametrize("hour", [2, 10, 16])
@pytest.mark.parametrize(
    "zones",
    [
        ("Europe/Berlin", "America/New_York"),
        ("America/New_York", "Europe/Berlin"),
        ("Europe/Berlin", "America/New_York", "Europe/Berlin"),
    ],
)
async def test_a_change_of_zone_repeats_no_run_of_fixed_times_beside_others(clock, zones, hour):
    def both(zone):
        return AnyOf(Cron("0 9 * * *", zone), Every("3h", at(minutes=30), tz=zone))

    async with open_scheduler(":memory:", Recorder(clock), clock=clock) as scheduler:
        series = await scheduler.add(Schedule(both(zones[0]), "x"))
        await clock.advance_to(at(days=1, hours=hour))
        for zone in zones[1:]:
            await scheduler.update(series, trigger=both(zone))
        await clock.advance_to(at(days=3))
        runs = await scheduler.runs()
    assert {run.count for run in runs} == {1}
    dues = sorted(run.due_at for run in runs)
    assert [due for due in dues if due.minute] == [at(hours=hours, minutes=30) for hours in range(0, 72, 3)]
    assert [due.day for due in dues if not due.minute] == [1, 2, 3]


async def test_an_hourly_cron_has_no_gap_at_a_change_of_zone(clock):
    agent = Recorder(clock)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Cron("0 * * * *", "Asia/Tokyo"), "x"))
        await clock.advance("90m")
        await scheduler.update(series, trigger=Cron("0 * * * *", "America/New_York"))
        await clock.advance("2h")
    assert agent.times == [at(hours=hour) for hour in (1, 2, 3)]
