"""Wakes an agent of the OpenAI Agents SDK."""

from collections.abc import Sequence
from typing import Any, Unpack

from ...kernel.errors import AgentFailed, InvalidInput, shown
from ..hosting.extras import missing_extra
from ..tool import ScheduleTool
from .framework import Exchange, FrameworkAgent, Settings, call_tool, reply_text
from .pricing import Usage

try:
    from agents import Agent, FunctionTool, RunContextWrapper, RunHooks, Runner, Tool
    from agents.items import ModelResponse, TResponseInputItem
    from agents.models import get_default_model

    from .history.openai_agents import OpenAICodec
except ImportError as error:
    raise missing_extra("OpenAIAgent", "openai-agents") from error

_LOCAL_CALLS = {
    "apply_patch_call",
    "computer_call",
    "custom_tool_call",
    "function_call",
    "local_shell_call",
    "shell_call",
}


def schedule_tool(tool: ScheduleTool) -> FunctionTool:
    """`tool` as the SDK takes it, for a host that runs the agent itself."""

    async def call(_: object, arguments: str) -> str:
        return await call_tool(tool, arguments)

    return FunctionTool(tool.name, tool.description, tool.strict_schema, call)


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
        agent, options, meter = self.agent, dict(exchange.options), _Meter(exchange)
        if exchange.tool is not None:
            agent = agent.clone(tools=[*agent.tools, schedule_tool(exchange.tool)])
        if exchange.wake is not None:  # the scheduler counts the steps
            options.setdefault("max_turns", None)
        prompt: TResponseInputItem = {"role": "user", "content": exchange.prompt}
        try:  # with no session of the SDK's, which would keep the prompt of a run that is cut short
            result = await Runner.run(agent, [*history, prompt], hooks=meter, **options)
        finally:
            await meter.book_the_rest(final=True)
        if result.interruptions:
            raise AgentFailed("a tool call needs approval, and no one is there to give it")
        return reply_text(result.final_output), [prompt, *(item.to_input_item() for item in result.new_items)]


class _Meter(RunHooks[Any]):
    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.context: RunContextWrapper[Any] | None = None  # its usage includes agents that are used as tools
        self.model: str | None = None
        self.input = self.output = 0  # booked so far

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        await self.book_the_rest(final=False)
        self.exchange.check()
        config = self.exchange.options.get("run_config")
        chosen = config.get("model") if isinstance(config, dict) else getattr(config, "model", None)
        model = chosen or agent.model or get_default_model()
        self.context, self.model = context, model if isinstance(model, str) else getattr(model, "model", None)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        used, details = response.usage, response.usage.input_tokens_details
        written = getattr(details, "cache_write_tokens", None) or 0
        usage = Usage(self.model, used.input_tokens, used.output_tokens, details.cached_tokens or 0, written)
        await self._book(usage, final=not any(item.type in _LOCAL_CALLS for item in response.output))

    async def on_tool_start(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool) -> None:
        self.exchange.calling(tool.name, getattr(context, "tool_arguments", ""))

    async def on_tool_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool, result: object
    ) -> None:
        self.exchange.returned(result)

    async def book_the_rest(self, *, final: bool) -> None:
        """The SDK does not say which model an agent used as a tool has, so it is priced as its caller's."""
        if self.context is not None:
            used = self.context.usage
            rest = Usage(
                self.model, max(used.input_tokens - self.input, 0), max(used.output_tokens - self.output, 0)
            )
            if rest.tokens:
                await self._book(rest, final=final)

    async def _book(self, usage: Usage, *, final: bool) -> None:
        self.input, self.output = self.input + usage.input, self.output + usage.output
        await self.exchange.spend(usage, final=final)
