"""A calendar's times agree with an oracle and with RFC 5545, and finding them takes bounded work."""

import os
import random
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest

from tests.kernel.calendar_oracle import DAYS, Oracle
from wakeful import Calendar, InvalidInput, Schedule
from wakeful.kernel.rules.timing import upcoming
from wakeful.kernel.state.spec import definition_of
from wakeful.kernel.time import recurrence
from wakeful.kernel.time.occurrences import missed
from wakeful.kernel.time.rrule import MAX_YEARS
from wakeful.kernel.time.timetables import MAX_COUNT
from wakeful.kernel.time.units import to_micros

ROUNDS = int(os.environ.get("CALENDAR_ROUNDS", "1"))  # more for a longer search
QUARTER, DAY = timedelta(minutes=15), timedelta(days=1)
CHANGES = {
    "America/New_York": ["2031-03-09", "2031-11-02"],
    "Europe/Berlin": ["2031-03-30", "2031-10-26"],
    "Europe/Dublin": ["2031-03-30", "2031-10-26"],  # its winter time is the exception
    "Australia/Lord_Howe": ["2031-04-06", "2031-10-05"],  # by half an hour
    "Pacific/Chatham": ["2031-04-06", "2031-09-28"],  # at 02:45
    "Antarctica/Troll": ["2031-03-30", "2031-10-26"],  # by two hours
    "America/Santiago": ["2024-04-07", "2024-09-08"],  # at midnight
    "America/Havana": ["2024-03-10", "2024-11-03"],  # midnight comes twice
    "America/Nuuk": ["2025-03-30", "2025-10-26"],  # 23:00 is skipped
    "Africa/Cairo": ["2024-04-26", "2024-11-01"],
    "Asia/Kathmandu": ["1986-01-01"],  # by a quarter of an hour, for good
    "Pacific/Apia": ["2011-12-30"],  # a whole day is skipped
}


def some(rng, name, choices, chance=0.5):
    picked = rng.sample(list(choices), rng.randint(1, min(4, len(choices))))
    return [f"{name}={','.join(map(str, picked))}"] if rng.random() < chance else []


def one(rng, name, choices, chance=0.5):
    return [f"{name}={rng.choice(choices)}"] if rng.random() < chance else []


def with_positions(rng, parts):
    has_set = any(part.startswith("BY") for part in parts)
    return ";".join(parts + some(rng, "BYSETPOS", [1, 2, 3, 9, -1, -2], 0.25 * has_set))


def check(rng, rule, tz, start, since, until, tick):
    """Stepping from one time to the next, coming in at any moment, and counting a span all agree with the oracle."""
    expected = Oracle(rule, tz, start, tick).times(since, until)
    try:
        schedule = Schedule(Calendar(rule, tz, start), "x")
    except InvalidInput as error:
        assert "never fire" in str(error) and expected == [], rule
        return
    found = takewhile(lambda due: due <= until, upcoming(schedule, since - timedelta(microseconds=1)))
    assert list(found) == expected, (rule, tz, start)
    definition, dues = definition_of(schedule), list(map(to_micros, expected))
    timetable, anchor = definition.spec.timetable, definition.anchor
    for _ in range(5 if dues[1:] else 0):
        moment = rng.randrange(dues[0], dues[-1])
        past = [due for due in dues if due <= moment]
        span = missed(timetable, dues[0], moment, anchor)
        assert (span.last, span.size, span.following) == (
            past[-1],
            min(len(past), MAX_COUNT),
            dues[len(past)],
        )
        assert timetable.resume(moment, dues[0], anchor) == span.following


