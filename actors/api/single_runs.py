"""What a host does with one run, on whichever node it is: stopping it, and reading or following its log."""

import re
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Self

import anyio

from ...kernel.errors import Conflict, InvalidInput, shown
from ...kernel.model.snapshots import LogLine, Outcome, Run
from ...kernel.state.logs import Position
from ..root import Root
from ..transactions import commands, logs, queries, run_queries
from ..transactions.lookup import Reference
from ..transactions.work import UnitOfWork

BETWEEN_LOOKS = 0.05  # real seconds, since nobody may be moving a virtual clock
FIRST_LOOK = 0.003  # most runs stop at once

_START = Position(0, -1)

LogReader = Callable[[UnitOfWork, Reference, Position], tuple[Run, list[LogLine]]]


async def stop(root: Root, reference: Reference) -> Run | None:
    """It asks again once the run has ended, since that attempt may have ended by itself and left a retry."""
    while (run := await root.writer.write(partial(commands.stop, reference=reference))) is not None:
        if run.outcome is not Outcome.RUNNING:
            break
        reference = reference._replace(text=run.key)
        pause = FIRST_LOOK
        while (await _look_again(root, reference, pause)).outcome is Outcome.RUNNING:
            pause = min(2 * pause, BETWEEN_LOOKS)
    return run


async def _look_again(root: Root, reference: Reference, pause: float = BETWEEN_LOOKS) -> Run:
    """A run that was in progress, after a pause. Raises if nothing is left that could end it."""

    def look(work: UnitOfWork) -> Run:
        run = run_queries.find_run(work, reference)
        if run.outcome is Outcome.RUNNING and not _is_firing(work, root):
            raise Conflict(
                f"No scheduler is running, so the process of run {run.key} has died. "
                "The next that starts will record it as crashed."
            )
        return run

    await anyio.sleep(pause)
    return await root.writer.read(look)


def _is_firing(work: UnitOfWork, root: Root) -> bool:
    return bool(queries.live_nodes(work, shared=root.host.store.shared, led=root.led()))


async def find(root: Root, reference: Reference, *, wait: bool) -> Run:
    def about_to_start(work: UnitOfWork) -> str | None:
        return queries.asked_for(work, reference) if _is_firing(work, root) else None

    while wait and (key := await root.writer.read(about_to_start)):
        reference = reference._replace(text=key)
        await anyio.sleep(BETWEEN_LOOKS)
    return await root.writer.read(partial(run_queries.find_run, reference=reference))


async def read_log(
    root: Root, reference: Reference, after: LogLine | str | None, read: LogReader = logs.read
) -> list[LogLine]:
    start = _position(after)
    _, lines = await root.writer.read(lambda work: read(work, reference, start))
    return lines


def _position(after: LogLine | str | None) -> Position:
    if not (cursor := after.cursor if isinstance(after, LogLine) else after):
        return _START
    if not (found := re.fullmatch("([0-9]{1,18})_(-1|[0-9]{1,9})", str(cursor))):
        raise InvalidInput("after", f"{shown(cursor)} is not a cursor. Use the last line's `cursor`.")
    return Position(int(found[1]), int(found[2]))


class Following:
    """It is not a generator, so that a loop over it can be left at any time."""

    def __init__(self, root: Root, reference: Reference, read: LogReader = logs.read) -> None:
        self._root = root
        self._read = read
        self._reference = reference
        self._run: Run | None = None
        self._after = _START
        self._lines: deque[LogLine] = deque()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> LogLine:
        while not self._lines:
            if self._run is None:
                run = await find(self._root, self._reference, wait=True)
                self._reference = self._reference._replace(text=run.key)
            elif self._run.outcome is Outcome.RUNNING:
                await _look_again(self._root, self._reference)
            else:
                raise StopAsyncIteration
            self._run, lines = await self._root.writer.read(
                lambda work: self._read(work, self._reference, self._after)
            )
            self._lines += lines
        self._after = _position(self._lines[0])
        return self._lines.popleft()
