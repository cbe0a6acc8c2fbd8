"""Whether a due occurrence starts, is posted, is skipped or waits.

`next_occurrence` finds it, `admit` decides, and `start`, `post`, `skip` or `waiting.join` carries the decision out.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

from attrs import Factory, define

from ..model.budget import Usage
from ..model.schedule import Mode
from ..model.snapshots import EntryKind
from ..settings import Settings
from ..state import lease, waits
from ..state.accounts import Account
from ..state.entries import Notice
from ..state.runs import OK, RUNNING, SKIPPED, RunState
from ..state.series import ACTIVE, LEAST_LATENESS, SeriesState
from ..state.showing import not_here
from ..time.timetables import Span
from ..time.units import DAY, MINUTE, duration_text
from . import history, ledger, rationing, spending, status, telling, timing, waiting
from .ledger import Shortage
from .results import Settlement
from .waiting import Wait

MEND_ACCOUNT = "Restore it, or set its ceilings again to start it afresh."


@define
class Conditions:
    """What admission needs to know of the world outside one series."""

    now: int
    settings: Settings
    up_since: int = 0  # what fell due before this was missed through downtime
    turns: dict[str, int] = Factory(dict)  # the series that holds each session's turn
    host_turns: dict[str, int] = Factory(dict)  # when the host's own turn in each session lapses
    entries: dict[EntryKind, int] = Factory(dict)  # how many wait in the inbox
    queues: Container[str] = ()  # causes for which others already wait
    stalled: set[str] = Factory(set)  # causes whose first waiter has just been turned back


@define(weakref_slot=False)
class Occurrence:
    run: RunState
    span: Span | None = None  # what it takes from the timetable, unless it is a retry or was asked for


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


def next_occurrence(series: SeriesState, conditions: Conditions, out: Settlement) -> Occurrence | None:
    """What the series would run now: a retry, else the earlier of what was asked for and the trigger's own."""
    now, fire_at = conditions.now, series.fire_at
    if series.status != ACTIVE or (fire_at is not None and fire_at > now):
        fire_at = None
    if series.retry is not None:
        _catch_up_retry(series, series.retry, conditions, out)
        return Occurrence(series.retry) if series.retry_at <= now else None
    if series.queued and (fire_at is None or series.queued[0].due <= fire_at):
        return Occurrence(series.queued[0])
    if fire_at is None:
        return None
    span = timing.fired_by(series, now, catching_up=True)
    return Occurrence(history.occurrence_of(series, span), span)


def _catch_up_retry(series: SeriesState, run: RunState, conditions: Conditions, out: Settlement) -> None:
    """A retry stands for what fell due while it waited. Where it cannot, that is skipped."""
    now = conditions.now
    if series.status != ACTIVE or series.fire_at is None or series.fire_at > now or series.spec.once:
        return
    span = timing.fired_by(series, now)
    if history.can_absorb(series, run):
        history.absorb(series, run, span, timing.after_firing(series, span, now, conditions.up_since), out)
    else:
        history.skip_span(series, span, "an earlier occurrence was waiting to be tried again", now, out)


def unknown_here(series: SeriesState) -> Wait:
    """For a series whose spec this node cannot read in full."""
    return Wait(waits.NODE + series.spec.unknown, not_here(series))


def admit(
    series: SeriesState, occurrence: Occurrence, accounts: Sequence[Account], conditions: Conditions
) -> Start | Post | Skip | Wait:
    """`accounts` are those that it would draw on, from its own to the store's.

    It looks first at what may take hours to change, so that a series never holds up a short queue with a long wait.
    """
    run, spec = occurrence.run, series.spec
    if not run.asked and (decision := _mistimed(series, occurrence, conditions.now)):
        return decision
    for account in accounts:
        if account.damage:
            return damaged_account(account)
    if free := spending.is_free(series, conditions.settings):
        accounts, want = [account.without_ceilings_on_spend() for account in accounts], Usage(runs=1)
    else:
        want = spending.reservation(series, run)
    shortage = ledger.fit(accounts, want, None if spec.posted else spec.run_budget)
    if limit := _limit_in_the_way(series, accounts, shortage, conditions, free=free):
        return limit if spec.once and not run.manual else Skip(limit.reason, limit.alert, shortage)
    if series.owner and occurrence.span is not None and not spec.once:
        if kept := rationing.kept_for_others(series, accounts, want, conditions.now):
            reason = f"{ledger.ceiling_name(series, kept)} is short, and it is other owners' turn"
            return Skip(reason, ledger.ceiling_alert(series, kept), kept)
    session = session_of(series, conditions.settings) if spec.takes_turn else ""
    if session or series.owner or shortage or conditions.queues:
        if wait := _others_in_the_way(series, session, accounts, shortage, want, conditions):
            return wait
    return Post(entry_kind(series)) if spec.posted else Start(session, want, free)


