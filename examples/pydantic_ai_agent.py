"""A pydantic-ai agent sets itself a reminder, and is woken by it. Needs the pydantic-ai extra, and no key."""

from tempfile import TemporaryDirectory

import anyio
from pydantic_ai import Agent, ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from wakeful import open_scheduler
from wakeful.adapters.agents.pricing import Price
from wakeful.adapters.agents.pydantic_ai import PydanticAgent

REMINDER = {"action": "create", "task": "Tell the user to stretch.", "wake_in_minutes": 0.02}
ANSWERS = iter([ToolCallPart("schedule", REMINDER), TextPart("I will."), TextPart("Time to stretch.")])


def offline(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    return ModelResponse([next(ANSWERS)])


assistant = Agent(FunctionModel(offline))  # yours goes here


async def main(folder: str) -> None:
    agent = PydanticAgent(assistant, state=f"{folder}/sessions", tool=True, prices=Price(3, 15))
    async with open_scheduler(f"{folder}/schedules.db", agent) as scheduler, scheduler.events() as events:
        print(await agent.chat(scheduler, "ada", "Remind me in a second to stretch."))
        async for event in events:
            if event.kind == "ended" and event.run:
                print(f"{event.run.outcome}: {event.run.reply} (${event.run.usd})")
                return


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        anyio.run(main, temporary)
