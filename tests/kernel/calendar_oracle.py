"""The times of a recurrence rule, found by watching a clock and asking of each reading whether it fits.

It follows RFC 5545 and the manual, and uses neither wakeful nor dateutil.
"""

from calendar import isleap, monthrange
from datetime import date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo

DAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
SECONDS = {"SECONDLY": 1, "MINUTELY": 60, "HOURLY": 3600, "DAILY": 86400}
ONE_DAY = timedelta(days=1)


class Oracle:
    """`tick` is how often it reads the clock, so every time of the rule must be a multiple of that."""

    def __init__(self, text, tz, start, tick):
        self.parts = {name: values.split(",") for name, values in (p.split("=") for p in text.split(";"))}
        self.zone, self.start, self.tick = ZoneInfo(tz), start, tick
        self.origin = self.reading(start)
        self.frequency, self.interval = self.parts["FREQ"][0], self.numbers("INTERVAL", [1])[0]
        self.week_start = DAYS.index(self.parts.get("WKST", ["MO"])[0])
        self.seconds = SECONDS.get(self.frequency, 86400)
        self.day_fits, self.picks = cache(self.day_fits), cache(self.picks)

    def times(self, since, until):
        """From `since`, which with a COUNT must not be after the start."""
        found, moment, highest = [], since, self.reading(since - self.tick)
        while moment <= until:
            now = self.reading(moment)
            # A fixed time fires when the clock first reaches or passes it.
            passed = [highest + self.tick * (n + 1) for n in range((now - highest) // self.tick)]
            if moment >= self.start and any(map(self.fits, [now] if self.follows_clock() else passed)):
                found.append(moment)
            moment, highest = moment + self.tick, max(highest, now)
        return found[: self.numbers("COUNT", [None])[0]]

    def reading(self, moment):
        return moment.astimezone(self.zone).replace(tzinfo=None)

    def numbers(self, name, default=None):
        return [int(each) for each in self.parts[name]] if name in self.parts else default

    def follows_clock(self):
        any_hour = self.seconds <= 3600 and "BYHOUR" not in self.parts
        any_minute = self.seconds <= 60 and "BYMINUTE" not in self.parts
        return (any_hour or any_minute) and self.seconds * self.interval < 86400

    def fits(self, wall):
        if not (self.day_fits(wall.date()) and self.time_fits(wall)):
            return False
        if self.periods_since_start(wall) % self.interval:
            return False
        return "BYSETPOS" not in self.parts or wall in self.picks(self.period_start(wall))

    def period_start(self, wall):
        midnight = datetime.combine(wall.date(), time())
        match self.frequency:
            case "YEARLY":
                return midnight.replace(month=1, day=1)
            case "MONTHLY":
                return midnight.replace(day=1)
            case "WEEKLY":
                return midnight - ONE_DAY * ((wall.weekday() - self.week_start) % 7)
        return wall - (wall - midnight) % timedelta(seconds=self.seconds)

    def periods_since_start(self, wall):
        years, apart = wall.year - self.origin.year, self.period_start(wall) - self.period_start(self.origin)
        counts = {"YEARLY": years, "MONTHLY": 12 * years + wall.month - self.origin.month}
        counts["WEEKLY"] = apart.days // 7
        return counts.get(self.frequency, apart // timedelta(seconds=self.seconds))

    def picks(self, first):
        candidates, wall = [], first
        while self.period_start(wall) == first:
            if self.day_fits(wall.date()) and self.time_fits(wall):
                candidates.append(wall)
            wall += self.tick
        wanted = self.numbers("BYSETPOS")
        return [each for n, each in enumerate(candidates) if n + 1 in wanted or n - len(candidates) in wanted]

    def time_fits(self, wall):
        for name, size in (("hour", 3600), ("minute", 60), ("second", 1)):
            default = [getattr(self.origin if size < self.seconds else wall, name)]
            if getattr(wall, name) not in self.numbers("BY" + name.upper(), default):
                return False
        return True

    def day_fits(self, day):
        in_month = day.day, monthrange(day.year, day.month)[1]
        in_year = day.timetuple().tm_yday, 365 + isleap(day.year)
        places = {"BYMONTH": (day.month, 12), "BYMONTHDAY": in_month, "BYYEARDAY": in_year}
        for name, (place, size) in (places | {"BYWEEKNO": self.week_of(day)}).items():
            if not {place, place - size - 1} & set(self.numbers(name, [place])):
                return False
        if "BYDAY" in self.parts:
            place, size = in_month if self.frequency == "MONTHLY" or "BYMONTH" in self.parts else in_year
            counts = "", (place + 6) // 7, -((size - place) // 7 + 1)
            return any(f"{count}{DAYS[day.weekday()]}" in self.parts["BYDAY"] for count in counts)
        return "BYMONTHDAY" in self.parts or "BYYEARDAY" in self.parts or self.is_like_start(day)

    def is_like_start(self, day):
        if self.frequency == "WEEKLY" or "BYWEEKNO" in self.parts:
            return day.weekday() == self.origin.weekday()
        if self.frequency == "YEARLY" and "BYMONTH" not in self.parts and day.month != self.origin.month:
            return False
        return self.frequency in SECONDS or day.day == self.origin.day

    def week_of(self, day):
        """Its number, and how many its year has. A week belongs to the year that has its fourth day."""
        fourth = day + ONE_DAY * (3 - (day.weekday() - self.week_start) % 7)
        number = (fourth.timetuple().tm_yday + 6) // 7
        return number, number + (date(fourth.year, 12, 31) - fourth).days // 7