@pytest.mark.parametrize(("tz", "day"), [(tz, day) for tz, days in CHANGES.items() for day in days])
def test_times_across_a_clock_change_agree_with_the_oracle(tz, day):
    rng, since = random.Random(tz + day), datetime.fromisoformat(day).replace(tzinfo=UTC) - 2 * DAY
    assert (
        since.astimezone(ZoneInfo(tz)).utcoffset() != (since + 4 * DAY).astimezone(ZoneInfo(tz)).utcoffset()
    )
    for _ in range(15 * ROUNDS):
        frequency = rng.choice(["MINUTELY", "HOURLY", "DAILY", "WEEKLY"])
        intervals = [15, 30, 45, 90, 105, 1440] if frequency == "MINUTELY" else [1, 1, 1, 2, 3, 5, 24]
        count = one(rng, "COUNT", range(1, 150), 0.3)
        parts = [f"FREQ={frequency}", *one(rng, "INTERVAL", intervals, 1), *count]
        parts += some(rng, "BYHOUR", [0, 1, 2, 3, 23], 0.6) + some(rng, "BYMINUTE", [0, 15, 30, 45])
        parts += some(rng, "BYDAY", ["TH", "FR", "SA", "SU"], 1 if frequency == "WEEKLY" else 0.2)
        start = since + QUARTER * rng.randrange(0 if count else -100_000, 250)
        check(rng, with_positions(rng, parts), tz, start, since, since + 4 * DAY, QUARTER)


@pytest.mark.parametrize("seed", range(10))
def test_dates_agree_with_the_oracle(seed):
    rng = random.Random(seed)
    for _ in range(10 * ROUNDS):
        frequency = rng.choice(["DAILY", "WEEKLY", "MONTHLY", "YEARLY", "YEARLY"])
        yearly, count = frequency == "YEARLY", one(rng, "COUNT", range(1, 60), 0.2)
        weeks = some(rng, "BYWEEKNO", [1, 2, 20, 52, 53, -1, -2, -52, -53], 0.4 * yearly)
        numbered = [f"{n}{day}" for n in (1, 2, 5, -1, -3) for day in ("MO", "FR")]
        parts = [
            f"FREQ={frequency}",
            *one(rng, "INTERVAL", [2, 3, 7]),
            *one(rng, "WKST", DAYS),
            *count,
            *weeks,
        ]
        parts += some(rng, "BYDAY", DAYS + numbered * (frequency in ("MONTHLY", "YEARLY") and not weeks), 0.6)
        parts += some(rng, "BYMONTH", [1, 2, 6, 12], 0.3)
        parts += some(rng, "BYMONTHDAY", [1, 2, 13, 29, 31, -1, -31], 0.3 * (frequency != "WEEKLY"))
        parts += some(rng, "BYYEARDAY", [1, 2, 60, 365, 366, -1, -366], 0.2 * yearly)
        since = datetime(rng.randrange(2000, 2110), 1, 1, tzinfo=UTC) + DAY * rng.randrange(365)
        start = since + DAY * rng.randrange(0 if count else -9000, 100)
        check(
            rng, with_positions(rng, parts), "UTC", start, since, since + DAY * (2200 if yearly else 500), DAY
        )


@pytest.mark.parametrize("change", ["2031-03-09T07:00Z", "2031-11-02T06:00Z"])
def test_seconds_agree_with_the_oracle(change):
    rng, second = random.Random(change), timedelta(seconds=1)
    since = datetime.fromisoformat(change) - 200 * second
    for _ in range(6 * ROUNDS):
        parts = one(rng, "FREQ", ["SECONDLY", "MINUTELY"], 1) + one(rng, "INTERVAL", [2, 7, 45, 61])
        parts += some(rng, "BYSECOND", [0, 7, 30, 59]) + some(rng, "BYMINUTE", [58, 59, 0, 1, 30])
        parts += some(rng, "BYHOUR", [1, 2]) + one(rng, "COUNT", range(1, 99), 0.3)
        start = since + second * rng.randrange(100)
        check(rng, with_positions(rng, parts), "America/New_York", start, since, since + 400 * second, second)


@pytest.mark.parametrize("week", [1, 52, 53, -1, -52, -53])
def test_a_week_at_the_turn_of_the_year_has_its_iso_number(week):
    start = datetime(2000, 1, 1, tzinfo=UTC)
    rule = f"FREQ=YEARLY;BYWEEKNO={week};BYDAY={','.join(DAYS)};UNTIL=20291231"

    def numbers(day):
        year, number, _ = day.isocalendar()
        return number, number - datetime(year, 12, 28).isocalendar().week - 1

    expected = [day for n in range(10958) if week in numbers(day := start + n * DAY)]
    assert list(upcoming(Schedule(Calendar(rule, start=start), "x"), start)) == expected


