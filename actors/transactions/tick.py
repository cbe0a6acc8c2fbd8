"""The timer's one transaction: the messages that have come in, then the queues that have opened, then the claims."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import Factory, define, frozen

from ...kernel.model.wake import Step, Wake
from ...kernel.ports import Outlook, Reads, Transaction
from ...kernel.rules import deadlines, waiting
from ...kernel.rules import lanes as rules
from ...kernel.rules.obstacles import Conditions
from ...kernel.rules.results import Ending
from ...kernel.settings import Settings
from ...kernel.state import notes
from ...kernel.state.accounts import OWNER, STORE
from ...kernel.state.lanes import WHOLE_STORE
from ...kernel.state.notes import Spreading
from ...kernel.state.series import SeriesState
from . import commands, damage, faults, lag, lanes, lookout, queues, signals
from .claim import MAX_BATCH, Opening, Round, claim, share_of
from .lookout import Plan
from .messages import Claim, Message, Probe
from .work import UnitOfWork


@define
class Carried:
    """What a node carries from one tick to the next."""

    turns: int = 0  # see `Round`
    passed: int = 0
    first: bool = True
    wakes: Mapping[str, int] = Factory(dict)  # see `Plan`


@frozen
class Ticker:
    """The node that ticks."""

    node: str
    free: int | None  # its free slots; None if it is to claim nothing
    up_for: int  # how long it has been ticking without a break
    carried: Carried
    check_requests: bool = False
    due_by: int | None = None  # about now, on the store's clock, if it expects to find something due


@define
class Ticked:
    now: int
    answers: list[Any]  # one for each message
    claims: list[tuple[Claim, Wake]]
    probes: Sequence[Probe]
    carried: Carried
    stops: dict[str, str]  # why runs are to be interrupted, by key
    rewind: bool
    moved: bool  # whether it changed anything
    disturbed: bool  # someone else has written
    plan: Plan | None = None  # None also if the answer to its commit was lost


@define
class Requests:
    """What other transactions have left for a tick to do."""

    stops: dict[str, str] = Factory(dict)  # this node's runs that are to be interrupted
    rewind: bool = False
    spreading: list[Spreading] = Factory(list)


def first_reads(
    ticker: Ticker, messages: Sequence[Message], settings: Settings, held: UnitOfWork | None
) -> Reads:
    """What a tick is likely to read. `held` has what the last transaction read, if that is likely to be of use."""

    def reads(tx: Transaction) -> None:
        if held is None or ticker.check_requests:
            tx.notes_under(notes.REQUESTS)
        if held is None:
            tx.notes_under(notes.LANE.prefix)
        if held is None or not held.has_outlook():
            tx.outlook()
        tx.notes([notes.EVENTS.prefix, notes.TALLY.prefix, notes.LAG.prefix])
        numbers, scopes = _concerned(messages)
        tx.series(sorted(numbers - held.series.keys() if held else numbers))
        tx.accounts(list(held.accounts.lacking(scopes) if held else scopes))
        if (
            held is None
            and settings.keeps_transcripts
            and any(type(detail) is Ending for *_, detail in messages)
        ):
            tx.last_turn()
        if ticker.free and ticker.due_by is not None:
            wakes = ticker.carried.wakes
            for queue in [queue for queue, at in wakes.items() if at <= ticker.due_by] or wakes:
                room = settings.lanes[queue].limit or MAX_BATCH
                queues.expect_front(tx, queue, share_of(min(room, ticker.free), ticker.carried.passed))

    return reads


def _concerned(messages: Sequence[Message]) -> tuple[set[int], set[str]]:
    """The series, and the shared accounts."""
    scopes = {scope for _, about, _ in messages if about.scopes for scope in about.scopes}
    return {about.n for _, about, _ in messages}, scopes | {STORE, OWNER}


def tick(work: UnitOfWork, ticker: Ticker, messages: Sequence[Message]) -> Ticked:
    tx, now, work.is_tick = work.tx, work.now, True
    if not tx.undisturbed:
        tx.expect(first_reads(ticker, messages, work.settings, None))
    outlook = work.outlook()
    work.queues.may_exist = outlook.has_waits
    conditions = Conditions(now, work.settings, now - ticker.up_for, queues=work.queues)
    round_ = Round(conditions, ticker.node, ticker.free or 0, ticker.carried.turns, ticker.carried.passed)

    answers = _deliver(work, messages) if messages else []
    if ticker.carried.first:
        for queue, terms in work.settings.lanes.items():
            lane = work.lanes.own(queue)
            lane.terms = lane.terms if terms.stand_in and lane.had_agent else terms
            lane.had_agent |= not terms.stand_in
    requests = Requests()
    if ticker.check_requests or not tx.undisturbed:
        _take_requests(work, ticker.node, requests)
    if requests.spreading or work.signals.unspread:
        signals.spread(work, requests.spreading if ticker.free is not None else ())
        work.needs_tick |= (
            bool(requests.spreading) and ticker.free is not None
        )  # there may be more than were read
        outlook = work.outlook()
    if ticker.free is not None:
        _advance(work, round_, outlook)

    work.flush()
    if work.signals.unspread:
        signals.spread(work)
    carried = Carried(round_.turns, round_.passed, first=False, wakes=ticker.carried.wakes)
    told = None if ticker.free is None else lookout.tell_of_lanes(work, round_, outlook)
    ticked = Ticked(
        now, answers, round_.claims, round_.probes, carried, requests.stops, requests.rewind,
        moved=work.wrote, disturbed=not tx.undisturbed,
    )  # fmt: skip

    def plan(outlook: Outlook) -> None:
        ticked.plan = lookout.plan(work, round_, outlook, told)

    work.lanes.all()  # `plan` needs them, and can read nothing after the commit
    work.after_commit = plan
    return ticked


def _deliver(work: UnitOfWork, messages: Sequence[Message]) -> list[Any]:
    numbers, scopes = _concerned(messages)
    work.load(numbers)
    work.accounts.fetch(scopes)
    lanes.hear(work, messages)
    if work.calm and len(messages) >= lag.LEAST_STEPS:
        work.lag.allowed = [type(detail) for _, _, detail in messages].count(Step) >= lag.LEAST_STEPS
    return [faults.guarded(work, handle, about, detail) for handle, about, detail in messages]


def _advance(work: UnitOfWork, round_: Round, outlook: Outlook) -> None:
    now = work.now
    if outlook.expires_at is not None and outlook.expires_at <= now:
        for row in work.tx.expired(now, MAX_BATCH):
            if series := work.adopt(row):
                faults.guarded(work, _expire, series, round_.conditions)
            elif row.n not in work.dropped:
                damage.set_aside(work, row)
            if work.out_of_time():
                break
        work.flush()
    called = []
    if outlook.has_waits:
        work.flush()
        if work.queues.changed or (outlook.look_at is not None and outlook.look_at <= now):
            called = queues.serve(work)
            work.flush()
    if not work.lanes.get(WHOLE_STORE).held:
        _open_lanes(work, round_)
    if round_.lanes:
        claim(work, round_)
    for series in called:  # one that its lane holds back must not hold up those of other lanes
        if series.called_for and not series.waits_for and series.n in work.series:
            if lanes.obstacle(work, series.spec.lane):
                waiting.leave(series)
                work.save(series)


def _open_lanes(work: UnitOfWork, round_: Round) -> None:
    """Those that can start something. One that seems far behind is looked at too, since its first may need no slot."""
    by_home: dict[str, Opening] = {}
    for queue, first in work.outlook().wakes.items():
        if first <= work.now and (terms := work.settings.lanes.get(queue)) is not None:
            lane = work.lanes.get(queue)
            room, behind_at = (
                rules.room(lane, terms, work.now),
                rules.behind_at(lane, first, round_.conditions.up_since),
            )
            if (room and round_.free) or (behind_at is not None and behind_at <= work.now and not lane.held):
                home = work.lanes.home(queue)
                round_.lanes[queue] = by_home.setdefault(home, Opening(home, lane, terms, room))


def _expire(work: UnitOfWork, series: SeriesState, conditions: Conditions) -> None:
    obstacle = lanes.obstacle(work, series.spec.lane) if series.node else None
    accounts = work.accounts.drawn_on(series, series.scopes()) if series.node else ()
    out = deadlines.meet(
        series, conditions, accounts, held=obstacle is not None and obstacle.state != rules.FULL
    )
    # Without deadlines, its row was out of date.
    (work.save if series.spec.has_deadlines or series.backfill else work.save_definition)(series, out)
    if out.stop is not None:
        commands.interrupt(work, series, out.stop)
        work.needs_tick = True


def _take_requests(work: UnitOfWork, node: str, into: Requests) -> None:
    mine, own = f"{notes.STOP.prefix}{node}:", {each.position for each in work.signals.unspread}
    for row in work.tx.notes_under(notes.REQUESTS):
        into.rewind |= row.key == notes.REWIND.prefix
        if row.key.startswith(mine):
            key, note = row.key.removeprefix(mine), notes.STOP.read(row)
            into.stops[key] = note.value if note else "it was asked to stop"
            work.notes.drop(notes.STOP, f"{node}:{key}")
        elif row.key.startswith(notes.SPREADING.prefix):
            if (left := notes.SPREADING.read(row)) is None:
                work.notes.drop(notes.SPREADING, row.key.removeprefix(notes.SPREADING.prefix))
            elif left.value.position not in own:
                into.spreading.append(left.value)
