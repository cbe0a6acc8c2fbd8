"""Whether a due occurrence starts, is posted, is skipped or waits.

`next_occurrence` finds it, `admit` decides, and `start`, `post`, `skip` or `waiting.join` carries the decision out.
"""

from collections.abc import Sequence
from typing import NamedTuple

from attrs import define

from ..model.budget import Usage
from ..model.lane import LaneTerms
from ..model.snapshots import EntryKind
from ..model.wake import Signal
from ..settings import Settings
from ..state import lease, waits
from ..state.accounts import SERIES, Account
from ..state.entries import Notice
from ..state.runs import BACKFILL, HEARD, OK, RUNNING, SKIPPED, RunState
from ..state.series import ACTIVE, LEAST_LATENESS, SeriesState
from ..state.showing import not_here
from ..time.timetables import Span
from ..time.units import MINUTE, duration_text, local_text
from . import (
    backfills,
    chains,
    history,
    ledger,
    listening,
    rationing,
    spending,
    status,
    telling,
    timing,
    waiting,
)
from .ledger import Shortage
from .obstacles import Conditions, entry_kind, limit_in_the_way, others_in_the_way
from .results import Settlement
from .waiting import Wait

MEND_ACCOUNT = "Restore it, or set its ceilings again to start it afresh."


@define(weakref_slot=False)
class Occurrence:
    run: RunState
    span: Span | None = None  # what it takes from the timetable, if that is where it comes from
    signals: tuple[Signal, ...] = ()  # those that it is for, once they have been gathered


@define(weakref_slot=False)
class Start:
    turn: str  # the session that it takes, if others may use that
    reserve: Usage
    free: bool = False


class Post(NamedTuple):
    kind: EntryKind


class Skip(NamedTuple):
    reason: str
    alert: Notice | None = None
    shortage: Shortage | None = None  # the ceiling that skips it
    limit: Wait | None = None  # what it would have waited for, had it been a one-shot


class PutOff(NamedTuple):
    """For the next run of a backfill."""

    reason: str
    alert: Notice | None = None


def next_occurrence(series: SeriesState, conditions: Conditions, out: Settlement) -> Occurrence | None:
    """What the series would run now: a retry, else the earliest of its live work, else its backfill's next."""
    now, fire_at = conditions.now, series.fire_at
    if series.status != ACTIVE or (fire_at is not None and fire_at > now):
        fire_at = None
    if series.retry is not None:
        catch_up_retry(series, series.retry, conditions, out)
        return Occurrence(series.retry) if series.retry_at <= now else None
    if series.queued or series.heard_at or series.backfill:
        live_at = series.live_at()
        # Signals may wait for hours at a ceiling, and lose nothing by it, so what was asked for goes before them.
        if series.queued and (
            series.queued[0].due == live_at or (live_at != fire_at and series.queued[0].due <= now)
        ):
            return Occurrence(series.queued[0])
        if live_at is None or live_at > now:
            backfill_at = series.backfill_at()
            return (
                None if backfill_at is None or backfill_at > now else Occurrence(backfills.occurrence(series))
            )
        if live_at != fire_at:
            return Occurrence(listening.occurrence(series))
    return None if fire_at is None else due_occurrence(series, now)


def due_occurrence(series: SeriesState, now: int) -> Occurrence:
    span = timing.fired_by(series, now, catching_up=True)
    return Occurrence(history.occurrence_of(series, span), span)


def catch_up_retry(series: SeriesState, run: RunState, conditions: Conditions, out: Settlement) -> None:
    """A retry stands for what fell due while it waited. Where it cannot, that waits or is skipped."""
    now = conditions.now
    if series.status != ACTIVE or series.fire_at is None or series.fire_at > now or series.spec.once:
        return
    span = timing.fired_by(series, now)
    if history.can_absorb(series, run):
        history.absorb(series, run, span, timing.after_firing(series, span, now, conditions.up_since), out)
    elif not series.next_waits_for(run):
        history.skip_span(series, span, "an earlier occurrence was waiting to be tried again", now, out)


def unknown_here(series: SeriesState) -> Wait:
    """For a series whose spec this node cannot read in full."""
    return Wait(waits.NODE + series.spec.unknown, not_here(series))


