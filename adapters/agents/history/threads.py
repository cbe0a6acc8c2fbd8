"""A session that a LangGraph checkpointer keeps."""

import os
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.pregel import Pregel
from langgraph.types import Overwrite

from ....kernel.model.wake import RetryLater
from .conversations import Limits, Progress, Run, apology, recent
from .langgraph import LangChainCodec, closed

WAKE_ID = "wakeful-wake-"  # begins the id of a wake's prompt


def prompt_message(exchange: Progress) -> HumanMessage:
    return HumanMessage(exchange.prompt, id=(WAKE_ID if exchange.wake else "") + os.urandom(12).hex())


class Thread:
    def __init__(self, graph: Pregel[Any, Any, Any, Any], config: RunnableConfig) -> None:
        self.graph, self.config = graph, config

    async def messages(self) -> list[BaseMessage]:
        return convert_to_messages((await self.graph.aget_state(self.config)).values.get("messages", []))

    async def replace(self, messages: list[BaseMessage]) -> None:
        await self.graph.aupdate_state(self.config, {"messages": Overwrite(messages)}, as_node=START)

    async def take_turn(
        self, exchange: Progress, run: Run[BaseMessage], limits: Limits
    ) -> tuple[str | None, Sequence[BaseMessage]]:
        if exchange.spawned:
            try:
                return await run([])
            finally:
                await self.graph.checkpointer.adelete_thread(exchange.session)
        if exchange.wake is not None and (await self.graph.aget_state(self.config)).interrupts:
            raise RetryLater("5m", "its thread is waiting for a person's answer")
        found = await self.messages()
        before = self._with_recent_wakes(closed(found, "[This turn was interrupted.]"), limits)
        if before != found:
            await self.replace(before)
        try:
            return await run([])
        except BaseException as error:
            await self.replace(
                closed(await self.messages(), apology(exchange, error)) if exchange.started else before
            )
            raise

    def _with_recent_wakes(self, messages: list[BaseMessage], limits: Limits) -> list[BaseMessage]:
        """Drops the turns of old wakes from a thread. What the user said is not ours to drop."""
        in_wakes, inside = [], False
        for index, message in enumerate(messages):
            if isinstance(message, HumanMessage):
                inside = (message.id or "").startswith(WAKE_ID)
            if inside:
                in_wakes.append(index)
        kept = len(
            recent(LangChainCodec(), LangChainCodec().encode([messages[index] for index in in_wakes]), limits)
        )
        dropped = set(in_wakes[: len(in_wakes) - kept])
        return [message for index, message in enumerate(messages) if index not in dropped]