def session_of(series: SeriesState, settings: Settings) -> str:
    return series.session or settings.mission_session(series.mission)


def entry_kind(series: SeriesState) -> EntryKind:
    return EntryKind.TASK if series.spec.mode is Mode.TASK else EntryKind.AMBIENT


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


def _too_late(series: SeriesState) -> Skip:
    return Skip(f"it was later than its max_lateness of {duration_text(series.spec.max_lateness or 0)}")


def _mistimed(series: SeriesState, occurrence: Occurrence, now: int) -> Skip | Wait | None:
    """Equal causes give equal words, so that skips can share a record."""
    run, hours = occurrence.run, series.spec.hours
    if series.spec.max_lateness is not None and (time_left(series, run, now) or 0) < 0:
        return _too_late(series)
    if occurrence.span is not None:
        if series.passed and run.due in series.passed:
            return Skip("the clock went back, and this due time is already on record")
        if run.due < series.backoff_until:
            return Skip(f"backing off after {series.failures} failures in a row")
    if hours is None or hours.include(now):
        return None
    if occurrence.span is None:
        reason = f"it is outside the active hours {hours} ({hours.tz})"
        return Wait(f"{waits.HOURS}{hours} {hours.tz}", reason, until=hours.next_opening(now))
    if timing.lateness(series, run.due, now) > MINUTE:
        return Skip(f"it was missed, and it is now outside the active hours {hours}")
    return None


