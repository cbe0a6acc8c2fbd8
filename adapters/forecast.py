"""How often one schedule runs and what its ceilings come to, by arithmetic. `simulation` runs a whole store."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice

from attrs import Factory, frozen

from ..actors.api.scheduler import Scheduler
from ..kernel.errors import NotFound
from ..kernel.model.budget import DAILY, Budget, budget_of, dollars_text
from ..kernel.model.schedule import Schedule
from ..kernel.model.snapshots import Balance, Series
from ..kernel.rules import timing
from ..kernel.state.accounts import AGENT_OWNER_LIMITS, STORE_LIMITS, shared_scopes
from ..kernel.state.spec import definition_of

OVERSHOOT = "Spend can pass a ceiling before the agent reports it."

_STORE_DAILY = budget_of(STORE_LIMITS[DAILY.name])
_AGENT_OWNER_DAILY = budget_of(AGENT_OWNER_LIMITS[DAILY.name])
_MOST_COUNTED = 1440


@frozen
class Limit:
    """One scope's ceilings as they bear on the future."""

    whose: str
    daily: Budget
    usd_left: float | None = None  # under its lifetime ceiling
    runs_left: int | None = None
    monthly: Budget = Factory(Budget)

    def on_dollars(self) -> list[tuple[float, str]]:
        """Each is the most that one day could cost, with its name."""
        named = (
            (self.daily.usd, f"{self.whose} daily ceiling"),
            (self.monthly.usd, f"{self.whose} monthly ceiling"),
            (self.usd_left, f"what is left of {self.whose} lifetime ceiling"),
        )
        return [(usd, name) for usd, name in named if usd is not None]


@frozen
class Forecast:
    runs_per_day: float  # occurrences, on average
    allowed_runs_per_day: float  # those that fit under the ceilings on runs
    expected_usd_per_day: float | None  # None until a run has been metered
    worst_usd_per_day: float | None  # what the ceilings come to on its busiest day; None if there are none
    bound: str | None = None  # the ceiling that sets that figure
    runs_left: int | None = None  # None if it has no end in sight
    spends: bool = True  # it calls an agent, or its monitor has been seen to spend
    free: bool = False  # its lane is

    def line(self) -> str:
        if not self.runs_per_day:
            return "No runs are due."
        single = self.runs_left == 1
        runs = "One run" if single else _rate(self.runs_per_day)
        if self.allowed_runs_per_day < self.runs_per_day:
            runs += f", of which ceilings allow {_number(self.allowed_runs_per_day)}"
        if not self.spends:
            return f"{runs}. It calls no {'paid ' * self.free}agent, so it spends nothing."
        period = "" if single else " a day"
        expected = "Expected cost unknown until a run is metered"
        if self.expected_usd_per_day is not None:
            expected = f"Expected {dollars_text(self.expected_usd_per_day)}{period}"
        if self.worst_usd_per_day is None:
            return f"{runs}. {expected}; no dollar ceiling bounds it."
        ceilings = f"ceilings come to {dollars_text(self.worst_usd_per_day)}{period} ({self.bound})"
        return f"{runs}. {expected}; {ceilings}. {OVERSHOOT}"


