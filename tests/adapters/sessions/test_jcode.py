import json
import os
import subprocess

import pytest

from tests.adapters.children import until
from tests.adapters.sessions.jcode_home import dead_pid, save, stream
from wakeful import Every, InvalidInput, Result, Schedule, StoreError, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.process.pids import is_alive
from wakeful.adapters.sessions.jcode import JcodeSessions

RECENT, OLD = "2030-12-31T23:59:00.123456789Z", "2031-01-01T00:57:00+01:00"


@pytest.fixture
def clock():
    return VirtualClock(patience=30)


@pytest.fixture
def sessions(tmp_path, clock):
    return JcodeSessions(tmp_path, clock=clock)


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({"updated_at": RECENT}, "live"),
        ({"updated_at": OLD}, "crashed"),
        ({"status": "Active", "updated_at": OLD, "last_pid": 1}, "live"),
        ({"status": "Active", "updated_at": RECENT, "last_pid": 0}, "crashed"),
        ({"status": "Closed", "last_pid": 1}, "closed"),
        ({"status": "Reloaded"}, "live"),
        ({"status": "Compacted"}, "live"),
        ({"status": "RateLimited"}, "live"),
        ({"status": {"Crashed": {"message": None}}}, "crashed"),
        ({"status": {"Error": {"message": "no credit"}}}, "crashed"),
    ],
)
async def test_each_status_has_its_state(sessions, tmp_path, fields, state):
    save(tmp_path, "fox", **fields)
    assert await sessions.state("fox") == state


async def test_a_newer_journal_outranks_the_snapshot_even_with_a_torn_last_line(sessions, tmp_path):
    journal = tmp_path / "sessions/fox.journal.jsonl"
    save(tmp_path, "fox", last_pid=dead_pid(), updated_at=OLD)
    line = {"meta": {"last_pid": os.getpid(), "updated_at": RECENT}, "append_messages": ["x" * 100_000]}
    journal.write_text(f'{json.dumps(line)}\n{{"meta": {{"last')
    assert await sessions.state("fox") == "live"
    save(tmp_path, "fox", last_pid=dead_pid(), updated_at="2031-01-01T00:00:00Z")
    assert await sessions.state("fox") == "crashed"


async def test_an_unreadable_session_is_an_error_and_not_a_free_lease(sessions, tmp_path):
    save(tmp_path, "fox").write_text('{"status": "Act')
    with pytest.raises(StoreError, match=r"fox\.json"):
        await sessions.state("fox")


def test_a_mistyped_home_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="is not a folder"):
        JcodeSessions(tmp_path / "jcdoe")


async def test_a_child_saved_as_closed_holds_the_lease_while_its_process_streams(sessions, tmp_path, clock):
    async def agent(wake):
        save(tmp_path, "fox", status="Closed")
        stream(tmp_path, "fox", child.pid)
        return Result.detached("fox")

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        async with open_scheduler(":memory:", agent, sessions=sessions, clock=clock) as scheduler:
            await scheduler.add(Schedule(Every("1h"), "Work"))
            await clock.advance("150m")
            child.kill()
            await until(lambda: not is_alive(child.pid))  # a zombie, since nobody has waited for it
            await clock.advance("1h")
            assert [run.outcome for run in await scheduler.runs()] == ["ok", "skipped", "ok"]


async def test_a_wake_waits_for_jcodes_own_turn(sessions, tmp_path, clock):
    woken = []

    async def agent(wake):
        woken.append(wake.session)

    marker = stream(tmp_path, "fox", os.getpid())
    async with open_scheduler(":memory:", agent, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "Work", session="fox"))
        await clock.advance("1h5s")
        assert woken == []
        marker.unlink()
        await clock.advance("5s")
        assert woken == ["fox"]
