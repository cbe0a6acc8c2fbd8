"""`scheduler.budgets`: the ledger and its ceilings."""

import builtins
from functools import partial

from ..kernel.budget import Budget
from ..kernel.errors import InvalidInput, shown
from ..kernel.schedule import text
from ..kernel.values import Balance
from .books import budgets
from .books.books import Books
from .journal import Journal
from .paging import pages


class Budgets:
    """A scope is `store`, `owner:NAME`, `mission:NAME` or `series:ID` (or a series' name)."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def get(self, scope: str = "store") -> Balance:
        return await self._journal.read(partial(budgets.balance, scope=scope))

    async def list(self, *, limit: int | None = None, after: str | None = None) -> builtins.list[Balance]:
        """The store, then each mission and owner, and each series whose runs have made others."""

        def page(books: Books, last: Balance | None, size: int) -> builtins.list[Balance]:
            return budgets.balances(books, last.scope if last else text("after", after or "", 300), size)

        return await pages(self._journal, page, limit)

    async def set(
        self, scope: str = "store", *, daily: Budget | None = None, total: Budget | None = None
    ) -> Balance:
        """Stores the ceilings that are given, with effect at once. `Budget()` means no limit."""
        for name, budget in (("daily", daily), ("total", total)):
            if not isinstance(budget, Budget | None):
                raise InvalidInput(name, f"{shown(budget)} is not a Budget. Use Budget(usd=20), say.")
        balance = await self._journal.write(
            partial(budgets.set_limits, scope=scope, daily=daily, total=total)
        )
        await self.wake_waiting(balance.scope)
        return balance

    async def wake_waiting(self, scope: str) -> None:
        """Has the one-shots that wait for this scope's ceiling try again. Changing a ceiling does this."""
        while await self._journal.write(partial(budgets.wake_stuck, scope=scope)):
            pass
