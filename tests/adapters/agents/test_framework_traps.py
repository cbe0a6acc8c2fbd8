"""What is particular to one framework, or needs a real provider's client."""

import threading

import agents
import anyio
import pydantic_ai
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as CannedModel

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
    assert asked == ["mine", "three"]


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


async def test_an_outage_after_another_node_ran_does_not_run_that_node_again(tmp_path):
    model = scripted.langchain_model(Script(errors=[ConnectionRefusedError()]))

    sent = []

    async def send_mail(state):
        sent.append(state)
        return {}

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    async with serve(LangGraphAgent(graph_of(send_mail, think), state=tmp_path)) as scheduler:
        await wake(scheduler, "hello")
        await scheduler.clock.advance("2m")
        [run] = await scheduler.runs()
    assert (run.outcome, len(sent)) == ("ok", 1)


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
