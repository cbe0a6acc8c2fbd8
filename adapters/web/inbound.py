"""The webhooks' addresses, as an app that serves nothing else. A request's signature is its only credential."""

import math
from functools import partial

import anyio
import anyio.to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...actors.api import webhooks
from ...actors.api.scheduler import Scheduler
from ...actors.host import log
from ...actors.transactions.webhooks import OverRate
from ...kernel.errors import InvalidInput, WakefulError
from ...kernel.model.webhook import shortened
from ...kernel.rules.listening import MAX_PAYLOAD
from ...kernel.time.units import MINUTE, SECOND
from ..http.verifying import verified
from .replies import Refusal, json_reply, on_error
from .routing import read_bytes

RETRY_AFTER = 30  # seconds, while the store is out of reach


class WebhookApp(Starlette):
    """Made by `create_webhook_app`. A path's last segment is the webhook's id, so any prefix and Host will do."""

    def __init__(self) -> None:
        self._scheduler: Scheduler | None = None
        # Anyone can cause a look-up or a check, so they take turns, and leave the store's other readers free.
        self._looking_up, self._checking = anyio.Lock(), anyio.Lock()
        self._logged: dict[str, int] = {}  # when each webhook's last refusal was
        super().__init__(
            routes=[Route("/{path:path}", self._answer, methods=["POST"])],
            exception_handlers={HTTPException: on_error, InvalidInput: on_error},
        )

    def attach(self, scheduler: Scheduler) -> None:
        """Gives the app its scheduler, say from the host's lifespan. Until then it answers 503."""
        self._scheduler = scheduler

    async def _answer(self, request: Request) -> Response:
        if self._scheduler is None:
            raise _unavailable()
        try:
            return await self._take(self._scheduler, request)
        except InvalidInput:
            raise
        except WakefulError:  # its text may name the store's path or host
            raise _unavailable() from None

    async def _take(self, scheduler: Scheduler, request: Request) -> Response:
        webhook_id = request.path_params["path"].rstrip("/").rpartition("/")[2]
        async with self._looking_up:
            secret = await webhooks.secret_of(scheduler.webhooks, webhook_id)
        if secret is None:
            await read_bytes(request, keep=False)  # so that it is answered as a known address would be
            raise _unsigned()
        try:
            return await self._take_for(scheduler, request, webhook_id, secret)
        except (Refusal, InvalidInput) as refusal:
            self._log(webhook_id, refusal, scheduler.clock.monotonic())
            raise

    async def _take_for(
        self, scheduler: Scheduler, request: Request, webhook_id: str, secret: str
    ) -> Response:
        body, now = await read_bytes(request), scheduler.clock.now().timestamp()
        check = partial(verified, request.headers, body, secret, sender=webhook_id, now=now)
        async with self._checking:
            message = await anyio.to_thread.run_sync(check)
        if message is None:
            raise _unsigned()
        if message.is_ping:
            return json_reply({"ping": True})
        payload = await anyio.to_thread.run_sync(shortened, message.payload, MAX_PAYLOAD)
        sent = await webhooks.accept(scheduler.webhooks, webhook_id, secret, payload, message.id)
        if sent is None:
            raise _unsigned()
        if isinstance(sent, OverRate):
            seconds = math.ceil(sent.wait / SECOND)
            raise _later(429, f"This address is over its rate. Send it again in {seconds} s.", seconds)
        was_cut = payload is not message.payload
        return json_reply({"repeated": sent.repeated, "series": sent.series, "shortened": was_cut}, 202)

    def _log(self, webhook_id: str, refusal: Exception, now: int) -> None:
        """The operator may never see what the sender was told. Once a minute, since anyone can cause it."""
        if now >= self._logged.get(webhook_id, now - MINUTE) + MINUTE:
            self._logged[webhook_id] = now
            log.warning("The webhook %s refused a request. %s", webhook_id, refusal)


def _unsigned() -> Refusal:
    return Refusal(401, "The address is unknown, or the request is not signed with its secret.")


def _unavailable() -> Refusal:
    return _later(503, "The signal could not be stored for certain. Send it again.", RETRY_AFTER)


def _later(status: int, message: str, seconds: int) -> Refusal:
    refusal = Refusal(status, message)
    refusal.headers = {"retry-after": str(seconds)}
    return refusal


def create_webhook_app(scheduler: Scheduler | None = None) -> WebhookApp:
    """The webhooks' addresses as an ASGI app, without the dashboard. Without `scheduler`, `attach` one later."""
    app = WebhookApp()
    if scheduler is not None:
        app.attach(scheduler)
    return app
