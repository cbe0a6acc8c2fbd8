"""This process as a node: becoming one, staying one, and closing the runs of those that died.

On a file store one node fires, the holder of the tick lock. When it starts to drain, it gives that lock up for one of
its own, which shows that its runs are alive. On a shared store each node renews a lease on the store's clock, and stops
its own runs a little before the others may call it dead.
"""

import os
import socket
from contextlib import suppress
from functools import partial

import anyio

from ..kernel.errors import StoreError
from ..kernel.model.schedule import DEFAULT_LANE
from ..kernel.state.notes import NodeInfo
from ..kernel.time.units import SECOND
from .clock import Bell
from .host import log
from .pool import Pool
from .timer import Timer
from .transactions import recovery
from .writer import Writer

POLL = SECOND // 4  # for the tick lock, and for the locks of nodes that drain
LEASE = 15.0
RENEW_EVERY = 3.0
MARGIN = 1.0
PATIENCE = 5.0  # after an outage, how long the other nodes get to come back
LOST_LOCK_GRACE = 3 * SECOND  # for a ticker whose lock file was deleted to notice, and take the new one


class Membership:
    """Decides whether this process may fire."""

    def __init__(self, writer: Writer, pool: Pool, timer: Timer) -> None:
        self.joined = False
        self.draining = False
        self._writer = writer
        self._pool = pool
        self._timer = timer
        self._host = writer.host
        self._started = writer.host.clock.micros()
        self._renewed = self._steady_since = -LEASE
        self._lock_id = ""
        self._grace_ends: int | None = None

    async def try_join(self) -> bool:
        """Takes the tick lock if it is free, and closes what dead nodes left running."""
        store = self._host.store
        if (lock_id := await self._writer.ask(store.lead)) is None:
            self._grace_ends = None
            return False
        if self._grace_ends is None and not store.shared:
            if await self._writer.read(partial(recovery.under_another_lock, lock_id=lock_id)):
                await self._writer.ask(store.resign)
                self._grace_ends = self._host.clock.monotonic() + LOST_LOCK_GRACE
                return False
        self._lock_id = lock_id
        await self._renew()
        await self._recover(patient=store.shared and self._is_unsteady())
        self.joined = True
        return True

    async def stand_by(self) -> None:
        clock = self._host.clock
        while not self.joined:
            if self._grace_ends is not None and clock.monotonic() < self._grace_ends:
                await clock.wait(Bell(), self._grace_ends - clock.monotonic())
            else:
                await clock.wait(Bell(), None, poll=POLL)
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
                    await self._recover(patient=self._is_unsteady())
                elif not self._host.clock.real:
                    await self._recover(patient=self._is_unsteady())
            except StoreError:
                continue

    async def stop_runs_on_lapse(self) -> None:
        """Stops this node's runs when its lease lapses, whatever the store is doing."""
        while True:
            await anyio.sleep(min(max(self._pool.lease_ends - anyio.current_time(), 0.1), 1.0))
            self._stop_if_lapsed()

    async def hand_over(self) -> None:
        """Lets another process fire. Until the store knows that this node drains, that one would take it for dead."""
        store, self.draining, self._lock_id = self._host.store, True, ""
        while True:
            with suppress(StoreError):
                await self._writer.ask(partial(store.mark_alive, self._writer.id))
                await self._renew()
                return await self._writer.ask(store.resign)
            await self._host.clock.wait(Bell(), SECOND)

    async def watch_draining_nodes(self) -> None:
        """On a file store, until those that fired before this one have left or died."""
        while True:
            with suppress(StoreError):
                if not await self._writer.read(partial(recovery.others_drain, me=self._writer.id)):
                    return
                await self._recover(patient=True)
            await self._host.clock.wait(Bell(), None, poll=POLL)

    async def leave(self) -> None:
        await self._writer.write(partial(recovery.leave, node=self._writer.id), urgent=True)

    def _stop_if_lapsed(self) -> None:
        if self._pool.lapsed() and any(actor.stop is None for actor in self._pool.awake):
            log.error("This node could not renew its lease, so it is stopping its runs.")
            self._pool.interrupt_all("its node lost touch with the store")

    async def _renew(self) -> None:
        asked_at = anyio.current_time()
        slots = self._host.settings.max_concurrent_runs
        lanes = sorted(name or DEFAULT_LANE for name in self._host.agents)
        info = NodeInfo(
            socket.gethostname(),
            os.getpid(),
            self._started,
            slots,
            self._lock_id,
            [] if self.draining else lanes,
            list(self._host.receivers),
            self.draining,
        )
        renew = partial(recovery.renew, node=self._writer.id, info=info, lease=round(LEASE * SECOND))
        held = await self._writer.write(renew, urgent=True)
        if (
            not held
            or asked_at > self._renewed + 2 * RENEW_EVERY
            or anyio.current_time() > asked_at + RENEW_EVERY
        ):
            self._steady_since = anyio.current_time()
        self._renewed = asked_at
        if self._host.store.shared:
            # A machine that was suspended learns only from the store that its lease lapsed.
            if self.joined and not held and self._host.clock.real:
                self._pool.lease_ends = asked_at
            if self._pool.lapsed():
                self._stop_if_lapsed()
                self._timer.tick_soon()
            self._pool.lease_ends = asked_at + LEASE - MARGIN

    def _is_unsteady(self) -> bool:
        """Whether the store has been away so lately that other nodes may have had no chance to renew."""
        return anyio.current_time() < self._steady_since + PATIENCE

    async def _recover(self, *, patient: bool) -> None:
        work = partial(recovery.recover, me=self._writer.id, shared=self._host.store.shared, patient=patient)
        while await self._writer.write(work, urgent=True):
            pass
