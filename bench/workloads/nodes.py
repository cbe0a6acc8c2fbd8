"""Several processes on one PostgreSQL, which is at a distance from all of them."""

import sys
import time

import anyio

from wakeful import open_scheduler

from .. import worker
from ..contenders.ours import Entry
from ..relay import relayed
from .watching import check_real_runs, until_stored


async def share(
    contender: Entry, count: int, nodes: int, away: float, waits: float, box: float
) -> dict[str, float]:
    """Real runs that are all due and on hold: from their release until all are stored, or `box` seconds have passed."""
    async with open_scheduler(contender.where) as manager:
        await manager.hold()
        with relayed(contender.where, away) as relay:
            options = {"real": True, "waits": waits}
            others = [
                worker.start(sys.executable, "nodes.fire", "ours", relay.url, options) for _ in range(nodes)
            ]
            try:
                with anyio.fail_after(60):
                    while len((await manager.status()).nodes) < nodes:
                        await anyio.sleep(0.1)
                await anyio.sleep(0.5)  # for the last node's chores at start
                await manager.release()
                began = time.perf_counter()
                stored = await until_stored(manager, count, box)
                figures = {"rate": stored / (time.perf_counter() - began), "fired": stored}
                await check_real_runs(manager)
                return figures
            finally:
                for other in others:
                    worker.figures_of(other)


async def fire(contender: Entry) -> None:
    """Until stdin closes."""
    async with contender.firing(lambda index: None):
        await anyio.wait_readable(sys.stdin)
        worker.finish({})
