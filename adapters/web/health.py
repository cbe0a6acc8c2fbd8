"""Whether the scheduler is doing its job, for `/healthz`, `/metrics` and the overview."""

from datetime import timedelta

import anyio
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import Response

from ...actors.api.scheduler import Scheduler
from ...kernel.errors import WakefulError
from ...kernel.model.snapshots import Health
from ...kernel.rules.lanes import HELD, PAUSED
from ..display.views import is_full
from .replies import Refusal, json_reply
from .routing import Call

STALLED_AFTER = timedelta(minutes=1)
PATIENCE = 5.0


async def trouble(scheduler: Scheduler, health: Health) -> str | None:
    """Being behind is no stall while runs still start, or while every slot is in use."""
    if health.problem or health.behind < STALLED_AFTER:
        return health.problem
    if not health.running:
        return "Schedules are overdue, and no process is firing them."
    if is_full(health):
        return None
    if any(health.now - run.started_at < STALLED_AFTER for run in await scheduler.runs(limit=1)):
        return None
    return "Schedules are overdue and slots are free, but nothing has started for a minute."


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
                healthy = await trouble(call.scheduler, health) is None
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
            healthy = await trouble(call.scheduler, store[0]) is None
        except WakefulError:
            pass  # a scrape matters most while the store is away
    return Response(call.site.metrics.render(healthy=healthy, store=store), media_type=CONTENT_TYPE_LATEST)
