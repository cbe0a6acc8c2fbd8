"""What fits under an account's ceilings, and moving its ledger on to a new day."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.budget import MONTHLY, RUNS, WINDOWS, Ceiling, Limits, Usage, Window
from ..model.snapshots import EntryKind
from ..state.accounts import MISSION, SERIES, STORE, Account, Period
from ..state.entries import FAILED_CAUSE, Notice
from ..state.series import SeriesState
from ..state.waits import ceiling_causes
from ..time.units import DAY
from .results import Settlement

STORE_PERIODS_KEPT = 90
NEVER = 2**62  # as the time at which a ceiling lifts

_CALENDAR = [(window, window.first_day) for window in WINDOWS.values() if window.first_day]


class Shortage(NamedTuple):
    account: Account
    ceiling: Ceiling
    spent: bool  # booked spend is in the way, and not just other runs' reservations


def start_day(account: Account, now: int) -> None:
    """Starts a new UTC day if one has come. A small step back over midnight is not a new day."""
    ledger, today = account.ledger, now // DAY
    if ledger.day - today in (0, 1):
        return
    if ledger.runs or ledger.steps or ledger.usd or ledger.tokens:
        for window, first_day in _CALENDAR:
            if (old := first_day(ledger.day)) != (new := first_day(today)):
                _start_period(account, window, old, new)
    account.owed = account.owed and [each for each in account.owed if each.day >= today]
    same_month = ledger.alerted and MONTHLY.end(ledger.day * DAY) == MONTHLY.end(now)
    lasting = [what for what in ledger.alerted or () if same_month and what.startswith(MONTHLY.name)]
    ledger.day, ledger.unmetered, ledger.alerted = today, 0, lasting or None


def _start_period(account: Account, window: Window, old: int, new: int) -> None:
    """The period that ends is remembered, so that a jump of the clock and its correction do not reset a ceiling."""
    ledger, already = account.ledger, Usage()
    if account.ceilings or not account.scope.startswith(SERIES):
        periods = {each.first_day: each for each in ledger.past or () if each.window == window.name}
        if new in periods:
            already = periods.pop(new).spent
        if spent := ledger.spent(window):
            periods[old] = Period(window.name, old, spent)
        others = [each for each in ledger.past or () if each.window != window.name]
        kept = STORE_PERIODS_KEPT if account.scope == STORE else 1
        ledger.past = others + list(periods.values())[-kept:]
    ledger.marks = (ledger.marks or {}) | {window.name: ledger.total - already}


def fit(accounts: Sequence[Account], want: Usage, firm: Limits | None) -> Shortage | None:
    """Whether `want` can be reserved. Its amounts that are not `firm` are cut down to what is left.

    A run that counts as one needs some room under every ceiling, since it may spend what it did not ask for.
    One that does not, which is a monitor, is held only by the ceilings on what it has been seen to use.
    """
    crowded = None
    for account in accounts:
        for ceiling in account.ceilings:
            dimension = ceiling.dimension
            wanted, left = getattr(want, dimension), account.ledger.left(ceiling)
            if not wanted and not want.runs:
                continue
            if wanted >= left:
                if left <= 0 or (wanted > left and firm and getattr(firm, dimension) is not None):
                    return Shortage(account, ceiling, spent=True)
                setattr(want, dimension, wanted := left)
            if crowded is None and (wanted or 1) > left - account.ledger.held(dimension):
                crowded = Shortage(account, ceiling, spent=False)
    return crowded


def reserve(accounts: Sequence[Account], amount: Usage, sign: int = 1) -> None:
    """With a `sign` of -1 it gives the amount back."""
    if runs := sign * amount.runs:
        for account in accounts:
            account.ledger.held_runs += runs
    if amount.usd or amount.tokens or amount.steps:
        usd, tokens, steps = sign * amount.usd, sign * amount.tokens, sign * amount.steps
        for account in accounts:
            ledger = account.ledger
            ledger.held_usd += usd
            ledger.held_tokens += tokens
            ledger.held_steps += steps


def count_run(accounts: Sequence[Account]) -> None:
    for account in accounts:
        account.ledger.runs += 1


def charge(accounts: Sequence[Account], amount: Usage) -> None:
    """Dollars, tokens and steps. A run is counted when it ends."""
    for account in accounts:
        ledger = account.ledger
        ledger.usd += amount.usd
        ledger.tokens += amount.tokens
        ledger.steps += amount.steps


def reached(accounts: Sequence[Account]) -> Shortage | None:
    """A ceiling that stops runs in progress. One on the number of runs only stops new ones."""
    for account in accounts:
        for ceiling in account.ceilings:
            if ceiling.dimension != RUNS and account.ledger.left(ceiling) <= 0:
                return Shortage(account, ceiling, spent=True)
    return None


def end_of(window: Window, now: int) -> int:
    return window.end(now) or NEVER


def least_room(series: SeriesState, dimension: str) -> int:
    """What a ceiling must have left for the series to start a run."""
    budget = series.spec.run_budget
    return 1 if budget is None or series.spec.posted else getattr(budget, dimension) or 1


def spent_ceiling(account: Account) -> Ceiling | None:
    """The longest-lasting of those that have nothing left."""
    return next((each for each in account.ceilings if account.ledger.left(each) <= 0), None)


def note_used_up(series: SeriesState, accounts: Sequence[Account], now: int, out: Settlement) -> None:
    """For a series that has just been charged. Its own ceiling counts only if it has a run to make under it."""
    for account in accounts:
        for ceiling in account.ceilings:
            if account.ledger.left(ceiling) < least_room(series, ceiling.dimension):
                until = end_of(ceiling.window, now)
                if account is not accounts[0] or series.feeds or (series.fire_at or NEVER) < until:
                    out.used_up += ((account.scope, until),)
                    break


def first_today(account: Account, what: str) -> bool:
    """True once a day for each `what`, so that each raises one alert. A monthly ceiling's is once a month."""
    alerted = account.ledger.alerted or []
    if what in alerted:
        return False
    account.ledger.alerted = [*alerted, what]
    return True


def is_shared(account: Account) -> bool:
    """Between owners."""
    return account.scope.startswith((STORE, MISSION))


def ceiling_name(series: SeriesState, shortage: Shortage) -> str:
    """As the series' user reads it. The size of what owners share is the host's business."""
    account, ceiling, _ = shortage
    if series.owner and is_shared(account):
        return f"{account.whose} {ceiling.window.adjective} ceiling"
    return account.describe(ceiling).replace(f"series {series.id}'s", "its own")


def ceiling_alert(series: SeriesState, shortage: Shortage) -> Notice | None:
    """A ceiling's one alert, unless it has been raised. An allowance that runs out is news for its user instead."""
    window, dimension, _ = shortage.ceiling
    if not first_today(shortage.account, f"{window.name} {dimension}"):
        return None
    own = not is_shared(shortage.account)
    name = ceiling_name(series, shortage) if own else shortage.account.describe(shortage.ceiling)
    text = f"{series.label()} is stopped by {name}. Runs that draw on it start again {window.lifts}."
    if shortage.account.is_allowance(shortage.ceiling) and series.spec.report:
        series.reports += 1
        return Notice(EntryKind.REPORT, text, FAILED_CAUSE, None, series.session, series.reports)
    scope = shortage.account.scope
    return Notice(
        EntryKind.ALERT,
        text,
        "ceiling",
        session=series.session if own else "",
        topic=f"{ceiling_causes(scope)}{window.name} {dimension}",
        ends_at=window.end(shortage.account.ledger.day * DAY),
        shared=not own,
    )
