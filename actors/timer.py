"""Sleeps until something is due or a message comes, then ticks and wakes the actors that the tick claimed."""

from collections.abc import Callable
from functools import partial

import anyio

from ..kernel.errors import StoreError
from ..kernel.rules.waiting import LONG_WAIT
from ..kernel.time.timetables import ON_TIME
from ..kernel.time.units import MINUTE, SECOND
from .clock import Bell
from .pool import Pool
from .transactions.tick import Carried, Ticked, Ticker, first_reads, tick
from .writer import Writer

POLL = 4 * SECOND // 5  # for other processes' changes, and for jumps of the wall clock
STALLED_AFTER = 30.0
_AFTER_IDLE_TICK = SECOND // 50  # so that something that is due and does not move cannot spin the timer


class Timer:
    """Decides when to tick. It keeps no series, only the next times that the last tick found."""

    def __init__(self, writer: Writer, pool: Pool, bell: Bell, on_tick: Callable[[Ticked], None]) -> None:
        self.claiming = True
        self.ticking_since: float | None = None
        self._writer = writer
        self._pool = pool
        self._bell = bell
        self._on_tick = on_tick
        self._clock = writer.host.clock
        self._asked = True  # to tick, whatever is due
        self._offset = 0  # the store's time less ours, in which the next two are
        self._wake_at: int | None = None  # when the first series needs a slot
        self._look_at: int | None = (
            None  # when a queue, a lane or a `max_lateness` needs a look, slot or no slot
        )
        self._seen_wall = self._seen_monotonic = self._up_since = 0  # the last is on the monotonic clock
        self._carried = Carried()

    def tick_soon(self) -> None:
        self._asked = True
        self._bell.ring()

    def expect(self, at: int) -> None:
        """For a series that falls due then. If no slot is free by that time, its wait may become a long one."""
        if self._look_at is None or at + LONG_WAIT < self._look_at:
            self._look_at = at + LONG_WAIT
            self._bell.ring()
        self._wake_by(at)

    def _wake_by(self, at: int) -> None:
        if self._wake_at is None or at < self._wake_at:
            self._wake_at = at
            self._bell.ring()

    async def run(self) -> None:
        failures = 0
        self._seen_wall = self._clock.micros()
        self._seen_monotonic = self._up_since = self._clock.monotonic()
        while True:
            now = self._watch_clock()
            free = self._pool.free() if self.claiming else None
            wait = self._time_to_next(free, now)
            try:
                if self._asked or self._pool.outbox or (wait is not None and wait <= 0):
                    await self._tick(free)
                elif not await self._clock.wait(self._bell, wait, poll=POLL):
                    if wait is None or self._clock.micros() < now + wait:
                        if await self._writer.ask(self._writer.host.store.changed):
                            self._asked = True
                failures = 0
            except StoreError:
                self._asked, failures = True, min(failures + 1, 5)
                await self._clock.wait(Bell(), min(SECOND, SECOND // 20 << failures))
                self._up_since = self._clock.monotonic()

    def _watch_clock(self) -> int:
        """The wall time. A jump forward, a suspend or a freeze counts as downtime, and a jump back asks for a tick."""
        wall, monotonic = self._clock.micros(), self._clock.monotonic()
        elapsed = monotonic - self._seen_monotonic
        jump = wall - self._seen_wall - elapsed
        if jump > SECOND // 2 or (self._clock.real and elapsed > ON_TIME):
            self._up_since = monotonic
        self._asked |= jump < -MINUTE
        self._seen_wall, self._seen_monotonic = wall, monotonic
        return wall

    def _time_to_next(self, free: int | None, now: int) -> int | None:
        if free is None:
            return None
        now += self._offset
        wait = None if self._wake_at is None or not free else self._wake_at - now
        if self._look_at is not None and (wait is None or self._look_at - now < wait):
            return self._look_at - now
        return wait

    async def _tick(self, free: int | None) -> None:
        pool, wake_at = self._pool, self._wake_at
        asked, self._asked, self._wake_at, self._look_at = self._asked, False, None, None
        self._bell.answer()
        messages, backed_up = pool.outbox.take()
        if backed_up:
            free = None
        up_for = self._seen_monotonic - self._up_since
        self.ticking_since, asked_at = anyio.current_time(), self._clock.micros()
        now = asked_at + self._offset
        due_by = now if wake_at is not None and wake_at <= now else None
        ticker = Ticker(self._writer.id, free, up_for, self._carried, asked, due_by)
        try:
            ticked = await self._writer.write(
                partial(tick, ticker=ticker, messages=messages),
                urgent=True,
                reads=partial(first_reads, ticker, messages, self._writer.host.settings),
            )
        except Exception:
            self._asked = True
            raise
        finally:
            self.ticking_since = None
        pool.outbox.saved(ticked.answers)
        await pool.activate(ticked.claims, ticked.probes)
        if ticked.stops:
            pool.cancel(ticked.stops)
        if self._writer.host.store.shared and self._clock.real:
            self._offset = ticked.now - asked_at  # errs on the early side, which costs only a second look
        self._plan(ticked, free)
        self._on_tick(ticked)

    def _plan(self, ticked: Ticked, free: int | None) -> None:
        self._carried, plan = ticked.carried, ticked.plan
        if plan is None or free is None:
            self._asked |= free is not None
            return
        soonest = 0 if ticked.moved else ticked.now + _AFTER_IDLE_TICK
        self._carried.wakes = plan.wakes
        if (at := plan.look_at) is not None:
            at = at if at > ticked.now else max(at, soonest)
            self._look_at = at if self._look_at is None else min(at, self._look_at)
        if (at := min(plan.wakes.values(), default=None)) is not None:
            self._wake_by(max(at, soonest) if free and at <= ticked.now else at)