# From section 3.8.5.3, all in New York and at 09:00 unless a time is given. A date takes the year and month, and a
# time the date, of the one before. "..." stands for more.
RFC_EXAMPLES = """
1997-09-02 DAILY;COUNT=10 > 1997-09-02 03 04 05 06 07 08 09 10 11
1997-09-02 DAILY;INTERVAL=2 > 1997-09-02 04 06 08 10 ...
1997-09-02 DAILY;INTERVAL=10;COUNT=5 > 1997-09-02 12 22 10-02 12
1997-09-02 WEEKLY;COUNT=10 > 1997-09-02 09 16 23 30 10-07 14 21 28 11-04
1997-09-02 WEEKLY;UNTIL=19971224T000000Z > 1997-09-02 09 16 23 30 10-07 14 21 28 11-04 11 18 25 12-02 09 16 23
1997-09-02 WEEKLY;INTERVAL=2;WKST=SU > 1997-09-02 16 30 10-14 28 11-11 25 12-09 23 1998-01-06 20 02-03 17 ...
1997-09-02 WEEKLY;UNTIL=19971007T000000Z;WKST=SU;BYDAY=TU,TH > 1997-09-02 04 09 11 16 18 23 25 30 10-02
1997-09-02 WEEKLY;COUNT=10;WKST=SU;BYDAY=TU,TH > 1997-09-02 04 09 11 16 18 23 25 30 10-02
1997-09-01 WEEKLY;INTERVAL=2;UNTIL=19971224T000000Z;WKST=SU;BYDAY=MO,WE,FR
    > 1997-09-01 03 05 15 17 19 29 10-01 03 13 15 17 27 29 31 11-10 12 14 24 26 28 12-08 10 12 22
1997-09-02 WEEKLY;INTERVAL=2;COUNT=8;WKST=SU;BYDAY=TU,TH > 1997-09-02 04 16 18 30 10-02 14 16
1997-09-05 MONTHLY;COUNT=10;BYDAY=1FR > 1997-09-05 10-03 11-07 12-05 1998-01-02 02-06 03-06 04-03 05-01 06-05
1997-09-05 MONTHLY;UNTIL=19971224T000000Z;BYDAY=1FR > 1997-09-05 10-03 11-07 12-05
1997-09-07 MONTHLY;INTERVAL=2;COUNT=10;BYDAY=1SU,-1SU > 1997-09-07 28 11-02 30 1998-01-04 25 03-01 29 05-03 31
1997-09-22 MONTHLY;COUNT=6;BYDAY=-2MO > 1997-09-22 10-20 11-17 12-22 1998-01-19 02-16
1997-09-28 MONTHLY;BYMONTHDAY=-3 > 1997-09-28 10-29 11-28 12-29 1998-01-29 02-26 ...
1997-09-02 MONTHLY;COUNT=10;BYMONTHDAY=2,15 > 1997-09-02 15 10-02 15 11-02 15 12-02 15 1998-01-02 15
1997-09-30 MONTHLY;COUNT=10;BYMONTHDAY=1,-1 > 1997-09-30 10-01 31 11-01 30 12-01 31 1998-01-01 31 02-01
1997-09-10 MONTHLY;INTERVAL=18;COUNT=10;BYMONTHDAY=10,11,12,13,14,15 > 1997-09-10 11 12 13 14 15 1999-03-10 11 12 13
1997-09-02 MONTHLY;INTERVAL=2;BYDAY=TU > 1997-09-02 09 16 23 30 11-04 11 18 25 1998-01-06 13 20 27 03-03 ...
1997-06-10 YEARLY;COUNT=10;BYMONTH=6,7
    > 1997-06-10 07-10 1998-06-10 07-10 1999-06-10 07-10 2000-06-10 07-10 2001-06-10 07-10
1997-03-10 YEARLY;INTERVAL=2;COUNT=10;BYMONTH=1,2,3
    > 1997-03-10 1999-01-10 02-10 03-10 2001-01-10 02-10 03-10 2003-01-10 02-10 03-10
1997-01-01 YEARLY;INTERVAL=3;COUNT=10;BYYEARDAY=1,100,200
    > 1997-01-01 04-10 07-19 2000-01-01 04-09 07-18 2003-01-01 04-10 07-19 2006-01-01
1997-05-19 YEARLY;BYDAY=20MO > 1997-05-19 1998-05-18 1999-05-17 ...
1997-05-12 YEARLY;BYWEEKNO=20;BYDAY=MO > 1997-05-12 1998-05-11 1999-05-17 ...
1997-03-13 YEARLY;BYMONTH=3;BYDAY=TH > 1997-03-13 20 27 1998-03-05 12 19 26 1999-03-04 11 18 25 ...
1997-06-05 YEARLY;BYDAY=TH;BYMONTH=6,7,8 > 1997-06-05 12 19 26 07-03 10 17 24 31 08-07 14 21 28 1998-06-04 ...
1997-09-02 MONTHLY;BYDAY=FR;BYMONTHDAY=13 > 1998-02-13 03-13 11-13 1999-08-13 2000-10-13 ...
1997-09-13 MONTHLY;BYDAY=SA;BYMONTHDAY=7,8,9,10,11,12,13 > 1997-09-13 10-11 11-08 12-13 1998-01-10 02-07 03-07 ...
1996-11-05 YEARLY;INTERVAL=4;BYMONTH=11;BYDAY=TU;BYMONTHDAY=2,3,4,5,6,7,8 > 1996-11-05 2000-11-07 2004-11-02 ...
1997-09-04 MONTHLY;COUNT=3;BYDAY=TU,WE,TH;BYSETPOS=3 > 1997-09-04 10-07 11-06
1997-09-29 MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2 > 1997-09-29 10-30 11-27 12-30 1998-01-29 02-26 03-30 ...
1997-09-02 MINUTELY;INTERVAL=15;COUNT=6 > 1997-09-02 09:15 09:30 09:45 10:00 10:15
1997-09-02 MINUTELY;INTERVAL=90;COUNT=4 > 1997-09-02 10:30 12:00 13:30
1997-09-02 DAILY;BYHOUR=9,10,11,12,13,14,15,16;BYMINUTE=0,20,40 > 1997-09-02 09:20 09:40 10:00 10:20 ...
1997-09-02 MINUTELY;INTERVAL=20;BYHOUR=9,10,11,12,13,14,15,16 > 1997-09-02 09:20 09:40 10:00 10:20 ...
1997-08-05 WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=MO > 1997-08-05 10 19 24
1997-08-05 WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU > 1997-08-05 17 19 31
2007-01-15 MONTHLY;BYMONTHDAY=15,30;COUNT=5 > 2007-01-15 30 02-15 03-15 30
"""


