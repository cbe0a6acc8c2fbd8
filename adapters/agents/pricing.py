"""What a model call costs in dollars."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal

from attrs import asdict, evolve, field, frozen

from ...actors.host import log
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import nanos

# What a cache write costs in tokens of plain input, at providers that charge for one.
WRITE_FACTOR = 1.25
WRITE_1H_FACTOR = 2
SEARCH_PRICE = 0.01  # dollars, at OpenAI and Anthropic alike

_BEDROCK_PREFIX = re.compile(r"^(?:[a-z-]+\.)+(?=[a-z])")  # a region and a maker: us.anthropic.
_SNAPSHOT_SUFFIX = re.compile(r"(?:[-@](?:\d{4}-\d\d-\d\d|\d{8}|00\d|latest))?(?:-v\d+:\d+)?$")


@frozen
class Price:
    """Dollars for a million tokens at the standard tier, and in `search` for one hosted search.

    Unless they are given, `cached` input costs `input`, a `cache_write` 1.25 times that, and a `cache_write_1h` twice.
    """

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = field(default=None, kw_only=True)
    cache_write_1h: float | None = field(default=None, kw_only=True)
    search: float | None = field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        for name, dollars in asdict(self).items():
            if dollars is not None or name in ("input", "output"):
                nanos(dollars, name)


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
    cache_write_1h: int = field(default=0, kw_only=True)  # the part of `cache_write` that is kept for an hour
    web_searches: int = field(default=0, kw_only=True)
    file_searches: int = field(default=0, kw_only=True)
    tier: str | None = field(default=None, kw_only=True)  # such as "priority", "flex" or "fast"
    provider: str | None = field(default=None, kw_only=True)
    asked: str | None = field(default=None, kw_only=True)  # the alias or deployment that the request named

    @property
    def tokens(self) -> int | None:
        """None if the provider did not count, since no call uses none."""
        return self.input + self.output or None

    @property
    def names(self) -> list[str]:
        return [name.lower() for name in (self.model, self.asked) if name]


class Pricing:
    """The host's price comes first, then the framework's, then the table that comes with genai-prices."""

    def __init__(self, prices: Prices | None = None) -> None:
        given = prices.values() if isinstance(prices, Mapping) else [] if prices is None else [prices]
        if not all(isinstance(price, Price) for price in given):
            raise InvalidInput(
                "prices",
                f"{shown(prices)} is not a price. Use Price(3, 15), or a dict of them by model name.",
            )
        by_name = prices if isinstance(prices, Mapping) else {}
        self._by_name = {str(name).lower(): price for name, price in by_name.items()}
        self._for_all = prices if isinstance(prices, Price) else None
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
        price = self._hosts_price(usage)
        if price is not None and not (price.input or price.output or price.search):
            return 0.0
        if price is not None and usage.tokens:
            return _tokens_at(price, usage) * _tier_factor(usage) + _searches_at(price, usage)
        if usage.usd is not None and (usage.usd or usage.tokens):
            return float(usage.usd)
        return _listed(usage) if usage.tokens else None

    def _hosts_price(self, usage: Usage) -> Price | None:
        """The price of `gpt-4o` is also that of `azure/gpt-4o` and `gpt-4o-2024-08-06`, but not of `gpt-4o-mini`."""
        whole = usage.names
        bare = [_BEDROCK_PREFIX.sub("", name.rpartition("/")[2]) for name in whole]
        undated = [_SNAPSHOT_SUFFIX.sub("", name) for name in whole + bare]
        known = (self._by_name[name] for name in whole + bare + undated if name in self._by_name)
        return next(known, self._for_all)


def _tokens_at(price: Price, usage: Usage) -> float:
    def rate(given: float | None, factor: float) -> float:
        return float(price.input) * factor if given is None else float(given)

    cached = min(usage.cache_read, usage.input)
    written = min(usage.cache_write, usage.input - cached)
    written_1h = min(usage.cache_write_1h, written)
    return (
        (usage.input - cached - written) * float(price.input)
        + cached * rate(price.cached, 1)
        + (written - written_1h) * rate(price.cache_write, WRITE_FACTOR)
        + written_1h * rate(price.cache_write_1h, WRITE_1H_FACTOR)
        + usage.output * float(price.output)
    ) / 1_000_000


def _tier_factor(usage: Usage) -> float:
    """How many times the standard price this call's tier is listed at."""
    tokens = evolve(usage, web_searches=0, file_searches=0)
    standard = usage.tier and _listed(evolve(tokens, tier=None))
    return (_listed(tokens) or standard) / standard if standard else 1


def _searches_at(price: Price, usage: Usage) -> float:
    if not (count := usage.web_searches + usage.file_searches):
        return 0
    if price.search is not None:
        return count * float(price.search)
    searches = evolve(usage, input=0, output=0, cache_read=0, cache_write=0, cache_write_1h=0)
    return _listed(searches) or count * SEARCH_PRICE


def _listed(usage: Usage) -> float | None:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=usage.cache_write_1h,
        web_searches=usage.web_searches,
        storage_searches=usage.file_searches,
    )
    tier = (
        {"service_tier": usage.tier, "speed": usage.tier} if usage.tier else None
    )  # OpenAI's and Anthropic's
    for provider, name in _table_keys(usage):
        with suppress(LookupError, ValueError):
            price = genai_prices.calc_price(counts, name, provider_id=provider, price_context=tier)
            return float(price.total_price) or None
    return None


def _table_keys(usage: Usage) -> Iterator[tuple[str | None, str]]:
    """Each provider and model that a call may be listed under, the likeliest first. None is the model's maker."""
    for whole in usage.names:
        route, _, name = whole.rpartition("/")  # routers put the provider first
        if _BEDROCK_PREFIX.match(name):
            yield "aws", name
        if usage.provider:
            yield usage.provider, whole
        if route:
            yield route.rpartition("/")[2], name
        yield None, _BEDROCK_PREFIX.sub("", name)
