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


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        (Usage("us.anthropic.claude-haiku-4-5-20251001-v1:0", 100_000), 0.11),  # a region costs a tenth more
        (Usage("bedrock/global.anthropic.claude-sonnet-4-6", 100_000), 0.3),
        (Usage("us.amazon.nova-pro-v1:0", 100_000, provider="amazon_bedrock"), 0.08),
        (Usage("vertex_ai/claude-haiku-4-5@20251001", 100_000), 0.1),
        (Usage("azure/gpt-35-turbo", 100_000), 0.05),
        (Usage("team-prod", 100_000, asked="gpt-4o", provider="azure"), 0.25),
        (Usage("llama-3.3-70b-versatile", 100_000, provider="groq"), 0.059),
        (Usage("gpt-5", 100_000, tier="flex"), 0.0625),
        (Usage("gpt-4o", 100_000, file_searches=4), 0.26),
    ],
)
def test_the_table_knows_each_clouds_names(usage, usd):
    assert Pricing().usd(usage) == pytest.approx(usd)


@pytest.mark.parametrize(
    ("priced", "model", "applies"),
    [
        ("gpt-4o", "azure/GPT-4o-2024-08-06", True),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", False),
        ("gpt-4", "gpt-4.1", False),
        ("claude-haiku-4-5", "eu.anthropic.claude-haiku-4-5-20251001-v1:0", True),
        ("claude-haiku-4-5", "claude-haiku-4-5@20251001", True),
        ("claude-sonnet-4", "claude-sonnet-4-6", False),
        ("gemini-2.0-flash", "models/gemini-2.0-flash-001", True),
    ],
)
def test_the_hosts_price_applies_to_other_names_of_the_same_model(priced, model, applies):
    assert (Pricing({priced: Price(777, 0)}).usd(Usage(model, 1_000_000)) == 777) == applies


def test_a_price_may_name_what_cache_writes_and_searches_cost():
    price = Price(1, 0, cache_write=3, cache_write_1h=5, search=0.5)
    usage = Usage("ours", 7_000_000, cache_write=6_000_000, cache_write_1h=4_000_000, web_searches=2)
    assert Pricing(price).usd(usage) == pytest.approx(1 + 2 * 3 + 4 * 5 + 1)


def test_a_negative_price_is_refused():
    with pytest.raises(InvalidInput, match="output"):
        Price(1, -1)
