"""Applying routines by difference. A series and the record of what was applied to it change in one transaction."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from attrs import evolve, frozen

from ...kernel import codec
from ...kernel.model.schedule import Schedule
from ...kernel.ports import Filter
from ...kernel.rules import chains, routines, starts, trust
from ...kernel.rules.routines import AppliedRoutine, Change, Identity
from ...kernel.rules.trust import Author
from ...kernel.state import notes
from ...kernel.state.notes import LastApplied, NoteKind
from ...kernel.state.rows import SeriesRow
from ...kernel.state.series import ACTIVE, ARCHIVED, DESTROYED, NAMED, PAUSED
from ...kernel.state.spec import Definition, definition_of
from . import commands, declare
from .lookup import parent_of, readable
from .queries import show, show_row
from .work import UnitOfWork


class Routine(NamedTuple):
    schedule: Schedule
    definition: Definition
    digest: str


@frozen
class Request:
    source: str  # empty if it has none
    author: Author
    force: bool
    agent: str | None  # the owner that an agent applies it for
    routines: Mapping[Identity, Routine]
    former: frozenset[str] = frozenset()  # what the source was called before it moved


class Plan(NamedTuple):
    request: Request
    steps: list[Identity]  # the routines that were taken out, then those that are there
    changed: list[Schedule]


class _Stored(NamedTuple):
    """What the store has of one routine."""

    last: LastApplied | None
    row: SeriesRow | None  # its series, in whatever status


def plan(
    work: UnitOfWork,
    schedules: Sequence[Schedule],
    source: str,
    author: Author,
    *,
    force: bool,
    is_gone: Callable[[str], bool],
) -> Plan:
    """It only reads. Each step is decided again when it is taken, since another node may be applying too."""
    parent = (row := parent_of(work, author)) and readable(work, row)
    given = {}
    for schedule in map(schedules.__getitem__, chains.in_order(schedules)):
        definition = definition_of(trust.inherit(schedule, parent) if parent else schedule)
        identity = Identity(definition.name, definition.owner, not author.is_host)
        given[identity] = Routine(schedule, definition, routines.digest(definition))
    agent = None if author.is_host else trust.owner_below(parent) if parent else ""
    request = Request(source, author, force, agent, given)
    records = _records(work, list(given))
    changed = [each.schedule for key, each in given.items() if _is_new_text(request, key, records[key])]
    if not source:
        return Plan(request, list(given), changed)
    listed, former = _listed(work, request, source), set()
    for other, shared in Counter(
        last.source for last in records.values() if last and not last.removed
    ).items():
        if other not in ("", source) and is_gone(other):
            theirs = _listed(work, request, other)
            had = sum(not last.removed for last in _records(work, theirs).values() if last)
            if routines.has_moved(shared, had):
                listed += theirs
                former.add(other)
    # In this order, an apply that is cut short leaves the next one what it needs to see that the source has moved.
    steps = [*(each for each in dict.fromkeys(listed) if each not in given), *given]
    return Plan(evolve(request, former=frozenset(former)), steps, changed)


def rehearse(work: UnitOfWork, request: Request, steps: Sequence[Identity]) -> None:
    """Raises what `apply` would, inside a read transaction."""
    found = _read(work, request, [each for each in steps if each in request.routines])
    due = [
        request.routines[key].schedule for key, stored in found.items() if _is_due(work, request, key, stored)
    ]
    declare.declare(work, due, request.author, rehearse=True)


def apply(work: UnitOfWork, request: Request, steps: Sequence[Identity]) -> list[AppliedRoutine]:
    found = _read(work, request, steps)
    taken_out = [
        _take_out(work, request, key, found.pop(key)) for key in steps if key not in request.routines
    ]
    changes = _declare(work, request, found)
    present = [_conclude(work, request, key, stored, changes.get(key)) for key, stored in found.items()]
    return [*filter(None, taken_out), *present]


# What the store has


def _records(work: UnitOfWork, wanted: Sequence[Identity]) -> dict[Identity, LastApplied | None]:
    subjects = {each: each.subject() for each in wanted}
    work.notes.fetch(notes.ROUTINE, subjects.values())
    found = {each: work.notes.get(notes.ROUTINE, subject) for each, subject in subjects.items()}
    return {each: note.value if note else None for each, note in found.items()}


def _listing(request: Request, source: str) -> NoteKind[None]:
    return evolve(notes.IN_SOURCE, prefix=notes.IN_SOURCE.prefix + routines.source_key(source, request.agent))


def _listed(work: UnitOfWork, request: Request, source: str) -> list[Identity]:
    return [Identity(*codec.loads(note.subject)) for note in work.notes.each(_listing(request, source))]


def _read(work: UnitOfWork, request: Request, steps: Sequence[Identity]) -> dict[Identity, _Stored]:
    """A routine's series is the one that has its name, or else the one that it was last applied to."""
    records, holders = _records(work, steps), _holders(work, steps)
    wanted = [last.series for key, last in records.items() if last and key not in holders]
    by_id = {row.id: row for row in work.tx.by_id(wanted) if row.status != DESTROYED}
    renamed = {row.id: Identity(row.name, row.owner, not request.author.is_host) for row in by_id.values()}
    others = _records(work, list(renamed.values()))
    any_cancelled = bool(work.tally().get(ARCHIVED))
    found = {}
    for key, last in records.items():
        row = holders.get(key)
        if row is None and last is not None:
            row = by_id.get(last.series)
            if row and (now := renamed[row.id]) != key and (now in request.routines or others[now]):
                row = None  # it has been given the name of another routine, and belongs to that one
        elif row is None and any_cancelled:
            row = _cancelled_twin(work, request, key)
        found[key] = _Stored(last, row)
    return found


