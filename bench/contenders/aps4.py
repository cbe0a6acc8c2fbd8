"""APScheduler 4, with the local event broker and its async drivers."""

from contextlib import asynccontextmanager

import anyio
from apscheduler import AsyncScheduler, JobReleased, TaskDefaults
from apscheduler.datastores.sqlalchemy import SQLAlchemyDataStore
from apscheduler.triggers.interval import IntervalTrigger
from attrs import evolve
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import create_async_engine

from . import PROMPT, Contender, Job, Plan
from .engines import url_of, use_wal

_jobs: list[Job] = []  # a stored task names a function of a module


async def run(index: int, prompt: str) -> None:
    _jobs[0](index)


def _trigger(plan: Plan) -> IntervalTrigger:
    return IntervalTrigger(seconds=plan.period, start_time=plan.start_time)


class Entry(Contender):
    def __init__(self, where: str, *, lease: float = 30) -> None:
        super().__init__(where)
        use_wal(where)
        self._lease, self._released = lease, 0

    @asynccontextmanager
    async def creating(self):
        url = url_of(self.where, sqlite="sqlite+aiosqlite", postgres="asyncpg")
        pool = 10 if "://" in self.where else 1  # SQLite's writers would only wait for each other
        engine = create_async_engine(url, pool_size=pool, max_overflow=0, pool_timeout=300)
        self._store = SQLAlchemyDataStore(engine)
        unlimited = TaskDefaults(max_running_jobs=None)  # by default, one function runs one job at a time
        async with AsyncScheduler(
            self._store, lease_duration=self._lease, cleanup_interval=None, task_defaults=unlimited
        ) as self._scheduler:
            yield

    async def create(self, plan: Plan) -> None:
        await self._scheduler.add_schedule(run, _trigger(plan), id=plan.name, args=(plan.index, PROMPT))

    async def seed(self, plans: list[Plan]) -> None:
        """One through the API, and the rest as copies of it."""
        async with self.creating():
            await self.create(plans[0])
            model, store, rows = await self._scheduler.get_schedule(plans[0].name), self._store, []
        for plan in plans:
            schedule = evolve(model, id=plan.name, trigger=_trigger(plan), args=(plan.index, PROMPT))
            schedule.next_fire_time = schedule.trigger.next()
            rows.append(store._convert_outgoing_fire_times(schedule.marshal(store.serializer)))
        engine = create_engine(url_of(self.where))
        with engine.begin() as connection:
            connection.execute(store._t_schedules.delete())
            connection.execute(store._t_schedules.insert(), rows)
        engine.dispose()

    @asynccontextmanager
    async def firing(self, job: Job):
        _jobs.append(job)
        async with self.creating():
            self._scheduler.subscribe(self._count, JobReleased)
            await self._scheduler.start_in_background()
            yield

    def _count(self, event: JobReleased) -> None:
        self._released += 1

    async def settle(self, count: int) -> None:
        while self._released < count:
            await anyio.sleep(0.005)

    async def on_record(self) -> set[int]:
        return {job.args[0] for job in await self._scheduler.get_jobs()}
