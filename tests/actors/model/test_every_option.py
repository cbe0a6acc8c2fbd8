"""Random schedules, edits, failures and restarts, checked against an oracle and against what the agent saw.

It uses public names only. For a longer search, set MODEL_SEEDS to how many.
"""

import os
import random
from contextlib import asynccontextmanager, suppress
from itertools import chain

import pytest

from tests.actors.model import checks, commands
from tests.actors.model.oracle import Life
from tests.actors.model.witness import Witness
from tests.actors.support import Unreliable, raised
from wakeful import Budget, Conflict, InvalidInput, Lane, open_scheduler
from wakeful.adapters.stores import store_at
from wakeful.testing import crash

KEEP_ALL = {"history_runs": 10**6, "history_age": "3650d", "max_unmetered_calls": None}
CEILINGS = {"store": 20, "owner:ann": 5, "mission:m": 4}


class World:
    def __init__(self, store, clock, rng):
        self.store, self.clock, self.rng = store, clock, rng
        self.witness = Witness(clock, rng)
        self.lives, self.broken, self.raised, self.waits = {}, [], [], {}

    @asynccontextmanager
    async def open(self, line=None, limits=(None, None), rate=None, **options):
        self.witness.limits = dict(zip((None, "second"), limits, strict=True))
        options["agents"] = {"second": Lane(self.witness, limit=limits[1], rate=rate)}
        options |= {"clock": self.clock, "monitors": {"check": self.witness.check}, **KEEP_ALL}
        async with open_scheduler(
            line or self.store, Lane(self.witness, limit=limits[0]), **options
        ) as scheduler:
            self.raised += [await scheduler.inbox.list("alert"), raised(scheduler)]
            yield scheduler

    async def note_statuses(self, scheduler):
        """By itself, a series only ever goes from active to completed."""
        everything = await scheduler.list()
        for series in everything:
            life = self.lives[series.id]
            if series.status != life.status:
                if (life.status, series.status) != ("active", "completed"):
                    self.broken.append(f"{series.id} went from {life.status} to {series.status} by itself")
                life.become(series, self.clock.now())
        return everything

    async def add(self, scheduler):
        with suppress(InvalidInput):  # its run budget could never fit
            series = await scheduler.add(
                commands.new_schedule(self.rng, self.clock.now(), f"s{len(self.lives)}")
            )
            self.lives[series.id] = Life(series, self.clock.now())

    async def command(self, scheduler, life, name):
        now, allowed = self.clock.now(), commands.ALLOWED[name].get(life.status)
        try:
            if name == "edit":
                new = commands.edited(self.rng, now, life.schedule)
                declares = self.rng.random() < 0.5 and life.status != "archived"
                series = await (scheduler.add(new) if declares else scheduler.update(life.id, new))
            elif name == "run_now":
                life.asked.add(await scheduler.run_now(life.id, context=self.rng.choice([None, "by hand"])))
                return
            else:
                series = await getattr(scheduler, name)(life.id)
        except InvalidInput:
            return
        except Conflict as error:
            if allowed:
                self.broken.append(f"{name} of a series that is {life.status} was refused: {error}")
            return
        if series.status not in (allowed or ()):
            self.broken.append(f"{name} took {life.id} from {life.status} to {series.status}")
        life.become(series, now)

    async def act(self, scheduler):
        """Commands go mostly to series that are waiting or running, where they have most to get wrong."""
        await self.clock.advance()
        everything, rng = await self.note_statuses(scheduler), self.rng
        live = [series for series in everything if series.status != "archived"]
        if len(live) < 5 or (len(live) < 12 and rng.random() < 0.3):
            return await self.add(scheduler)
        busy = [series for series in live if series.waiting or series.last_outcome == "running"]
        series = rng.choice(rng.choice([busy or live, live, everything]))
        name = rng.choice(["edit"] * 9 + ["run_now"] * 2 + ["pause"] * 2 + ["resume"] * 2 + ["cancel"])
        await self.command(
            scheduler,
            self.lives[series.id],
            "resume" if series.status == "paused" and rng.random() < 0.5 else name,
        )

    async def look(self, scheduler, up_since):
        await self.clock.advance()
        everything, health = await self.note_statuses(scheduler), await scheduler.status()
        alerts = await scheduler.inbox.list("alert")
        self.broken += checks.nothing_waits_unseen(everything, health, alerts, up_since, self.waits)

    async def one_process(self):
        clock, rng, line = self.clock, self.rng, Unreliable(store_at(self.store, real_time=False))
        options = {
            "max_concurrent_runs": rng.choice([1, 3, 100]),
            "max_waiting_entries": rng.choice([3, 10_000]),
            "max_runs_per_owner": rng.choice([1, 10]),
            "limits": rng.choices([None, 1, 2], k=2),
            "rate": rng.choice([None, "2/h"]),
        }
        async with self.open(line, idempotent=rng.random() < 0.2, **options) as scheduler:
            up_since = clock.now()
            for _ in range(14):
                await self.act(scheduler)
                roll = rng.random()
                if roll < 0.05:
                    clock.jump(rng.choice(["10m", "5h"]))
                    up_since = clock.now()
                elif roll < 0.15:
                    line.lose = [rng.choice(["commit", "answer"])]
                elif roll < 0.2:
                    await clock.advance()
                    line.down = True
                    await clock.advance(20)
                    line.down, up_since = False, clock.now()
                    await clock.advance(10)
                elif roll < 0.3:
                    await scheduler.inbox.ack(*await scheduler.inbox.list("task"))
                elif roll < 0.4:
                    await scheduler.hold(lane := rng.choice([None, "default", "second"]))
                    await clock.advance(rng.choice([10, 1500]))
                    await self.look(scheduler, up_since)
                    await scheduler.release(lane)
                    up_since = clock.now()
                await clock.advance(rng.choice([0, 10, 60, 400, 1500, 3000]))
                await self.look(scheduler, up_since)
            line.lose = []
            if rng.random() < 0.5:
                await crash(scheduler)
        self.witness.died()

    async def wind_down(self):
        """With room for all and an agent that behaves, every wait ends. Cancelling then closes each history."""
        self.witness.calm = True
        async with self.open() as scheduler:
            for scope in CEILINGS:
                await scheduler.budgets.set(scope, daily=Budget())
            await self.clock.advance("3h")
            for series in await self.note_statuses(scheduler):
                if (
                    series.status == "active"
                    and not series.schedule.active_hours
                    and not series.schedule.daily_budget
                    and not series.schedule.monthly_budget
                ):
                    if series.next_run_at and series.next_run_at < self.clock.now():
                        self.broken.append(f"{series.id} still waits: {series.waiting}")
            for life in self.lives.values():
                await self.command(scheduler, life, "cancel")
            await self.clock.advance(10)
            self.check_records(await scheduler.list(), await scheduler.runs(), await scheduler.budgets.list())
            health = await scheduler.status()
            assert (health.series["archived"], health.runs_in_progress, health.due) == (len(self.lives), 0, 0)
            assert [lane.running for lane in health.lanes] == [0, 0]
            for life in self.lives.values():
                runs = await scheduler.runs(life.id)
                self.broken += checks.each_occurrence_is_on_one_record(life, runs)
                self.broken += checks.every_failure_streak_alerts(life, runs, list(chain(*self.raised)))

    def check_records(self, everything, runs, balances):
        self.broken += self.witness.faults
        self.broken += checks.no_attempt_is_made_twice_or_forgotten(self.witness, runs)
        self.broken += checks.nothing_starts_outside_its_hours(self.lives, self.witness)
        self.broken += checks.the_ledger_adds_up(self.witness, everything, runs, balances)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", "2"))))
async def test_every_promise_holds_for_options_in_combination(store, clock, seed, anyio_backend):
    world = World(store, clock, random.Random(f"{seed} {anyio_backend} {getattr(store, 'suffix', '')}"))
    await clock.advance(7.5)  # no command comes at the very time of an occurrence
    async with open_scheduler(store, clock=clock) as manager:
        for scope, usd in CEILINGS.items():
            await manager.budgets.set(scope, daily=Budget(usd=usd))
    for _ in range(6):
        await world.one_process()
        await clock.advance(world.rng.choice([0, 60, "3h"]))
        if (second := clock.now().second) < 6 or second > 50:
            await clock.advance(20)
    await world.wind_down()
    assert len(world.witness.attempts) > 20
    assert not world.broken, "\n".join(world.broken)
