"""The series of a soak, drawn from its seed."""

from datetime import UTC, datetime, timedelta
from random import Random

from wakeful import After, AnyOf, Budget, Calendar, Cron, Every, Once, OnSignal, Schedule

from ..zones import ZONES
from .evidence import DAY, HOUR, MINUTE, SECOND, STEP_COST, Spec

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
BEAT = (
    15 * MINUTE
)  # virtual times are multiples of this, because a distinct instant costs as much as ten fires
BEHAVIOURS = {
    "answers": 50, "reports": 5, "works": 10, "spends": 10, "overspends": 3, "fails": 6,
    "postpones": 3, "watches": 4, "hangs": 2, "resists": 1,
}  # fmt: skip


def to_datetime(moment: int) -> datetime:
    return EPOCH + timedelta(microseconds=moment)


def to_micros(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


def owner_of(random: Random, index: int) -> str:
    """Three series in ten have none. One owner has a tenth of them all, and the others have a few each."""
    roll = random.random()
    return "" if roll < 0.3 else "user-0" if roll < 0.4 else f"user-{random.randint(1, 20 + index // 5)}"


def real_time_spec(random: Random, index: int, now: int, duration: int) -> Spec:
    """The first 150 fire every few seconds and fill their history. 100,000 make about 60 fires a second."""
    name, roll = f"s{index}", random.random()
    if random.random() < (0.2 if index < 150 else 0.01):
        return _listening(random, index, Spec(name, 2 * SECOND), "* * * * *", SECOND)
    if index < 150 and roll < 0.9:
        period = random.choice([2, 3, 5, 10, 20]) * SECOND
    elif index < 150 or roll < 0.05:
        return _dressed(random, Spec(name, duration, start=now + random.randrange(duration)), SECOND)
    elif roll < 0.06:
        minutes = random.choice([1, 2, 5])
        spec = Spec(name, minutes * MINUTE, f"*/{minutes} * * * *", random.choice(ZONES))
        return _dressed(random, spec, SECOND)
    elif roll < 0.15:
        minutes = random.randrange(60), random.randrange(60)
        spec = Spec(
            name,
            HOUR,
            f"{minutes[0]} * * * *",
            random.choice(ZONES[:12]),
            start=now - random.randrange(900) * DAY,
        )
        if roll < 0.12:
            return _dressed(
                random, spec._replace(calendar=f"FREQ=HOURLY;BYMINUTE={minutes[0]};BYSECOND=0"), SECOND
            )
        return _dressed(random, spec._replace(gap=MINUTE, second_cron=f"{minutes[1]} * * * *"), SECOND)
    elif roll < 0.5:
        cron = f"{random.randrange(60)} {random.choice(['*', '*', '*/2', '9-17'])} * * *"
        return _dressed(random, Spec(name, HOUR, cron, random.choice(ZONES[:12])), SECOND)
    else:
        period = random.choice([1, 3] if roll < 0.51 else [15, 30, 60, 120, 360]) * MINUTE
    return _dressed(random, Spec(name, period, period=period, start=now + random.randrange(period)), SECOND)


def virtual_time_spec(random: Random, index: int, now: int, duration: int) -> Spec:
    """Mostly crons, and most of those in the small hours, when clocks change."""
    name, roll = f"s{index}", random.random()
    if random.random() < 0.15:
        return _listening(random, index, Spec(name, 2 * HOUR), "30 2 * * *", BEAT)
    if roll < 0.1:
        spec = Spec(name, duration, start=now + random.randrange(duration // BEAT) * BEAT)
    elif roll < 0.35:
        period = random.choice([8, 24, 25, 36, 72, 168]) * HOUR
        spec = Spec(name, period, period=period, start=now + random.randrange(period // BEAT) * BEAT)
    else:
        minute, hour = random.choice([0, 0, 15, 30, 30, 45]), random.choice([0, 1, 1, 2, 2, 2, 3, 9, 23])
        crons = {
            (f"{minute} {hour} * * *", DAY): 45,
            (f"{minute} {hour} * * 0", DAY): 20,
            (f"{minute} {hour} * * 1-5", DAY): 8,
            (f"{minute} {hour} 1,31 * 6", DAY): 8,
            (f"{minute} {hour} */2 * 0,6", DAY): 5,
            (f"{minute} {hour} 28-31 2-11 *", DAY): 5,
            ("0,30 1-3 * * 0,6", 30 * MINUTE): 3,
            ("*/30 0-3 * * 0", 30 * MINUTE): 5,
            (f"{minute} */2 * * *", 2 * HOUR): 1,
        }
        cron, gap = random.choices(list(crons), list(crons.values()))[0]
        spec = Spec(name, gap, cron, random.choice(ZONES))
        if roll < 0.5:
            spec = _on_a_calendar(random, spec, minute, hour, now)
        elif roll < 0.55:
            spec = spec._replace(gap=BEAT, second_cron=f"{random.choice([minute, 0])} 2 * * 0,3")
        if random.random() < 0.2:
            days = (now + random.randrange(duration) for _ in range(1 + duration // (10 * DAY)))
            spec = spec._replace(skip_dates=tuple(sorted({f"{to_datetime(day):%Y-%m-%d}" for day in days})))
    return _dressed(random, spec, BEAT)


def _on_a_calendar(random: Random, spec: Spec, minute: int, hour: int, now: int) -> Spec:
    frequency, unit, weekdays = random.choice([("DAILY", 1, "*"), ("WEEKLY;BYDAY=WE,SU", 7, "0,3")])
    interval = random.choice([1, 2, 3])
    return spec._replace(
        gap=DAY,
        cron=f"{minute} {hour} * * {weekdays}",
        calendar=f"FREQ={frequency};INTERVAL={interval};BYHOUR={hour};BYMINUTE={minute};BYSECOND=0",
        interval=interval,
        unit=unit,
        start=now - random.randrange(1, 4000) * DAY,
    )


def _listening(random: Random, index: int, spec: Spec, cron: str, unit: int) -> Spec:
    """It follows the series before it, or waits on a signal, and then may have `cron` too."""
    roll = random.random()
    if roll < 0.4:
        spec = spec._replace(leader=f"s{index - 1}")
    else:
        spec = spec._replace(
            signal=f"event-{random.randrange(3 + index // 500)}",
            debounce=random.choice([0, 0, 2 * unit]),
            cron=cron if roll < 0.55 else "",
        )
    spec = _dressed(random, spec, unit)
    behaviour = "hangs" if spec.behaviour == "resists" else spec.behaviour  # its `gap` is no period
    return spec._replace(behaviour=behaviour, max_iterations=0)


def _dressed(random: Random, spec: Spec, unit: int) -> Spec:
    """Gives a trigger its agent and its options. `unit` is how long a piece of work takes."""
    behaviour, roll = random.choices(list(BEHAVIOURS), list(BEHAVIOURS.values()))[0], random.random()
    options: dict[str, int | str] = {}
    if behaviour == "watches" and not spec.cron:  # silent checks share a record, which hides a re-anchoring
        behaviour = "answers"
    if behaviour == "works":
        options["work"] = unit * random.choice([1, 1, 3])
        options["overlap"] = random.choice(["skip", "queue", "replace"])
    elif behaviour in ("hangs", "resists"):
        options.update(timeout=2 * unit, work=9 * unit, retries=int(behaviour == "hangs" and roll < 0.2))
    elif behaviour in ("fails", "postpones"):
        options.update(work=unit, retries=int(roll < 0.2))
    elif behaviour == "overspends":
        options["run_ceiling"] = 3 * STEP_COST
    elif behaviour == "spends" and roll < 0.2:
        options["daily_ceiling"] = 5 * STEP_COST
    elif behaviour == "answers":
        if roll < 0.3:
            options["session"] = f"session-{random.randrange(10 + int(spec.name[1:]) // 20)}"
        elif roll < 0.35 and spec.cron:
            options["stagger"] = 20 * unit
        elif roll < 0.45:
            options["max_lateness"] = 2 * unit
        elif roll < 0.5 and (spec.cron or spec.period):
            options["max_iterations"] = random.randint(1, 20)
    owner = "" if spec.leader else owner_of(random, int(spec.name[1:]))
    return spec._replace(behaviour=behaviour, owner=owner, lane=_lane(random, spec, behaviour), **options)


def _lane(random: Random, spec: Spec, behaviour: str) -> str:
    """However many series there are, the lanes with limits get enough to be full at times, and not for good."""
    if random.random() < (0.5 if int(spec.name[1:]) < 150 else 0.005):
        if behaviour in ("works", "hangs"):
            return "narrow" if random.random() < 0.7 else "wide"
        return "paced" if random.random() < 0.15 else "wide"
    return "wide" if random.random() < 0.1 else ""


def _triggers(spec: Spec) -> list:
    if spec.calendar:
        return [Calendar(spec.calendar, spec.tz, to_datetime(spec.start))]
    if spec.period:
        return [Every(spec.period / SECOND, to_datetime(spec.start))]
    if spec.leader:
        return [After(spec.leader, on="any")]
    crons = [Cron(expr, spec.tz) for expr in (spec.cron, spec.second_cron) if expr]
    return [*crons, OnSignal(spec.signal, spec.debounce / SECOND)] if spec.signal else crons


def schedule_of(spec: Spec) -> Schedule:
    triggers = _triggers(spec) or [Once(to_datetime(spec.start))]
    return Schedule(
        AnyOf(*triggers) if len(triggers) > 1 else triggers[0],
        "Look over the queue, and say what has changed since the last time.",
        name=spec.name,
        session=spec.session or None,
        owner=spec.owner or None,
        agent=spec.lane or None,
        overlap=spec.overlap,
        skip_dates=spec.skip_dates or None,
        timeout=spec.timeout / SECOND or "1h",
        retries=spec.retries,
        stagger=spec.stagger / SECOND,
        max_lateness=spec.max_lateness / SECOND or None,
        max_iterations=spec.max_iterations or None,
        monitor="coin" if spec.behaviour == "watches" else None,
        run_budget=Budget(usd=spec.run_ceiling / 1e6) if spec.run_ceiling else None,
        daily_budget=Budget(usd=spec.daily_ceiling / 1e6) if spec.daily_ceiling else None,
        metadata={"behaviour": spec.behaviour, "work": spec.work / SECOND},
    )
