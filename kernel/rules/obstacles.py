"""What can stand in the way of a run that is due: a limit that is used up, and other runs."""

from collections.abc import Container, Sequence

from attrs import Factory, define

from ..model.budget import Usage
from ..model.schedule import Mode
from ..model.snapshots import EntryKind
from ..settings import Settings
from ..state import waits
from ..state.accounts import Account
from ..state.entries import Notice
from ..state.series import SeriesState
from ..time.units import DAY
from . import (
    ledger,
)
from .ledger import Shortage
from .waiting import Wait

UNMETERED = "unmetered"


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


def entry_kind(series: SeriesState) -> EntryKind:
    return EntryKind.TASK if series.spec.mode is Mode.TASK else EntryKind.AMBIENT


def is_capped(series: SeriesState, own: Account, settings: Settings) -> bool:
    """Whether it has made all the calls of unknown cost that it may today."""
    cap = settings.max_unmetered_calls
    return cap is not None and own.ledger.unmetered >= cap and series.spec.calls_agent


def limit_in_the_way(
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
        if free or not is_capped(series, own, settings):
            return None
        cause, until = waits.ceiling_causes(own.scope) + UNMETERED, (conditions.now // DAY + 1) * DAY
        reason = f"it has made {settings.max_unmetered_calls} agent calls of unknown cost today"
        fix = "Report cost with wake.spend(usd=...), even if it is 0, or raise max_unmetered_calls."
        first, text = ledger.first_today(own, UNMETERED), f"is held back: {reason}. {fix}"
    text, alert = f"{series.label()} {text}", None
    if first and series.spec.posted:
        alert = Notice(EntryKind.ALERT, text, "backlog", topic=cause, shared=True)
    elif first:
        alert = Notice(EntryKind.ALERT, text, "ceiling", session=series.session, topic=cause, ends_at=until)
    # An inbox can empty, which closes its alert, and fill again on the same day. A long wait must then tell.
    return Wait(cause, reason, until, alert, told=not series.spec.posted)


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


def others_in_the_way(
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
