"""A host's own turn in a session, during which wakes to that session wait."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
from attrs import frozen

from ...kernel.errors import WakefulError
from ...kernel.model.snapshots import Entry
from ...kernel.model.wake import quoted
from ...kernel.time.units import SECOND
from ..clock import Bell
from ..context import current_run
from ..root import SAVE_DEADLINE, Root
from ..transactions import turns


@frozen
class Turn:
    """`reports` are those that wait for this session. They are acknowledged if the turn ends without an error."""

    session: str
    reports: tuple[Entry, ...]

    def message(self, text: str) -> str:
        """One user message: the reports, each attributed to its routine, and then `text`."""
        told = [
            quoted(
                f'Report from scheduled routine "{r.name or r.series_id}", {r.created_at:%Y-%m-%d %H:%M} UTC',
                r.text,
            )
            for r in self.reports
        ]
        return "\n\n".join([*told, text])


@asynccontextmanager
async def open_turn(root: Root, session: str) -> AsyncIterator[Turn]:
    writer, clock, holder = root.writer, root.host.clock, os.urandom(6).hex()
    take = partial(turns.take, session=session, holder=holder)
    run = current_run(root.host.store.name)
    inside = run is not None and run.session == session
    renewing = anyio.CancelScope()

    async def renew() -> None:
        with renewing:
            while True:
                await clock.wait(Bell(), turns.LASTS // 3)
                with suppress(WakefulError):
                    await writer.write(take)

    placed: list[str] = []
    try:
        if inside:  # the wake that is running here already has the turn
            reports = await writer.read(partial(turns.reports_for, session=session))
        else:
            while (held := await writer.write(take)) is None:
                await clock.wait(Bell(), SECOND // 4)
            reports = held
            root.supervise("turn", renew)
        yield Turn(session, tuple(reports))
        placed = [report.id for report in reports]
    finally:
        renewing.cancel()
        # If this is lost the turn lapses by itself, and the reports are offered again.
        with anyio.move_on_after(SAVE_DEADLINE / SECOND, shield=True), suppress(WakefulError):
            await writer.write(partial(turns.give_back, session=session, holder=holder, placed=placed))
