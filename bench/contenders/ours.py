"""wakeful, with its default settings and history on, unless an option says otherwise."""

import time
from contextlib import asynccontextmanager

import anyio

from wakeful import Cron, Every, Schedule, Wake, open_scheduler

from .. import real_run
from . import PROMPT, Contender, Job, Plan


class Entry(Contender):
    def __init__(
        self,
        where: str,
        *,
        synchronous: str | None = None,
        real: bool = False,  # the series and the agent are those of `real_run`
        target: str = "resume",  # of a real run
        waits: float = 0,  # before each spend of a real run
        idempotent: bool = False,
    ) -> None:
        super().__init__(where)
        self._synchronous, self._idempotent = synchronous, idempotent
        self._real, self._target, self._waits = real, target, waits

    def _store(self):
        if self._synchronous is None:
            return self.where
        from wakeful.adapters.stores.sqlite import SqliteStore

        return SqliteStore(self.where, synchronous=self._synchronous)

    def _schedule(self, plan: Plan) -> Schedule:
        trigger = Cron(plan.cron, plan.tz) if plan.cron else Every(plan.period, plan.start_time)
        if self._real:
            return real_run.schedule(trigger, plan, self._target)
        return Schedule(trigger, PROMPT, name=plan.name)

    async def seed(self, plans: list[Plan]) -> None:
        from wakeful.actors.virtual_clock import VirtualClock

        first = min(plans, key=lambda plan: plan.start).start_time
        clock = VirtualClock(first) if first.timestamp() < time.time() else None
        async with open_scheduler(self.where, clock=clock) as scheduler:
            await scheduler.add_many(map(self._schedule, plans))

    @asynccontextmanager
    async def firing(self, job: Job):
        async def agent(wake: Wake) -> str | None:
            job(int(wake.name[1:]))
            return await real_run.agent(wake, self._waits) if self._real else None

        async with open_scheduler(self._store(), agent, idempotent=self._idempotent) as self.scheduler:
            yield

    async def settle(self, count: int) -> None:
        """A run joins the ledger in the commit that records its outcome."""
        while (spent := (await self.scheduler.budgets.get()).spent_total).runs < count:
            await anyio.sleep(0.001)
        if spent.steps != real_run.SPENDS * count * self._real:
            raise RuntimeError(f"{count} runs have booked {spent.steps} spends")

    async def on_record(self) -> set[int]:
        return {int(run.name[1:]) for run in await self.scheduler.runs() if run.outcome == "crashed"}

    @asynccontextmanager
    async def creating(self):
        async with open_scheduler(self._store()) as self.scheduler:
            yield

    async def create(self, plan: Plan) -> None:
        await self.scheduler.add(self._schedule(plan))

    async def create_many(self, plans) -> None:
        await self.scheduler.add_many(map(self._schedule, plans))
