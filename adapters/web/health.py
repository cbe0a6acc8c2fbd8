"""Whether the scheduler is doing its job, for `/healthz` and `/metrics`."""

import anyio
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import Response

from ...kernel.errors import WakefulError
from ...kernel.rules.lanes import HELD, PAUSED
from .replies import Refusal, json_reply
from .routing import Call

PATIENCE = 5.0


async def healthz(call: Call) -> Response:
    """200 while the scheduler works, and 503 when it has stalled or lost its store. Needs no token.

    A hold, a paused lane and a receiver that fails leave the status at 200, since a restart would not mend them.
    They show as `on_hold`, `stopped_lanes` and `failing_receivers`.
    """
    healthy, notes = False, {}
    with anyio.move_on_after(PATIENCE):
        try:
            async with call.site.probing:
                health = await call.scheduler.status()
                notes = {
                    "on_hold": health.on_hold,
                    "stopped_lanes": sum(lane.state in (HELD, PAUSED) for lane in health.lanes),
                    "failing_receivers": sum(receiver.error is not None for receiver in health.receivers),
                }
                healthy = health.stalled is None
        except (WakefulError, Refusal):
            pass  # the cause may name a path or a host, so it is for /api/status and the log
    body = {"ok": healthy} | {name: value for name, value in notes.items() if value}
    return json_reply(body, 200 if healthy else 503)


async def metrics(call: Call) -> Response:
    """Metrics in Prometheus' text format."""
    healthy, store = False, None
    with anyio.move_on_after(PATIENCE):
        try:
            store = await call.scheduler.status(), await call.scheduler.budgets.get()
            healthy = store[0].stalled is None
        except WakefulError:
            pass  # a scrape matters most while the store is away
    return Response(call.site.metrics.render(healthy=healthy, store=store), media_type=CONTENT_TYPE_LATEST)
