"""Wakes an agent of the OpenAI Agents SDK."""

from collections.abc import Sequence
from typing import Any, Unpack

from ...kernel.errors import AgentFailed, InvalidInput, shown
from ..hosting.extras import missing_extra
from ..tool import ScheduleTool
from .exchange import Exchange
from .framework import FrameworkAgent, Settings, call_tool, reply_text

try:
    from agents import Agent, FunctionTool, RunContextWrapper, RunHooks, Runner, Tool
    from agents.items import TResponseInputItem

    from .history.openai_agents import OpenAICodec
    from .openai_calls import meter_models
except ImportError as error:
    raise missing_extra("OpenAIAgent", "openai-agents") from error


def schedule_tool(tool: ScheduleTool) -> FunctionTool:
    """`tool` as the SDK takes it, for a host that runs the agent itself."""

    async def call(_: object, arguments: str) -> str:
        return await call_tool(tool, arguments)

    return FunctionTool(tool.name, tool.description, tool.schema, call, strict_json_schema=False)


class OpenAIAgent(FrameworkAgent[TResponseInputItem]):
    """`options` are keywords for `Runner.run`, such as `context`."""

    codec = OpenAICodec()
    reserved = ("conversation_id", "hooks", "previous_response_id", "session")

    def __init__(self, agent: Agent[Any], **settings: Unpack[Settings]) -> None:
        if not isinstance(agent, Agent):
            raise InvalidInput("agent", f"{shown(agent)} is not an agents.Agent.")
        self.agent = agent
        super().__init__(**settings)

    async def _run(
        self, exchange: Exchange, history: list[TResponseInputItem]
    ) -> tuple[str | None, Sequence[TResponseInputItem]]:
        agent, options = self.agent, dict(exchange.options)
        if exchange.tool is not None:
            agent = agent.clone(tools=[*agent.tools, schedule_tool(exchange.tool)])
        if exchange.wake is not None:  # the scheduler counts the steps
            options.setdefault("max_turns", None)
        prompt: TResponseInputItem = {"role": "user", "content": exchange.prompt}
        # With no session of the SDK's, which would keep the prompt of a run that is cut short.
        result = await Runner.run(agent, [*history, prompt], hooks=_Hooks(exchange), **options)
        if result.interruptions:
            raise AgentFailed("a tool call needs approval, and no one is there to give it")
        return reply_text(result.final_output), [prompt, *(item.to_input_item() for item in result.new_items)]


class _Hooks(RunHooks[Any]):
    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        meter_models()

    async def on_llm_start(self, *_: Any, **__: Any) -> None:
        meter_models()  # the SDK imports some only when it first needs them

    async def on_llm_end(self, *_: Any, **__: Any) -> None:
        self.exchange.started = True

    async def on_tool_start(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool) -> None:
        self.exchange.calling(tool.name, getattr(context, "tool_arguments", ""))

    async def on_tool_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool, result: object
    ) -> None:
        self.exchange.returned(result)
