"""Meters every call of a LangChain model that is made in a turn, and sees each one through to an answer."""

import asyncio
import itertools
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.messages.ai import add_usage
from langchain_core.messages.base import merge_content
from langchain_core.outputs import LLMResult
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.tracers.context import register_configure_hook
from langgraph.constants import START

from ...kernel.errors import AgentFailed
from .exchange import Exchange, ModelCall
from .interception import intercept, setting
from .pricing import Usage

MAX_PAUSES = 20  # in one answer

# LangChain adds this handler to every run, also to one that was given callbacks of its own.
_meter: ContextVar["Meter | None"] = ContextVar("wakeful_meter", default=None)
register_configure_hook(_meter, inheritable=True)
_has_fallback = ContextVar("wakeful_has_fallback", default=False)
_repeatable = ContextVar("wakeful_repeatable", default=False)


class Meter(BaseCallbackHandler):
    """The hooks that refuse are not async, because in a node that runs in a thread those cannot raise."""

    raise_error = True
    run_inline = True

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.loop_thread = threading.get_ident()
        self.nodes: set[str] = set()
        self.calls: dict[UUID, ModelCall] = {}
        self.in_threads: set[UUID] = set()

    async def watch(self, run: Awaitable[Any]) -> Any:
        try:
            with setting(_meter, self):
                return await run
        finally:
            while self.in_threads:  # a model call in a thread cannot be cancelled, and has to be paid for
                with suppress(asyncio.CancelledError):
                    await asyncio.sleep(0.05)

    def on_chain_start(self, *_: Any, metadata: dict[str, Any] | None = None, **__: Any) -> None:
        node = (metadata or {}).get("langgraph_node", START)
        if node != START and ".before_" not in node:  # middleware prepares the call
            self.nodes.add(node)
            self.exchange.started |= len(self.nodes) > 1

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **more: Any) -> None:
        about, asked = more.get("metadata") or {}, more.get("invocation_params") or {}
        sent = [messages, asked.get("tools")]
        call = ModelCall(
            about.get("ls_model_name"),
            sent,
            about.get("ls_provider"),
            asked.get("service_tier"),
            _repeatable.get(),
        )
        self.calls[run_id] = self.exchange.asking(call)
        if threading.get_ident() != self.loop_thread:
            self.in_threads.add(run_id)

    on_llm_start = on_chat_model_start  # type: ignore[assignment]

    async def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        first = next((each for batch in response.generations for each in batch), None)
        message = getattr(first, "message", None)
        answer = message if isinstance(message, AIMessage) else AIMessage("")
        try:
            final = not answer.tool_calls and not _is_paused(answer)
            await self.exchange.answered(self.calls.pop(run_id), _usage(answer), final=final)
        finally:
            self.in_threads.discard(run_id)

    async def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        try:
            if (call := self.calls.pop(run_id, None)) and isinstance(error, Exception):
                await self.exchange.failed(call, error)
        finally:
            self.in_threads.discard(run_id)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **_: Any) -> None:
        self.exchange.calling(serialized.get("name", "tool"), input_str)

    def on_tool_end(self, output: Any, **_: Any) -> None:
        self.exchange.returned(output.content if isinstance(output, ToolMessage) else output)

    def on_tool_error(self, error: BaseException, **_: Any) -> None:
        self.exchange.returned(error)


def _usage(answer: AIMessage) -> Usage:
    about, used = answer.response_metadata, answer.usage_metadata
    details: Mapping[str, Any] = used.get("input_token_details", {}) if used else {}

    def count(ending: str) -> int:  # OpenAI's counts have the tier in front: priority_cache_read
        return sum(tokens or 0 for name, tokens in details.items() if name.endswith(ending))

    written_1h = count("ephemeral_1h_input_tokens")
    hosted = [block for block in answer.content_blocks if block["type"] == "server_tool_call"]
    return Usage(
        about.get("model_name"),
        used["input_tokens"] if used else 0,
        used["output_tokens"] if used else 0,
        count("cache_read"),
        max(count("cache_creation"), count("ephemeral_5m_input_tokens") + written_1h),
        cache_write_1h=written_1h,
        web_searches=_web_searches(about, hosted),
        file_searches=sum(block["name"] == "file_search" for block in hosted),
        tier=about.get("service_tier") or (about.get("usage") or {}).get("speed"),
    )


