"""wakeful, with its default settings and history on, unless an option says otherwise."""

import time
from contextlib import asynccontextmanager

import anyio

from wakeful import Budget, Cron, Every, Schedule, Wake, open_scheduler

from . import PROMPT, Contender, Job, Plan


class Entry(Contender):
    def __init__(
        self,
        where: str,
        *,
        synchronous: str | None = None,
        spends: bool = False,  # each series has budgets, and each run spends once
        real: bool = False,  # each has an owner, a session and a run budget, and each run spends and replies
        idempotent: bool = False,
        waits: float = 0,
    ) -> None:
        super().__init__(where)
        self._synchronous, self._spends, self._idempotent, self._waits = (
            synchronous,
            spends,
            idempotent,
            waits,
        )
        self._real = real
        self._budgets = {"run_budget": Budget(usd=0.001), "daily_budget": Budget(usd=1)} if spends else {}

    def _store(self):
        if self._synchronous is None:
            return self.where
        from wakeful.adapters.stores.sqlite import SqliteStore

        return SqliteStore(self.where, synchronous=self._synchronous)

    def _schedule(self, plan: Plan) -> Schedule:
        trigger = Cron(plan.cron, plan.tz) if plan.cron else Every(plan.period, plan.start_time)
        if self._real:
            whose = {"owner": f"user-{plan.index // 10}", "session": f"chat-{plan.index}"}
            return Schedule(trigger, "p" * 500, name=plan.name, run_budget=Budget(usd=0.0002), **whose)
        return Schedule(trigger, PROMPT, name=plan.name, **self._budgets)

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
            if self._spends:
                await wake.spend(usd=0.0001, tokens=100)  # 100,000 of them fit in the store's default $20
            if self._waits:
                await anyio.sleep(self._waits)
            if not self._real:
                return None
            for _ in range(3):
                await wake.spend(usd=0.00005, tokens=100)
            return "r" * 800

        async with open_scheduler(self._store(), agent, idempotent=self._idempotent) as self.scheduler:
            yield

    async def settle(self, count: int) -> None:
        """A run joins the ledger in the commit that records its outcome."""
        while (await self.scheduler.budgets.get()).spent_total.runs < count:
            await anyio.sleep(0.001)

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
