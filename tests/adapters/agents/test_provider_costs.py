"""Each adapter books what its provider would bill, through the providers' own clients."""

import agents
import pydantic_ai
import pytest
from pydantic_ai.models.fallback import FallbackModel

from tests.adapters.agents.clients import MODELS, on
from tests.adapters.agents.mock_answers import Failure, Hang, Reply
from tests.adapters.agents.provider_runs import (
    BUSY,
    asking_another,
    each_adapter,
    play,
    retired_models_too,
    serve,
    streaming,
)
from tests.adapters.agents.waking import time_out, wake
from wakeful import Budget
from wakeful.adapters.agents.openai_agents import OpenAIAgent
from wakeful.adapters.agents.pricing import Price

pytestmark = retired_models_too


@pytest.fixture
def anyio_backend():
    return "asyncio"


def dear_replies(pair):
    """A reply for each thing that this API charges extra or less for."""
    tiers = [Reply(tier="priority", cache_read=4000)] if "gpt" in MODELS[pair.client] else []
    writes = [Reply(cache_write=9000), Reply(cache_write=3000, cache_write_1h=9000)]
    return [
        Reply(cache_read=9000),
        *tiers,
        *(writes if pair.api == "anthropic" else []),
        *([] if pair.api == "chat" else [Reply(searches=3)]),
    ]


async def test_caches_tiers_and_searches_are_booked_at_list_prices(pair, provider, work):
    async with serve(pair.agent(work)) as scheduler:
        for reply in dear_replies(pair):
            run = await play(scheduler, provider, Reply(call="work", thinking=True), reply)
            assert (run.outcome, run.reply, run.steps) == ("ok", "Done.", 2)


@streaming
async def test_streamed_calls_are_booked_alike(pair, provider, work):
    pair.stream = True
    async with serve(pair.agent(work)) as scheduler:
        for reply in dear_replies(pair):
            assert (await play(scheduler, provider, Reply(call="work"), reply)).reply == "Done."


async def test_the_hosts_price_covers_snapshots_caches_tiers_and_searches(pair, provider):
    listed = {
        "gpt-4o": Price(2.5, 10, cached=1.25),
        "claude-sonnet-4-6": Price(3, 15, cached=0.3),
        "gemini-3.5-flash-lite": Price(0.3, 2.5, cached=0.03),
    }
    doubled = {name: Price(2 * p.input, 2 * p.output, 2 * p.cached) for name, p in listed.items()}
    async with serve(pair.agent(prices=doubled)) as scheduler:
        for reply in dear_replies(pair):
            provider.script, provider.requests = [reply], []
            run = await wake(scheduler, "hello", target="spawn")
            tokens = Reply().usd(MODELS[pair.client]) if reply.searches else provider.usd
            assert run.usd == pytest.approx(provider.usd + tokens), reply


@each_adapter
async def test_the_hosts_price_does_not_reach_a_model_with_a_longer_name(pair, provider):
    async with serve(pair.agent(model="gpt-4o-mini", prices={"gpt-4o": Price(99, 99)})) as scheduler:
        assert (await play(scheduler, provider, "Done.")).outcome == "ok"


@on("/responses", "/chat")
async def test_a_deployment_is_priced_as_the_model_that_answers(pair, provider):
    async with serve(pair.agent(model="team-prod")) as scheduler:
        assert (await play(scheduler, provider, Reply(model="gpt-4o"))).outcome == "ok"


@each_adapter
async def test_a_dollar_ceiling_stops_a_model_with_no_known_price(pair, provider, work, caplog):
    provider.respond = lambda request: Reply(call="work")
    async with serve(pair.agent(work, model="home-made")) as scheduler:
        run = await wake(scheduler, "hello", run_budget=Budget(usd=0.01))
    assert (run.outcome, run.usd, run.estimated, len(provider.paid)) == ("over_budget", 0.011, True, 2)
    assert caplog.text.count("'home-made' has no known cost") == 1