def in_new_york(day, rule, most):
    calendar = Calendar(f"DTSTART;TZID=America/New_York:{day.replace('-', '')}T090000\nRRULE:FREQ={rule}")
    dues = islice(upcoming(Schedule(calendar, "x"), datetime(1990, 1, 1, tzinfo=UTC)), most)
    return [f"{due.astimezone(ZoneInfo('America/New_York')):%Y-%m-%d %H:%M}" for due in dues]


@pytest.mark.parametrize("example", RFC_EXAMPLES.replace("\n    ", " ").strip().splitlines())
def test_the_examples_of_rfc_5545(example):
    start, rule, _, *words = example.split()
    expected, day = [], ""
    for word in words[:-1] if words[-1] == "..." else words:
        day = day if ":" in word else day[: 10 - len(word)] + word
        expected.append(f"{day} {word if ':' in word else '09:00'}")
    found = in_new_york(start, rule, len(expected) + 1)
    assert (found[: len(expected)], len(found)) == (expected, len(words))


@pytest.mark.parametrize(
    ("start", "rule", "count", "last"),
    [
        ("1997-09-02", "DAILY;UNTIL=19971224T000000Z", 113, "1997-12-23"),
        ("1998-01-01", "DAILY;UNTIL=20000131T140000Z;BYMONTH=1", 93, "2000-01-31"),
        (
            "1998-01-01",
            "YEARLY;UNTIL=20000131T140000Z;BYMONTH=1;BYDAY=SU,MO,TU,WE,TH,FR,SA",
            93,
            "2000-01-31",
        ),
    ],
)
def test_the_long_examples_of_rfc_5545(start, rule, count, last):
    found = in_new_york(start, rule, 200)
    assert (len(found), found[-1]) == (count, f"{last} 09:00")


