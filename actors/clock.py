"""Time, waiting and threads: everything that a virtual clock has to take over."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from typing import TypeVar

import anyio
import anyio.to_thread

from ..kernel.time.units import SECOND, Duration, duration, to_datetime

T = TypeVar("T")

_NOTHING = nullcontext()


class Bell:
    """Wakes the one task that waits on it. A ring before the wait is not lost."""

    def __init__(self) -> None:
        self.rung = False
        self._event: anyio.Event | None = None

    def ring(self) -> None:
        self.rung = True
        self.nudge()

    def nudge(self) -> None:
        """Ends a wait without counting as a ring."""
        if self._event is not None:
            self._event.set()

    async def wait(self) -> None:
        if not self.rung:
            self._event = anyio.Event()
            await self._event.wait()

    def answer(self) -> bool:
        rung, self.rung, self._event = self.rung, False, None
        return rung


class Clock:
    """The machine's clock. `wakeful.testing.VirtualClock` stands in for it."""

    real = True

    def micros(self) -> int:
        return time.time_ns() // 1000

    def now(self) -> datetime:
        return to_datetime(self.micros())

    def monotonic(self) -> int:
        """Microseconds from some start, unaffected by changes to the wall clock."""
        return time.monotonic_ns() // 1000

    async def sleep(self, span: Duration) -> None:
        await anyio.sleep(duration(span, "sleep") / SECOND)

    async def wait(self, bell: Bell, timeout: int | None, *, poll: int | None = None) -> bool:
        """Waits for the bell, and says whether it rang. With `poll`, returns at least that often."""
        if poll is not None and (timeout is None or poll < timeout):
            timeout = poll
        if timeout is None:
            await bell.wait()
        elif not bell.rung:
            with anyio.move_on_after(timeout / SECOND):
                await bell.wait()
        return bell.answer()

    async def linger(self, bell: Bell, timeout: int) -> bool:
        """`wait`, during shutdown, when nobody else is left to move a virtual clock."""
        return await self.wait(bell, timeout)

    async def offload(self, call: Callable[[], T], limiter: anyio.CapacityLimiter) -> T:
        """Runs a blocking call. If cancelled it is left to finish, since a store may hang."""
        return await anyio.to_thread.run_sync(call, limiter=limiter, abandon_on_cancel=True)

    def working(self) -> AbstractContextManager[None]:
        """Marks a call into the host's code, which may be waiting for something real."""
        return _NOTHING
