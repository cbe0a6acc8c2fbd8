"""Sending a signal, spreading it to the series that listen, and gathering what waits for a wake."""

from collections import deque
from collections.abc import Iterable, Sequence
from heapq import merge

from attrs import evolve

from ...kernel.checks import label
from ...kernel.errors import Conflict
from ...kernel.model.snapshots import SentSignal
from ...kernel.model.terms import Terms
from ...kernel.model.wake import Signal
from ...kernel.rules import listening, trust
from ...kernel.rules.listening import MOST_IN_A_WAKE, MOST_WAITING
from ...kernel.rules.redaction import redacted
from ...kernel.rules.results import Settlement
from ...kernel.state import notes
from ...kernel.state.notes import Spreading
from ...kernel.state.rows import SignalRow
from ...kernel.state.runs import SUCCESSES, RunState
from ...kernel.state.series import SeriesState
from ...kernel.state.signals import FROM_OWNER, Feed, leader_in, listener_in, listeners_of, signal_of
from ...kernel.state.terms import terms_from
from ...kernel.time.listeners import signal_name
from ...kernel.time.units import DAY, HOUR
from . import faults, feeds, purge_orders
from .work import UnitOfWork

PAGE = 500
MOST_FROM_AN_OWNER = 100  # of one name, in an hour
LEAST_AGE = 7 * DAY  # however short history is, since a sender may repeat an id for days


def send(
    work: UnitOfWork,
    name: str,
    payload: object = None,
    *,
    owner: str | None = None,
    signal_id: str | int | None = None,
    from_owner: bool = False,
) -> SentSignal:
    """One that is `from_owner` wakes none of the series that the host made."""
    name, body = FROM_OWNER * from_owner + signal_name(name), listening.stored_payload(payload)
    whose = "" if owner is None else trust.one_owner(owner)
    key = label("id", str(signal_id) if isinstance(signal_id, int) else signal_id) or ""
    purge_orders.refuse(work, [whose])
    if key and work.tx.has_signal(name, whose, key):
        return SentSignal(repeated=True, series=0)
    if not work.tx.notes_under(notes.LISTENER.prefix + listeners_of(name, whose), limit=1):
        if from_owner or not key:
            return SentSignal(repeated=False, series=0)
        body = "null"  # only its id will be asked for
    if from_owner:
        _check_rate(work, name, whose)
    work.signals.add(name, whose, body, key)
    return SentSignal(repeated=False, series=_spread_page(work, work.signals.unspread.pop()))


def _check_rate(work: UnitOfWork, name: str, owner: str) -> None:
    most = MOST_FROM_AN_OWNER
    oldest = work.tx.signal_positions(name, owner, 0, 2**62, most)[most - 1 :]
    if any(work.now - HOUR < row.at <= work.now for row in work.tx.signals(oldest)):
        raise Conflict(
            f"This signal has been sent {most} times in the last hour, which is the limit. Try again later."
        )


def spread(work: UnitOfWork, stored: Sequence[Spreading] = ()) -> None:
    """Spreads this transaction's signals, and then those `stored` by others. It does a page of each.

    A series' end waits for all before it, so that its followers hear of its last run first.
    """
    signals, others, ends = work.signals, deque(stored), deque[Spreading]()
    while (signals.unspread or others or (ends and not signals.unfinished)) and not work.out_of_time():
        if not (source := signals.unspread or others):
            _spread_page(work, ends.popleft())
        elif (spreading := source.popleft()).ended:
            ends.append(spreading)
        else:
            _spread_page(work, spreading)
    signals.unfinished |= bool(signals.unspread or others or ends)
    signals.unspread.clear()


