"""Carries purges out: the one that this process was asked for, and any that it finds on record.

A purge goes through these stages, and any process can take it from one to the next.

1. The owner's series and inbox entries are deleted, and its runs are interrupted.
2. Those runs end, and so do the host's turns in its sessions.
3. Its sessions are erased: by every node that is alive, and in every *place*, such as a folder, that is on record.
4. The rest of it goes from the store, with the transcripts kept there, and then the store's files are scrubbed.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar, cast

import anyio
import anyio.lowlevel

from ..kernel.errors import StoreError, StoreUnavailable
from ..kernel.model.erasure import Erasure, Forgetter
from ..kernel.rules.belongings import Belongings
from ..kernel.time.units import MINUTE, SECOND
from .clock import Bell
from .courier import Courier
from .host import log
from .pool import Pool
from .timer import POLL
from .transactions import purge, purge_orders, purge_survey
from .transactions.purge_survey import Obstacle
from .transactions.work import UnitOfWork
from .writer import Writer

T = TypeVar("T")

SOONEST_RETRY, LATEST_RETRY = SECOND, MINUTE  # in between, a tenth of the time for which purges have waited
REST, REST_FOR_EACH = 0.2, 0.02  # seconds between two looks for purges, and more for each that waits


class _Concluded(Exception):
    """Another process has finished the purge, so what the owner has now is new."""


class Eraser:
    def __init__(
        self, writer: Writer, pool: Pool, couriers: Sequence[Courier], led: Callable[[], bool]
    ) -> None:
        self.bell = Bell()
        self.places: dict[str, list[Forgetter]] = {}
        self._writer, self._pool, self._couriers, self._led = writer, pool, couriers, led
        self._host = writer.host
        self._unrecorded = {purge_orders.TOLD} if writer.host.agents else set()
        self._one_at_a_time = anyio.Lock()
        self._scrubbing, self._thread = anyio.Lock(), anyio.CapacityLimiter(1)
        for each in writer.host.forgetters:
            self.add(each)

    def add(self, keeper: object) -> None:
        """Takes in a session store or an agent, if it is a `Forgetter` and keeps anything."""
        if not callable(getattr(keeper, "erase", None)):
            return
        if (place := getattr(keeper, "place", type(keeper).__qualname__)) is not None:
            self._unrecorded.add(place)
            self.places.setdefault(place, []).append(cast(Forgetter, keeper))

    async def record_places(self) -> None:
        """From then on every purge waits for them, even while this process is away."""
        if places := set(self._unrecorded):
            if new := places - await self._writer.read(purge_orders.places):
                await self._writer.write(partial(purge_orders.add_places, new=new))
            self._unrecorded -= places

    async def run(self, ticking: Callable[[], bool]) -> None:
        """A process that ticks hears of others' writes from its timer. Any other has to look."""
        clock = self._host.clock
        waiting_since = clock.monotonic()
        while True:
            waiting = 1
            with suppress(StoreError):
                if ticking() or not self._host.agents:  # a standby must not write under an older release
                    await self.record_places()
                waiting = await self._go_on_with_all()
            if clock.real:  # so that neither a busy store nor purges that cannot finish keep it at work
                await anyio.sleep(REST + waiting * REST_FOR_EACH)
            retry = min(max((clock.monotonic() - waiting_since) // 10, SOONEST_RETRY), LATEST_RETRY)
            rung = await clock.wait(self.bell, retry if waiting else None, poll=None if ticking() else POLL)
            if rung or not waiting:
                waiting_since = clock.monotonic()

    async def _go_on_with_all(self) -> int:
        """Says how many still wait."""
        unfinished, unscrubbed = await self._writer.read(
            lambda work: (purge_orders.unfinished(work), purge_orders.to_scrub(work))
        )
        waiting = 0
        for owner, purge_id in unfinished.items():
            try:
                waiting += await self.go_on(owner, purge_id) is not None
            except Exception:
                await anyio.lowlevel.checkpoint_if_cancelled()  # the scheduler has closed under it
                log.exception("The purge %s failed, and is tried again", purge_id)
                waiting += 1
        if unfinished or unscrubbed:
            waiting += await self.scrub() is not None
        return waiting

    async def go_on(self, owner: str, purge_id: str) -> Obstacle | None:
        """Takes a purge as far as it can go now. None means that only `scrub` is left."""
        async with self._one_at_a_time:
            await self.record_places()
            try:
                while (obstacle := await self._next_stage(owner, purge_id)) is None:
                    pass
            except _Concluded:
                return None
            return obstacle

    async def scrub(self) -> Obstacle | None:
        """It reads the whole store, so one serves all the purges that have got this far."""
        async with self._scrubbing:
            if (last := await self._writer.read(purge_orders.to_scrub)) is not None:
                try:
                    await self._host.clock.offload(self._host.store.scrub, self._thread)
                except StoreUnavailable as error:
                    return Obstacle(
                        f"the store's files could not be scrubbed: {str(error).removesuffix('.')}"
                    )
                await self._writer.write(partial(purge_orders.scrubbed, last=last))
        return None

    async def _next_stage(self, owner: str, purge_id: str) -> Obstacle | None:
        def while_on_record(step: Callable[[UnitOfWork], T]) -> Callable[[UnitOfWork], T]:
            def checked(work: UnitOfWork) -> T:
                if (order := purge_orders.order_for(work, owner)) is None or order.id != purge_id:
                    raise _Concluded
                return step(work)

            return checked

        writer = self._writer
        while await writer.read(while_on_record(partial(purge.has_series_or_entries, owner=owner))):
            await writer.write(while_on_record(partial(purge.erase_series_and_entries, owner=owner)))
        busy_here = self._stop_here(owner)
        order, mine, at_work, unanswered = await writer.read(
            while_on_record(partial(self._survey, owner=owner))
        )
        if obstacle := at_work or busy_here:
            return obstacle
        if not (here := {writer.id, *self.places}).issubset(order.erased_by):
            await self._erase_sessions(mine)
            answer = partial(
                purge_orders.acknowledge, owner=owner, seen=order, by=here, shared=mine.shared_sessions
            )
            await writer.write(while_on_record(answer))
            return None
        if unanswered:
            return unanswered
        for chore in purge.CHORES:
            after: str | None = ""
            while after is not None:
                after = await writer.write(while_on_record(partial(chore, mine=mine, after=after)))
        await writer.write(while_on_record(partial(purge.finish, mine=mine)))
        return None

    def _survey(self, work: UnitOfWork, owner: str) -> purge_survey.Survey:
        return purge_survey.survey(work, owner, shared=self._host.store.shared, led=self._led())

    def _stop_here(self, owner: str) -> Obstacle | None:
        """The store has lost sight of a run whose series is broken, or that resisted until its lease went stale."""
        pool = self._pool
        keys = [actor.key for actor in (*pool.awake, *pool.resisting) if actor.wake.owner == owner]
        pool.cancel(dict.fromkeys(keys, "its series was cancelled"))
        sent = [courier.forget(owner) for courier in self._couriers]
        if keys:
            return Obstacle(f"its run {keys[0]} has not ended")
        return None if all(sent) else Obstacle("one of its reports or alerts is being sent")

    async def _erase_sessions(self, mine: Belongings) -> None:
        erasure = Erasure(
            owner=mine.owner,
            sessions=sorted(mine.sessions),
            series=list(mine.series),
            store=self._host.store.name,
        )
        for forgetter in [each for alike in self.places.values() for each in alike]:
            with self._host.clock.working():
                await forgetter.erase(erasure)
