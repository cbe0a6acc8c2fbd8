"""Operations that send a signal, and that manage the webhooks through which others send one."""

from functools import partial
from operator import attrgetter

from ...kernel.model.snapshots import SentSignal
from ...kernel.model.webhook import Webhook
from .routing import Call, Page, page


async def send_signal(call: Call) -> SentSignal:
    """Wakes the series that wait on this signal. It is durable once this answers."""
    return await call.scheduler.signal(call["signal"], call["payload"], owner=call["owner"], id=call["id"])


async def list_webhooks(call: Call) -> Page[Webhook]:
    """Lists webhooks by id, without their secrets."""
    return await page(call, partial(call.scheduler.webhooks.list, owner=call["owner"]), attrgetter("id"))


async def create_webhook(call: Call) -> Webhook:
    """Makes an address for a signal. Only this answer has its secret."""
    return await call.scheduler.webhooks.create(
        call["name"], owner=call["owner"], per_minute=call["per_minute"]
    )


async def rotate_webhook(call: Call) -> Webhook:
    """Gives a webhook a new secret. The old one stops working at once."""
    return await call.scheduler.webhooks.rotate(call["webhook"])


async def delete_webhook(call: Call) -> None:
    """Closes an address."""
    await call.scheduler.webhooks.delete(call["webhook"])
