"""The one view of each value as JSON, and of a trigger in plain English. Every interface shows these."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from enum import Enum
from itertools import chain, islice
from typing import Any

import attrs

from ...kernel.model.budget import Budget
from ...kernel.model.parsing import fields_of
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Health, Series
from ...kernel.rules import timing
from ...kernel.time import cron, units
from ...kernel.time.triggers import Cron, Heartbeat, Once

# The kinds of cause in `Health.waiting`.
WAITING_FOR = {
    "hold": "a release",
    "lane": "room in a lane",
    "session": "a session",
    "owner": "its owner's other runs",
    "reserved": "room in a budget",
    "ceiling": "a ceiling to lift",
    "hours": "active hours",
    "inbox": "room in the inbox",
    "account": "a damaged account",
    "node": "another node",
    "error": "another try after an error",
}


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
    if isinstance(trigger, Once):
        return f"Once at {local(trigger.at, trigger.tz)}"
    if isinstance(trigger, Cron):
        text = f"{_explain(trigger.expr)} ({trigger.tz})"
    else:
        period = spelled(trigger.period)
        text = f"Every {period.removeprefix('1 ') if period.count(' ') == 1 else period}"
        if isinstance(trigger, Heartbeat):
            text += " from boot" + (
                f", slowing to {spelled(trigger.slowest)} while silent" if trigger.slowest else ""
            )
    if schedule.active_hours:
        text += f", during {schedule.active_hours}" + ("" if isinstance(trigger, Cron) else f" {trigger.tz}")
    if schedule.max_iterations:
        text += f", {schedule.max_iterations:,} times" if schedule.max_iterations > 1 else ", one time"
    if schedule.until:
        text += f", until {local(schedule.until, trigger.tz)}"
    return text


def _explain(expr: str) -> str:
    from cronsim import CronSim, CronSimError

    try:
        return CronSim(cron.standard_form(expr).replace("?", "*"), units.EPOCH).explain()
    except CronSimError:
        return f"On the cron {expr}"


def is_full(health: Health) -> bool:
    """Whether every slot is in use. Those of a node that drains do not count."""
    firing = [node for node in health.nodes if not node.draining]
    return bool(firing) and all(node.running >= node.max_concurrent_runs for node in firing)


def without_urls(line: str) -> str:
    """For quoting bad input: a receiver's URL holds its secret, so the line ends at the first URL's scheme."""
    return re.sub("://.*", "://...", line)


def spelled(span: timedelta) -> str:
    """ "1 hour 30 minutes"."""
    parts, seconds = [], span.total_seconds()
    for name, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        count, seconds = divmod(seconds, size)
        parts += [f"{count:g} {name}{'s' * (count != 1)}"] * (count > 0)
    return " ".join(parts + [f"{seconds:g} second{'s' * (seconds != 1)}"] * (seconds > 0 or not parts))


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


def next_times(of: Series | Schedule, now: datetime, count: int = 3) -> list[datetime]:
    """The next runs of a series, or of a schedule if it were added now. Only the first includes stagger."""
    found: Iterable[datetime]
    if isinstance(of, Schedule):
        found, left = timing.upcoming(of, now), of.max_iterations
    elif of.next_run_at is None or of.broken:
        return []
    else:
        staggered = (
            of.schedule.stagger and of.next_due_at and of.next_run_at - of.next_due_at < of.schedule.stagger
        )
        later = timing.upcoming(of.schedule, now, of.next_due_at if staggered else of.next_run_at)
        found, left = (
            chain([first := of.next_run_at], (due for due in islice(later, 1, None) if due > first)),
            of.remaining,
        )
    return list(islice(found, count if left is None else min(count, max(left, 1))))
