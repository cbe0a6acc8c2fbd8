"""Noticing that the clock has gone far back, and moving what is then far in the future back to the present."""

from contextlib import suppress

from ...kernel.model.snapshots import EntryKind
from ...kernel.ports import Filter
from ...kernel.rules import lanes, lifecycle, waiting
from ...kernel.rules.timing import BIG_STEP_BACK
from ...kernel.state import notes
from ...kernel.state.entries import claimant
from ...kernel.state.rows import DAMAGE
from ...kernel.state.runs import read_run
from ...kernel.state.series import UNFINISHED, SeriesState
from ...kernel.time.units import HOUR
from . import faults, turns
from .work import UnitOfWork

PAGE = 100


def watch(work: UnitOfWork) -> None:
    """Keeps the time of the last write, and asks for a rewind when the clock is far behind that."""
    last = note.at if (note := work.notes.get(notes.CLOCK)) else 0
    if work.now < last - BIG_STEP_BACK:
        work.notes.put(notes.REWIND, "", 0)
        work.needs_tick = True
    if work.wrote or work.now < last:
        work.notes.put(notes.CLOCK, "", None)


def rewind(work: UnitOfWork) -> bool:
    """Does one page of a rewind that was asked for, and says whether more is left."""
    if not work.notes.exists(notes.REWIND):
        return False
    note = work.notes.get(notes.REWIND)
    rows = work.tx.find(Filter(statuses=UNFINISHED), note.value if note else 0, PAGE)
    for series in filter(None, map(work.adopt, rows)):
        faults.guarded(work, _rewind_series, series, None)
    if rows:
        work.notes.put(notes.REWIND, "", rows[-1].n)
    else:
        work.notes.drop(notes.REWIND)
        _rewind_inbox(work)
        for turn in work.notes.each(notes.HOST_TURN):
            work.notes.put(notes.HOST_TURN, turn.subject, turn.value, min(turn.at, work.now + turns.LASTS))
        for queue in work.queues.under(""):
            waiting.rewind(queue, work.now)
        for lane in work.lanes.all().values():
            lanes.rewind(lane, work.now)
    work.needs_tick = True
    return bool(rows)


def _rewind_series(work: UnitOfWork, series: SeriesState, _: None) -> None:
    on_record = [series.lease.due] if series.lease else []
    for row in work.tx.runs(series.n, None, work.settings.history_runs) if series.ordinal else ():
        with suppress(*DAMAGE):
            run = read_run(row)
            on_record += () if run.manual else (int(run.due), int(run.last_due))
    lifecycle.rewind(series, on_record, work.now)
    work.save(series)


def _rewind_inbox(work: UnitOfWork) -> None:
    kinds, after = [kind.value for kind in EntryKind], None
    while rows := work.tx.entries(kinds, after=after, limit=1000):
        after = rows[-1].id
        for row in rows:
            latest = work.now + (HOUR if claimant(row) else 0)
            if row.ready_at > latest:
                work.changes.inbox.append(row._replace(at=min(row.at, work.now), ready_at=latest))
                work.posted = True
