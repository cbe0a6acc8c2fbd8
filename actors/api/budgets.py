"""`scheduler.budgets`: the ledger and its ceilings."""

import builtins
from functools import partial

from ...kernel.checks import text
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import Budget
from ...kernel.model.snapshots import Balance
from ..transactions import budgets
from ..transactions.work import UnitOfWork
from ..writer import Writer
from .paging import pages
from .references import reference


class Budgets:
    """A scope is `store`, `owner:NAME`, `mission:NAME` or `series:ID` (or a series' name, with its `owner`)."""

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
        total: Budget | None = None,
        owner: str | None = None,
    ) -> Balance:
        """Stores the ceilings that are given, with effect at once. `Budget()` means no limit."""
        given = {
            window: budget for window, budget in (("daily", daily), ("total", total)) if budget is not None
        }
        for window, budget in given.items():
            if not isinstance(budget, Budget):
                raise InvalidInput(window, f"{shown(budget)} is not a Budget. Use Budget(usd=20), say.")
        where = reference(self._writer, scope, owner)
        return await self._writer.write(partial(budgets.set_limits, scope=where, budgets=given))
