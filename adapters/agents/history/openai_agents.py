"""The input items of the OpenAI Agents SDK."""

from collections.abc import Sequence
from typing import Any

from agents.items import TResponseInputItem
from pydantic_core import to_jsonable_python

from .codec import NO_REPLY, Codec

_LASTING_FIELDS = {
    "function_call": ("type", "call_id", "name", "namespace", "arguments"),
    "function_call_output": ("type", "call_id", "output"),
    "custom_tool_call": ("type", "call_id", "name", "namespace", "input"),
    "custom_tool_call_output": ("type", "call_id", "output"),
}


class OpenAICodec(Codec[TResponseInputItem]):
    kind = "openai-agents"

    def encode(self, messages: Sequence[TResponseInputItem]) -> list[Any]:
        return list(to_jsonable_python(messages))

    def decode(self, encoded: list[Any]) -> list[TResponseInputItem]:
        return encoded

    def opens_turn(self, message: TResponseInputItem) -> bool:
        return message.get("role") == "user"

    def text(self, message: TResponseInputItem) -> str:
        content: Any = message.get("content") if message.get("role") in ("user", "assistant") else ""
        if isinstance(content, str):
            return content
        return "".join(part.get("text") or part.get("refusal") or "" for part in content)

    def plain(self, prompt: str, reply: str) -> list[TResponseInputItem]:
        return [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]

    def lasting(self, messages: Sequence[TResponseInputItem]) -> list[TResponseInputItem]:
        kept: list[Any] = []
        item: Any
        for item in messages:
            if fields := _LASTING_FIELDS.get(item.get("type")):
                kept.append(_only(item, *fields))
            elif item.get("role") == "assistant":
                if text := self.text(item):
                    kept.append(_only(item, "role", "phase") | {"content": text})
            elif "role" in item:
                kept.append(_only(item, "role", "content"))
        return kept if len(kept) > 1 else [*kept, {"role": "assistant", "content": NO_REPLY}]


def _only(item: Any, *fields: str) -> dict[str, Any]:
    return {name: item[name] for name in fields if item.get(name) is not None}
