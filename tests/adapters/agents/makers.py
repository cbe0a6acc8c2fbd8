"""Each framework's agent on the scripted model, as fixtures."""

from functools import partial

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.adapters.agents.scripted import Script, langgraph_agent, openai_agent, pydantic_agent

CALL = 0.0035  # what the scripted usage costs with gpt-4o
MAKERS = {"pydantic-ai": pydantic_agent, "openai-agents": openai_agent, "langgraph": langgraph_agent}
one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])  # for what does not depend on the loop
files_only = pytest.mark.parametrize("make", list(MAKERS), indirect=True)


@pytest.fixture
def script():
    return Script()


@pytest.fixture(params=[*MAKERS, "langgraph-threads"])
def make(request, script, tmp_path):
    """Each call makes a new agent on the same storage, as a restart would."""
    if request.param == "langgraph-threads":
        return partial(langgraph_agent, script, InMemorySaver(), in_thread=True)
    return partial(MAKERS[request.param], script, state=tmp_path / "sessions")
