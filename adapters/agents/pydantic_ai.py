"""Wakes a pydantic-ai agent."""

from collections.abc import Sequence
from typing import Any, Unpack

from ...kernel.errors import AgentFailed, InvalidInput, shown
from ..hosting.extras import missing_extra
from ..tool import ScheduleTool
from .exchange import Exchange
from .framework import FrameworkAgent, Settings, call_tool, reply_text
from .outages import DECLINED

try:
    from pydantic_ai import DeferredToolRequests, FunctionToolset, Tool
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import ReinjectSystemPrompt
    from pydantic_ai.messages import ModelMessage
    from pydantic_ai.usage import UsageLimits

    from .history.pydantic_ai import PydanticCodec
    from .pydantic_calls import Tally, meter_agents
except ImportError as error:
    raise missing_extra("PydanticAgent", "pydantic-ai") from error


def schedule_tool(tool: ScheduleTool) -> Tool[Any]:
    """`tool` as pydantic-ai takes it, for a host that runs the agent itself."""

    async def call(**arguments: Any) -> str:
        return await call_tool(tool, arguments)

    return Tool.from_schema(call, tool.name, tool.description, tool.schema)


class PydanticAgent(FrameworkAgent[ModelMessage]):
    """`options` are keywords for `Agent.run`, such as `deps`."""

    codec = PydanticCodec()
    reserved = ("conversation", "message_history", "usage")

    def __init__(self, agent: AbstractAgent[Any, Any], **settings: Unpack[Settings]) -> None:
        if not isinstance(agent, AbstractAgent):
            raise InvalidInput("agent", f"{shown(agent)} is not a pydantic_ai.Agent.")
        self.agent = agent
        super().__init__(**settings)
        meter_agents()

    async def _run(
        self, exchange: Exchange, history: list[ModelMessage]
    ) -> tuple[str | None, Sequence[ModelMessage]]:
        options, tally = dict(exchange.options), Tally(exchange)
        # A system prompt lives in a history's first message, which is dropped in time.
        options["capabilities"] = [*options.get("capabilities", ()), ReinjectSystemPrompt()]
        if exchange.tool is not None:
            toolset = FunctionToolset[Any]([schedule_tool(exchange.tool)])
            options["toolsets"] = [*options.get("toolsets", ()), toolset]
        if exchange.wake is not None:  # the scheduler counts the steps
            options.setdefault("usage_limits", UsageLimits(request_limit=None))
        result = await tally.watch(
            self.agent.run(
                exchange.prompt, message_history=history, usage=tally.counted, infer_name=False, **options
            )
        )
        if result.response.finish_reason == "content_filter":  # the framework raises only if there is no text
            raise AgentFailed(f"{DECLINED}: {result.response.text}")
        if isinstance(result.output, DeferredToolRequests):
            raise AgentFailed(
                "a tool call needs approval or an outside result, and no one is there to give it"
            )
        return reply_text(result.output), result.new_messages()
