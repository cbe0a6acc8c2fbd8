"""A session that a LangGraph checkpointer keeps.

A turn runs with its checkpoints held back, and they are written only if it leaves something to keep. So a silent
wake, a rejected request and a crash add nothing to the thread, not even to its old checkpoints.
"""

import asyncio
import copy
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial, wraps
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, ChannelVersions, Checkpoint, CheckpointMetadata
from langgraph.constants import END, START
from langgraph.pregel import Pregel
from langgraph.types import Overwrite

from ....kernel.model.wake import RetryLater
from ...sessions.choosing import Turn, choose
from .conversations import Conversations
from .langgraph import closed
from .progress import Answer, Progress, answered_turn, broken_turn

Graph = Pregel[Any, Any, Any, Any]
Given = list[BaseMessage] | Overwrite  # messages to add to those of the graph's state, or to take their place
Invoke = Callable[[Graph, Given], Awaitable[Answer[BaseMessage]]]


def prompt_message(progress: Progress) -> HumanMessage:
    return HumanMessage(progress.prompt, id=_new_id())


def followed_by(history: Given, prompt: BaseMessage) -> Given:
    return Overwrite([*history.value, prompt]) if isinstance(history, Overwrite) else [*history, prompt]


class Thread:
    def __init__(self, graph: Graph, config: RunnableConfig) -> None:
        self.graph, self.config = graph, config

    async def messages(self) -> list[BaseMessage]:
        return convert_to_messages((await self.graph.aget_state(self.config)).values.get("messages", []))

    async def take_turn(
        self, progress: Progress, invoke: Invoke, conversations: Conversations[BaseMessage]
    ) -> Answer[BaseMessage]:
        if progress.spawned:
            return await invoke(_Draft(self.graph).graph, [])
        state, codec = await self.graph.aget_state(self.config), conversations.codec
        if progress.wake is not None and state.interrupts:
            raise RetryLater("5m", "its thread is waiting for a person's answer")
        found = convert_to_messages(state.values.get("messages", []))
        before = _tidied(closed(found, "[This turn was interrupted.]"), conversations)  # by a crash, say
        turns = codec.turns(before)
        draft, shown = _Draft(self.graph), before

        async def attempt(given: list[Turn[BaseMessage]]) -> Answer[BaseMessage]:
            nonlocal draft, shown
            whole = given == turns and not any(turn.plain for turn in given)
            draft, shown = _Draft(self.graph), before if whole else _preamble(before) + codec.messages(given)
            return await invoke(draft.graph, [] if shown == found else _overwrite(shown))

        async def keep(turn: Turn[BaseMessage] | None) -> None:
            news = codec.messages([turn]) if turn and not turn.repeats(reversed(turns)) else []
            # A graph may summarise its messages. That stands if it saw them all.
            rewritten = draft.rewritten(shown, progress.prompt) if shown is before else None
            if news or rewritten is not None or draft.changes_more_than_messages(state.values):
                earlier = before if rewritten is None else rewritten
                await _to_its_end(self._write(draft, _tidied(earlier + news, conversations)))

        try:
            answer = await conversations.fitting.run(progress, turns, attempt)
        except BaseException as error:
            if progress.started:
                await keep(broken_turn(codec, progress, error))
            raise
        await keep(answered_turn(codec, progress, answer))
        return answer

    async def _write(self, draft: "_Draft", messages: list[BaseMessage]) -> None:
        await draft.write()
        await self.graph.aupdate_state(self.config, {"messages": _overwrite(messages)}, as_node=START)
        await self.graph.aupdate_state(self.config, None, as_node=END)  # so that no node is left to run


class _Draft:
    """A copy of a graph that reads its checkpointer, and holds back what it would write there."""

    def __init__(self, graph: Graph) -> None:
        assert isinstance(graph.checkpointer, BaseCheckpointSaver)
        self._saver = graph.checkpointer
        self._writes: list[Callable[[], Awaitable[object]]] = []
        self._values: dict[str, Any] = {}  # of the last checkpoint
        self._written: set[str] = set()  # the channels that have changed
        holding: Any = copy.copy(self._saver)
        holding.put, holding.aput = self._put, _awaitable(self._put)
        holding.put_writes, holding.aput_writes = self._put_writes, _awaitable(self._put_writes)
        self.graph = graph.copy({"checkpointer": holding})

    async def write(self) -> None:
        for write in self._writes:
            await write()

    def changes_more_than_messages(self, before: dict[str, Any]) -> bool:
        keys = self._written.intersection(self.graph.stream_channels_list) - {"messages"}
        return any(key not in self._values or self._values[key] != before.get(key) for key in keys)

    def rewritten(self, shown: list[BaseMessage], prompt: str) -> list[BaseMessage] | None:
        """The messages before this turn's prompt, if the graph has dropped any of those that it was shown."""
        if not isinstance(after := self._values.get("messages"), list):
            return None
        messages = convert_to_messages(after)
        if {each.id for each in shown if each.id} <= {each.id for each in messages}:
            return None
        prompts = [place for place, each in enumerate(messages) if each.content == prompt]
        return messages[: prompts[-1]] if prompts else closed(messages, "[No reply.]")

    def _put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        self._writes.append(partial(self._saver.aput, config, checkpoint, metadata, new_versions))
        if not config["configurable"].get("checkpoint_ns"):  # a subgraph's has one
            self._values = checkpoint["channel_values"]
            self._written.update(new_versions)
        return {"configurable": config["configurable"] | {"checkpoint_id": checkpoint["id"]}}

    def _put_writes(self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = "") -> None:
        self._writes.append(partial(self._saver.aput_writes, config, list(writes), task_id, task_path))


def _tidied(messages: list[BaseMessage], conversations: Conversations[BaseMessage]) -> list[BaseMessage]:
    """Without the turns of silent and old wakes. What the user said is not ours to drop.

    Thinking is signed together with all that came before it, so from the first change on only what lasts is kept.
    """
    turns = conversations.codec.turns(messages)
    kept = choose(turns, conversations.limits, all_of_the_users=True)
    same = [turn for turn, _ in takewhile(lambda pair: pair[0] is pair[1], zip(kept, turns, strict=False))]
    untouched = [message for turn in same for message in turn.messages]
    return _preamble(messages) + untouched + conversations.codec.messages(kept[len(same) :])


def _overwrite(messages: list[BaseMessage]) -> Overwrite:
    """It passes the reducer by, which would have given each message an id."""
    return Overwrite([each if each.id else each.model_copy(update={"id": _new_id()}) for each in messages])


def _new_id() -> str:
    return os.urandom(12).hex()


def _preamble(messages: list[BaseMessage]) -> list[BaseMessage]:
    """What comes before the first turn, such as a system message."""
    return list(takewhile(lambda message: not isinstance(message, HumanMessage), messages))


def _awaitable(function: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    @wraps(function)
    async def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords)

    return call


async def _to_its_end(work: Awaitable[None]) -> None:
    """Half of it would leave the thread with only the turns that the model was given."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    task.result()
