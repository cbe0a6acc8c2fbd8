"""What the host allows an agent's schedules. The quota, the owner's budget and the depth are the core's."""

from collections.abc import Mapping
from itertools import pairwise

from attrs import frozen

from ...kernel.errors import Conflict, InvalidInput, shown, suggestion
from ...kernel.model.budget import Budget, dollars_text, limits_of
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series, Status
from ...kernel.state.spec import definition_of
from ...kernel.time import cron, units
from ...kernel.time.triggers import Cron, Once
from ...kernel.time.units import DAY, Duration, duration_text

DEFAULT_FLOOR = "1m"
BUDGETS = ("run_budget", "daily_budget", "total_budget")
UNFINISHED = (Status.ACTIVE, Status.PAUSED)

_DAYS_LOOKED_AT = 400  # matching days, which is over a year of any cron


def check_floor(schedule: Schedule, floor: Duration = DEFAULT_FLOOR) -> None:
    """Raises `InvalidInput` if two of its runs could be closer together than `floor`."""
    least, trigger = units.duration(floor, "floor"), schedule.trigger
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


@frozen
class Limits:
    floor: int
    budgets: Mapping[str, Budget]  # each is both the default and the most that an agent may ask for
    monitors: tuple[str, ...]

    def check(self, schedule: Schedule, old: Schedule | None = None) -> None:
        """What an update leaves alone is not checked, since the host may have set it."""
        if old is None or schedule.trigger != old.trigger:
            check_floor(schedule, units.to_timedelta(self.floor))
        monitor = schedule.monitor
        if monitor and monitor not in self.monitors and (old is None or monitor != old.monitor):
            known = (
                f"Choose one of {', '.join(self.monitors)}, or null." if self.monitors else "Leave it null."
            )
            hint = suggestion(str(monitor), self.monitors)
            raise InvalidInput(
                "monitor", f"{shown(monitor)} is not one that the host registered.{hint} {known}"
            )


def check_within(name: str, asked: float, ceiling: Budget | None, whose: str) -> None:
    if ceiling is not None and ceiling.usd is not None and asked > ceiling.usd:
        raise InvalidInput(
            name,
            f"{dollars_text(asked)} is over {whose} of {dollars_text(ceiling.usd)}, which only the host can "
            "raise. Ask for that much or less.",
        )


def check_edit(series: Series, new: Schedule, floor: Duration = DEFAULT_FLOOR) -> None:
    """Raises unless an agent that writes whole schedules, as on the command line, may put `new` in its place."""
    old = series.schedule
    if new.trigger != old.trigger:
        check_floor(new, floor)
        check_open(series)
    for name in BUDGETS:
        before, after = (limits_of(getattr(schedule, name) or Budget()) for schedule in (old, new))
        lifts_default = getattr(new, name) == Budget() != getattr(old, name)
        if lifts_default or any(
            b is not None and (a is None or a > b) for a, b in zip(after, before, strict=True)
        ):
            raise InvalidInput(name, "only the host can raise or lift it. Keep it, or lower it.")
    if series.lineage is None:
        check_no_looser(new, old)


def is_open(series: Series) -> bool:
    """Whether it has a run still to start. A one-shot that is running now has none."""
    return series.status in UNFINISHED and series.remaining != 0


def check_open(series: Series) -> None:
    """Reviving a spent series would let a chain of one-shots dodge the depth limit."""
    if not is_open(series):
        raise Conflict(
            f"{series.id} has no runs left, so it cannot be changed. Create a new schedule. "
            "To repeat, make it a recurring one, with an interval or a cron."
        )


def check_no_looser(new: Schedule, old: Schedule) -> None:
    """For a series that the host made. The owner's default budget does not bind it, so its own terms must."""
    rates = (spec.trigger.rate(spec.hours) for spec in (definition_of(new).spec, definition_of(old).spec))
    repeats = isinstance(old.trigger, Once) and not isinstance(new.trigger, Once)
    changes = {
        "make it run more often": repeats or any(now > before for now, before in zip(*rates, strict=True)),
        "give it more runs": old.max_iterations and (new.max_iterations or 0) > old.max_iterations,
        "make it end later": old.until and new.until and new.until > old.until,
        "change its monitor": old.monitor and new.monitor != old.monitor,
        "rename it": old.name and new.name != old.name,
    }
    for change, made in changes.items():
        if made:
            raise Conflict(
                f"The host made this schedule, so only the host can {change}. Create one of your own."
            )
