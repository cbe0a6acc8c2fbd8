"""A lane pauses when its provider is down, and not for one user's trouble."""

from collections import Counter

import pytest

from tests.actors.support import Recorder, at, outcomes, raised
from wakeful import Budget, Cron, Every, Once, RetryLater, Schedule, open_scheduler


def provider(clock, down, trouble=None, works_for=0):
    """Its calls go wrong while `down(wake)`."""

    async def behaviour(wake):
        if down(wake):
            await clock.sleep(1)
            raise trouble or ConnectionError(f"no answer to request {wake.key}")
        await wake.spend(usd=0.001)
        await clock.sleep(works_for)

    return Recorder(clock, behaviour)


def users(count, trigger, **options):
    return [Schedule(trigger, "x", owner=f"user-{n}", **options) for n in range(count)]


@pytest.mark.parametrize("trouble", [RetryLater(60), None], ids=["told to wait", "failing"])
async def test_an_outage_has_one_probe_at_a_time_one_alert_and_a_ramp(tmp_path, clock, trouble):
    agent = provider(clock, lambda wake: clock.now() < at(minutes=30), trouble)
    async with open_scheduler(tmp_path / "s.db", agent, clock=clock) as scheduler:
        told = raised(scheduler)
        *_, last = await scheduler.add_many(users(400, Once(at()), retries=1))
        await clock.advance("20m")
        [paused] = (await scheduler.status()).lanes
        assert paused.state == "paused" and "paused for an outage" in (await scheduler.get(last)).waiting
        await clock.advance("20m")
        assert Counter(await outcomes(scheduler)) == {"ok": 400}
        assert [entry.cause for entry in told] == ["outage", "recovered"]
        assert [entry.cause for entry in await scheduler.inbox.list("alert")] == ["recovered"]
    probes = [second for second in agent.seconds() if 0 < second < 1800]
    assert 10 < len(set(probes)) == len(probes) < 25
    after = [second for second in agent.seconds() if second >= 1800]
    assert after[0] < 1800 + 151 and max(Counter(map(int, after)).values()) < 70


async def test_a_short_outage_costs_no_money_that_was_not_spent(store, clock):
    agent = provider(clock, lambda wake: clock.now() < at(minutes=5))
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add_many([Schedule(Once(at()), "x", run_budget=Budget(usd=0.5), retries=3)] * 10)
        await clock.advance("10m")
        assert await outcomes(scheduler) == ["ok"] * 10
        assert (await scheduler.budgets.get()).spent_today.usd == 0.01


async def test_a_run_that_fails_after_long_work_is_still_estimated_in_an_outage(clock):
    async def late(wake):
        await clock.sleep("5m")
        raise ValueError("its answer cannot be read")

    async with open_scheduler(":memory:", late, clock=clock) as scheduler:
        await scheduler.add_many(users(10, Once(at()), run_budget=Budget(usd=0.5)))
        await clock.advance("10m")
        assert (await scheduler.budgets.get()).spent_today.usd == 5


async def test_one_users_bad_key_does_not_pause_the_lane(clock):
    agent = provider(clock, lambda wake: wake.owner == "user-1")
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        told = raised(scheduler)
        await scheduler.add_many([Schedule(Once(at()), "x", owner="user-1")] * 30)
        await scheduler.add(Schedule(Once(at(seconds=4)), "x", owner="user-2"))
        await clock.advance("1m")
    assert max(agent.seconds()) == 4 and {entry.cause for entry in told} == {"failing"}


async def test_users_who_always_fail_pause_the_lane_once_and_are_then_told_of_by_name(clock):
    agent = provider(clock, lambda wake: wake.owner is not None)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        told = raised(scheduler)
        await scheduler.add_many(
            [*users(6, Cron("0 8 * * *")), Schedule(Cron("0 9 * * *"), "x", name="well")]
        )
        await clock.advance("4d")
        assert [entry.cause for entry in told] == ["outage", "recovered", *["failing"] * 6]
        assert all(run.started_at == run.due_at for run in await scheduler.runs("well"))


async def test_a_probes_first_paid_step_ends_the_pause_and_other_lanes_never_had_one(clock):
    agent, other = provider(clock, lambda wake: clock.now() < at(seconds=2), works_for="20m"), Recorder(clock)
    async with open_scheduler(":memory:", agent, agents={"other": other}, clock=clock) as scheduler:
        await scheduler.add_many(
            [*users(8, Once(at()), retries=1), Schedule(Every("3s"), "x", agent="other")]
        )
        await clock.advance("30s")
        assert agent.running == 8 and other.seconds() == list(range(3, 31, 3))


async def test_a_moments_rate_limit_raises_no_alert(clock):
    agent = provider(clock, lambda wake: clock.now() < at(seconds=1), RetryLater(2))
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        told = raised(scheduler)
        await scheduler.add_many(users(20, Once(at())))
        await clock.advance("2m")
        assert await outcomes(scheduler) == ["ok"] * 20 and not told


async def test_a_probe_that_is_stopped_makes_way_for_the_next(clock):
    async def behaviour(wake):
        if wake.attempt == 1:
            raise RetryLater(1)
        await clock.sleep("20m")

    async with open_scheduler(":memory:", agent := Recorder(clock, behaviour), clock=clock) as scheduler:
        await scheduler.add_many(users(6, Once(at())))
        await clock.advance("1m")
        [probe] = await scheduler.running()
        await scheduler.destroy(probe.series_id)
        await clock.advance("1s")
        assert agent.running == 1 and len(agent.wakes) == 8
