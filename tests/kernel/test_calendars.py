"""Calendars as people write them: what is read, what is refused, and where a rule with no start begins."""

from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeful import AnyOf, Calendar, Cron, Every, InvalidInput, Schedule
from wakeful.adapters.display.calendars import describe_calendar
from wakeful.kernel.model.parsing import parse_schedule
from wakeful.kernel.rules.floor import check_floor
from wakeful.kernel.rules.starts import pinned
from wakeful.kernel.rules.timing import first_due, upcoming
from wakeful.kernel.state.spec import definition_of, schedule_of
from wakeful.kernel.time.units import DAY, to_micros

NOW = datetime(2031, 1, 7, 10, 17, 3, tzinfo=UTC)  # a Tuesday
BERLIN = ZoneInfo("Europe/Berlin")
WEEKDAYS = "BYDAY=MO,TU,WE,TH,FR"
FORTNIGHTLY = "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9"


def times(trigger, count=3, now=NOW, **options):
    dues = islice(upcoming(Schedule(trigger, "x", **options), now), count)
    return ", ".join(
        f"{due.astimezone(ZoneInfo(trigger.tz)):%m-%d %H:%M:%S}".removesuffix(":00") for due in dues
    )


def stored(trigger, old=None, days_later=0):
    return pinned(definition_of(Schedule(trigger, "x")), old, to_micros(NOW) + days_later * DAY)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (FORTNIGHTLY, "01-13 09:00, 01-27 09:00, 02-10 09:00"),
        ("FREQ=WEEKLY;INTERVAL=2;BYDAY=MO,TU;BYHOUR=17", "01-07 17:00, 01-20 17:00, 01-21 17:00"),
        (f"FREQ=MONTHLY;{WEEKDAYS};BYSETPOS=-1;BYHOUR=17", "01-31 17:00, 02-28 17:00, 03-31 17:00"),
        (f"FREQ=MINUTELY;INTERVAL=90;{WEEKDAYS}", "01-07 12:00, 01-07 13:30, 01-07 15:00"),
        ("FREQ=MINUTELY;INTERVAL=90;BYHOUR=8,9,10,11,12", "01-07 12:30, 01-08 08:00, 01-08 09:30"),
        ("FREQ=HOURLY;INTERVAL=2;BYHOUR=1,3", "01-08 01:00, 01-08 03:00, 01-09 01:00"),
        ("FREQ=DAILY;INTERVAL=7;BYDAY=FR", "01-10 00:00, 01-17 00:00, 01-24 00:00"),
        ("FREQ=DAILY;BYHOUR=9", "01-08 09:00, 01-09 09:00, 01-10 09:00"),
        ("FREQ=DAILY;BYHOUR=9,17;COUNT=2", "01-07 17:00, 01-08 09:00"),
        ("FREQ=HOURLY;INTERVAL=5;COUNT=2", "01-07 15:00, 01-07 20:00"),
        ("FREQ=WEEKLY;BYHOUR=9", "01-14 09:00, 01-21 09:00, 01-28 09:00"),
        ("FREQ=MONTHLY;INTERVAL=3;BYMONTHDAY=1", "02-01 00:00, 05-01 00:00, 08-01 00:00"),
        ("FREQ=DAILY;BYHOUR=9;UNTIL=20310109", "01-08 09:00, 01-09 09:00"),
        ("FREQ=DAILY;BYHOUR=9;UNTIL=2031-01-09T08:30", "01-08 09:00"),
        ("FREQ=DAILY;BYHOUR=9;UNTIL=20310109T080000Z", "01-08 09:00, 01-09 09:00"),
        ("FREQ=DAILY;BYHOUR=9,10\nEXDATE;VALUE=DATE:20310108", "01-09 09:00, 01-09 10:00, 01-10 09:00"),
        ("FREQ=DAILY;BYHOUR=8,9,10;COUNT=3\nEXDATE:20310108T080000Z", "01-08 08:00, 01-08 10:00"),
    ],
)
def test_a_rule_with_no_start_means_what_it_says(rule, expected):
    assert times(Calendar(rule, "Europe/Berlin")) == expected


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        ("08:20-12:00", "01-07 11:20, 01-08 08:20, 01-08 09:50"),
        ("22:00-02:00", "01-07 22:00, 01-07 23:30, 01-08 01:00"),
    ],
)
def test_steps_within_a_day_count_from_the_start_of_the_active_hours(hours, expected):
    assert times(Calendar(f"FREQ=MINUTELY;INTERVAL=90;{WEEKDAYS}"), active_hours=hours) == expected


