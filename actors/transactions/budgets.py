"""Reading and setting ceilings."""

from collections.abc import Mapping
from typing import Any

from attrs import evolve

from ...kernel.checks import label
from ...kernel.errors import Conflict, InvalidInput, shown
from ...kernel.model.budget import Budget, limits_of
from ...kernel.model.options import WINDOW_BUDGETS
from ...kernel.model.snapshots import Balance
from ...kernel.ports import Filter
from ...kernel.rules import admission, waiting
from ...kernel.state import waits
from ...kernel.state.accounts import MISSION, OWNER, SERIES, STORE, Account
from ...kernel.state.showing import balance_of
from . import damage, declare
from .lookup import Reference, look_up, readable
from .work import UnitOfWork


def _checked(scope: str) -> str:
    kind, _, name = str(scope).partition(":")
    if scope == STORE:
        return scope
    if f"{kind}:" not in (OWNER, MISSION, SERIES) or not name:
        raise InvalidInput(
            "scope", f"{shown(scope)} is not one. Use store, owner:NAME, mission:NAME or series:ID."
        )
    return f"{kind}:{label('scope', name)}"


def _shown(work: UnitOfWork, account: Account) -> Balance:
    """An owner whose series were made by agents is shown with the default that binds those."""
    if account.damage:
        raise Conflict(
            f"The account {account.scope} cannot be read ({account.damage}). {admission.MEND_ACCOUNT}"
        )
    if account.scope.startswith(OWNER):
        rows = work.tx.find(Filter(owner=account.scope.removeprefix(OWNER)), 0, 100)
        if not rows or any(row.lineage for row in rows):
            account = account.as_agents_see_it()
    return balance_of(account)


def balance(work: UnitOfWork, scope: Reference) -> Balance:
    if not (name := _checked(scope.text)).startswith(SERIES):
        return _shown(work, work.accounts.get(name))
    row = look_up(work, scope._replace(text=name.removeprefix(SERIES)))
    return _shown(work, work.accounts.own(readable(work, row)))


def balances(work: UnitOfWork, after: str, limit: int) -> list[Balance]:
    """The store, and then the shared accounts by name. One that cannot be read is left out."""
    found = [] if after else [work.accounts.get(STORE)]
    after = "" if after == STORE else after
    while len(found) < limit and (rows := work.tx.accounts_under("", after, limit)):
        after, scopes = rows[-1].scope, [row.scope for row in rows if row.scope not in (STORE, OWNER)]
        work.accounts.fetch(scopes)
        found += [account for account in map(work.accounts.get, scopes) if not account.damage]
    return [_shown(work, account) for account in found[:limit]]


def set_limits(work: UnitOfWork, scope: Reference, budgets: Mapping[str, Budget]) -> Balance:
    """`budgets` are by window. An account that cannot be read starts afresh."""
    if (name := _checked(scope.text)).startswith(SERIES):
        options: dict[str, Any] = {WINDOW_BUDGETS[window]: budget for window, budget in budgets.items()}
        reference = scope._replace(text=name.removeprefix(SERIES))
        series = readable(work, look_up(work, reference))
        if series.ledger is None:
            declare.set_limits(work, _readable_account(work, SERIES + series.id), series)
        declare.update(work, Reference(series.id, None, scope.author), lambda old: evolve(old, **options))
        return _shown(work, work.accounts.own(series))
    account = _readable_account(work, name)
    limits = (account.limits or {}) | {window: limits_of(budget) for window, budget in budgets.items()}
    if limits != (account.limits or {}):
        account.set_limits(limits)
        declare.open_ceiling_queues(work, account)
    return _shown(work, account)


def _readable_account(work: UnitOfWork, scope: str) -> Account:
    if work.accounts.get(scope).damage:
        work.accounts.start_afresh(scope)
        damage.recount(work, [scope])
        if queue := work.queues.get(waits.ACCOUNT + scope):
            waiting.open_wide(queue)
    return work.accounts.get(scope)
