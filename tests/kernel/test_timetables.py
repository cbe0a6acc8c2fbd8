"""Counting what was missed in one step agrees with going through it one occurrence at a time."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from wakeful import Cron, Every, Schedule
from wakeful.kernel.state.spec import definition_of
from wakeful.kernel.time import cron
from wakeful.kernel.time.occurrences import missed
from wakeful.kernel.time.timetables import MAX_COUNT
from wakeful.kernel.time.units import DAY, HOUR, to_datetime, to_micros

CHANGES = {  # days on which the clocks change
    "America/New_York": ["2031-03-09", "2031-11-02"],
    "Australia/Lord_Howe": ["2031-04-06", "2031-10-05"],
    "UTC": ["2031-01-01"],
}


@pytest.mark.parametrize("seed", range(60))
def test_a_span_is_the_same_as_its_steps(seed):
    rng = random.Random(seed)
    tz = rng.choice(list(CHANGES))
    now = datetime.fromisoformat(rng.choice(CHANGES[tz])).replace(tzinfo=UTC) - timedelta(
        minutes=rng.randrange(3000)
    )
    start = rng.choice([None, now - timedelta(minutes=rng.randrange(3000))])
    trigger = rng.choice(
        [
            Cron(rng.choice(["*/7 * * * *", "30 1,2 * * *"]), tz),
            Every(rng.choice([420, "5h", "1d", "2d"]), start, tz=tz),
        ]
    )
    hours = rng.choice([None, "01:15-02:45", "22:00-01:40", "01:20-09:00"])
    until = rng.choice([None, now + timedelta(days=6)])
    definition = definition_of(Schedule(trigger, "x", active_hours=hours, until=until))
    timetable, anchor = definition.spec.timetable, definition.anchor
    steps = [timetable.first(to_micros(now), anchor)]
    end = steps[0] + rng.randrange(9 * DAY)
    while (following := timetable.after(steps[-1], anchor)) is not None and following <= end:
        steps.append(following)
    span = missed(timetable, steps[0], end, anchor)
    assert (span.last, span.size, span.following) == (steps[-1], min(len(steps), MAX_COUNT), following)


@pytest.mark.parametrize("gap", [20 * HOUR, 3650 * DAY])
def test_the_work_of_catching_up_does_not_grow_with_the_gap(gap, monkeypatch):
    first, calls, wall_time = to_micros(datetime(2031, 1, 1, 8, tzinfo=UTC)), [], cron.wall_time
    monkeypatch.setattr(cron, "wall_time", lambda *arguments: calls.append(1) or wall_time(*arguments))
    timetable = definition_of(Schedule(Every(1), "x", active_hours="08:00-22:00")).spec.timetable
    assert missed(timetable, first, first + gap, None).size == MAX_COUNT
    assert len(calls) < 50


@pytest.mark.parametrize(
    ("start", "times"),
    [("2031-03-08T02:30", ["02:30", "03:00", "02:30"]), ("2031-11-01T01:30", ["01:30", "01:30", "01:30"])],
)
def test_a_daily_interval_fires_once_on_the_day_that_the_clocks_change(start, times):
    zone = ZoneInfo("America/New_York")
    definition = definition_of(
        Schedule(Every("1d", datetime.fromisoformat(start).replace(tzinfo=zone), tz=zone.key), "x")
    )
    dues = [definition.anchor]
    for _ in range(2):
        dues.append(definition.spec.timetable.after(dues[-1], definition.anchor))
    local = [to_datetime(due).astimezone(zone) for due in dues]
    assert ([f"{time:%H:%M}" for time in local], len({time.date() for time in local})) == (times, 3)


def test_a_due_time_that_has_drifted_is_followed_by_one_on_the_grid():
    definition = definition_of(Schedule(Every("7d", datetime(2031, 1, 6, 7, tzinfo=UTC)), "x"))
    after = [
        definition.spec.timetable.after(definition.anchor + days * DAY, definition.anchor) for days in (2, 6)
    ]
    assert after == [definition.anchor + 7 * DAY, definition.anchor + 14 * DAY]