@each_adapter
async def test_an_answer_without_counts_is_estimated(pair, provider):
    provider.script = [Reply(input=0, output=0)]
    async with serve(pair.agent()) as scheduler:
        run = await wake(scheduler, "hello")
    assert (run.outcome, run.estimated, run.usd) == ("ok", True, pytest.approx(0.01, rel=0.1))


async def test_a_call_that_is_cancelled_in_flight_is_estimated(pair, provider, work):
    provider.script = [Reply(call="work"), Hang()]
    async with serve(pair.agent(work)) as scheduler:
        run = await time_out(scheduler, "word " * 8000, once=lambda: len(provider.requests) == 2)
    likely = Reply(input=10_000, output=1000).usd(MODELS[pair.client])
    assert (run.outcome, run.estimated) == ("timed_out", True)
    assert run.usd == pytest.approx(provider.usd + likely, rel=0.05)


async def test_an_agent_in_a_tool_is_booked_at_its_own_price_and_waits_out_a_rate_limit(pair, provider):
    async with serve(pair.agent(asking_another(pair, pair.model()), model=pair.model())) as scheduler:
        run = await play(scheduler, provider, Reply(call="work"), BUSY, Reply(model="gpt-4o-mini"), "Done.")
    assert (run.outcome, run.steps) == ("ok", 3)


@on("pydantic-ai/responses")
async def test_a_delegate_that_shares_its_callers_usage_is_booked_once(pair, provider):
    async def work(ctx: pydantic_ai.RunContext[str]) -> str:
        return (await pydantic_ai.Agent(pair.model("gpt-4o-mini")).run(ctx.deps, usage=ctx.usage)).output

    async with serve(pair.agent(work, options=lambda session, wake: {"deps": wake.text})) as scheduler:
        assert (await play(scheduler, provider, Reply(call="work"), "Helped.", "Done.")).steps == 3
    assert provider.requests[1].said == [("user", "hello")]


@on("pydantic-ai/responses")
async def test_an_answer_that_a_fallback_model_rejects_is_booked(pair, provider):
    def is_poor(response: pydantic_ai.ModelResponse) -> bool:
        return response.text == "Poor."

    model = FallbackModel(pair.model("gpt-4o-mini"), pair.model(), fallback_on=is_poor)
    async with serve(pair.agent(model=model)) as scheduler:
        assert (await play(scheduler, provider, "Poor.", "Done.")).reply == "Done."


@on("openai-agents/responses", "openai-agents/chat")
@pytest.mark.parametrize("on_stream", [None, lambda event: None])
async def test_guardrails_and_agents_used_as_tools_are_booked(pair, provider, on_stream):
    small = agents.Agent("small", model=pair.model("gpt-4o-mini"))

    async def check(context, agent, text):
        return agents.GuardrailFunctionOutput(await agents.Runner.run(small, "Is it safe?"), False)

    own = agents.Agent(
        "test",
        model=pair.model(),
        tools=[small.as_tool("ask", "Asks.", on_stream=on_stream)],
        input_guardrails=[agents.InputGuardrail(check, run_in_parallel=False)],
        output_guardrails=[agents.OutputGuardrail(check)],
    )
    async with serve(OpenAIAgent(own, state=pair.state)) as scheduler:
        ask = Reply(call="ask", arguments={"input": "help"})
        run = await play(scheduler, provider, "Safe.", BUSY, ask, "Helped.", "Done.", "Safe.")
    assert (run.reply, run.steps) == ("Done.", 5)


@each_adapter
async def test_a_model_that_is_called_outside_a_turn_is_left_alone(pair, provider):
    pair.sdk_retries = 1
    model = pair.model()
    async with serve(pair.agent(model=model)) as scheduler:
        await play(scheduler, provider, "Done.")
        provider.script = [Failure(429, retry_after=0.01), "Mine."]
        assert await asking_another(pair, model)() == "Mine."
        assert [run.steps for run in await scheduler.runs()] == [1]
