"""What is particular to one framework, or needs a real provider's client."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import agents
import anyio
import openai
import pydantic_ai
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel as CannedModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.adapters.agents import scripted
from tests.adapters.agents.scripted import INPUT, OUTPUT, Script
from tests.adapters.agents.waking import wake
from wakeful import Budget, Every, Schedule, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.agents.langgraph import LangGraphAgent
from wakeful.adapters.agents.openai_agents import OpenAIAgent
from wakeful.adapters.agents.pydantic_ai import PydanticAgent

THREAD = {"configurable": {"thread_id": "ops"}}
one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def serve(agent):
    return open_scheduler(":memory:", agent, clock=VirtualClock(patience=30))


def graph_of(*nodes, checkpointer=None):
    return (
        StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile(checkpointer)
    )


@pytest.fixture
def provider():
    """A chat completions server that is rate-limited at first. Yields its URL."""
    statuses = iter([429])
    completion = {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-4o",
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hi"}}],
        "usage": {
            "prompt_tokens": 1000,
            "completion_tokens": 100,
            "total_tokens": 1100,
            "prompt_tokens_details": {"cached_tokens": 800},
        },
    }

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status := next(statuses, 200))
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(
                json.dumps(completion if status == 200 else {"error": {"message": "no"}}).encode()
            )

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.fixture(params=["pydantic-ai", "openai-agents"])
def over_http(request, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def make(url):
        client = openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0)
        if request.param == "pydantic-ai":
            model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=client))
            return PydanticAgent(pydantic_ai.Agent(model), state=tmp_path)
        model = agents.OpenAIChatCompletionsModel("gpt-4o", client)
        return OpenAIAgent(agents.Agent("test", model=model), state=tmp_path)

    return make


async def test_a_real_client_is_retried_when_told_and_cached_input_costs_less(over_http, provider):
    async with serve(over_http(provider)) as scheduler:
        assert (await wake(scheduler, "hello")).outcome == "skipped"
        await scheduler.clock.advance(7)
        [run] = await scheduler.runs()
        assert (run.reply, run.usd) == ("Hi", pytest.approx(0.0025))
        assert (await wake(scheduler, "again")).reply == "Hi"


@one_loop
async def test_a_provider_that_is_down_postpones_the_occurrence(over_http, anyio_backend):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with serve(over_http(f"http://127.0.0.1:{closed.getsockname()[1]}")) as scheduler:
            run = await wake(scheduler, "hello")
    assert run.outcome == "skipped" and "not available" in run.reason


async def test_a_system_prompt_outlasts_the_turn_that_carried_it(tmp_path):
    def respond(messages, info):
        prompts = [p.content for m in messages for p in m.parts if p.part_kind == "system-prompt"]
        return pydantic_ai.ModelResponse([pydantic_ai.TextPart(f"{prompts} {info.instructions}")])

    own = pydantic_ai.Agent(FunctionModel(respond), system_prompt="Be brief.", instructions="Be kind.")
    async with serve(PydanticAgent(own, state=tmp_path, history_turns=1)) as scheduler:
        assert [(await wake(scheduler, "hi")).reply for _ in range(4)] == ["['Be brief.'] Be kind."] * 4


async def test_structured_output_is_a_json_reply_even_at_the_ceiling(tmp_path):
    class Verdict(BaseModel):
        stuck: int

    own = pydantic_ai.Agent(CannedModel(custom_output_args={"stuck": 2}), output_type=Verdict)
    async with serve(PydanticAgent(own, state=tmp_path)) as scheduler:
        runs = [await wake(scheduler, "hi", run_budget=Budget(tokens=1)) for _ in range(2)]
    assert [(run.outcome, run.reply) for run in runs] == [("ok", '{"stuck":2}')] * 2


async def test_a_pydantic_delegate_is_charged_and_deps_reach_tools(tmp_path):
    delegate = pydantic_ai.Agent(scripted.pydantic_model(Script()))

    async def work(ctx: pydantic_ai.RunContext[str]) -> str:
        return (await delegate.run(ctx.deps, usage=ctx.usage)).output

    own = pydantic_ai.Agent(scripted.pydantic_model(Script()), tools=[work])
    agent = PydanticAgent(own, state=tmp_path, options=lambda session, wake: {"deps": session})
    async with serve(agent) as scheduler:
        run = await wake(scheduler, "work")
    assert (run.reply, run.tokens) == ("The tool said: Heard: ops", 3 * (INPUT + OUTPUT))
    assert run.usd == pytest.approx(3 * 0.0035)


async def test_an_openai_agent_used_as_a_tool_is_charged(tmp_path):
    delegate = agents.Agent("delegate", model=scripted.openai_model(Script()))
    tool = delegate.as_tool("schedule", "Delegates.")
    own = agents.Agent("test", model=scripted.openai_model(Script()), tools=[tool])
    async with serve(OpenAIAgent(own, state=tmp_path)) as scheduler:
        run = await wake(scheduler, 'schedule {"input": "hi"}')
    assert (run.reply, run.tokens) == ("The tool said: Heard: hi", 3 * (INPUT + OUTPUT))


@one_loop
@pytest.mark.parametrize("framework", ["pydantic-ai", "openai-agents"])
async def test_a_tool_that_needs_approval_fails_the_run_and_not_the_session(
    framework, tmp_path, anyio_backend
):
    script = Script()
    work = script.tools()[0]
    if framework == "pydantic-ai":
        tools, outputs = (
            [pydantic_ai.Tool(work, requires_approval=True)],
            [str, pydantic_ai.DeferredToolRequests],
        )
        own = pydantic_ai.Agent(scripted.pydantic_model(script), tools=tools, output_type=outputs)
        agent = PydanticAgent(own, state=tmp_path)
    else:
        tools = [agents.function_tool(work, needs_approval=True)]
        agent = OpenAIAgent(
            agents.Agent("test", model=scripted.openai_model(script), tools=tools), state=tmp_path
        )
    async with serve(agent) as scheduler:
        assert "needs approval" in (await wake(scheduler, "work")).reason
        assert (await wake(scheduler, "hello")).outcome == "ok"
    assert script.work_done == 0


async def test_a_thread_that_a_crash_left_open_is_closed_and_the_users_turns_are_kept():
    agent = scripted.langgraph_agent(Script(), InMemorySaver(), history_turns=1)
    left = [HumanMessage("mine"), AIMessage("", tool_calls=[{"name": "work", "args": {}, "id": "lost"}])]
    agent.graph.update_state(THREAD, {"messages": left}, as_node="model")
    async with serve(agent) as scheduler:
        assert [(await wake(scheduler, text)).outcome for text in ("one", "two", "three")] == ["ok"] * 3
        asked = [m.text.splitlines()[-1] for m in await agent.messages("ops") if m.type == "human"]
    assert asked == ["mine", "two", "three"]


@one_loop
async def test_a_wake_waits_while_its_thread_waits_for_a_person(anyio_backend):
    def confirm(state):
        return {"messages": [AIMessage(interrupt("Sure?"))]}

    graph = graph_of(confirm, checkpointer=InMemorySaver())
    await graph.ainvoke({"messages": [HumanMessage("deploy")]}, THREAD)
    async with serve(LangGraphAgent(graph)) as scheduler:
        assert "waiting for a person" in (await wake(scheduler, "hello")).reason
        for _ in range(2):  # a wake's own question does not hold up the next
            assert "stopped to ask a person" in (await wake(scheduler, "hello", session="other")).reason
    assert (await graph.aget_state(THREAD)).interrupts


async def test_an_outage_after_another_node_ran_is_not_retried(tmp_path):
    model = scripted.langchain_model(Script(errors=[ConnectionRefusedError()]))

    async def send_mail(state):
        return {}

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    async with serve(LangGraphAgent(graph_of(send_mail, think), state=tmp_path)) as scheduler:
        assert (await wake(scheduler, "hello")).outcome == "failed"


async def test_a_model_call_in_a_thread_is_paid_for_after_an_interrupt(tmp_path):
    called, answer = threading.Event(), threading.Event()

    class Slow(Script):
        def answer(self, history):
            called.set()
            answer.wait(30)
            return "late"

    async with open_scheduler(
        ":memory:", scripted.langgraph_agent(Slow(), in_thread=True, state=tmp_path)
    ) as scheduler:
        series = await scheduler.add(Schedule(Every("1d"), "hello"))
        await scheduler.run_now(series)
        await anyio.to_thread.run_sync(called.wait, 30)
        await scheduler.cancel(series)
        await anyio.sleep(0.1)
        answer.set()
        while await scheduler.running():
            await anyio.sleep(0.01)
        [run] = await scheduler.runs()
    assert (run.outcome, run.tokens) == ("cancelled", INPUT + OUTPUT)
