"""PgQueuer on one asyncpg connection, which is quicker than a pool, in batches of 100.

It is a queue: a job runs once and is deleted.
"""

import asyncio
import time
from contextlib import asynccontextmanager
from datetime import timedelta

import asyncpg
from pgqueuer import Job as Queued
from pgqueuer import Queries, QueueManager

from . import Contender, Job, Plan

BATCH = 100
ENTRYPOINT = "run"


class Entry(Contender):
    @asynccontextmanager
    async def creating(self):
        connection = await asyncpg.connect(self.where)
        try:
            self._queries = Queries.from_asyncpg_connection(connection)
            if not await self._queries.schema_is_installed():
                await self._queries.install()
            yield
        finally:
            await connection.close()

    async def create(self, plan: Plan) -> None:
        await self.create_many([plan])

    async def create_many(self, plans) -> None:
        plans, now = list(plans), time.time()
        await self._queries.enqueue(
            [ENTRYPOINT] * len(plans),
            [b"%d" % plan.index for plan in plans],
            [0] * len(plans),
            [timedelta(seconds=plan.start - now) for plan in plans],
        )

    async def seed(self, plans: list[Plan]) -> None:
        async with self.creating():
            await self.create_many(plans)

    @asynccontextmanager
    async def firing(self, job: Job):
        async with self.creating():
            self._manager = QueueManager(self._queries)

            @self._manager.entrypoint(ENTRYPOINT)
            async def run(queued: Queued) -> None:
                job(int(queued.payload))

            self._running = asyncio.create_task(self._manager.run(batch_size=BATCH))
            yield
            self._manager.shutdown.set()
            await self._running

    async def settle(self, count: int) -> None:
        """Shutting down writes the last outcomes at once, where they would wait for a timer."""
        self._manager.shutdown.set()
        await self._running
        if left := await self._queries.queue_size():
            raise RuntimeError(f"jobs are still in the queue: {left}")
