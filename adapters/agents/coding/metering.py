"""Booking a program's calls as they are made, and bringing the sum to the program's own figure at the end."""

from contextlib import suppress
from typing import NamedTuple

from attrs import evolve

from ....kernel.errors import OverBudget
from ....kernel.model.budget import NANOS, dollars_text, nanos
from ....kernel.model.wake import Wake
from ..pricing import Pricing, Usage
from ..steps import log_step
from .news import Called, Total

_REMEMBERED = 1000  # calls that may still be corrected


class _Booked(NamedTuple):
    usd: int | None  # None if the ledger has estimated it
    tokens: int


class Meter:
    """For one start of a program. It books whatever the ceilings say, and the interrupt does the stopping."""

    def __init__(self, wake: Wake, pricing: Pricing) -> None:
        self.calls = 0
        self._wake = wake
        self._pricing = pricing
        self._by_id: dict[str, _Booked] = {}
        self._usd = self._tokens = 0
        self._estimates = False

    async def book(self, call: Called) -> None:
        usage, before = call.usage, None if call.id is None else self._by_id.pop(call.id, None)
        now = _Booked(self._cost(usage), usage.tokens or 0)
        now = before if before is not None and before.tokens >= now.tokens else now
        if call.id is not None:
            self._by_id[call.id] = now
            if len(self._by_id) > _REMEMBERED:
                del self._by_id[next(iter(self._by_id))]
        if before is None:
            await self._step(usage, now)
        elif before != now:
            await self._correct((now.usd or 0) - (before.usd or 0), now.tokens - before.tokens)

    async def _step(self, usage: Usage, cost: _Booked) -> None:
        """With no price, cached tokens are estimated as a tenth, or the run would stop far below its ceiling."""
        usd = None if cost.usd is None else cost.usd / NANOS
        cheap = usage.cache_read * 9 // 10 if usd is None else 0
        self.calls += 1
        self._usd += cost.usd or 0
        self._tokens += cost.tokens - cheap
        self._estimates |= usd is None
        log_step(self._wake, usage, usd)
        with suppress(OverBudget):
            await self._wake.spend(usd=usd, tokens=cost.tokens - cheap)
        await self._correct(0, cheap)

    async def reconcile(self, total: Total) -> None:
        costs = [self._cost(usage) for usage in total.usages]
        tokens = sum(usage.tokens or 0 for usage in total.usages) - self._tokens
        covers = None not in costs and (total.whole or tokens >= 0)
        usd = sum(filter(None, costs)) - self._usd if covers else 0
        if not total.whole:
            usd, tokens = max(usd, 0), max(tokens, 0)
        if None in costs and tokens > 0:  # left to the ledger's estimate
            return await self.book(Called(Usage(None, tokens)))
        if abs(usd) >= NANOS // 10_000:
            self._wake.log(f"The program's own figure is {dollars_text((self._usd + usd) / NANOS)} in all.")
        await self._correct(usd, tokens, covers_earlier=covers and self._estimates)

    async def nothing_was_bought(self) -> None:
        """Says so to the ledger, which would otherwise assume that the whole reservation was."""
        await self._wake.correct(usd=0)

    async def _correct(self, usd: int, tokens: int, *, covers_earlier: bool = False) -> None:
        if usd or tokens or covers_earlier:
            self._usd += usd
            self._tokens += tokens
            self._estimates &= not covers_earlier
            with suppress(OverBudget):
                await self._wake.correct(usd=usd / NANOS, tokens=tokens, covers_earlier=covers_earlier)

    def _cost(self, usage: Usage) -> int | None:
        """A program that knows no price says zero, so its zero is not believed."""
        usd = (
            self._pricing.usd(usage if usage.usd else evolve(usage, usd=None))
            if usage.tokens
            else usage.usd or 0
        )
        return None if usd is None else nanos(usd)
