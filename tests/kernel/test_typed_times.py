"""Times, durations, hours, zones and crons as people type them."""

import re
from calendar import monthrange
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeful import Cron, Every, InvalidInput, Schedule
from wakeful.kernel.model.parsing import parse_schedule
from wakeful.kernel.rules.timing import upcoming
from wakeful.kernel.time import cron, units
from wakeful.kernel.time.cron_text import check_steps
from wakeful.kernel.time.hours import read_hours

BERLIN = "Europe/Berlin"
NOW = datetime(2031, 3, 3, 9, tzinfo=UTC)  # 10:00 on a Monday in Berlin
SEEDED = settings(max_examples=400, derandomize=True, deadline=None, database=None)


def read(text, tz=BERLIN, now=NOW):
    return f"{units.instant(text, 'at', tz, now).astimezone(units.zone(tz)):%Y-%m-%d %H:%M%z}"


def refusal(reader, *arguments, **keywords):
    with pytest.raises(InvalidInput) as raised:
        reader(*arguments, **keywords)
    return raised.value.problem


def cases(table):
    """Lines of `input | input | ... -> expected`."""
    rows = (line.split(" -> ") for line in table.strip().splitlines())
    return [(text.strip(), expected) for texts, expected in rows for text in texts.split(" | ")]


MOVING = cases("""
    tomorrow 9am | 9am tomorrow | Tomorrow, at 9:00 A.M. | 9:00 | 9.00am | tuesday 09:00 | 9am CET -> 03-04 09:00
    11:00 | 11am | today at 11am | in an hour | +1h | 1 hour from now | in PT1H | 10am UTC | 12:00 UTC+2 -> 03-03 11:00
    next monday | monday next week | in a week at 00:00 -> 03-10 00:00
    monday 9am | next Mon at 9am -> 03-10 09:00
    friday 5pm | this Fri 17:00 | on friday at 17 | 7 March 5pm | Fri 7th Mar 5pm -> 03-07 17:00
    12am | midnight | midnight tonight | today 24:00 | tomorrow -> 03-04 00:00
    12pm | noon | 12 noon -> 03-03 12:00
    tonight at 9 | tonight 9:00 | 9pm -> 03-03 21:00
    tonight at 1 | tonight 1am | 9am Asia/Tokyo -> 03-04 01:00
    last friday | 3 days ago at 00:00 -> 02-28 00:00
""")
FIXED = cases("""
    5 July 2031 8am | 2031/07/05 08:00 | July 5th, 2031 at 8:00 AM | 5-Jul-2031 8:00 | 2031-7-5 8am -> 07-05 08:00
    Sat 07/05/2031 8am | 2031–07–05 08:00 | 2031-07-05T08:00 | Sat 2031-07-05 08:00:00 Europe/Berlin -> 07-05 08:00
    Sat Jul  5 06:00:00 UTC 2031 | Sat, 05 Jul 2031 01:00:00 -0500 | 5 July 2031 1am GMT-5 -> 07-05 08:00
    5 July 2031 8am UTC+2 | 5 July 2031 2am EDT | 5 July 2031 2am ET | 5 July 2031 8am CEST -> 07-05 08:00
    25/12/2031 | 12/25/2031 | 25.12.2031 | 25 December 2031 12:00 AM -> 12-25 00:00
    05/05/2031 -> 05-05 00:00
""")


@pytest.mark.parametrize(("text", "local"), MOVING + FIXED)
def test_a_time_is_read_in_the_schedules_zone(text, local):
    assert read(text).startswith(f"2031-{local}")
    assert units.moves(text, BERLIN) == ((text, local) in MOVING)


@pytest.mark.parametrize(
    ("text", "readings"),
    cases("""
    07/05/2031 | 05.07.2031 | 7/5 -> 2031-05-07, 2031-07-05
    9 | tomorrow at 9 | 9 o'clock -> 09:00, 21:00
    monday | monday 5pm | this monday -> 2031-03-03, 2031-03-10
    next friday -> 2031-03-07, 2031-03-14
    friday 12am | friday at midnight -> 2031-03-07 00:00, 2031-03-08 00:00
    5 July 31 -> 2031-07-05, 2005-07-31
    5 January -> 2031-01-05, 2032-01-05
    Mon 2031-07-05 -> Sat 2031-07-05, Mon 2031-07-07
    5 July 2031 9am EST -> 09:00:00-05:00, 09:00:00-04:00
    9am IST -> Asia/Kolkata, Europe/Dublin
    9am CST -> America/Chicago, Asia/Shanghai
    26 Oct 2031 2:30am -> 02:30:00+02:00, 02:30:00+01:00
    """),
)
def test_an_ambiguous_time_is_refused_with_each_reading(text, readings):
    problem = refusal(read, text)
    assert all(reading in problem for reading in readings.split(", "))
    for offered in re.findall(r"'(\w{3} 20\d\d-[^']+)'", problem)[1:]:
        assert read(offered).startswith(offered[4:])


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "soon",
            "July 2031",
            "2031",
            "17",
            "9.30",
            "10m",
            "13pm",
            "31 Feb 2031",
            "2031/25/07",
            "12/25/31",
        ),
        *(
            "tomorrow morning",
            "tonight",
            "next week",
            "9am XYZ",
            "tomorrow 9:00-10:00",
            "monday 17",
            "1900000000",
        ),
    ],
)
def test_nothing_is_filled_in_or_ignored(text):
    assert "is not a time" in refusal(read, text)


