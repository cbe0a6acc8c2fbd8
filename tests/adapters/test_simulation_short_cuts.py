import random
from datetime import timedelta

import pytest

from wakeful import After, Budget, Cron, Every, Heartbeat, Once, Schedule, open_scheduler
from wakeful.adapters.simulation import play, simulate

pytestmark = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def some_schedule(pick, now, index):
    def sometimes(*values):
        return pick(values) if pick(range(4)) == 0 else None

    trigger = pick(
        [
            Every(pick(["50m", "3h", "26h"])),
            Cron(pick(["7 */2 * * *", "30 2 * * *", "0 9-17 * * 1-5"]), pick(["UTC", "America/New_York"])),
            Heartbeat("2h"),
        ]
    )
    if index and pick(range(12)) == 0:
        return Schedule(pick([After("s0"), Once(now + timedelta(hours=40))]), "x", name=f"s{index}")
    return Schedule(
        trigger,
        "x",
        name=f"s{index}",
        owner=sometimes("u", "v") if index else None,
        mission=sometimes("m"),
        session=sometimes("chat"),
        stagger=sometimes("20m"),
        max_iterations=sometimes(3, 40),
        active_hours=sometimes("02:00-18:00"),
        until=sometimes(now + timedelta(days=4)),
        run_budget=sometimes(Budget(usd=0.05), Budget(usd=0.25), Budget(steps=5)),
        daily_budget=sometimes(Budget(usd=0.5), Budget(runs=6), Budget(usd=9)),
        total_budget=sometimes(Budget(usd=3), Budget(tokens=2000)),
        metadata={"usd": pick([None, 0, 0.01, 0.125])},
    )


async def agent(wake):
    for _ in range(0 if wake.metadata.get("usd") is None else 2):
        await wake.spend(usd=wake.metadata["usd"], tokens=50)


async def test_short_cuts_change_no_figure(tmp_path, clock, monkeypatch):
    taken = dict.fromkeys(("count_clear_runs", "count_skips"), 0)

    def counting(name, short_cut):
        def call(*arguments):
            taken[name] += (count := short_cut(*arguments))
            return count

        return call

    for seed in range(12):
        pick, store = random.Random(seed).choice, tmp_path / f"{seed}.db"
        async with open_scheduler(store, agent, clock=clock) as scheduler:
            await scheduler.add_many(some_schedule(pick, clock.now(), index) for index in range(10))
            await scheduler.budgets.set(daily=Budget(usd=pick([2, 20, 500])))
            await scheduler.budgets.set("mission:m", monthly=Budget(usd=pick([4, 400])))
            await clock.advance("3h")
        options = {"days": 6, "now": clock.now(), "usd_per_run": pick([None, 0.1]), "max_unmetered_calls": 15}
        with monkeypatch.context() as patch:
            for name in taken:
                patch.setattr(play, name, counting(name, getattr(play, name)))
            quick = await simulate(store, **options)
            for name in taken:
                patch.setattr(play, name, lambda *_: 0)
            assert quick == await simulate(store, **options), seed
    assert min(taken.values()) > 300, taken
