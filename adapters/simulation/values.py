"""What a simulation found."""

from datetime import datetime

from attrs import frozen


@frozen
class SeriesSimulation:
    id: str
    name: str | None
    description: str
    runs: int
    skips: int
    skip_reason: str | None  # of the first skip
    busiest_minute_runs: int
    expected_usd: float | None  # None if no run of it has been metered, or if runs are left out
    worst_usd: float | None  # what its ceilings come to; None if it has none
    signals_left_out: tuple[str, ...] = ()  # of no given rate, which wake it or a series that leads to it


@frozen
class Simulation:
    days: float
    start: datetime
    end: datetime
    runs: int
    skips: int
    busiest_minute: datetime | None
    busiest_minute_runs: int
    expected_usd: float | None  # None if that of any series is
    known_usd: float  # the part of it that is known
    unknown_series: int
    worst_usd: float | None  # less than the series' sum where they share a ceiling
    series: tuple[SeriesSimulation, ...]
    signals_left_out: tuple[str, ...] = ()  # the runs that these would start are in no figure but `worst_usd`
