"""When a schedule would run, and what it would cost."""

from datetime import datetime
from operator import attrgetter

from attrs import evolve, frozen

from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series
from ...kernel.rules import cron_steps
from ...kernel.state.spec import definition_of
from ...kernel.time.triggers import parts_of
from ...kernel.time.units import instant, to_datetime, to_micros
from ..display.views import describe, next_times
from ..forecast import Forecast, forecast_in
from .routing import Call
from .schedules import checked_schedule

_LIMITS_ON_TIMES = attrgetter("active_hours", "skip_dates", "until")


@frozen
class Preview:
    description: str
    tz: str
    next_times: list[datetime]
    forecast: Forecast
    summary: str  # the forecast in a sentence


async def _preview(call: Call, of: Series | Schedule, after: datetime) -> Preview:
    schedule = of.schedule if isinstance(of, Series) else of
    forecast = await forecast_in(call.scheduler, of)
    times = next_times(of, after, call["count"])
    return Preview(describe(schedule), schedule.trigger.tz, times, forecast, forecast.line())


async def forecast_schedule(call: Call) -> Preview:
    """A series' next times and its forecast."""
    return await _preview(
        call, await call.scheduler.get(call["series"], owner=call["owner"]), call.scheduler.clock.now()
    )


async def preview_schedule(call: Call) -> Preview:
    """The next times and cost of a schedule, or of edits to a series. Saves nothing."""
    now = call.scheduler.clock.now()
    series = await call.scheduler.get(call["series"], owner=call["owner"]) if call["series"] else None
    schedule = checked_schedule(call, series.schedule if series else None)
    cron_steps.check(definition_of(schedule).spec, definition_of(series.schedule).spec if series else None)
    if call["after"]:
        return await _preview(call, schedule, instant(call["after"], "after", schedule.trigger.tz, now))
    if series is None:
        return await _preview(call, schedule, now)
    return await _preview(call, _as_edited(series, schedule, now), now)


def _as_edited(series: Series, schedule: Schedule, now: datetime) -> Series:
    """Close to what saving the edit would give. While its times stay the same, it keeps its place in them."""
    left = schedule.max_iterations and max(schedule.max_iterations - series.iterations, 0)
    edited, new = evolve(series, schedule=schedule, remaining=left), definition_of(schedule)
    if left == 0:
        return evolve(edited, next_run_at=None, next_due_at=None)
    if series.next_due_at is None or parts_of(schedule.trigger)[0] != parts_of(series.schedule.trigger)[0]:
        first = next(iter(next_times(schedule, now, 1)), None)
    elif _LIMITS_ON_TIMES(schedule) != _LIMITS_ON_TIMES(series.schedule) and not new.spec.once:
        due = new.spec.timetable.resume(to_micros(now), to_micros(series.next_due_at), new.anchor)
        first = None if due is None else to_datetime(due)
    else:
        return edited
    return evolve(edited, next_run_at=first, next_due_at=first)
