"""A clock that moves only when told to."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import anyio
import anyio.lowlevel
from attrs import define

from ..kernel.time.units import SECOND, Duration, aware, duration, to_micros
from .clock import Bell, Clock

T = TypeVar("T")

_START = datetime(2031, 1, 1, tzinfo=UTC)
_QUIET_PASSES = 5  # of the event loop; no hand-over between wakeful's tasks takes more


@define(eq=False)
class _Work:
    patience_ends: float
    sleeping: int = 0


class VirtualClock(Clock):
    """Runs months of schedules in moments. Pass it to `open_scheduler`, then `await clock.advance("30d")`.

    Time goes from one deadline to the next, and only when the scheduler has nothing left to do. An
    agent passes virtual time with `await clock.sleep(...)`. If it waits for anything else (a thread, a
    process, an event) time stands still for up to `patience` real seconds, and then goes on without it.
    """

    real = False

    def __init__(self, start: datetime = _START, *, patience: float = 0.25) -> None:
        self.patience = patience
        self._wall_offset = to_micros(aware(start, "start"))
        self._elapsed = 0
        self._activity = 0
        self._deadlines: dict[Bell, int] = {}
        self._pollers: dict[Bell, None] = {}
        self._works: set[_Work] = set()
        self._work: ContextVar[_Work | None] = ContextVar("work", default=None)

    def micros(self) -> int:
        return self._wall_offset + self._elapsed

    def monotonic(self) -> int:
        return self._elapsed

    def jump(self, by: timedelta | Duration) -> None:
        """Moves the wall clock alone, as a suspend or a correction does. Text may start with a minus."""
        if isinstance(by, str):
            self._wall_offset += duration(by.lstrip("-"), "by") * (-1 if by.startswith("-") else 1)
        else:
            self._wall_offset += round((by.total_seconds() if isinstance(by, timedelta) else by) * SECOND)

    async def advance(self, by: Duration = 0) -> None:
        """Lets this much time pass, and everything happen that is due by the end of it."""
        await self._run_until(self._elapsed + duration(by, "by"), None)

    async def advance_to(self, moment: datetime) -> None:
        await self._run_until(
            self._elapsed + max(to_micros(aware(moment, "moment")) - self.micros(), 0), None
        )

    async def sleep(self, span: Duration) -> None:
        bell, work = Bell(), self._work.get() or _Work(0)
        work.sleeping += 1
        try:
            await self.wait(bell, duration(span, "sleep"))
        finally:
            work.sleeping -= 1
            work.patience_ends = time.monotonic() + self.patience

    async def wait(self, bell: Bell, timeout: int | None, *, poll: int | None = None) -> bool:
        self._activity += 1
        if timeout is not None:
            self._deadlines[bell] = self._elapsed + timeout
        if poll is not None:
            self._pollers[bell] = None
        try:
            await (anyio.lowlevel.checkpoint() if timeout is not None and timeout <= 0 else bell.wait())
        finally:
            self._activity += 1
            self._deadlines.pop(bell, None)
            self._pollers.pop(bell, None)
        return bell.answer()

    async def linger(self, bell: Bell, timeout: int) -> bool:
        await self._run_until(self._elapsed + timeout, bell)
        return bell.answer()

    async def offload(self, call: Callable[[], T], limiter: anyio.CapacityLimiter) -> T:
        """Runs on the event loop, so that a seeded test goes the same way each time."""
        await anyio.lowlevel.checkpoint()
        self._activity += 1
        return call()

    @contextmanager
    def working(self) -> Iterator[None]:
        work = _Work(time.monotonic() + self.patience)
        self._works.add(work)
        self._work.set(work)
        self._activity += 1
        try:
            yield
        finally:
            self._activity += 1
            self._works.discard(work)

    async def _run_until(self, end: int, unless: Bell | None) -> None:
        await self._settle()
        await self._poll()
        while unless is None or not unless.rung:
            if (soonest := min(self._deadlines.values(), default=end + 1)) > end:
                self._elapsed = max(self._elapsed, end)
                return
            self._elapsed = max(self._elapsed, soonest)
            for bell in [bell for bell, deadline in self._deadlines.items() if deadline <= self._elapsed]:
                bell.nudge()
            await self._settle()
            if len(self._pollers) > 1:  # one scheduler may have written what another waits for
                await self._poll()

    async def _poll(self) -> None:
        for bell in self._pollers:
            bell.nudge()
        await self._settle()

    async def _settle(self) -> None:
        quiet, seen = 0, self._activity
        while True:
            await anyio.lowlevel.checkpoint()
            quiet, seen = quiet + 1 if seen == self._activity else 0, self._activity
            if quiet >= _QUIET_PASSES:
                now = time.monotonic()
                if all(work.sleeping or work.patience_ends < now for work in self._works):
                    return
                await anyio.sleep(0 if quiet < 100 else 0.001)
