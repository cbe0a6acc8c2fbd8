"""When a schedule would run, and what it would cost. A preview is a save that is never written."""

from datetime import datetime, timedelta
from functools import partial

from attrs import evolve, frozen

from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series, SeriesHealth
from ...kernel.rules import cron_steps
from ...kernel.state.spec import definition_of
from ...kernel.time.units import instant
from ..display.views import describe, next_times, outlook
from ..forecast import Forecast, forecast_in
from .routing import Call
from .schedules import checked_schedule, to_create


@frozen
class Preview:
    description: str
    tz: str
    next_times: list[datetime]  # without those that are known to be skipped
    forecast: Forecast
    summary: str  # the forecast in a sentence
    health: SeriesHealth | None  # once it is saved; None for the times `after` another moment
    later_by: timedelta | None  # its stagger, if the times cannot include that because it has no id yet


async def _preview(call: Call, of: Series | Schedule, after: datetime) -> Preview:
    schedule, series = (of.schedule, of) if isinstance(of, Series) else (of, None)
    forecast = await forecast_in(call.scheduler, of)
    return Preview(
        describe(schedule),
        schedule.trigger.tz,
        next_times(of, after, call["count"]),
        forecast,
        outlook(series, forecast.line()) if series else forecast.line(),
        series.health if series else None,
        None if series and series.id else schedule.stagger or None,
    )


async def forecast_schedule(call: Call) -> Preview:
    """A series' next times and its forecast."""
    series = await call.scheduler.get(call["series"], owner=call["owner"])
    return await _preview(call, series, call.scheduler.clock.now())


async def preview_schedule(call: Call) -> Preview:
    """The next times and cost of a schedule, or of edits to a series. Saves nothing, and refuses what saving would."""
    scheduler, now = call.scheduler, call.scheduler.clock.now()
    if call["after"]:
        return await _preview_after(call, now)
    if call["series"]:
        edit = partial(checked_schedule, call)
        return await _preview(
            call, await scheduler.preview_update(call["series"], edit, owner=call["owner"]), now
        )
    schedule = await to_create(evolve(call, given={"if_exists": "update", **call.given}))
    return await _preview(call, await scheduler.preview_add(schedule), now)


async def _preview_after(call: Call, now: datetime) -> Preview:
    """The due times of the schedule alone, had it been added at another moment."""
    old = (await call.scheduler.get(call["series"], owner=call["owner"])).schedule if call["series"] else None
    schedule = checked_schedule(call, old)
    cron_steps.check(definition_of(schedule).spec, old and definition_of(old).spec)
    return await _preview(call, schedule, instant(call["after"], "after", schedule.trigger.tz, now))
