"""The adapters meet errors and unfinished answers alike, through the providers' own clients."""

import socket

import agents
import pydantic_ai
import pytest
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai.capabilities import ModelFallback

from tests.adapters.agents.clients import MODELS, PAIRS, on
from tests.adapters.agents.mock_answers import Drop, Failure, Reply
from tests.adapters.agents.provider_runs import (
    BUSY,
    asking_another,
    each_adapter,
    play,
    retired_models_too,
    serve,
    streaming,
)
from tests.adapters.agents.waking import wake
from wakeful import Budget, Every, Schedule
from wakeful.adapters.agents.langgraph import LangGraphAgent
from wakeful.adapters.agents.openai_agents import OpenAIAgent
from wakeful.adapters.agents.outages import rejects_history
from wakeful.adapters.agents.pydantic_ai import PydanticAgent

pytestmark = retired_models_too
both_loops = pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]


@pytest.fixture
def anyio_backend():
    return "asyncio"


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
