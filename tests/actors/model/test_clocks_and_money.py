"""Random commands, failures, restarts and clock jumps, checked against what the agent saw."""

import random
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise

import pytest

from tests.actors.support import START, Unreliable
from wakeful import (
    After,
    Budget,
    Conflict,
    Cron,
    Every,
    Once,
    OnSignal,
    OverBudget,
    Result,
    RetryLater,
    Schedule,
    StoreError,
    open_scheduler,
)  # fmt: skip
from wakeful.actors.api.scheduler import crash
from wakeful.adapters.stores import store_at

KEEP_ALL = {"history_runs": 10**6, "history_age": "3650d", "max_unmetered_calls": None}


class Witness:
    """An agent that misbehaves at random, and notes anything that must never happen."""

    def __init__(self, clock, rng):
        self.clock, self.rng = clock, rng
        self.started, self.alive, self.faults = Counter(), set(), []
        self.dues, self.signals = defaultdict(list), defaultdict(list)

    async def __call__(self, wake):
        holds = {wake.series_id, wake.session}
        if holds & self.alive:
            self.faults.append(f"{wake.key} overlaps {holds & self.alive}")
        if self.rng.random() < 0.05:
            raise RetryLater(self.rng.choice([1, 900]))
        alive = self.alive
        alive |= holds
        self.started[wake.key] += 1
        self.signals[wake.name] += [signal.id for signal in wake.signals]
        if wake.context is None and not wake.signals:
            self.dues[wake.series_id].append(wake.due_at)
        try:
            await self.clock.sleep(self.rng.choice([0, 0, 0, 5, 100, 5000]))
            return self.rng.choice([None, "news", "[SILENT]", Result.failed("no")])
        finally:
            alive -= holds

    def died(self):
        self.alive = set()


async def command(scheduler, clock, rng, known, steady):
    roll = rng.random()
    if roll < 0.3 or not known:
        trigger = rng.choice(
            [
                Every(rng.choice([300, 700, 3600])),
                Cron("*/20 * * * *", "Asia/Kathmandu"),
                Once(clock.now() + timedelta(minutes=9)),
            ]
        )
        options = rng.choice(
            [{}, {"session": rng.choice("ab")}, {"stagger": 200}, {"max_lateness": 60}, {"max_iterations": 1}]
        )
        known.append((await scheduler.add(Schedule(trigger, "x", timeout=1000, **options))).id)
    elif roll < 0.45:
        await scheduler.run_now(rng.choice(known), context="by hand")
    elif roll < 0.55:
        await scheduler.update(rng.choice(known + steady), prompt=f"edit {roll}")
    elif roll < 0.6:
        await scheduler.cancel(rng.choice(known))
    else:
        await rng.choice([scheduler.pause, scheduler.resume, scheduler.resume])(rng.choice(known))


