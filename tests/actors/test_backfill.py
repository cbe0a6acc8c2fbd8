"""A backfill runs what has no successful run, once, behind live work."""

import pytest

from tests.actors.support import Recorder, alerts, at, outcomes, taking
from wakeful import (
    After,
    Budget,
    Conflict,
    Cron,
    Every,
    InvalidInput,
    Once,
    OnSignal,
    Result,
    Schedule,
    open_scheduler,
)
from wakeful.testing import crash


def daily(**options):
    return Schedule(Cron("0 9 * * *"), "Write the report.", name="report", **options)


def days(*numbers):
    return [at(days=number, hours=9) for number in numbers]


def made_up(agent):
    return [wake.due_at for wake in agent.wakes if wake.backfill]


async def test_it_shows_its_cost_and_runs_what_failed_or_was_missed_once(store, clock):
    async def behaviour(wake):
        await wake.spend(usd=0.10)
        await clock.sleep("1m")
        return Result.failed("no") if wake.due_at in days(1) and not wake.backfill else "done"

    agent, week = Recorder(clock, behaviour), ("report", at(), at(days=7))
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add_many([daily(run_budget=Budget(usd=0.5)), Schedule(After("report"), "x")])
        await clock.advance("3d")
    await clock.advance("4d")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await clock.advance("1h")
        plan = await scheduler.plan_backfill(*week)
        assert (list(plan.due_times), plan.succeeded, plan.followers) == (days(1, 3, 4, 5), 3, 1)
        assert (plan.usd_likely, plan.usd_most) == (0.4, 2.0)
        await clock.advance("1h")
        assert made_up(agent) == [] and await scheduler.backfill(*week) == plan
        await clock.advance("90s")
        again = await scheduler.backfill(*week)
        assert (again.runs, again.succeeded, again.underway) == (0, 4, 3)
        await clock.advance("1h")
        assert (await scheduler.backfill(*week)).runs == 0
        series = await scheduler.get("report")
        assert (series.iterations, series.backfill_left, series.next_run_at) == (4, 0, *days(7))
        assert (await scheduler.plan_backfill(*week, redo=True)).runs == 7
    assert made_up(agent) == days(1, 3, 4, 5)
    assert "It is a backfill" in next(wake.prompt for wake in agent.wakes if wake.backfill)


async def test_it_goes_behind_live_work_and_causes_no_skip(store, clock):
    agent = taking(clock, "25m")
    async with open_scheduler(store, agent, max_concurrent_runs=1, clock=clock) as scheduler:
        await scheduler.add(daily())
        await clock.advance("8h50m")
        await scheduler.hold()
        await scheduler.backfill("report", at(days=-3), at())
        await clock.advance("1m")
        await scheduler.add_many(
            Schedule(Once(at(hours=8, minutes=m)), "x", name=f"at {m}") for m in (51, 55)
        )
        await scheduler.release()
        await clock.advance("80m")
        await scheduler.run_now("report")
        await clock.advance("3h")
        assert set(await outcomes(scheduler)) == {"ok"}
    order = ["backfill" if wake.backfill else wake.name for wake in agent.wakes]
    assert order == ["at 51", "at 55", "report", "backfill", "report", "backfill", "backfill"]


async def test_an_occurrence_that_falls_due_during_a_backfills_run_waits_for_it(store, clock):
    agent = taking(clock, "20m")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(daily())
        await clock.advance("8h50m")
        await scheduler.backfill("report", at(days=-2), at())
        await clock.advance("3h")
    assert [wake.due_at for wake in agent.wakes] == days(-2, 0, -1) and agent.most == 1


async def test_it_survives_a_crash_waits_through_a_pause_and_can_be_stopped(store, clock):
    agent, span = taking(clock, "10m"), ("report", at(days=-6), at())
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(daily())
        await scheduler.backfill(*span)
        await clock.advance("15m")
        await crash(scheduler)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await clock.advance("1m")
        await scheduler.pause("report")
        await clock.advance("1h")
        assert made_up(agent) == days(-6, -5, -4)
        await scheduler.resume("report")
        await clock.advance("1m")
        assert await scheduler.stop_backfill("report") == 2
        await clock.advance("1h")
        assert await outcomes(scheduler, "report") == ["ok", "crashed", "ok", "cancelled"]
        assert list((await scheduler.plan_backfill(*span)).due_times) == days(-5, -3, -2, -1)


