"""A store, the schedulers that come and go on it, and someone who gives them random commands."""

from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from itertools import chain

from tests.actors.model import backfilling, checks, commands, listening
from tests.actors.model.oracle import Life, listens, members
from tests.actors.model.witness import Witness
from tests.actors.support import Unreliable, raised
from wakeful import Budget, Conflict, InvalidInput, Lane, open_scheduler
from wakeful.adapters.stores import store_at
from wakeful.testing import crash

KEEP_ALL = {"history_runs": 10**6, "history_age": "3650d", "max_unmetered_calls": None}
CEILINGS = {"store": 20, "owner:user-1": 5, "mission:m": 4}


class World:
    def __init__(self, store, clock, rng):
        self.store, self.clock, self.rng = store, clock, rng
        self.witness = Witness(clock, rng)
        self.lives, self.broken, self.raised, self.waits = {}, [], [], {}
        self.post = listening.Post(self.lives)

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
        """By itself, a series only ever completes, or comes back because a leader that had finished has run again."""
        everything = await scheduler.list()
        for series in everything:
            life = self.lives[series.id]
            if series.status != life.status:
                change = life.status, series.status
                revived = change == ("completed", "active") and self.post.follows(life)
                if change != ("active", "completed") and not revived:
                    self.broken.append(f"{series.id} went from {life.status} to {series.status} by itself")
                life.become(series, self.clock.now())
        return everything

    def leaders(self):
        live = [life for life in self.lives.values() if life.status != "archived"]
        return [self.rng.choice([life.id, life.schedule.name]) for life in live[:4]]

    async def note_new_leaders(self, scheduler, everything, schedule):
        """What they have run so far is nothing to do with a series that is about to follow them."""
        await self.post.note_ends(
            scheduler, everything, [leader for leader, _ in self.post.asked_by(schedule)]
        )

    async def add(self, scheduler, everything):
        with suppress(InvalidInput):  # its run budget could never fit, or an agent may not ask for it
            new = commands.new_schedule(self.rng, self.clock.now(), f"s{len(self.lives)}", self.leaders())
            await self.note_new_leaders(scheduler, everything, new)
            series = await scheduler.add(new, by_agent=bool(new.owner) and self.rng.random() < 0.3)
            self.lives[series.id] = Life(series, self.clock.now())

    async def signal(self, scheduler):
        """A burst, in which each comes at once or a little after the last."""
        rng = self.rng
        for _ in range(rng.choice([1, 1, 2, 6])):
            await self.clock.advance(rng.choice([0, 0, 20, 300]))
            everything, payload = await self.note_statuses(scheduler), f"signal-{len(self.post.sent)}"
            name, owner = rng.choice(commands.SIGNALS), rng.choice([None, *commands.OWNERS])
            signal_id, by_owner = rng.choice([None, None, "a", payload]), bool(owner) and rng.random() < 0.2
            if by_owner:
                answer = await scheduler.for_owner(owner).signal(name, payload, id=signal_id)
            else:
                answer = await scheduler.signal(name, payload, owner=owner, id=signal_id)
            sent = listening.Sent(name, owner, signal_id, by_owner, self.clock.now())
            self.broken += self.post.send(payload, sent, everything, answer)

    async def backfill(self, scheduler, series):
        life, rng, now = self.lives[series.id], self.rng, self.clock.now()
        if series.backfill_left and rng.random() < 0.3:
            life.backfill_stops.append(now)
            if (left := await scheduler.stop_backfill(life.id)) != series.backfill_left:
                self.broken.append(f"{life.id} had {series.backfill_left} runs left, and {left} were dropped")
            return
        start, redo = now - timedelta(minutes=rng.choice([30, 90, 200])), rng.random() < 0.15
        with suppress(InvalidInput, Conflict):  # it has no times, is paused or cancelled, or has no room
            runs, planned = (
                await scheduler.runs(life.id),
                await scheduler.plan_backfill(life.id, start, now, redo=redo),
            )
            if (plan := await scheduler.backfill(life.id, start, now, redo=redo)) != planned:
                self.broken.append(f"{planned} was planned, and {plan} was begun")
            life.backfills.append(asked := backfilling.Asked(now, redo, plan.due_times))
            self.broken += backfilling.the_plan_is_what_was_missed(life, series, runs, start, asked, plan)

    async def take_tasks(self, scheduler):
        for entry in (tasks := await scheduler.inbox.list("task")):
            self.witness.took_task(entry)
        await scheduler.inbox.ack(*tasks)

    async def command(self, scheduler, life, name, everything=()):
        now, allowed = self.clock.now(), commands.ALLOWED[name].get(life.status)
        try:
            if name == "edit":
                new = commands.edited(self.rng, now, life.schedule, self.leaders())
                await self.note_new_leaders(scheduler, everything, new)
                declares = self.rng.random() < 0.5 and life.status != "archived" and not life.by_agent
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
        self.waits = {key: at for key, at in self.waits.items() if key[0] != life.id}  # it waits afresh

    async def act(self, scheduler):
        """Commands go mostly to series that are waiting or running, where they have most to get wrong."""
        await self.clock.advance()
        everything, rng = await self.note_statuses(scheduler), self.rng
        await self.post.note_ends(scheduler, everything)
        live = [series for series in everything if series.status != "archived"]
        if len(live) < 5 or (len(live) < 12 and rng.random() < 0.3):
            return await self.add(scheduler, everything)
        busy = [series for series in live if series.waiting or series.last_outcome == "running"]
        series = rng.choice(rng.choice([busy or live, live, everything]))
        if rng.random() < 0.2:
            return await self.backfill(scheduler, series)
        life = self.lives[series.id]
        name = rng.choice(["edit"] * 9 + ["run_now"] * 2 + ["pause"] * 2 + ["resume"] * 2 + ["cancel"])
        name = "resume" if series.status == "paused" and rng.random() < 0.5 else name
        if name == "cancel":
            life.backfill_stops.append(self.clock.now())
        await self.command(scheduler, life, name, everything)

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
                if rng.random() < 0.4:
                    await self.signal(scheduler)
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
                    await self.take_tasks(scheduler)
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
            for scope in {*CEILINGS, "owner:user-2"}:
                await scheduler.budgets.set(scope, daily=Budget())
            await self.clock.advance("3h")
            await self.drain(scheduler)
            await self.post.note_ends(scheduler, await self.note_statuses(scheduler))
            await self.take_tasks(scheduler)
            await scheduler.hold()
            for life in self.lives.values():
                await self.command(scheduler, life, "cancel")
                await self.post.note_ends(scheduler, await self.note_statuses(scheduler), [life.id])
            await self.clock.advance(10)
            runs = await scheduler.runs()
            self.check_records(await scheduler.list(), runs, await scheduler.budgets.list())
            health = await scheduler.status()
            assert (health.series["archived"], health.runs_in_progress, health.due) == (len(self.lives), 0, 0)
            assert [lane.running for lane in health.lanes] == [0, 0]
            for life in self.lives.values():
                self.check_life(life, await scheduler.runs(life.id), runs)

    async def drain(self, scheduler):
        """A series that nothing holds back is left with no overdue occurrence, no signal and no backfill."""
        for _ in range(12):  # one that an agent made rests between runs
            waiting = []
            for series in await self.note_statuses(scheduler):
                own = series.schedule
                if series.status == "paused" or own.daily_budget or own.monthly_budget:
                    self.lives[series.id].backfill_stops += [self.clock.now()] * bool(series.backfill_left)
                elif series.backfill_left and own.active_hours and series.waiting:  # behind its live work
                    self.lives[series.id].backfill_stops.append(self.clock.now())
                elif series.backfill_left:
                    waiting.append(series)
                elif series.status == "active" and not own.active_hours:
                    if (
                        series.next_run_at < self.clock.now()
                        if series.next_run_at
                        else series.signals_waiting
                    ):
                        self.broken.append(f"{series.id} still waits: {series.waiting}")
                    elif series.signals_waiting and all(listens(each) for each in members(own.trigger)):
                        if series.next_run_at > self.clock.now() + timedelta(hours=2):
                            self.broken.append(
                                f"{series.id} has signals that wait until {series.next_run_at}"
                            )
            if not waiting:
                return
            await self.clock.advance("1h")
        self.broken += [f"the backfill of {series.id} still waits: {series.waiting}" for series in waiting]

    def check_life(self, life, runs, everyones):
        came = {run.ended_at for run in everyones if run.series_id != life.id}
        came |= {signal.at for signal in self.post.sent.values()}
        alerts, post, witness = list(chain(*self.raised)), self.post, self.witness
        self.broken += checks.each_occurrence_is_on_one_record(life, runs)
        self.broken += checks.every_failure_streak_alerts(life, runs, alerts)
        self.broken += checks.overlap_is_as_asked(life, runs, came)
        self.broken += listening.each_signal_is_in_one_run_or_on_record(life, runs, post, witness)
        self.broken += listening.a_debounce_waits_for_quiet(life, runs, post, witness)
        self.broken += backfilling.a_backfill_runs_what_it_promised_once(life, runs, alerts)

    def check_records(self, everything, runs, balances):
        self.post.add_ends(runs, self.witness)
        self.broken += self.witness.faults
        self.broken += checks.no_attempt_is_made_twice_or_forgotten(self.witness, runs)
        self.broken += checks.nothing_starts_outside_its_hours(self.lives, self.witness)
        self.broken += checks.the_ledger_adds_up(self.witness, everything, runs, balances)

    async def live(self, processes):
        """Returns where a promise was broken."""
        clock = self.clock
        await clock.advance(7.5)  # no command comes at the very time of an occurrence
        async with open_scheduler(self.store, clock=clock) as manager:
            for scope, usd in CEILINGS.items():
                await manager.budgets.set(scope, daily=Budget(usd=usd))
        for _ in range(processes):
            await self.one_process()
            await clock.advance(self.rng.choice([0, 60, "3h"]))
            if (second := clock.now().second) < 6 or second > 50:
                await clock.advance(20)
        await self.wind_down()
        return self.broken