def test_a_monthly_rule_that_is_added_on_the_31st_misses_no_month():
    assert times(Calendar("FREQ=MONTHLY"), now=NOW.replace(day=31)) == "02-01 00:00, 03-01 00:00, 04-01 00:00"


def test_a_day_with_no_midnight_does_not_move_a_rule_to_one_oclock():
    eve = datetime(2024, 9, 7, 18, tzinfo=UTC)
    assert times(Calendar("FREQ=DAILY;INTERVAL=2", "America/Santiago"), 2, eve) == "09-09 00:00, 09-11 00:00"


def test_a_start_gives_what_the_rule_leaves_out_and_is_not_lost_while_it_is_added():
    calendar = Calendar("FREQ=WEEKLY;COUNT=2", start=NOW.replace(microsecond=500))
    assert times(calendar, now=NOW + timedelta(seconds=1)) == "01-07 10:17:03, 01-14 10:17:03"


@pytest.mark.parametrize("hours", [None, "08:00-10:00"])
@pytest.mark.parametrize(
    "make",
    [
        lambda at: Cron("0 7,9 * * *", start=at),
        lambda at: Calendar("FREQ=DAILY;BYHOUR=7,9;BYMINUTE=0", start=at),
    ],
)
def test_nothing_is_due_before_a_start(make, hours):
    definition = definition_of(
        Schedule(make(datetime(2031, 2, 1, 7, 30, tzinfo=UTC)), "x", active_hours=hours)
    )
    timetable, anchor, now = definition.spec.timetable, definition.anchor, to_micros(NOW)
    found = {timetable.first(now, anchor), timetable.after(now, anchor), timetable.resume(now, now, anchor)}
    assert found == {to_micros(datetime(2031, 2, 1, 9, tzinfo=UTC))}


@pytest.mark.parametrize(
    "trigger",
    [Cron("0 9 * * *"), Every("1h"), Calendar("FREQ=DAILY;BYHOUR=9"), Calendar(FORTNIGHTLY, start=NOW)],
)
def test_what_needs_no_start_is_stored_as_it_is(trigger):
    definition = definition_of(Schedule(trigger, "x"))
    assert pinned(definition, None, to_micros(NOW)) is definition


@pytest.mark.parametrize(
    "trigger",
    [
        Calendar(FORTNIGHTLY),
        Calendar("FREQ=DAILY;COUNT=2"),
        AnyOf(Every("5h"), Every("5h", NOW), Calendar(FORTNIGHTLY)),
    ],
)
def test_a_start_is_kept_when_the_trigger_is_declared_again(trigger):
    first = stored(trigger)
    assert stored(trigger, first, days_later=8).same_as(first)
    assert stored(schedule_of(first).trigger, first, days_later=8).same_as(first)
    assert not stored(trigger, days_later=8).same_as(first)


@pytest.mark.parametrize("rule", [FORTNIGHTLY + ",10", FORTNIGHTLY + ";UNTIL=20400101 EXDATE:20310127"])
def test_a_new_hour_or_end_does_not_shift_a_fortnight(rule):
    first = stored(Calendar(FORTNIGHTLY))
    assert stored(Calendar(rule), first, days_later=8).anchor == first.anchor


def test_an_edit_to_another_rule_keeps_only_a_start_that_someone_gave():
    def edited(definition, **fields):
        schedule = parse_schedule(fields, now=NOW, base=schedule_of(definition))
        return pinned(definition_of(schedule), definition, to_micros(NOW))

    chosen = edited(stored(Calendar(FORTNIGHTLY)), prompt="y", tz="Asia/Tokyo")
    assert edited(chosen, calendar="FREQ=DAILY").anchor is None
    assert edited(chosen, calendar=FORTNIGHTLY + ",10").anchor == chosen.anchor
    assert edited(chosen, calendar="FREQ=DAILY", start="2031-01-13").anchor == chosen.anchor
    given = stored(Calendar(FORTNIGHTLY, start=NOW))
    assert edited(given, calendar="FREQ=DAILY").anchor == given.anchor
    assert edited(given, calendar="DTSTART:20310108T101703 RRULE:FREQ=DAILY").anchor == given.anchor + DAY


