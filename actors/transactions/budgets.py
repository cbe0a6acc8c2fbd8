"""Reading and setting ceilings, and spend from outside a run."""

from collections.abc import Mapping
from typing import Any

from attrs import evolve

from ...kernel.checks import label
from ...kernel.errors import Conflict, InvalidInput, OverBudget, shown
from ...kernel.model.budget import Budget, Limits, limits_of
from ...kernel.model.options import WINDOW_BUDGETS
from ...kernel.model.snapshots import Balance
from ...kernel.model.wake import Step
from ...kernel.ports import Filter
from ...kernel.rules import admission, ledger, promises, spending, waiting
from ...kernel.state import waits
from ...kernel.state.accounts import EVERY_OWNER, MISSION, OWNER, SERIES, STORE, Account
from ...kernel.state.series import SeriesState
from ...kernel.state.showing import balance_of
from . import damage, declare, lanes, purge_orders, used_up
from .lookup import Reference, look_up, readable
from .work import UnitOfWork


def _checked(scope: str) -> str:
    kind, _, name = str(scope).partition(":")
    if scope == STORE:
        return scope
    if f"{kind}:" not in (OWNER, MISSION, SERIES) or not name:
        raise InvalidInput(
            "scope", f"{shown(scope)} is not one. Use store, owner:NAME, owner:*, mission:NAME or series:ID."
        )
    return f"{kind}:{label('scope', name)}"


def _series_of(work: UnitOfWork, scope: Reference) -> SeriesState:
    return readable(work, look_up(work, scope._replace(text=_checked(scope.text).removeprefix(SERIES))))


def _shown(work: UnitOfWork, account: Account) -> Balance:
    """An owner whose series were made by agents is shown with the default that binds those."""
    if _usable(account).scope.startswith(OWNER):
        rows = work.tx.find(Filter(owner=account.scope.removeprefix(OWNER)), 0, 100)
        by_agent = not rows or any(row.lineage for row in rows)
        account = account.with_defaults(work.accounts.get(STORE), by_agent=by_agent)
    return balance_of(account)


def _usable(account: Account) -> Account:
    if account.damage:
        raise Conflict(
            f"The account {account.scope} cannot be read ({account.damage}). {admission.MEND_ACCOUNT}"
        )
    return account


def _every_owner(work: UnitOfWork) -> Balance:
    ledger.start_day(account := Account(EVERY_OWNER), work.now)
    account.set_limits(_usable(work.accounts.get(STORE)).for_owners or {})
    return balance_of(account)


def balance(work: UnitOfWork, scope: Reference) -> Balance:
    if (name := _checked(scope.text)) == EVERY_OWNER:
        return _every_owner(work)
    if not name.startswith(SERIES):
        return _shown(work, work.accounts.get(name))
    return _shown(work, work.accounts.own(_series_of(work, scope)))


def balances(work: UnitOfWork, after: str, limit: int) -> list[Balance]:
    """The store, and then the shared accounts by name. One that cannot be read is left out."""
    store, start = work.accounts.get(STORE), "" if after == STORE else after
    found, last = list[str](), start
    while len(found) < limit and (rows := work.tx.accounts_under("", last, limit)):
        last, scopes = (
            rows[-1].scope,
            [row.scope for row in rows if row.scope not in (STORE, OWNER, EVERY_OWNER)],
        )
        work.accounts.fetch(scopes)
        found += [scope for scope in scopes if not work.accounts.get(scope).damage]
    found += [EVERY_OWNER] if store.for_owners and start < EVERY_OWNER else []
    page = [*([] if after else [STORE]), *sorted(found)][:limit]
    return [
        _every_owner(work) if each == EVERY_OWNER else _shown(work, work.accounts.get(each)) for each in page
    ]


def _drawn_on(work: UnitOfWork, scope: Reference) -> list[Account]:
    """The accounts that a scope's spend counts in, from its own to the store's, with the host's ceilings."""
    if (name := _checked(scope.text)) == EVERY_OWNER:
        raise InvalidInput("scope", f"{EVERY_OWNER} has ceilings, and no spend of its own. Name one owner.")
    if name.startswith(SERIES):
        work.save(series := _series_of(work, scope))
        return list(map(_usable, work.accounts.drawn_on(series, series.scopes())))
    store, own = _usable(work.accounts.get(STORE)), _usable(work.accounts.get(name))
    own = own.with_defaults(store, by_agent=False) if name.startswith(OWNER) else own
    return [store] if own is store else [own, store]


def charge(work: UnitOfWork, scope: Reference, step: Step) -> Balance:
    if spending.charge_step(None, step, accounts := _drawn_on(work, scope)) is None:
        raise Conflict("The store's ledger cannot hold that much more.")
    if scope.text.startswith(SERIES):
        used_up.note_series(work, _series_of(work, scope))
    used_up.note_accounts(work, accounts)
    return balance(work, scope)


def check(work: UnitOfWork, scope: Reference) -> None:
    if (name := _checked(scope.text)).startswith(OWNER):
        purge_orders.refuse(work, [name.removeprefix(OWNER)])
    if shortage := ledger.reached(_drawn_on(work, scope)[:1]):
        ceiling = shortage.ceiling
        raise OverBudget(
            f"There is nothing left under {shortage.account.describe(ceiling)}. It lifts {ceiling.window.lifts}."
        )


def shortage(work: UnitOfWork, reference: Reference) -> str | None:
    series = readable(work, look_up(work, reference))
    accounts, terms = work.accounts.drawn_on(series, series.scopes()), lanes.terms_of(work, series.spec.lane)
    return promises.shortage(series, accounts, terms, work.settings, work.now)


def set_limits(work: UnitOfWork, scope: Reference, budgets: Mapping[str, Budget]) -> Balance:
    """`budgets` are by window. An account that cannot be read starts afresh."""
    if (name := _checked(scope.text)).startswith(SERIES):
        options: dict[str, Any] = {WINDOW_BUDGETS[window]: budget for window, budget in budgets.items()}
        series = _series_of(work, scope)
        if series.ledger is None:
            declare.set_limits(work, _readable_account(work, SERIES + series.id), series)
        declare.update(work, Reference(series.id, None, scope.author), lambda old: evolve(old, **options))
        return _shown(work, work.accounts.own(series))
    given = {window: limits_of(budget) for window, budget in budgets.items()}
    if name == EVERY_OWNER:
        return _set_for_owners(work, given)
    account = _readable_account(work, name)
    limits = (account.limits or {}) | given
    if limits != (account.limits or {}):
        account.set_limits(limits)
        declare.open_ceiling_queues(work, account)
        used_up.note_accounts(work, [account])
    return _shown(work, account)


def _set_for_owners(work: UnitOfWork, given: dict[str, Limits]) -> Balance:
    store = _usable(work.accounts.get(STORE))
    if (limits := (store.for_owners or {}) | given) != (store.for_owners or {}):
        store.for_owners = limits
        for kind in (waits.CEILING, waits.RESERVED):
            for queue in work.queues.under(kind + OWNER):
                waiting.open_wide(queue)
    return _every_owner(work)


def _readable_account(work: UnitOfWork, scope: str) -> Account:
    if work.accounts.get(scope).damage:
        work.accounts.start_afresh(scope)
        damage.recount(work, [scope])
        if queue := work.queues.get(waits.ACCOUNT + scope):
            waiting.open_wide(queue)
    return work.accounts.get(scope)
