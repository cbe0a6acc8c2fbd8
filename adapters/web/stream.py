"""Server-sent events. A stream is bounded in number, rate, backlog and life."""

import anyio
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ...actors.events import EventStream
from ...kernel import codec
from ...kernel.errors import WakefulError
from ..display.views import view
from .replies import Refusal, Unauthorized
from .routing import Call
from .site import Site

MAX_STREAMS = 32
STATUS_EVERY = 5.0
SEND_PATIENCE = 30.0
BURST, REST = 50, 0.05  # it rests after so many events, so that a busy store's streams cost little


async def events(call: Call) -> Response:
    """Server-sent events from every process, and a `status` for the whole store every 5 seconds.

    A client that reconnects with the last `id` that it got misses nothing, or is told by a `lagged` event.
    """
    scheduler = call.scheduler
    series = (await scheduler.get(call["series"], owner=call["owner"])).id if call["series"] else None
    source = scheduler.events(after=call["Last-Event-ID"] or call["after"], owner=call["owner"])
    return _Stream(call.site, source, series, call["seconds"])


class _Stream(Response):
    def __init__(self, site: Site, source: EventStream, series: str | None, seconds: int) -> None:
        self._site, self._source, self._series, self._seconds = site, source, series, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        streams = self._site.streams
        if len(streams) >= MAX_STREAMS:
            raise Refusal(429, f"{MAX_STREAMS} event streams are open, which is the limit. Close one.")
        headers = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"x-accel-buffering", b"no")]
        async with self._source as source, anyio.create_task_group() as group:
            life = group.cancel_scope
            life.deadline = anyio.current_time() + (0 if scope["method"] == "HEAD" else self._seconds)
            streams.add(life)
            try:
                with anyio.move_on_after(SEND_PATIENCE, shield=True):
                    await send({"type": "http.response.start", "status": 200, "headers": headers})
                group.start_soon(self._relay, Request(scope), source, send, life)
                while (await receive())["type"] != "http.disconnect":
                    pass
                life.cancel()
            finally:
                streams.discard(life)
        with anyio.move_on_after(0.5):
            await send({"type": "http.response.body", "body": b""})

    async def _relay(
        self, request: Request, source: EventStream, send: Send, life: anyio.CancelScope
    ) -> None:
        async def emit(kind: str, value: object) -> None:
            resume_at = f"id: {source.cursor}\n" if source.cursor else ""
            body = f"event: {kind}\ndata: {codec.dumps(view(value))}\n{resume_at}\n".encode()
            with anyio.fail_after(SEND_PATIENCE):
                await send({"type": "http.response.body", "body": body, "more_body": True})

        sent = 0
        try:
            while True:
                try:
                    if self._site.check_again is not None:
                        await self._site.check_again(request)
                    await emit("status", await self._site.scheduler.status())
                except WakefulError as error:
                    await emit("error", {"error": str(error), "field": None})
                until = anyio.current_time() + STATUS_EVERY
                while anyio.current_time() < until:
                    with anyio.CancelScope(deadline=until) as waiting:
                        event = await anext(source)
                    if not waiting.cancelled_caught and self._series in (
                        None,
                        event.series_id or self._series,
                    ):
                        await emit(event.kind, event)
                        if (sent := sent + 1) % BURST == 0:
                            await anyio.sleep(REST)
        except (StopAsyncIteration, OSError, Unauthorized):  # closed; or its reader is gone, stuck or out
            life.cancel()
