"""Keeping one series' trouble from the rest.

A series that cannot be read is set aside as broken, and comes back by itself once it can. If it can be read and a rule
raises all the same, the fault is ours: the transaction is redone without that step, and the series waits a minute.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from ...kernel.errors import StoreError
from ...kernel.model.budget import Usage
from ...kernel.model.snapshots import EntryKind
from ...kernel.rules import history, status, waiting
from ...kernel.rules.results import Ending
from ...kernel.rules.telling import trouble_topic
from ...kernel.rules.waiting import Wait
from ...kernel.state import lease, notes, waits
from ...kernel.state.accounts import SERIES, STORE
from ...kernel.state.damage import damage_in
from ...kernel.state.entries import Notice
from ...kernel.state.rows import SeriesRow
from ...kernel.state.runs import CRASHED, FAILED
from ...kernel.state.series import BROKEN, SeriesState
from ...kernel.time.units import MINUTE
from . import damage, queues, settle
from .messages import Claim
from .work import SeriesFault, UnitOfWork

PAGE = 500
STOPPED = "wakeful failed on this series, and its log says why"


class About(Protocol):
    @property
    def n(self) -> int: ...


A = TypeVar("A", bound=About)


def guarded(work: UnitOfWork, step: Callable[[UnitOfWork, A, Any], Any], about: A, detail: object) -> Any:
    """Takes a step for one series. One that failed before is left out, and its answer, STOPPED, stops the run."""
    if work.faults and (error := work.faults.get((about.n, step)) or work.faults.get((about.n, None))):
        _do_without(work, about, detail, error)
        return STOPPED
    try:
        return step(work, about, detail)
    except (StoreError, SeriesFault):
        raise
    except Exception as error:
        raise SeriesFault(about.n, step) from error


def _do_without(work: UnitOfWork, about: About, detail: object, error: str) -> None:
    work.flush()
    for row in work.tx.series([about.n]):
        if row.status == BROKEN:
            return
        if damage_in(row) or (series := work.adopt(row)) is None:
            damage.set_aside(work, row)
        else:
            if isinstance(detail, Ending) and (not isinstance(about, Claim) or settle.holder(work, about)):
                _end_plainly(work, series)
            reason = f"wakeful failed on it with {error}, and will try again"
            alert = Notice(
                EntryKind.ALERT,
                f"{series.label()} is held back: {reason}. The log says more.",
                "error",
            )
            queues.join(work, series, Wait(waits.ERROR + error, reason, work.now + MINUTE, first_alert=alert))
            work.save(series)
            damage.free_reservations(work, row)


def _end_plainly(work: UnitOfWork, series: SeriesState) -> None:
    """Records an attempt whose outcome could not be settled, using as few rules as it can."""
    if run := series.running():
        run.ended, run.outcome, run.reason = work.now, FAILED, STOPPED
        history.place(series, run)
        work.record(series, run)
    series.move_lease(lease.FREE)
    if series.ledger is not None:
        series.ledger.reserved = Usage()
    status.finish_if_spent(series, work.now)


def bring_back(work: UnitOfWork, row: SeriesRow) -> SeriesState | None:
    """A series that was set aside, with the status that it had, if it can be read now."""
    if (series := work.checked(row._replace(status=damage.own_status(work, row)))) is None:
        return None
    series.stored = row
    work.notes.drop(notes.BROKEN, row.id)
    waiting.leave(series)
    work.save_definition(series)
    if series.lease_state in lease.ON_A_NODE:
        scopes = [*(series.scopes() or ()), SERIES + series.id, STORE]
        settle.close(
            work, series, Ending(CRASHED, "its series could not be read during the run", called=True)
        )
        damage.recount(work, scopes)
    status.finish_if_spent(series, work.now)
    work.save(series)
    work.needs_tick = True
    return series


def recheck_series(work: UnitOfWork, after: str) -> str | None:
    """Brings back those of one page of broken series that can be read. Returns where the next page starts."""
    page = work.tx.notes_under(notes.BROKEN.prefix, after, PAGE)
    found = [note.subject for note in map(notes.BROKEN.read, page) if note and not note.value.by_store]
    work.notes.fetch(notes.BROKEN, found)
    for row in work.tx.by_id(found):
        if row.status != BROKEN:
            work.notes.drop(notes.BROKEN, row.id)
        elif series := bring_back(work, row):
            text = f"{series.label()} can be read again."
            work.post(Notice(EntryKind.ALERT, text, "recovered", topic=trouble_topic(row.id)), series)
        else:
            work.still_unreadable = True
    return page[-1].key if len(page) == PAGE else None


def recheck_queues(work: UnitOfWork) -> None:
    """Opens the queues for an account that can be read again, and for a node that knows what this one does."""
    for queue in work.queues.under(waits.ACCOUNT):
        if work.accounts.get(scope := queue.cause.removeprefix(waits.ACCOUNT)).damage:
            work.still_unreadable = True
        else:
            waiting.open_wide(queue)
            damage.recount(work, [scope])
    for queue in work.queues.under(waits.NODE):
        lines = queues.fronts(work, [queue.cause], 1)[queue.cause]
        firsts = filter(None, (work.adopt(line.series[0]) for line in lines))
        if any(series.spec.unknown for series in firsts):
            work.still_unreadable = True
        else:
            waiting.open_wide(queue)


def open_every_queue(work: UnitOfWork, after: str) -> str | None:
    """Opens one page of queues. Settings may have changed, or the event that one waited for was lost to damage."""
    page = work.tx.waits_under("", after, PAGE)
    found = list(filter(None, map(work.queues.adopt, page)))
    for queue in found:
        waiting.open_queue(queue)
    causes = [queue.cause for queue in found if queue.cause.startswith((waits.RESERVED, waits.OWNER))]
    damage.recount(work, [cause.removeprefix(waits.RESERVED) for cause in causes])
    return page[-1].cause if len(page) == PAGE else None
