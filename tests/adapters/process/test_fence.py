import os
import shutil
import socket

import anyio
import pytest

from tests.adapters.children import a_wake, finished, need_bwrap, run_once, sh, until
from wakeful import AgentFailed, Every, InvalidInput, Schedule, Shape, open_scheduler
from wakeful.adapters.agents.command import CommandAgent


@pytest.fixture
def bwrap():
    need_bwrap()


async def scout(script, *arguments, **options):
    return await CommandAgent(sh(script, *arguments), **options)(a_wake(shape=Shape.SCOUT))


async def test_a_scout_cannot_write_outside_its_scratch_while_a_ship_beside_it_can(bwrap, tmp_path):
    agent, runs = CommandAgent(sh('echo hi > "$1/$WAKEFUL_SESSION"', tmp_path)), {}
    async with open_scheduler(":memory:", agent) as scheduler, anyio.create_task_group() as group:

        async def run(shape):
            series = await scheduler.add(Schedule(Every("1d"), "Write", session=shape, shape=shape))
            runs[shape] = await finished(scheduler, series)

        group.start_soon(run, "scout")
        group.start_soon(run, "ship")
    assert (runs["scout"].outcome, runs["ship"].outcome) == ("failed", "ok")
    assert "Read-only file system" in runs["scout"].reason
    assert os.listdir(tmp_path) == ["ship"]


async def test_the_scratch_folder_is_writable_and_then_removed(bwrap, tmp_path):
    (tmp_path / "kept").write_text("read me")
    (tmp_path / "kept").chmod(0o400)
    script = """set -e; test "$TMPDIR" = "$WAKEFUL_SCRATCH"; cd "$TMPDIR"
        mkdir a; cat "$1/kept" > a/copy; cat a/copy; ln -s "$1" link; chmod 0 a; echo; pwd"""
    read, scratch = (await scout(script, tmp_path)).splitlines()
    assert read == "read me" and not os.path.exists(scratch)
    assert (tmp_path / "kept").stat().st_mode & 0o777 == 0o400


async def test_a_path_that_the_host_names_is_writable(bwrap, tmp_path):
    (out := tmp_path / "out").mkdir()
    await scout('echo hi > "$1/note"', out, writable=[out], store=tmp_path / "schedules.db")
    assert (out / "note").read_text() == "hi\n"


@pytest.mark.parametrize("path", [".", "data", "link", "data/schedules.db", "data/schedules.db-wal"])
def test_a_writable_path_may_not_expose_the_store(tmp_path, path):
    (tmp_path / "data").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "data")
    for name in ("schedules.db", "schedules.db-wal"):
        (tmp_path / "data" / name).touch()
    with pytest.raises(InvalidInput, match="would let a scout write the store"):
        CommandAgent(["true"], writable=[tmp_path / path], store=tmp_path / "data/schedules.db")


async def test_the_store_is_guarded_even_if_the_agent_was_not_told_of_it(bwrap, tmp_path):
    run = await run_once(CommandAgent(["true"], writable=[tmp_path]), store=tmp_path / "s.db", shape="scout")
    assert run.outcome == "failed" and "would let a scout write the store" in run.reason


async def test_a_scout_cannot_write_the_store_and_has_no_rights_or_view_of_the_host(bwrap, tmp_path):
    script = """test -r "$WAKEFUL_STORE" && echo readable; test -w "$WAKEFUL_STORE" && echo writable
        test -e "/proc/$1" && echo sees the scheduler
        grep -E '^(CapEff|NoNewPrivs)' /proc/self/status | tr -d '\t'
        awk '$2 == "/proc" { mode = substr($4, 1, 2) } END { print mode }' /proc/self/mounts"""
    run = await run_once(CommandAgent(sh(script, os.getpid())), store=tmp_path / "s.db", shape="scout")
    assert run.reply.splitlines() == ["readable", "CapEff:0000000000000000", "NoNewPrivs:1", "ro"]


async def test_a_scout_gets_no_way_into_a_database_store(bwrap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "passwords").write_text("hunter2")
    url = f"postgresql://wakeful:hunter2@/wakeful?host={tmp_path}"
    monkeypatch.setenv("DATABASE_URL", url)
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "passwords"))
    script = "env; cat passwords; test -S .s.PGSQL.5432 && echo a-socket; true"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(".s.PGSQL.5432")
        fenced = await scout(script, store=url)
        unfenced = await CommandAgent(sh(script), store=url)(a_wake())
    assert "WAKEFUL_KEY" in fenced and "hunter2" not in fenced and "a-socket" not in fenced
    assert f"WAKEFUL_STORE={url}" in unfenced and unfenced.endswith("hunter2a-socket")


async def test_even_a_daemon_ends_with_its_scout(bwrap, tmp_path):
    os.mkfifo(tmp_path / "held")
    with open(os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as held:
        script = """mkfifo "$TMPDIR/up"; setsid sh -c 'echo > "$TMPDIR/up"; exec sleep 100' 3> "$1/held" &
            cat "$TMPDIR/up"; echo started"""
        assert await scout(script, tmp_path, writable=[tmp_path]) == "started"
        await until(lambda: held.read(1) == b"")  # None while a writer is alive


async def test_a_scouts_monitor_is_fenced_too(bwrap, tmp_path):
    monitor = ["touch", str(tmp_path / "mark")]
    run = await run_once(CommandAgent(["true"]), monitor=monitor, shape="scout")
    assert run.outcome == "failed" and "Read-only" in run.reason and not os.listdir(tmp_path)


async def test_a_scouts_missing_program_is_named(bwrap):
    with pytest.raises(AgentFailed, match="'no-such-program' could not be started: it was not found"):
        await CommandAgent(["no-such-program"])(a_wake(shape=Shape.SCOUT))


@pytest.mark.parametrize(
    ("stand_in", "reason"),
    [(None, "bwrap is not on PATH"), ("echo 'no user namespaces' >&2; exit 1", "no user namespaces")],
)
async def test_without_a_working_bwrap_a_scout_is_refused(tmp_path, monkeypatch, stand_in, reason):
    agent = CommandAgent([shutil.which("touch"), tmp_path / "ran"])
    if stand_in:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{stand_in}\n")
        (tmp_path / "bwrap").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    run = await run_once(agent, shape="scout")
    assert (
        (run.outcome, run.usd) == ("failed", 0) and run.reason.startswith("refused") and reason in run.reason
    )
    assert not (tmp_path / "ran").exists()
