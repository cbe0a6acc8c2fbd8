"""What falls due while a series' last run is going. It never overlaps itself."""

import pytest

from tests.actors.support import Recorder, alerts, at, outcomes, resist, taking
from wakeful import AnyOf, Budget, Cron, Lane, OnSignal, Schedule, open_scheduler


def often(overlap, **options):
    return Schedule(Cron("*/10 * * * *"), "x", overlap=overlap, **options)


def slow_at_first(clock, span):
    async def behaviour(wake):
        await clock.sleep(span if len(agent.wakes) == 1 else "1m")

    agent = Recorder(clock, behaviour)
    return agent


@pytest.mark.parametrize(
    ("overlap", "minutes", "records"),
    [
        ("skip", [10, 40], [("ok", 1), ("skipped", 2), ("ok", 1)]),
        ("queue", [10, 35, 40], [("ok", 1), ("ok", 2), ("ok", 1)]),
        ("replace", [10, 20, 30, 40], [("cancelled", 1), ("ok", 1), ("ok", 1), ("ok", 1)]),
    ],
)
async def test_each_policy_even_when_its_own_run_fills_the_only_slot(store, clock, overlap, minutes, records):
    agent = slow_at_first(clock, "25m")
    async with open_scheduler(store, Lane(agent, limit=1), max_concurrent_runs=1, clock=clock) as scheduler:
        series = await scheduler.add(often(overlap, retries=1))
        await clock.advance("45m")
        assert [(run.outcome, run.count) for run in reversed(await scheduler.runs(series))] == records
    assert agent.times == [at(minutes=minute) for minute in minutes] and agent.most == 1


async def test_a_run_that_ignores_being_replaced_is_not_overlapped(store, clock):
    async def behaviour(wake):
        await resist(clock, "15m" if len(agent.wakes) == 1 else "1s")

    agent = Recorder(clock, behaviour)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(often("replace"))
        await clock.advance("29m")
    assert agent.times == [at(minutes=10), at(minutes=25)] and agent.most == 1


@pytest.mark.parametrize("obstacle", ["hold", "ceiling"])
async def test_a_run_is_not_given_up_for_one_that_could_not_start(store, clock, obstacle):
    async with open_scheduler(store, taking(clock, "15m"), clock=clock) as scheduler:
        await scheduler.add(often("replace", daily_budget=Budget(runs=1) if obstacle == "ceiling" else None))
        await clock.advance("11m")
        if obstacle == "hold":
            await scheduler.hold()
        await clock.advance("15m")
        assert "ok" in await outcomes(scheduler) and "cancelled" not in await outcomes(scheduler)


async def test_a_series_whose_runs_are_all_replaced_raises_one_alert(tmp_path, clock):
    async with open_scheduler(tmp_path / "s.db", taking(clock, "15m"), clock=clock) as scheduler:
        series = await scheduler.add(often("replace"))
        await clock.advance("101m")
        assert await alerts(scheduler) == ["failing"]
        await scheduler.update(series, overlap="queue")
        await clock.advance("20m")
        assert await alerts(scheduler) == []


async def test_a_signal_replaces_the_run_for_the_one_before(store, clock):
    agent = taking(clock, "5m")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(OnSignal("push"), "x", overlap="replace"))
        for commit in ("a", "b"):
            await scheduler.signal("push", commit)
            await clock.advance("1m")
        await clock.advance("1h")
        assert await outcomes(scheduler, series) == ["cancelled", "ok"]
    assert agent.seconds() == [0, 60] and [wake.signals[0].payload for wake in agent.wakes] == ["a", "b"]


async def test_what_was_already_waiting_replaces_nothing_and_a_time_spares_a_run_for_signals(tmp_path, clock):
    agent = taking(clock, "15m")
    async with open_scheduler(tmp_path / "s.db", agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(AnyOf(Cron("20 * * * *"), OnSignal("push")), "x", overlap="replace"))
        await scheduler.hold()
        for number in range(150):
            await scheduler.signal("push", number)
        await clock.advance("1m")
        await scheduler.release()
        await clock.advance("1h")
        assert await outcomes(scheduler) == ["ok"] * 3
    assert [len(wake.signals) for wake in agent.wakes] == [100, 50, 0]
