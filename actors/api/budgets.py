"""`scheduler.budgets`: the ledger and its ceilings."""

import builtins
from decimal import Decimal
from functools import partial

from ...kernel.checks import text
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import Budget
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Balance
from ...kernel.model.wake import Step, checked_spend
from ...kernel.state.spec import definition_of
from ..transactions import budgets, lanes
from ..transactions.work import UnitOfWork
from ..writer import Writer
from .paging import pages
from .references import Ref, reference


class Budgets:
    """A scope is `store`, `owner:NAME`, `mission:NAME` or `series:ID` (or a series' name, with its `owner`).

    The ceilings of `owner:*` are each owner's, in every window where that owner has none of its own.
    """

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    async def get(self, scope: str = "store", *, owner: str | None = None) -> Balance:
        return await self._writer.read(partial(budgets.balance, scope=reference(self._writer, scope, owner)))

    async def list(self, *, limit: int | None = None, after: str | None = None) -> builtins.list[Balance]:
        """The store, then each mission and owner, and each series whose runs have made others."""

        def page(work: UnitOfWork, last: Balance | None, size: int) -> builtins.list[Balance]:
            return budgets.balances(work, last.scope if last else text("after", after or "", 300), size)

        return await pages(self._writer, page, limit)

    async def set(
        self,
        scope: str = "store",
        *,
        daily: Budget | None = None,
        monthly: Budget | None = None,
        total: Budget | None = None,
        owner: str | None = None,
    ) -> Balance:
        """Stores the ceilings that are given, with effect at once. `Budget()` means no limit."""
        windows = {"daily": daily, "monthly": monthly, "total": total}
        given = {window: budget for window, budget in windows.items() if budget is not None}
        for window, budget in given.items():
            if not isinstance(budget, Budget):
                raise InvalidInput(window, f"{shown(budget)} is not a Budget. Use Budget(usd=20), say.")
        where = reference(self._writer, scope, owner)
        return await self._writer.write(partial(budgets.set_limits, scope=where, budgets=given))

    async def charge(
        self,
        scope: str,
        *,
        usd: float | Decimal | None = None,
        tokens: int | None = None,
        owner: str | None = None,
    ) -> Balance:
        """Books spend from outside a run, even past a ceiling. It counts in the store's ledger too.

        Tokens with no `usd` are priced at the fallback rate.
        """
        if usd is None and tokens is None:
            raise InvalidInput("usd", "there is nothing to charge. Give usd, tokens or both.")
        step, where = Step(*checked_spend(usd, tokens), steps=0), reference(self._writer, scope, owner)
        return await self._writer.write(partial(budgets.charge, scope=where, step=step))

    async def check(self, scope: str, *, owner: str | None = None) -> None:
        """Raises `OverBudget` if a ceiling on this scope's spend is used up. Call it before spending outside a run."""
        await self._writer.read(partial(budgets.check, scope=reference(self._writer, scope, owner)))

    async def is_free(self, schedule: Schedule) -> bool:
        """Whether its lane is free, as far as any scheduler on the store has said."""
        queue = definition_of(schedule).spec.lane
        return (await self._writer.read(partial(lanes.terms_of, queue=queue))).free

    async def shortage(self, series: Ref, *, owner: str | None = None) -> str | None:
        """A sentence for a confirmation, if a ceiling leaves no room for the series' next run, or may leave none."""
        where = reference(self._writer, series, owner)
        return await self._writer.read(partial(budgets.shortage, reference=where))
