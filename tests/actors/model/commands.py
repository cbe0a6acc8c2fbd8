"""Random schedules, with every option in combination, and random commands."""

from datetime import timedelta

from attrs import evolve

from tests.actors.model.oracle import CALENDARS, CRONS, listens, members
from tests.actors.support import START
from wakeful import After, AnyOf, Budget, Calendar, Cron, Every, Heartbeat, Once, OnSignal, Schedule

OWNERS = [None, "user-1", "user-2"]
SIGNALS = ["ci", "ci", "ci-failed"]
OPTIONS = {
    "session": ["a", "a", "b"],
    "priority": ["high", "low"],
    "retries": [1, 2, 6],
    "stagger": [200, 3000],
    "max_lateness": [60, 400, 4000],
    "active_hours": ["02:00-09:00", "22:00-04:00", "08:00-22:00"],
    "monitor": ["check"],
    "timeout": [1000, 6000],
    "overlap": ["queue", "replace"],
    "skip_dates": [["2031-01-02"], ["2031-01-01", "2031-01-03"]],
    "mission": ["m"],
    "agent": ["second"],
    "monthly_budget": [Budget(usd=6)],
    "run_budget": [Budget(usd=0.5), Budget(usd=2)],
    "daily_budget": [Budget(usd=3), Budget(runs=8)],
}

# What may be done in each status, and the statuses that may follow. From docs/records.md.
ALLOWED = {
    "pause": {"active": {"paused"}, "paused": {"paused"}},
    "resume": {"active": {"active"}, "paused": {"active", "completed"}},
    "cancel": {status: {"archived"} for status in ("active", "paused", "completed", "archived")},
    "edit": {"active": {"active", "completed"}, "paused": {"paused"}, "completed": {"completed", "active"}},
    "run_now": {status: {status} for status in ("active", "paused", "completed")},
}


def _timed(rng, now, tz):
    start = START + timedelta(minutes=rng.choice([0, -7, -1440 * 700]))
    kinds = [
        *[Cron(rng.choice(list(CRONS)), tz)] * 3,
        *[Calendar(rng.choice(list(CALENDARS)), tz, start)] * 2,
        *[Every(rng.choice([600, 2100, 3600]), START - timedelta(minutes=rng.randrange(1, 60)), tz=tz)] * 2,
        *[Once(now.replace(second=0, microsecond=0) + timedelta(minutes=rng.choice([1, 9, 70])))] * 2,
    ]
    return rng.choice(kinds)


def _listener(rng, tz, leaders):
    if leaders and rng.random() < 0.5:
        return After(rng.choice(leaders), rng.choice(["ok", "failed", "any"]), tz=tz)
    return OnSignal(rng.choice(SIGNALS), rng.choice([None, None, 30, 500]), tz=tz)


def trigger(rng, now, leaders):
    """`leaders` are the ids and names of series that it may follow."""
    tz, roll = rng.choice(["UTC", "Asia/Kathmandu"]), rng.random()
    if roll < 0.05:
        return rng.choice([Every(700), Heartbeat(600, 2400)])
    parts = [
        _timed(rng, now, tz) if rng.random() < 0.55 else _listener(rng, tz, leaders)
        for _ in range(1 if roll < 0.7 else rng.choice([2, 3]))
    ]
    return AnyOf(*parts, tz=tz) if len(parts) > 1 else parts[0]


def _fitting(schedule, **changes):
    """A one-shot has no active hours, and only what recurs has dates to skip."""
    new = changes.get("trigger", schedule.trigger)
    if isinstance(new, Once):
        changes |= {"active_hours": None, "max_iterations": None}
    if all(listens(each) or isinstance(each, Once) for each in members(new)):
        changes["skip_dates"] = None
    if "session" in changes:
        changes["target"] = "resume" if changes["session"] else "spawn"
    if changes.get("monitor", schedule.monitor) is None and schedule.mode == "monitor":
        del changes["monitor"]
    if schedule.mode == "task":
        changes.pop("monitor", None)
    return evolve(schedule, **changes)


def new_schedule(rng, now, name, leaders):
    mode = rng.choice(["message"] * 8 + ["task", "monitor"])
    finite = rng.random() < 0.15
    plain = Schedule(
        Every(60),
        "x",
        name=name,
        owner=rng.choice(OWNERS),
        mode=mode,
        monitor="check" if mode == "monitor" else None,
        max_iterations=3 if finite else None,
        metadata={"finite": finite, "dear": rng.random() < 0.5},
    )
    chosen = {option: rng.choice(values) for option, values in OPTIONS.items() if rng.random() < 0.35}
    chosen["trigger"] = trigger(rng, now, leaders)
    if finite and listens(chosen["trigger"]):
        chosen |= {
            "max_iterations": rng.choice([1, 3]),
            "until": rng.choice([None, now + timedelta(minutes=50)]),
        }
    return _fitting(plain, **chosen)


def edited(rng, now, schedule, leaders):
    """One that may finish by itself keeps its times, since it cannot be known which occurrences it then has."""
    timing = ("trigger", "active_hours", "skip_dates")
    option = rng.choice([*OPTIONS, "prompt", "trigger", "trigger", "trigger"])
    if option == "prompt" or (option in timing and schedule.metadata["finite"]):
        return evolve(schedule, prompt=f"edit {rng.random()}")
    value = trigger(rng, now, leaders) if option == "trigger" else rng.choice([*OPTIONS[option], None])
    if value is None and option in ("priority", "retries", "timeout", "overlap"):
        value = getattr(Schedule(Every(60), "x"), option)
    return _fitting(schedule, **{option: value})
