"""Claiming and acknowledging inbox entries, and a host's own turns in a session."""

from collections.abc import Sequence

from ...kernel import codec
from ...kernel.errors import Conflict, NotFound, shown
from ...kernel.ports import Row
from ...kernel.showing import entry_body, entry_of
from ...kernel.times import HOUR, SECOND
from ...kernel.values import Entry, EntryKind
from .books import Books
from .claiming import HOLD

SENDING = "sending:"  # note of the entries that a node's courier has out
HOLD_FOR = 30 * SECOND


def find(books: Books, entry_id: str) -> Row:
    books.tx.lock()
    row = books.tx.entry(entry_id) if entry_id.isascii() and entry_id.isprintable() else None
    if row is None:
        raise NotFound(f"No inbox entry has the id {shown(entry_id)}. It may have been acknowledged already.")
    return row


def _put(books: Books, row: Row, ready_at: int, claimed_by: str | None) -> Entry:
    body = entry_body(row)
    body.update(claimed_by=claimed_by, attempts=body.get("attempts", 0) + (claimed_by is not None))
    books.changes.inbox.append(row := (*row[:6], ready_at, codec.dumps(body)))
    return entry_of(row)


def claim(books: Books, kinds: Sequence[EntryKind], by: str, lease: int, limit: int) -> list[Entry]:
    books.tx.lock()
    rows = [row for kind in kinds for row in books.tx.ready_entries(kind.value, limit) if row[6] <= books.now]
    return [_put(books, row, books.now + lease, by) for row in sorted(rows, key=lambda row: row[0])[:limit]]


def claim_one(books: Books, entry_id: str, by: str, lease: int) -> Entry:
    row = find(books, entry_id)
    holder = entry_body(row).get("claimed_by")
    if row[6] > books.now and holder not in (None, by):
        raise Conflict(f"{entry_id} is claimed by {shown(holder)}. It comes back if that claim lapses.")
    return _put(books, row, books.now + lease, by)


def release(books: Books, entry_id: str, delay: int) -> Entry:
    books.posted = True
    return _put(books, find(books, entry_id), books.now + delay, None)


def acknowledge(books: Books, entry_ids: Sequence[str]) -> None:
    books.changes.drop_inbox += [find(books, entry_id)[0] for entry_id in entry_ids]


def exchange(
    books: Books, node: str, kinds: Sequence[EntryKind], done: dict[str, int | None], lease: int, limit: int
) -> tuple[list[Entry], int | None]:
    """A courier's turn: hands back what it has sent (None) or must send later, and takes more.

    Also returns how long it is until the next entry is ready.
    """
    books.tx.lock()
    for entry_id, delay in done.items():
        if delay is None:
            books.changes.drop_inbox.append(entry_id)
        elif (row := books.tx.entry(entry_id)) and entry_body(row).get("claimed_by") == node:
            _put(books, row, books.now + delay, None)
    books.flush()
    entries = claim(books, kinds, node, lease, limit)
    key = f"{SENDING}{node}:{kinds[0]}"
    if entries:
        books.put_note(key, [entry.id for entry in entries])
        return entries, 0
    if done:
        books.drop_note(key)
    return [], min(
        (row[6] - books.now for k in kinds for row in books.tx.ready_entries(k.value, 1)), default=None
    )


def return_unsent(books: Books, key: str, entry_ids: Sequence[str]) -> None:
    """Puts back at once what a dead node's courier had out."""
    books.drop_note(key)
    for row in filter(None, map(books.tx.entry, entry_ids)):
        if entry_body(row).get("claimed_by") == key.split(":")[1]:
            _put(books, row, books.now, None)
            books.posted = True


def rewind(books: Books) -> None:
    """After a large step back of the clock: no entry stays out of reach in the future."""
    kinds, after = [kind.value for kind in EntryKind], None
    while rows := books.tx.entries(kinds, after=after, limit=1000):
        after = rows[-1][0]
        for row in rows:
            latest = books.now + (HOUR if entry_body(row).get("claimed_by") else 0)
            if row[6] > latest:
                books.changes.inbox.append((*row[:5], min(row[5], books.now), latest, row[7]))
                books.posted = True


def reports_for(books: Books, session: str) -> list[Entry]:
    return [entry_of(row) for row in books.tx.entries([EntryKind.REPORT.value], session=session, limit=50)]


def hold(books: Books, session: str, holder: str) -> list[Entry] | None:
    """Takes or renews a host's turn. Returns the reports that wait, or None if the session is busy.

    The hold is placed even while a wake runs, so that the host goes next however many wakes queue.
    """
    note = books.note(HOLD + session)
    if note and note[1] != holder and note[0] > books.now:
        return None
    books.put_note(HOLD + session, holder, books.now + HOLD_FOR)
    return None if books.tx.turns([session], running=True) else reports_for(books, session)


def let_go(books: Books, session: str, holder: str, placed: Sequence[str]) -> None:
    if (note := books.note(HOLD + session)) and note[1] == holder:
        books.drop_note(HOLD + session)
    books.changes.drop_inbox += placed
    books.stirred = True
