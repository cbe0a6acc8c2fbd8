"""What an attempt reserves, and what its steps and its end are charged. `accounts` go from narrowest to the store's."""

from collections.abc import Sequence
from functools import lru_cache

from ..model.budget import NANOS, RUNS, Limits, Usage, amount_text, dollars_text
from ..model.lane import LaneTerms
from ..model.snapshots import EntryKind
from ..model.wake import Step
from ..settings import Settings
from ..state.accounts import SERIES, Account
from ..state.entries import Notice
from ..state.runs import CRASHED, FAILED, OVER_BUDGET, RunState
from ..state.series import Cost, SeriesState
from ..time.units import MINUTE
from . import ledger
from .results import Ending, Settlement

FALLBACK_PRICE = 5 * NANOS // 1_000_000  # of a token that is reported without dollars
QUICK_FAILURE = MINUTE
ENDED = "the run has ended"

_LEDGER_SIZE = 2**62
_NO_LIMITS = Limits()


def is_free(series: SeriesState, settings: Settings, terms: LaneTerms | None = None) -> bool:
    """Whether it is in a free lane. One that has been seen to spend all the same is held by ceilings like any other.

    `terms` are its lane's, for a scheduler that may not host that.
    """
    terms, cost = terms or settings.lanes.get(series.spec.lane), series.last_cost
    return terms is not None and terms.free and not (cost and (cost.usd or cost.tokens))


def reservation(series: SeriesState, run: RunState) -> Usage:
    """What an attempt sets aside: its run budget less what earlier attempts used, or the last run's cost."""
    spec, cost = series.spec, series.last_cost
    if spec.posted:
        return Usage(runs=1)
    want = Usage(0, 0, 0, 1 if spec.calls_agent else 0)
    if cost is not None:
        want.usd, want.tokens, want.steps = cost.usd or 0, cost.tokens or 0, cost.steps
    if spec.run_budget is not None:
        used = run.reported()
        for dimension, limit in spec.run_budget.items():
            setattr(want, dimension, max(limit - getattr(used, dimension), 0))
    return want


@lru_cache(maxsize=1024)
def _run_limits(budget: Limits | None, max_steps: int | None) -> tuple[tuple[str, int], ...]:
    """Only an empty `Budget()` lifts the default on steps."""
    if budget == _NO_LIMITS:
        return ()
    budget = budget or _NO_LIMITS
    return tuple(budget._replace(steps=budget.steps or max_steps).items())


def run_ceiling(series: SeriesState, run: RunState, settings: Settings) -> str | None:
    """The run's own ceiling, if it has reached one."""
    used = run.reported()
    for dimension, limit in _run_limits(series.spec.run_budget, settings.max_steps):
        if getattr(used, dimension) >= limit:
            return f"the run's ceiling of {amount_text(dimension, limit)}"
    return None


def left(series: SeriesState, run: RunState, accounts: Sequence[Account], settings: Settings) -> Limits:
    """What a run in progress may spend before the nearest ceiling stops it."""
    used = run.reported()
    limits = _run_limits(series.spec.run_budget, settings.max_steps)
    rooms = [(dimension, limit - getattr(used, dimension)) for dimension, limit in limits]
    rooms += [
        (each.dimension, account.ledger.left(each)) for account in accounts for each in account.ceilings
    ]
    least = dict(sorted(rooms, reverse=True))  # of each dimension, the last counts
    return Limits(**{dimension: max(room, 0) for dimension, room in least.items() if dimension != RUNS})


def charge_step(run: RunState | None, step: Step, accounts: Sequence[Account]) -> Usage | None:
    """Charges a step to the accounts and to its run, if that is still known. None if the ledger cannot hold it."""
    estimate = _estimate_change(run, step)
    amount, store = Usage((step.usd or 0) + estimate, step.tokens or 0, step.steps), accounts[-1].ledger
    if not step.steps:  # a correction takes back no more than its own run has booked
        booked = run.reported() if run is not None else Usage()
        amount.usd, amount.tokens = max(amount.usd, -booked.usd), max(amount.tokens, -booked.tokens)
    if store.usd + amount.usd > _LEDGER_SIZE or store.tokens + amount.tokens > _LEDGER_SIZE:
        return None
    ledger.charge(accounts, amount)
    if run is not None:
        run.steps += step.steps
        if amount.tokens or (step.tokens is not None and step.steps):
            run.tokens = (run.tokens or 0) + amount.tokens
        if step.usd is not None or estimate:
            run.usd, run.priced = (run.usd or 0) + amount.usd, True
        if estimate:
            run.fallback_usd += estimate
            run.estimated = estimate > 0 or (run.attempt > 1 and run.estimated)
        run.estimated |= step.estimated
    return amount


def _estimate_change(run: RunState | None, step: Step) -> int:
    """Tokens without dollars add to the attempt's estimate. Dollars that cover earlier tokens take it all back."""
    if step.usd is None:
        return FALLBACK_PRICE * (step.tokens or 0)
    return -run.fallback_usd if run is not None and step.covers_earlier else 0


def spend(
    series: SeriesState,
    run: RunState | None,
    step: Step,
    accounts: Sequence[Account],
    settings: Settings,
    *,
    live: bool,
) -> Settlement:
    """Books one step. It is `live` if its attempt still holds the lease; a late one is booked all the same."""
    out = Settlement()
    if (amount := charge_step(run, step, accounts)) is None:
        out.stop = "it reported more than the store's ledger can hold"
        return out
    if step.usd is None and step.tokens and accounts[-1].first_time("fallback_price"):
        price = dollars_text(FALLBACK_PRICE * 1_000_000 / NANOS)
        text = (
            f"{series.label()} reports tokens without their cost, so such tokens are estimated at {price} a million. "
            "Give the model's price with the adapter's prices=, or report it with wake.spend(usd=...)."
        )
        out.add(Notice(EntryKind.ALERT, text, "unpriced", series.key(run) if run else None, shared=True))
    if run is None or not live:
        out.stop, out.amended = ENDED, run if run is not None and run.ended is not None else None
        return out
    held = run.reserved
    assert held is not None
    used = Usage(
        max(min(held.usd, amount.usd), 0),
        max(min(held.tokens, amount.tokens), 0),
        min(held.steps, step.steps),
    )
    held.add(used, -1)
    ledger.reserve(accounts, used, -1)
    out.stop = _reason_to_stop(series, run, accounts, settings, out)
    return out


