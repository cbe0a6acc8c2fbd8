"""Runs that spend in the same ticks leave their rows behind. Nobody may be able to tell."""

import io
import random

import anyio
import pytest

from tests.actors.support import at, outcomes
from wakeful import Budget, Every, Once, Schedule, open_scheduler
from wakeful.actors import outbox
from wakeful.actors.api.scheduler import crash
from wakeful.actors.membership import Membership
from wakeful.actors.transactions import lag
from wakeful.adapters.simulation import simulate
from wakeful.adapters.transfer import export_store, import_store
from wakeful.kernel.state import notes

RUNS = 12


@pytest.fixture(autouse=True)
def lagging_readily(monkeypatch):
    """However the steps fall into ticks, and with no renewal of a node's lease to catch up."""
    monkeypatch.setattr(lag, "LEAST_STEPS", 1)
    monkeypatch.setattr(Membership, "keep_lease", lambda self: anyio.sleep_forever())


def crowd():
    trigger = Every("1d", start=at(seconds=1))
    return [
        Schedule(trigger, "x", name=f"s{i}", owner=f"u{i % 3}", mission="m", run_budget=Budget(usd=1))
        for i in range(RUNS)
    ]


def spending_twice(clock):
    async def agent(wake):
        await wake.spend(usd=0.25, tokens=10)
        await wake.spend(usd=0.125)
        await clock.sleep("10m")

    return agent


async def lags(scheduler):
    return await scheduler._writer.read(lambda work: work.notes.exists(notes.LAG))


async def figures(scheduler):
    """What one series, its run, its owner, the mission and the store have spent, and what the store has reserved."""
    series = await scheduler.get("s0")
    own, owner, mission, store = [
        await scheduler.budgets.get(scope)
        for scope in (f"series:{series.id}", "owner:u0", "mission:m", "store")
    ]
    [run] = await scheduler.runs("s0")
    return [run.usd, *(each.spent_total.usd for each in (own, owner, mission, store)), store.reserved.usd]


IN_PROGRESS = [0.375, 0.375, 1.5, 4.5, 4.5, 7.5]


async def test_every_reader_sees_each_step_and_any_other_write_catches_up(store, clock):
    async with open_scheduler(store, spending_twice(clock), clock=clock) as scheduler:
        await scheduler.add_many(crowd())
        async with open_scheduler(store, clock=clock) as other:
            await clock.advance(2)
            assert await lags(scheduler)
            assert await figures(scheduler) == await figures(other) == IN_PROGRESS
            await other.update("s0", prompt="y")
            assert not await lags(scheduler)
            assert await figures(scheduler) == IN_PROGRESS
        await clock.advance("11m")
        assert await figures(scheduler) == [*IN_PROGRESS[:-1], 0]


async def test_the_steps_outlive_a_crash(store, clock):
    async with open_scheduler(store, spending_twice(clock), clock=clock) as scheduler:
        await scheduler.add_many([*crowd(), Schedule(Once(at(days=9)), "x")])
        await clock.advance(2)
        assert await lags(scheduler)
        await crash(scheduler)
    async with open_scheduler(store, spending_twice(clock), clock=clock) as scheduler:
        await clock.advance(30)
        assert await outcomes(scheduler, "s0") == ["crashed"]
        assert (await scheduler.runs("s0"))[0].tokens == 10
        assert (await scheduler.budgets.get()).spent_total.tokens == 10 * RUNS
        assert await figures(scheduler) == [1, 1, 4, 12, 12, 0]  # with the rest of each reservation


async def test_an_export_and_a_simulation_have_the_steps(store, clock, tmp_path):
    async with open_scheduler(store, spending_twice(clock), clock=clock) as scheduler:
        await scheduler.budgets.set(daily=Budget(usd=100), total=Budget(usd=4.5 + RUNS))
        await scheduler.add_many(crowd())
        await clock.advance(2)
        assert await lags(scheduler)
        await anyio.to_thread.run_sync(export_store, store, exported := io.BytesIO())
        assert (await simulate(store, days=9, now=clock.now())).worst_usd == RUNS
    import_store(tmp_path / "copy.db", io.BytesIO(exported.getvalue()))
    async with open_scheduler(tmp_path / "copy.db", clock=clock) as copy:
        assert await figures(copy) == IN_PROGRESS


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("seed", range(4))
async def test_the_books_add_up_whatever_lags(tmp_path, clock, monkeypatch, seed):
    """Steps and corrections, across midnight, with little room to lag and the host writing in between."""
    monkeypatch.setattr(lag, "MOST_SERIES", 4)
    rng, booked, lagged = random.Random(seed), {f"u{i}": 0 for i in range(3)}, 0

    async def agent(wake):
        for _ in range(rng.randrange(1, 5)):
            await wake.spend(usd=0, tokens=(tokens := rng.randrange(1, 9)))
            booked[wake.owner] += tokens
            for change in (3, -3) * rng.randrange(2):
                await wake.correct(tokens=change)
                booked[wake.owner] += change
                await clock.sleep(rng.choice([0, 200]))

    async with open_scheduler(tmp_path / "s.db", agent, clock=clock) as scheduler:
        hourly = Every("1h", start=at(hours=22, minutes=55))
        await scheduler.add_many(Schedule(hourly, "x", owner=f"u{i % 3}") for i in range(9))
        await clock.advance("22h50m")
        for _ in range(80):
            await clock.advance(100)
            lagged += await lags(scheduler)
            if rng.random() < 0.3:
                await scheduler.budgets.set("mission:other", daily=Budget(usd=rng.randrange(1, 9)))
            in_ledgers = {
                who: (await scheduler.budgets.get(f"owner:{who}")).spent_total.tokens for who in booked
            }
            in_runs = sum(run.tokens or 0 for run in await scheduler.runs(limit=1000))
            assert in_ledgers == booked
            assert (await scheduler.budgets.get()).spent_total.tokens == in_runs == sum(booked.values())
    assert lagged > 5


async def test_a_crowd_of_steps_takes_several_ticks_and_each_gets_its_own_answer(
    tmp_path, clock, monkeypatch
):
    monkeypatch.setattr(outbox, "MOST_MESSAGES", 5)

    async def agent(wake):
        await wake.spend(usd=1 if int(wake.name[1:]) % 2 else 0.5)
        await anyio.lowlevel.checkpoint()

    async with open_scheduler(tmp_path / "s.db", agent, clock=clock) as scheduler:
        await scheduler.add_many(crowd())
        await clock.advance(2)
        assert [await outcomes(scheduler, f"s{i}") for i in range(RUNS)] == [["ok"], ["over_budget"]] * (
            RUNS // 2
        )
