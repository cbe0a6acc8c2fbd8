"""Calendars, skipped dates and unions in a running scheduler. The clock starts on Wednesday 1 January 2031."""

import pytest

from tests.actors.support import Recorder, at
from wakeful import AnyOf, Calendar, Cron, Every, Once, Schedule, open_scheduler
from wakeful.kernel.model.parsing import parse_schedule

FORTNIGHTLY = "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9"


async def test_a_fortnight_is_kept_through_restarts_that_declare_it_again(store, clock):
    agent = Recorder(clock)
    for _ in range(4):
        async with open_scheduler(store, agent, clock=clock) as scheduler:
            await scheduler.add(Schedule(Calendar(FORTNIGHTLY, "Europe/Berlin"), "x", name="payroll"))
            await clock.advance("1m")
        await clock.advance("7d")
    assert [wake.due_at for wake in agent.wakes] == [at(days=5, hours=8), at(days=19, hours=8)]


async def test_a_count_completes_and_is_not_begun_again_by_a_boot(store, clock):
    agent, schedule = (
        Recorder(clock),
        Schedule(Calendar("FREQ=HOURLY;BYMINUTE=30;COUNT=2"), "x", name="twice"),
    )
    for _ in range(2):
        async with open_scheduler(store, agent, clock=clock) as scheduler:
            series = await scheduler.add(schedule)
            await clock.advance("4h")
    assert (agent.times, series.status) == ([at(minutes=30), at(minutes=90)], "completed")


async def test_after_downtime_one_run_stands_for_the_days_that_are_not_skipped(store, clock):
    schedule = Schedule(
        Calendar("FREQ=DAILY;BYHOUR=9"), "x", skip_dates="holidays:US, 2031-01-03..2031-01-04"
    )
    async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
        series = await scheduler.add(schedule)
    await clock.advance("6d")
    async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
        await clock.advance("1m")
        [run] = await scheduler.runs(series)
    assert (run.first_due_at, run.last_due_at, run.count) == (at(days=1, hours=9), at(days=5, hours=9), 3)


async def test_an_edit_that_skips_a_date_or_takes_it_back_acts_at_once(tmp_path, clock):
    async with open_scheduler(tmp_path / "s.db", Recorder(clock), clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every("30h"), "x"))
        assert (await scheduler.update(series, skip_dates="2031-01-02")).next_run_at == at(hours=60)
        assert (await scheduler.update(series, skip_dates=None)).next_run_at == at(hours=30)


@pytest.mark.parametrize("how", ["declared", "edited"])
@pytest.mark.parametrize(
    ("fields", "days"),
    [
        ({"calendar": "FREQ=DAILY;BYHOUR=9"}, 1),
        ({"calendar": "FREQ=WEEKLY;INTERVAL=2;BYDAY=WE;BYHOUR=9;WKST=WE"}, 14),
        ({"any_of": [{"calendar": "FREQ=DAILY;INTERVAL=2;BYHOUR=9"}, {"cron": "0 9 1 6 *"}]}, 2),
    ],
)
async def test_a_change_of_zone_does_not_repeat_the_days_run(tmp_path, clock, fields, days, how):
    fields = fields | {"prompt": "x", "name": "n"}
    async with open_scheduler(tmp_path / "s.db", Recorder(clock), clock=clock) as scheduler:
        series = await scheduler.add(parse_schedule(fields, now=clock.now()))
        await clock.advance("10h")
        base, given = (series.schedule, {}) if how == "edited" else (None, fields)
        moved = parse_schedule(given | {"tz": "America/New_York"}, now=clock.now(), base=base)
        assert (await scheduler.add(moved)).next_run_at == at(days=days, hours=14)


async def test_a_change_of_zone_does_not_drop_the_days_run(tmp_path, clock):
    agent, rule = Recorder(clock), "FREQ=DAILY;INTERVAL=2;BYHOUR=9"
    async with open_scheduler(tmp_path / "s.db", agent, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Calendar(rule), "x"))
        await clock.advance("5h")
        await scheduler.update(series, trigger=Calendar(rule, "Asia/Tokyo"))
        await clock.advance("2d")
    assert agent.times == [at(hours=5), at(days=2)]


async def test_a_union_fires_once_for_times_that_coincide(store, clock):
    agent, union = Recorder(clock), AnyOf(Every("90m"), Cron("0 12 * * *", "Asia/Tokyo"), Once(at()))
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        for _ in range(2):
            await scheduler.add(Schedule(union, "x", name="n"))
            await clock.advance("140m")
    assert agent.times == [at(minutes=minutes) for minutes in (0, 90, 180, 270)]


async def test_a_one_shot_in_a_union_is_not_lost_in_a_pause(tmp_path, clock):
    agent = Recorder(clock)
    async with open_scheduler(tmp_path / "s.db", agent, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(AnyOf(Once(at(minutes=70)), Cron("@hourly")), "x"))
        for _ in range(2):
            await scheduler.pause(series)
            await clock.advance("150m")
            await scheduler.resume(series)
            await clock.advance("1m")
    assert agent.times == [at(minutes=150)]
