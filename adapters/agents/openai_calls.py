"""Meters every call of an Agents SDK model that is made in a turn, and repeats one that met a rate limit."""

import asyncio
import inspect
import itertools
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

from agents import HostedMCPTool, Model
from agents.items import ModelResponse
from attrs import define, evolve

from .exchange import Exchange, ModelCall
from .interception import intercept, setting
from .pricing import Usage

_LOCAL_CALLS = {
    "apply_patch_call",
    "computer_call",
    "custom_tool_call",
    "function_call",
    "local_shell_call",
    "shell_call",
}
_PARAMETERS = list(inspect.signature(Model.get_response).parameters)[1:]


@define
class _Served:
    """What the provider said of a call that `ModelResponse` leaves out."""

    model: str | None = None
    tier: str | None = None

    def note(self, answer: object) -> None:
        self.model, self.tier = getattr(answer, "model", None), getattr(answer, "service_tier", None)


# Set during a call. A model may wrap others, to fall back say, and then only the outermost counts.
_served: ContextVar[_Served | None] = ContextVar("wakeful_served", default=None)


def meter_models(base: type[Model] = Model) -> None:
    """Takes in every class of model that has been defined so far."""
    for kind in base.__subclasses__():
        intercept(kind, "get_response", _get_response)
        intercept(kind, "stream_response", _stream_response)
        intercept(kind, "_fetch_response", _fetch_response)
        meter_models(kind)


async def _get_response(
    exchange: Exchange,
    get: Callable[..., Awaitable[ModelResponse]],
    model: Model,
    /,
    *args: Any,
    **kwargs: Any,
) -> ModelResponse:
    if _served.get() is not None:
        return await get(*args, **kwargs)
    request = _request(args, kwargs)
    hosts_tools = any(isinstance(tool, HostedMCPTool) for tool in request["tools"])
    tries = itertools.count(1)
    while True:
        call, served = exchange.asking(_call(model, request)), _Served()
        try:
            with setting(_served, served):
                response = await get(*args, **kwargs)
        except Exception as error:
            if (used := getattr(error, "_terminal_usage", None)) is not None:  # the answer was cut off
                await _book(exchange, call, served, used, [])
                raise
            await exchange.failed(call, error)
            if (wait := exchange.wait_out(error, model, next(tries), hosts_tools=hosts_tools)) is None:
                raise
            await asyncio.wrap_future(wait)
        else:
            await _book(exchange, call, served, response.usage, response.output)
            return response


def _stream_response(
    exchange: Exchange, stream: Callable[..., Any], model: Model, /, *args: Any, **kwargs: Any
) -> Any:
    """Only an agent inside the turn's own can stream."""
    events = stream(*args, **kwargs)
    if _served.get() is not None:
        return events
    return _metered(exchange, evolve(_call(model, _request(args, kwargs)), repeatable=False), events)


async def _metered(
    exchange: Exchange, call: ModelCall, events: AsyncGenerator[Any, None]
) -> AsyncIterator[Any]:
    served = _Served()
    async with aclosing(events):
        exchange.asking(call)
        while True:
            try:
                with setting(_served, served):
                    event = await anext(events)
            except StopAsyncIteration:
                return
            except Exception as error:
                await exchange.failed(call, error)
                raise
            if event.type in ("response.completed", "response.incomplete") and event.response.usage:
                served.note(event.response)
                await _book(exchange, call, served, event.response.usage, event.response.output)
            yield event


async def _fetch_response(
    exchange: Exchange, fetch: Callable[..., Awaitable[Any]], model: Model, /, *args: Any, **kwargs: Any
) -> Any:
    answer = await fetch(*args, **kwargs)
    if (served := _served.get()) is not None:
        served.note(answer)
    return answer


def _request(args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(_PARAMETERS, args, strict=False)) | kwargs


def _call(model: Model, request: dict[str, Any]) -> ModelCall:
    settings = request["model_settings"]
    extra = {**(settings.extra_args or {}), **(settings.extra_body or {})}
    schemas = [getattr(tool, "params_json_schema", None) for tool in request["tools"]]
    sent = [request["system_instructions"], request["input"], schemas]
    return ModelCall(getattr(model, "model", None), sent, tier=extra.get("service_tier"))


async def _book(
    exchange: Exchange, call: ModelCall, served: _Served, used: Any, output: Sequence[Any]
) -> None:
    cache = used.input_tokens_details
    usage = Usage(
        served.model,
        used.input_tokens,
        used.output_tokens,
        cache.cached_tokens or 0,
        getattr(cache, "cache_write_tokens", None) or 0,
        web_searches=sum(map(_is_paid_search, output)),
        file_searches=sum(item.type == "file_search_call" for item in output),
        tier=served.tier,
    )
    final = not any(item.type in _LOCAL_CALLS for item in output)
    await exchange.answered(
        call, usage, final=final, aside=True
    )  # the run's hooks tell which calls are its own


def _is_paid_search(item: Any) -> bool:
    """Opening a page and looking through it are free."""
    return bool(item.type == "web_search_call" and getattr(item.action, "type", "search") == "search")