@pytest.fixture
def years_read(monkeypatch):
    """Each look at a year's table, whether or not it is cached. No other loop is longer than a year."""
    reads, year = [], recurrence._year
    monkeypatch.setattr(recurrence, "_year", lambda grid, number: reads.append(number) or year(grid, number))
    return reads


@pytest.mark.parametrize(
    "rule", ["FREQ=SECONDLY;INTERVAL=7", "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO", "FREQ=HOURLY;COUNT=900000"]
)
def test_the_next_time_takes_no_more_work_for_an_old_rule(rule, years_read):
    definition = definition_of(
        Schedule(Calendar(rule, "Europe/Berlin", datetime(1980, 1, 7, tzinfo=UTC)), "x")
    )
    timetable, anchor = definition.spec.timetable, definition.anchor
    timetable.first(0, anchor)
    for year in (1980, 2029):
        years_read.clear()
        assert timetable.after(to_micros(datetime(year, 6, 1, tzinfo=UTC)), anchor)
        assert years_read == [year]


def test_a_count_is_exact_over_many_years_and_clock_changes(years_read):
    start = datetime(2001, 7, 1, tzinfo=UTC)
    definition = definition_of(Schedule(Calendar("FREQ=HOURLY;COUNT=200000", "Europe/Berlin", start), "x"))
    last = to_micros(start + timedelta(hours=199_999))
    assert [definition.spec.timetable.after(last + step, definition.anchor) for step in (-1, 0)] == [
        last,
        None,
    ]
    assert len(years_read) < 100  # a few for each of its 23 years


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        ("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", "no date"),
        ("FREQ=SECONDLY;BYMONTH=4;BYMONTHDAY=31", "no date"),
        ("FREQ=YEARLY;BYWEEKNO=30;BYMONTH=1", "no date"),
        ("FREQ=MONTHLY;BYDAY=1MO;BYMONTHDAY=8", "no date"),
        ("FREQ=YEARLY;BYMONTH=2", "takes from its start"),
        ("FREQ=DAILY;INTERVAL=7;BYDAY=TU", "INTERVAL=7 never meets"),
        ("FREQ=MONTHLY;INTERVAL=12;BYMONTH=5", "INTERVAL=12 never meets"),
        ("FREQ=YEARLY;INTERVAL=4;BYMONTH=2;BYMONTHDAY=29", "INTERVAL=4 never meets"),
        ("FREQ=MINUTELY;INTERVAL=10080;BYDAY=TU", "never meets"),
        ("FREQ=SECONDLY;INTERVAL=2;BYSECOND=1", "never meets"),
        ("FREQ=MONTHLY;BYDAY=MO;BYSETPOS=6", "BYSETPOS"),
        ("FREQ=SECONDLY;BYHOUR=1;BYSETPOS=2", "BYSETPOS"),
    ],
)
def test_a_rule_that_never_fires_is_refused_after_bounded_work(rule, says, years_read):
    with pytest.raises(InvalidInput, match=f"^calendar: it can never fire: .*{says}"):
        Calendar(rule, start=datetime(2031, 3, 31, tzinfo=UTC))  # a Monday
    assert len(years_read) <= 3 * (MAX_YEARS + 2)


def test_starts_that_are_in_step_share_their_tables():
    def grid(**apart):
        start = datetime(2031, 1, 6, tzinfo=UTC) + timedelta(**apart)
        definition = definition_of(Schedule(Calendar("FREQ=WEEKLY;INTERVAL=2", start=start), "x"))
        return definition.spec.trigger.times(definition.anchor).grid

    assert grid() is grid(weeks=20, seconds=12_345) and grid() != grid(weeks=1)
