"""Very many runs at once, which spend most of their time waiting. Only wakeful has spends."""

import gc
import math
import time
from array import array

import anyio

from wakeful import Wake, open_scheduler
from wakeful.adapters.cli.serve import GC_THRESHOLDS

from .. import real_run
from ..contenders import Contender
from ..figures import percentile
from ..worker import finish
from .gauges import Stalls, peak_megabytes
from .watching import until_stored


async def spending(contender: Contender, count: int, seconds: int, tuned: bool) -> None:
    """Each run is to spend at the end of each of its seconds. It leaves out those that pass while a spend is slow."""

    async def agent(wake: Wake) -> str:
        nonlocal running, most
        running += 1
        most, prompt = max(most, running), wake.prompt  # which it holds, as a call of a model would
        started, second = anyio.current_time(), 1
        while second <= seconds:
            await anyio.sleep_until(started + second)
            asked = time.perf_counter()
            await wake.spend(usd=0.000005, tokens=len(prompt))
            spans.append(time.perf_counter() - asked)
            second = max(second + 1, math.floor(anyio.current_time() - started))
        running -= 1
        return real_run.REPLY

    if tuned:
        gc.set_threshold(*GC_THRESHOLDS)
    running, most, spans = 0, 0, array("f")
    async with (
        open_scheduler(contender.where, agent, max_concurrent_runs=count) as scheduler,
        anyio.create_task_group() as group,
    ):
        stalls = Stalls()
        group.start_soon(stalls.watch)
        await until_stored(scheduler, count, 4 * seconds + 30)
        figures = {"memory": peak_megabytes(), "in_flight": most, **await stalls.figures()}
        spent = (await scheduler.budgets.get()).spent_total
        if running or (spent.runs, spent.steps) != (count, len(spans)):
            raise RuntimeError(
                f"{running} runs did not finish, and the ledger has {spent} for {len(spans)} spends"
            )
        figures |= {f"spend_p{rank}": 1000 * percentile(spans, rank) for rank in (50, 99)}
        finish(figures | {"spends_done": len(spans), "spends_wanted": count * seconds})
