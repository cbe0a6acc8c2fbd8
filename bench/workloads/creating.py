"""How fast series are created, from plain values to stored."""

import time

from ..contenders import DAY, Contender, Plan
from ..worker import finish
from .gauges import bytes_written_by_this_thread


async def singly(contender: Contender, seconds: float) -> None:
    later, count = time.time() + DAY, 0
    async with contender.creating():
        await contender.create(Plan(0, later))
        written, began = bytes_written_by_this_thread(), time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            count += 1
            await contender.create(Plan(count, later + count))
        written = bytes_written_by_this_thread() - written
        finish({"rate": count / elapsed, "written_on_loop": written / count})


async def in_bulk(contender: Contender, count: int) -> None:
    later = time.time() + DAY
    plans = [Plan(index, later + index) for index in range(1, count + 1)]
    async with contender.creating():
        await contender.create(Plan(0, later))
        began = time.perf_counter()
        await contender.create_many(plans)
        finish({"rate": count / (time.perf_counter() - began)})
