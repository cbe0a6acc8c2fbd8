"""A folder of transcripts from before they were kept in the store. It is read and emptied, and never added to."""

from collections.abc import Generator
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread

from ...actors.clock import Bell
from ...actors.host import log
from ...actors.transactions import retention
from ...actors.writer import Writer
from ...kernel.errors import StoreError
from ...kernel.rules.retention import pause_between_passes
from ...kernel.time.units import SECOND
from . import expiry
from .messages import Message
from .transcripts import Transcripts


class EarlierTranscripts(Transcripts):
    def backwards(self, session: str) -> Generator[Message, None, None]:
        """It blocks, and holds the folder's lock until it is closed."""
        with self._reading(session) as file:
            yield from file.messages_backwards() if file else ()

    async def has(self, session: str) -> bool:
        return await anyio.to_thread.run_sync(lambda: self.path(session).exists())

    async def expire(self, writer: Writer) -> None:
        """Runs for good. Spawned sessions go when the store's own history of that age does."""
        clock, age, thread = writer.host.clock, writer.host.settings.history_age, anyio.CapacityLimiter(1)
        while True:
            try:
                if before := await writer.read(retention.horizon):
                    for series in await clock.offload(lambda: list(self._spawned.glob("*/")), thread):
                        await clock.offload(partial(self._drop_older, series, before / SECOND), thread)
            except StoreError as error:
                log.warning("Old transcripts could not be removed, and are tried again later. %s", error)
            await clock.wait(Bell(), max(age // expiry.SWEEPS, pause_between_passes(age)))

    def _drop_older(self, series: Path, before: float) -> None:
        with self._locked():
            expiry.drop_older(series, before)