def _reason_to_stop(
    series: SeriesState, run: RunState, accounts: Sequence[Account], settings: Settings, out: Settlement
) -> str | None:
    for account in accounts:
        if account.damage:
            return f"{account.whose} account cannot be read, so its spend cannot be bounded"
    if (not run.free or run.usd or run.tokens) and (shortage := ledger.reached(accounts)) is not None:
        out.add(ledger.ceiling_alert(series, shortage))
        return f"it reached {ledger.ceiling_name(series, shortage)}"
    ceiling = run_ceiling(series, run, settings)
    return ceiling and f"it reached {ceiling}"


def close(
    series: SeriesState,
    run: RunState,
    ending: Ending,
    accounts: Sequence[Account],
    settings: Settings,
    out: Settlement,
) -> None:
    """Gives back what is left of an attempt's reservation, and charges for what it did not report."""
    reserved, run.reserved = run.reserved, None
    assert reserved is not None
    ledger.reserve(accounts, reserved, -1)
    if ending.called:
        ledger.count_run(accounts)
    if ending.unmetered:
        _not_understood(series, run, ending, reserved, accounts, out)
    elif ending.called and (ending.spent_nothing or run.free):
        run.usd = run.usd or 0
    elif ending.called and run.in_outage and not run.priced and _was_quick(run):
        _count_unmetered(
            accounts
        )  # all the signs are that it was turned away, and the paused lane makes few such
    elif ending.called and (ending.outcome == CRASHED or not run.priced):
        _assume(run, reserved, accounts, crashed=ending.outcome == CRASHED)
    if run.steps:
        _note_cost(series, run, ending, accounts[0], settings, out)


def _was_quick(run: RunState) -> bool:
    return run.outcome == FAILED and (run.ended or 0) - run.started < QUICK_FAILURE


def _note_cost(
    series: SeriesState, run: RunState, ending: Ending, own: Account, settings: Settings, out: Settlement
) -> None:
    """Keeps what a metered run cost, for the next to reserve, and tells if it met or passed its own ceiling."""
    used, budget = run.reported(), series.spec.run_budget
    if (ending.called or not series.spec.calls_agent) and (run.priced or not run.estimated):
        series.last_cost = Cost(used.usd if run.priced else None, run.tokens and used.tokens, used.steps)
    if ending.outcome == OVER_BUDGET and (ceiling := run_ceiling(series, run, settings)):
        if ledger.first_today(own, "run"):
            cost = f", having spent {amount_text('usd', used.usd)}" if used.usd else ""
            out.alert(series, "ceiling", f"{series.label()} was interrupted at {ceiling}{cost}.", run)
    elif budget is not None and (over := _overshoot(used, budget)) and ledger.first_today(own, "overshoot"):
        why = "A run can be stopped only when its agent reports cost, and this came too late."
        out.alert(series, "ceiling", f"{series.label()} {over}. {why}", run)


def _overshoot(used: Usage, budget: Limits) -> str | None:
    for dimension, limit in budget.items():
        if (amount := getattr(used, dimension)) > limit:
            return f"spent {amount_text(dimension, amount)} in a run whose ceiling is {amount_text(dimension, limit)}"
    return None


def _not_understood(
    series: SeriesState,
    run: RunState,
    ending: Ending,
    reserved: Usage,
    accounts: Sequence[Account],
    out: Settlement,
) -> None:
    """For an attempt that says that it may have cost more than it reported. It must not pass as free, or as known."""
    _charge_reservation(run, reserved, accounts, dollars_only=True)
    _count_unmetered(accounts)
    run.usd, run.estimated = run.usd or None, bool(run.usd)
    if ledger.first_today(accounts[0], "unknown cost"):
        out.alert(series, "unmetered", f"{series.label()} has a run of unknown cost. {ending.remarks}", run)


def _count_unmetered(accounts: Sequence[Account]) -> None:
    for account in accounts:  # a parent's cap is for its own calls
        if account is accounts[0] or not account.scope.startswith(SERIES):
            account.ledger.unmetered += 1


def _assume(run: RunState, reserved: Usage, accounts: Sequence[Account], *, crashed: bool) -> None:
    """A call of unknown cost is taken to have used what it reserved. With no dollars to go by, it is counted."""
    if reserved.usd or reserved.tokens or reserved.steps:
        _charge_reservation(run, reserved, accounts, dollars_only=bool(run.steps) and not crashed)
    if not reserved.usd and not run.priced:
        _count_unmetered(accounts)


def _charge_reservation(
    run: RunState, reserved: Usage, accounts: Sequence[Account], *, dollars_only: bool
) -> None:
    amount = Usage(reserved.usd) if dollars_only else Usage(reserved.usd, reserved.tokens, reserved.steps)
    if amount:
        ledger.charge(accounts, amount)
        run.estimated, run.assumed = True, run.assumed or Usage()
        run.assumed.add(amount)
        run.usd = (run.usd or 0) + amount.usd if amount.usd else run.usd
        run.tokens = (run.tokens or 0) + amount.tokens if amount.tokens else run.tokens
        run.steps += amount.steps
