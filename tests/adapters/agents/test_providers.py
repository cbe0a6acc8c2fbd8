"""The three adapters agree with each other and with the providers, through the providers' own clients."""

import socket

import agents
import pydantic_ai
import pytest
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models.fallback import FallbackModel

from tests.adapters.agents.clients import MODELS, PAIRS, on
from tests.adapters.agents.mock_answers import Drop, Failure, Hang, Reply
from tests.adapters.agents.waking import time_out, wake
from wakeful import Budget, Every, Schedule, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.agents.langgraph import LangGraphAgent
from wakeful.adapters.agents.openai_agents import OpenAIAgent
from wakeful.adapters.agents.outages import rejects_history
from wakeful.adapters.agents.pricing import Price
from wakeful.adapters.agents.pydantic_ai import PydanticAgent

# A provider may retire the models that the mock serves.
pytestmark = pytest.mark.filterwarnings("ignore::pydantic_ai.exceptions.DeprecatedModelWarning")

both_loops = pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
each_adapter = on("/responses")
streaming = on("pydantic-ai", "langgraph")
BUSY = Failure(429, retry_after=20)
DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def worked():
    return []


@pytest.fixture
def work(worked):
    async def work() -> str:
        """Does some work."""
        worked.append(True)
        return "worked"

    return work


def serve(agent, **settings):
    return open_scheduler(":memory:", agent, clock=VirtualClock(patience=30), **settings)


async def play(scheduler, provider, *script, **options):
    """One run against these answers. Whatever its outcome, it must be booked at what they cost."""
    provider.script, provider.requests = list(script), []
    run = await wake(scheduler, "hello", target="spawn", **options)
    await scheduler.clock.advance("5m")
    [run] = await scheduler.runs(run.series_id)
    assert not provider.script and len(provider.requests) == len(script), run
    assert (run.usd, run.estimated) == (pytest.approx(provider.usd, rel=0.01), False), (run, script)
    return run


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


def lasting_failures(pair):
    empty = {
        "anthropic": [Failure(400, "Your credit balance is too low."), Failure(402, code="billing_error")],
        "gemini": [
            Failure(429, details=DAILY, retry_after=9),
            Failure(429, "It exceeded its monthly spending cap."),
        ],
    }
    codes = ("insufficient_quota", "credit_balance_exhausted", "project_spend_limit_exceeded")
    return [
        Failure(401),
        Failure(404, "No such model."),
        *empty.get(pair.api, [Failure(429, code=c) for c in codes]),
    ]


# Prices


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


def asking_another(pair, model):
    """A tool that runs an agent of its own, and passes nothing of the run on to it."""

    async def work() -> str:
        """Asks another agent."""
        if pair.framework == "pydantic-ai":
            return (await pydantic_ai.Agent(model).run("help")).output
        if pair.framework == "openai-agents":
            return (await agents.Runner.run(agents.Agent("other", model=model), "help")).final_output
        return (await model.ainvoke("help", {"callbacks": []})).text

    return work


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


@on("openai-agents/responses")
async def test_a_guardrails_call_does_not_keep_a_rejected_history_from_being_mended(pair, provider):
    async def check(context, agent, text):
        return agents.GuardrailFunctionOutput(await asking_another(pair, pair.model())(), False)

    guardrails = [agents.InputGuardrail(check, run_in_parallel=False)]
    own = agents.Agent("test", model=pair.model(), input_guardrails=guardrails)
    async with serve(OpenAIAgent(own, state=pair.state)) as scheduler:
        await wake(scheduler, "first")
        provider.script = ["Safe.", REJECTIONS["responses"][1], "Safe.", "Mended."]
        assert (await wake(scheduler, "second")).reply == "Mended."


@each_adapter
async def test_a_model_that_is_called_outside_a_turn_is_left_alone(pair, provider):
    pair.sdk_retries = 1
    model = pair.model()
    async with serve(pair.agent(model=model)) as scheduler:
        await play(scheduler, provider, "Done.")
        provider.script = [Failure(429, retry_after=0.01), "Mine."]
        assert await asking_another(pair, model)() == "Mine."
        assert [run.steps for run in await scheduler.runs()] == [1]


# Errors


async def test_an_outage_at_the_first_call_postpones_the_occurrence_for_free(pair, provider):
    async with serve(pair.agent()) as scheduler:
        for failure in (BUSY, Failure(500), Failure(502), Failure(503), Failure(529)):
            run = await play(scheduler, provider, failure, "Done.")
            assert (run.outcome, (run.started_at - run.due_at).seconds) == ("ok", failure.retry_after or 60)


