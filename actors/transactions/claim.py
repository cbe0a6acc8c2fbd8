"""Turning due series into runs. The series advances here, before anything is delivered."""

from collections.abc import Sequence

from attrs import Factory, define

from ...kernel.model.lane import LaneTerms
from ...kernel.model.wake import Signal, Wake
from ...kernel.rules import admission, backfills, lanes, overlap, rationing, waiting
from ...kernel.rules.admission import Occurrence, Post, PutOff, Skip, Start
from ...kernel.rules.obstacles import Conditions, entry_kind
from ...kernel.rules.overlap import Overlap
from ...kernel.rules.results import Settlement
from ...kernel.rules.waiting import Wait
from ...kernel.state import notes, waits
from ...kernel.state.accounts import OWNER, STORE, shared_scopes
from ...kernel.state.damage import parents_left_in
from ...kernel.state.lanes import LaneState
from ...kernel.state.rows import SeriesRow
from ...kernel.state.runs import HEARD, RunState
from ...kernel.state.series import SeriesState
from ...kernel.state.showing_runs import wake_of
from . import damage, faults, queues, signals
from .messages import Claim, Probe
from .work import UnitOfWork

MAX_BATCH = 256

_BETWEEN_CLOCK_READS = 16
_SIGNALS_GONE = Skip("its signals waited for so long that they are no longer kept")


@define(weakref_slot=False)
class Opening:
    """A lane that a round takes from."""

    home: str  # see `Lanes.home`
    state: LaneState
    terms: LaneTerms
    room: int  # starts that are left
    filled: bool = False  # the round has used those up, or wanted one and found none


@define
class Round:
    """One pass over the front of the lanes' queues, and what came of it."""

    conditions: Conditions
    node: str
    free: int  # slots that are left
    turns: int  # series that this node has taken from them
    passed: int  # of those in its last round, how many needed no slot; this one reads ahead for as many again
    lanes: dict[str, Opening] = Factory(dict)  # by queue
    claims: list[tuple[Claim, Wake]] = Factory(list)
    probes: list[Probe] = Factory(list)
    out_of_slots: bool = False


def share_of(room: int, passed: int) -> int:
    """How many series to read, where `room` of them can start. See `Round.passed`."""
    return min(max(room, 2 * passed, 1), MAX_BATCH)


def claim(work: UnitOfWork, round_: Round) -> None:
    """Starts as many due series as there are slots, and deals with those on the way that need none."""
    size = share_of(round_.free, round_.passed)
    began_with = round_.turns
    lines, wanted = [], 0
    for queue, lane in round_.lanes.items():
        wanted += (share := share_of(min(lane.room, round_.free), round_.passed))
        for line in queues.fronts(work, [queue], share)[queue]:
            line.whole |= share < size  # the rest could not start, and must not hold up other lanes
            lines.append(line)
    overdue = waiting.passed_over_by(round_.conditions.up_since, work.now)
    order = waiting.in_turn(lines, wanted, round_.turns, overdue)
    rows, favoured = order.series, order.favoured
    _read_ahead(work, rows, round_.conditions)
    if rows:
        work.flush()  # a server writes what came before, while these are decided
    for row in rows:
        if round_.lanes[row.waits_for].filled or (work.dropped and row.n in work.dropped):
            continue
        if (series := work.adopt(row)) is None:
            damage.set_aside(work, row)
            continue
        if favoured and series.n in favoured:
            series.favoured = True
        faults.guarded(work, _consider, series, round_)
        round_.turns += 1
        if round_.out_of_slots or (not round_.turns % _BETWEEN_CLOCK_READS and work.out_of_time()):
            break
    round_.passed = round_.turns - began_with - len(round_.claims)


def _read_ahead(work: UnitOfWork, rows: Sequence[SeriesRow], conditions: Conditions) -> None:
    """Reads all that admission will ask about these series, in one query for each kind of thing."""
    scopes, sessions = {STORE, OWNER} if rows else set(), set()
    for row in rows:
        if row.owner or row.mission:
            scopes.update(shared_scopes(row.lineage and parents_left_in(row), row.mission, row.owner))
        if row.session or row.mission:
            sessions.add(row.session or work.settings.mission_session(row.mission))
    work.accounts.fetch(scopes)
    if work.queues.may_exist:
        work.queues.fetch(
            [waits.RESERVED + scope for scope in scopes]
            + [waits.OWNER + row.owner for row in rows if row.owner]
            + [waits.SESSION + session for session in sessions]
        )
    if sessions:
        _read_turns(work, list(sessions), conditions)


