"""Carries inbox entries to the host's receiver: at least once, with the same id each time."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import anyio

from ..kernel.errors import StoreError
from ..kernel.model.snapshots import Entry, EntryKind
from ..kernel.model.wake import RetryLater
from ..kernel.ports import Receiver
from ..kernel.time.units import HOUR, MINUTE, SECOND
from .clock import Bell
from .host import log
from .pool import Pool
from .transactions import inbox
from .writer import Writer

BATCH = 20
TIMEOUT = 30.0
CLAIM = 2 * MINUTE


class Courier:
    """Sends the entries of some kinds to one receiver, a batch at a time."""

    def __init__(self, writer: Writer, pool: Pool, kinds: Sequence[EntryKind], receiver: Receiver) -> None:
        self.bell = Bell()
        self.idle = Bell()  # rung whenever nothing is ready to send
        self._writer = writer
        self._pool = pool
        self._kinds = kinds
        self._receiver = receiver
        self._done: dict[str, int | None] = {}  # sent (None), or how long until the next try

    async def run(self) -> None:
        clock = self._writer.host.clock
        while True:
            self.bell.answer()
            entries = None
            if not self._pool.lapsed():  # or another node may be sending the same entries
                with suppress(StoreError):
                    entries, wait = await self._exchange()
            if entries is None:
                await clock.wait(Bell(), SECOND)
                continue
            async with anyio.create_task_group() as group:
                for entry in entries:
                    group.start_soon(self._send, entry)
            if not entries:
                if not self.bell.rung:
                    self.idle.ring()
                await clock.wait(self.bell, wait)

    async def _exchange(self) -> tuple[list[Entry], int | None]:
        node, kinds = self._writer.id, self._kinds
        work = partial(inbox.exchange, node=node, kinds=kinds, done=self._done, lease=CLAIM, limit=BATCH)
        result = await self._writer.write(work)
        self._done = {}
        return result

    async def _send(self, entry: Entry) -> None:
        self._done[entry.id] = min(HOUR, 5 * SECOND << min(entry.attempts - 1, 10))
        try:
            with self._writer.host.clock.working(), anyio.fail_after(TIMEOUT):
                if inspect.isawaitable(sending := self._receiver(entry)):
                    await sending
        except RetryLater as later:
            self._done[entry.id] = max(round(later.after * SECOND), self._done[entry.id] or 0)
            log.warning("The %s %s will be sent again: %s", entry.kind, entry.id, later)
        except (Exception, SystemExit) as error:
            log.warning(
                "The %s %s could not be sent, and will be tried again: %r", entry.kind, entry.id, error
            )
        else:
            self._done[entry.id] = None
