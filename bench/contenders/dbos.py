"""DBOS, with its schedules on a queue that polls quickly. It has crons only, so an interval is a yearly cron."""

import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import anyio
import anyio.to_thread
from dbos import DBOS
from sqlalchemy import create_engine, text

from . import PROMPT, Contender, Job, Plan
from .engines import url_of, use_wal

QUEUE = "wakes"
THREADS = 4  # more gain nothing, and coroutine workflows are slower

_jobs: list[Job] = []  # a workflow is a function of a module


@DBOS.workflow()
def run(scheduled_at: datetime, context: tuple[int, str]) -> None:
    _jobs[0](context[0])


def _cron_at(moment: float) -> str:
    at = datetime.fromtimestamp(moment, UTC)
    return f"{at.second} {at.minute} {at.hour} {at.day} {at.month} *"


class Entry(Contender):
    def __init__(self, where: str) -> None:
        super().__init__(where)
        use_wal(where)
        self._engine, self._schema = create_engine(url_of(where)), "dbos." if "://" in where else ""

    def _execute(self, sql: str, **parameters):
        with self._engine.begin() as connection:
            result = connection.execute(text(sql.format(self._schema)), parameters)
            return result.scalar() if result.returns_rows else result.rowcount

    def _launch(self) -> None:
        DBOS(
            config={
                "name": "bench",
                "application_version": "1",
                "system_database_url": url_of(self.where),
                "log_level": "ERROR",
                "enable_otlp": False,
                "max_executor_threads": THREADS,
            }
        )
        DBOS.launch()
        DBOS.register_queue(QUEUE, polling_interval_sec=0.02)

    @asynccontextmanager
    async def creating(self):
        await anyio.to_thread.run_sync(self._launch)
        yield

    def _input(self, plan: Plan) -> dict:
        return {
            "schedule_name": plan.name,
            "workflow_fn": run,
            "schedule": _cron_at(plan.start),
            "context": (plan.index, PROMPT),
            "queue_name": QUEUE,
        }

    async def create(self, plan: Plan) -> None:
        DBOS.create_schedule(**self._input(plan))

    async def create_many(self, plans) -> None:
        DBOS.apply_schedules([self._input(plan) for plan in plans])

    async def seed(self, plans: list[Plan]) -> None:
        async with self.creating():
            await self.create_many(plans)
        await anyio.to_thread.run_sync(DBOS.destroy)

    async def arm(self) -> float:
        due = int(time.time()) + 4
        self._execute("UPDATE {}workflow_schedules SET schedule = :cron", cron=_cron_at(due))
        return due

    @asynccontextmanager
    async def firing(self, job: Job):
        _jobs.append(job)
        async with self.creating():
            yield

    async def settle(self, count: int) -> None:
        while self._execute("SELECT count(*) FROM {}workflow_status WHERE status = 'SUCCESS'") < count:
            await anyio.sleep(0.01)