def _web_searches(about: Mapping[str, Any], hosted: list[Any]) -> int:
    if counted := (about.get("usage") or {}).get("server_tool_use"):  # Anthropic, unless it streams
        return int(counted.get("web_search_requests") or 0)
    if queries := (about.get("grounding_metadata") or {}).get("web_search_queries"):
        return 1 if "gemini-2" in about.get("model_name", "") else len(queries)  # those bill by the prompt
    searches = [block for block in hosted if block["name"] == "web_search"]
    return sum(
        block["args"].get("type", "search") == "search" for block in searches
    )  # opening a page is free


def _is_paused(answer: AIMessage) -> bool:
    return answer.response_metadata.get("finish_state") == "suspended"


class _Answer:
    """One answer, which takes more than one request if the provider is busy or pauses its turn."""

    def __init__(
        self,
        exchange: Exchange,
        model: BaseChatModel,
        /,
        input: LanguageModelInput,
        config: Any = None,
        **bound: Any,
    ) -> None:
        self.exchange, self.model, self.given = exchange, model, input
        self.repeatable = exchange.wake is not None and not _has_fallback.get()
        self.keywords = {"config": config, **bound}
        if self.repeatable and model._llm_type == "chat-google-generative-ai":
            self.keywords["max_retries"] = 1  # attempts; it would repeat a request that may have been billed
        self.hosts_tools = bool(bound.get("mcp_servers") or getattr(model, "mcp_servers", None)) or any(
            isinstance(tool, dict) and tool.get("type") == "mcp" for tool in bound.get("tools") or ()
        )
        self.so_far: AIMessage | None = None
        self.tries, self.pauses = itertools.count(1), 0

    def request(self) -> LanguageModelInput:
        if self.so_far is None:
            return self.given
        given = self.given.to_messages() if isinstance(self.given, PromptValue) else self.given
        return [*([given] if isinstance(given, str) else given), self.so_far]

    def wait_out(self, error: Exception) -> Future[None]:
        """Raises `error` if the request is not to be made again."""
        wait = None
        if self.repeatable:
            wait = self.exchange.wait_out(error, self.model, next(self.tries), hosts_tools=self.hosts_tools)
        if wait is None:
            raise error
        return wait

    def add(self, part: AIMessage) -> AIMessage | None:
        """The whole answer, once there is one."""
        if self.so_far is not None:
            content = merge_content(self.so_far.content, part.content)
            usage = add_usage(self.so_far.usage_metadata, part.usage_metadata)
            part = part.model_copy(update={"content": content, "usage_metadata": usage})
        if not _is_paused(part):
            return part
        self.so_far, self.pauses = part, self.pauses + 1
        if self.pauses > MAX_PAUSES:
            raise AgentFailed(f"the model's turn was still paused after {MAX_PAUSES} further requests")
        return None


async def _ainvoke(exchange: Exchange, invoke: Callable[..., Any], /, *args: Any, **kwargs: Any) -> AIMessage:
    answer, whole = _Answer(exchange, *args, **kwargs), None
    with setting(_repeatable, answer.repeatable):
        while whole is None:
            try:
                whole = answer.add(await invoke(answer.request(), **answer.keywords))
            except Exception as error:
                await asyncio.wrap_future(answer.wait_out(error))
    return whole


def _invoke(
    exchange: Exchange, invoke: Callable[..., AIMessage], model: BaseChatModel, /, *args: Any, **kwargs: Any
) -> AIMessage:
    if asyncio._get_running_loop() is not None:  # a wait would block the loop that has to end it
        return invoke(*args, **kwargs)
    answer, whole = _Answer(exchange, model, *args, **kwargs), None
    with setting(_repeatable, answer.repeatable):
        while whole is None:
            try:
                whole = answer.add(invoke(answer.request(), **answer.keywords))
            except Exception as error:
                answer.wait_out(error).result()
    return whole


async def _ainvoke_fallbacks(
    _: Exchange, invoke: Callable[..., Any], __: object, /, *args: Any, **more: Any
) -> Any:
    with setting(_has_fallback, True):
        return await invoke(*args, **more)


def _invoke_fallbacks(_: Exchange, invoke: Callable[..., Any], __: object, /, *args: Any, **more: Any) -> Any:
    with setting(_has_fallback, True):
        return invoke(*args, **more)


def see_calls_through() -> None:
    intercept(BaseChatModel, "ainvoke", _ainvoke)
    intercept(BaseChatModel, "invoke", _invoke)
    intercept(RunnableWithFallbacks, "ainvoke", _ainvoke_fallbacks)
    intercept(RunnableWithFallbacks, "invoke", _invoke_fallbacks)
