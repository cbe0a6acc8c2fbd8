import json
import random
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeful import Cron, InvalidInput, Schedule
from wakeful.kernel.rules.timing import upcoming

CASES = json.loads((Path(__file__).parent.parent / "cases/cron-fire-times.json").read_text())


def times(expr, tz, after, count):
    return list(islice(upcoming(Schedule(Cron(expr, tz), "x"), after), count))


def test_the_golden_fire_times():
    assert len(CASES) == 158
    for case in CASES:
        found = times(case["cron"], case["tz"], datetime.fromisoformat(case["after"]), len(case["next"]))
        assert found == [datetime.fromisoformat(text) for text in case["next"]], case


@pytest.mark.parametrize(
    ("weekday", "days"), [("1-5", {0, 1, 2, 3, 4}), ("0", {6}), ("7", {6}), ("sun-sun", {6})]
)
def test_weekdays_are_numbered_as_in_cron(weekday, days):
    assert {
        t.weekday() for t in times(f"0 9 * * {weekday}", "UTC", datetime(2031, 1, 1, tzinfo=UTC), 20)
    } == days


@pytest.mark.parametrize(
    ("expr", "first"),
    [
        ("0 0 L * *", "01-31"),
        ("0 0 * * 1#2", "01-13"),
        ("@monthly", "02-01"),
        ("0 0 ? * fri", "01-03"),
        ("0 0 29 2 *", "02-29"),
    ],
)
def test_extensions_and_rare_days(expr, first):
    assert f"{times(expr, 'UTC', datetime(2031, 1, 1, tzinfo=UTC), 1)[0]:%m-%d}" == first


@pytest.mark.parametrize(
    ("expr", "says"),
    [
        ("0 0 30 2 *", "never fire"),
        ("0 0 9 * * *", "use an interval"),
        ("* * * *", "4 fields"),
        ("61 * * * *", "minute"),
        ("*/0 * * * *", "not valid"),
        ("R * * * *", "stagger"),
        ("H(0-29) * * * *", "stagger"),
        ("@reboot", "use a heartbeat"),
    ],
)
def test_a_bad_expression_is_refused_with_the_reason(expr, says):
    with pytest.raises(InvalidInput, match=f"^cron: .*{says}"):
        Cron(expr)


def test_wildcard_jobs_match_a_minute_by_minute_walk_across_clock_changes():
    rng = random.Random(1)
    changes = [
        ("America/New_York", 3, 8),
        ("America/New_York", 11, 1),
        ("Australia/Lord_Howe", 4, 4),
        ("America/Havana", 11, 1),
    ]
    for tz, month, day in changes:
        start = datetime(2031, month, day, tzinfo=UTC)
        minutes = [start + timedelta(minutes=m) for m in range(1, 3 * 1440)]
        for _ in range(5):
            step, hours = rng.choice([7, 20, 45]), sorted(rng.sample([0, 1, 2, 3, 23], 3))
            local = [(moment, moment.astimezone(ZoneInfo(tz))) for moment in minutes]
            expected = [moment for moment, wall in local if wall.minute % step == 0 and wall.hour in hours]
            assert times(f"*/{step} {','.join(map(str, hours))} * * *", tz, start, len(expected)) == expected


FIELD = st.one_of(
    st.just("*"),
    st.text("0123456789*/-,#LW?", min_size=1, max_size=5),
    st.sampled_from(["mon", "jan-mar", "５", "l5"]),
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(FIELD, min_size=5, max_size=5))
def test_any_expression_is_refused_or_gives_rising_times(fields):
    try:
        trigger = Cron(" ".join(fields))
    except InvalidInput:
        return
    start = datetime(2031, 1, 1, tzinfo=UTC)
    first, second = times(trigger.expr, "Europe/Berlin", start, 2)
    assert start < first < second
