"""Turns in the sessions that agents keep. The released code ran these too."""

import sys
from pathlib import Path

from tests.adapters.agents.scripted import langgraph_agent, openai_agent, pydantic_agent
from tests.adapters.agents.waking import wake
from tests.released.observing import RESTART, plain
from wakeful import open_scheduler
from wakeful.adapters.agents.acp import AcpAgent
from wakeful.testing import VirtualClock

SESSION = "chat-東京"
FRAMEWORKS = {"pydantic-ai": pydantic_agent, "openai-agents": openai_agent, "langgraph": langgraph_agent}


def acp_agent(folder):
    """Its command counts each session's turns in `acp-agent`, and reports a running total of a cent for each."""
    counter = Path(__file__).parents[1] / "adapters/agents/acp_counter.py"
    return AcpAgent([sys.executable, str(counter), str(folder / "acp-agent")], state=folder / "sessions")


async def next_wake(agent, **options):
    clock = VirtualClock(RESTART, patience=30)
    async with open_scheduler(":memory:", agent, clock=clock, **options) as scheduler:
        run = await wake(scheduler, "and now?", session=SESSION, name="next")
    return [run.outcome, run.reply, run.usd]


async def transcript(transcripts, session):
    messages = [[each.role, each.text, each.at, each.key] for each in await transcripts.read(session)]
    return plain({"session": session, "state": await transcripts.state(session), "messages": messages})
