"""Owners take turns across days at a shared daily ceiling that is short.

The order of a queue does that for runs that are due together. It cannot for one that is due at 09:00, when others
have spent the day's room at 06:00. So a series that such a ceiling skips is *owed* room on the next day, and that room
is kept from those that have gone without for less long. What is owed lapses with its day.
"""

from collections.abc import Sequence

from ..model.budget import DAILY, DIMENSIONS, Usage
from ..state.accounts import Account, Owed
from ..state.runs import RunState
from ..state.series import TOP_RANK, SeriesState
from ..time.units import DAY
from . import spending
from .ledger import Shortage, is_shared


def kept_for_others(
    series: SeriesState, accounts: Sequence[Account], want: Usage, now: int
) -> Shortage | None:
    """For an occurrence of an owner's recurring series. One that the host gave high priority takes no turns."""
    today = now // DAY
    for account in accounts:
        if (
            account.owed
            and series.spec.calls_agent
            and (series.agents_priority or series.spec.hosts_rank != TOP_RANK)
        ):
            since = series.without_since or today
            ahead = [each.amount for each in account.owed if each.day == today and each.since < since]
            for ceiling in account.ceilings:
                dimension = ceiling.dimension
                kept = sum(getattr(amount, dimension) for amount in ahead) if ceiling.window is DAILY else 0
                room = account.ledger.left(ceiling) - account.ledger.held(dimension)
                if kept and room - kept < (getattr(want, dimension) or 1):
                    return Shortage(account, ceiling, spent=True)
    return None


def give_back(series: SeriesState, accounts: Sequence[Account], now: int) -> None:
    """For a series whose occurrence has started or been skipped: room is no longer kept for it."""
    amount, series.owed = Usage(*series.owed or ()), None
    for account in accounts:
        for each in account.owed or ():
            if (account.scope, each.day, each.since) == (series.owed_by, now // DAY, series.without_since):
                each.amount.add(amount, -1)
    series.owed_by = ""


def went_without(series: SeriesState, shortage: Shortage, now: int) -> None:
    """For a series that a ceiling has just skipped."""
    account, today = shortage.account, now // DAY
    if not series.owner or not series.spec.calls_agent:
        return
    if shortage.ceiling.window is not DAILY or not is_shared(account):
        return
    since = series.without_since = series.without_since or today
    if series.fire_at is None or series.fire_at // DAY != today + 1:
        return
    amount = _likely_cost(series, account)
    series.owed, series.owed_by = [getattr(amount, each) for each in DIMENSIONS], account.scope
    account.owed = account.owed or []
    for each in account.owed:
        if (each.day, each.since) == (today + 1, since):
            return each.amount.add(amount)
    account.owed.append(Owed(today + 1, since, amount))


def _likely_cost(series: SeriesState, account: Account) -> Usage:
    """What it would reserve. If it has never run, what the account's runs have cost on average."""
    want, all_runs = spending.reservation(series, RunState(0, 0, 0, 0)), account.ledger.total
    for dimension in DIMENSIONS if series.last_cost is None and all_runs.runs else ():
        setattr(want, dimension, getattr(want, dimension) or getattr(all_runs, dimension) // all_runs.runs)
    return want
