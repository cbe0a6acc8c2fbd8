"""Wakes a LangGraph graph whose state has `messages`."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Unpack
from uuid import UUID

from ...kernel.errors import AgentFailed, InvalidInput, shown
from ..hosting.extras import missing_extra
from ..tool import ScheduleTool
from .framework import Exchange, FrameworkAgent, Settings, call_tool, reply_text
from .pricing import Usage

try:
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
    from langchain_core.outputs import LLMResult
    from langchain_core.runnables import RunnableConfig
    from langchain_core.runnables.config import merge_configs
    from langchain_core.tools import BaseTool, StructuredTool
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.constants import START
    from langgraph.pregel import Pregel

    from .history.langgraph import LangChainCodec
    from .history.threads import Thread, prompt_message
except ImportError as error:
    raise missing_extra("LangGraphAgent", "langgraph") from error

Graph = Pregel[Any, Any, Any, Any]


def schedule_tool(tool: ScheduleTool) -> BaseTool:
    """`tool` as LangChain takes it, for a host that runs the graph itself."""

    async def call(**arguments: Any) -> str:
        return await call_tool(tool, arguments)

    return StructuredTool(
        name=tool.name, description=tool.description, args_schema=tool.schema, coroutine=call
    )


class LangGraphAgent(FrameworkAgent[BaseMessage]):
    """`graph` is a compiled graph, or a function that compiles one around the extra tools that it is given.

    If the graph has a checkpointer, a session is the thread of that name. `options` are keywords for
    `ainvoke`, such as `context` and `config`, and `input` for more keys of the state.
    """

    codec = LangChainCodec()
    reserved = ("output_keys", "stream_mode", "version")

    def __init__(
        self, graph: Graph | Callable[[list[BaseTool]], Graph], **settings: Unpack[Settings]
    ) -> None:
        self.graph = graph
        built = self._build([])
        if not isinstance(built, Pregel) or "messages" not in built.channels:
            raise InvalidInput(
                "graph", f"{shown(built)} is not a compiled graph with `messages` in its state."
            )
        if settings.get("tool", False) is not False and isinstance(graph, Pregel):
            raise InvalidInput(
                "tool", "a compiled graph takes no more tools. Give a function: lambda tools: build(tools)."
            )
        self._threads = isinstance(built.checkpointer, BaseCheckpointSaver)
        if self._threads and (settings.get("state") or settings.get("history")) is not None:
            raise InvalidInput("state", "this graph's checkpointer keeps its sessions. Leave it out.")
        super().__init__(**settings)

    async def messages(self, session: str) -> list[BaseMessage]:
        if not self._threads:
            return await super().messages(session)
        thread = Thread(self._build([]), {"configurable": {"thread_id": session}})
        return await self._bridge.run(thread.messages)

    def _without_state(self) -> None:
        if not self._threads:
            super()._without_state()

    def _build(self, tools: list[BaseTool]) -> Graph:
        return (
            self.graph(tools) if callable(self.graph) and not isinstance(self.graph, Pregel) else self.graph
        )

    async def _run(
        self, exchange: Exchange, history: list[BaseMessage]
    ) -> tuple[str | None, Sequence[BaseMessage]]:
        graph = self._build([] if exchange.tool is None else [schedule_tool(exchange.tool)])
        config = merge_configs(
            exchange.options.get("config"), {"configurable": {"thread_id": exchange.session}}
        )
        invoke = partial(_invoke, graph, config, exchange)
        if isinstance(graph.checkpointer, BaseCheckpointSaver):
            return await Thread(graph, config).take_turn(exchange, invoke, self._conversations.limits)
        return await invoke(history)


async def _invoke(
    graph: Graph, config: RunnableConfig, exchange: Exchange, history: list[BaseMessage]
) -> tuple[str | None, Sequence[BaseMessage]]:
    prompt = prompt_message(exchange)
    options = {name: value for name, value in exchange.options.items() if name != "config"}
    given, meter = {**options.pop("input", {}), "messages": [*history, prompt]}, _Meter(exchange)
    try:
        state = await graph.ainvoke(given, merge_configs(config, {"callbacks": [meter]}), **options)
    finally:
        await meter.wait_for_threads()
    if state.get("__interrupt__"):
        raise AgentFailed("the graph stopped to ask a person, and no one is there to answer")
    messages = convert_to_messages(state.get("messages", []))
    start = next((index for index, message in enumerate(messages) if message.id == prompt.id), None)
    turn = [prompt, *messages[-1:]] if start is None else messages[start:]  # the graph may have summarised
    if getattr(turn[-1], "tool_calls", None):
        raise AgentFailed("the graph stopped before it had answered a tool call")
    reply = reply_text(state.get("structured_response")) or (str(turn[-1].text) if len(turn) > 1 else None)
    return reply, () if start is None else turn


class _Meter(BaseCallbackHandler):
    """The hooks that refuse are not async, because in a node that runs in a thread those cannot raise."""

    raise_error = True
    run_inline = True

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.loop_thread = threading.get_ident()
        self.nodes: set[str] = set()
        self.models: dict[UUID, str | None] = {}
        self.in_threads: set[UUID] = set()

    def on_chain_start(self, *_: Any, metadata: dict[str, Any] | None = None, **__: Any) -> None:
        node = (metadata or {}).get("langgraph_node", START)
        if node != START and ".before_" not in node:  # middleware prepares the call
            self.nodes.add(node)
            self.exchange.started |= len(self.nodes) > 1

    def on_chat_model_start(
        self, *_: Any, run_id: UUID, metadata: dict[str, Any] | None = None, **__: Any
    ) -> None:
        self.exchange.check()
        self.models[run_id] = (metadata or {}).get("ls_model_name")
        if threading.get_ident() != self.loop_thread:
            self.in_threads.add(run_id)

    on_llm_start = on_chat_model_start

    async def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        message = getattr(
            next((each for batch in response.generations for each in batch), None), "message", None
        )
        about, used = (
            getattr(message, "response_metadata", {}),
            getattr(message, "usage_metadata", None) or {},
        )
        asked, cache = self.models.pop(run_id, None), used.get("input_token_details", {})
        usage = Usage(
            asked or about.get("model_name"),
            used.get("input_tokens", 0),
            used.get("output_tokens", 0),
            cache.get("cache_read") or 0,
            cache.get("cache_creation") or 0,
        )
        try:
            await self.exchange.spend(usage, final=not getattr(message, "tool_calls", None))
        finally:
            self.in_threads.discard(run_id)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.in_threads.discard(run_id)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **_: Any) -> None:
        self.exchange.calling(serialized.get("name", "tool"), input_str)

    def on_tool_end(self, output: Any, **_: Any) -> None:
        self.exchange.returned(output.content if isinstance(output, ToolMessage) else output)

    def on_tool_error(self, error: BaseException, **_: Any) -> None:
        self.exchange.returned(error)

    async def wait_for_threads(self) -> None:
        """A model call in a thread cannot be cancelled, and has to be paid for."""
        while self.in_threads:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.05)
