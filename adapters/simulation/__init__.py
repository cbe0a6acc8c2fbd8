"""Plays a store's future: a copy of its series and ledger, run through the scheduler's own claiming and settling.

Time goes straight from one due time to the next. A run takes no time, succeeds, and costs what the last
metered one did, so there is nothing to wait for and no event loop is needed. The worst case is not a second
play, in which the first series to run would take all the money, but a bound worked out from the ceilings.
"""

import os
from collections.abc import Callable, Mapping
from datetime import datetime

import anyio.from_thread
import anyio.to_thread

from ...actors.clock import Clock
from ...kernel.checks import whole
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import nanos
from ...kernel.settings import Settings
from ...kernel.time.units import aware, to_micros
from ..forecast import checked_rates
from ..stores import StoreLike, store_at
from .play import Play
from .values import SeriesSimulation, Simulation

__all__ = ["SeriesSimulation", "Simulation", "simulate"]

MAX_DAYS = 3660


async def simulate(
    store: StoreLike,
    *,
    days: float = 30,
    now: datetime | None = None,
    usd_per_run: float | None = None,
    signals_per_day: Mapping[str, float] | None = None,
    max_unmetered_calls: int | None = Settings().max_unmetered_calls,
    progress: Callable[[int], object] | None = None,
) -> Simulation:
    """What the store's active series will do in the next `days`. The store is only read. See docs/forecast.md.

    `usd_per_run` is assumed for series with no metered run. `signals_per_day` says how often each signal comes, by its
    name. `progress` is told how many days are done.
    """
    if isinstance(days, bool) or not isinstance(days, int | float) or not 0 < days <= MAX_DAYS:
        raise InvalidInput("days", f"{shown(days)} is not allowed. Use a number above 0, up to {MAX_DAYS:,}.")
    assumed = None if usd_per_run is None else nanos(usd_per_run, "usd_per_run")
    cap = None if max_unmetered_calls is None else whole(max_unmetered_calls, "max_unmetered_calls", least=1)
    start = Clock().micros() if now is None else to_micros(aware(now, "now"))
    settings = Settings(max_unmetered_calls=cap, max_runs_per_owner=None)
    play = Play(start, days, settings, assumed, checked_rates(signals_per_day))
    source = store_at(store, real_time=now is None)
    # Opening a file store that is not there would create it.
    missing = source is not store and not source.shared and not os.path.exists(source.name)

    def tell(done: int) -> None:
        if progress is not None:
            anyio.from_thread.run_sync(progress, done)

    return await anyio.to_thread.run_sync(play.run, None if missing else source, tell)
