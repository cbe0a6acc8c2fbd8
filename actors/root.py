"""The root nursery: starts, supervises and drains everything else.

    root
    ├─ writer       runs each write transaction, and groups what is waiting into one commit
    ├─ timer        sleeps until something is due, ticks, and wakes series
    ├─ pool         a series actor for each run, their timers and their logs
    ├─ membership   the tick lock or node lease, and recovery from others' crashes
    ├─ upkeep       retention, heartbeats at boot, rewinding after a clock jump
    ├─ couriers     inbox entries to the host's receivers
    ├─ events       follows the store's events, for the host's streams
    └─ eraser       carries purges out

It is shielded from the host's cancellation, which starts an orderly shutdown instead.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup, TaskStatus

from ..kernel.errors import StoreError, StoreUnavailable, WakefulError
from ..kernel.time.units import SECOND
from .clock import Bell
from .courier import Courier
from .eraser import Eraser
from .events import Hub
from .host import Host, log
from .membership import Membership
from .nursery import Spawn, open_nursery
from .outbox import Outbox
from .pool import Pool
from .timer import STALLED_AFTER, Timer
from .transactions.tick import Ticked
from .transactions.work import UnitOfWork
from .upkeep import Upkeep
from .writer import Writer

SAVE_DEADLINE = 10 * SECOND
SEND_DEADLINE = 2 * SECOND


class Root:
    """One running scheduler. It owns the tasks above, and passes news between them."""

    def __init__(self, host: Host, group: TaskGroup, spawn: Spawn) -> None:
        self.host = host
        self.group = group
        self.writer = Writer(host)
        self.hub = Hub(self.writer)
        self.writer.on_commit, self.writer.on_health = self._on_commit, self.hub.announce
        self.writer.observed = lambda: bool(self.hub.observers)
        bell = Bell()
        self.pool = Pool(host, Outbox(bell, host.clock), spawn)
        self.timer = Timer(self.writer, self.pool, bell, self._on_tick)
        self.membership = Membership(self.writer, self.pool, self.timer)
        self.upkeep = Upkeep(self.writer)
        self.couriers = [Courier(self.writer, self.pool, *each) for each in host.receivers.items()]
        self.eraser = Eraser(self.writer, self.pool, self.couriers, self.led)
        self.crashed = False
        self._failing: dict[str, str] = {}

    def role(self) -> str:
        if self.membership.draining:
            return "draining"
        return "manager" if not self.host.agents else "ticker" if self.membership.joined else "standby"

    def led(self) -> bool:
        """Whether some process holds the tick lock. It may block."""
        return (self.membership.joined and not self.membership.draining) or self.host.store.has_leader()

    def problem(self) -> str | None:
        since = self.timer.ticking_since
        if since is not None and anyio.current_time() > since + STALLED_AFTER:
            return f"The store has not answered for {anyio.current_time() - since:.0f} seconds."
        if self.pool.lapsed():
            return self.writer.problem or "This node's lease has lapsed."
        return self.writer.problem or self.writer.account_problem or next(iter(self._failing.values()), None)

    def supervise(self, name: str, duty: Callable[[], Awaitable[None]]) -> None:
        self.group.start_soon(self._restarting, name, duty, name=f"wakeful {name}")

    async def start(self) -> None:
        """Returns as a ticker or as a standby, with whatever a crash left behind already closed."""
        with suppress(StoreUnavailable):
            await self.membership.try_join()
        self.supervise("membership", self._tick_when_joined)

    async def start_erasing(self) -> None:
        """For a process that fires or keeps sessions."""
        if self.host.agents or self.eraser.places:
            self.supervise("eraser", partial(self.eraser.run, lambda: self.membership.joined))

    async def _tick_when_joined(self) -> None:
        await self.membership.stand_by()
        log.info("Firing the schedules in %s.", self.host.store.name)
        self.supervise("timer", self.timer.run)
        self.supervise("timeouts", self.pool.keep_time)
        self.supervise("logs", self.pool.logs.run)
        self.supervise("upkeep", self.upkeep.run)
        for courier in self.couriers:
            self.supervise("courier", courier.run)
        for listen in self.host.listeners:
            self.supervise("listener", partial(listen, self.timer.tick_soon))
        if self.host.store.shared:
            self.supervise("lease", self.membership.keep_lease)
            self.supervise("lapse", self.membership.stop_runs_on_lapse)
        else:
            self.supervise("membership", self.membership.watch_draining_nodes)

    async def _restarting(self, name: str, duty: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await duty()
            except Exception as error:
                if self.group.cancel_scope.cancel_called:  # the writer has closed under it
                    return
                log.exception("The %s task failed, and restarts in a second", name)
                self._failing[name] = f"The {name} task failed: {error!r}"
            await self.host.clock.wait(Bell(), SECOND)
            self._failing.pop(name, None)

    def _on_commit(self, work: UnitOfWork) -> None:
        self.hub.committed(work)
        # While it drains, the new ticker disturbs every transaction, and the timer's poll is enough.
        outside = not (work.tx.undisturbed or self.host.store.shared or self.membership.draining)
        if work.unreadable or work.still_unreadable:
            self.upkeep.recheck_later(news=work.unreadable)
        if work.needs_tick or outside or (work.queues.changed and not work.is_tick):
            self.timer.tick_soon()
        elif work.earliest is not None:
            self.timer.expect(work.earliest)
        if work.posted or not work.tx.undisturbed:  # perhaps another process's inbox entries
            self._ring_couriers()
        if not work.tx.undisturbed:
            self.eraser.bell.ring()

    def _on_tick(self, ticked: Ticked) -> None:
        if ticked.rewind:
            self.upkeep.rewind()
        if ticked.disturbed and ticked.plan and ticked.plan.has_waits:  # some may be for this node alone
            self.upkeep.recheck_later()
        self.pool.progress.ring()

    def _ring_couriers(self) -> None:
        for courier in self.couriers:
            courier.bell.ring()

    async def _until(self, done: Callable[[], bool], timeout: int) -> bool:
        clock = self.host.clock
        end = clock.monotonic() + timeout
        while not done() and clock.monotonic() < end:
            await clock.linger(self.pool.progress, end - clock.monotonic())
        return done()

    async def wait_for_runs(self) -> None:
        """However long they take. One that waits for a store that is away is told to stop."""
        while not await self._until(lambda: not self.pool.awake and not self.pool.resisting, SAVE_DEADLINE):
            if self.problem():
                self.pool.outbox.close()

    async def drain(self) -> None:
        """Stops claiming, lets another process fire, and leaves once its own runs have ended."""
        self.timer.claiming = False
        if self.crashed or not self.membership.joined:
            return
        async with anyio.create_task_group() as group:
            if (
                not self._all_saved() or self.pool.resisting or self.couriers
            ):  # or it is about to leave anyway
                group.start_soon(self._hand_over)
            await self._finish_runs()
            group.cancel_scope.cancel()
        if self.writer.problem is None:
            with anyio.move_on_after(SAVE_DEADLINE / SECOND), suppress(WakefulError):
                await self.upkeep.count_uptime()
                await self.membership.leave()

    async def _hand_over(self) -> None:
        for courier in self.couriers:
            courier.make_way()
        await self._restarting("hand-over", self.membership.hand_over)

    def _all_saved(self) -> bool:
        return not self.pool.awake and not self.pool.outbox and self.timer.ticking_since is None

    async def _finish_runs(self) -> None:
        """Lets them finish, interrupts the rest, saves every outcome and gives the couriers a moment."""
        pool, settings, saved = self.pool, self.host.settings, self._all_saved
        if not await self._until(saved, settings.shutdown_grace):
            pool.closing = True
            pool.interrupt_all("the scheduler shut down")
            if not await self._until(saved, settings.interrupt_grace + SAVE_DEADLINE):
                log.error("Some outcomes could not be saved. Those runs will be on record as crashed.")
                pool.outbox.close()
                await self._until(lambda: not pool.resisting, SECOND)
        for courier in self.couriers:
            courier.idle.answer()
            courier.bell.ring()
        for courier in self.couriers:
            await self.host.clock.linger(courier.idle, SEND_DEADLINE)
        if pool.resisting:
            keys = [actor.claim.key for actor in pool.resisting]
            log.warning("Waiting for runs that ignore their interrupt: %s", ", ".join(keys))
            if self.host.on_resist is not None:
                self.host.on_resist(keys)
            await self.wait_for_runs()
            await self._until(saved, SAVE_DEADLINE)

    async def crash(self) -> None:
        """Dies as under `kill -9`: nothing more is written, and the store is let go."""
        if self.membership.joined and self.host.store.shared:
            self.timer.claiming = False
            with suppress(StoreError):
                await self.membership.leave()  # stands in for waiting out the lease
        self.crashed = True
        self.stop()
        self.host.store.close()

    def stop(self) -> None:
        self.writer.close()
        self.pool.closing = True
        self.pool.outbox.close()
        self.pool.interrupt_all("the scheduler shut down")
        self.hub.close()
        self.group.cancel_scope.cancel()


async def _run(host: Host, closing: anyio.Event, task_status: TaskStatus[Root]) -> None:
    with anyio.CancelScope(shield=True):
        async with open_nursery() as spawn, anyio.create_task_group() as group:
            root = Root(host, group, spawn)
            root.supervise("writer", root.writer.run)
            root.supervise("events", root.hub.run)
            task_status.started(root)
            try:
                await closing.wait()
                await root.drain()
            finally:
                root.stop()


@asynccontextmanager
async def open_root(host: Host) -> AsyncIterator[Root]:
    """Opens the store and runs the writer. The host's own exceptions pass through unwrapped."""
    limiter, closing, failure = anyio.CapacityLimiter(2), anyio.Event(), None
    try:
        await host.clock.offload(host.store.open, limiter)
        async with anyio.create_task_group() as outer:
            try:
                with anyio.CancelScope(shield=True):
                    root: Root = await outer.start(_run, host, closing, name="wakeful root")
                yield root
                if root.crashed:
                    await root.wait_for_runs()
            except (Exception, SystemExit, KeyboardInterrupt, GeneratorExit) as error:
                failure = error
            finally:
                closing.set()
    finally:
        with anyio.move_on_after(SAVE_DEADLINE / SECOND, shield=True):
            await host.clock.offload(host.store.close, limiter)
    if failure is not None:
        raise failure