def admit(
    series: SeriesState, occurrence: Occurrence, accounts: Sequence[Account], conditions: Conditions
) -> Start | Post | Skip | Wait | PutOff:
    """`accounts` are those that it would draw on, from its own to the store's.

    It looks first at what may take hours to change, so that a series never holds up a short queue with a long wait.
    """
    run, spec = occurrence.run, series.spec
    if not run.asked and (decision := _mistimed(series, occurrence, conditions.now)):
        return decision
    for account in accounts:
        if account.damage:
            return damaged_account(account)
    accounts, want, free = needs(series, run, accounts, conditions.settings)
    if backfill := run.source == BACKFILL and run is not series.retry:
        if reason := backfills.lack_of_room(series, accounts, want, conditions.settings):
            return PutOff(reason)
    shortage = ledger.fit(accounts, want, None if spec.posted else spec.run_budget)
    if limit := limit_in_the_way(series, accounts, shortage, conditions, free=free):
        if backfill:
            return PutOff(limit.reason, limit.alert)
        waits_for_room = run.source in HEARD or (spec.once and not run.manual)
        return limit if waits_for_room else Skip(limit.reason, limit.alert, shortage, limit)
    if series.owner and occurrence.span is not None and not spec.once:
        if kept := rationing.kept_for_others(series, accounts, want, conditions.now):
            reason = f"{ledger.ceiling_name(series, kept)} is short, and it is other owners' turn"
            return Skip(reason, ledger.ceiling_alert(series, kept), kept)
    session = session_of(series, conditions.settings) if spec.takes_turn else ""
    if session or series.owner or shortage or conditions.queues:
        if wait := others_in_the_way(series, session, accounts, shortage, want, conditions):
            return wait
    return Post(entry_kind(series)) if spec.posted else Start(session, want, free)


def needs(
    series: SeriesState,
    run: RunState,
    accounts: Sequence[Account],
    settings: Settings,
    terms: LaneTerms | None = None,
) -> tuple[Sequence[Account], Usage, bool]:
    """The accounts with the ceilings that hold this attempt, what it reserves in them, and whether it is free."""
    if spending.is_free(series, settings, terms):
        return [account.without_ceilings_on_spend() for account in accounts], Usage(runs=1), True
    return accounts, spending.reservation(series, run), False


def session_of(series: SeriesState, settings: Settings) -> str:
    return series.session or settings.mission_session(series.mission)


def damaged_account(account: Account) -> Wait:
    reason = f"{account.whose} account cannot be read ({account.damage})"
    text = f"Series are held back, because {reason}. {MEND_ACCOUNT}"
    cause = waits.ACCOUNT + account.scope
    return Wait(cause, reason, first_alert=Notice(EntryKind.ALERT, text, "broken", topic=cause))


def time_left(series: SeriesState, run: RunState, now: int) -> int | None:
    """How much longer an occurrence may wait under `max_lateness`."""
    if (most := series.spec.max_lateness) is None:
        return None
    return max(most, LEAST_LATENESS) - timing.lateness(series, run.last_due, now)


def too_late(series: SeriesState) -> Skip:
    return Skip(f"it was later than its max_lateness of {duration_text(series.spec.max_lateness or 0)}")


def _mistimed(series: SeriesState, occurrence: Occurrence, now: int) -> Skip | Wait | None:
    """Equal causes give equal words, so that skips can share a record."""
    run, hours = occurrence.run, series.spec.hours
    if series.spec.max_lateness is not None and (time_left(series, run, now) or 0) < 0:
        return too_late(series)
    if occurrence.span is not None:
        if series.passed and run.due in series.passed:
            return Skip("the clock went back, and this due time is already on record")
        if run.due < series.backoff_until:
            return Skip(f"backing off after {series.failures} failures in a row")
    if hours is None or hours.include(now):
        return None
    if occurrence.span is None:
        reason = f"it is outside the active hours {hours} ({hours.tz})"
        return Wait(
            f"{waits.HOURS}{hours} {hours.tz}",
            reason,
            until=hours.next_opening(now),
            told=run.source in HEARD,
        )
    if timing.lateness(series, run.due, now) > MINUTE:
        return Skip(f"it was missed, and it is now outside the active hours {hours}")
    return None


