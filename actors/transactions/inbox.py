"""Reading, claiming, acknowledging and restoring entries. With `owner`, only those that its handle may see."""

from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from ...kernel.errors import Conflict, NotFound, shown
from ...kernel.model.snapshots import Entry, EntryKind
from ...kernel.state.entries import (
    ACKED,
    ACKED_KINDS,
    acked_row,
    body_of,
    claimant,
    claimed,
    entry_of,
    restored_row,
)
from ...kernel.state.rows import EntryRow
from . import purge_orders
from .work import UnitOfWork

OWNERS_KINDS = (EntryKind.TASK, EntryKind.AMBIENT, EntryKind.REPORT)  # alerts are the operator's

_PAGE = 1000


class Clearing(NamedTuple):
    id: str
    kinds: Sequence[str]
    owner: str | None
    before: int


class Paged(NamedTuple):
    changed: int
    after: str | None  # where the next page starts


def _visible(work: UnitOfWork, entry_id: str, owner: str | None, prefix: str = "") -> EntryRow | None:
    if not (entry_id.isascii() and entry_id.isprintable()) or entry_id.startswith(ACKED):
        return None
    row = work.tx.entry(prefix + entry_id)
    if row is None or owner is None:
        return row
    return row if row.owner == owner and row.kind.removeprefix(prefix) in OWNERS_KINDS else None


def even_if_acked(work: UnitOfWork, entry_id: str) -> EntryRow | None:
    """For noting who has had an entry, which must hold if it is restored."""
    return work.tx.entry(entry_id) or work.tx.entry(ACKED + entry_id)


def find(work: UnitOfWork, entry_id: str, owner: str | None = None) -> EntryRow:
    if (row := _visible(work, entry_id, owner)) is None:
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


def acknowledge(
    work: UnitOfWork, entry_ids: Sequence[str], owner: str | None = None, undoable: bool | None = None
) -> None:
    """By default an entry that has been claimed is a worker's, and nothing of it is kept."""
    for row in [find(work, entry_id, owner) for entry_id in dict.fromkeys(entry_ids)]:
        work.changes.drop_inbox.append(row.id)
        if undoable or (undoable is None and claimant(row) is None):
            work.changes.inbox.append(acked_row(row, work.now))


def clear(work: UnitOfWork, clearing: Clearing, after: str) -> Paged:
    rows = work.tx.entries(clearing.kinds, owner=clearing.owner, after=after, limit=_PAGE)
    old = [row for row in rows if row.at < clearing.before]
    work.changes.drop_inbox += [row.id for row in old]
    work.changes.inbox += [acked_row(row, work.now, clearing.id) for row in old]
    return _paged(len(old), rows)


def restore(work: UnitOfWork, entry_ids: Sequence[str], owner: str | None = None) -> int:
    rows = (_visible(work, entry_id, owner, ACKED) for entry_id in dict.fromkeys(entry_ids))
    return _restore(work, list(filter(None, rows)))


def restore_cleared(work: UnitOfWork, clearing_id: str, after: str) -> Paged:
    rows = work.tx.entries(ACKED_KINDS, after=after, limit=_PAGE)
    return _paged(_restore(work, [row for row in rows if body_of(row).cleared_by == clearing_id]), rows)


def _paged(changed: int, read: Sequence[EntryRow]) -> Paged:
    return Paged(changed, read[-1].id if len(read) == _PAGE else None)


def _restore(work: UnitOfWork, rows: Sequence[EntryRow]) -> int:
    """An alert that has no owner may name one, so it must not come back behind a purge that has passed it."""
    back = [restored_row(row, work.now) for row in rows if row.ready_at > work.now]
    if purge_orders.unfinished(work):
        back = [row for row in back if row.owner or row.kind != EntryKind.ALERT]
    work.changes.drop_inbox += [ACKED + row.id for row in back]
    work.changes.inbox += back
    work.posted = True
    return len(back)
