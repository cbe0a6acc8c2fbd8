"""How fast and how punctually series fire."""

import gc
import math
import os
import threading
import time
from contextlib import AbstractAsyncContextManager, nullcontext

import anyio
import anyio.to_thread

from ..contenders import DAY, Contender, Plan
from ..figures import percentile
from ..worker import finish
from . import seeding
from .gauges import Stalls, peak_megabytes

ON_TIME = 0.1


async def burst(
    contender: Contender, count: int, *, box: float = 300, probe: bool = False, idle: float = 0
) -> None:
    """From when a store of `count` due series is open until all have run and all that it stores is stored.

    After `box` seconds, the rate is that of the calls so far.
    """
    if not contender.where:
        await seeding.due(contender, count)
    called: set[int] = set()
    first: list[float] = []
    done = threading.Event()

    def job(index: int) -> None:
        if not first:
            first.append(time.time())
        called.add(index)
        if len(called) == count:
            done.set()

    due = await contender.arm()
    async with contender.firing(job), anyio.create_task_group() as group:
        began = due or min([time.time(), *first])
        used, stalls = time.process_time(), Stalls()
        if probe:
            group.start_soon(stalls.watch)
        if await anyio.to_thread.run_sync(done.wait, began + box - time.time()):
            await contender.settle(count)
        seconds = time.time() - began
        figures = {
            "rate": len(called) / seconds,
            "cost": 1e6 * seconds / len(called),
            "cpu": 1e6 * (time.process_time() - used) / len(called),
            "fired": len(called),
            "memory": peak_megabytes(),
            "first_fire": first[0] - float(os.environ["BENCH_STARTED"]),
        }
        if probe:
            figures |= await stalls.figures()
        if idle:
            await anyio.sleep(idle / 5)
            used = time.process_time()
            await anyio.sleep(idle)
            figures["idle_cpu"] = 100 * (time.process_time() - used) / idle
        finish(figures)


async def paced(
    contender: Contender,
    rate: float,
    seconds: float,
    *,
    most: int = 10**9,
    stride: int = 1,
    beside: AbstractAsyncContextManager[dict] | None = None,
) -> None:
    """Lateness while up to `most` series fall due evenly. A call that never comes counts as the latest of all."""
    total = round(rate * seconds)
    count = min(total, most)
    period = DAY if count == total else max(count / rate, 1)
    lead = 0.8 + count / 15_000
    while True:
        began = time.time() + lead
        await contender.seed([Plan(i * stride, began + i / rate, period) for i in range(count)])
        gc.collect()
        if time.time() < began - 0.4:
            break
        lead = 1.3 * (time.time() - began + lead) + 0.6

    calls: list[tuple[int, float]] = []
    async with (
        contender.firing(lambda index: calls.append((index, time.time()))),
        beside or nullcontext({}) as more,
    ):
        await anyio.sleep(began + seconds + 3 * ON_TIME - time.time())
        seen, lateness = [0] * count, []
        for index, at in calls[:]:
            i = index // stride
            if i + seen[i] * count < total:
                lateness.append(at - (began + i / rate + seen[i] * period))
            seen[i] += 1
        lateness += [math.inf] * (total - len(lateness))
        figures = {f"late_p{rank}": 1000 * percentile(lateness, rank) for rank in (50, 99)}
        if beside is None:
            finish(figures)
    finish(figures | more)
