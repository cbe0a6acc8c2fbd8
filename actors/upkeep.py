"""Slow background work: heartbeats at boot, rewinding after a clock jump, second tries at damage, and retention."""

from collections.abc import Callable
from functools import partial

from ..kernel.errors import StoreError
from ..kernel.rules.retention import pause_between_passes
from ..kernel.time.units import MINUTE, SECOND
from .clock import Bell
from .transactions import boot, clock_jumps, faults, retention, used_up
from .transactions.work import UnitOfWork
from .writer import Writer

FIRST_RECHECK = MINUTE  # of what cannot be read; later ones come after half the time that it has been so

Chore = Callable[
    ..., str | None
]  # does the page that starts `after` a key, and returns where the next starts


def _until_done(step: Callable[[UnitOfWork], bool | None]) -> Chore:
    """For a step that says whether there may be more."""
    return lambda work, after: after if step(work) else None


_RECHECKS = (faults.recheck_series, _until_done(faults.recheck_queues))
_EVERY_PASS = (
    faults.open_every_queue,
    retention.close_ended_alerts,
    used_up.sweep,
    _until_done(retention.drop_lapsed),
    _until_done(retention.bound_inbox),
)


def _some_of(work: UnitOfWork, chores: tuple[Chore, ...], after: str) -> tuple[tuple[Chore, ...], str]:
    """Goes through chores until one has another page, so an idle pass is one transaction. Returns what is left."""
    while chores:
        if (following := chores[0](work, after=after)) is not None:
            return chores, following
        work.flush()
        chores, after = chores[1:], ""
        if work.out_of_time():
            break
    return chores, after


class Upkeep:
    """Does each chore a page at a time, in transactions that take their turn with the host's."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._clock = writer.host.clock
        self._pause = pause_between_passes(writer.host.settings.history_age)
        self._bell = Bell()
        self._booted = self._rewinding = False
        self._pass_at = self._trouble_since = self._clock.monotonic()
        self._recheck_at: int | None = None
        # A process that was killed did not count its last stretch, so the next one counts it.
        self._counted_to = self._pass_at - self._pause

    def rewind(self) -> None:
        self._rewinding = True
        self._bell.ring()

    def recheck_later(self, *, news: bool = True) -> None:
        """For something that cannot be read. It is `news` unless a recheck found it."""
        now = self._clock.monotonic()
        self._trouble_since = now if news else self._trouble_since
        at = now + max(FIRST_RECHECK, (now - self._trouble_since) // 2)
        if self._recheck_at is None or at < self._recheck_at:
            self._recheck_at = at
            self._bell.ring()

    async def run(self) -> None:
        while True:
            try:
                if not await self._step():
                    next_at = min(self._pass_at, self._recheck_at or self._pass_at)
                    await self._clock.wait(self._bell, next_at - self._clock.monotonic())
            except StoreError:
                self.recheck_later()
                await self._clock.wait(Bell(), 5 * SECOND)

    async def count_uptime(self) -> int:
        now = self._clock.monotonic()
        horizon = await self._writer.write(partial(retention.count_uptime, elapsed=now - self._counted_to))
        self._counted_to = now
        return horizon

    async def _step(self) -> bool:
        now = self._clock.monotonic()
        if self._rewinding:
            self._rewinding = await self._writer.write(clock_jumps.rewind)
        elif not self._booted:
            await self._boot()
            self._booted = True
        elif now >= self._pass_at:
            self._recheck_at = None
            await self._do(*_RECHECKS, *_EVERY_PASS)
            await self._prune()
            self._pass_at = self._clock.monotonic() + self._pause
        elif self._recheck_at is not None and now >= self._recheck_at:
            self._recheck_at = None  # whatever still cannot be read asks for the next
            await self._do(*_RECHECKS)
        else:
            return False
        return True

    async def _prune(self) -> None:
        if horizon := await self.count_uptime():

            def prune(work: UnitOfWork) -> bool:
                return not self._rewinding and retention.prune(work, horizon)

            await self._do(_until_done(prune), partial(retention.prune_accounts, before=horizon))

    async def _do(self, *chores: Chore) -> None:
        after = ""
        while chores:
            chores, after = await self._writer.write(partial(_some_of, chores=chores, after=after))

    async def _boot(self) -> None:
        after: int | None = 0
        while after is not None:
            after = await self._writer.write(partial(boot.boot, after=after))
