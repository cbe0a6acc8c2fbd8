"""How often one schedule runs and what its ceilings come to, by arithmetic. `simulation` runs a whole store."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from attrs import Factory, evolve, frozen

from ..actors.api.scheduler import Scheduler
from ..kernel.errors import Conflict, InvalidInput, NotFound, shown
from ..kernel.model.budget import DAILY, Budget, budget_of, dollars_text
from ..kernel.model.schedule import Schedule
from ..kernel.model.snapshots import Balance, Series, Status
from ..kernel.rules import chains, timing
from ..kernel.state.accounts import AGENT_OWNER_LIMITS, STORE_LIMITS, shared_scopes
from ..kernel.state.spec import Spec, definition_of
from ..kernel.time.cron import wall_time
from ..kernel.time.listeners import After, On, signal_name
from ..kernel.time.rrule import instant_of
from ..kernel.time.triggers import Calendar, Once, Timed, parts_of
from ..kernel.time.units import DAY, to_micros
from .display.views import awaits

OVERSHOOT = "Spend can pass a ceiling before the agent reports it."

_STORE_DAILY = budget_of(STORE_LIMITS[DAILY.name])
_AGENT_OWNER_DAILY = budget_of(AGENT_OWNER_LIMITS[DAILY.name])
_MOST_COUNTED = 1440
_MOST_SIGNALS = 1_000_000  # a day
_MOST_LEADERS = 50  # that are looked up for one forecast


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
    left_out: tuple[
        str, ...
    ] = ()  # what wakes it at no known rate. Only `worst_usd_per_day` covers those runs.
    most_runs_per_day: float | None = None  # on its busiest day; None if nothing limits them
    usd_per_run: float | None = None  # what the last metered run cost
    backfill_runs: int = 0  # that have yet to start. They are in `worst_usd_per_day` too.

    def line(self) -> str:
        if not (self.runs_per_day or self.left_out or self.backfill_runs):
            return "No runs are due."
        single = self.runs_left == 1 and not self.backfill_runs
        runs = self._runs()
        if not self.spends:
            return f"{runs}. It calls no {'paid ' * self.free}agent, so it spends nothing."
        period = "" if single else " a day"
        expected = "Expected cost unknown until a run is metered"
        if self.usd_per_run is not None and (self.left_out or self.backfill_runs):
            expected = f"Expected {dollars_text(self.usd_per_run)} a run"
        elif (usd := self.expected_usd_per_day) is not None:  # an average, whose last digits mean nothing
            expected = f"Expected {dollars_text(round(usd, 2) if usd >= 1 else float(f'{usd:.3g}'))}{period}"
        if self.worst_usd_per_day is None:
            return f"{runs}. {expected}; no dollar ceiling bounds it."
        ceilings = f"ceilings come to {dollars_text(self.worst_usd_per_day)}{period} ({self.bound})"
        return f"{runs}. {expected}; {ceilings}. {OVERSHOOT}"

    def _runs(self) -> str:
        parts, causes = [], " or ".join(self.left_out)
        if self.runs_left == 1 and (self.runs_per_day or causes):
            parts.append("One run" if self.runs_per_day else f"one run at most, on {causes}")
        else:
            if self.runs_per_day:
                allowed = f", of which ceilings allow {_number(self.allowed_runs_per_day)}"
                parts.append(
                    _rate(self.runs_per_day) + allowed * (self.allowed_runs_per_day < self.runs_per_day)
                )
            if causes:
                parts.append(f"an unknown number of runs on {causes}")
        if self.backfill_runs:
            parts.append(f"{self.backfill_runs:,} left in a backfill")
        text = ", and ".join(parts)
        return text[0].upper() + text[1:]


class _Wakes(NamedTuple):
    """How often a trigger fires in a day."""

    average: float
    busiest: float
    left: float = math.inf  # in all
    left_out: tuple[str, ...] = ()


def forecast(
    of: Series | Schedule,
    now: datetime,
    *,
    store_daily: Budget = _STORE_DAILY,
    shared: Sequence[Limit] = (),
    free: bool = False,
    signals_per_day: Mapping[str, float] | None = None,
    leaders: Mapping[str, Forecast] | None = None,
) -> Forecast:
    """For a series, or for a schedule if it were added now. `shared` are its other scopes' ceilings.

    `signals_per_day` says how often each signal comes, and `leaders` are the forecasts of the series that it follows.
    """
    schedule, series = (of.schedule, of) if isinstance(of, Series) else (of, None)
    spec = definition_of(schedule).spec
    wakes = _wakes(schedule, series, now, checked_rates(signals_per_day), leaders or {})
    backfill = series.backfill_left if series and series.status is not Status.PAUSED else 0
    if not (wakes.busiest or backfill):
        return Forecast(0, 0, 0.0, 0.0, runs_left=0, most_runs_per_day=0)
    average, busiest = wakes.average, wakes.busiest

    spent, started = (series.usd_total, series.iterations) if series else (0.0, 0)
    own = _limit("its", schedule.daily_budget, schedule.monthly_budget, schedule.total_budget, spent, started)
    limits = [own, *shared, Limit("the store's", store_daily)]
    counts = [
        count
        for limit in limits
        for count in (limit.daily.runs, limit.monthly.runs, limit.runs_left)
        if count is not None
    ]
    room = min(counts, default=math.inf) if spec.calls_agent or spec.posted else math.inf
    peak = average if wakes.left_out else busiest  # of the runs that are counted
    allowed, most = average if peak <= room else average * room / peak, min(busiest + backfill, room)
    found = Forecast(
        average,
        allowed,
        0.0,
        0.0,
        runs_left=None if wakes.left == math.inf else int(wakes.left),
        left_out=wakes.left_out,
        most_runs_per_day=None if most == math.inf else most,
        usd_per_run=series.last_usd if series else None,
        backfill_runs=backfill,
    )
    if (free or not spec.calls_agent) and not found.usd_per_run:  # a monitor may spend too
        return evolve(found, spends=False, free=free)

    each = schedule.run_budget.usd if schedule.run_budget else None
    bounds = [] if most else [(0.0, "no run is allowed")]
    if each is not None and most < math.inf:
        bounds.append((most * each, f"{dollars_text(each)} a run"))
    for limit in limits:
        bounds += limit.on_dollars()
    worst, bound = min(bounds, key=lambda pair: pair[0]) if bounds else (None, None)
    expected = None
    if found.usd_per_run is not None and peak and not wakes.left_out:
        on_a_day = min(min(peak, room) * found.usd_per_run, math.inf if worst is None else worst)
        expected = round(on_a_day * average / peak, 9)
    return evolve(
        found, expected_usd_per_day=expected, worst_usd_per_day=worst and round(worst, 9), bound=bound
    )


def _wakes(
    schedule: Schedule,
    series: Series | None,
    now: datetime,
    rates: Mapping[str, float],
    leaders: Mapping[str, Forecast],
) -> _Wakes:
    """All of its triggers together, within the runs that it has left."""
    timed, listeners = parts_of(schedule.trigger)
    parts = [_times(schedule, series, now)] if timed and (series is None or series.next_run_at) else []
    for each in listeners if series is None or awaits(series) else ():
        if isinstance(each, After):
            parts.append(_links(each, leaders.get(each.series)))
        elif each.name in rates:
            parts.append(_Wakes(rates[each.name], math.ceil(rates[each.name])))
        else:
            parts.append(_Wakes(0, math.inf, left_out=(f'the signal "{each.name}"',)))
    if series and series.next_run_at and not any(part.busiest for part in parts):  # one has come already
        parts.append(_Wakes(1, 1, 1))
    most = series.remaining if series else schedule.max_iterations
    left = min(sum(part.left for part in parts), math.inf if most is None else max(most, 1))
    return _Wakes(
        min(sum(part.average for part in parts), left),
        min(sum(part.busiest for part in parts), left),
        left,
        tuple(dict.fromkeys(cause for part in parts for cause in part.left_out)),
    )


def _links(trigger: After, leader: Forecast | None) -> _Wakes:
    """Runs are taken to succeed, so how often one fails is not known."""
    if leader is None:
        return _Wakes(0, math.inf, left_out=(f'runs of "{trigger.series}"',))
    busiest = math.inf if leader.most_runs_per_day is None else leader.most_runs_per_day
    left = math.inf if leader.runs_left is None else leader.runs_left + leader.backfill_runs
    if trigger.on is On.FAILED:
        return _Wakes(0, busiest, left, (f'failures of "{trigger.series}"',))
    backfill = (f'the backfill of "{trigger.series}"',) * bool(leader.backfill_runs)
    return _Wakes(leader.allowed_runs_per_day, busiest, left, leader.left_out + backfill)


def checked_rates(signals_per_day: Mapping[str, float] | None) -> dict[str, float]:
    rates = {signal_name(name, "signals_per_day"): count for name, count in (signals_per_day or {}).items()}
    for name, count in rates.items():
        if isinstance(count, bool) or not isinstance(count, int | float) or not 0 <= count <= _MOST_SIGNALS:
            raise InvalidInput(
                "signals_per_day",
                f"{shown(count)} is not allowed for {shown(name)}. Use a number from 0 to {_MOST_SIGNALS:,}.",
            )
    return rates


async def forecast_in(
    scheduler: Scheduler, of: Series | Schedule, *, signals_per_day: Mapping[str, float] | None = None
) -> Forecast:
    """`forecast` under every ceiling that the store holds for it, and after the series that it follows."""
    return await _forecast_in(scheduler, of, signals_per_day, {})


async def _forecast_in(
    scheduler: Scheduler,
    of: Series | Schedule,
    rates: Mapping[str, float] | None,
    seen: dict[str, Forecast | None],
) -> Forecast:
    """`seen` has the forecast of each leader that has been met, by its id."""
    schedule, lineage = (of.schedule, of.lineage) if isinstance(of, Series) else (of, None)
    leaders = {}
    for name in chains.leaders(schedule):
        if len(seen) < _MOST_LEADERS and (leader := await _leader(scheduler, name, schedule.owner, lineage)):
            if leader.id not in seen:
                seen[leader.id] = None
                seen[leader.id] = await _forecast_in(scheduler, leader, rates, seen)
            if found := seen[leader.id]:
                leaders[name] = found
    shared = []
    for scope in shared_scopes(lineage, schedule.mission, schedule.owner):
        try:
            shared.append(limit_of(await scheduler.budgets.get(scope), by_agent=lineage is not None))
        except NotFound:  # a parent that has expired; leaving it out can only overstate
            continue
    store = limit_of(await scheduler.budgets.get())
    free = await scheduler.budgets.is_free(schedule)
    return forecast(
        of,
        scheduler.clock.now(),
        store_daily=store.daily,
        shared=[*shared, store],
        free=free,
        signals_per_day=rates,
        leaders=leaders,
    )


async def _leader(
    scheduler: Scheduler, name: str, owner: str | None, lineage: Sequence[str] | None
) -> Series | None:
    """One of its owner's first. Only a series of the host's follows another's."""
    for whose in (owner,) if lineage is not None else (owner, None):
        with suppress(NotFound, Conflict):
            leader = await scheduler.get(name, owner=whose)
            return None if leader.broken else leader
    return None


