"""Tokens to dollars."""

from collections.abc import Mapping
from decimal import Decimal

from attrs import frozen

from ...actors.host import log
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import nanos


@frozen
class Price:
    """Dollars for a million tokens. Input read from a cache costs `cached`, or else `input`."""

    input: float
    output: float
    cached: float | None = None

    def __attrs_post_init__(self) -> None:
        nanos(self.input, "input")
        nanos(self.output, "output")
        nanos(self.cached or 0, "cached")


Prices = Price | Mapping[str, Price]


@frozen
class Usage:
    """What one model call used. `input` includes the tokens read from a cache and written to it."""

    model: str | None
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    usd: Decimal | float | None = None  # if the provider or the framework has priced it

    @property
    def tokens(self) -> int | None:
        """None if the provider did not count, since no call uses none."""
        return self.input + self.output or None


class Pricing:
    """The host's price comes first, then the framework's, then the table that comes with genai-prices."""

    def __init__(self, prices: Prices | None = None) -> None:
        given = prices.values() if isinstance(prices, Mapping) else [] if prices is None else [prices]
        if not all(isinstance(price, Price) for price in given):
            raise InvalidInput(
                "prices",
                f"{shown(prices)} is not a price. Use Price(3, 15), or a dict of them by model name.",
            )
        self._prices = prices or {}
        self._unpriced: set[str | None] = set()

    def usd(self, usage: Usage) -> float | None:
        """None when the cost is unknown."""
        cost = self._cost(usage)
        if cost is None and usage.model not in self._unpriced:
            self._unpriced.add(usage.model)
            log.warning(
                "A call to model %r has no known cost, so %s",
                usage.model,
                "its tokens are priced at a fallback rate. "
                "Give the agent prices=Price(input, output), in dollars for a million tokens."
                if usage.tokens
                else "dollar ceilings cannot stop it. Have the provider report its usage.",
            )
        return cost

    def _cost(self, usage: Usage) -> float | None:
        price = self._prices if isinstance(self._prices, Price) else self._prices.get(usage.model or "")
        if price is not None and (usage.tokens or not (price.input or price.output)):
            cached = min(usage.cache_read, usage.input) if price.cached is not None else 0
            cost = (usage.input - cached) * float(price.input) + cached * float(price.cached or 0)
            return (cost + usage.output * float(price.output)) / 1_000_000
        if usage.usd is not None and (usage.usd or usage.tokens):
            return float(usage.usd)
        return _listed(usage.model, usage) if usage.model and usage.tokens else None


def _listed(model: str, usage: Usage) -> float | None:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    name = model.rpartition("/")[2]  # routers put the provider first
    try:
        return float(genai_prices.calc_price(counts, name).total_price) or None
    except (LookupError, ValueError):
        return None
