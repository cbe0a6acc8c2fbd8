"""Claiming and acknowledging inbox entries."""

from collections.abc import Sequence
from operator import attrgetter

from ...kernel.errors import Conflict, NotFound, shown
from ...kernel.model.snapshots import Entry, EntryKind
from ...kernel.state.entries import claimant, claimed, entry_of
from ...kernel.state.rows import EntryRow
from .work import UnitOfWork


def find(work: UnitOfWork, entry_id: str) -> EntryRow:
    row = work.tx.entry(entry_id) if entry_id.isascii() and entry_id.isprintable() else None
    if row is None:
        raise NotFound(f"No inbox entry has the id {shown(entry_id)}. It may have been acknowledged already.")
    return row


def _put(work: UnitOfWork, row: EntryRow, ready_at: int, by: str | None) -> Entry:
    work.changes.inbox.append(row := claimed(row, by, ready_at))
    return entry_of(row)


def claim(work: UnitOfWork, kinds: Sequence[EntryKind], by: str, lease: int, limit: int) -> list[Entry]:
    rows = [
        row for kind in kinds for row in work.tx.ready_entries(kind.value, limit) if row.ready_at <= work.now
    ]
    return [_put(work, row, work.now + lease, by) for row in sorted(rows, key=attrgetter("id"))[:limit]]


def claim_one(work: UnitOfWork, entry_id: str, by: str, lease: int) -> Entry:
    row = find(work, entry_id)
    if row.ready_at > work.now and (holder := claimant(row)) not in (None, by):
        raise Conflict(f"{entry_id} is claimed by {shown(holder)}. It comes back if that claim lapses.")
    return _put(work, row, work.now + lease, by)


def release(work: UnitOfWork, entry_id: str, delay: int) -> Entry:
    work.posted = True
    return _put(work, find(work, entry_id), work.now + delay, None)


def acknowledge(work: UnitOfWork, entry_ids: Sequence[str]) -> None:
    work.changes.drop_inbox += [find(work, entry_id).id for entry_id in entry_ids]
