"""What the overview shows. Each part is an indexed read of bounded size, whatever the store holds."""

from datetime import datetime, timedelta
from itertools import takewhile

from attrs import frozen

from ...actors.transactions.run_queries import ENDED
from ...kernel.model.snapshots import Balance, Entry, EntryKind, Health, Run, Series
from ...kernel.rules import promises
from ...kernel.state.showing_runs import title_of
from ...kernel.time.units import MINUTE
from ..display.soonest import soonest
from ..display.views import describe
from .routing import Call

LISTED = 8
MOST_DUE = 1000
SLOT = 30 * MINUTE
HOURS = 24


@frozen
class Track:
    """One series on the timeline. Of several runs in half an hour, `times` has only the first."""

    series_id: str
    name: str
    description: str
    times: list[datetime]  # without those that are known to be skipped
    dense: bool  # some times are left out


@frozen
class Overview:
    status: Health
    budget: Balance
    next_run_at: datetime | None  # the first that can be promised
    timeline: list[Track]  # the series that run soonest
    due_by_hour: list[int]  # series that next fall due in each hour from now, counted up to 1,000
    running: list[Run]
    more_running: int  # besides those
    recent: list[Run]  # that have ended
    alerts: list[Entry]


async def overview(call: Call) -> Overview:
    """Health, spend by day, the next 24 hours, runs in progress, the latest runs and open alerts."""
    scheduler = call.scheduler
    health, running = await scheduler.status(), await scheduler.running()
    edges = [health.now + timedelta(hours=hour) for hour in range(HOURS + 1)]
    coming = await soonest(scheduler, health)
    return Overview(
        health,
        await scheduler.budgets.get(),
        coming[0].health.next_run_at if coming else None,
        [track for each in coming[:LISTED] if (track := _track(each, health.now, edges[-1])).times],
        await scheduler.due_between(edges, limit=MOST_DUE),
        running[:LISTED],
        len(running[LISTED:]),
        await scheduler.runs(outcome=ENDED, limit=LISTED),
        await scheduler.inbox.list(EntryKind.ALERT, limit=LISTED, newest_first=True),
    )


def _track(series: Series, now: datetime, end: datetime) -> Track:
    """A series that runs often is followed in hops, so that one that runs each second costs no more."""
    schedule = series.schedule
    starts = list(takewhile(lambda start: start.at < end, promises.starts(series, now, apart=SLOT)))
    return Track(
        series.id,
        title_of(schedule.name or "", schedule.prompt) or series.id,
        describe(schedule),
        [max(start.at, now) for start in starts],
        any(start.runs > 1 for start in starts),
    )
