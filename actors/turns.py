"""A host's own turn in a session, during which wakes to that session wait."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
from attrs import frozen

from ..kernel.errors import WakefulError
from ..kernel.times import SECOND
from ..kernel.values import Entry
from ..kernel.wake import quoted
from .books import mailroom
from .clock import Bell
from .root import SAVE_DEADLINE, Root
from .series import current_actor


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
    journal, clock, holder = root.journal, root.host.clock, os.urandom(6).hex()
    hold = partial(mailroom.hold, session=session, holder=holder)
    actor = current_actor.get()
    inside = actor is not None and not actor.ended and actor.wake.session == session
    renewing = anyio.CancelScope()

    async def renew() -> None:
        with renewing:
            while True:
                await clock.wait(Bell(), mailroom.HOLD_FOR // 3)
                with suppress(WakefulError):
                    await journal.write(hold)

    placed: list[str] = []
    try:
        if inside:  # the wake that is running here already has the turn
            reports = await journal.read(partial(mailroom.reports_for, session=session))
        else:
            while (held := await journal.write(hold)) is None:
                await clock.wait(Bell(), SECOND // 4)
            reports = held
            root.supervise("turn", renew)
        yield Turn(session, tuple(reports))
        placed = [report.id for report in reports]
    finally:
        renewing.cancel()
        # If this is lost the hold lapses by itself, and the reports are offered again.
        with anyio.move_on_after(SAVE_DEADLINE / SECOND, shield=True), suppress(WakefulError):
            await journal.write(partial(mailroom.let_go, session=session, holder=holder, placed=placed))
