"""Meters every pydantic-ai agent that runs in a turn, and repeats a call that met a rate limit."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from pydantic_ai import Agent, RetryModelRequest, RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.usage import RunUsage

from .exchange import Exchange, ModelCall
from .interception import intercept, setting
from .pricing import Usage

T = TypeVar("T")

_tally: ContextVar["Tally | None"] = ContextVar("wakeful_tally", default=None)


def meter_agents() -> None:
    intercept(Agent, "iter", _iter)  # every way of running an agent comes through it


def _iter(exchange: Exchange, run: Callable[..., T], agent: object, /, *args: Any, **options: Any) -> T:
    options["capabilities"] = [*(options.get("capabilities") or ()), _Meter(exchange), _Patience(exchange)]
    return run(*args, **options)


class Tally:
    """Books what the framework counts but shows to no hook, such as a response that a `FallbackModel` rejects."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.counted = RunUsage()
        self.booked = RunUsage()
        self.model: str | None = None

    async def watch(self, run: Awaitable[T]) -> T:
        try:
            with setting(_tally, self):
                return await run
        finally:
            if (rest := self._unbooked()).tokens:
                await self.exchange.spend(rest, final=True)

    def forget_empty_stream(self) -> None:
        """A stream opens with a count of its input and one token of output, which is free if an error follows."""
        if self._unbooked().output <= 1:
            self.booked = self.counted + RunUsage()

    def _unbooked(self) -> Usage:
        counted, booked = self.counted, self.booked
        return Usage(
            self.model,
            max(counted.input_tokens - booked.input_tokens, 0),
            max(counted.output_tokens - booked.output_tokens, 0),
            usd=max((counted.cost or 0) - (booked.cost or 0), 0) or None,
        )


class _Meter(AbstractCapability[Any]):
    """It is the innermost, so that it sees each response and error before the agent's own capabilities do."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.call: ModelCall | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        model, parameters = request_context.model, request_context.model_request_parameters
        sent = [
            [getattr(part, "content", part) for each in request_context.messages for part in each.parts],
            parameters.instruction_parts,
            [tool.parameters_json_schema for tool in parameters.function_tools],
        ]
        self.call = self.exchange.asking(ModelCall(model.model_name, sent, model.system))
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        call, self.call = self.call, None
        if call is None:  # a capability made this response up after an error
            return response
        used, details = response.usage, response.provider_details or {}
        tally = _tally.get()
        aside = tally is None or ctx.usage is not tally.counted
        if tally is not None and not aside:
            tally.booked.incr(used)
            tally.model = response.model_name
        usage = Usage(
            response.model_name,
            used.input_tokens,
            used.output_tokens,
            used.cache_read_tokens,
            used.cache_write_tokens,
            used.cost,
            cache_write_1h=getattr(used, "cache_write_1h_tokens", 0),
            web_searches=getattr(used, "web_searches", 0),
            file_searches=getattr(used, "storage_searches", 0),
            tier=details.get("service_tier") or details.get("speed"),
        )
        outputs = {tool.name for tool in request_context.model_request_parameters.output_tools}
        final = all(each.tool_name in outputs for each in response.tool_calls)
        await self.exchange.answered(call, usage, final=final, aside=aside)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, error: Exception, **_: Any
    ) -> ModelResponse:
        if (tally := _tally.get()) is not None:
            tally.forget_empty_stream()
        await self._failed(error)
        raise error

    async def on_run_error(self, ctx: RunContext[Any], *, error: BaseException) -> Any:
        if isinstance(error, Exception):  # such as a usage limit that stopped a request before it was sent
            await self._failed(error)
        raise error

    async def _failed(self, error: Exception) -> None:
        call, self.call = self.call, None
        if call is not None:
            await self.exchange.failed(call, error)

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


class _Patience(AbstractCapability[Any]):
    """It is the outermost, so that the agent's own fallbacks are tried before any wait."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        model, hosted = request_context.model, request_context.model_request_parameters.native_tools
        hosts_tools = any(tool.kind == "mcp_server" for tool in hosted)
        wait = self.exchange.wait_out(error, model, request_context.attempt, hosts_tools=hosts_tools)
        if wait is None:
            raise error
        await asyncio.wrap_future(wait)
        raise RetryModelRequest
