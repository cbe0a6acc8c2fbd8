"""Reading series, history and health. Nothing here writes."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ...kernel.model.lane import LaneTerms
from ...kernel.model.schedule import DEFAULT_LANE, Schedule
from ...kernel.model.snapshots import EnclosingRun, EntryKind, Health, Node, ReceiverHealth, Series
from ...kernel.model.wording import COUNT_LIMIT
from ...kernel.rules import admission, troubles, trust
from ...kernel.rules.health import of_series
from ...kernel.rules.lanes import HELD, UNHOSTED, Obstacle
from ...kernel.rules.routines import Identity
from ...kernel.rules.trust import Author
from ...kernel.state import notes, waits
from ...kernel.state.accounts import STORE
from ...kernel.state.lanes import WHOLE_STORE
from ...kernel.state.notes import NodeInfo, Note, ReceiverState
from ...kernel.state.rows import DAMAGE, SeriesRow
from ...kernel.state.series import VISIBLE, SeriesState
from ...kernel.state.showing import (
    broken_series,
    series_of,
    waiting_for,
)
from ...kernel.time.units import maybe_datetime, to_datetime, to_timedelta
from . import damage, evidence, lanes
from .lookup import Reference, look_up, look_up_run, parent_of
from .run_queries import RECENT_RUNS, runs
from .work import UnitOfWork


class _Lane(NamedTuple):
    terms: LaneTerms
    obstacle: Obstacle | None


def _lane(work: UnitOfWork, queue: str) -> _Lane:
    return _Lane(lanes.terms_of(work, queue), lanes.obstacle(work, queue))


def show(work: UnitOfWork, series: SeriesState, schedule: Schedule | None = None) -> Series:
    return _show(work, series, schedule, _lane(work, series.spec.lane))


def show_all(work: UnitOfWork, many: Sequence[tuple[SeriesState, Schedule | None]]) -> list[Series]:
    _read_ahead(work, [series for series, _ in many])
    known = {queue: _lane(work, queue) for queue in {series.spec.lane for series, _ in many}}
    return [_show(work, series, schedule, known[series.spec.lane]) for series, schedule in many]


def _show(work: UnitOfWork, series: SeriesState, schedule: Schedule | None, lane: _Lane) -> Series:
    accounts, (terms, obstacle), now = work.accounts.drawn_on(series, series.scopes()), lane, work.now
    if obstacle and not series.waits_for and series.lease is None and (series.wake_at() or now + 1) <= now:
        waiting: str | None = obstacle.reason
    else:
        waiting = waiting_for(series, now)
    found = of_series(series, accounts, terms, waiting, obstacle, work.settings, now)
    return series_of(series, accounts[0].ledger, schedule, waiting, found, _file_of(work, series))


def _as_routine(series: SeriesState) -> str | None:
    """The subject of its routine's note, if it could have one."""
    if not series.name or series.stored is None:
        return None
    return Identity(series.name, series.owner, bool(series.lineage)).subject()


def _file_of(work: UnitOfWork, series: SeriesState) -> str | None:
    if (subject := _as_routine(series)) is None or (note := work.notes.get(notes.ROUTINE, subject)) is None:
        return None
    last = note.value
    return last.source if last.source and last.series == series.id and not last.removed else None


def _read_ahead(work: UnitOfWork, series: Sequence[SeriesState]) -> None:
    """Fetches all that showing these will ask for, in one query for each kind of thing."""
    with suppress(*DAMAGE):
        work.accounts.fetch([scope for each in series for scope in each.scopes() or ()])
    work.notes.fetch(notes.ROUTINE, filter(None, map(_as_routine, series)))


def show_row(work: UnitOfWork, row: SeriesRow) -> Series:
    if series := work.adopt(row):
        with suppress(*DAMAGE):
            return show(work, series)
    return broken_series(row, damage.problem_with(work, row))


def show_rows(work: UnitOfWork, rows: Sequence[SeriesRow]) -> list[Series]:
    _read_ahead(work, list(filter(None, map(work.adopt, rows))))
    return [show_row(work, row) for row in rows]


def get(work: UnitOfWork, reference: Reference) -> Series:
    return show_row(work, look_up(work, reference))


def named(work: UnitOfWork, name: str, owner: str) -> Series | None:
    return next((show_row(work, row) for row in work.tx.by_name([(name, owner)] if name else [])), None)


def _upcoming(work: UnitOfWork, limit: int) -> list[SeriesRow]:
    rows = (row for queue in work.outlook().wakes for row in work.tx.upcoming(queue, limit))
    return sorted(rows, key=lambda row: row.wake_at if isinstance(row.wake_at, int) else 0)[:limit]


def upcoming(work: UnitOfWork, limit: int) -> list[Series]:
    return show_rows(work, _upcoming(work, limit))


def count_due(work: UnitOfWork, start: int, end: int, limit: int) -> int:
    return min(sum(work.tx.count_due(queue, start, end, limit) for queue in work.outlook().wakes), limit)


def waiting(work: UnitOfWork, limit: int) -> list[Series]:
    found = show_rows(work, [*work.tx.waiting(limit), *_upcoming(work, limit)])
    return list(islice((series for series in found if series.waiting), limit))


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
        (run.session for run in runs(work, Reference(row.id), None, RECENT_RUNS) if run.key == key), None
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
    queued = _count_queued(work) if outlook.has_waits else {}
    figures = Health(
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
        waiting=dict(due + Counter({kind.removesuffix(":"): count for kind, count in queued.items()})),
        receivers=tuple(
            _receiver(work, name) for name in sorted({name for node in nodes for name in node.receivers})
        ),
        on_hold=work.lanes.get(WHOLE_STORE).held,
        lanes=lanes.health(work, COUNT_LIMIT),
        failing=tx.count_failing(COUNT_LIMIT),
    )
    return troubles.judged(figures, evidence.gather(work, figures, queued))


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


def _count_queued(work: UnitOfWork) -> dict[str, int]:
    counts = {kind: work.tx.count_waiting(kind, COUNT_LIMIT) for kind in waits.KINDS}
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
