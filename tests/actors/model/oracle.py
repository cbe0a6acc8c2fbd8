"""When a series' occurrences are, worked out minute by minute with none of wakeful's own code."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from wakeful import Cron, Every, Once

MINUTE = timedelta(minutes=1)
CRONS = {
    "*/20 * * * *": {0, 20, 40},
    "10,40 * * * *": {10, 40},
    "0 * * * *": {0},
    "*/5 * * * *": set(range(0, 60, 5)),
}


def in_hours(schedule, moment):
    if not schedule.active_hours:
        return True
    start, end = schedule.active_hours.split("-")
    time = f"{moment.astimezone(ZoneInfo(schedule.trigger.tz)):%H:%M}"
    return start <= time < end if start < end else not end <= time < start


def has_fixed_times(schedule):
    """An interval with no start, or with active hours, counts from when it last ran or the hours began."""
    trigger = schedule.trigger
    return isinstance(trigger, Cron | Once) or (
        isinstance(trigger, Every) and trigger.start and not schedule.active_hours
    )


def _fires_at(trigger, moment):
    if isinstance(trigger, Once):
        return moment == trigger.at
    if isinstance(trigger, Cron):
        return moment.astimezone(ZoneInfo(trigger.tz)).minute in CRONS[trigger.expr]
    return not (moment - trigger.start) % trigger.period


def occurrences(schedule, after, until):
    moment = after.replace(second=0, microsecond=0) + MINUTE
    while moment <= until:
        if _fires_at(schedule.trigger, moment) and in_hours(schedule, moment):
            yield moment
        moment += MINUTE


class Life:
    """One series' schedule and status over time, as the commands that were given imply."""

    def __init__(self, series, now):
        self.id, self.status, self.schedule = series.id, series.status, series.schedule
        self.finite = bool(series.schedule.metadata.get("finite"))  # it may complete by itself at any run
        self.predictable = has_fixed_times(series.schedule)
        self.due, self.maybe_due = set(), set()
        self.asked = set()  # keys that `run_now` gave
        self.hours = [(now, series.schedule)]
        self._since = now

    def catch_up(self, now):
        found = set(occurrences(self.schedule, self._since, now)) if self.predictable else set()
        if self.status == "active":
            self.due |= found
        elif self.status == "paused" and (self.schedule.stagger or isinstance(self.schedule.trigger, Once)):
            self.maybe_due |= (
                found  # it fires on resuming if its stagger has not run out, or if it is a one-shot
            )
        self._since = now

    def become(self, series, now):
        self.catch_up(now)
        self.status, self.schedule = series.status, series.schedule
        self.predictable = self.predictable and has_fixed_times(series.schedule)
        self.hours.append((now, series.schedule))
