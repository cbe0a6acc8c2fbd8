"""The store takes over from a folder of transcripts that the released code wrote."""

import json
import os
import shutil

import pytest

from tests.adapters.children import need_bwrap
from tests.released.cases import CASES
from tests.released.conversations import SESSION, transcript
from tests.released.observing import RESTART
from wakeful import Every, InvalidInput, Schedule, open_scheduler
from wakeful.adapters.agents.command import CommandAgent
from wakeful.adapters.sessions.stored import StoredTranscripts
from wakeful.testing import VirtualClock

RECORDED = json.loads((CASES / "expected-conversations.json").read_bytes())["transcripts"]
_, CLOSED, LIVE = (each["session"] for each in RECORDED)


@pytest.fixture
def folder(tmp_path):
    copy = shutil.copytree(CASES / "transcripts", tmp_path / "app/transcripts")
    for path in copy.rglob("*.jsonl"):
        os.utime(path, (RESTART.timestamp(), RESTART.timestamp()))
    return copy


@pytest.fixture
def sessions(folder):
    return StoredTranscripts(earlier=folder)


@pytest.fixture
def clock():
    return VirtualClock(RESTART, patience=30)


async def agent(wake):
    return "Still here."


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_they_are_read_first_and_never_written(folder, sessions, clock):
    before = files_in(folder)
    async with open_scheduler(":memory:", agent, sessions=sessions, clock=clock) as scheduler:
        assert [await transcript(sessions, each["session"]) for each in RECORDED] == RECORDED
        await scheduler.add(Schedule(Every("1h"), "and now?", session=SESSION))
        await clock.advance("1h")
        await sessions.close(LIVE)
        await sessions.keep_open(CLOSED)
        await sessions.append(CLOSED, "user", "Hello")

        *kept, note, asked, answered = (await transcript(sessions, SESSION))["messages"]
        assert kept == RECORDED[0]["messages"]
        assert note[:2] == ["assistant", "[No reply: this turn was interrupted.]"]
        assert (asked[1].splitlines()[-1], answered[1]) == ("and now?", "Still here.")
        everything = await sessions.read(SESSION)
        assert await sessions.read(SESSION, last=5) == everything[-4:]
        assert await sessions.recent(SESSION, turns=1) == everything[:2] + everything[-2:]
        assert [await sessions.state(each) for each in (SESSION, CLOSED, LIVE)] == [
            "closed",
            "live",
            "closed",
        ]
    assert files_in(folder) == before


async def test_forgetting_takes_both_parts(folder, sessions, clock):
    async with open_scheduler(":memory:", sessions=sessions, clock=clock):
        for each in RECORDED:
            await sessions.append(each["session"], "user", "Hello")
            await sessions.forget(each["session"])
            assert (await sessions.read(each["session"]), await sessions.state(each["session"])) == (
                [],
                "gone",
            )
        assert list(folder.rglob("*.jsonl")) == []
        shutil.rmtree(folder)
        await sessions.forget(SESSION)
        assert await sessions.read(SESSION) == [] and not folder.exists()


async def test_spawned_ones_expire_with_history_but_not_at_a_jump_of_the_clock(folder, sessions, clock):
    async with open_scheduler(":memory:", agent, sessions=sessions, history_age="10m", clock=clock):
        await clock.advance("2m")
        clock.jump("3650d")
        await clock.advance("2m")
        assert len(list(folder.glob("spawned/*/*.jsonl"))) == 2
        await clock.advance("12m")
        assert list(folder.glob("spawned/*/")) == []
        assert await transcript(sessions, SESSION) == RECORDED[0]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_they_stay_hidden_from_scouts(folder, sessions, clock):
    need_bwrap()
    (folder.parent / "notes.jsonl").write_text("in plain sight")
    scout = CommandAgent(["sh", "-c", "find . -name '*.jsonl' -exec cat {} +"])
    async with open_scheduler(":memory:", scout, sessions=sessions, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every("1h"), "Look", shape="scout", cwd=folder.parent))
        await clock.advance("1h")
        assert (await scheduler.run(series)).reply == "in plain sight"


def test_a_file_is_refused_as_the_folder(folder):
    with pytest.raises(InvalidInput, match="is not a folder"):
        StoredTranscripts(earlier=next(folder.glob("*.jsonl")))
