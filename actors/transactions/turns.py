"""A host's own turn in a session."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from ...kernel.model.snapshots import Entry, EntryKind
from ...kernel.state import notes, waits
from ...kernel.state.entries import ACKED_KINDS, SENT, body_of, entry_of, with_body
from ...kernel.state.rows import EntryRow
from ...kernel.time.units import SECOND
from . import inbox, purge_orders, sessions
from .work import UnitOfWork

LASTS = 30 * SECOND  # unless it is renewed
MOST_REPORTS = 50
MOST_SENT = 1000


class Taker(NamedTuple):
    """Who takes a turn."""

    holder: str  # an id for this one turn
    owner: str | None = None  # whose session it is
    own_only: bool = False  # it gets no other owner's reports


def reports_for(work: UnitOfWork, session: str, taker: Taker) -> list[Entry]:
    """Oldest first: those that wait in the inbox, and those that receivers have had and the session has not."""
    owner = taker.owner if taker.own_only else None
    rows = [
        *work.tx.entries([EntryKind.REPORT.value], session=session, owner=owner, limit=MOST_REPORTS),
        *_sent(work, session, owner),
    ]
    return sorted(map(entry_of, rows), key=attrgetter("id"))


def _sent(work: UnitOfWork, session: str, owner: str | None = None) -> Sequence[EntryRow]:
    return work.tx.entries([SENT], session=session, owner=owner, limit=MOST_SENT)


def take(work: UnitOfWork, session: str, taker: Taker) -> list[Entry] | None:
    """Takes or renews a host's turn. Returns the reports that wait, or None if the session is busy.

    The turn is noted even while a wake runs, so that the host goes next however many wakes queue.
    """
    note, holder = work.notes.get(notes.HOST_TURN, session), taker.holder
    if note and note.value != holder and note.at > work.now:
        return None
    if taker.owner and (not note or note.value != holder):
        purge_orders.refuse(work, [taker.owner])
        sessions.record(work, taker.owner, session)
    if not note or note.value != holder or not 0 <= work.now + LASTS - note.at < LASTS // 6:
        work.notes.put(notes.HOST_TURN, session, holder, work.now + LASTS)
    return None if work.tx.turns([session], running=True) else reports_for(work, session, taker)


def give_back(work: UnitOfWork, session: str, holder: str, placed: Sequence[str]) -> None:
    """`placed` are the reports that the turn has used."""
    if (note := work.notes.get(notes.HOST_TURN, session)) and note.value == holder:
        work.notes.drop(notes.HOST_TURN, session)
        work.queues.open(waits.SESSION + session)
    used = set(placed)
    work.changes.drop_inbox += [
        row.id for row in (_sent(work, session) if used else ()) if body_of(row).id in used
    ]
    for row in filter(None, (inbox.even_if_acked(work, entry_id) for entry_id in placed)):
        # It stays while its receivers are still to have it, or it can be restored.
        if (body := body_of(row)).to or row.kind in ACKED_KINDS:
            body.joined = session
            work.changes.inbox.append(with_body(row._replace(session=""), body))
        else:
            work.changes.drop_inbox.append(row.id)
