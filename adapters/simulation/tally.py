"""What is counted for each series, and the worst case that follows from it. Money is in nanodollars."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from attrs import Factory, define, frozen

from ...kernel.model.budget import DAILY, MONTHLY, RUNS, TOTAL, USD, Usage
from ...kernel.state.accounts import Account
from ...kernel.state.series import Cost, SeriesState
from ...kernel.time.units import DAY, MINUTE


@define(eq=False)
class Peak:
    """The first minute with the most runs. They are counted day by day, in any order within one."""

    minute: int | None = None
    runs: int = 0
    _day: int | None = None
    _counts: dict[int, int] = Factory(dict)  # by minute, in that day

    def count(self, times: Sequence[int]) -> None:
        """They are all in one UTC day."""
        if (day := times[0] // DAY) != self._day:
            self._day, self._counts = day, {}
        counts = self._counts
        for at in times:
            minute = at - at % MINUTE
            runs = counts[minute] = counts.get(minute, 0) + 1
            if runs > self.runs or (runs == self.runs and minute < (self.minute or 0)):
                self.minute, self.runs = minute, runs


@frozen
class Cap:
    """One account's ceilings in one dimension, as they stood at the start."""

    daily: float = math.inf
    today: float = math.inf  # what is left of `daily`
    total: float = math.inf
    monthly: float = math.inf
    this_month: float = math.inf  # what is left of `monthly`
    first_day: int = 0

    def over(self, days: int) -> float:
        """The most that fits in these days, which are bits counted from the first."""
        later = (days >> 1).bit_count()
        return min(
            (self.today if days & 1 else 0) + (later and later * self.daily),
            self.total,
            self._by_months(days),
        )

    def _by_months(self, days: int) -> float:
        if self.monthly == math.inf:
            return math.inf
        most, room, day = 0.0, self.this_month, self.first_day
        while days:
            length = (MONTHLY.end(day * DAY) or 0) // DAY - day
            most += room if days % (1 << length) else 0
            room, day, days = self.monthly, day + length, days >> length
        return most


@define(eq=False)
class Tally:
    series: SeriesState
    cost: Cost | None  # of each run; None if it reports nothing
    known: bool
    left: int | None  # runs, if they are limited
    first: int | None
    caps: dict[str, tuple[Cap, Cap]]  # on dollars and on runs, by scope
    peak: Peak
    extra: int  # runs besides those, such as a backfill's
    first_day: int  # of the simulation
    runs: int = 0
    skips: int = 0
    heard: int = 0  # those of both that a signal or another series brought about
    skip_reason: str | None = None
    spent: int = 0
    days: int = 0  # a bit for each UTC day on which it could spend
    worst: float = 0

    def count_runs(self, times: Sequence[int], of_all: Peak) -> None:
        """They are all in one UTC day."""
        self.runs += len(times)
        self.days |= 1 << (times[0] // DAY - self.first_day)
        self.peak.count(times)
        of_all.count(times)

    def count_skip(self, at: int, reason: str | None) -> None:
        self.skips += 1
        self.days |= 1 << (at // DAY - self.first_day)
        self.skip_reason = self.skip_reason or reason


def step_of(cost: Cost, held: Usage) -> Usage:
    """What a run reports. It is stopped at a ceiling, so it uses no more than it could reserve."""
    usd, tokens = min(cost.usd or 0, held.usd), min(cost.tokens or 0, held.tokens)
    return Usage(usd, tokens, max(min(cost.steps, held.steps), 1), held.runs)


def spends(tally: Tally, *, free: bool) -> bool:
    return (tally.series.spec.calls_agent and not free) or bool(tally.cost and tally.cost.usd)


def bound(tally: Tally, start: int, end: int, *, free: bool, woken: float | None) -> None:
    """The most that a series could spend if it had the shared ceilings to itself.

    For one that listens, `woken` is the most runs that it could be given.
    """
    spec, runs = tally.series.spec, float(tally.runs + tally.skips)
    if not spends(tally, free=free):
        tally.days = 0
        return
    if woken is not None:  # a signal waits for room, so it may be run on any day
        tally.days, runs = _days(start, start, end), max(woken, tally.runs)
    elif (tally.left is not None or tally.extra) and tally.first is not None and tally.first <= end:
        # Dearer runs would hold its later ones back, to any day up to the end.
        most = runs if tally.left is None else min(runs, tally.left + tally.extra)
        tally.days, runs = _days(start, tally.first, end), max(most, tally.runs, 1)
    own = spec.run_budget.usd if spec.run_budget else None
    each = min([own or math.inf, *(min(usd.daily, usd.monthly) for usd, _ in tally.caps.values())])
    if spec.calls_agent:  # a ceiling on runs does not hold a monitor
        runs = min([runs, *(count.over(tally.days) for _, count in tally.caps.values())])
    tally.worst = min([runs and runs * each, *(usd.over(tally.days) for usd, _ in tally.caps.values())])


def _days(start: int, since: int, end: int) -> int:
    first, last = (max(at, start) // DAY - start // DAY for at in (since, end))
    return (2 << last) - (1 << first)


def caps_of(account: Account) -> tuple[Cap, Cap]:
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for ceiling in account.ceilings:
        left = max(account.ledger.left(ceiling), 0)
        if ceiling.window is DAILY:
            found[ceiling.dimension] |= {"daily": ceiling.limit, "today": left}
        elif ceiling.window is MONTHLY:
            found[ceiling.dimension] |= {
                "monthly": ceiling.limit,
                "this_month": left,
                "first_day": account.ledger.day,
            }
        elif ceiling.window is TOTAL:
            found[ceiling.dimension]["total"] = left
    return Cap(**found[USD]), Cap(**found[RUNS])


def together(tallies: Iterable[Tally], kind: str) -> float:
    """The series' worst cases added up, with those that share a ceiling of this kind held to it."""
    groups: dict[tuple[str, Cap], list[Tally]] = defaultdict(list)
    for tally in tallies:
        shared = [(scope, usd) for scope, (usd, _) in tally.caps.items() if scope.startswith(kind)]
        groups[shared[min(len(shared) - 1, 1)] if shared else ("", Cap())].append(tally)  # its first ancestor
    total = 0.0
    for (_, cap), members in groups.items():
        days = 0
        for tally in members:
            days |= tally.days
        total += min(sum(tally.worst for tally in members), cap.over(days))
    return total
