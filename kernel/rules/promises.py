"""Which runs can be promised: what stops a series, and the times at which it will start all the same."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from attrs import evolve

from ..model.budget import DAILY, RUNS, TOTAL, WINDOWS
from ..model.lane import LaneTerms
from ..model.snapshots import RunLimit, Series
from ..settings import Settings
from ..state.accounts import SERIES, Account
from ..state.runs import RunState
from ..state.series import ACTIVE, SeriesState
from ..state.spec import definition_of
from ..time.occurrences import missed
from ..time.units import to_datetime, to_micros
from . import admission, ledger, obstacles, spending, timing
from .ledger import NEVER, Shortage, is_shared

_FRESH_RUN = RunState(0, 0, 0, 0)


class Stop(NamedTuple):
    """A ceiling that has no room for a series' next run."""

    scope: str
    name: str  # as the series' user reads it
    full_name: str  # and as the operator does
    until: int  # when it lifts by itself, or NEVER
    lifts: str


class Start(NamedTuple):
    at: datetime
    runs: int  # that it stands for, where they are too close together to be given one by one


# What stops a series


def stop_of(
    series: SeriesState, accounts: Sequence[Account], terms: LaneTerms, settings: Settings, now: int
) -> Stop | None:
    """Of several, the one that lasts longest. `terms` are its lane's."""
    found = None
    while (found is None or found.until < NEVER) and (short := _shortage(series, accounts, terms, settings)):
        found = _stop(series, short, now)
        accounts = [_lasting_past(found.until, account, now) for account in accounts]
    return found or _cap_on_calls(series, accounts[0], terms, settings, now)


def _shortage(
    series: SeriesState, accounts: Sequence[Account], terms: LaneTerms, settings: Settings
) -> Shortage | None:
    held_by, want, _ = admission.needs(series, series.retry or _FRESH_RUN, accounts, settings, terms)
    found = ledger.fit(held_by, want, None if series.spec.posted else series.spec.run_budget)
    return found if found and found.spent else None


def _lasting_past(moment: int, account: Account, now: int) -> Account:
    ceilings = tuple(each for each in account.ceilings if ledger.end_of(each.window, now) > moment)
    return evolve(account, ceilings=ceilings)


def _stop(series: SeriesState, shortage: Shortage, now: int) -> Stop:
    account, ceiling, _ = shortage
    too_small = ceiling.limit < ledger.least_room(series, ceiling.dimension)  # even for a new day or month
    window = TOTAL if too_small else ceiling.window
    name, until = ledger.ceiling_name(series, shortage), ledger.end_of(window, now)
    return Stop(account.scope, name, account.describe(ceiling), until, window.lifts)


def _cap_on_calls(
    series: SeriesState, own: Account, terms: LaneTerms, settings: Settings, now: int
) -> Stop | None:
    """A scheduler that does not fire cannot know the cap, and goes by what one that does has found."""
    if own.scope != SERIES + series.id:
        return None
    if settings.fires:
        capped = obstacles.is_capped(series, own, settings) and not spending.is_free(series, settings, terms)
    else:
        capped = obstacles.UNMETERED in (own.ledger.alerted or ())
    if not capped:
        return None
    cap = f"daily cap of {own.ledger.unmetered:,} agent calls of unknown cost"
    return Stop(own.scope, f"its {cap}", f"{own.whose} {cap}", ledger.end_of(DAILY, now), DAILY.lifts)


def holds_back(series: SeriesState, stop: Stop, now: int) -> bool:
    """Whether it has a run to make before the ceiling lifts. One that runs once a day may well use a day's up."""
    at = now if series.listens() else series.retry_at if series.retry else series.wake_at() or series.fire_at
    return at is not None and at < stop.until


def sentence(series: SeriesState, stop: Stop) -> str:
    fate = "It will wait" if series.spec.once or series.due is None else "Its runs will be skipped"
    return f"There is no room for its next run under {stop.name}. {fate} until that lifts, {stop.lifts}."


def shortage(
    series: SeriesState, accounts: Sequence[Account], terms: LaneTerms, settings: Settings, now: int
) -> str | None:
    """For the confirmation that promises its next run."""
    if series.wake_at() is None and not series.listens():
        return None
    if (stop := stop_of(series, accounts, terms, settings, now)) and holds_back(series, stop, now):
        return sentence(series, stop)
    if found := _shortage(series, [each for each in accounts if is_shared(each)], terms, settings):
        return (
            f"There may be no room for its next run: {ledger.ceiling_name(series, found)} is used up now, "
            "and owners take turns when it is short."
        )
    return None


