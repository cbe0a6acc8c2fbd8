"""APScheduler 3 on asyncio, with coroutine jobs, no misfire limit, and one connection in autocommit."""

import pickle
from contextlib import asynccontextmanager
from functools import cache

from apscheduler.job import Job as ApsJob
from apscheduler.jobstores.memory import MemoryJobStore
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger
from sqlalchemy import StaticPool, bindparam, create_engine

from . import PROMPT, Contender, Job, Plan
from .engines import url_of, use_wal

_jobs: list[Job] = []  # a stored job names a function of a module


async def run(index: int, prompt: str) -> None:
    _jobs[0](index)


@cache
def _cron(expr: str, tz: str) -> CronTrigger:
    return CronTrigger.from_crontab(expr, tz)


def _trigger(plan: Plan):
    if plan.cron:
        return _cron(plan.cron, plan.tz)
    return IntervalTrigger(seconds=plan.period, start_date=plan.start_time, timezone="UTC")


class Entry(Contender):
    def __init__(self, where: str, *, synchronous: str = "NORMAL") -> None:
        super().__init__(where)
        self._store = MemoryJobStore()
        if where:
            use_wal(where, synchronous)
            options = {"poolclass": StaticPool, "pool_reset_on_return": None, "isolation_level": "AUTOCOMMIT"}
            self._store = SQLAlchemyJobStore(engine=create_engine(url_of(where), **options))
        defaults = {"misfire_grace_time": None, "coalesce": True, "max_instances": 1}
        self._scheduler = AsyncIOScheduler(
            jobstores={"default": self._store}, job_defaults=defaults, timezone="UTC"
        )

    def _states(self, plans: list[Plan]):
        """What `add_job` would store, without its checks."""
        model = ApsJob(
            self._scheduler, func=run, trigger=_trigger(plans[0]), executor="default", args=(0, PROMPT), kwargs={},
            misfire_grace_time=None, coalesce=True, max_instances=1, next_run_time=None,
        ).__getstate__()  # fmt: skip
        for plan in plans:
            trigger = _trigger(plan)
            due = trigger.get_next_fire_time(None, plan.start_time)
            yield model | {
                "id": plan.name,
                "trigger": trigger,
                "args": (plan.index, PROMPT),
                "next_run_time": due,
            }

    async def seed(self, plans: list[Plan]) -> None:
        if not self.where:
            self._store.remove_all_jobs()
            for state in self._states(plans):
                job = ApsJob.__new__(ApsJob)
                job.__setstate__(state)
                job._scheduler, job._jobstore_alias = self._scheduler, "default"
                self._store.add_job(job)
            return
        rows = [
            {
                "id": state["id"],
                "next_run_time": state["next_run_time"].timestamp(),
                "job_state": pickle.dumps(state, 5),
            }
            for state in self._states(plans)
        ]
        table, engine = self._store.jobs_t, create_engine(url_of(self.where))
        table.create(engine, checkfirst=True)
        with engine.begin() as connection:
            connection.execute(
                table.delete().where(table.c.id == bindparam("old")), [{"old": p.name} for p in plans]
            )
            connection.execute(table.insert(), rows)
        engine.dispose()

    @asynccontextmanager
    async def firing(self, job: Job):
        _jobs.append(job)
        self._scheduler.start()
        yield

    async def settle(self, count: int) -> None:
        """It moves a job on before it runs it, and stores no outcome."""

    @asynccontextmanager
    async def creating(self):
        self._scheduler.start(paused=True)
        yield

    async def create(self, plan: Plan) -> None:
        self._scheduler.add_job(run, _trigger(plan), (plan.index, PROMPT), id=plan.name)
