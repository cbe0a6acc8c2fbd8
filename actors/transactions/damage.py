"""Setting aside a series that cannot be read, and freeing what it held."""

from collections import Counter
from collections.abc import Sequence

from ...kernel.model.budget import Usage
from ...kernel.model.snapshots import EntryKind
from ...kernel.rules import listening
from ...kernel.rules.telling import trouble_topic
from ...kernel.state import notes, waits
from ...kernel.state.accounts import SERIES, STORE, shared_scopes
from ...kernel.state.damage import check_series, damage_in, parents_left_in, set_aside_rows
from ...kernel.state.entries import Notice
from ...kernel.state.notes import SetAside
from ...kernel.state.rows import DAMAGE, SeriesRow
from ...kernel.state.series import BROKEN, DESTROYED, PAUSED, SeriesState
from ...kernel.state.signals import link_name, listener_in
from .work import UnitOfWork

_ALL = 10**9


def problem_with(work: UnitOfWork, row: SeriesRow) -> str:
    """Why a series cannot be used."""
    note = work.notes.get(notes.BROKEN, row.id) if row.status == BROKEN else None
    return note.value.problem if note else damage_in(row) or "its record could not be read"


def own_status(work: UnitOfWork, row: SeriesRow) -> str:
    if row.status != BROKEN:
        return row.status
    note = work.notes.get(notes.BROKEN, row.id)
    return note.value.status if note else PAUSED


def set_aside(work: UnitOfWork, row: SeriesRow, problem: str | None = None) -> None:
    """Takes a series out of its queue, keeps its rows as they are, and says so.

    A `problem` is given by a store that found one outside the series' rows, and it is then for that store to bring the
    series back.
    """
    if row.status == DESTROYED:
        return discard(work, row)
    aside = SetAside(own_status(work, row), problem or problem_with(work, row), by_store=problem is not None)
    work.withdraw(row.n, row.owner, row, BROKEN)
    schedule, state = set_aside_rows(row)
    work.changes.schedules.append(schedule)
    work.changes.states.append(state)
    work.notes.put(notes.BROKEN, row.id, aside)
    if row.status != BROKEN:
        text = f"Series {row.id} is set aside, because {aside.problem}. Correct it, declare it again, or destroy it."
        work.post(Notice(EntryKind.ALERT, text, "broken", topic=trouble_topic(row.id)), series_id=row.id)
    work.unreadable = True
    work.flush()
    free_reservations(work, row)


def discard(work: UnitOfWork, row: SeriesRow) -> None:
    """Deletes a series without reading it."""
    unlist(work, row)
    work.drop(row.n, row.owner, row)
    tell_followers(work, row)
    work.alerts.close(trouble_topic(row.id))
    work.notes.drop(notes.TERMS, row.id)
    if row.status == BROKEN:
        work.notes.drop(notes.BROKEN, row.id)
    free_reservations(work, row)


def unlist(work: UnitOfWork, row: SeriesRow) -> None:
    """Drops the notes by which signals find a series. If it cannot be read, they have to be searched for."""
    try:
        work.signals.unlist((work.series.get(row.n) or check_series(row)).listed)
    except DAMAGE:
        subjects = (note.subject for note in work.notes.each(notes.LISTENER))
        work.signals.unlist([each for each in subjects if listener_in(each) == row.id])


def tell_followers(work: UnitOfWork, row: SeriesRow) -> None:
    """For a series that is being deleted."""
    if work.tx.notes_under(notes.LISTENER.prefix + link_name(row.id), limit=1):
        work.signals.add_end(row.id, listening.DESTROYED)


def free_reservations(work: UnitOfWork, row: SeriesRow) -> None:
    """For a series whose run, if `row` shows one, was lost without being settled."""
    if row.node:
        recount(work, [*shared_scopes(parents_left_in(row), row.mission, row.owner), SERIES + row.id, STORE])


def running(work: UnitOfWork) -> list[SeriesState]:
    """Every series that has a run in progress, on any node."""
    leased = (work.adopt(row) for node in work.tx.leases() for row in work.tx.leased(node, _ALL))
    return [series for series in leased if series and series.running()]


def recount(work: UnitOfWork, scopes: Sequence[str]) -> None:
    """Sets what is reserved in these shared accounts to what the runs in progress hold, and counts each lane's."""
    if not scopes:
        return
    work.flush()
    held = {scope: Usage() for scope in scopes}
    alive = running(work)
    _recount_lanes(work, alive)
    for series in alive:
        if series.lease is not None and series.lease.reserved is not None:
            own = [SERIES + series.id] if series.ledger is None else []
            for scope in held.keys() & {*own, *(series.lease.scopes or ()), STORE}:
                held[scope].add(series.lease.reserved)
    work.accounts.fetch(held)
    for scope, amount in held.items():
        if (ledger := work.accounts.get(scope).ledger).reserved != amount:
            ledger.reserved = amount
            work.queues.open(waits.RESERVED + scope)
            work.queues.open(scope)  # an owner's queue has the name of its account


def _recount_lanes(work: UnitOfWork, alive: Sequence[SeriesState]) -> None:
    counts = Counter(each.lease.lane for each in alive if each.lease and each.lease.lane is not None)
    for queue in {*counts, *work.lanes.all()}:
        lane = work.lanes.get(queue)
        work.needs_tick |= lane.running > counts[queue]
        lane.running = counts[queue]
        if lane.outage is not None and all(each.n != lane.outage.probe for each in alive):
            lane.outage.probe = None
