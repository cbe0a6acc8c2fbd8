"""Amounts of money, tokens, steps and runs. Money is whole nanodollars inside, so sums are exact."""

from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from attrs import define, field, frozen

from ..checks import whole
from ..errors import InvalidInput, shown
from ..time.units import DAY, to_datetime

NANOS = 1_000_000_000

# The things that a ceiling can limit. Each is a field of `Budget`, `Limits` and `Usage`.
DIMENSIONS = ("usd", "tokens", "steps", "runs")
USD, TOKENS, STEPS, RUNS = DIMENSIONS

_MOST_USD = 100_000_000


def nanos(usd: object, name: str = "usd") -> int:
    if isinstance(usd, Decimal) and usd.is_finite():
        usd = float(usd)
    if isinstance(usd, bool) or not isinstance(usd, int | float) or not 0 <= usd <= _MOST_USD:
        raise InvalidInput(name, f"{shown(usd)} is not an amount. Use dollars from 0 to {_MOST_USD:,}.")
    return round(usd * NANOS) or int(usd > 0)


def dollars_text(usd: float) -> str:
    """Exact: cents, and as many more digits as it has."""
    dollars, _, part = f"{Decimal(repr(round(usd, 9))):,f}".partition(".")
    return f"${dollars}.{part.rstrip('0'):0<2}"


def amount_text(dimension: str, amount: int) -> str:
    if dimension == USD:
        return dollars_text(amount / NANOS)
    return f"{amount:,} {dimension.removesuffix('s' if amount == 1 else '')}"


def _usd(value: float | Decimal | None) -> float | None:
    return None if value is None else nanos(value) / NANOS


@frozen(kw_only=True)
class Budget:
    """Ceilings. Each is optional, and `Budget()` has no limit."""

    usd: float | None = field(default=None, converter=_usd)
    tokens: int | None = None
    steps: int | None = None
    runs: int | None = None

    def __attrs_post_init__(self) -> None:
        for name in DIMENSIONS[1:]:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole(value, name))

    def __str__(self) -> str:
        return ", ".join(amount_text(*each) for each in limits_of(self).items()) or "no limit"


class Limits(NamedTuple):
    """A `Budget` in whole numbers."""

    usd: int | None = None
    tokens: int | None = None
    steps: int | None = None
    runs: int | None = None

    @lru_cache(maxsize=1024)  # noqa: B019  # it is a value, and every run asks
    def items(self) -> tuple[tuple[str, int], ...]:
        """Each dimension that has a limit, with that limit."""
        return tuple((name, limit) for name, limit in zip(DIMENSIONS, self, strict=True) if limit is not None)


def limits_of(budget: Budget) -> Limits:
    return Limits(None if budget.usd is None else nanos(budget.usd), budget.tokens, budget.steps, budget.runs)


def budget_of(limits: Limits) -> Budget:
    usd = None if limits.usd is None else limits.usd / NANOS
    return Budget(usd=usd, tokens=limits.tokens, steps=limits.steps, runs=limits.runs)


@define(weakref_slot=False)
class Usage:
    """So much of each dimension: spent, reserved or wanted."""

    usd: int = 0
    tokens: int = 0
    steps: int = 0
    runs: int = 0

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(
            self.usd - other.usd, self.tokens - other.tokens, self.steps - other.steps, self.runs - other.runs
        )

    def __bool__(self) -> bool:
        return bool(self.usd or self.tokens or self.steps or self.runs)

    def add(self, other: "Usage", sign: int = 1) -> None:
        self.usd += sign * other.usd
        self.tokens += sign * other.tokens
        self.steps += sign * other.steps
        self.runs += sign * other.runs


@frozen(eq=False)
class Window:
    """The stretch of time over which a ceiling adds spend up."""

    name: str
    adjective: str
    lifts: str  # when runs that it has stopped start again
    first_day: Callable[[int], int] | None  # of the period that a day is in; None if it never ends
    longest: int = 0  # days in a period, at most

    def end(self, now: int) -> int | None:
        """When the period that `now` is in ends."""
        return self.first_day and self.first_day(self.first_day(now // DAY) + self.longest) * DAY


@lru_cache(maxsize=64)
def _first_of_month(day: int) -> int:
    return day + 1 - to_datetime(day * DAY).day


TOTAL = Window("total", "lifetime", "when it is raised", None)
MONTHLY = Window("monthly", "monthly", "on the 1st at 00:00 UTC, or when it is raised", _first_of_month, 31)
DAILY = Window("daily", "daily", "at 00:00 UTC, or when it is raised", lambda day: day, 1)
WINDOWS = {window.name: window for window in (TOTAL, MONTHLY, DAILY)}  # the longest first


class Ceiling(NamedTuple):
    window: Window
    dimension: str
    limit: int


def ceilings_of(limits: dict[str, Limits]) -> tuple[Ceiling, ...]:
    """`limits` are by the name of their window."""
    return tuple(
        Ceiling(window, dimension, limit)
        for name, window in WINDOWS.items()
        if name in limits
        for dimension, limit in limits[name].items()
    )
