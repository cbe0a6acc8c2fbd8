"""The one view of each value as JSON, and of a trigger in plain English. Every interface shows these."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from enum import Enum
from itertools import islice
from typing import Any

import attrs

from ...kernel import codec
from ...kernel.model.budget import Budget
from ...kernel.model.parsing import fields_of
from ...kernel.model.schedule import Overlap, Schedule
from ...kernel.model.snapshots import Run, Series, Status
from ...kernel.model.wording import spelled
from ...kernel.rules import promises, timing
from ...kernel.state.runs import AFTER, BACKFILL, SIGNAL
from ...kernel.time import cron, units
from ...kernel.time.listeners import After, Listener, On
from ...kernel.time.triggers import Calendar, Cron, Heartbeat, Once, Timed, parts_of
from .calendars import describe_calendar

_ENDS = {On.OK: "a successful run", On.FAILED: "a failed run", On.ANY: "the end of a run"}
_OVERLAPS = {
    Overlap.QUEUE: "queueing behind a run that is still going",
    Overlap.REPLACE: "replacing a run that is still going",
}
_SOURCES = {SIGNAL: "on a signal", AFTER: "after another series"}
_DATES_NAMED = 3


def view(value: Any) -> Any:
    """JSON values with the library's field names. A schedule is the fields that would create it."""
    if isinstance(value, Schedule):
        return fields_of(value)
    if attrs.has(type(value)):
        shown = {field.name: view(getattr(value, field.name)) for field in attrs.fields(type(value))}
        if isinstance(value, Series):
            shown |= {
                "name": value.schedule.name,
                "description": "" if value.broken else describe(value.schedule),
                "awaits": awaits(value),
                "metadata_text": codec.pretty(value.schedule.metadata) if value.schedule.metadata else "",
            }
        return {key: item for key, item in shown.items() if item is not None or not isinstance(value, Budget)}
    if isinstance(value, dict):
        return {view(key): view(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [view(item) for item in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.value if isinstance(value, Enum) else value


def describe(schedule: Schedule) -> str:
    """When it fires, in plain English."""
    trigger = schedule.trigger
    timed, listeners = parts_of(trigger)
    first, *others = [*map(_describe_times, timed), *(f"On {_awaited(each)}" for each in listeners)]
    text = "; or ".join([first, *(each[0].lower() + each[1:] for each in others)])
    limits = ", ".join(_limits(schedule))
    return f"{text}{'; in each case' if others else ','} {limits}" if limits else text


def listens_for(schedule: Schedule) -> str | None:
    """The signals and the runs of other series that wake it, worded to follow "it waits for"."""
    return " or ".join(map(_awaited, parts_of(schedule.trigger)[1])) or None


def awaits(series: Series) -> str | None:
    """`listens_for`, if that can wake the series at present. Such a series may have no next time, and is not over."""
    can_run = series.status is Status.ACTIVE and series.remaining != 0 and not series.broken
    return listens_for(series.schedule) if can_run else None


def _describe_times(trigger: Timed) -> str:
    if isinstance(trigger, Once):
        return f"Once at {local(trigger.at, trigger.tz)}"
    if isinstance(trigger, Cron):
        since = f", from {local(trigger.start, trigger.tz)}" if trigger.start else ""
        return f"{_explain(trigger.expr)} ({trigger.tz}){since}"
    if isinstance(trigger, Calendar):
        return f"{describe_calendar(trigger)} ({trigger.tz})"
    period = spelled(trigger.period)
    text = f"Every {period.removeprefix('1 ') if period.count(' ') == 1 else period}"
    if isinstance(trigger, Heartbeat):
        text += " from boot" + (
            f", slowing to {spelled(trigger.slowest)} while silent" if trigger.slowest else ""
        )
    return text


def _awaited(listener: Listener) -> str:
    if isinstance(listener, After):
        return f'{_ENDS[listener.on]} of "{listener.series}"'
    quiet = f" (after {spelled(listener.debounce)} of quiet)" if listener.debounce else ""
    return f'the signal "{listener.name}"{quiet}'


def _limits(schedule: Schedule) -> Iterator[str]:
    trigger = schedule.trigger
    if schedule.active_hours:
        zone_told = isinstance(trigger, Cron | Calendar)
        yield f"during {schedule.active_hours}" + ("" if zone_told else f" {trigger.tz}")
    if schedule.skip_dates:
        yield f"except on {_skipped(schedule.skip_dates)}"
    if schedule.max_iterations:
        yield f"{schedule.max_iterations:,} times" if schedule.max_iterations > 1 else "one time"
    if schedule.until:
        yield f"until {local(schedule.until, trigger.tz)}"
    if schedule.overlap in _OVERLAPS:
        yield _OVERLAPS[schedule.overlap]


def _skipped(dates: Sequence[str]) -> str:
    named = [each.replace("holidays:", "public holidays in ").replace("..", " to ") for each in dates]
    if len(named) > _DATES_NAMED + 1:
        named[_DATES_NAMED:] = [f"{len(named) - _DATES_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))


def _explain(expr: str) -> str:
    from cronsim import CronSim, CronSimError

    try:
        return CronSim(cron.standard_form(expr).replace("?", "*"), units.EPOCH).explain()
    except CronSimError:
        return f"On the cron {expr}"


def started_by(run: Run, tz: str) -> str | None:
    """What started a run, unless that was a time or a request for an extra one."""
    if run.source == BACKFILL:
        return f"backfill of {units.local_text(units.to_micros(run.due_at), tz)}"
    return run.source and _SOURCES[run.source]


def without_urls(line: str) -> str:
    """For quoting bad input: a receiver's URL holds its secret, so the line ends at the first URL's scheme."""
    return re.sub("://.*", "://...", line)


def local(moment: datetime, tz: str) -> str:
    return f"{moment.astimezone(units.zone(tz)):%a} {units.local_text(units.to_micros(moment), tz)}"


def relative(moment: datetime, now: datetime) -> str:
    """ "in 3h 5m" or "12s ago"."""
    seconds = round(abs((moment - now).total_seconds()))
    if not seconds:
        return "now"
    days, hours, minutes = seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60
    units = [(days, "d"), (hours, "h"), (minutes, "m"), (seconds % 60, "s")]
    first = next(index for index, (count, _) in enumerate(units) if count)
    text = " ".join(f"{count}{unit}" for count, unit in units[first : first + 2] if count)
    return f"in {text}" if moment > now else f"{text} ago"


def outlook(series: Series, forecast: str) -> str:
    """A forecast's sentence, which goes by the schedule, put right for a series that a ceiling has stopped."""
    health = series.health
    if health.ceiling is None:
        return forecast
    return health.ceiling if health.skipped_for_good else f"{health.ceiling} From then on: {forecast}"


def next_times(of: Series | Schedule, now: datetime, count: int = 3) -> list[datetime]:
    """The next runs of a series, less those that will be skipped; or a schedule's due times if it were added now."""
    if isinstance(of, Schedule):
        return list(islice(timing.upcoming(of, now), min(count, of.max_iterations or count)))
    return [start.at for start in islice(promises.starts(of, now), count)]
