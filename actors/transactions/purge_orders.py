"""The record of a purge, by which any process can go on with it, and of the places that have to answer it."""

import os
from collections import Counter
from collections.abc import Collection, Iterable

from attrs import evolve

from ...kernel.errors import Conflict, shown
from ...kernel.state import notes
from ...kernel.state.notes import NoteKind, PurgedSeries, PurgeOrder
from .work import UnitOfWork

ERASED = "[erased]"  # in place of words that may have been an owner's
TOLD = ""  # in place of a place: see `notes.PLACE`


def refuse(work: UnitOfWork, owners: Iterable[str | None]) -> None:
    """Raises if one of them is being purged, since what it added now would be erased too."""
    named = set(filter(None, owners))
    work.notes.fetch(notes.PURGE, named)
    for owner in named:
        if work.notes.exists(notes.PURGE, owner):
            raise Conflict(
                f"Owner {shown(owner)} is being purged, so nothing can be added for it until that is done."
            )


def order_for(work: UnitOfWork, owner: str) -> PurgeOrder | None:
    note = work.notes.get(notes.PURGE, owner)
    return note.value if note else None


def unfinished(work: UnitOfWork) -> dict[str, str]:
    """Each purge's id, by owner."""
    return {note.subject: note.value.id for note in work.notes.each(notes.PURGE)}


def deleted_series(owner: str) -> NoteKind[PurgedSeries]:
    """The notes of an owner's series, by id."""
    return evolve(notes.PURGED_SERIES, prefix=f"{notes.PURGED_SERIES.prefix}{owner}\t")


def begin(work: UnitOfWork, owner: str) -> str:
    """The id of a new purge, or of the one that is under way."""
    if (order := order_for(work, owner)) is None:
        work.notes.put(notes.PURGE, owner, order := PurgeOrder(os.urandom(8).hex(), {}))
    return order.id


def count(work: UnitOfWork, owner: str, **erased: int) -> None:
    """Sessions that were erased before a series was found have to be erased again."""
    if any(erased.values()) and (order := order_for(work, owner)):
        counts = dict(Counter(order.counts) + Counter(erased))
        erased_by = () if erased.get("series") else order.erased_by
        work.notes.put(notes.PURGE, owner, order._replace(counts=counts, erased_by=erased_by))


def acknowledge(
    work: UnitOfWork, owner: str, seen: PurgeOrder, by: Iterable[str], shared: Iterable[str]
) -> None:
    """Notes who has erased all but the `shared` sessions, unless more series were found since the order was `seen`."""
    order = order_for(work, owner)
    if order is not None and order.counts.get("series") == seen.counts.get("series"):
        erased_by, kept = sorted({*order.erased_by, *by}), sorted({*order.shared_sessions, *shared})
        work.notes.put(notes.PURGE, owner, order._replace(erased_by=erased_by, shared_sessions=kept))


def conclude(work: UnitOfWork, owner: str) -> None:
    """What is left of the record does not name the owner."""
    order = order_for(work, owner)
    assert order is not None
    work.notes.drop(notes.PURGE, owner)
    work.notes.put(notes.RECEIPT, order.id, order._replace(erased_by=()))
    work.notes.put(notes.SCRUB, "", order.id)


def to_scrub(work: UnitOfWork) -> str | None:
    note = work.notes.get(notes.SCRUB)
    return note.value if note else None


def scrubbed(work: UnitOfWork, last: str) -> None:
    """A purge that has concluded since `last` needs a scrub of its own."""
    if to_scrub(work) == last:
        work.notes.drop(notes.SCRUB)


# Places


def places(work: UnitOfWork) -> set[str]:
    return {note.subject for note in work.notes.each(notes.PLACE)}


def add_places(work: UnitOfWork, new: Collection[str]) -> None:
    for place in new:
        work.notes.put(notes.PLACE, place, None)


def abandon(work: UnitOfWork, gone: Collection[str]) -> None:
    """No purge waits for these again, unless a process comes that has them."""
    for place in gone:
        work.notes.drop(notes.PLACE, place)
    add_places(work, [TOLD])
