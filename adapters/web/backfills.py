"""Operations that make up for a series' past occurrences."""

from collections.abc import Awaitable, Callable

from ...kernel.errors import InvalidInput
from ...kernel.model.snapshots import Backfill
from ...kernel.time.units import past_span
from .routing import Call
from .schedules import Changed, get_schedule

_FIELDS = {"from": "start", "to": "end"}


async def _over_span(call: Call, act: Callable[..., Awaitable[Backfill]]) -> Backfill:
    series = await get_schedule(call)
    try:
        span = past_span(call["start"], call["end"], series.schedule.trigger.tz, call.scheduler.clock.now())
    except InvalidInput as error:
        raise InvalidInput(_FIELDS.get(error.field, error.field), error.problem) from None
    return await act(series, *span, redo=call["redo"])


async def plan_backfill(call: Call) -> Backfill:
    """The runs that a backfill would add, and what they may cost. Changes nothing."""
    return await _over_span(call, call.scheduler.plan_backfill)


async def start_backfill(call: Call) -> Backfill:
    """Adds a run for each occurrence in the span that has not succeeded. They go one at a time, behind live work."""
    return await _over_span(call, call.scheduler.backfill)


async def stop_backfill(call: Call) -> Changed:
    """Interrupts a backfill's run in progress, and counts the others, which will not start."""
    return Changed(await call.scheduler.stop_backfill(call["series"], owner=call["owner"]))
