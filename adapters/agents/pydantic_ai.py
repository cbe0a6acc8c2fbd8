"""Wakes a pydantic-ai agent."""

from collections.abc import Sequence
from typing import Any, Unpack

from ...kernel.errors import AgentFailed, InvalidInput, shown
from ..hosting.extras import missing_extra
from ..tool import ScheduleTool
from .framework import Exchange, FrameworkAgent, Settings, call_tool, reply_text
from .pricing import Usage

try:
    from pydantic_ai import DeferredToolRequests, FunctionToolset, RunContext, Tool
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import AbstractCapability, ReinjectSystemPrompt
    from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.usage import RunUsage, UsageLimits

    from .history.pydantic_ai import PydanticCodec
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

    async def _run(
        self, exchange: Exchange, history: list[ModelMessage]
    ) -> tuple[str | None, Sequence[ModelMessage]]:
        options, meter = dict(exchange.options), _Meter(exchange)
        # A system prompt lives in a history's first message, which is dropped in time.
        options["capabilities"] = [*options.get("capabilities", ()), ReinjectSystemPrompt(), meter]
        if exchange.tool is not None:
            toolset = FunctionToolset[Any]([schedule_tool(exchange.tool)])
            options["toolsets"] = [*options.get("toolsets", ()), toolset]
        if exchange.wake is not None:  # the scheduler counts the steps
            options.setdefault("usage_limits", UsageLimits(request_limit=None))
        try:
            result = await self.agent.run(
                exchange.prompt, message_history=history, usage=meter.used, infer_name=False, **options
            )
        finally:
            await meter.book_the_rest(final=True)
        if isinstance(result.output, DeferredToolRequests):
            raise AgentFailed(
                "a tool call needs approval or an outside result, and no one is there to give it"
            )
        return reply_text(result.output), result.new_messages()


class _Meter(AbstractCapability[Any]):
    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.used = RunUsage()  # the framework's count, which includes agents that are given `ctx.usage`
        self.booked = RunUsage()
        self.model: str | None = None

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await self.book_the_rest(final=False)
        self.exchange.check()
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        used, self.model = response.usage, response.model_name
        self.booked.incr(used)
        usage = Usage(
            self.model,
            used.input_tokens,
            used.output_tokens,
            used.cache_read_tokens,
            used.cache_write_tokens,
            used.cost,
        )
        outputs = {tool.name for tool in request_context.model_request_parameters.output_tools}
        await self.exchange.spend(usage, final=all(call.tool_name in outputs for call in response.tool_calls))
        return response

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: dict[str, Any]
    ) -> dict[str, Any]:
        self.exchange.calling(call.tool_name, call.args)
        return args

    async def after_tool_execute(self, ctx: RunContext[Any], *, result: Any, **_: Any) -> Any:
        self.exchange.returned(result)
        return result

    async def on_tool_execute_error(self, ctx: RunContext[Any], *, error: Exception, **_: Any) -> Any:
        self.exchange.returned(error)
        raise error

    async def book_the_rest(self, *, final: bool) -> None:
        """Books what delegate agents have used since the last model call."""
        used, booked = self.used, self.booked
        if used.total_tokens > booked.total_tokens:
            usage = Usage(
                self.model,
                max(used.input_tokens - booked.input_tokens, 0),
                max(used.output_tokens - booked.output_tokens, 0),
                usd=max((used.cost or 0) - (booked.cost or 0), 0) or None,
            )
            self.booked = used + RunUsage()
            await self.exchange.spend(usage, final=final)
