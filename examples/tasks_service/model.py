"""Stands in for a real model, so that the service needs no key."""

import re

from pydantic_ai import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel


async def answer(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Schedules what it is asked as "In 5 minutes, ...", and repeats the last line of anything else."""
    heard = messages[-1].parts[-1]
    if isinstance(heard, ToolReturnPart):
        return ModelResponse([TextPart(str(heard.content))])
    line = str(heard.content).strip().rpartition("\n")[2]
    if later := re.fullmatch(r"In ([0-9]{1,4}(?:\.[0-9]+)?) minutes?, (.+)", line):
        arguments = {"action": "create", "wake_in_minutes": float(later[1]), "task": later[2]}
        return ModelResponse([ToolCallPart("schedule", arguments)])
    return ModelResponse([TextPart(f"Done: {line}")])


stand_in = FunctionModel(answer)