def test_an_abbreviation_of_the_schedules_zone_means_that_zone():
    assert read("5 July 2031 9am IST", "Asia/Kolkata") == "2031-07-05 09:00+0530"
    assert read("5 July 2031 9am MST", "America/Phoenix") == "2031-07-05 09:00-0700"
    assert [read(f"26 Oct 2031 2:30am {name}")[-5:] for name in ("CEST", "CET")] == ["+0200", "+0100"]
    assert "is on BST then" in refusal(read, "5 July 2031 9am GMT", "Europe/London")


def test_tomorrow_is_counted_on_the_zones_own_clocks():
    eve = datetime(2031, 3, 9, 3, tzinfo=UTC)  # still the 8th in New York, whose clocks change that night
    assert read("tomorrow 9am", "America/New_York", eve) == "2031-03-09 09:00-0400"
    assert read("in 1d", "America/New_York", eve) == "2031-03-09 23:00-0400"
    assert read("7 September 2031", "America/Santiago") == "2031-09-07 01:00-0300"  # it has no midnight


def test_a_span_gone_by_leans_back_and_includes_its_last_day():
    def span(start, end):
        return [
            f"{at.astimezone(units.zone(BERLIN)):%d %H:%M}" for at in units.past_span(start, end, BERLIN, NOW)
        ]

    assert span("tuesday", "yesterday") == ["25 00:00", "02 23:59"]
    assert span("11:00", "9:00") == ["02 11:00", "03 09:00"]
    assert span("3d ago", "today") == ["28 10:00", "03 10:00"]
    assert units.last_instant("30 March 2031", "until", BERLIN, NOW) == datetime(
        2031, 3, 30, 21, 59, 59, 0, UTC
    )


@SEEDED
@given(
    st.datetimes(datetime(1971, 1, 1), datetime(2998, 1, 1)),
    st.sampled_from(["%d %B %Y", "%b %d, %Y", "%Y/%m/%d", "%a %d-%b-%Y", "%d/%m/%Y", "%m/%d/%Y"]),
    st.sampled_from(["%H:%M", "at %I:%M %p"]),
)
def test_a_written_date_is_read_back_unless_its_day_could_be_a_month(moment, day, clock):
    text = moment.strftime(f"{day} {clock}")
    if day.endswith("/%Y") and moment.day <= 12 and moment.day != moment.month:
        assert f"{moment:%Y-%m-%d %H:%M}" in refusal(read, text, "UTC")
    else:
        assert read(text, "UTC") == f"{moment:%Y-%m-%d %H:%M}+0000"


WORDS = "next last at in ago tonight mon july 5 31 0 9999 0001 2031 24:00 9am 12am EST z utc+14 -1200 / - . w ５ a/b"


@SEEDED
@given(st.lists(st.sampled_from(WORDS.split()), max_size=5), st.sampled_from([" ", "", "/"]))
def test_any_words_are_refused_or_give_a_time_in_range(words, gap):
    with suppress(InvalidInput):
        assert 1969 <= units.instant(gap.join(words), "at", BERLIN, NOW).year <= 3000


@pytest.mark.parametrize(
    ("text", "short"),
    cases("""
    hourly | every hour | @hourly | @every 1h | once an hour | PT1H | 01:00:00 -> 1h
    PT15M | every 15m | Every 15 Minutes -> 15m
    1 hour and 30 minutes | 1h, 30m | PT1.5H -> 1h30m
    half an hour -> 30m
    every other day | P2D | two days -> 2d
    fortnightly | P2W | 2 wks -> 14d
    """),
)
def test_a_duration_is_read(text, short):
    assert Every(text) == Every(short)


@pytest.mark.parametrize(
    ("text", "says"),
    cases("""
    monthly | P1M | every 2 years | 3mo -> use a cron
    1:30 -> '1h30m' or '1m30s'
    biweekly -> twice a week
    every 15 | PT | twice a day | an hour and a half -> is not a duration
    """),
)
def test_a_duration_with_no_one_length_is_refused(text, says):
    assert says in refusal(Every, text)


@pytest.mark.parametrize(
    ("text", "hours"),
    cases("""
    9am-5pm | 9 AM – 5 PM | 9-5pm | 9am to 5 | from 9 to 17 | 9.00-17.00 | 0900-1700 | 9h-17h -> 09:00-17:00
    10pm-6am | 22-6 | between 22:00 and 6am -> 22:00-06:00
    noon-midnight | 12pm-12am -> 12:00-00:00
    9:00-05:00 -> 09:00-05:00
    """),
)
def test_hours_are_read(text, hours):
    assert str(read_hours(text)) == hours


