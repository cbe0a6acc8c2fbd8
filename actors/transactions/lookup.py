"""Finding the series that an id or a name means."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...kernel.checks import label
from ...kernel.errors import Conflict, NotFound, shown, suggestion
from ...kernel.ports import Filter
from ...kernel.rules import trust
from ...kernel.rules.trust import HOST, Author
from ...kernel.state.rows import SeriesRow
from ...kernel.state.series import ARCHIVED, DESTROYED, NAMED, VISIBLE, SeriesState
from . import damage
from .work import UnitOfWork

_OWNERS_NAMED = 5


class Reference(NamedTuple):
    """A series as a caller names it."""

    text: str  # its id or its name
    owner: str | None = None  # no other owner's series is found
    author: Author = HOST


def look_up(work: UnitOfWork, reference: Reference) -> SeriesRow:
    """A name without an owner means a series that has none, or one that the host made. It never means an agent's.

    Inside a run it means, before those, one of the run's owner. An archived series is found only for want of another.
    """
    text, owner = label("series", reference.text) or "", reference.owner
    if row := _by_id(work, text, owner):
        return row
    for rows in _by_name(work, text, reference):
        if len(rows) > 1:
            raise Conflict(
                f"Several owners have a series named {shown(text)}: {_owners(rows)}. Name the owner."
            )
        if rows:
            return rows[0]
    if owner is None and (others := work.tx.find(Filter(name=text, statuses=NAMED), 0, _OWNERS_NAMED + 1)):
        raise NotFound(
            f"The host has no series named {shown(text)}. These owners have one: {_owners(others)}. "
            "Name the owner, or use the id."
        )
    names = [row.name for row in work.tx.find(Filter(owner=owner, statuses=VISIBLE), 0, 200)]
    hint = suggestion(text, names) or " List the series to see them."
    raise NotFound(f"No series has the id or name {shown(text)}.{hint}")


def look_up_run(work: UnitOfWork, reference: Reference) -> tuple[SeriesRow, int | None]:
    """For a run's key, its series and its number. Anything else is taken for a series."""
    key = re.fullmatch("(.+):([0-9]{1,18})", label("run", reference.text) or "")
    if key and (row := _by_id(work, key[1], reference.owner)):
        return row, int(key[2])
    return look_up(work, reference), None


def _by_id(work: UnitOfWork, series_id: str, owner: str | None) -> SeriesRow | None:
    rows = work.tx.by_id([series_id])
    return next((row for row in rows if owner in (None, row.owner) and row.status != DESTROYED), None)


def _by_name(work: UnitOfWork, name: str, reference: Reference) -> Iterator[Sequence[SeriesRow]]:
    """The series that a name may mean, best first."""
    tx = work.tx

    def archived(owner: str | None = None) -> Sequence[SeriesRow]:
        where = Filter(name=name, owner=owner, by_host=owner is None, statuses=[ARCHIVED])
        return tx.find(where, 0, 1, newest_first=True)

    parent = reference.author.parent
    owners = (
        [reference.owner] if reference.owner else map(trust.owner_below, tx.by_id([parent] if parent else []))
    )
    for owner in owners:
        yield tx.by_name([(name, owner)])
        yield archived(owner)
    if reference.owner is None:
        yield tx.by_name([(name, "")])
        yield tx.find(Filter(name=name, by_host=True, statuses=NAMED), 0, _OWNERS_NAMED + 1)
        yield archived("")
        yield archived()


def _owners(rows: Sequence[SeriesRow]) -> str:
    return ", ".join(shown(row.owner) for row in rows[:_OWNERS_NAMED]) + " and more" * (
        len(rows) > _OWNERS_NAMED
    )


def readable(work: UnitOfWork, row: SeriesRow) -> SeriesState:
    if (series := work.checked(row)) is None:
        problem = damage.problem_with(work, row)
        raise Conflict(f"Series {row.id} is broken: {problem}. Give it a whole new schedule, or destroy it.")
    return series


def parent_of(work: UnitOfWork, author: Author) -> SeriesRow | None:
    """The series of the run that `author` speaks from."""
    if author.parent is None:
        return None
    for row in work.tx.by_id([author.parent]):
        return row
    raise NotFound(
        f"This run belongs to series {author.parent}, which is not in this store, so it cannot add schedules."
    )
