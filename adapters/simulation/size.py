"""Refuses a simulation that would take too long, before it starts."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ...kernel.errors import InvalidInput
from ...kernel.state.series import SeriesState
from ...kernel.time.units import DAY
from .wakes import Chains, extra_runs, runs_left

MAX_SERIES = 250_000
MAX_OCCURRENCES = 5_000_000


class _Pace(NamedTuple):
    """How many occurrences a series' own times give it."""

    per_day: float
    lasts: float  # days
    left: float
    extra: int

    def over(self, days: float) -> float:
        return min(self.per_day * min(days, self.lasts) + 1, self.left) + self.extra


def check_size(everything: Iterable[SeriesState], chains: Chains, start: int, days: float) -> None:
    def pace(series: SeriesState) -> _Pace:
        spec, left = series.spec, runs_left(series)
        lasts = math.inf if spec.until is None else max(spec.until - start, 0) / DAY
        average = spec.trigger.rate(spec.hours, series.anchor).average
        return _Pace(average, lasts, math.inf if left is None else left, extra_runs(series))

    def occurrences(days: float) -> float:
        woken = chains.most_runs(days, lambda series: pace(series).over(days), unknown=0)
        timed = sum(count * each.over(days) for each, count in paces.items())
        return (
            timed
            + sum(woken[series_id] for series_id in chains.listening)
            + sum(chains.per_day.values()) * days
        )

    paces = Counter(pace(series) for series in everything if series.id not in chains.listening)
    if (total := occurrences(days)) <= MAX_OCCURRENCES:
        return
    fits = 0.99 * days * MAX_OCCURRENCES / total
    while occurrences(fits) > MAX_OCCURRENCES and fits * DAY > 1:
        fits *= 0.8
    unit = 10 ** min(math.floor(math.log10(fits)), 0)
    raise InvalidInput(
        "days",
        f"{days:g} days hold about {total:,.0f} occurrences, and the limit is {MAX_OCCURRENCES:,}. "
        f"Simulate fewer days: {fits // unit * unit:g} would fit.",
    )