@pytest.mark.parametrize(
    ("text", "says"),
    cases("""
    9-5 | 9:00-5:00 -> '09:00-05:00' or '09:00-17:00'
    8-10pm -> '08:00-22:00' or '20:00-22:00'
    9am-9am | 9am-5pm PST | 13pm-2pm | 9am -> is not a span
    """),
)
def test_unclear_hours_are_refused(text, says):
    assert says in refusal(read_hours, text)


@pytest.mark.parametrize(
    ("name", "meant"),
    cases("""
    PST | pdt | Pacific Time | America/San_Francisco -> America/Los_Angeles
    IST -> Asia/Kolkata Asia/Jerusalem Europe/Dublin
    +05:30 | Asia/Mumbai -> Asia/Kolkata
    UTC+0 | Z -> UTC
    """),
)
def test_a_zone_that_is_not_one_gets_the_right_suggestion(name, meant):
    assert f"Did you mean {' or '.join(map(repr, meant.split()))}?" in refusal(units.zone, name)


@pytest.mark.parametrize("hours", [-12, -5, 2, 14])
def test_the_zone_suggested_for_an_offset_has_that_offset(hours):
    suggested = re.search("Did you mean '(.+?)'", refusal(units.zone, f"UTC{hours:+}"))[1]
    assert units.zone(suggested).utcoffset(NOW) == timedelta(hours=hours)


def test_no_zone_is_suggested_for_looking_alike():
    for name in ("XST", "Europe/Stuttgart", "UTC-13"):
        assert "Did you mean" not in refusal(units.zone, name)


@pytest.mark.parametrize(
    ("expr", "standard"),
    cases("""
    0 9 * * Monday–Friday | 0 9 * * weekdays | 0 9 * * mon - fri | "0 9 * * mon-fri" -> 0 9 * * mon-fri
    0 9 * January,Sept tues, Thursdays -> 0 9 * jan,sep tue,thu
    0 9 * * 5L | 0 9 * * FRIL | 0 9 * * friday#L | 0 9 * * 5#-1 -> 0 9 * * L5
    daily -> 0 0 * * *
    """),
)
def test_a_cron_is_read_in_its_usual_spellings(expr, standard):
    assert cron.parse(Cron(expr).expr) == cron.parse(standard)


@pytest.mark.parametrize(
    ("days", "pick"),
    [
        ("LW * *", lambda month: [day for day in month if day.weekday() < 5][-1]),
        ("L-3 * ?", lambda month: month[-4]),
        ("* * 5L", lambda month: [day for day in month if day.weekday() == 4][-1]),
    ],
)
def test_days_that_count_from_the_end_of_the_month(days, pick):
    months = [(year, month) for year in range(2031, 2037) for month in range(1, 13)]
    expected = [pick([date(*each, day + 1) for day in range(monthrange(*each)[1])]) for each in months]
    times = upcoming(Schedule(Cron(f"0 17 {days}"), "x"), datetime(2031, 1, 1, tzinfo=UTC))
    assert [at.date() for at in islice(times, len(months))] == expected


@pytest.mark.parametrize(
    ("expr", "says"),
    cases("""
    @every 1h30m | every 90 minutes -> the interval '1h30m'
    FREQ=DAILY;BYHOUR=9 -> as a calendar
    */90 * * * * | 0-59/90 * * * * | 5,0/90 * * * * -> the interval '90m'
    0 */36 * * * -> the interval '36h'
    0 0 */45 * * -> the interval '45d'
    0 0 * * */14 -> the interval '14d'
    0 0 1 */18 * -> FREQ=MONTHLY;INTERVAL=18
    """),
)
def test_what_a_cron_cannot_say_is_refused_with_the_option_to_use(expr, says):
    assert says in refusal(lambda: check_steps(Cron(expr).expr))


def test_a_cron_may_name_its_zone_but_not_against_tz():
    def parse(base=None, **fields):
        return parse_schedule({"prompt": "x"} | fields, now=NOW, tz=BERLIN, base=base)

    tokyo, named = Cron("0 9 * * *", "Asia/Tokyo"), "CRON_TZ=Asia/Tokyo 0 9 * * *"
    assert parse(cron=named).trigger == parse(cron=named, tz="asia/tokyo").trigger == tokyo
    assert parse(parse(cron="@daily"), cron='TZ="Asia/Tokyo" 0 9 * * *').trigger == tokyo
    assert tokyo in parse(any_of=[{"cron": named}, {"on_signal": "ci"}], tz="UTC").trigger.triggers
    assert parse(cron=named, until="5 July 2031 9am").until == datetime(2031, 7, 5, tzinfo=UTC)
    assert "Asia/Tokyo, and tz is UTC" in refusal(parse, cron=named, timezone="UTC")
