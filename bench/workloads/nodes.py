"""Several processes on one PostgreSQL."""

import sys
import time

import anyio

from .. import worker
from ..contenders import Plan
from ..contenders.ours import Entry


async def share(contender: Entry, count: int, nodes: int, waits: float) -> dict[str, float]:
    """From the instant that all are due until every outcome is stored, with runs that wait."""
    async with contender.creating():
        scheduler = contender.scheduler
        others = [
            worker.start(sys.executable, "nodes.fire", "ours", contender.where, {"waits": waits})
            for _ in range(nodes)
        ]
        try:
            with anyio.fail_after(120):
                while len((await scheduler.status()).nodes) < nodes:
                    await anyio.sleep(0.1)
                due = time.time() + 1
                await contender.create_many(Plan(index, due) for index in range(count))
                while (await scheduler.budgets.get()).spent_total.runs < count:
                    await anyio.sleep(0.02)
            return {"rate": count / (time.time() - due)}
        finally:
            for other in others:
                worker.figures_of(other)


async def fire(contender: Entry) -> None:
    async with contender.firing(lambda index: None):
        await anyio.wait_readable(sys.stdin)
