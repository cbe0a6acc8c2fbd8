"""This process as a node: becoming one, staying one, and burying those that died.

A file store has one node, the holder of the tick lock. On a shared store each node renews a lease on
the store's clock, and stops its own runs a little before the others may call it dead.
"""

import os
import socket
from functools import partial

import anyio

from ..kernel.errors import StoreError
from ..kernel.times import SECOND
from .books import chores
from .books.books import Books
from .books.queries import NODE
from .clock import Bell
from .crew import Crew
from .host import log
from .journal import Journal
from .timer import POLL, Timer

LEASE = 15.0
RENEW_EVERY = 3.0
MARGIN = 1.0
PATIENCE = 5.0  # after an outage, how long the other nodes get to come back


class Membership:
    def __init__(self, journal: Journal, crew: Crew, timer: Timer) -> None:
        self.joined = False
        self._journal = journal
        self._crew = crew
        self._timer = timer
        self._host = journal.host
        self._started = journal.host.clock.micros()
        self._renewed = self._steady_since = -LEASE

    async def try_join(self) -> bool:
        """Takes the tick lock if it is free, and closes what dead nodes left running."""
        if await self._journal.ask(self._host.store.lead):
            await self._renew()
            await self._recover()
            self.joined = True
        return self.joined

    async def stand_by(self) -> None:
        while not self.joined:
            await self._host.clock.wait(Bell(), None, poll=POLL)
            try:
                await self.try_join()
            except StoreError:
                continue

    async def keep_lease(self) -> None:
        while True:
            await self._host.clock.wait(Bell(), None, poll=SECOND)
            try:
                if anyio.current_time() >= self._renewed + RENEW_EVERY:
                    await self._renew()
                    await self._recover()
                elif not self._host.clock.real:
                    await self._recover()
            except StoreError:
                continue

    async def fence(self) -> None:
        """Stops this node's runs when its lease lapses, whatever the store is doing."""
        while True:
            await anyio.sleep(min(max(self._crew.lease_ends - anyio.current_time(), 0.1), 1.0))
            self._stop_if_lapsed()

    def leave(self, books: Books) -> None:
        books.drop_note(NODE + self._journal.id)

    def _stop_if_lapsed(self) -> None:
        if self._crew.lapsed() and any(actor.stop is None for actor in self._crew.awake):
            log.error("This node could not renew its lease, so it is stopping its runs.")
            self._crew.interrupt_all("its node lost touch with the store")

    async def _renew(self) -> None:
        asked_at = anyio.current_time()
        held = await self._journal.write(self._put_lease)
        if (
            not held
            or asked_at > self._renewed + 2 * RENEW_EVERY
            or anyio.current_time() > asked_at + RENEW_EVERY
        ):
            self._steady_since = anyio.current_time()
        self._renewed = asked_at
        if self._host.store.shared:
            if (
                self.joined and not held and self._host.clock.real
            ):  # a suspended machine cannot tell by itself
                self._crew.lease_ends = asked_at
            if self._crew.lapsed():
                self._stop_if_lapsed()
                self._timer.stir()
            self._crew.lease_ends = asked_at + LEASE - MARGIN

    def _put_lease(self, books: Books) -> bool:
        """Says whether the lease that it replaces was still good."""
        ends, _ = books.note(NODE + self._journal.id) or (0, None)
        about = [socket.gethostname(), os.getpid(), self._started, self._host.settings.max_concurrent_runs]
        books.put_note(NODE + self._journal.id, about, books.tx.store_now + round(LEASE * SECOND))
        return ends > books.tx.store_now

    async def _recover(self) -> None:
        patient = anyio.current_time() < self._steady_since + PATIENCE
        work = partial(chores.recover, me=self._journal.id, shared=self._host.store.shared, patient=patient)
        while await self._journal.write(work):
            pass
