"""A host's own turn in a session, during which wakes to that session wait."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import accumulate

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

MOST_QUOTED = 64_000  # characters


@frozen
class Turn:
    """`reports` are those that no turn of this session has had. If this one ends without an error, it has had them."""

    session: str
    reports: tuple[Entry, ...]

    def message(self, text: str, *, history_has_wakes: bool = True) -> str:
        """One user message: the reports, each attributed to its routine, and then `text`.

        Replies that were given in this session are left out, unless the model's history has no wakes in it. So are the
        oldest, past a size that would crowd out the conversation.
        """
        told = [_attributed(each) for each in self.reports if not (each.in_session and history_has_wakes)]
        sizes = accumulate(map(len, reversed(told)))
        fitting = max(sum(size <= MOST_QUOTED for size in sizes), 1)
        if len(told) > fitting:
            told = [
                f"[{len(told) - fitting} earlier reports from scheduled routines are left out.]",
                *told[-fitting:],
            ]
        return "\n\n".join([*told, text])


def _attributed(report: Entry) -> str:
    title = f'Report from scheduled routine "{report.name or report.series_id}", {report.created_at:%Y-%m-%d %H:%M} UTC'
    return quoted(title, report.text)


@asynccontextmanager
async def open_turn(
    root: Root, session: str, owner: str | None = None, *, own_only: bool = False
) -> AsyncIterator[Turn]:
    writer, clock, holder = root.writer, root.host.clock, os.urandom(6).hex()
    taker = turns.Taker(holder, owner, own_only)
    take = partial(turns.take, session=session, taker=taker)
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
            reports = await writer.read(partial(turns.reports_for, session=session, taker=taker))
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
