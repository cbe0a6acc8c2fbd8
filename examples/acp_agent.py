"""Wakes a coding agent over the Agent Client Protocol. Needs the acp extra, and no key.

This file is its own stand-in agent. For a real one, make COMMAND ["gemini", "--acp"] or the like.
"""

import sys
from tempfile import TemporaryDirectory

import acp
import anyio
from acp import schema

from wakeful import Budget, Every, Schedule, open_scheduler
from wakeful.adapters.agents.acp import AcpAgent

COMMAND = [sys.executable, __file__, "--acp"]


class StandIn:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, **_):
        return acp.NewSessionResponse(session_id="only")

    async def prompt(self, session_id, **_):
        reply = schema.AgentMessageChunk(content=schema.TextContentBlock(text="All tests pass."))
        usage = schema.UsageUpdate(used=900, size=200_000, cost=schema.Cost(amount=0.02, currency="USD"))
        for update in (reply, usage):
            await self.client.session_update(session_id, update)
        return acp.PromptResponse(stop_reason="end_turn")


async def main(folder: str) -> None:
    agent = AcpAgent(COMMAND, state=f"{folder}/sessions", allow=["read", "search"])
    async with open_scheduler(f"{folder}/schedules.db", agent) as scheduler, scheduler.events() as events:
        series = await scheduler.add(Schedule(Every("1d"), "Check the tests.", run_budget=Budget(usd=0.50)))
        await scheduler.run_now(series)
        async for event in events:
            if event.kind == "ended" and event.run:
                print(f"{event.run.outcome}: {event.run.reply} (${event.run.usd})")
                return


if __name__ == "__main__":
    if "--acp" in sys.argv:
        anyio.run(acp.run_agent, StandIn())
    else:
        with TemporaryDirectory() as temporary:
            anyio.run(main, temporary)
