"""How soon a signal wakes its series, and what it costs beside others that wait. Only wakeful has signals."""

import math
import time

import anyio

from wakeful import OnSignal, Schedule, Scheduler, Wake, open_scheduler

from ..contenders import PROMPT, Contender
from ..figures import percentile
from ..worker import finish

CHUNK = 20_000
WARM_UP = 100  # signals
STRIDE = 7919  # a prime, so that those that are woken are scattered through the store


def _address(index: int, by: str) -> tuple[str, str | None]:
    """A signal's name and owner, of which `by` is the one that tells series apart."""
    return (f"event-{index}", None) if by == "name" else ("event", f"user-{index}")


async def waiting(contender: Contender, count: int, by: str) -> None:
    """Stocks a store, and is not timed."""
    async with open_scheduler(contender.where) as scheduler:
        for start in range(0, count, CHUNK):
            addresses = (_address(index, by) for index in range(start, min(start + CHUNK, count)))
            await scheduler.add_many(
                Schedule(OnSignal(name), PROMPT, owner=owner) for name, owner in addresses
            )


async def _send(scheduler: Scheduler, number: int, count: int, by: str) -> None:
    name, owner = _address(number * STRIDE % count, by)
    await scheduler.signal(name, {"sent": time.perf_counter()}, owner=owner, id=str(number))


async def to_wake(contender: Contender, count: int, rate: float, seconds: float) -> None:
    """A wake that never comes counts as the latest of all."""

    async def agent(wake: Wake) -> None:
        now = time.perf_counter()
        delays.extend(now - signal.payload["sent"] for signal in wake.signals)

    delays: list[float] = []
    total = round(rate * seconds)
    async with open_scheduler(contender.where, agent) as scheduler, anyio.create_task_group() as group:
        began = anyio.current_time() + 0.5
        for number in range(total):
            await anyio.sleep_until(began + number / rate)
            group.start_soon(_send, scheduler, number, count, "name")
        await anyio.sleep(0.3)
        delays += [math.inf] * (total - len(delays))
        finish({f"late_p{rank}": 1000 * percentile(delays, rank) for rank in (50, 99)})


async def cost(contender: Contender, count: int, by: str, signals: int) -> None:
    """One at a time, each when the run of the last has ended."""

    async def agent(wake: Wake) -> None:
        pass

    async with open_scheduler(contender.where, agent) as scheduler:
        scheduler.observe(lambda event: event.kind == "ended" and ended.set())
        for number in range(WARM_UP + signals):
            if number == WARM_UP:
                used = time.process_time()
            ended = anyio.Event()
            await _send(scheduler, number, count, by)
            await ended.wait()
        finish({"cost": 1e6 * (time.process_time() - used) / signals})
