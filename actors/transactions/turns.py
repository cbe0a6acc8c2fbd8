"""A host's own turn in a session."""

from collections.abc import Sequence
from operator import attrgetter

from ...kernel.model.snapshots import Entry, EntryKind
from ...kernel.state import notes, waits
from ...kernel.state.entries import SENT, body_of, entry_of, with_body
from ...kernel.state.rows import EntryRow
from ...kernel.time.units import SECOND
from .work import UnitOfWork

LASTS = 30 * SECOND  # unless it is renewed
MOST_REPORTS = 50
MOST_SENT = 1000


def reports_for(work: UnitOfWork, session: str) -> list[Entry]:
    """Oldest first: those that wait in the inbox, and those that receivers have had and the session has not."""
    rows = [
        *work.tx.entries([EntryKind.REPORT.value], session=session, limit=MOST_REPORTS),
        *_sent(work, session),
    ]
    return sorted(map(entry_of, rows), key=attrgetter("id"))


def _sent(work: UnitOfWork, session: str) -> Sequence[EntryRow]:
    return work.tx.entries([SENT], session=session, limit=MOST_SENT)


def take(work: UnitOfWork, session: str, holder: str) -> list[Entry] | None:
    """Takes or renews a host's turn. Returns the reports that wait, or None if the session is busy.

    The turn is noted even while a wake runs, so that the host goes next however many wakes queue.
    """
    note = work.notes.get(notes.HOST_TURN, session)
    if note and note.value != holder and note.at > work.now:
        return None
    if not note or note.value != holder or not 0 <= work.now + LASTS - note.at < LASTS // 6:
        work.notes.put(notes.HOST_TURN, session, holder, work.now + LASTS)
    return None if work.tx.turns([session], running=True) else reports_for(work, session)


def give_back(work: UnitOfWork, session: str, holder: str, placed: Sequence[str]) -> None:
    """`placed` are the reports that the turn has used."""
    if (note := work.notes.get(notes.HOST_TURN, session)) and note.value == holder:
        work.notes.drop(notes.HOST_TURN, session)
        work.queues.open(waits.SESSION + session)
    used = set(placed)
    work.changes.drop_inbox += [
        row.id for row in (_sent(work, session) if used else ()) if body_of(row).id in used
    ]
    for row in filter(None, map(work.tx.entry, placed)):
        if (body := body_of(row)).to:  # its receivers are still to have it
            body.joined = session
            work.changes.inbox.append(with_body(row._replace(session=""), body))
        else:
            work.changes.drop_inbox.append(row.id)
