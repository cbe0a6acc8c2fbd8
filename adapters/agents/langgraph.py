"""Wakes a LangGraph graph whose state has `messages`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Unpack

from ...kernel.errors import AgentFailed, InvalidInput, shown
from ..hosting.extras import missing_extra
from ..tool import ScheduleTool
from .exchange import Exchange
from .framework import FrameworkAgent, Settings, call_tool, reply_text
from .outages import CUT_OFF, DECLINED

try:
    from langchain_core.messages import BaseMessage, convert_to_messages
    from langchain_core.runnables import RunnableConfig
    from langchain_core.runnables.config import merge_configs
    from langchain_core.tools import BaseTool, StructuredTool
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.pregel import Pregel

    from .history.langgraph import LangChainCodec
    from .history.threads import Given, Graph, Thread, followed_by, prompt_message
    from .langchain_calls import Meter, see_calls_through
except ImportError as error:
    raise missing_extra("LangGraphAgent", "langgraph") from error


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
        see_calls_through()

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
        invoke = partial(_invoke, config, exchange)
        if isinstance(graph.checkpointer, BaseCheckpointSaver):
            return await Thread(graph, config).take_turn(exchange, invoke, self._conversations)
        return await invoke(graph, history)


async def _invoke(
    config: RunnableConfig, exchange: Exchange, graph: Graph, history: Given
) -> tuple[str | None, Sequence[BaseMessage]]:
    prompt = prompt_message(exchange)
    options = {name: value for name, value in exchange.options.items() if name != "config"}
    given, meter = {**options.pop("input", {}), "messages": followed_by(history, prompt)}, Meter(exchange)
    state = await meter.watch(graph.ainvoke(given, merge_configs(config, {"callbacks": [meter]}), **options))
    if state.get("__interrupt__"):
        raise AgentFailed("the graph stopped to ask a person, and no one is there to answer")
    messages = convert_to_messages(state.get("messages", []))
    start = next((index for index, message in enumerate(messages) if message.id == prompt.id), None)
    turn = [prompt, *messages[-1:]] if start is None else messages[start:]  # the graph may have summarised
    _check_finished(turn[-1])
    reply = reply_text(state.get("structured_response")) or (str(turn[-1].text) if len(turn) > 1 else None)
    return reply, () if start is None else turn


def _check_finished(last: BaseMessage) -> None:
    """LangChain returns these as ordinary messages."""
    if getattr(last, "tool_calls", None):
        raise AgentFailed("the graph stopped before it had answered a tool call")
    finish = last.response_metadata.get("normalized_finish_reason")
    if finish in ("refusal", "content_filter"):
        said = [block["refusal"] for block in last.content_blocks if block["type"] == "refusal"]
        raise AgentFailed(f"{DECLINED}: {''.join(said) or last.text}".removesuffix(": "))
    if finish == "length" and not last.text.strip():
        raise AgentFailed(CUT_OFF)
    if last.response_metadata.get("finish_state") == "suspended":
        raise AgentFailed("the graph stopped while the model's turn was paused")
