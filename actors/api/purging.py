"""`scheduler.purge`: asks for an owner to be erased, and waits until that is so. See `actors.eraser`."""

from functools import partial
from typing import TYPE_CHECKING

import anyio

from ...kernel.checks import label
from ...kernel.errors import Conflict, InvalidInput, shown
from ...kernel.model.erasure import Forgetter, Purged
from ...kernel.state import notes
from ...kernel.time.units import SECOND, Duration, duration
from ..root import Root
from ..transactions import purge_orders
from ..transactions.work import UnitOfWork
from .references import author
from .single_runs import BETWEEN_LOOKS

if TYPE_CHECKING:
    from .scheduler import Scheduler

TIME_TO_ANSWER = 3.0  # seconds, for a process that is no node, and so cannot be seen to be alive


async def purge(root: Root, owner: str, *, timeout: Duration = "1m", abandon: bool = False) -> Purged:
    """`timeout` is in real time, and counts only while the purge waits for something."""
    name, patience = _owner(owner), duration(timeout, "timeout") / SECOND
    if author(root.writer).run_key is not None:
        raise Conflict("A run cannot purge an owner. Do it from the host's own code.")
    purge_id = await root.writer.write(partial(purge_orders.begin, owner=name))
    try:
        await _see_through(root, name, purge_id, patience, abandon=abandon)
    except BaseException:
        root.eraser.bell.ring()  # it goes on without its caller
        raise
    return await root.writer.read(partial(_receipt, purge_id=purge_id))


async def enlist(scheduler: "Scheduler", forgetter: Forgetter) -> None:
    """For an agent that is about to keep a session, and that the scheduler may not have been opened with."""
    root = scheduler._root
    if forgetter.place not in root.eraser.places:
        was_erasing = bool(root.host.agents or root.eraser.places)
        root.eraser.add(forgetter)
        if not was_erasing:
            await root.start_erasing()
    await root.eraser.record_places()


def _owner(owner: str) -> str:
    if (name := label("owner", owner)) is None or name == "*":
        raise InvalidInput("owner", f"{shown(owner)} is no one owner. Give the name of the one to erase.")
    return name


async def _see_through(root: Root, owner: str, purge_id: str, patience: float, *, abandon: bool) -> None:
    waited = unattended_for = 0.0
    while (obstacle := await root.eraser.go_on(owner, purge_id) or await root.eraser.scrub()) is not None:
        hopeless = unattended_for >= TIME_TO_ANSWER
        if hopeless and abandon and obstacle.places is not None:
            await root.writer.write(partial(purge_orders.abandon, gone=obstacle.places))
        elif hopeless or waited >= patience:
            raise Conflict(
                f"The purge of {shown(owner)} is not finished, because {obstacle.text}. "
                "It goes on by itself. Ask again to learn when it is done."
            )
        await anyio.sleep(pause := min(BETWEEN_LOOKS + waited / 10, 1.0))
        waited, unattended_for = waited + pause, unattended_for + pause if obstacle.unattended else 0.0


def _receipt(work: UnitOfWork, purge_id: str) -> Purged:
    if (note := work.notes.get(notes.RECEIPT, purge_id)) is None:
        raise Conflict("The record of this purge was lost, so it may not be finished. Ask again.")
    return Purged(**note.value.counts, shared_sessions=tuple(note.value.shared_sessions))
