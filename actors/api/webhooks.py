"""`scheduler.webhooks`: addresses through which a sender with no token sends one signal."""

import base64
import builtins
import re
import secrets
from functools import partial
from typing import Any

from ...kernel.checks import label, whole
from ...kernel.errors import Conflict
from ...kernel.model.snapshots import SentSignal
from ...kernel.model.webhook import DEFAULT_PER_MINUTE, MOST_PER_MINUTE, Webhook
from ...kernel.rules import trust
from ...kernel.state.notes import StoredWebhook
from ...kernel.time.listeners import signal_name
from ..transactions import webhooks
from ..transactions.webhooks import OverRate
from ..transactions.work import UnitOfWork
from ..writer import Writer
from .paging import pages
from .references import author

_ID = re.compile("wh_[0-9a-f]{24}")


class Webhooks:
    """Only the host manages them. A run that had a secret could send signals, and so approve itself."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    async def create(
        self, name: str, *, owner: str | None = None, per_minute: int = DEFAULT_PER_MINUTE
    ) -> Webhook:
        """A new address for this signal, with its `secret`. With `owner`, it wakes only that owner's series."""
        self._check_caller()
        hook = StoredWebhook(
            signal_name(name, "name"),
            None if owner is None else trust.one_owner(owner),
            _new_secret(),
            whole(per_minute, "per_minute", least=1, most=MOST_PER_MINUTE),
        )
        webhook_id = f"wh_{secrets.token_hex(12)}"
        return await self._writer.write(partial(webhooks.create, webhook_id=webhook_id, hook=hook))

    async def list(
        self, *, owner: str | None = None, limit: int | None = None, after: str | None = None
    ) -> builtins.list[Webhook]:
        """All of them or one owner's, by id, and without secrets. `after` is the last id of the page before."""
        self._check_caller()
        whose, first = label("owner", owner), label("after", after) or ""

        def page(work: UnitOfWork, last: Webhook | None, size: int) -> builtins.list[Webhook]:
            return webhooks.page(work, whose, last.id if last else first, size)

        return await pages(self._writer, page, limit)

    async def rotate(self, id: Webhook | str) -> Webhook:
        """Gives the address a new `secret`. The old one stops working at once."""
        self._check_caller()
        return await self._writer.write(partial(webhooks.rotate, webhook_id=_id_of(id), secret=_new_secret()))

    async def delete(self, id: Webhook | str) -> Webhook:
        """Closes the address, and returns what it was. Signals that it has taken still wake their series."""
        self._check_caller()
        return await self._writer.write(partial(webhooks.delete, webhook_id=_id_of(id)))

    def _check_caller(self) -> None:
        if not author(self._writer).is_host:
            raise Conflict("A run cannot manage webhooks. Do it from the host's own code.")


def _new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(33)).decode()


def _id_of(webhook: Webhook | str) -> str:
    return webhook.id if isinstance(webhook, Webhook) else label("id", webhook) or ""


# For the app that serves the addresses. These are not methods, so that the host's handle gives out no secret.


async def secret_of(hooks: Webhooks, webhook_id: str) -> str | None:
    """None unless this is the id of an address that is open."""
    if not _ID.fullmatch(webhook_id):
        return None
    return await hooks._writer.read(partial(webhooks.secret_of, webhook_id=webhook_id))


async def accept(
    hooks: Webhooks, webhook_id: str, secret: str, payload: Any, signal_id: str
) -> SentSignal | OverRate | None:
    """See `transactions.webhooks.accept`."""
    return await hooks._writer.write(
        lambda work: webhooks.accept(work, webhook_id, secret, payload, signal_id)
    )