def _read_turns(work: UnitOfWork, sessions: list[str], conditions: Conditions) -> None:
    changed = {series.n: series.turn for series in work.unflushed()}
    conditions.turns = {session: n for session, n in work.tx.turns(sessions).items() if n not in changed}
    conditions.turns |= {turn: n for n, turn in changed.items() if turn}
    for row in work.tx.notes([notes.HOST_TURN.prefix + session for session in sessions]):
        if (note := notes.HOST_TURN.read(row)) and note.at > work.now:
            conditions.host_turns[note.subject] = note.at


def _consider(work: UnitOfWork, series: SeriesState, round_: Round) -> None:
    out, occurrence = Settlement(), None
    if series.waits_for or series.spec.lane not in round_.lanes:  # its row is out of date
        return work.save(series)
    if series.spec.unknown:
        queues.join(work, series, admission.unknown_here(series))
        work.unreadable = True
    elif series.lease is None or _lease_is_free(work, series, round_, out):
        occurrence = admission.next_occurrence(series, round_.conditions, out)
    if occurrence is not None:
        _decide(work, series, occurrence, round_, out)
    elif series.called_for and not series.waits_for:
        waiting.leave(series)
    work.save(series, out)


def _lease_is_free(work: UnitOfWork, series: SeriesState, round_: Round, out: Settlement) -> bool:
    if (wake_at := series.wake_at()) is None or wake_at > work.now:
        return False
    lease, verdict = series.lease, overlap.check(series, work.now, out)
    if verdict is Overlap.ASK and lease is not None:
        round_.probes.append(Probe(series.n, lease.seq, lease.session or ""))
    return verdict is Overlap.NONE


def _decide(
    work: UnitOfWork, series: SeriesState, occurrence: Occurrence, round_: Round, out: Settlement
) -> None:
    conditions, scopes = round_.conditions, series.scopes()
    accounts = work.accounts.drawn_on(series, scopes)
    if series.spec.posted and (kind := entry_kind(series)) not in conditions.entries:
        conditions.entries[kind] = work.tx.count_entries(kind.value, work.settings.max_waiting_entries)
    decision = admission.admit(series, occurrence, accounts, conditions)
    lane = round_.lanes[series.spec.lane]
    if occurrence.run.source in HEARD:
        if type(decision) is Post or (type(decision) is Start and lane.room and round_.free):
            occurrence.signals = signals.gather(work, series, occurrence.run, out)
            decision = decision if occurrence.signals else _SIGNALS_GONE
    if type(decision) is Start:
        if lane.room and round_.free:
            if series.owed:
                rationing.give_back(series, accounts, work.now)
            run = admission.start(series, occurrence, decision, accounts, conditions, round_.node)
            run.scopes, run.lane, lane.room = scopes, lane.home, lane.room - 1
            lanes.count_start(lane.state, lane.terms, series.n, work.now)
            _hand_over(work, series, run, occurrence.signals, lane.terms, round_)
        lane.filled = not lane.room
        round_.out_of_slots = not round_.free
    elif type(decision) is Post:
        entry_id = work.new_entry_id()
        entry = admission.post(series, occurrence, decision, accounts, conditions, entry_id, out)
        work.post(entry, series, entry_id=entry_id)
        work.accounts.serve(series.owner)
    elif type(decision) is Skip:
        if series.owed:
            rationing.give_back(series, accounts, work.now)
        admission.skip(series, occurrence, decision, work.now, out)
    elif type(decision) is Wait:
        if decision.cause in (series.called_for or ()):
            conditions.stalled.add(decision.cause)
        work.unreadable |= decision.cause.startswith(waits.ACCOUNT)
        queues.join(work, series, decision)
    elif type(decision) is PutOff:
        out.add(decision.alert)
        waiting.leave(series)
        backfills.put_off(series, decision.reason, work.now, out)


def _hand_over(
    work: UnitOfWork,
    series: SeriesState,
    run: RunState,
    heard: tuple[Signal, ...],
    terms: LaneTerms,
    round_: Round,
) -> None:
    wake = wake_of(series, run)
    wake.signals = heard
    claim = Claim(
        series.n,
        run.seq,
        run.attempt,
        run.ordinal,
        run.scopes,
        series.spec,
        wake.key,
        run.asked,
        series.baseline,
        run.log_pages,
        terms.free,
    )
    round_.claims.append((claim, wake))
    round_.free -= 1
    work.accounts.serve(series.owner)
    work.tell("started", series, run)
