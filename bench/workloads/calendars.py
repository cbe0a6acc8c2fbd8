"""Fills a store with calendars that have each missed one occurrence. None of this is timed."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from wakeful import Calendar, Schedule, open_scheduler
from wakeful.testing import VirtualClock

from ..contenders import PROMPT, Contender
from ..zones import ZONES

KINDS = 1000
WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")


def _calendar(kind: int, age: int, now: datetime) -> Calendar:
    """It has the time and zone of the cron of this kind, and fired in the last day. `age` puts its start back."""
    tz, minutes = ZONES[kind % len(ZONES)], kind * 7 % 1440
    local = now.astimezone(ZoneInfo(tz))
    last = local.replace(hour=minutes // 60, minute=minutes % 60, second=0, microsecond=0)
    last -= timedelta(days=last > local)
    weekday, others = WEEKDAYS[last.weekday()], WEEKDAYS[(last.weekday() + 3) % 7]
    rules = [
        "DAILY",
        "DAILY;INTERVAL=3",
        f"WEEKLY;BYDAY={weekday},{others}",
        f"WEEKLY;INTERVAL=2;BYDAY={weekday}",
        f"MONTHLY;BYMONTHDAY={last.day}",
        f"MONTHLY;BYDAY={weekday};BYSETPOS={(last.day + 6) // 7}",
        f"YEARLY;BYMONTH={last.month};BYDAY={(last.day + 6) // 7}{weekday}",
    ]
    start = last - timedelta(days=42 * age)  # whole steps of 3 days and of 2 weeks
    return Calendar(f"FREQ={rules[kind % len(rules)]};BYHOUR={last.hour};BYMINUTE={last.minute}", tz, start)


async def due(contender: Contender, count: int, *, own_starts: bool = False) -> None:
    """Starts are up to 23 years old. Series of one kind share theirs, unless they have their `own_starts`."""
    now = datetime.now(UTC)
    keys = [(i % KINDS, 1 + (i + i // KINDS * own_starts) % 200) for i in range(count)]
    calendars = {key: _calendar(*key, now) for key in set(keys)}
    async with open_scheduler(contender.where, clock=VirtualClock(now - timedelta(hours=26))) as scheduler:
        await scheduler.add_many(Schedule(calendars[key], PROMPT, name=f"s{i}") for i, key in enumerate(keys))
