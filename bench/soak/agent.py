"""An agent that misbehaves as each series tells it to, and testifies to all that it does."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from zlib import crc32

import anyio

from wakeful import AgentFailed, Lane, RetryLater, Scheduler, Wake, open_scheduler

from .evidence import LANES, STEP_COST
from .mix import to_micros


class Witness:
    """`say` takes a kind of event and its details, and must have passed them on when it returns."""

    def __init__(self, say: Callable[..., None], sleep: Callable[[float], Awaitable[None]]) -> None:
        self._say = say
        self._sleep = sleep

    def open(self, store, **options):
        lanes = {
            name: Lane(
                partial(self.__call__, lane=name), limit=limit or None, rate=f"{rate}/s" if rate else None
            )
            for name, (limit, rate) in LANES.items()
        }
        return open_scheduler(
            store, self, agents=lanes, monitors={"coin": _coin}, max_unmetered_calls=None, **options
        )

    async def __call__(self, wake: Wake, lane: str = "") -> str | None:
        call, ending = (wake.name, wake.key, wake.attempt), "raised"
        self._say(
            "began", *call, to_micros(wake.due_at), [each.id for each in wake.signals], wake.backfill, lane
        )
        try:
            reply = await self._behave(wake, **wake.metadata)
            ending = "answered"
            return reply
        finally:
            self._say(ending, *call)

    def sample(self, scheduler: Scheduler) -> None:
        memory = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        self._say(
            "sample", scheduler.role, memory, len(os.listdir("/dev/fd")), len(anyio.get_running_tasks())
        )

    async def _behave(self, wake: Wake, behaviour: str, work: float) -> str | None:
        luck = _luck(wake)
        match behaviour:
            case "reports":
                return "Three items are waiting." if luck < 0.7 else "[SILENT]"
            case "works":
                await self._sleep(work)
            case "spends" | "overspends":
                for _ in range(10 if behaviour == "overspends" else 1 + int(3 * luck)):
                    self._say("asked", wake.name, wake.key, wake.attempt)
                    await wake.spend(usd=STEP_COST / 1e6, tokens=100)
                    self._say("booked", wake.name, wake.key, wake.attempt)
            case "fails" if luck < 0.4:
                raise SystemExit(1) if luck < 0.02 else AgentFailed("the model is down")
            case "postpones" if luck < 0.5 and wake.attempt == 1:
                raise RetryLater(3 * work)
            case "hangs" | "resists" if luck < 0.4:
                with anyio.CancelScope(shield=behaviour == "resists"):
                    await self._sleep(work)
        return None


def _luck(wake: Wake) -> float:
    """From 0 to 1, and the same in every soak with this seed."""
    return crc32(f"{wake.name} {wake.key.rpartition(':')[2]} {wake.attempt}".encode()) / 2**32


async def _coin(wake: Wake) -> str:
    return "heads" if _luck(wake) < 0.7 else "tails"
