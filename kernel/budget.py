"""Amounts of money, tokens, steps and runs. Money is whole nanodollars inside, so sums are exact."""

from collections.abc import Sequence
from decimal import Decimal

from attrs import field, frozen

from .errors import InvalidInput, shown

NANOS = 1_000_000_000
DIMENSIONS = ("usd", "tokens", "steps", "runs")
USD, TOKENS, STEPS, RUNS = range(4)

Limits = Sequence[int | None]  # one for each dimension

_MOST_USD = 100_000_000
_MOST_COUNT = 10**15


def nanos(usd: object, name: str = "usd") -> int:
    if isinstance(usd, Decimal) and usd.is_finite():
        usd = float(usd)
    if isinstance(usd, bool) or not isinstance(usd, int | float) or not 0 <= usd <= _MOST_USD:
        raise InvalidInput(name, f"{shown(usd)} is not an amount. Use dollars from 0 to {_MOST_USD:,}.")
    return round(usd * NANOS) or int(usd > 0)


def whole(value: object, name: str, *, least: int = 0, most: int = _MOST_COUNT) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InvalidInput(
            name, f"{shown(value)} is not allowed. Use a whole number from {least} to {most:,}."
        )
    return value


def dollars_text(usd: float) -> str:
    """Cents, or more digits where cents would hide something."""
    text = f"{usd:,.2f}"
    if usd < 1 and abs(usd - round(usd, 2)) > 1e-10:
        text = f"{usd:.{4 if usd >= 0.0001 else 9}f}".rstrip("0")
        text += "0" * (2 - len(text.partition(".")[2]))
    return f"${text}"


def amount_text(dimension: int, amount: int) -> str:
    if dimension == USD:
        return dollars_text(amount / NANOS)
    return f"{amount:,} {DIMENSIONS[dimension].removesuffix('s' if amount == 1 else '')}"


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
        parts = [amount_text(i, limit) for i, limit in enumerate(limits_of(self)) if limit is not None]
        return ", ".join(parts) or "no limit"


def limits_of(budget: Budget) -> list[int | None]:
    return [None if budget.usd is None else nanos(budget.usd), budget.tokens, budget.steps, budget.runs]


def budget_of(limits: Limits) -> Budget:
    usd, tokens, steps, runs = limits
    return Budget(usd=None if usd is None else usd / NANOS, tokens=tokens, steps=steps, runs=runs)
