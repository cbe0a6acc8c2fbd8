"""The example service, with a model that can be kept busy for as long as a test needs."""

import os
from pathlib import Path

import anyio
import model
from app import app, assistant
from pydantic_ai.models.function import FunctionModel

__all__ = ["app"]


async def answer(messages, info):
    """A prompt that ends in "wait for NAME" leaves the file NAME.PID, and is answered once there is a file NAME."""
    _, waits, gate = str(messages[-1].parts[-1].content).strip().rpartition("wait for ")
    if waits and gate.isidentifier():
        Path(f"{gate}.{os.getpid()}").touch()
        while not Path(gate).exists():
            await anyio.sleep(0.02)
    return await model.answer(messages, info)


assistant.agent.model = FunctionModel(answer)
