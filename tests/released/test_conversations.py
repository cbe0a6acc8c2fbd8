"""Transcripts and agents' session files that the released code wrote continue their conversations."""

import json
import shutil

import pytest

from tests.adapters.agents.scripted import Script
from tests.released.cases import CASES
from tests.released.comparing import without_the_present
from tests.released.conversations import FRAMEWORKS, SESSION, acp_agent, next_wake, transcript
from tests.released.observing import plain
from wakeful.adapters.sessions.transcripts import Transcripts

RECORDED = json.loads((CASES / "expected-conversations.json").read_bytes())


@pytest.fixture
def folder(tmp_path):
    for name in ("transcripts", "sessions", "acp-agent"):
        shutil.copytree(CASES / name, tmp_path / name)
    return tmp_path


async def test_transcripts_read_as_recorded(folder):
    transcripts, recorded = Transcripts(folder / "transcripts"), RECORDED["transcripts"]
    assert [each["state"] for each in recorded] == ["crashed", "closed", "live"]
    assert [await transcript(transcripts, each["session"]) for each in recorded] == recorded


async def test_a_wake_continues_a_transcript_whose_last_turn_crashed(folder):
    async def agent(wake):
        return "Still here."

    transcripts, before = Transcripts(folder / "transcripts"), RECORDED["transcripts"][0]["messages"]
    await next_wake(agent, sessions=transcripts)
    *kept, note, asked, answered = (await transcript(transcripts, SESSION))["messages"]

    assert kept == before
    assert note[:2] == ["assistant", "[No reply: this turn was interrupted.]"]
    assert (asked[0], asked[1].splitlines()[-1]) == ("user", "and now?")
    assert answered[:2] == ["assistant", "Still here."]


@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_a_framework_gives_its_model_the_conversation_so_far(framework, folder):
    script = Script()
    run = await next_wake(FRAMEWORKS[framework](script, state=folder / "sessions"))
    given = [[role, without_the_present(text), *rest] for role, text, *rest in plain(script.seen[-1])]
    assert {"run": run, "given": given} == RECORDED[framework]


async def test_an_acp_agent_resumes_its_session_and_is_charged_only_the_increase(folder):
    assert await next_wake(acp_agent(folder)) == RECORDED["acp"]["run"] == ["ok", "turn 3", 0.01]
