"""What the overview shows. Each part is an indexed read of bounded size, whatever the store holds."""

import math
from datetime import datetime, timedelta
from itertools import islice

from attrs import frozen

from ...kernel.model.snapshots import Balance, Entry, EntryKind, Health, Run, Series
from ...kernel.rules import timing
from ..display.views import describe
from .health import trouble
from .routing import Call

LANES = 8
LISTED = 8
MOST_DUE = 1000
SLOT = timedelta(minutes=30)
HOURS = 24
MOST_TIMES = 100


@frozen
class Lane:
    """One series on the timeline. Of several runs in half an hour, `times` may have only the first."""

    series_id: str
    name: str
    description: str
    times: list[datetime]
    dense: bool  # some times are left out


@frozen
class Overview:
    status: Health
    trouble: str | None  # why /healthz fails
    budget: Balance
    lanes: list[Lane]  # the series that run soonest
    due_by_hour: list[int]  # series whose next run is in each hour from now, counted up to 1,000
    running: list[Run]
    recent: list[Run]
    alerts: list[Entry]


async def overview(call: Call) -> Overview:
    """Health, spend by day, the next 24 hours, runs in progress, the latest runs and open alerts."""
    scheduler = call.scheduler
    health = await scheduler.status()
    edges = [health.now + timedelta(hours=hour) for hour in range(HOURS + 1)]
    lanes = (lane_of(series, health.now, edges[-1]) for series in await scheduler.upcoming(LANES))
    return Overview(
        health,
        await trouble(scheduler, health),
        await scheduler.budgets.get(),
        [lane for lane in lanes if lane.times],
        await scheduler.due_between(edges, limit=MOST_DUE),
        (await scheduler.running())[:LISTED],
        await scheduler.runs(limit=LISTED),
        await scheduler.inbox.list(EntryKind.ALERT, limit=LISTED, newest_first=True),
    )


def lane_of(series: Series, now: datetime, end: datetime) -> Lane:
    """A series that runs often is followed in hops, so that one that runs each second costs no more."""
    schedule, times, dense = series.schedule, [], False
    left = math.inf if series.remaining is None else max(series.remaining, 1)

    def following(moment: datetime) -> datetime | None:
        return next(islice(timing.upcoming(schedule, now, moment), 1, None), None)

    time = series.next_run_at and max(series.next_run_at, now)
    if (
        time is not None
        and time < end
        and series.signals_waiting
        and series.next_run_at != series.next_due_at
    ):
        times.append(time)  # it is for the signals, and no part of the timetable
        time, left = series.next_due_at and max(series.next_due_at, now), left - 1
    while time is not None and time < end and left > 0:
        times.append(time)
        after = following(time)
        if after is not None and after - time < SLOT and left > SLOT / (after - time):
            left -= SLOT / (after - time)
            time, dense = following(time + SLOT - (after - time)), True
            time = time and max(time, times[-1] + SLOT)
        else:
            time, left = after, left - 1
        if len(times) == MOST_TIMES:
            break
    name = schedule.name or schedule.prompt[:80] or series.id
    return Lane(series.id, name, describe(schedule), sorted(times), dense)