def _holders(work: UnitOfWork, wanted: Sequence[Identity]) -> dict[Identity, SeriesRow]:
    names = {(each.name, each.owner): each for each in wanted}
    return {names[row.name, row.owner]: row for row in work.tx.by_name(list(names))}


def _cancelled_twin(work: UnitOfWork, request: Request, key: Identity) -> SeriesRow | None:
    """A cancelled series that is just what a routine says, which is all that is known of one with no record."""
    if (routine := request.routines.get(key)) is not None:
        where = Filter(name=key.name, owner=key.owner, statuses=[ARCHIVED])
        for row in work.tx.find(where, 0, 1, newest_first=True):
            if _matches(work, row, routine):
                return row
    return None


def _matches(work: UnitOfWork, row: SeriesRow, routine: Routine) -> bool:
    series = work.checked(row)
    if series is None:
        return False
    stored = series.definition()
    return routines.digest(stored) == routines.digest(starts.pinned(routine.definition, stored, work.now))


def _is_new_text(request: Request, key: Identity, last: LastApplied | None) -> bool:
    return request.force or last is None or last.digest != request.routines[key].digest


def _is_due(work: UnitOfWork, request: Request, key: Identity, stored: _Stored) -> bool:
    """Whether the routine is to be declared. A series that cannot be read is, since that repairs it."""
    last, row = stored
    if last is None and row is not None and row.status == ARCHIVED:
        return request.force
    return _is_new_text(request, key, last) or bool(row and row.status in NAMED and not work.checked(row))


# What changes


def _take_out(work: UnitOfWork, request: Request, key: Identity, stored: _Stored) -> AppliedRoutine | None:
    last, row = stored
    if last is None or last.source not in (request.source, *request.former):  # another source has it now
        work.notes.drop(_listing(request, request.source), key.subject())
        return None
    if row is None or row.id != last.series:
        _remember(work, request, key, last, None)
        return None
    if (series := work.checked(row)) is None:  # the next apply tries again
        return None
    _remember(work, request, key, last, last._replace(source=request.source, removed=True))
    if last.removed or series.status != ACTIVE or (key.by_agent and not series.lineage):
        return None
    commands.pause(work, series, request.author)
    series.paused_by_file = True
    return AppliedRoutine(key.name, key.owner or None, Change.PAUSED, show(work, series))


def _declare(work: UnitOfWork, request: Request, found: dict[Identity, _Stored]) -> dict[Identity, Change]:
    """Declares the routines that are due, and puts their series in `found`."""
    due = {key: stored.row for key, stored in found.items() if _is_due(work, request, key, stored)}
    same = {key for key, row in due.items() if row and _matches(work, row, request.routines[key])}
    for key, row in due.items():
        if row and row.name != key.name and row.status in NAMED and request.author.is_host:
            declare.redefine(work, readable(work, row), request.routines[key].definition)  # it was renamed
    work.flush()
    declare.declare(work, [request.routines[key].schedule for key in due], request.author)
    work.flush()
    changes = {}
    for key, row in _holders(work, list(due)).items():
        is_new = (before := due[key]) is None or before.id != row.id
        changes[key] = Change.ADDED if is_new else Change.UNCHANGED if key in same else Change.UPDATED
        found[key] = found[key]._replace(row=row)
    return changes


def _conclude(
    work: UnitOfWork, request: Request, key: Identity, stored: _Stored, change: Change | None
) -> AppliedRoutine:
    """Resumes a routine that was put back, and records that it has been applied."""
    (last, row), routine = stored, request.routines[key]
    if change is None:
        as_written = row is not None and row.status in NAMED and _matches(work, row, routine)
        change = Change.UNCHANGED if as_written else Change.KEPT
    if last and last.removed and row and (series := work.checked(row)):
        if series.status == PAUSED and series.paused_by_file:
            commands.resume(work, series, request.author)
            change = Change.RESUMED
    # A series that an operator made under the name of a cancelled routine stays the operator's.
    series_id = last.series if last and change is Change.KEPT else row.id if row else ""
    source = routines.source_after(request.source, last)
    _remember(work, request, key, last, LastApplied(source, routine.digest, series_id))
    taken = last and not last.removed and last.source not in ("", source, *request.former)
    return AppliedRoutine(
        key.name,
        key.owner or None,
        change,
        row and show_row(work, row),
        last.source if last and taken else None,
    )


def _remember(
    work: UnitOfWork, request: Request, key: Identity, old: LastApplied | None, new: LastApplied | None
) -> None:
    if new == old:
        return
    subject = key.subject()
    if old is not None and old.source:
        work.notes.drop(_listing(request, old.source), subject)
    if new is None:
        return work.notes.drop(notes.ROUTINE, subject)
    work.notes.put(notes.ROUTINE, subject, new)
    if new.source:
        work.notes.put(_listing(request, new.source), subject, None)
