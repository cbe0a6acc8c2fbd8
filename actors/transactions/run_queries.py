"""Reading runs. One that is in progress is its series' lease, and joins those on record here."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

from attrs import evolve

from ...kernel.errors import NotFound
from ...kernel.model.snapshots import Outcome, Run
from ...kernel.ports import RunFilter
from ...kernel.state.positions import RunOrder, run_cursor, run_position
from ...kernel.state.rows import NamedRunRow, RunPosition, RunRow
from ...kernel.state.runs import run_row
from ...kernel.state.series import DESTROYED, SeriesState
from ...kernel.state.showing_runs import recorded_run
from . import damage
from .lookup import Reference, look_up, look_up_run
from .work import UnitOfWork

ENDED = tuple(outcome.value for outcome in Outcome if outcome is not Outcome.RUNNING)
RECENT_RUNS = 20  # a run in progress is among them, even with skips on record after it

_SortKey = Callable[[NamedRunRow | RunPosition], Any]
_SORT_KEYS: dict[RunOrder, _SortKey] = {
    RunOrder.NEWEST: attrgetter("at", "n", "ordinal"),
    RunOrder.COST: attrgetter("usd", "at", "n", "ordinal"),
}


def _in_progress(series: Iterable[SeriesState]) -> list[NamedRunRow]:
    """As the rows that they would be in history."""
    return [
        NamedRunRow._make(
            (*run_row(each.n, run, each.spec.lane), each.id, each.name, each.owner, each.prompt)
        )
        for each in series
        if (run := each.running()) and each.status != DESTROYED
    ]


def _passes(run: NamedRunRow, where: RunFilter) -> bool:
    return (
        where.start <= run.at <= where.end
        and (not where.outcomes or run.outcome in where.outcomes)
        and where.owner in (None, run.owner)
        and where.lane in (None, run.lane)
    )


def _shown(row: NamedRunRow, order: RunOrder) -> Run:
    run = recorded_run(row)
    if order is RunOrder.NEWEST:
        return run
    return evolve(run, cursor=run_cursor(RunPosition(row.at, row.n, row.ordinal, row.usd), order))


def running(work: UnitOfWork) -> list[Run]:
    live = _in_progress(damage.running(work))
    return [recorded_run(row) for row in sorted(live, key=_SORT_KEYS[RunOrder.NEWEST], reverse=True)]


def runs(
    work: UnitOfWork,
    reference: Reference | None,
    before: RunPosition | None,
    limit: int,
    where: RunFilter | None = None,
    order: RunOrder = RunOrder.NEWEST,
) -> list[Run]:
    """A page of the history of a series or of the store."""
    where, key = where or RunFilter(), _SORT_KEYS[order]
    row = look_up(work, reference) if reference else None
    live = _in_progress(filter(None, [work.adopt(row)]) if row else damage.running(work))
    size = limit + len(live)  # each may have an earlier attempt on record, which it hides
    recorded: Sequence[NamedRunRow]
    if row and order is RunOrder.NEWEST and where == RunFilter(owner=where.owner):
        page: Sequence[RunRow] = work.tx.runs(row.n, before and before.ordinal, size)
        recorded = [NamedRunRow(*run, row.id, row.name, row.owner, row.prompt) for run in page]
        key = attrgetter("ordinal")
    else:
        recorded = work.tx.all_runs(evolve(where, n=row.n) if row else where, before, size, order=order)
    open_runs = {(run.n, run.ordinal) for run in live}
    found = [run for run in live if _passes(run, where) and (before is None or key(run) < key(before))]
    found += [run for run in recorded if (run.n, run.ordinal) not in open_runs]
    return [_shown(run, order) for run in sorted(found, key=key, reverse=True)[:limit]]


def find_run(work: UnitOfWork, reference: Reference) -> Run:
    """The run that has a key. A series means its run in progress, or else the last that it made an attempt at."""
    row, seq = look_up_run(work, reference)
    before = None
    while page := runs(work, Reference(row.id), before, RECENT_RUNS):
        for run in page:
            if run.key == f"{row.id}:{seq}" or (seq is None and run.attempt):
                return run
        before = run_position(page[-1].cursor)
    if seq is None:
        raise NotFound(f"{row.name or row.id} has not run yet, or its runs have expired.")
    raise NotFound(f"Run {row.id}:{seq} is not on record. It has not started, or it has expired.")
