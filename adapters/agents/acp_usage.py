"""What an ACP agent says that it has used, booked once however many ways it says it."""

import math
from contextlib import suppress

import anyio
import anyio.to_thread
from acp import schema
from attrs import define
from pydantic import ValidationError

from ...kernel.errors import OverBudget
from ...kernel.model.wake import Wake
from .pricing import Pricing, Usage
from .steps import log_step


@define
class Total:
    """A figure that the agent reports as a running total, and how much of it has been booked.

    It should run on for the life of a session, but some agents count from zero in each process. That shows
    as a figure that falls, or a turn that adds nothing, and is remembered.
    """

    booked: float = 0
    restarts: bool = False
    grew: bool = False
    seen: bool = False

    def resumed(self) -> "Total":
        return Total(0 if self.restarts else self.booked, self.restarts)

    def increase(self, figure: float) -> float:
        if not 0 < figure < math.inf:  # agents that do not know a price say zero
            return 0
        if figure < self.booked:
            self.booked, self.restarts = 0, self.restarts or not self.grew
        increase, self.booked, self.seen = figure - self.booked, figure, True
        self.grew |= increase > 0
        return increase

    def unbooked(self) -> float:
        """After a whole turn."""
        if self.grew or not self.seen:
            return 0
        self.restarts = self.grew = True
        return self.booked


class Meter:
    """One turn. `usd` and `tokens` are its session's running totals."""

    def __init__(self, wake: Wake, pricing: Pricing, usd: Total, tokens: Total) -> None:
        self.model: str | None = None
        self.has_spent = False
        self._wake, self._pricing = wake, pricing
        self._usd, self._tokens = usd, tokens
        self._tokens_booked = 0
        self._step_booked = False

    async def on_tool_call(self) -> None:
        if not self._step_booked:  # so that steps bound an agent that reports no cost
            await self._spend(None, 0)
        self._step_booked = False

    async def on_totals(self, update: schema.UsageUpdate) -> None:
        cost, counted = update.cost, update.cumulative_usage
        total = cost.amount if cost and cost.currency.upper() == "USD" else 0
        usd = self._usd.increase(total)
        tokens = self._tokens.increase(counted.total_tokens) if counted else 0
        if usd or tokens:
            self._step_booked = True
            await self._book(usd if 0 < total < math.inf else None, tokens)

    async def close(self, reported: object, *, whole: bool) -> None:
        """`reported` is the `usage` of the answer to the prompt. It adds only what the totals have not told."""
        usd, tokens = (self._usd.unbooked(), self._tokens.unbooked()) if whole else (0, 0)
        turn = self._usage_in(reported)
        if turn.tokens and not (self._tokens.seen and turn.tokens == self._tokens.booked):
            tokens = max(tokens, turn.tokens - self._tokens_booked)
        if self._usd.seen:
            if usd:
                await self._book(usd, tokens)
            elif tokens:  # they are paid for, in steps that are counted
                with anyio.CancelScope(shield=True), suppress(OverBudget):
                    await self._wake.correct(tokens=int(tokens), covers_earlier=True)
            return
        price = await anyio.to_thread.run_sync(self._pricing.usd, turn) if turn.output else None
        if price is not None or tokens:
            log_step(self._wake, turn if turn.tokens else Usage(self.model, int(tokens)), price)
            await self._spend(price, tokens)

    def _usage_in(self, reported: object) -> Usage:
        """Input is taken as the rest of the total, since agents differ on whether theirs includes the cache."""
        try:
            used = schema.Usage.model_validate(reported)
        except ValidationError:
            return Usage(self.model)
        output = min(used.output_tokens or 0, used.total_tokens)
        read, written = used.cached_read_tokens or 0, used.cached_write_tokens or 0
        return Usage(self.model, used.total_tokens - output, output, read, written)

    async def _book(self, usd: float | None, tokens: float) -> None:
        log_step(self._wake, Usage(self.model, int(tokens)), usd)
        await self._spend(usd, tokens)

    async def _spend(self, usd: float | None, tokens: float) -> None:
        """Dollars cover all the turn's tokens so far."""
        self.has_spent = True
        self._tokens_booked += int(tokens)
        with anyio.CancelScope(shield=True), suppress(OverBudget):  # booked, and the interrupt is under way
            await self._wake.spend(usd=usd, tokens=int(tokens) or None, covers_earlier=True)
