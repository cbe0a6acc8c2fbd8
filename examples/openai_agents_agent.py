"""An OpenAI Agents SDK agent sets itself a reminder, and is woken by it. Needs the openai-agents extra, and no key."""

from tempfile import TemporaryDirectory

import anyio
from agents import Agent, Usage, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from wakeful import open_scheduler
from wakeful.adapters.agents.openai_agents import OpenAIAgent
from wakeful.adapters.agents.pricing import Price

set_tracing_disabled(True)  # the SDK uploads traces by default

REMINDER = {"action": "create", "task": "Tell the user to stretch.", "wake_in_minutes": 0.02}
offline = ScriptedModel(
    [
        [function_call("schedule", REMINDER, call_id="1")],
        [assistant_message("I will.")],
        [assistant_message("Time to stretch.")],
    ],
    default_usage=Usage(requests=1, input_tokens=500, output_tokens=20, total_tokens=520),
)

assistant = Agent("assistant", model=offline)  # yours goes here


async def main(folder: str) -> None:
    agent = OpenAIAgent(assistant, state=f"{folder}/sessions", tool=True, prices=Price(3, 15))
    async with open_scheduler(f"{folder}/schedules.db", agent) as scheduler, scheduler.events() as events:
        print(await agent.chat(scheduler, "ada", "Remind me in a second to stretch."))
        async for event in events:
            if event.kind == "ended" and event.run:
                print(f"{event.run.outcome}: {event.run.reply} (${event.run.usd})")
                return


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        anyio.run(main, temporary)
