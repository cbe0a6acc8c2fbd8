"""An owner of the released code is erased too, though nothing then recorded whose a file was."""

import shutil

import pytest

from tests.actors.traces import traces
from tests.adapters.agents.scripted import Script, pydantic_agent
from tests.released.cases import CASES
from tests.released.conversations import SESSION
from tests.released.observing import CRASH
from wakeful import Conflict, open_scheduler
from wakeful.adapters.sessions.stored import StoredTranscripts
from wakeful.adapters.sessions.transcripts import Transcripts
from wakeful.testing import VirtualClock


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(("kind", "stored"), [("sqlite", False), ("sqlite", True), ("postgres", True)])
async def test_an_owner_goes_from_the_store_and_from_the_sessions(released, tmp_path, stored):
    for name in ("transcripts", "sessions"):
        shutil.copytree(CASES / name, tmp_path / name)
    async with open_scheduler(released, clock=VirtualClock(CRASH)) as manager:
        with pytest.raises(Conflict, match="no scheduler"):
            await manager.purge("zoë", timeout=0)
    agent, sessions = (
        pydantic_agent(Script(), state=tmp_path / "sessions"),
        StoredTranscripts(earlier=tmp_path / "transcripts")
        if stored
        else Transcripts(tmp_path / "transcripts"),
    )
    async with open_scheduler(released, agent, sessions=sessions, clock=VirtualClock(CRASH)) as scheduler:
        assert (await scheduler.purge("zoë")).shared_sessions == ()
    assert traces("zoë", tmp_path, released) == traces(SESSION, tmp_path, released) == []
