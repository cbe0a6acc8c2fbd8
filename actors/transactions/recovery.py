"""Nodes: registering one, and closing what dead ones left running."""

from ...kernel.rules.results import Ending
from ...kernel.state import notes, waits
from ...kernel.state.notes import NodeInfo, Note
from ...kernel.state.runs import CRASHED
from . import damage, faults, settle
from .work import UnitOfWork

PAGE = 500


def renew(work: UnitOfWork, node: str, info: NodeInfo, lease: int) -> bool:
    """Says whether the lease that it replaces was still good."""
    before = work.notes.get(notes.NODE, node)
    info = info._replace(
        lanes=[name for name in info.lanes if not _stands_aside(work, waits.lane_queue(name))]
    )
    work.notes.put(notes.NODE, node, info, work.tx.store_now + lease)
    return before is not None and before.at > work.tx.store_now


def _stands_aside(work: UnitOfWork, queue: str) -> bool:
    return work.settings.lanes[queue].stand_in and work.lanes.get(queue).had_agent


def leave(work: UnitOfWork, node: str) -> None:
    work.notes.drop(notes.NODE, node)
    work.posted = True  # its receivers are free for another node to send to


def under_another_lock(work: UnitOfWork, lock_id: str) -> bool:
    """Whether a node is registered that took a tick lock other than this one. If so, it may be alive."""
    return any(note.value.lock_id not in ("", lock_id) for note in work.notes.each(notes.NODE))


def others_drain(work: UnitOfWork, me: str) -> bool:
    return any(note.value.draining and note.subject != me for note in work.notes.each(notes.NODE))


def _is_alive(work: UnitOfWork, node: Note[NodeInfo], *, shared: bool, patient: bool) -> bool:
    if shared:
        return patient or node.at > work.tx.store_now
    return work.is_alive(node.subject) if node.value.draining else patient


def recover(work: UnitOfWork, me: str, *, shared: bool, patient: bool) -> bool:
    """Closes one page of dead nodes' runs as crashed, and says whether there may be more.

    On a shared store a node is dead once its lease has lapsed, unless we are `patient` after an outage of the store.
    On a file store one that drains is dead once its own lock is free. Any other is dead if we have just taken the tick
    lock; later we are `patient`, since we may have passed that lock on.
    """
    tx, alive = work.tx, {me}
    for node in work.notes.each(notes.NODE):
        if _is_alive(work, node, shared=shared, patient=patient):
            alive.add(node.subject)
        elif node.subject != me:
            leave(work, node.subject)
    rows = [row for node in tx.leases().keys() - alive for row in tx.leased(node, PAGE)]
    for row in rows:
        if series := work.checked(row):
            ending = Ending(CRASHED, "its process died during the run", called=series.spec.calls_agent)
            faults.guarded(work, settle.close, series, ending)
        else:
            damage.set_aside(work, row)
        work.needs_tick = True
    return bool(rows)
