"""The messages of pydantic-ai."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    UserPromptPart,
)

from .codec import NO_REPLY, Codec


class PydanticCodec(Codec[ModelMessage]):
    kind = "pydantic-ai"

    def encode(self, messages: Sequence[ModelMessage]) -> list[Any]:
        encoded = ModelMessagesTypeAdapter.dump_python(list(messages), mode="json")
        # Each request has a copy of the instructions, which the agent gives anew.
        return [{key: value for key, value in each.items() if key != "instructions"} for each in encoded]

    def decode(self, encoded: list[Any]) -> list[ModelMessage]:
        return ModelMessagesTypeAdapter.validate_python(encoded)

    def opens_turn(self, message: ModelMessage) -> bool:
        return any(isinstance(part, UserPromptPart) for part in message.parts) and not any(
            getattr(part, "tool_name", None) for part in message.parts
        )

    def text(self, message: ModelMessage) -> str:
        if isinstance(message, ModelResponse):  # structured output is the arguments of a last call
            return message.text or "\n".join(call.args_as_json_str() for call in message.tool_calls)
        prompts = [part.content for part in message.parts if isinstance(part, UserPromptPart)]
        pieces = [piece for each in prompts for piece in ([each] if isinstance(each, str) else each)]
        return (
            "\n".join(piece for piece in pieces if isinstance(piece, str)) if self.opens_turn(message) else ""
        )

    def plain(self, prompt: str, reply: str) -> list[ModelMessage]:
        return [ModelRequest([UserPromptPart(prompt)]), ModelResponse([TextPart(reply)])]

    def lasting(self, messages: Sequence[ModelMessage]) -> list[ModelMessage]:
        return [_lasting(each) if isinstance(each, ModelResponse) else each for each in messages]


def _lasting(response: ModelResponse) -> ModelResponse:
    parts: list[TextPart | ToolCallPart] = []
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            parts.append(replace(part, id=None, provider_name=None, provider_details=None))
        elif isinstance(part, TextPart) and part.content:
            parts.append(TextPart(part.content))
    return replace(
        response, parts=parts or [TextPart(NO_REPLY)], provider_response_id=None, provider_details=None
    )
