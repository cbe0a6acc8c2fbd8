import pytest

from wakeful import InvalidInput
from wakeful.adapters.agents.pricing import Price, Pricing, Usage


@pytest.mark.parametrize(
    ("prices", "usage", "usd"),
    [
        (None, Usage("gpt-4o", 1000, 100), 0.0035),
        (None, Usage("litellm/openai/gpt-4o", 1000, 100), 0.0035),
        (None, Usage("gpt-4o", 1000, 100, usd=0.5), 0.5),
        (Price(2, 10, cached=1), Usage("gpt-4o", 1000, 100, cache_read=500, usd=0.5), 0.0025),
        ({"other": Price(9, 9)}, Usage("gpt-4o", 1000, 100), 0.0035),
        (Price(0, 0), Usage("local"), 0),
    ],
)
def test_the_hosts_price_comes_before_the_frameworks_and_the_tables(prices, usage, usd):
    assert Pricing(prices).usd(usage) == pytest.approx(usd)


@pytest.mark.parametrize("usage", [Usage("home-made", 9, 9), Usage(None, 9, 9), Usage("gpt-4o", usd=0)])
def test_an_unknown_model_or_count_has_no_price(usage):
    assert Pricing().usd(usage) is None


def test_a_negative_price_is_refused():
    with pytest.raises(InvalidInput, match="output"):
        Price(1, -1)
