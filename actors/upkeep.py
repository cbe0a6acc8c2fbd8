"""Slow background work: heartbeats at boot, rewinding after a clock jump, and retention."""

from functools import partial

from ..kernel.errors import StoreError
from ..kernel.times import HOUR, MINUTE, SECOND
from .books import chores
from .clock import Bell
from .journal import Journal


class Upkeep:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._clock = journal.host.clock
        self._bell = Bell()
        self._boot_from: int | None = 0
        self._rewinding = False
        self._counted_to = self._prune_at = self._clock.monotonic()

    def rewind(self) -> None:
        self._rewinding = True
        self._bell.ring()

    async def run(self) -> None:
        while True:
            try:
                if not await self._step():
                    await self._clock.wait(self._bell, self._prune_at - self._clock.monotonic())
            except StoreError:
                await self._clock.wait(Bell(), 5 * SECOND)

    async def count_uptime(self) -> int:
        now = self._clock.monotonic()
        horizon = await self._journal.write(partial(chores.horizon, elapsed=now - self._counted_to))
        self._counted_to = now
        return horizon

    async def _step(self) -> bool:
        write = self._journal.write
        if self._rewinding:
            self._rewinding = await write(chores.rewind)
        elif self._boot_from is not None:
            self._boot_from = await write(partial(chores.boot, after=self._boot_from))
        elif self._clock.monotonic() >= self._prune_at:
            horizon = await self.count_uptime()
            while horizon and not self._rewinding and await write(partial(chores.prune, before=horizon)):
                pass
            pause = min(HOUR, max(MINUTE, self._journal.host.settings.history_age // 120))
            self._prune_at = self._clock.monotonic() + pause
        else:
            return False
        return True
