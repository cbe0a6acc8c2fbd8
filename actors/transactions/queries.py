"""Reading series, history and health. Nothing here writes."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from operator import attrgetter
from typing import Any

from ...kernel.errors import NotFound
from ...kernel.model.schedule import DEFAULT_LANE, Schedule
from ...kernel.model.snapshots import EnclosingRun, EntryKind, Health, Node, ReceiverHealth, Run, Series
from ...kernel.rules import admission, trust
from ...kernel.rules.lanes import HELD, UNHOSTED
from ...kernel.rules.trust import Author
from ...kernel.state import notes, waits
from ...kernel.state.accounts import STORE
from ...kernel.state.lanes import WHOLE_STORE
from ...kernel.state.notes import NodeInfo, Note, ReceiverState
from ...kernel.state.rows import DAMAGE, NamedRunRow, RunPosition, SeriesRow
from ...kernel.state.series import DESTROYED, VISIBLE, SeriesState
from ...kernel.state.showing import (
    broken_series,
    recorded_run,
    run_of,
    run_position,
    series_of,
    series_position,
)
from ...kernel.time.units import maybe_datetime, to_datetime, to_timedelta
from . import damage, lanes
from .lookup import Reference, look_up, look_up_run, parent_of
from .work import UnitOfWork

COUNT_LIMIT = 10_000

_RECENT_RUNS = 20  # a run in progress is among them, even with skips on record after it


def show(work: UnitOfWork, series: SeriesState, schedule: Schedule | None = None) -> Series:
    ledger, wake_at = series.ledger or work.accounts.own(series).ledger, series.wake_at()
    due = wake_at is not None and wake_at <= work.now and not series.waits_for and series.lease is None
    obstacle = lanes.obstacle(work, series.spec.lane) if due else None
    return series_of(series, ledger, work.now, schedule, obstacle and obstacle.reason)


def show_row(work: UnitOfWork, row: SeriesRow) -> Series:
    if series := work.adopt(row):
        with suppress(*DAMAGE):
            return show(work, series)
    return broken_series(row, damage.problem_with(work, row))


def get(work: UnitOfWork, reference: Reference) -> Series:
    return show_row(work, look_up(work, reference))


def named(work: UnitOfWork, name: str, owner: str) -> Series | None:
    return next((show_row(work, row) for row in work.tx.by_name([(name, owner)] if name else [])), None)


def _upcoming(work: UnitOfWork, limit: int) -> list[SeriesRow]:
    rows = (row for queue in work.outlook().wakes for row in work.tx.upcoming(queue, limit))
    return sorted(rows, key=lambda row: row.wake_at if isinstance(row.wake_at, int) else 0)[:limit]


def upcoming(work: UnitOfWork, limit: int) -> list[Series]:
    return [show_row(work, row) for row in _upcoming(work, limit)]


def count_due(work: UnitOfWork, start: int, end: int, limit: int) -> int:
    return min(sum(work.tx.count_due(queue, start, end, limit) for queue in work.outlook().wakes), limit)


def waiting(work: UnitOfWork, limit: int) -> list[Series]:
    found = (show_row(work, row) for row in (*work.tx.waiting(limit), *_upcoming(work, limit)))
    return list(islice((series for series in found if series.waiting), limit))


def position(work: UnitOfWork, after: Reference) -> int:
    """Where a page starts, given a cursor, an id or a name."""
    found = series_position(after.text)
    return look_up(work, after).n if found is None else found


def _in_progress(series: list[SeriesState]) -> list[Run]:
    return [
        run_of(each.n, each.id, each.name, run)
        for each in series
        if (run := each.running()) and each.status != DESTROYED
    ]


def _position(run: Run) -> RunPosition:
    return run_position(run.cursor)


def running(work: UnitOfWork) -> list[Run]:
    return sorted(_in_progress(damage.running(work)), key=_position, reverse=True)


def runs(
    work: UnitOfWork,
    reference: Reference | None,
    before: RunPosition | None,
    limit: int,
    *,
    owner: str | None = None,
) -> list[Run]:
    """A page of the history of a series, an owner or the store, newest first.

    A run in progress is its series' lease, and joins it here.
    """
    order: Callable[[RunPosition], Any]
    if reference is None:
        live = _in_progress([each for each in damage.running(work) if owner in (None, each.owner)])
        rows, order = work.tx.all_runs(before, limit + len(live), owner=owner), tuple
    else:
        row = look_up(work, reference)
        live = _in_progress([series] if (series := work.adopt(row)) else [])
        page = work.tx.runs(row.n, before and before.ordinal, limit + 1)
        rows, order = [NamedRunRow(*run, row.id, row.name) for run in page], attrgetter("ordinal")
    open_runs = {(place.n, place.ordinal) for place in map(_position, live)}
    found = [run for run in live if before is None or order(_position(run)) < order(before)]
    found += [recorded_run(each) for each in rows if (each.n, each.ordinal) not in open_runs]
    return sorted(found, key=lambda run: order(_position(run)), reverse=True)[:limit]


def find_run(work: UnitOfWork, reference: Reference) -> Run:
    """The run that has a key. A series means its run in progress, or else the last that it made an attempt at."""
    row, seq = look_up_run(work, reference)
    before = None
    while page := runs(work, Reference(row.id), before, _RECENT_RUNS):
        for run in page:
            if run.key == f"{row.id}:{seq}" or (seq is None and run.attempt):
                return run
        before = _position(page[-1])
    if seq is None:
        raise NotFound(f"{row.name or row.id} has not run yet, or its runs have expired.")
    raise NotFound(f"Run {row.id}:{seq} is not on record. It has not started, or it has expired.")


def asked_for(work: UnitOfWork, reference: Reference) -> str | None:
    """The key of the run that is meant, if it was asked for and has not started. A series means the next such."""
    row, seq = look_up_run(work, reference)
    if (series := work.adopt(row)) is None or (seq is None and (series.lease or series.retry)):
        return None
    return next((series.key(run) for run in series.queued or () if seq in (None, run.seq)), None)


def enclosing_run(work: UnitOfWork, author: Author) -> EnclosingRun | None:
    if (row := parent_of(work, author)) is None:
        return None
    series, key = show_row(work, row), author.run_key or ""
    session = next(
        (run.session for run in runs(work, Reference(row.id), None, _RECENT_RUNS) if run.key == key), None
    )
    return EnclosingRun(
        key, series, trust.owner_below(row), trust.conversation_of(series.schedule, work.settings), session
    )


def live_nodes(work: UnitOfWork, *, shared: bool, led: bool) -> list[Note[NodeInfo]]:
    def lives(node: Note[NodeInfo]) -> bool:
        if shared:
            return node.at > work.tx.store_now
        return work.is_alive(node.subject) if node.value.draining else led

    return list(filter(lives, work.notes.each(notes.NODE)))


def _node(note: Note[NodeInfo], running: int) -> Node:
    info = note.value
    return Node(
        note.subject,
        info.host,
        info.pid,
        to_datetime(info.started_at),
        info.slots,
        running,
        tuple(name for name in info.lanes if name != DEFAULT_LANE),
        tuple(info.receivers),
        info.draining,
    )


def health(work: UnitOfWork, *, shared: bool, led: bool, role: str, problem: str | None) -> Health:
    tx, now = work.tx, work.now
    leases, tally, outlook = tx.leases(), work.tally(), work.outlook()
    nodes = tuple(
        _node(each, leases.get(each.subject, 0)) for each in live_nodes(work, shared=shared, led=led)
    )
    due, behind = _count_due(work)
    return Health(
        now=to_datetime(now),
        running=any(not node.draining for node in nodes) or (led and not shared),
        role=role,
        behind=to_timedelta(behind),
        due=due.pop("slot", 0),
        next_run_at=maybe_datetime(min(outlook.wakes.values(), default=None)),
        runs_in_progress=sum(leases.values()),
        series={status: tally.get(status, 0) for status in VISIBLE},
        inbox={kind.value: tx.count_entries(kind.value, COUNT_LIMIT) for kind in EntryKind},
        nodes=nodes,
        problem=problem or _problem(work, silent_leader=led and not (shared or nodes)),
        waiting=dict(due + Counter(_count_waiting(work) if outlook.has_waits else {})),
        receivers=tuple(
            _receiver(work, name) for name in sorted({name for node in nodes for name in node.receivers})
        ),
        on_hold=work.lanes.get(WHOLE_STORE).held,
        lanes=lanes.health(work, COUNT_LIMIT),
    )


def _count_due(work: UnitOfWork) -> tuple[Counter[str], int]:
    """The series that are due in their lanes, by what they wait for; and how late those are that lack only a slot."""
    counts, behind = Counter[str](), 0
    for queue, first in work.outlook().wakes.items():
        if first <= work.now:
            if obstacle := lanes.obstacle(work, queue):
                kind = {HELD: "hold", UNHOSTED: "node"}.get(obstacle.state, "lane")
            else:
                kind, behind = "slot", max(behind, work.now - first)
            counts[kind] = min(
                counts[kind] + work.tx.count_due(queue, 0, work.now + 1, COUNT_LIMIT), COUNT_LIMIT
            )
    return counts, behind


def _receiver(work: UnitOfWork, name: str) -> ReceiverHealth:
    state = note.value if (note := work.notes.get(notes.RECEIVER, name)) else ReceiverState("")
    since, next_try = maybe_datetime(state.failing_since), maybe_datetime(state.next_try_at)
    return ReceiverHealth(name, state.waiting, state.error, since, next_try)


def _count_waiting(work: UnitOfWork) -> dict[str, int]:
    counts = {kind.removesuffix(":"): work.tx.count_waiting(kind, COUNT_LIMIT) for kind in waits.KINDS}
    return {kind: count for kind, count in counts.items() if count}


def _problem(work: UnitOfWork, *, silent_leader: bool) -> str | None:
    if (store := work.accounts.get(STORE)).damage:
        return store_damage(store.damage)
    if silent_leader:
        return (
            "A process holds the tick lock and is not firing. Unless it is just starting, it is an older wakeful, "
            "which cannot use this store. Stop it."
        )
    return None


def store_damage(why: str) -> str:
    return f"Nothing fires, because the store's account cannot be read ({why}). {admission.MEND_ACCOUNT}"
