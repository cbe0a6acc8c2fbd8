"""The messages of LangChain, which LangGraph uses."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    messages_from_dict,
    messages_to_dict,
)
from pydantic_core import to_jsonable_python

from .codec import NO_REPLY, Codec


class LangChainCodec(Codec[BaseMessage]):
    kind = "langgraph"

    def encode(self, messages: Sequence[BaseMessage]) -> list[Any]:
        return list(to_jsonable_python(messages_to_dict(messages), fallback=str))

    def decode(self, encoded: list[Any]) -> list[BaseMessage]:
        return messages_from_dict(encoded)

    def opens_turn(self, message: BaseMessage) -> bool:
        return isinstance(message, HumanMessage)

    def text(self, message: BaseMessage) -> str:
        return str(message.text) if isinstance(message, HumanMessage | AIMessage) else ""

    def plain(self, prompt: str, reply: str) -> list[BaseMessage]:
        return [HumanMessage(prompt), AIMessage(reply)]

    def lasting(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        return closed(
            [_lasting(each) if isinstance(each, AIMessage) else each for each in messages], NO_REPLY
        )


def _lasting(message: AIMessage) -> AIMessage:
    return AIMessage(
        str(message.text) or ("" if message.tool_calls else NO_REPLY),
        id=message.id,  # a graph's state knows a message by it. With plain text for content, it is not sent.
        name=message.name,
        tool_calls=message.tool_calls,
        usage_metadata=message.usage_metadata,
    )


def closed(messages: list[BaseMessage], note: str) -> list[BaseMessage]:
    """`messages` with an answer to each of the last tool calls, and the assistant speaking last."""
    answered = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            break
        answered.add(message.tool_call_id)
    else:
        return messages
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    if not answered and not calls and not isinstance(message, HumanMessage):
        return messages
    answers = [
        ToolMessage("Interrupted. It may have taken effect.", tool_call_id=call["id"], status="error")
        for call in calls
        if call["id"] not in answered
    ]
    return [*messages, *answers, AIMessage(note)]
