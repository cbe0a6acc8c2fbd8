"""A receiver behind a URL."""

from ...kernel.model.snapshots import Entry
from ...kernel.model.wake import RetryLater
from ..display.views import view
from ..http.signing import Endpoint
from .refusals import refusal


class Webhook:
    """POSTs the entry as signed JSON, with its id as `webhook-id`. Any 2xx answer acknowledges it."""

    def __init__(self, url: str, *, secret: str | bytes) -> None:
        self._endpoint = Endpoint(url, secret)

    def __repr__(self) -> str:
        return f"<Webhook at {self._endpoint.name}>"

    async def __call__(self, entry: Entry) -> None:
        try:
            response = await self._endpoint.post(entry.id, view(entry), limit=64 * 1024)
        except RetryLater as unreachable:
            raise RetryLater(0, str(unreachable)) from None  # the scheduler's own back-off decides
        if not response.ok:
            raise refusal(response.status, self._endpoint.refusal(response), response.retry_after(0))
