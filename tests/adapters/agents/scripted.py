"""One scripted model, put behind each framework's offline model."""

import asyncio
import itertools
import json

import agents
import agents.testing
import pydantic_ai
from attrs import Factory, define
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool as langchain_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.models.function import FunctionModel

from wakeful.adapters.agents.langgraph import LangGraphAgent
from wakeful.adapters.agents.openai_agents import OpenAIAgent
from wakeful.adapters.agents.pydantic_ai import PydanticAgent

INPUT, OUTPUT = 1000, 100  # tokens in every call


@define
class Script:
    """Obeys the last line of the prompt. A history is a list of (role, text, call id)."""

    model: str = "gpt-4o"
    seen: list = Factory(list)
    errors: list = Factory(list)  # raised by the next calls; None lets one pass
    work_done: int = 0
    hanging: int = 0
    hangs_ended: int = 0
    ids: itertools.count = Factory(itertools.count)

    def answer(self, history):
        """Text, or (tool, arguments, call id)."""
        assert_well_formed(history)
        self.seen.append(history)
        if self.errors and (error := self.errors.pop(0)):
            raise error
        order = next(text for role, text, _ in reversed(history) if role == "user").splitlines()[-1]
        verb, _, rest = order.partition(" ")
        if verb != "loop" and history[-1][0] == "result":
            return f"The tool said: {history[-1][1]}"
        if verb in ("loop", "work", "hang", "schedule"):
            arguments = json.loads(rest) if verb == "schedule" else {}
            return "work" if verb == "loop" else verb, arguments, f"call{next(self.ids)}"
        return f"Heard: {order}"

    def tools(self):
        async def work() -> str:
            """Does some work."""
            self.work_done += 1
            return "worked"

        async def hang() -> str:
            """Never returns."""
            self.hanging += 1
            try:
                await asyncio.Event().wait()
            finally:
                self.hangs_ended += 1

        return [work, hang]


def assert_well_formed(history):
    """What providers insist on: roles alternate, and each call has its result."""
    follows = {None: "user", "user": "assistant call", "assistant": "user", "call": "result"}
    follows["result"] = "assistant call"
    last, last_id = None, None
    for role, _, call_id in history:
        assert role in follows[last].split(), history
        assert role != "result" or call_id == last_id, history
        last, last_id = role, call_id
    assert last in ("user", "result"), history


def pydantic_model(script):
    roles = {"user-prompt": "user", "text": "assistant", "tool-call": "call", "tool-return": "result"}

    async def respond(messages, info):
        parts = [part for message in messages for part in message.parts if part.part_kind != "system-prompt"]
        said = script.answer(
            [(roles[p.part_kind], getattr(p, "content", ""), getattr(p, "tool_call_id", None)) for p in parts]
        )
        part = pydantic_ai.TextPart(said) if isinstance(said, str) else pydantic_ai.ToolCallPart(*said)
        usage = pydantic_ai.RequestUsage(input_tokens=INPUT, output_tokens=OUTPUT)
        return pydantic_ai.ModelResponse([part], usage=usage)

    return FunctionModel(respond, model_name=script.model)


def pydantic_agent(script, **settings):
    return PydanticAgent(pydantic_ai.Agent(pydantic_model(script), tools=script.tools()), **settings)


def openai_model(script):
    def neutral(item):
        if "call_id" in item:
            return "result" if "output" in item else "call", item.get("output", ""), item["call_id"]
        content = item["content"]
        return item["role"], content if isinstance(content, str) else content[0]["text"], None

    def respond(call):
        model.enqueue(agents.testing.ModelStep.respond(respond))
        said = script.answer([neutral(item) for item in call.input])
        if isinstance(said, str):
            item = agents.testing.assistant_message(said, item_id=f"message{next(script.ids)}")
        else:
            item = agents.testing.function_call(said[0], said[1], call_id=said[2])
        usage = agents.Usage(
            requests=1, input_tokens=INPUT, output_tokens=OUTPUT, total_tokens=INPUT + OUTPUT
        )
        return agents.testing.ModelStep([item], usage)

    model = agents.testing.ScriptedModel([agents.testing.ModelStep.respond(respond)])
    model.model = script.model
    return model


def openai_agent(script, **settings):
    tools = [agents.function_tool(tool) for tool in script.tools()]
    return OpenAIAgent(agents.Agent("test", model=openai_model(script), tools=tools), **settings)


def langchain_model(script):
    def neutral(message):
        if calls := getattr(message, "tool_calls", None):
            return "call", "", calls[0]["id"]
        role = {"human": "user", "ai": "assistant", "tool": "result"}[message.type]
        return role, message.content, getattr(message, "tool_call_id", None)

    class Model(GenericFakeChatModel):
        def _generate(self, messages, *args, **kwargs):
            said = script.answer([neutral(message) for message in messages])
            calls = [] if isinstance(said, str) else [dict(zip(("name", "args", "id"), said, strict=True))]
            message = AIMessage(
                "" if calls else said,
                tool_calls=calls,
                usage_metadata={
                    "input_tokens": INPUT,
                    "output_tokens": OUTPUT,
                    "total_tokens": INPUT + OUTPUT,
                },
                response_metadata={"model_name": script.model},
            )
            return ChatResult(generations=[ChatGeneration(message=message)])

    return Model(messages=iter(()))


def langgraph_agent(script, checkpointer=None, *, in_thread=False, **settings):
    model, own = langchain_model(script), [langchain_tool(tool) for tool in script.tools()]

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    def think_in_thread(state):
        return {"messages": [model.invoke(state["messages"])]}

    def build(tools):
        graph = StateGraph(MessagesState)
        graph.add_node("model", think_in_thread if in_thread else think)
        graph.add_node("tools", ToolNode([*own, *tools]))
        graph.add_edge(START, "model").add_edge("tools", "model")
        return graph.add_conditional_edges("model", tools_condition).compile(checkpointer)

    return LangGraphAgent(build if settings.get("tool") else build([]), **settings)
