"""The timer's one transaction: the messages that have come in, then the queues that have opened, then the claims."""

from collections.abc import Sequence
from typing import Any

from attrs import define, frozen

from ...kernel.model.wake import Wake
from ...kernel.ports import Outlook
from ...kernel.rules import admission, waiting
from ...kernel.rules.admission import Conditions
from ...kernel.state import notes
from ...kernel.state.accounts import STORE
from ...kernel.state.series import SeriesState
from . import damage, faults, queues
from .claim import MAX_BATCH, Round, claim
from .messages import Claim, Message, Probe
from .work import UnitOfWork

SLOTS = "slots"  # the topic of the alert that runs wait for one


@frozen
class Carried:
    """What a node carries from one tick to the next."""

    turns: int = 0  # see `Round`
    passed: int = 0
    backlog_told: bool | None = None  # whether the wait for slots has raised its alert, if it knows


@frozen
class Ticker:
    """The node that ticks."""

    node: str
    free: int | None  # its free slots; None if it is to claim nothing
    up_for: int  # how long it has been ticking without a break
    carried: Carried
    check_requests: bool = False


@define
class Ticked:
    now: int
    answers: list[Any]  # one for each message
    claims: list[tuple[Claim, Wake]]
    probes: Sequence[Probe]
    outlook: Outlook
    carried: Carried
    stops: dict[str, str]  # why runs are to be interrupted, by key
    rewind: bool
    moved: bool  # whether it changed anything
    disturbed: bool  # someone else has written


def tick(work: UnitOfWork, ticker: Ticker, messages: Sequence[Message]) -> Ticked:
    tx, now, work.is_tick = work.tx, work.now, True
    outlook = work.outlook()
    work.queues.may_exist = outlook.has_waits
    conditions = Conditions(now, work.settings, now - ticker.up_for, queues=work.queues)
    round_ = Round(conditions, ticker.node, ticker.free or 0, ticker.carried.turns, ticker.carried.passed)

    answers = _deliver(work, messages) if messages else []
    if ticker.free is not None:
        _advance(work, round_, outlook)
    stops, rewind = (
        _take_requests(work, ticker.node) if ticker.check_requests or not tx.undisturbed else ({}, False)
    )

    work.flush()
    outlook = work.outlook()
    carried = Carried(
        round_.turns, round_.passed, _watch_backlog(work, round_, outlook, ticker.carried.backlog_told)
    )
    return Ticked(
        now, answers, round_.claims, round_.probes, outlook, carried, stops, rewind,
        moved=work.wrote, disturbed=not tx.undisturbed,
    )  # fmt: skip


def _deliver(work: UnitOfWork, messages: Sequence[Message]) -> list[Any]:
    work.load([about.n for _, about, _ in messages])
    work.accounts.fetch(
        {STORE, *(scope for _, about, _ in messages if about.scopes for scope in about.scopes)}
    )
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
    if outlook.has_waits:
        work.flush()
        queues.serve(work)
        work.flush()
    due = outlook.wake_at is not None and outlook.wake_at <= now
    if (round_.free and (due or work.wrote)) or _long_behind(outlook, round_.conditions):
        claim(work, round_)


def _expire(work: UnitOfWork, series: SeriesState, conditions: Conditions) -> None:
    # Without a max_lateness, its row was out of date.
    save = work.save if series.spec.max_lateness is not None else work.save_definition
    save(series, admission.expire(series, conditions))


def _long_behind(outlook: Outlook, conditions: Conditions) -> bool:
    due_by = waiting.passed_over_by(conditions.up_since, conditions.now)
    return due_by is not None and outlook.wake_at is not None and outlook.wake_at <= due_by


def _watch_backlog(work: UnitOfWork, round_: Round, outlook: Outlook, told: bool | None) -> bool:
    """The queue for a slot raises one alert for a long wait, as any other does, until it has caught up."""
    if told is None:
        told = work.notes.exists(notes.BACKLOG)
    if told and (outlook.wake_at is None or outlook.wake_at > work.now):
        work.notes.drop(notes.BACKLOG)
        work.alerts.close(SLOTS)
        return False
    if not told and round_.out_of_slots and _long_behind(outlook, round_.conditions):
        if not work.notes.exists(notes.BACKLOG):
            slots = work.settings.max_concurrent_runs
            work.post(
                waiting.waiting_alert(f"every slot is taken. Raise max_concurrent_runs from {slots:,}", SLOTS)
            )
            work.notes.put(notes.BACKLOG, "", None)
        return True
    return told


def _take_requests(work: UnitOfWork, node: str) -> tuple[dict[str, str], bool]:
    """This node's runs that it is asked to stop, and whether a rewind is asked for."""
    stops, rewind, mine = {}, False, f"{notes.STOP.prefix}{node}:"
    for row in work.tx.notes_under(notes.REQUESTS):
        rewind |= row.key == notes.REWIND.prefix
        if row.key.startswith(mine):
            key, note = row.key.removeprefix(mine), notes.STOP.read(row)
            stops[key] = note.value if note else "it was asked to stop"
            work.notes.drop(notes.STOP, f"{node}:{key}")
    return stops, rewind