def _limit_in_the_way(
    series: SeriesState,
    accounts: Sequence[Account],
    shortage: Shortage | None,
    conditions: Conditions,
    *,
    free: bool,
) -> Wait | None:
    """A limit that has been used up. Each has an alert of its own, once a day."""
    own, settings = accounts[0], conditions.settings
    if shortage is not None and shortage.spent:
        return _ceiling_wait(series, shortage, conditions.now)
    if series.spec.posted:
        kind, most = entry_kind(series), settings.max_waiting_entries
        if conditions.entries[kind] < most:
            return None
        cause, until, reason = waits.INBOX + kind, None, f"{most:,} {kind} entries wait in the inbox"
        first, text = ledger.first_today(accounts[-1], kind), f"is held back: {reason}. Acknowledge some."
    else:
        cap = settings.max_unmetered_calls
        if cap is None or own.ledger.unmetered < cap or free or not series.spec.calls_agent:
            return None
        cause, until = waits.ceiling_causes(own.scope) + "unmetered", (conditions.now // DAY + 1) * DAY
        reason = f"it has made {cap} agent calls of unknown cost today"
        fix = "Report cost with wake.spend(usd=...), even if it is 0, or raise max_unmetered_calls."
        first, text = ledger.first_today(own, "unmetered"), f"is held back: {reason}. {fix}"
    text, alert = f"{series.label()} {text}", None
    if first and series.spec.posted:
        alert = Notice(EntryKind.ALERT, text, "backlog", topic=cause, shared=True)
    elif first:
        alert = Notice(EntryKind.ALERT, text, "ceiling", session=series.session, topic=cause, ends_at=until)
    return Wait(cause, reason, until, alert, told=True)


def _ceiling_wait(series: SeriesState, shortage: Shortage, now: int) -> Wait:
    """Series share a queue only if they need the same room, so that a large need holds up no small one."""
    window, dimension, limit = shortage.ceiling
    budget = series.spec.run_budget
    cause = f"{waits.ceiling_causes(shortage.account.scope)}{window.name} {dimension} {limit}"
    return Wait(
        f"{cause} {getattr(budget, dimension, None) or 0}",
        f"{ledger.ceiling_name(series, shortage)} has no room",
        window.end(now),
        ledger.ceiling_alert(series, shortage),
        told=True,
    )


def _others_in_the_way(
    series: SeriesState,
    session: str,
    accounts: Sequence[Account],
    shortage: Shortage | None,
    want: Usage,
    conditions: Conditions,
) -> Wait | None:
    """What other runs hold, or wait for: its session, its owner's share of the slots, and room in each account.

    Where others already queue, it joins them even if there is room, so that it passes none of them.
    """
    most = conditions.settings.max_runs_per_owner if series.owner and series.spec.calls_agent else None
    crowded = None if shortage is None else shortage.account.scope
    until = conditions.host_turns.get(session)
    taken: dict[str, bool] = {}  # by cause, in the order in which it meets them
    if session:
        taken[waits.SESSION + session] = (
            until is not None or conditions.turns.get(session, series.n) != series.n
        )
    if most is not None:
        taken[waits.OWNER + series.owner] = accounts[-2].ledger.held_runs >= most
    for account in accounts if want else ():
        if account.ceilings:
            taken[waits.RESERVED + account.scope] = account.scope == crowded
    for position, (cause, full) in enumerate(taken.items(), 1):
        has_turn = position == 1 and session and series.turn == session
        if full or (conditions.queues and not has_turn and _must_queue(series, cause, conditions)):
            if cause.startswith(waits.SESSION):
                reason = f"session {session} is in another turn"
            elif cause.startswith(waits.OWNER):
                reason, until = f"{series.owner} has {most} runs going, which is max_runs_per_owner", None
            else:
                whose = Account(cause.removeprefix(waits.RESERVED)).whose
                reason, until = f"other runs have reserved what is left of {whose} budget", None
            return Wait(cause, reason, until, has_room=not full, later=list(taken)[position:])
    return None


def _must_queue(series: SeriesState, cause: str, conditions: Conditions) -> bool:
    return cause in conditions.stalled or (
        cause in conditions.queues and cause not in (series.called_for or ())
    )


def expire(series: SeriesState, conditions: Conditions) -> Settlement:
    """For a series whose `expires_at` has come: skips what is too late, wherever it waits."""
    out, now = Settlement(), conditions.now
    if (expires_at := series.expires_at()) is None or expires_at > now:
        return out
    if series.retry is not None:
        _catch_up_retry(series, series.retry, conditions, out)
        occurrence = Occurrence(series.retry)
    else:
        span = timing.fired_by(series, now, catching_up=True)
        occurrence = Occurrence(history.occurrence_of(series, span), span)
    if (left := time_left(series, occurrence.run, now) or 0) < 0:
        skip(series, occurrence, _too_late(series), now, out)
    else:
        series.in_time_until = now + left + 1
    return out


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
    else:
        series.queued = (series.queued or [])[1:] or None
    return run


def skip(series: SeriesState, occurrence: Occurrence, decision: Skip, now: int, out: Settlement) -> None:
    out.add(decision.alert)
    history.skip(series, run := _take(series, occurrence, None), decision.reason, now, out)
    if decision.shortage is not None and decision.shortage.spent and occurrence.span is not None:
        rationing.went_without(series, decision.shortage, now)
    if series.spec.once and run.outcome == SKIPPED:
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
    conditions.entries[decision.kind] += 1
    run.attempt, run.usd = run.attempt + 1, run.usd or 0
    run.started = run.ended = series.last_run_at = now
    run.outcome, run.reason = OK, f"put in the inbox as {decision.kind} {entry_id}"
    history.conclude(series, run, now, out)
    status.finish_if_spent(series, now)
    text = "\n\n".join(filter(None, [series.prompt, run.context]))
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
        run.in_outage = False
    else:
        history.place(series, run)
    run.attempt += 1
    series.without_since = 0
    run.tries += 1
    run.started = series.last_run_at = conditions.now
    run.session = turn or (not run.resumed and run.session) or f"{series.id}-{run.seq}"
    run.resumed = bool(turn)
    run.child = (
        not turn and conditions.settings.has_sessions and series.spec.calls_agent and not decision.free
    )
    run.reserved, run.free = decision.reserve, decision.free
    ledger.reserve(accounts, decision.reserve)
    series.move_lease(lease.RUNNING)
    series.lease, series.node, series.turn = run, node, turn
    if turn:
        conditions.turns[turn] = series.n
        if series.opens:  # the next in its session has nothing to gain from a look
            series.opens = [cause for cause in series.opens if cause != waits.SESSION + turn]
    return run
