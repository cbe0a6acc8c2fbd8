"""pydocket on Redis with hiredis: perpetual tasks, quick polling, and no record kept of a finished run."""

from contextlib import asynccontextmanager
from datetime import timedelta

import anyio
from docket import Docket, Perpetual, Worker

from . import PROMPT, Contender, Job, Plan

POLL = timedelta(milliseconds=10)
SLOTS = 30  # more gain nothing with a job that does not wait

_jobs: list[Job] = []  # a task is a function of a module


async def run(index: int, prompt: str, period: float, perpetual: Perpetual = Perpetual()) -> None:  # noqa: B008
    perpetual.after(timedelta(seconds=period))
    _jobs[0](index)


class Entry(Contender):
    def __init__(self, where: str, *, lease: float = 300) -> None:
        super().__init__(where)
        self._lease = timedelta(seconds=lease)

    @asynccontextmanager
    async def creating(self):
        async with Docket("bench", self.where, execution_ttl=timedelta(0)) as self._docket:
            self._docket.register(run)
            yield

    def _call(self, how, plan: Plan):
        return how(run, when=plan.start_time, key=plan.name)(plan.index, PROMPT, plan.period)

    async def create(self, plan: Plan) -> None:
        await self._call(self._docket.add, plan)

    async def create_many(self, plans) -> None:
        await self._docket.add_many(self._call(self._docket.call, plan) for plan in plans)

    async def seed(self, plans: list[Plan]) -> None:
        async with self.creating():
            await self._docket.replace_many(self._call(self._docket.call, plan) for plan in plans)

    @asynccontextmanager
    async def firing(self, job: Job):
        _jobs.append(job)
        options = {
            "minimum_check_interval": POLL,
            "scheduling_resolution": POLL,
            "redelivery_timeout": self._lease,
        }
        async with (
            self.creating(),
            Worker(self._docket, concurrency=SLOTS, **options) as worker,
            anyio.create_task_group() as group,
        ):
            group.start_soon(worker.run_forever)
            yield
            group.cancel_scope.cancel()

    async def settle(self, count: int) -> None:
        """A message leaves the stream when its task is done and has been scheduled again."""
        async with self._docket.redis() as redis:
            while await redis.xlen(self._docket.stream_key):
                await anyio.sleep(0.002)
