"""Recording whose each session is, and reading that record. See `kernel.state.sessions`."""

from ...kernel.state.sessions import HOST, owners_in, pair_notes, sessions_of
from .work import UnitOfWork


def record(work: UnitOfWork, owner: str, session: str) -> None:
    """Notes that `owner`, or the host if that is empty, is in `session`."""
    for kind, subject in pair_notes(owner, session):
        work.notes.put(kind, subject, None)


def is_in(work: UnitOfWork, session: str, owner: str) -> bool:
    return work.notes.exists(owners_in(session), owner)


def is_shared(work: UnitOfWork, session: str, owner: str) -> bool:
    """Whether anyone but `owner` has been in it: another owner, or a series that has none."""
    prefix = owners_in(session).prefix
    return any(row.key != prefix + owner for row in work.tx.notes_under(prefix, limit=2))


def of_owner(work: UnitOfWork, owner: str) -> list[str]:
    """Shared ones too. Spawned sessions and those of missions are not on record."""
    return [note.subject for note in work.notes.each(sessions_of(owner))]


def drop_owner(work: UnitOfWork, owner: str) -> None:
    """A shared session still holds what this owner said there, so it stays marked as shared."""
    for session in of_owner(work, owner):
        if is_shared(work, session, owner):
            record(work, HOST, session)
        for kind, subject in pair_notes(owner, session):
            work.notes.drop(kind, subject)
