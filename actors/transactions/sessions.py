"""Recording whose each session is, and reading that record. See `kernel.state.sessions`."""

from itertools import islice

from ...kernel.state.sessions import ERASED, HOST, owners_in, pair_notes, sessions_of
from .work import UnitOfWork


def record(work: UnitOfWork, owner: str, session: str) -> None:
    """Notes that `owner`, or the host if that is empty, is in `session`."""
    for kind, subject in pair_notes(owner, session):
        work.notes.put(kind, subject, None)


def is_in(work: UnitOfWork, session: str, owner: str) -> bool:
    return work.notes.exists(owners_in(session), owner)


def is_shared(work: UnitOfWork, session: str, owner: str, *, counting_erased: bool = True) -> bool:
    """Whether anyone but `owner` has been in it: another owner, or a series that has none.

    A series with no owner acts for the owner that its session is named after, so that owner does not share with it.
    """
    ignored = {owner, HOST if session == owner else owner, owner if counting_erased else ERASED}
    prefix = owners_in(session).prefix
    rows = work.tx.notes_under(prefix, limit=len(ignored) + 1)
    return any(row.key.removeprefix(prefix) not in ignored for row in rows)


def of_owner(work: UnitOfWork, owner: str, limit: int | None = None) -> list[str]:
    """Shared ones too. Spawned sessions and those of missions are not on record."""
    return [note.subject for note in islice(work.notes.each(sessions_of(owner)), limit)]


def drop_owner(work: UnitOfWork, owner: str, limit: int | None = None) -> int:
    """Takes an owner off the record of up to `limit` sessions, and says how many.

    A shared session still holds what this owner said there, so it stays marked as shared.
    """
    found = of_owner(work, owner, limit)
    for session in found:
        if is_shared(work, session, owner, counting_erased=False):
            work.notes.put(owners_in(session), ERASED, None)
        else:
            for mark in (ERASED, HOST):
                work.notes.drop(owners_in(session), mark)
        for kind, subject in pair_notes(owner, session):
            work.notes.drop(kind, subject)
    return len(found)