async def test_it_repeats_nothing_that_history_has_forgotten(tmp_path, clock):
    agent = Recorder(clock)
    async with open_scheduler(tmp_path / "s.db", agent, history_runs=3, clock=clock) as scheduler:
        await scheduler.add(daily())
        await clock.advance("5d")
        plan = await scheduler.backfill("report", at(days=-5), at(days=5))
        assert (list(plan.due_times), plan.succeeded, plan.unknown) == (days(-5, -4, -3, -2, -1), 3, 2)
        await clock.advance("1h")
        again = await scheduler.backfill("report", at(days=-6), at(days=5))
        assert (list(again.due_times), again.succeeded, again.unknown) == (days(-6), 3, 7)


async def test_a_run_counts_for_its_day_after_the_times_have_moved(tmp_path, clock):
    async with open_scheduler(tmp_path / "s.db", Recorder(clock), clock=clock) as scheduler:
        await scheduler.add(daily())
        await clock.advance("3d")
        for trigger in (Cron("30 10 * * *"), Every("1d", at(days=-9, hours=7))):
            await scheduler.update("report", trigger=trigger)
            plan = await scheduler.plan_backfill("report", at(days=-1), at(days=3))
            assert (plan.runs, plan.succeeded) == (1, 3)


async def test_a_run_does_not_count_for_the_occurrence_beside_its_own(tmp_path, clock):
    async def behaviour(wake):
        return Result.failed("no") if wake.due_at.hour == 10 else None

    async with open_scheduler(tmp_path / "s.db", behaviour, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Cron("0 9,10 * * *"), "x"))
        await clock.advance("12h")
        plan = await scheduler.plan_backfill(series, at(hours=9.5), at(hours=11))
        assert (plan.due_times, plan.succeeded) == ((at(hours=10),), 0)


async def test_it_leaves_half_of_a_days_ceiling_to_live_runs(store, clock):
    async def spends(wake):
        await wake.spend(usd=1)

    agent = Recorder(clock, spends)
    async with open_scheduler(store, agent, daily_budget=Budget(usd=6), clock=clock) as scheduler:
        await scheduler.add(daily())
        await scheduler.backfill("report", at(days=-5), at())
        await clock.advance("23h")
        assert "first half of the store's daily ceiling" in (await scheduler.get("report")).waiting
        assert (len(made_up(agent)), await alerts(scheduler)) == (3, ["waiting"])
        await clock.advance("1d")
        assert (await outcomes(scheduler), await alerts(scheduler)) == (["ok"] * 7, [])


async def test_it_stops_after_three_failures_and_the_series_goes_on(tmp_path, clock):
    async def behaviour(wake):
        return Result.failed("the data is gone") if wake.backfill else None

    async with open_scheduler(tmp_path / "s.db", behaviour, clock=clock) as scheduler:
        await scheduler.add(daily())
        await scheduler.backfill("report", at(days=-30), at())
        await clock.advance("10h")
        assert await outcomes(scheduler) == ["failed"] * 3 + ["ok"]
        assert any("stopped, with 27 runs left" in each.text for each in await scheduler.inbox.list("alert"))


async def test_an_owner_backfills_only_what_it_made_and_no_faster_than_the_floor(tmp_path, clock):
    agent = Recorder(clock)
    async with open_scheduler(tmp_path / "s.db", agent, clock=clock) as scheduler:
        hosts = await scheduler.add(Schedule(Cron("0 9 * * *"), "x", owner="user-1"))
        handle = scheduler.for_owner("user-1", floor="5m")
        await handle.add(daily())
        with pytest.raises(Conflict, match="only the host"):
            await handle.backfill(hosts, at(days=-3), at())
        await handle.backfill("report", at(days=-3), at())
        await clock.advance("1h")
    assert agent.seconds() == [0, 300, 600]


@pytest.mark.parametrize(
    ("schedule", "start", "error", "problem"),
    [
        (daily(), at(days=1), InvalidInput, "before the start"),
        (daily(), at(days=-1500), InvalidInput, "over 1,000 occurrences"),
        (
            daily(daily_budget=Budget(runs=1)),
            at(days=-1),
            Conflict,
            "more than half of its own daily ceiling",
        ),
        (Schedule(OnSignal("ci"), "x"), at(days=-1), InvalidInput, "no recurring times"),
        (Schedule(Once(at()), "x"), at(days=-1), InvalidInput, "no recurring times"),
    ],
)
async def test_one_that_cannot_be_done_is_refused(tmp_path, clock, schedule, start, error, problem):
    async with open_scheduler(tmp_path / "s.db", clock=clock) as manager:
        series = await manager.add(schedule)
        with pytest.raises(error, match=problem):
            await manager.backfill(series, start, at())
