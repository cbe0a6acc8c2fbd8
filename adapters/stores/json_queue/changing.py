"""What one item does to its series. It is done by the transactions that every other way in uses.

`add` and `edit` raise `InvalidInput` or `Conflict` for an item that is refused.
"""

from typing import Any

from ....actors.transactions import commands, damage, declare, faults, settle
from ....actors.transactions.work import UnitOfWork
from ....kernel.errors import InvalidInput
from ....kernel.rules import lifecycle
from ....kernel.rules.results import Ending
from ....kernel.state import lease
from ....kernel.state.rows import SeriesRow
from ....kernel.state.runs import CANCELLED
from ....kernel.state.series import ACTIVE, ARCHIVED, BROKEN, COMPLETED, PAUSED, SeriesState
from ....kernel.state.spec import Definition
from . import definitions
from .definitions import definition_in, has_start, status_in
from .stamps import Aspects, aspects_of


def add(work: UnitOfWork, n: int, series_id: str, item: Any) -> None:
    """If it raises, nothing has changed."""
    new, status = definition_in(item, work.now), status_in(item)
    run = definitions.active_run(item, new, work.now)
    declare.check_identity(work, new, None)
    series = declare.add(work, n, series_id, new, since=_overdue_since(work, item, new))
    series.created_at = definitions.creation_time(item, work.now)
    if run is not None:
        series.move_lease(lease.DETACHED)
        series.lease = run
    _set_floating(series, keeps_grid=has_start(item))
    _set_status(work, series, status)


def edit(work: UnitOfWork, row: SeriesRow, item: Any, edited: Aspects) -> None:
    """It may raise half way, so it needs a savepoint."""
    if (series := _brought_back(work, row)) is None:
        return _start_afresh(work, row, item)
    new, status = definition_in(item, work.now, series, edited), status_in(item)
    if edited.definition or edited.time or edited.remaining:
        _redefine(work, series, item, new)
    if edited.status:
        _set_status(work, series, status)


def _brought_back(work: UnitOfWork, row: SeriesRow) -> SeriesState | None:
    return faults.bring_back(work, row) if row.status == BROKEN else work.checked(row)


def _redefine(work: UnitOfWork, series: SeriesState, item: dict[str, Any], new: Definition) -> None:
    lifecycle.check_changeable(series)
    keeps_grid = has_start(item) or (bool(series.spec.timetable.period) and series.grid() is not None)
    unfired = new.spec.once and series.due is not None and (new.anchor or 0) > (series.last_run_at or 0)
    declare.redefine(work, series, new, since=_overdue_since(work, item, new) if unfired else 0)
    _set_floating(series, keeps_grid=keeps_grid)
    work.save(series)


def _start_afresh(work: UnitOfWork, row: SeriesRow, item: Any) -> None:
    """For a series whose state cannot be read. A stand-in has none, and nothing else to keep."""
    if not (row.owner or row.lineage or work.tx.runs(row.n, None, 1)):
        damage.discard(work, row)
        work.flush()
        return add(work, row.n, row.id, item)
    new, status = definition_in(item, work.now), status_in(item)
    series = declare.repair(work, row, new, since=_overdue_since(work, item, new))
    _set_floating(series, keeps_grid=has_start(item))
    _set_status(work, series, status)


def _overdue_since(work: UnitOfWork, item: dict[str, Any], new: Definition) -> int:
    """An item that is overdue fires once, as if wakeful had known it all along. A past `start` only sets the grid."""
    return 0 if has_start(item) or new.anchor is None else min(new.anchor, work.now)


def _set_floating(series: SeriesState, *, keeps_grid: bool) -> None:
    series.floating = not keeps_grid and bool(series.spec.timetable.period) and series.anchor is not None


def _set_status(work: UnitOfWork, series: SeriesState, status: str) -> None:
    if status in (ARCHIVED, COMPLETED):
        commands.cancel(work, series)
    elif (series.status, status) == (ACTIVE, PAUSED):
        commands.pause(work, series)
    elif (series.status, status) == (PAUSED, ACTIVE):
        commands.resume(work, series)


def revivable(row: SeriesRow, item: Any, base: Aspects | None, now: int) -> bool:
    """A completed series runs again only if someone has given its item a new time that is yet to come."""
    if row.status != COMPLETED or base is None or aspects_of(item).time == base.time:
        return False
    try:
        return (definitions.next_time(item, now) or 0) > now
    except InvalidInput:
        return True  # to be shown as broken


def set_aside(work: UnitOfWork, row: SeriesRow, problem: str) -> None:
    """Nothing settles the run of a broken series, so one in progress is closed first."""
    if (series := work.checked(row)) and series.node:
        commands.interrupt(work, series)
        settle.close(work, series, Ending(CANCELLED, "its item was edited, and is wrong", called=True))
        row = _as_stored(work, row.n)
    damage.set_aside(work, row, problem)


def add_stand_in(work: UnitOfWork, n: int, series_id: str, item: Any, problem: str) -> None:
    """A broken series for a new item that is wrong. It has no state, so that nothing can bring it back to fire."""
    declare.add(work, n, series_id, definitions.stand_in(item, work.now))
    damage.set_aside(work, _as_stored(work, n)._replace(state=""), problem)


def _as_stored(work: UnitOfWork, n: int) -> SeriesRow:
    work.flush()
    [row] = work.tx.series([n])
    return row


def remove(work: UnitOfWork, row: SeriesRow) -> None:
    if series := _brought_back(work, row):
        commands.cancel(work, series)
    else:
        damage.discard(work, row)


def pause(work: UnitOfWork, row: SeriesRow) -> None:
    if series := work.checked(row):
        commands.pause(work, series)
