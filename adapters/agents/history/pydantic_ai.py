"""The messages of pydantic-ai."""

from collections.abc import Sequence
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    UserPromptPart,
)


class PydanticCodec:
    kind = "pydantic-ai"

    def plain(self, prompt: str, reply: str) -> Sequence[ModelMessage]:
        return [ModelRequest([UserPromptPart(prompt)]), ModelResponse([TextPart(reply)])]

    def encode(self, messages: Sequence[ModelMessage]) -> list[Any]:
        encoded = ModelMessagesTypeAdapter.dump_python(list(messages), mode="json")
        # Each request has a copy of the instructions, which the agent gives anew.
        return [{key: value for key, value in each.items() if key != "instructions"} for each in encoded]

    def decode(self, encoded: list[Any]) -> list[ModelMessage]:
        return ModelMessagesTypeAdapter.validate_python(encoded)

    def opens_turn(self, encoded: Any) -> bool:
        parts = encoded["parts"]
        return any(p["part_kind"] == "user-prompt" for p in parts) and not any(
            p.get("tool_name") for p in parts
        )
