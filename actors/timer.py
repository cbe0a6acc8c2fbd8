"""Sleeps until something is due or a letter comes, then ticks and wakes the actors that the tick claimed."""

from collections.abc import Callable
from functools import partial

import anyio

from ..kernel.errors import StoreError
from ..kernel.times import MINUTE, SECOND
from .books.books import Poisoned
from .books.tick import Ticked, tick
from .clock import Bell
from .crew import Crew
from .host import log
from .journal import Journal

POLL = 4 * SECOND // 5  # for other processes' changes, and for jumps of the wall clock
STALLED_AFTER = 30.0
_CONTENDED = SECOND // 50


class Timer:
    def __init__(self, journal: Journal, crew: Crew, bell: Bell, on_tick: Callable[[Ticked], None]) -> None:
        self.claiming = True
        self.ticking_since: float | None = None
        self._journal = journal
        self._crew = crew
        self._bell = bell
        self._on_tick = on_tick
        self._clock = journal.host.clock
        self._stirred = True
        self._next_at: int | None = None  # in the store's time
        self._offset = 0  # the store's time less ours
        self._poisoned: list[int] = []

    def stir(self) -> None:
        self._stirred = True
        self._bell.ring()

    def expect(self, at: int) -> None:
        if self._next_at is None or at < self._next_at:
            self._next_at = at
            self._bell.ring()

    async def run(self) -> None:
        failures, before = 0, self._clock.micros()
        while True:
            now = self._clock.micros()
            self._stirred |= now < before - MINUTE
            before = now
            free = self._crew.free() if self.claiming else 0
            wait = self._next_at - self._offset - now if free and self._next_at is not None else None
            try:
                if self._stirred or self._crew.mailbox or (wait is not None and wait <= 0):
                    await self._tick(free)
                elif not await self._clock.wait(self._bell, wait, poll=POLL):
                    if wait is None or self._clock.micros() < now + wait:
                        if await self._journal.ask(self._journal.host.store.changed):
                            self._stirred = True
                failures = 0
            except StoreError:
                self._stirred, failures = True, min(failures + 1, 5)
                await self._clock.wait(Bell(), min(SECOND, SECOND // 20 << failures))

    async def _tick(self, free: int) -> None:
        crew, poisoned = self._crew, self._poisoned
        stirred, self._stirred, self._next_at = self._stirred, False, None
        self._bell.answer()
        mail = crew.mailbox.take()
        if crew.mailbox.backed_up():  # after an outage: runs that ended long ago still look alive
            free = 0
        work = partial(tick, node=self._journal.id, mail=mail, free=free, poisoned=poisoned)
        self.ticking_since, asked_at = anyio.current_time(), self._clock.micros()
        try:
            ticked = await self._journal.write(partial(work, stirred=stirred))
        except Poisoned as error:
            log.error("A series cannot be run, and is set aside", exc_info=error.__cause__)
            poisoned.append(error.n)
            self._stirred = True
            return
        except Exception:
            self._stirred = True
            raise
        finally:
            self.ticking_since = None
        self._poisoned = []
        crew.mailbox.saved(ticked.answers)
        crew.activate(ticked.claims, ticked.probes)
        if ticked.stops:
            crew.cancel(set(ticked.stops))
        if self._journal.host.store.shared and self._clock.real:
            self._offset = ticked.now - asked_at  # errs on the early side, which costs only a second look
        if ticked.next_at is not None:
            stuck = free and not ticked.moved and ticked.next_at <= ticked.now  # another node has it locked
            self.expect(ticked.now + _CONTENDED if stuck else ticked.next_at)
        self._on_tick(ticked)