async def test_a_provider_that_cannot_be_reached_postpones_the_occurrence(pair, provider):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        provider.url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        async with serve(pair.agent()) as scheduler:
            run = await wake(scheduler, "hello")
    assert run.outcome == "skipped" and "not available" in run.reason


@streaming
async def test_an_overload_or_a_rate_limit_inside_a_stream_is_waited_out(pair, provider, work):
    pair.stream, overload, limit = True, Failure(503, in_stream=True), Failure(429, in_stream=True)
    async with serve(pair.agent(work)) as scheduler:
        run = await play(scheduler, provider, overload, Reply(call="work"), overload, limit, "Done.")
    assert run.reply == "Done."


async def test_a_wrong_key_or_an_empty_account_fails_at_once_and_for_free(pair, provider, work):
    async with serve(pair.agent(work)) as scheduler:
        for failure in lasting_failures(pair):
            assert (await play(scheduler, provider, failure, run_budget=Budget(usd=1))).outcome == "failed"
        assert (await play(scheduler, provider, Reply(call="work"), failure)).outcome == "failed"


async def test_a_call_that_may_have_been_billed_is_estimated_and_not_repeated(pair, provider):
    pair.sdk_retries = 0 if (pair.framework, pair.api) == ("pydantic-ai", "gemini") else 2  # as by default
    async with serve(pair.agent()) as scheduler:
        for answer in (Failure(504), Drop()):
            provider.script, provider.requests = [answer], []
            run = await wake(scheduler, "hello", target="spawn")
            await scheduler.clock.advance("5m")
            assert (run.outcome, run.estimated, len(provider.requests)) == ("failed", True, 1), run
            assert run.usd == pytest.approx(Reply(input=0, output=1000).usd(MODELS[pair.client]), rel=0.1)