def test_a_start_is_not_kept_for_another_rule_nor_if_it_sets_the_time():
    other = Calendar(FORTNIGHTLY.replace("MO", "FR"))
    assert stored(other, stored(Calendar(FORTNIGHTLY))).anchor == stored(other).anchor
    at_17_past = stored(Calendar(FORTNIGHTLY, start=NOW))
    assert stored(Calendar(FORTNIGHTLY), at_17_past).anchor == stored(Calendar(FORTNIGHTLY)).anchor


@pytest.mark.parametrize(
    "pasted",
    [
        "DTSTART;TZID=Europe/Berlin:20310106T093000\r\nRRULE:FREQ=WEEKLY;BYDAY=MO,FR\r\n",
        "dtstart;tzid=europe/berlin:20310106t093000 rrule:freq=weekly; byday=mo, fr;",
        'RRULE:FREQ=WEEKLY;BY\n DAY=MO,FR\n  DTSTART;VALUE=DATE-TIME;TZID="Europe/Berlin":20310106T093000',
        "DTSTART;TZID=Europe/Berlin:20310106T093000\\nDTEND:20310106T100000\\nFREQ=WEEKLY;BYDAY=MO,FR",
    ],
)
def test_a_rule_is_read_as_it_is_pasted(pasted):
    start = datetime(2031, 1, 6, 9, 30, tzinfo=BERLIN)
    assert Calendar(pasted) == Calendar("FREQ=WEEKLY;BYDAY=MO,FR", "Europe/Berlin", start)


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        ("", "no rule"),
        (5, "not text"),
        ("0 9 * * *", "not a part of an RFC 5545 rule"),
        ("BYHOUR=9", "no FREQ"),
        ("FREQ=WEKLY", "Did you mean 'WEEKLY'"),
        ("FREQ=DAILY;BYHOURS=9", "Did you mean 'BYHOUR'"),
        ("FREQ=DAILY;BYHOUR=9;BYHOUR=10", "twice"),
        ("FREQ=DAILY;BYHOUR=24", "0 to 23"),
        ("FREQ=DAILY;INTERVAL=0", "INTERVAL has '0'"),
        ("FREQ=YEARLY;INTERVAL=51", "50 years"),
        ("FREQ=MONTHLY;BYMONTHDAY=0", "from the end"),
        ("FREQ=WEEKLY;BYDAY=MO-FR", "List days"),
        ("FREQ=WEEKLY;BYDAY=2MO", "INTERVAL=2"),
        ("FREQ=MONTHLY;BYDAY=20MO", "at most 5"),
        ("FREQ=MONTHLY;BYWEEKNO=2", "FREQ=YEARLY"),
        ("FREQ=MONTHLY;BYSETPOS=1", "nothing to pick"),
        ("FREQ=SECONDLY;BYHOUR=1,2,3", "8,640 times a day"),
        ("FREQ=DAILY;COUNT=2;UNTIL=20320101", "Keep one"),
        ("FREQ=DAILY;UNTIL=20320230", "like 20311231"),
        ("FREQ=DAILY;DTSTART=20310101", "as start"),
        ("FREQ=DAILY\nRDATE:20310101", "any_of"),
        ("RRULE:FREQ=DAILY\nRRULE:FREQ=WEEKLY", "any_of"),
        ("DTSTART:20310101\nRRULE:FREQ=DAILY", "differs from start"),
        ("DTSTART:20310330T023000\nRRULE:FREQ=DAILY", "does not exist"),
        ("DTSTART;TZID=Asia/Tokyo:20310101T090000\nRRULE:FREQ=DAILY", "Give Asia/Tokyo as tz"),
        ("DTSTART;TZID=Nowhere:20310101T090000\nRRULE:FREQ=DAILY", "not a known zone"),
    ],
)
def test_a_bad_rule_is_refused_with_the_fix(rule, says):
    with pytest.raises(InvalidInput, match=f"^calendar: .*{says}"):
        Calendar(rule, "Europe/Berlin", NOW)