def limit_of(balance: Balance, *, by_agent: bool = True) -> Limit:
    """An owner's default ceiling binds only the series that agents made."""
    kind, _, name = balance.scope.partition(":")
    lifted = kind == "owner" and not by_agent and balance.daily == _AGENT_OWNER_DAILY
    whose = f"{kind} {name}'s" if name else "the store's"
    spent = balance.spent_total
    return _limit(
        whose, None if lifted else balance.daily, balance.monthly, balance.total, spent.usd, spent.runs
    )


def _times(schedule: Schedule, series: Series | None, now: datetime) -> _Wakes:
    definition = definition_of(schedule)
    spec, anchor = definition.spec, definition.anchor
    (average, busiest), left = spec.trigger.rate(spec.hours, anchor), 1 if spec.once else math.inf
    if spec.skip_dates:
        kept, every = (
            _days_with_runs(each, anchor, to_micros(now)) for each in (spec, spec.without("skip_dates"))
        )
        average *= kept / every if kept else 1
    if not spec.once and (schedule.until is not None or all(map(_ends, parts_of(schedule.trigger)[0]))):
        enough = min(busiest, _MOST_COUNTED) + 1
        coming = timing.upcoming(schedule, now, series.next_run_at if series else None)
        if (due := len(list(islice(coming, enough)))) < enough:
            left = due
    return _Wakes(min(average, left), min(busiest, left), left)


def _ends(trigger: Timed) -> bool:
    return isinstance(trigger, Once) or (isinstance(trigger, Calendar) and trigger.ends)


def _days_with_runs(spec: Spec, anchor: int | None, now: int) -> int:
    """In the year from now."""
    count, due = 0, spec.timetable.first(now, anchor)
    while due is not None and due < now + 365 * DAY:
        midnight = instant_of(spec.tz, (wall_time(spec.tz, due) // DAY + 1) * DAY)
        count, due = count + 1, spec.timetable.resume(max(due, midnight - 1), due, anchor)
    return count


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