def check_coverage(runs, period, end):
    """The records of a cron series tile its due times: none is missing, and none is there twice."""
    spans = sorted((run.first_due_at, run.last_due_at, run.count) for run in runs)
    assert spans[0][0] == START + period
    assert [b[0] - a[1] for a, b in pairwise(spans)] == [period] * (len(spans) - 1)
    assert [count for _, _, count in spans] == [(last - first) // period + 1 for first, last, _ in spans]
    assert spans[-1][1] > end - period


@pytest.mark.parametrize("seed", range(3))
async def test_no_occurrence_starts_twice_goes_missing_or_overlaps(store, clock, seed, anyio_backend):
    rng = random.Random(f"{seed} {anyio_backend}")
    agent, known, steady = Witness(clock, rng), [], []
    async with open_scheduler(store, clock=clock) as manager:
        for options in ({}, {"session": "a"}, {"max_lateness": 60}):
            steady.append(
                (await manager.add(Schedule(Cron("*/30 * * * *"), "x", timeout=3000, **options))).id
            )
        listeners = {
            "prompt": OnSignal("ci"),
            "patient": OnSignal("ci", "10m"),
            "follower": After(steady[0], on="ok"),
        }
        await manager.add_many(
            Schedule(each, "x", name=name, timeout=1000) for name, each in listeners.items()
        )
    sent = []
    for _ in range(8):
        line = Unreliable(store_at(store, real_time=False))
        async with open_scheduler(
            line, agent, clock=clock, max_concurrent_runs=rng.choice([1, 3, 100]), **KEEP_ALL
        ) as scheduler:
            for _ in range(12):
                with suppress(Conflict, StoreError):
                    await command(scheduler, clock, rng, known, steady)
                await scheduler.signal("ci", id=str(len(sent)))
                sent.append(str(len(sent)))
                roll = rng.random()
                if roll < 0.15:
                    clock.jump(rng.choice(["10m", "5h", "-10m", "-2h"]))
                elif roll < 0.3:
                    line.lose = [rng.choice(["commit", "answer"])]
                elif roll < 0.4:
                    await clock.advance()
                    line.down = True
                    await clock.advance(20)
                    line.down = False
                await clock.advance(rng.choice([0, 1, 60, 1500]))
            line.lose = []
            if rng.random() < 0.5:
                await crash(scheduler)
        agent.died()
        await clock.advance(rng.choice([0, 60, "3h"]))

    async def quiet(wake):
        agent.started[wake.key] += 1
        agent.signals[wake.name] += [signal.id for signal in wake.signals]

    async with open_scheduler(store, quiet, clock=clock, **KEEP_ALL) as scheduler:
        await clock.advance("8h")
        runs, health = await scheduler.runs(), await scheduler.status()
        assert Counter(series.status for series in await scheduler.list()) == +Counter(health.series)
        assert (await scheduler.budgets.get()).reserved.runs == health.runs_in_progress == health.due == 0

    assert agent.faults == []
    assert set(agent.started.values()) == {1}
    assert all(len(set(dues)) == len(dues) for dues in agent.dues.values())
    by_key = {run.key: run for run in runs}
    assert len(by_key) == len(runs)
    assert {by_key[key].outcome for key in agent.started}.isdisjoint({"running", "skipped"})
    assert {run.outcome for run in runs if run.key not in agent.started} <= {
        "skipped",
        "crashed",
        "cancelled",
    }
    ends = [
        run.key for run in reversed(runs) if run.series_id == steady[0] and run.outcome in ("ok", "silent")
    ]
    for name, owed in {"prompt": sent, "patient": sent, "follower": ends}.items():
        given, own = agent.signals[name], [run for run in runs if run.name == name]
        unseen = sum(run.count for run in own if run.key not in agent.started and run.outcome == "crashed")
        assert len(set(given)) == len(given) == len(owed) - unseen and set(given) <= set(owed)
    for series_id in steady:
        check_coverage(
            [run for run in runs if run.series_id == series_id], timedelta(minutes=30), clock.now()
        )


async def test_a_month_of_restarts_and_big_steps_back_accounts_for_every_occurrence(store, clock):
    rng, dues = random.Random(5), []

    async def agent(wake):
        dues.append(wake.due_at)
        await clock.sleep(rng.choice([1, 1, "4h"]))

    while clock.now() < START + timedelta(days=30):
        async with open_scheduler(store, agent, clock=clock, **KEEP_ALL) as scheduler:
            await scheduler.add(Schedule(Cron("0 */3 * * *"), "x", name="s", timeout="5h"))
            await clock.advance(rng.randrange(3 * 86400))
            if rng.random() < 0.5:
                await crash(scheduler)
        await clock.advance(rng.randrange(86400))
    async with open_scheduler(store, agent, clock=clock, **KEEP_ALL) as scheduler:
        await clock.advance(1)
        check_coverage(await scheduler.runs(), timedelta(hours=3), clock.now())
        for _ in range(3):
            await clock.advance("1d")
            clock.jump("-20h")
        await clock.advance("2d")
        assert dues[-1] > clock.now() - timedelta(hours=7)
    assert len(dues) == len(set(dues))


@pytest.mark.parametrize("seed", range(2))
async def test_no_ceiling_is_passed_by_more_than_the_steps_in_flight(store, clock, seed, anyio_backend):
    rng, step, slots = random.Random(f"{seed} {anyio_backend}"), 0.25, 4
    charged, unsure = Counter(), Counter()

    async def agent(wake):
        for _ in range(rng.choice([1, 2, 50])):
            await clock.sleep(rng.choice([0, 1, 40]))
            unsure[wake.key] += step
            with suppress(OverBudget):
                await wake.spend(usd=step)
            charged[wake.key] += step

    limits = {"store": 30, "owner:a": 6, "mission:m": 9}
    async with open_scheduler(store, clock=clock) as manager:
        for scope, usd in limits.items():
            await manager.budgets.set(scope, daily=Budget(usd=usd))
        for n in range(12):
            budgets = rng.choice([{}, {"run_budget": Budget(usd=1)}, {"daily_budget": Budget(usd=3)}])
            owner, mission = rng.choice(["a", None]), rng.choice(["m", None])
            await manager.add(
                Schedule(
                    Every(rng.choice([300, 1100])), "x", name=f"s{n}", owner=owner, mission=mission, **budgets
                )
            )
    for _ in range(10):
        async with open_scheduler(
            store, agent, clock=clock, max_concurrent_runs=slots, **KEEP_ALL
        ) as scheduler:
            await clock.advance(rng.randrange(300, 1200))
            if rng.random() < 0.6:
                await crash(scheduler)

    async with open_scheduler(store, agent, clock=clock, **KEEP_ALL) as scheduler:
        for series in await scheduler.list():
            await scheduler.pause(series)
        await clock.advance("1h")
        runs, everything = await scheduler.runs(), await scheduler.list()
        for scope, usd in limits.items():
            kind, _, name = scope.partition(":")
            members = {
                series.id for series in everything if not name or getattr(series.schedule, kind) == name
            }
            balance = await scheduler.budgets.get(scope)
            assert balance.spent_total.usd == sum(run.usd or 0 for run in runs if run.series_id in members)
            assert balance.spent_total.usd <= usd + slots * step
            assert balance.reserved.usd == 0
    assert any("no room" in (run.reason or "") for run in runs)
    for series in everything:
        assert series.usd_total <= (3 if series.schedule.daily_budget else 99)
    for run in runs:
        assert charged[run.key] <= (run.usd or 0)
        assert run.estimated or (run.usd or 0) <= unsure[run.key]
