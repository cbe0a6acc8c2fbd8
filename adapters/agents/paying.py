"""Books the model calls of a user's own turn to that user."""

from attrs import define

from ...actors.api.scheduler import Scheduler
from ...actors.host import log
from ...kernel.errors import WakefulError
from ...kernel.state.accounts import OWNER


@define(eq=False)
class Payer:
    """Its methods run on the host's loop."""

    scheduler: Scheduler
    owner: str
    refusal: WakefulError | None = None  # why no further model or tool may be called

    async def check(self) -> None:
        await self.scheduler.budgets.check(OWNER + self.owner)

    async def pay(self, usd: float | None, tokens: int | None) -> None:
        """It raises nothing, so that an answer that has been paid for still comes out."""
        try:
            await self.scheduler.budgets.charge(OWNER + self.owner, usd=usd, tokens=tokens)
        except WakefulError as error:
            log.error("A chat's model call (%s USD, %s tokens) could not be booked: %s", usd, tokens, error)
            self.refusal = error
            return
        try:
            await self.check()
        except WakefulError as error:
            self.refusal = error
