"""A skipped date takes a trigger's times on that date away, and changes no other."""

import random
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest

from wakeful import AnyOf, Calendar, Cron, Every, Heartbeat, InvalidInput, Once, OnSignal, Schedule
from wakeful.kernel.rules.timing import first_due, upcoming
from wakeful.kernel.state.spec import definition_of
from wakeful.kernel.time.occurrences import missed
from wakeful.kernel.time.timetables import MAX_COUNT
from wakeful.kernel.time.units import to_micros

NOW = datetime(2031, 3, 5, 10, 17, tzinfo=UTC)
DAILY = Cron("0 9 * * *")


def dates(trigger, skip_dates, since, count):
    dues = upcoming(Schedule(trigger, "x", skip_dates=skip_dates), datetime.fromisoformat(since + "T00:00Z"))
    return " ".join(f"{due:%m-%d}" for due in islice(dues, count))


@pytest.mark.parametrize("seed", range(60))
def test_the_other_times_are_those_that_it_would_have_had(seed):
    rng = random.Random(seed)
    tz, end = rng.choice(["America/New_York", "Pacific/Auckland", "UTC"]), NOW + timedelta(days=12)
    start = rng.choice([None, NOW - timedelta(minutes=rng.randrange(3000))])
    trigger = rng.choice(
        [
            Cron("0 0,9,23 * * *", tz, start=start),
            Calendar("FREQ=HOURLY;INTERVAL=5", tz, NOW),
            Every(rng.choice(["47m", "5h", "14h", "25h", "2d"]), start, tz=tz),
            Heartbeat("7h", tz=tz),
            AnyOf(Every("7h", NOW), Cron("0 9 * * *", "Asia/Tokyo"), tz=tz),
        ]
    )
    hours = rng.choice([None, "09:00-17:00", "22:00-06:00"])
    skipped = {NOW.date() + timedelta(days=n) for n in rng.sample(range(10), 4)}
    schedules = [Schedule(trigger, "x", active_hours=hours, skip_dates=each) for each in (None, skipped)]
    every, found = (list(takewhile(lambda due: due <= end, upcoming(each, NOW))) for each in schedules)
    assert found == [due for due in every if due.astimezone(ZoneInfo(tz)).date() not in skipped]
    definition = definition_of(schedules[1])
    span = missed(definition.spec.timetable, to_micros(found[0]), to_micros(end), definition.anchor)
    assert (span.last, span.size) == (to_micros(found[-1]), min(len(found), MAX_COUNT))


def test_holidays_are_those_of_the_country_or_its_part():
    assert dates(DAILY, "holidays:US", "2031-07-03", 2) == "07-03 07-05"
    assert dates(DAILY, "holidays:DE", "2031-01-05", 2) == "01-05 01-06"
    assert dates(DAILY, "holidays:DE-BY", "2031-01-05", 2) == "01-05 01-07"


@pytest.mark.parametrize(
    ("position", "since", "expected"),
    [(-1, "2027-05-01", "05-28 06-30"), (1, "2031-08-15", "09-02 10-01")],  # Memorial Day, and Labor Day
)
def test_a_position_counts_only_the_days_that_are_not_skipped(position, since, expected):
    calendar = Calendar(f"FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS={position};COUNT=2")
    assert dates(calendar, "holidays:US", since, 3) == expected
    assert dates(AnyOf(calendar, Cron("0 0 1 1 *")), "holidays:US", since, 2) == expected


def test_the_longest_range_is_passed():
    assert dates(Every("1m"), "2031-01-01..2033-09-26", "2031-01-01", 1) == "09-27"


def test_dates_have_one_spelling():
    typed = Schedule(
        DAILY, "x", skip_dates="Holidays: de-by, 2031-08-01 .. 2031-08-15 2031-12-24..2031-12-24"
    )
    listed = Schedule(DAILY, "x", skip_dates=[date(2031, 12, 24), "2031-08-01..2031-08-15", "holidays:DE-BY"])
    assert typed.skip_dates == listed.skip_dates == ("2031-08-01..2031-08-15", "2031-12-24", "holidays:DE-BY")
    in_words = Schedule(DAILY, "x", skip_dates="December 24, 2031, 1 Aug 2031..15/8/2031\nholidays:DE-BY")
    assert in_words.skip_dates == listed.skip_dates
    assert Schedule(DAILY, "x", skip_dates=[]).skip_dates is None


@pytest.mark.parametrize(
    ("trigger", "skip_dates", "says"),
    [
        (DAILY, "December 24", "like 2031-12-24"),
        (DAILY, "holidays", "like 2031-12-24"),
        (DAILY, "2031-12-24T09:00", "like 2031-12-24"),
        (DAILY, "07/05/2031", "2031-05-07|2031-07-05|7 May"),
        (DAILY, "2031-02-30", "2031-02-30"),
        (DAILY, "2031-08-15..2031-08-01", "earlier date first"),
        (DAILY, "2031-01-01..2033-09-27", "at most 1,000"),
        (DAILY, True, "not a date"),
        (DAILY, [NOW], "without a time"),
        (DAILY, "holidays:XX", "ISO 3166"),
        (DAILY, "holidays:DE-XX", "BW, BY"),
        (Once(NOW), "2031-12-24", "only a cron"),
        (OnSignal("s"), "2031-12-24", "only a cron"),
    ],
)
def test_bad_dates_are_refused_with_the_fix(trigger, skip_dates, says):
    with pytest.raises(InvalidInput, match=f"^skip_dates: .*({says})"):
        Schedule(trigger, "x", skip_dates=skip_dates)


@pytest.mark.parametrize(
    ("field", "trigger", "options"),
    [
        ("skip_dates", Cron("0 9 25 12 *"), {}),
        ("skip_dates", Calendar("FREQ=YEARLY;BYMONTH=11;BYDAY=4TH"), {}),
        ("skip_dates", Calendar("FREQ=YEARLY;BYMONTH=7;BYMONTHDAY=4;BYSETPOS=1"), {}),
        ("skip_dates", Cron("0 9 4 7 *"), {"until": NOW + timedelta(days=400)}),
        ("until", DAILY, {"until": NOW}),
        ("active_hours", DAILY, {"active_hours": "10:00-11:00"}),
    ],
)
def test_a_schedule_with_no_time_left_names_the_field_at_fault(field, trigger, options):
    definition = definition_of(Schedule(trigger, "x", skip_dates="holidays:US", **options))
    with pytest.raises(InvalidInput, match=f"^{field}: "):
        first_due(definition.spec, definition.anchor, to_micros(NOW))


WITHOUT_THE_LIBRARY = """
import sys
sys.modules["holidays"] = None
from wakeful import Cron, InvalidInput, Schedule
from wakeful.kernel.state.spec import Definition, read_spec, schedule_of
spec = read_spec(sys.argv[1])
print(spec.unknown, *schedule_of(Definition("", "", "", "", "x", "", spec, None)).skip_dates, sep="\\n")
try:
    Schedule(Cron("@daily"), "x", skip_dates="holidays:US")
except InvalidInput as error:
    print(error)
"""


def test_without_the_library_holidays_are_refused_and_a_stored_series_is_left_to_another_node():
    text = definition_of(Schedule(DAILY, "x", skip_dates="holidays:US")).spec.text
    lines = subprocess.check_output([sys.executable, "-c", WITHOUT_THE_LIBRARY, text], text=True).splitlines()
    assert lines == [
        "holidays:US (install wakeful[holidays])",
        "holidays:US",
        "skip_dates: public holidays need the holidays library. Run: pip install 'wakeful[holidays]'",
    ]
