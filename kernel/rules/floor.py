"""The floor: the least time that an agent may put between two runs of a series."""

from itertools import pairwise

from ..errors import InvalidInput, shown
from ..model.schedule import Schedule
from ..time import cron, units
from ..time.triggers import Cron, Once, Timed, parts_of
from ..time.units import DAY, Duration, duration_text

DEFAULT_FLOOR = "1m"

_DAYS_LOOKED_AT = 400  # matching days, which is over a year of any cron


def check_floor(schedule: Schedule, floor: Duration = DEFAULT_FLOOR) -> None:
    """Raises `InvalidInput` if two of its runs could be closer together than `floor`."""
    check_gaps(schedule, units.duration(floor, "floor"))


def check_gaps(schedule: Schedule, least: int) -> None:
    """Listeners have no times to check. Their runs are held apart as they come: see `SeriesState.floor`."""
    for trigger in parts_of(schedule.trigger)[0]:
        _check_trigger(trigger, least)


def _check_trigger(trigger: Timed, least: int) -> None:
    if isinstance(trigger, Once):
        return
    rule = f"the floor here is {duration_text(least)} ({least / units.MINUTE:g} min) between runs"
    if not isinstance(trigger, Cron):
        if (period := units.duration(trigger.period, "interval")) < least:
            raise InvalidInput(
                "interval", f"{duration_text(period)} is too short: {rule}. Repeat less often."
            )
    elif (gap := _gap_under(trigger.expr, least)) is not None:
        raise InvalidInput(
            "cron", f"{shown(trigger.expr)} has runs {duration_text(gap)} apart, and {rule}. Space them out."
        )


def _gap_under(expr: str, least: int) -> int | None:
    """The smallest gap between two fire times on the wall clock, if it is under `least`."""
    of_day, days, _ = cron.parse(expr)
    gap = min((later - earlier for earlier, later in pairwise(of_day)), default=least)
    spread = of_day[-1] - of_day[0]
    day = cron.next_after(f"0 0 {days}", "UTC", 0) if DAY - spread < min(gap, least) else None
    for _ in range(_DAYS_LOOKED_AT):
        if day is None or gap <= DAY - spread:
            break
        before, day = day, cron.next_after(f"0 0 {days}", "UTC", day)
        gap = gap if day is None else min(gap, day - before - spread)
    return gap if gap < least else None
