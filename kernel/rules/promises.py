"""Whether a series' next run has room, for the confirmation that promises it."""

from collections.abc import Sequence

from attrs import evolve

from ..state.accounts import Account
from ..state.runs import RunState
from ..state.series import SeriesState
from . import ledger, spending
from .ledger import Shortage, is_shared


def shortage(series: SeriesState, accounts: Sequence[Account], now: int) -> str | None:
    if (at := series.wake_at() or (now if series.listens() else None)) is None:
        return None

    def lasting(account: Account) -> Account:
        ceilings = tuple(each for each in account.ceilings if (each.window.end(now) or at + 1) > at)
        return evolve(account, ceilings=ceilings)

    if found := _used_up(series, [lasting(account) for account in accounts]):
        fate = "It will wait" if series.spec.once or series.due is None else "Its runs will be skipped"
        return (
            f"There is no room for its next run under {ledger.ceiling_name(series, found)}. "
            f"{fate} until that lifts, {found.ceiling.window.lifts}."
        )
    if found := _used_up(series, [each for each in accounts if is_shared(each)]):
        return (
            f"There may be no room for its next run: {ledger.ceiling_name(series, found)} is used up now, "
            "and owners take turns when it is short."
        )
    return None


def _used_up(series: SeriesState, accounts: Sequence[Account]) -> Shortage | None:
    want = spending.reservation(series, series.retry or RunState(0, 0, 0, 0))
    found = ledger.fit(accounts, want, None if series.spec.posted else series.spec.run_budget)
    return found if found and found.spent else None
