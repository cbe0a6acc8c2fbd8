import pytest

from wakeful import ScheduleTool, open_scheduler


class Agent:
    """Keeps its wakes, and does whatever `act` is set to."""

    def __init__(self):
        self.wakes = []
        self.act = None

    async def __call__(self, wake):
        self.wakes.append(wake)
        await wake.spend(usd=0.01)
        return await self.act(wake) if self.act else "done"


@pytest.fixture
def agent():
    return Agent()


@pytest.fixture
async def scheduler(agent, clock):
    async def inbox(wake):
        return "mail"

    async with open_scheduler(":memory:", agent, clock=clock, monitors={"inbox": inbox}) as scheduler:
        yield scheduler


@pytest.fixture
def tool(scheduler):
    return ScheduleTool(scheduler, session="chat", tz="Europe/Berlin")
