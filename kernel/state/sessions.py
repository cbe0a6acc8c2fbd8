"""The record of whose each session is.

A session is an owner's once that owner has had a series or a turn in it. Each such pair is two notes, one found by its
session and one by its owner, so recording it reads nothing however many owners share a session.
"""

from attrs import evolve

from .notes import IN_SESSION, SESSION_OF, NoteKind

# In the place of an owner.
HOST = ""  # a series that has none
ERASED = " "  # one that has been purged. No name is blank.

_END = "\t"  # no name holds one


def owners_in(session: str) -> NoteKind[None]:
    """The notes whose subjects are the owners in a session."""
    return evolve(IN_SESSION, prefix=IN_SESSION.prefix + session + _END)


def sessions_of(owner: str) -> NoteKind[None]:
    """The notes whose subjects are an owner's sessions."""
    return evolve(SESSION_OF, prefix=SESSION_OF.prefix + owner + _END)


def pair_notes(owner: str, session: str) -> list[tuple[NoteKind[None], str]]:
    """The kind and subject of each note that says that `owner` is in `session`."""
    if not session:
        return []
    by_session = (owners_in(session), owner)
    return [by_session] if owner == HOST else [by_session, (sessions_of(owner), session)]