def _spread_page(work: UnitOfWork, spreading: Spreading) -> int:
    """Returns how many of that page's series listen for it."""
    work.flush()
    prefix = spreading.name if spreading.ended else listeners_of(spreading.name, spreading.owner)
    keys = [row.key for row in work.tx.notes_under(notes.LISTENER.prefix + prefix, spreading.after, PAGE)]
    subjects = {listener_in(key): key.removeprefix(notes.LISTENER.prefix) for key in keys}
    rows = work.tx.by_id(list(subjects))
    work.signals.unlist([subjects[gone] for gone in subjects.keys() - {row.id for row in rows}])
    found = [series for row in rows if (series := work.adopt(row))]
    feeds.set_floors(work, found)
    heard = sum(faults.guarded(work, _hear, series, spreading) is True for series in found)
    if len(keys) == PAGE:
        work.notes.put(notes.SPREADING, spreading.subject(), spreading._replace(after=keys[-1]))
        work.signals.unfinished = True
    else:
        work.notes.drop(notes.SPREADING, spreading.subject())
        if not (keys or spreading.after or spreading.ended):
            feeds.unfollow(work, spreading.name)
    work.needs_tick |= bool(keys) and not work.is_tick
    work.flush()
    return heard


def _hear(work: UnitOfWork, series: SeriesState, spreading: Spreading) -> bool:
    out = Settlement()
    if spreading.ended:
        listening.leader_ended(series, leader_in(spreading.name) or "", spreading.ended, work.now, out)
    elif not listening.hear(series, spreading, work.now):
        return False
    work.save(series, out)
    return True


def gather(work: UnitOfWork, series: SeriesState, run: RunState, out: Settlement) -> tuple[Signal, ...]:
    """The signals for an attempt that is about to start: those of the attempt before, or the oldest that wait."""
    if run.signals is not None:
        return tuple(_as_heard(work, series, row) for row in work.tx.signals(run.signals))
    waiting = [_positions(work, series, feed) for feed in series.feeds or ()]
    positions = list(merge(*waiting))
    if len(positions) > MOST_WAITING:
        listening.pass_over(series, max(run.count - MOST_WAITING, 1), work.now, out)
    taken = listening.fitting(work.tx.signals(positions[-MOST_WAITING:][:MOST_IN_A_WAKE]))
    if taken:
        left = [sum(position > taken[-1].position for position in each) for each in waiting]
        listening.take(series, run, taken, left, work.now)
    return tuple(_as_heard(work, series, row) for row in taken)


def _as_heard(work: UnitOfWork, series: SeriesState, row: SignalRow) -> Signal:
    """A user may wait on any name and follow a run that fails, and must not read the host's data by doing so."""
    signal = signal_of(row)
    if not series.lineage:
        return signal
    if signal.outcome is not None:
        failed = signal.outcome not in SUCCESSES and signal.payload
        return evolve(signal, payload=redacted(signal.payload)) if failed else signal
    if row.owner or not _is_the_hosts(work, signal.name) or _is_offered(work, series, signal.name):
        return signal
    return evolve(signal, payload=None if signal.payload is None else listening.WITHHELD, id=None)


def _is_the_hosts(work: UnitOfWork, name: str) -> bool:
    """Whether a series with no owner waits on it."""
    return bool(work.tx.notes_under(f"{notes.LISTENER.prefix}{name}\t\t", limit=1))


def _is_offered(work: UnitOfWork, series: SeriesState, name: str) -> bool:
    note = work.notes.get(notes.TERMS, series.id)
    terms = terms_from(note.value) if note else Terms()
    return bool(terms.signals) and terms.signals_without(name) is None


def _positions(work: UnitOfWork, series: SeriesState, feed: Feed) -> list[int]:
    """Of the newest that wait in a feed, in order."""
    if not feed.waiting:
        return []
    sources: Iterable[tuple[str, str]] = {(feed.name, ""), (feed.name, feed.owner)}
    if series.lineage:
        sources = [*sources, (FROM_OWNER + feed.name, feed.owner)]
    found = (
        work.tx.signal_positions(*each, feed.taken_to, feed.newest, MOST_WAITING + 1) for each in sources
    )
    return sorted(position for each in found for position in each)


def prune(work: UnitOfWork, before: int) -> None:
    work.changes.drop_signals += work.tx.old_signals(min(before, work.now - LEAST_AGE), PAGE)


def erase(work: UnitOfWork, owner: str) -> bool:
    """One page of an owner's. Says whether there were any."""
    work.changes.drop_signals += (found := work.tx.old_signals(2**62, PAGE, owner=owner))
    return bool(found)
