"""When a series' occurrences are, worked out minute by minute with none of wakeful's own code."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from wakeful import After, AnyOf, Calendar, Cron, Every, Heartbeat, Once, OnSignal

MINUTE = timedelta(minutes=1)
CRONS = {
    "*/20 * * * *": {0, 20, 40},
    "10,40 * * * *": {10, 40},
    "0 * * * *": {0},
    "*/5 * * * *": set(range(0, 60, 5)),
}
# Each rule, with whether it fires at a local time, given its local start.
CALENDARS = {
    "FREQ=MINUTELY;INTERVAL=25": lambda at, start: not (at - start) % (25 * MINUTE),
    "FREQ=HOURLY;INTERVAL=2;BYMINUTE=15,45": lambda at, start: (
        at.minute in (15, 45) and at.hour % 2 == start.hour % 2
    ),
    "FREQ=HOURLY;BYMINUTE=5,25,50;BYSETPOS=-1": lambda at, start: at.minute == 50,
    "FREQ=WEEKLY;BYDAY=WE,FR;BYHOUR=1,4,7,10,13,16,19,22;BYMINUTE=0,30": lambda at, start: (
        at.weekday() in (2, 4) and at.hour % 3 == 1 and at.minute in (0, 30)
    ),
}


def members(trigger):
    return trigger.triggers if isinstance(trigger, AnyOf) else (trigger,)


def listens(trigger):
    return isinstance(trigger, OnSignal | After)


def in_hours(schedule, moment):
    if not schedule.active_hours:
        return True
    start, end = schedule.active_hours.split("-")
    time = f"{moment.astimezone(ZoneInfo(schedule.trigger.tz)):%H:%M}"
    return start <= time < end if start < end else not end <= time < start


def has_fixed_times(schedule):
    """An interval with no start, or with active hours, counts from when it last ran or the hours began."""
    first, *others = [each for each in members(schedule.trigger) if not listens(each)] or [None]
    if others or not isinstance(first, Every | Heartbeat):
        return True
    return isinstance(first, Every) and first.start and not schedule.active_hours


def _fires_at(trigger, moment):
    if listens(trigger):
        return False
    if isinstance(trigger, Once):
        return moment == trigger.at
    if isinstance(trigger, Calendar):
        at, start = (each.astimezone(ZoneInfo(trigger.tz)) for each in (moment, trigger.start))
        return at >= start and CALENDARS[trigger.rule](at, start)
    if isinstance(trigger, Cron):
        return moment.astimezone(ZoneInfo(trigger.tz)).minute in CRONS[trigger.expr]
    return moment >= trigger.start and not (moment - trigger.start) % trigger.period


def _is_skipped(schedule, moment):
    return f"{moment.astimezone(ZoneInfo(schedule.trigger.tz)):%Y-%m-%d}" in (schedule.skip_dates or ())


def occurrences(schedule, after, until):
    moment = after.replace(second=0, microsecond=0) + MINUTE
    while moment <= until:
        fires = any(_fires_at(each, moment) for each in members(schedule.trigger))
        if fires and in_hours(schedule, moment) and not _is_skipped(schedule, moment):
            yield moment
        moment += MINUTE


class Life:
    """One series' schedule and status over time, as the commands that were given imply."""

    def __init__(self, series, now):
        self.id, self.status, self.schedule = series.id, series.status, series.schedule
        self.finite = bool(series.schedule.metadata.get("finite"))  # it may complete by itself at any run
        self.by_agent = series.lineage is not None
        self.predictable = has_fixed_times(series.schedule)
        self.due, self.maybe_due = set(), set()
        self.asked = set()  # keys that `run_now` gave
        self.hours = [(now, series.schedule)]
        self.backfills, self.backfill_stops = [], []  # what was asked for, and when one was stopped
        self._since = now

    def schedules(self):
        return [schedule for _, schedule in self.hours]

    def has_changed(self, *options):
        return any(
            getattr(each, name) != getattr(self.schedule, name)
            for each in self.schedules()
            for name in options
        )

    def catch_up(self, now):
        found = set(occurrences(self.schedule, self._since, now)) if self.predictable else set()
        has_one_shot = any(isinstance(each, Once) for each in members(self.schedule.trigger))
        if self.status == "active":
            self.due |= found
        elif self.status == "paused" and (self.schedule.stagger or has_one_shot):
            self.maybe_due |= (
                found  # it fires on resuming if its stagger has not run out, or if it is a one-shot
            )
        self._since = now

    def become(self, series, now):
        self.catch_up(now)
        self.status, self.schedule = series.status, series.schedule
        self.predictable = self.predictable and has_fixed_times(series.schedule)
        self.hours.append((now, series.schedule))
