"""What the tests of costs and errors share."""

import agents
import pydantic_ai
import pytest

from tests.adapters.agents.clients import on
from tests.adapters.agents.mock_answers import Failure
from tests.adapters.agents.waking import wake
from wakeful import open_scheduler
from wakeful.actors.virtual_clock import VirtualClock

# A provider may retire the models that the mock serves.
retired_models_too = pytest.mark.filterwarnings("ignore::pydantic_ai.exceptions.DeprecatedModelWarning")

each_adapter = on("/responses")
streaming = on("pydantic-ai", "langgraph")
BUSY = Failure(429, retry_after=20)


@pytest.fixture
def worked():
    return []


@pytest.fixture
def work(worked):
    async def work() -> str:
        """Does some work."""
        worked.append(True)
        return "worked"

    return work


def serve(agent, **settings):
    return open_scheduler(":memory:", agent, clock=VirtualClock(patience=30), **settings)


async def play(scheduler, provider, *script, **options):
    """One run against these answers. Whatever its outcome, it must be booked at what they cost."""
    provider.script, provider.requests = list(script), []
    run = await wake(scheduler, "hello", target="spawn", **options)
    await scheduler.clock.advance("5m")
    [run] = await scheduler.runs(run.series_id)
    assert not provider.script and len(provider.requests) == len(script), run
    assert (run.usd, run.estimated) == (pytest.approx(provider.usd, rel=0.01), False), (run, script)
    return run


def asking_another(pair, model):
    """A tool that runs an agent of its own, and passes nothing of the run on to it."""

    async def work() -> str:
        """Asks another agent."""
        if pair.framework == "pydantic-ai":
            return (await pydantic_ai.Agent(model).run("help")).output
        if pair.framework == "openai-agents":
            return (await agents.Runner.run(agents.Agent("other", model=model), "help")).final_output
        return (await model.ainvoke("help", {"callbacks": []})).text

    return work