def run_limits(series: SeriesState, accounts: Sequence[Account]) -> tuple[RunLimit, ...]:
    """The ceilings that each of its runs counts against. Those that owners share are left out of an owner's series."""
    if series.spec.monitor or not (series.spec.calls_agent or series.spec.posted):
        return ()
    found: tuple[RunLimit, ...] = ()
    for account in accounts:
        for ceiling in account.ceilings:
            if ceiling.dimension == RUNS and not (series.owner and is_shared(account)):
                left = account.ledger.left(ceiling) - bool(series.running())  # a run is counted when it ends
                found += (RunLimit(ceiling.window.name, ceiling.limit, max(left, 0)),)
    return found


# When it starts


def first_start(series: SeriesState, opens_at: int, limits: Sequence[RunLimit], now: int) -> int | None:
    """Its next start, if no ceiling has room before `opens_at`."""
    for limit in limits:
        opens_at = opens_at if limit.left else max(opens_at, ledger.end_of(WINDOWS[limit.window], now))
    if series.status != ACTIVE or opens_at == NEVER:
        return None
    spec = series.spec
    if series.retry is not None and (series.retry_at >= opens_at or spec.once):
        return _in_hours(series, max(series.retry_at, opens_at))
    if spec.once and series.fire_at is not None and series.fire_at < opens_at:
        too_late = spec.max_lateness is not None and opens_at - series.fire_at > spec.max_lateness
        return None if too_late else opens_at
    due = _due_firing_from(series, _due_from(series, series.due, series.backoff_until), opens_at)
    timed = series.fire_at if due == series.due else due and timing.fire_time(series, due)
    if not series.heard_at:
        return timed
    return min(_in_hours(series, max(series.heard_at, opens_at)), timed or NEVER)


def starts(series: Series, now: datetime, *, apart: int = 0) -> Iterator[Start]:
    """The starts of a series, less those that are known to be skipped. `apart` is the least time between two."""
    if series.health.next_run_at is None:
        return
    start = to_micros(now)
    state, rations = _working_copy(series), [_Ration(each, start) for each in series.health.run_limits]
    left = math.inf if series.remaining is None else series.remaining + (series.retrying is not None)
    at: int | None = to_micros(series.health.next_run_at)
    due = state.due
    while at is not None:
        due = _due_firing_from(state, due, max(at, start) + 1)
        gap = NEVER if due is None else timing.fire_time(state, due) - at
        yield Start(to_datetime(at), runs := max(apart // gap, 1))
        resumes = max([at + apart, *(each.take(runs, at) for each in rations)])
        left -= runs
        due = _due_firing_from(state, due, resumes) if left > 0 and resumes < NEVER else None
        at = due and timing.fire_time(state, due)


class _Ration:
    """What is left under a ceiling on runs, as time goes on."""

    def __init__(self, limit: RunLimit, now: int) -> None:
        self._window, self._limit, self._left = WINDOWS[limit.window], limit.limit, limit.left
        self._ends_at = ledger.end_of(self._window, now)

    def take(self, runs: int, at: int) -> int:
        """Returns the time from which there is room for another."""
        if at >= self._ends_at:
            self._left, self._ends_at = self._limit, ledger.end_of(self._window, at)
        self._left -= runs
        return at if self._left > 0 else self._ends_at


def _working_copy(series: Series) -> SeriesState:
    """As much of its state as its times depend on. One that has no id yet has no place in its stagger."""
    definition = definition_of(series.schedule if series.id else evolve(series.schedule, stagger=None))
    state = SeriesState(0, series.id, ACTIVE, 0, "", *definition, None)
    if series.next_due_at is not None:
        due = state.due = to_micros(series.next_due_at)
        state.floating = state.timetable().resume(due - 1, due, state.anchor) != due
    return state


def _in_hours(series: SeriesState, moment: int) -> int:
    hours = series.spec.hours
    return moment if hours is None or hours.include(moment) else hours.next_opening(moment)


def _due_from(series: SeriesState, due: int | None, moment: int) -> int | None:
    """From the occurrence at `due` on, the first that is due at `moment` or later."""
    if due is None or due >= moment:
        return due
    timetable = series.timetable()
    if timetable.period or timetable.once:
        return missed(timetable, due, moment - 1, series.grid()).following
    return timetable.resume(moment - 1, due, series.grid())


def _due_firing_from(series: SeriesState, due: int | None, moment: int) -> int | None:
    """The same, going by when each fires with its stagger."""
    if due is not None and due < moment:
        due = _due_from(series, due, moment - (series.spec.stagger or 0))
    while due is not None and due < moment and timing.fire_time(series, due) < moment:
        due = timing.following(series, due)
    return due
