"""A calendar is said back in plain English, with every part of its rule."""

from datetime import UTC, datetime

import pytest

from wakeful import Calendar
from wakeful.adapters.display.calendars import describe_calendar

SAID = {
    "WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9": "Every 2 weeks on Monday at 09:00",
    "WEEKLY;BYHOUR=9,17;BYMINUTE=5": "Every week on the weekday that it starts on at 09:05 and 17:05",
    "WEEKLY;INTERVAL=3;BYDAY=SU,TU;WKST=SU;COUNT=4": (
        "Every 3 weeks on Tuesday and Sunday at 00:00, with weeks that begin on Sunday, 4 times"
    ),
    "MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1;BYHOUR=17": "Every month on the last weekday at 17:00",
    "MONTHLY;BYDAY=SA,SU;BYSETPOS=1,-2": "Every month on the 1st and 2nd-to-last Saturday or Sunday at 00:00",
    "MONTHLY;BYDAY=MO;BYHOUR=9,17;BYSETPOS=-1": (
        "Every month at the last of these times in that month: on Mondays at 09:00 and 17:00"
    ),
    "MONTHLY;BYDAY=2TU,-1FR,MO": "Every month on Mondays, the 2nd Tuesday and the last Friday at 00:00",
    "MONTHLY;BYDAY=FR;BYMONTHDAY=13": "Every month on Fridays (if that is also the 13th day) at 00:00",
    "YEARLY;BYMONTH=11;BYDAY=4TH": "Every year on the 4th Thursday in November at 00:00",
    "YEARLY;BYDAY=21MO": "Every year on the 21st Monday of the year at 00:00",
    "YEARLY;BYMONTHDAY=3": "Every year on the 3rd day of each month at 00:00",
    "YEARLY;BYWEEKNO=12,-1;BYDAY=MO": "Every year on Mondays in the 12th and last week of the year at 00:00",
    "YEARLY;BYYEARDAY=111": "Every year on the 111th day of the year at 00:00",
    "DAILY;BYSECOND=15;UNTIL=20311231T120000Z": "Every day at 00:00:15, until 2031-12-31 21:00",
    "DAILY;UNTIL=20311231 EXDATE:20310501": "Every day at 00:00, through 2031-12-31, except 2031-05-01",
    "DAILY;BYHOUR=9,10,11,16;BYMINUTE=0,20,40": (
        "Every day at minute 0, 20 and 40 during 09:00-11:59 and 16:00-16:59"
    ),
    "HOURLY;BYMINUTE=15;BYMONTH=1,2": "Every hour in January and February at minute 15",
    "MINUTELY;INTERVAL=90;BYDAY=MO,TU,WE,TH,FR;BYHOUR=9,10": "Every 90 minutes on weekdays during 09:00-10:59",
    "SECONDLY;BYSECOND=0,30": "Every second if the second is 0 or 30",
}
SAID_WITH_A_START = {
    "WEEKLY": "Every week on Wednesday at 08:30",
    "MONTHLY;BYHOUR=9": "Every month on the 8th day at 09:30",
    "YEARLY": "Every year on the 8th day in January at 08:30",
    "HOURLY;INTERVAL=5": "Every 5 hours at minute 30",
}


@pytest.mark.parametrize("rule", SAID)
def test_every_part_is_said(rule):
    assert describe_calendar(Calendar(f"FREQ={rule}", "Asia/Tokyo")) == SAID[rule]


@pytest.mark.parametrize("rule", SAID_WITH_A_START)
def test_what_a_start_implies_is_said_in_the_calendars_zone(rule):
    calendar = Calendar(f"FREQ={rule}", "Asia/Tokyo", datetime(2031, 1, 7, 23, 30, tzinfo=UTC))
    assert describe_calendar(calendar) == f"{SAID_WITH_A_START[rule]}, from 2031-01-08 08:30"
