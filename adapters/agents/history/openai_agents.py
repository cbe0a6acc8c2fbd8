"""The input items of the OpenAI Agents SDK."""

from collections.abc import Sequence
from typing import Any

from agents.items import TResponseInputItem
from pydantic_core import to_jsonable_python


class OpenAICodec:
    kind = "openai-agents"

    def plain(self, prompt: str, reply: str) -> Sequence[TResponseInputItem]:
        return [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]

    def encode(self, messages: Sequence[TResponseInputItem]) -> list[Any]:
        return list(to_jsonable_python(messages))

    def decode(self, encoded: list[Any]) -> list[TResponseInputItem]:
        return encoded

    def opens_turn(self, encoded: Any) -> bool:
        return bool(encoded.get("role") == "user")
