"""Runs an agent that is a plain function in a thread, so that it cannot stall the event loop."""

import inspect
import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import anyio
import anyio.from_thread
import anyio.to_thread

from ...kernel.model.budget import Budget
from ...kernel.model.lane import Job
from ...kernel.model.wake import Agent, Running, Wake


class _FromAnyThread:
    """A run whose log and remarks may be written from its thread."""

    def __init__(self, running: Running) -> None:
        self._running = running
        self._loop_thread = threading.get_ident()

    def _on_loop(self, call: Callable[[], None]) -> None:
        if threading.get_ident() == self._loop_thread:
            call()
        else:
            anyio.from_thread.run_sync(call)

    def log(self, text: str) -> None:
        self._on_loop(partial(self._running.log, text))

    def remark(self, text: str, *, unmetered: bool) -> None:
        self._on_loop(partial(self._running.remark, text, unmetered=unmetered))

    async def budget_left(self) -> Budget:
        return await self._running.budget_left()

    @property
    def time_left(self) -> float:
        return self._running.time_left


def as_agent(job: Job) -> Agent:
    """A thread cannot be interrupted, so its run resists until it returns, and its series does not overlap it."""
    if inspect.iscoroutinefunction(job) or inspect.iscoroutinefunction(type(job).__call__):
        return cast(Agent, job)
    threads = anyio.CapacityLimiter(
        math.inf
    )  # slots and lanes bound them, and the host's own pool stays free

    async def run(wake: Wake) -> Any:
        wake.running = wake.running and _FromAnyThread(wake.running)
        # In a list, since trio refuses a function that returns a coroutine.
        [reply] = await anyio.to_thread.run_sync(lambda: [job(wake)], limiter=threads)
        return await reply if inspect.isawaitable(reply) else reply

    return run
