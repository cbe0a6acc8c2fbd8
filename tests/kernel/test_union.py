"""Several triggers in one series have the times of each, and those that coincide once."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

import pytest

from wakeful import AnyOf, Calendar, Cron, Every, InvalidInput, Once, Schedule
from wakeful.kernel import codec
from wakeful.kernel.rules.floor import check_floor
from wakeful.kernel.rules.timing import upcoming
from wakeful.kernel.state.spec import Definition, definition_of, read_spec, schedule_of
from wakeful.kernel.time.occurrences import missed
from wakeful.kernel.time.timetables import MAX_COUNT
from wakeful.kernel.time.union import Member
from wakeful.kernel.time.units import DAY, to_micros

NOW = datetime(2031, 3, 7, 10, tzinfo=UTC)


def later(**span):
    return NOW + timedelta(**span)


MEMBERS = [
    Cron("0 9 * * *", "America/New_York"),
    Cron("*/30 * * * *", "Asia/Kolkata", start=later(days=2)),
    Calendar("FREQ=HOURLY;INTERVAL=5;COUNT=9", "Europe/Berlin", later(hours=-9)),
    Every("4m", later(days=1)),
    Every("1d", later(days=-3), tz="America/New_York"),
    Every("7h", NOW),
    Once(later(hours=4)),
    Once(later(days=3, seconds=1)),
]


@pytest.mark.parametrize("seed", range(40))
def test_it_has_the_times_of_its_members(seed):
    rng = random.Random(seed)
    members, end = rng.sample(MEMBERS, rng.randint(2, 4)), later(days=rng.uniform(3.1, 5))
    hours = rng.choice([None, "09:00-17:00"])

    def times(trigger, **options):
        return list(takewhile(lambda due: due <= end, upcoming(Schedule(trigger, "x", **options), NOW)))

    expected = sorted({due for each in members for due in times(each) if not hours or 9 <= due.hour < 17})
    union = AnyOf(*members, tz="UTC")
    assert times(union, active_hours=hours) == expected
    timetable = definition_of(Schedule(union, "x", active_hours=hours)).spec.timetable
    span = missed(timetable, to_micros(expected[0]), to_micros(end), None)
    assert (span.last, span.size) == (to_micros(expected[-1]), min(len(expected), MAX_COUNT))
    assert span.following == timetable.after(span.last, None)


def test_a_one_shot_that_is_due_just_now_is_not_lost():
    union = AnyOf(Once(later(seconds=-2)), Once(later(minutes=-2)), Cron("@daily"))
    assert list(islice(upcoming(Schedule(union, "x"), NOW), 2)) == [later(seconds=-2), later(hours=14)]


def test_an_interval_with_no_start_counts_from_the_next_whole_minute():
    dues = upcoming(Schedule(AnyOf(Every("50m"), Cron("@hourly")), "x"), later(seconds=20))
    assert list(islice(dues, 3)) == [later(minutes=51), later(minutes=60), later(minutes=101)]


def test_the_work_of_catching_up_does_not_grow_with_the_gap(monkeypatch):
    timetable = definition_of(Schedule(AnyOf(Every(1, NOW), Cron("* * * * *")), "x")).spec.timetable
    steps, next_after, end = [], Member.next_after, to_micros(NOW) + 3650 * DAY
    monkeypatch.setattr(Member, "next_after", lambda *given: steps.append(1) or next_after(*given))
    span = missed(timetable, to_micros(NOW), end, None)
    assert (span.last, span.size) == (end, MAX_COUNT) and len(steps) < 10


def test_its_rate_is_never_too_low_for_a_member_in_another_zone():
    union = AnyOf(Cron("0 9 * * *", "America/New_York"), Once(later(hours=4)), tz="UTC")
    spec = definition_of(Schedule(union, "x", active_hours="12:00-15:00")).spec
    assert spec.trigger.rate(spec.hours) == (1, 2)


@pytest.mark.parametrize(
    "members",
    [
        [Cron("0 9 * * *"), Cron("1 9 * * *")],
        [Cron("59 23 * * 0"), Cron("0 0 1 * *")],
        [Cron("*/5 * * * *"), Calendar("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=29;BYMINUTE=1")],
        [
            Cron("0 9 * * *", "America/New_York"),
            Cron("1 14 * * *", "Europe/Berlin"),
        ],  # for a few weeks a year
        [Every("10m"), Every("11m")],
        [Once(later(minutes=-1)), Cron("@hourly")],
    ],
)
def test_the_floor_holds_between_members(members):
    check_floor(Schedule(AnyOf(*members), "x"), "1m")
    with pytest.raises(InvalidInput, match=r"^any_of: its triggers fire at .* the floor here is 5m"):
        check_floor(Schedule(AnyOf(*members), "x"), "5m")


def test_times_that_coincide_or_never_meet_are_not_under_the_floor():
    apart = Schedule(AnyOf(Cron("0 9 * * 1"), Cron("1 9 * * 2"), Cron("0 9,12 * * 1")), "x")
    check_floor(apart, "3h")
    with pytest.raises(InvalidInput, match="floor"):
        check_floor(apart, "4h")


def test_a_member_that_this_node_does_not_know_leaves_the_series_to_another():
    members = [{"cron": "@daily", "tz": "Mars/Tharsis", "anchor": None}, {"sunrise": True, "anchor": None}]
    spec = read_spec(codec.dumps({"any_of": members}))
    assert spec.unknown == "zone Mars/Tharsis, option sunrise"
    assert isinstance(schedule_of(Definition("", "", "", "", "x", "", spec, None)).trigger, AnyOf)