def forecast(
    of: Series | Schedule,
    now: datetime,
    *,
    store_daily: Budget = _STORE_DAILY,
    shared: Sequence[Limit] = (),
    free: bool = False,
) -> Forecast:
    """For a series, or for a schedule if it were added now. `shared` are its other scopes' ceilings."""
    schedule, series = (of.schedule, of) if isinstance(of, Series) else (of, None)
    if series and series.next_run_at is None:
        return Forecast(0, 0, 0.0, 0.0)
    spec = definition_of(schedule).spec
    average, busiest = spec.trigger.rate(spec.hours)
    left = _runs_left(schedule, series, now, busiest)
    if left is not None:
        average, busiest = min(average, left), min(busiest, left)

    spent, started = (series.usd_total, series.iterations) if series else (0.0, 0)
    own = _limit("its", schedule.daily_budget, schedule.monthly_budget, schedule.total_budget, spent, started)
    limits = [own, *shared, Limit("the store's", store_daily)]
    counts = [
        count
        for limit in limits
        for count in (limit.daily.runs, limit.monthly.runs, limit.runs_left)
        if count is not None
    ]
    most = min([busiest, *counts]) if spec.calls_agent or spec.posted else busiest
    allowed = average if most == busiest else average * most / busiest
    if (free or not spec.calls_agent) and not (series and series.last_usd):  # a monitor may spend too
        return Forecast(average, allowed, 0.0, 0.0, None, left, spends=False, free=free)

    each = schedule.run_budget.usd if schedule.run_budget else None
    bounds = [] if most else [(0.0, "no run is allowed")]
    if each is not None:
        bounds.append((most * each, f"{dollars_text(each)} a run"))
    for limit in limits:
        bounds += limit.on_dollars()
    worst, bound = min(bounds, key=lambda pair: pair[0]) if bounds else (None, None)
    expected = None
    if series and series.last_usd is not None and busiest:
        on_a_day = most * series.last_usd if worst is None else min(most * series.last_usd, worst)
        expected = round(on_a_day * average / busiest, 9)
    return Forecast(average, allowed, expected, worst and round(worst, 9), bound, left)


async def forecast_in(scheduler: Scheduler, of: Series | Schedule) -> Forecast:
    """`forecast` under every ceiling that the store holds for it: parents', mission's, owner's and its own."""
    schedule, lineage = (of.schedule, of.lineage) if isinstance(of, Series) else (of, None)
    shared = []
    for scope in shared_scopes(lineage, schedule.mission, schedule.owner):
        try:
            shared.append(limit_of(await scheduler.budgets.get(scope), by_agent=lineage is not None))
        except NotFound:  # a parent that has expired; leaving it out can only overstate
            continue
    store = limit_of(await scheduler.budgets.get())
    free = await scheduler.budgets.is_free(schedule)
    return forecast(of, scheduler.clock.now(), store_daily=store.daily, shared=[*shared, store], free=free)


def limit_of(balance: Balance, *, by_agent: bool = True) -> Limit:
    """An owner's default ceiling binds only the series that agents made."""
    kind, _, name = balance.scope.partition(":")
    lifted = kind == "owner" and not by_agent and balance.daily == _AGENT_OWNER_DAILY
    whose = f"{kind} {name}'s" if name else "the store's"
    spent = balance.spent_total
    return _limit(
        whose, None if lifted else balance.daily, balance.monthly, balance.total, spent.usd, spent.runs
    )


def _runs_left(schedule: Schedule, series: Series | None, now: datetime, busiest: int) -> int | None:
    left = series.remaining if series else schedule.max_iterations
    if definition_of(schedule).spec.once:
        return 1
    if schedule.until is not None:
        enough = min(busiest, _MOST_COUNTED) + 1
        due = len(
            list(islice(timing.upcoming(schedule, now, series.next_run_at if series else None), enough))
        )
        if due < enough:
            return due if left is None else min(due, left)
    return left if left is None else max(left, 1)


def _limit(
    whose: str, daily: Budget | None, monthly: Budget | None, total: Budget | None, usd: float, runs: int
) -> Limit:
    total = total or Budget()
    return Limit(
        whose,
        daily or Budget(),
        None if total.usd is None else max(total.usd - usd, 0.0),
        None if total.runs is None else max(total.runs - runs, 0),
        monthly or Budget(),
    )


def _rate(per_day: float) -> str:
    if per_day < 0.5:
        return f"One run every {_number(1 / per_day)} days"
    return f"{_number(per_day)} run{'s' * (_number(per_day) != '1')} a day"


def _number(value: float) -> str:
    return f"{value:,.{1 if value < 10 else 0}f}".removesuffix(".0")
