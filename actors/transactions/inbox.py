"""Reading, claiming and acknowledging inbox entries. With `owner`, as that owner's handle: only what it may see."""

from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter

from ...kernel.errors import Conflict, NotFound, shown
from ...kernel.model.snapshots import Entry, EntryKind
from ...kernel.state.entries import claimant, claimed, entry_of
from ...kernel.state.rows import EntryRow
from .work import UnitOfWork

OWNERS_KINDS = (EntryKind.TASK, EntryKind.AMBIENT, EntryKind.REPORT)  # alerts are the operator's

_PAGE = 1000


def find(work: UnitOfWork, entry_id: str, owner: str | None = None) -> EntryRow:
    row = work.tx.entry(entry_id) if entry_id.isascii() and entry_id.isprintable() else None
    if row is None or (owner is not None and (row.owner != owner or row.kind not in OWNERS_KINDS)):
        raise NotFound(f"No inbox entry has the id {shown(entry_id)}. It may have been acknowledged already.")
    return row


def _put(work: UnitOfWork, row: EntryRow, ready_at: int, by: str | None) -> Entry:
    work.changes.inbox.append(row := claimed(row, by, ready_at))
    return entry_of(row)


def claim(
    work: UnitOfWork, kinds: Sequence[EntryKind], by: str, lease: int, limit: int, owner: str | None = None
) -> list[Entry]:
    rows = (row for kind in kinds for row in islice(_free(work, kind, limit, owner), limit))
    return [_put(work, row, work.now + lease, by) for row in sorted(rows, key=attrgetter("id"))[:limit]]


def _free(work: UnitOfWork, kind: EntryKind, limit: int, owner: str | None) -> Iterator[EntryRow]:
    rows = work.tx.ready_entries(kind.value, limit) if owner is None else _of_owner(work, kind, owner)
    return (row for row in rows if row.ready_at <= work.now)


def _of_owner(work: UnitOfWork, kind: EntryKind, owner: str) -> Iterator[EntryRow]:
    after = None
    while rows := work.tx.entries([kind.value], owner=owner, after=after, limit=_PAGE):
        yield from rows
        after = rows[-1].id


def claim_one(work: UnitOfWork, entry_id: str, by: str, lease: int, owner: str | None = None) -> Entry:
    row = find(work, entry_id, owner)
    if row.ready_at > work.now and (holder := claimant(row)) not in (None, by):
        raise Conflict(f"{entry_id} is claimed by {shown(holder)}. It comes back if that claim lapses.")
    return _put(work, row, work.now + lease, by)


def release(work: UnitOfWork, entry_id: str, delay: int, owner: str | None = None) -> Entry:
    work.posted = True
    return _put(work, find(work, entry_id, owner), work.now + delay, None)


def acknowledge(work: UnitOfWork, entry_ids: Sequence[str], owner: str | None = None) -> None:
    work.changes.drop_inbox += [find(work, entry_id, owner).id for entry_id in entry_ids]