def _take(series: SeriesState, occurrence: Occurrence, conditions: Conditions | None) -> RunState:
    """Moves the series past this occurrence. Without `conditions` it does not fire."""
    run, span = occurrence.run, occurrence.span
    if series.waits_for or series.called_for or series.favoured or series.turn:
        waiting.leave(series)
    if span is not None:
        series.seq, following = run.seq, span.following
        if conditions is not None:
            series.iterations += 1
            following = timing.after_firing(series, span, conditions.now, conditions.up_since)
        timing.set_due(series, following)
    elif run is series.retry:
        series.retry = None
    elif not run.source:
        series.queued = (series.queued or [])[1:] or None
    else:
        run.seq = series.seq = series.seq + 1
        if run.source == BACKFILL:
            backfills.take(series, run)
        elif conditions is None:
            listening.drop_waiting(series)
        else:
            series.iterations += 1
            timing.set_due(series, series.due)
            listening.plan(series, conditions.now)
    return run


def skip(series: SeriesState, occurrence: Occurrence, decision: Skip, now: int, out: Settlement) -> None:
    out.add(decision.alert)
    history.skip(series, run := _take(series, occurrence, None), decision.reason, now, out)
    if decision.shortage is not None and decision.shortage.spent and occurrence.span is not None:
        rationing.went_without(series, decision.shortage, now)
    if (limit := decision.limit) and limit.cause.startswith(waits.CEILING):
        scope = decision.shortage.account.scope if decision.shortage and decision.shortage.spent else None
        out.used_up += ((scope or SERIES + series.id, limit.until or ledger.NEVER),)
    if series.is_one_shot() and run.outcome == SKIPPED:
        telling.no_answer(series, run, now, out)
    status.finish_if_spent(series, now)


def post(
    series: SeriesState,
    occurrence: Occurrence,
    decision: Post,
    accounts: Sequence[Account],
    conditions: Conditions,
    entry_id: str,
    out: Settlement,
) -> Notice:
    """A task or an ambient entry is delivered by the commit that claims it. Returns that entry."""
    run, now = _take(series, occurrence, conditions), conditions.now
    history.place(series, run)
    ledger.count_run(accounts)
    ledger.note_used_up(series, accounts, now, out)
    conditions.entries[decision.kind] += 1
    run.attempt, run.usd = run.attempt + 1, run.usd or 0
    run.started = run.ended = series.last_run_at = now
    run.outcome, run.reason = OK, f"put in the inbox as {decision.kind} {entry_id}"
    history.conclude(series, run, now, out)
    chains.pass_on(series, run, out)
    if series.feeds:
        listening.after_run(series, now, out)
    if series.backfill:
        backfills.after_run(series, run, now, out)
    status.finish_if_spent(series, now)
    data = [signal.quoted(series.spec.tz) for signal in occurrence.signals]
    if run.source == BACKFILL:
        data.append(f"This makes up for {local_text(run.due, series.spec.tz)}.")
    text = "\n\n".join(filter(None, [series.prompt, run.context, *data]))
    return Notice(decision.kind, text, None, series.key(run), series.session, run.ordinal)


def start(
    series: SeriesState,
    occurrence: Occurrence,
    decision: Start,
    accounts: Sequence[Account],
    conditions: Conditions,
    node: str,
) -> RunState:
    """Takes the lease, the session's turn and the reservation for one attempt."""
    run, turn = _take(series, occurrence, conditions), decision.turn
    if run.ordinal:
        run.ended = run.reason = run.reply = None
        run.outcome, run.priced, run.fallback_usd = RUNNING, False, 0
        run.in_outage = run.overtaken = False
    else:
        history.place(series, run)
    run.attempt += 1
    series.without_since = 0
    run.tries += 1
    run.started = series.last_run_at = conditions.now
    run.session = turn or (not run.resumed and run.session) or f"{series.id}-{run.seq}"
    run.resumed = bool(turn)
    in_session = conditions.settings.has_sessions and series.spec.calls_agent and not decision.free
    run.child, run.transcribed = in_session and not turn, in_session and conditions.settings.keeps_transcripts
    run.reserved, run.free = decision.reserve, decision.free
    ledger.reserve(accounts, decision.reserve)
    series.move_lease(lease.RUNNING)
    series.lease, series.node, series.turn = run, node, turn
    if turn:
        conditions.turns[turn] = series.n
        if series.opens:  # the next in its session has nothing to gain from a look
            series.opens = [cause for cause in series.opens if cause != waits.SESSION + turn]
    return run