REJECTIONS = {
    "responses": [
        Failure(400, "Your input exceeds the context window of this model.", "context_length_exceeded"),
        Failure(404, "Item with id 'rs_0a1b2c' not found."),
        Failure(400, "No tool output found for function call call_1."),
    ],
    "chat": [
        Failure(400, "This model's maximum context length is 32768 tokens."),
        Failure(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000."),
        Failure(400, "An assistant message with 'tool_calls' must be followed by each 'tool_call_id'."),
    ],
    "anthropic": [
        Failure(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Failure(413, "Request exceeds the maximum size", "request_too_large"),
        Failure(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
    ],
    "gemini": [
        Failure(
            400, "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576)."
        ),
        Failure(400, "Function call is missing a thought_signature in functionCall parts."),
    ],
}


async def test_a_rejected_history_is_told_from_other_errors(pair, provider):
    ask, rejections = asking_another(pair, pair.model()), REJECTIONS[pair.api]
    for failure in [*rejections, *lasting_failures(pair), Failure(400, "Unknown parameter: 'heat'."), BUSY]:
        provider.respond = lambda request, failure=failure: failure
        with pytest.raises(Exception, match=str(failure.status)) as raised:
            await ask()
        assert rejects_history(raised.value) == (failure in rejections), failure


# Unfinished answers


async def test_a_refusal_and_an_answer_cut_off_before_any_text_fail_and_are_booked(pair, provider):
    async with serve(pair.agent()) as scheduler:
        refused = await play(scheduler, provider, Reply("I will not.", stop="refusal"))
        cut_off = await play(scheduler, provider, Reply("", stop="length"))
    assert (refused.outcome, cut_off.outcome) == ("failed", "failed")
    assert refused.reason.startswith("the model refused to answer")
    assert cut_off.reason.startswith("the model reached its limit of output tokens")


@on("pydantic-ai/anthropic", "langgraph/anthropic")
async def test_a_paused_turn_is_continued(pair, provider):
    paused = Reply("Looking. ", stop="pause", searches=2)
    async with serve(pair.agent()) as scheduler:
        run = await play(scheduler, provider, paused, paused, Reply("Found it.", searches=1))
    assert run.outcome == "ok" and run.reply.endswith("Found it.")
    assert [role for role, _ in provider.requests[-1].said] == ["user", "assistant", "assistant"]


# Rate limits in mid-run


@both_loops
async def test_a_rate_limit_in_mid_run_repeats_only_the_model_call(
    pair, provider, work, worked, anyio_backend
):
    async with serve(pair.agent(work)) as scheduler:
        run = await play(scheduler, provider, Reply(call="work"), BUSY, Failure(503), "Done.")
    assert (run.outcome, run.steps, len(worked)) == ("ok", 2, 1)
    assert 22 <= (run.ended_at - run.started_at).total_seconds() < 23


@each_adapter
async def test_a_wait_that_would_pass_the_timeout_fails_the_run_at_once(pair, provider, work):
    async with serve(pair.agent(work)) as scheduler:
        run = await play(scheduler, provider, Reply(call="work"), BUSY, BUSY, timeout="30s")
    assert run.outcome == "failed" and "429" in run.reason


@each_adapter
@both_loops
async def test_a_run_that_waits_for_its_provider_can_be_cancelled(pair, provider, work, anyio_backend):
    provider.script = [Reply(call="work"), BUSY]
    async with serve(pair.agent(work)) as scheduler:
        run = await wake(scheduler, "hello")
        await scheduler.cancel(run.series_id)
        await scheduler.clock.advance("1m")
        [run] = await scheduler.runs()
    assert (run.outcome, run.usd, len(provider.requests)) == ("cancelled", pytest.approx(provider.usd), 2)


@pytest.mark.parametrize("pair", [PAIRS[2], PAIRS[4], PAIRS[11]], indirect=True)
async def test_40_runs_against_10_requests_in_2_seconds_finish_with_80_paid_calls(
    pair, provider, work, worked
):
    async with serve(pair.agent(work)) as scheduler:
        clock, served = scheduler.clock, []

        def respond(request):
            if sum(clock.monotonic() - at < 2_000_000 for at in served) >= 10:
                return Failure(429, retry_after=2)
            served.append(clock.monotonic())
            return Reply(call="work" if request.said[-1][0] == "user" else None)

        provider.respond = respond
        for _ in range(40):
            await scheduler.add(Schedule(Every("1h"), "hello", target="spawn", max_iterations=1))
        await clock.advance("65m")
        runs = await scheduler.runs()
    assert [run.outcome for run in runs] == ["ok"] * 40
    assert (len(provider.paid), len(worked)) == (80, 40)
    assert sum(run.usd for run in runs) == pytest.approx(provider.usd, rel=0.01)


@on("langgraph/chat")
@both_loops
async def test_a_node_in_a_thread_waits_without_being_run_again(pair, provider, worked, anyio_backend):
    model = pair.model()

    def draft_and_polish(state):
        draft = model.invoke("draft")
        worked.append(draft)
        return {"messages": [model.invoke("polish")]}

    graph = StateGraph(MessagesState).add_node(draft_and_polish).add_edge(START, "draft_and_polish").compile()
    async with serve(LangGraphAgent(graph, state=pair.state)) as scheduler:
        run = await play(scheduler, provider, "Draft.", BUSY, "Done.")
    assert (run.reply, len(worked)) == ("Done.", 1)


@on("pydantic-ai/chat", "langgraph/chat")
async def test_the_agents_own_fallback_comes_before_any_wait(pair, provider, work):
    first, second = pair.model(), pair.model("gpt-4o-mini")
    if pair.framework == "langgraph":
        agent = pair.agent(work, model=first.with_fallbacks([second]))
    else:
        own = pydantic_ai.Agent(first, tools=[work], capabilities=[ModelFallback(second)])
        agent = PydanticAgent(own, state=pair.state)
    async with serve(agent) as scheduler:
        run = await play(scheduler, provider, Reply(call="work"), BUSY, "Done.")
    assert (run.ended_at, provider.requests[-1].model) == (run.started_at, "gpt-4o-mini")


@each_adapter
async def test_a_call_whose_hosted_tools_may_have_acted_is_not_repeated(pair, provider):
    server = {"type": "mcp", "server_label": "mail", "server_url": provider.url, "require_approval": "never"}
    if pair.framework == "pydantic-ai":
        tool = pydantic_ai.capabilities.NativeTool(pydantic_ai.MCPServerTool(id="mail", url=provider.url))
        agent = pair.agent(options={"capabilities": [tool]})
    elif pair.framework == "openai-agents":
        own = agents.Agent("test", model=pair.model(), tools=[agents.HostedMCPTool(server)])
        agent = OpenAIAgent(own, state=pair.state)
    else:
        agent = pair.agent(model=pair.model().bind_tools([server]))
    async with serve(agent) as scheduler:
        assert (await play(scheduler, provider, BUSY, "Done.")).outcome == "ok"
        provider.script = [Failure(500)]
        assert (await wake(scheduler, "hello")).outcome == "failed"