PIECES = st.sampled_from(
    "INTERVAL=3 INTERVAL=99 COUNT=2 UNTIL=20310110 BYDAY=-1FR,MO BYDAY=53SU BYDAY=TU BYMONTH=2 BYMONTHDAY=-31,29 "  # noqa: SIM905
    "BYYEARDAY=366 BYWEEKNO=53 BYSETPOS=-2 BYHOUR=0,23 BYMINUTE=59 BYSECOND=1,2 WKST=SU EXDATE:20310108 "
    "DTSTART:29991231T235959Z DTSTART:19700101 = RRULE: BYDAY= ٣".split()
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["MINUTELY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY"]), st.lists(PIECES, max_size=3))
def test_any_rule_is_refused_or_can_be_stored_and_said(frequency, pieces):
    try:
        definition = stored(Calendar(";".join([f"FREQ={frequency}", *pieces]), "Pacific/Auckland"))
        due = first_due(definition.spec, definition.anchor, to_micros(NOW))
    except InvalidInput:
        return
    assert due > to_micros(NOW) and describe_calendar(schedule_of(definition).trigger).startswith("Every")


def test_a_rule_that_has_ended_is_refused_when_it_is_added():
    definition = stored(Calendar("FREQ=DAILY;UNTIL=20301231"))
    with pytest.raises(InvalidInput, match=r"^calendar: it has no time after 2031-01-07"):
        first_due(definition.spec, definition.anchor, to_micros(NOW))


@pytest.mark.parametrize(
    ("rule", "floor", "gap"),
    [
        ("FREQ=SECONDLY", "1m", "1s"),
        ("FREQ=SECONDLY;INTERVAL=30;BYMONTH=2;BYMONTHDAY=29", "1m", "30s"),
        ("FREQ=YEARLY;BYSECOND=0,10", "1m", "10s"),
        ("FREQ=WEEKLY;BYDAY=FR,SA;BYHOUR=0,23", "2h", "1h"),
        ("FREQ=MONTHLY;BYMONTHDAY=1,31", "2d", "1d"),
        ("FREQ=MONTHLY;BYDAY=MO;BYHOUR=1,2,9;BYSETPOS=-1,4,5", "2h", "1h"),
        ("FREQ=MINUTELY", "1m", None),
        ("FREQ=SECONDLY;BYSECOND=5", "1m", None),
        ("FREQ=WEEKLY;BYDAY=FR,SU;BYHOUR=0,23", "2h", None),
        ("FREQ=DAILY;BYMINUTE=0,1;BYSETPOS=1", "1d", None),
    ],
)
def test_the_floor_is_held_to_the_closest_two_times(rule, floor, gap):
    schedule = Schedule(Calendar(rule), "x")
    check_floor(schedule, gap or floor)
    with pytest.raises(InvalidInput, match=f"^calendar: .* has runs {gap or '.*'} apart"):
        check_floor(schedule, floor if gap else "2d")


@pytest.mark.parametrize(
    ("rule", "hours", "rate"),
    [
        (f"FREQ=MINUTELY;INTERVAL=90;{WEEKDAYS}", None, (16 * 5 / 7, 16)),
        ("FREQ=HOURLY", "09:00-12:00", (3, 3)),
        ("FREQ=HOURLY;INTERVAL=2;BYHOUR=1,3", None, (2, 2)),
        (FORTNIGHTLY, None, (1 / 14, 1)),
        ("FREQ=MONTHLY;INTERVAL=3;BYMONTHDAY=-1", None, (4 / 365.25, 1)),
    ],
)
def test_the_rate_is_that_of_whole_cycles(rule, hours, rate):
    spec = definition_of(Schedule(Calendar(rule), "x", active_hours=hours)).spec
    assert spec.trigger.rate(spec.hours) == pytest.approx(rate)
