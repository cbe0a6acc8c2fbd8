import asyncio
import os
import signal
import subprocess
import sys
import tracemalloc

import anyio
import pytest

from tests.adapters.children import a_wake, all_dead, finished, need_bwrap, pids_in, run_once, sh, until
from wakeful import AgentFailed, Every, Schedule, open_scheduler
from wakeful.adapters.agents.command import CommandAgent
from wakeful.adapters.process import reaper
from wakeful.adapters.process.children import MONITOR_OUTPUT_KEPT, open_child, run_monitor
from wakeful.adapters.process.pids import is_alive


async def test_arguments_reach_the_program_without_a_shell():
    assert await run_monitor(["echo", "$HOME", "a; b", "*"], a_wake()) == "$HOME a; b *\n"


async def test_a_child_learns_its_run_and_none_of_the_secrets(monkeypatch, tmp_path):
    secrets = {"WAKEFUL_TOKEN": "t", "WAKEFUL_WEBHOOK_SECRET": "s", "MY_HOOK": "whsec_c2VjcmV0"}
    for name, value in (secrets | {"MODEL_API_KEY": "kept", "WAKEFUL_SCRATCH": "stale"}).items():
        monkeypatch.setenv(name, value)
    run = await run_once(CommandAgent(["env"], env={"EXTRA": "1"}), store=tmp_path / "s.db", session="ops")
    env = dict(line.partition("=")[::2] for line in run.reply.splitlines())
    assert {name: value for name, value in env.items() if name.startswith("WAKEFUL_")} == {
        "WAKEFUL_SESSION": "ops",
        "WAKEFUL_KEY": run.key,
        "WAKEFUL_SERIES": run.series_id,
        "WAKEFUL_STORE": str(tmp_path / "s.db"),
    }
    assert (env["MODEL_API_KEY"], env["EXTRA"], "MY_HOOK" in env) == ("kept", "1", False)


async def test_a_child_leads_its_own_process_group():
    async with open_child(["cat"]) as child:
        assert os.getpgid(child.pid) == child.pid != os.getpgrp()
        await child.stdin.send(b"ping")
        assert await child.stdout.receive() == b"ping"
    assert not is_alive(child.pid)


async def test_cancelling_a_series_ends_the_whole_group_with_term_first(tmp_path):
    script = 'trap \'echo > "$1/term"; exit\' TERM; sleep 100 & echo $$ $! > "$1/pids"; wait'
    async with open_scheduler(":memory:", CommandAgent(sh(script, tmp_path))) as scheduler:
        series = await scheduler.add(Schedule(Every("1d"), "Work"))
        await scheduler.run_now(series)
        pids = await pids_in(tmp_path / "pids")
        await scheduler.cancel(series)
        await all_dead(pids)
    assert (tmp_path / "term").exists()


async def test_a_group_that_ignores_term_is_killed_within_the_grace(tmp_path):
    script = 'trap "" TERM; sleep 100 & echo $$ $! > "$1"; wait'
    run = await run_once(CommandAgent(sh(script, tmp_path / "pids")), timeout="1s")
    assert (run.outcome, run.reason) == ("timed_out", "it ran past its timeout of 1s")
    await all_dead(await pids_in(tmp_path / "pids"))


async def test_a_background_process_is_ended_with_its_command():
    await all_dead([int(await run_monitor(sh("sleep 100 & echo $!"), a_wake()))])


async def test_a_grandchild_that_left_the_group_with_the_pipes_does_not_hang_the_run():
    script = (
        "import subprocess as s; print(s.Popen(['sleep', '100'], start_new_session=True).pid, flush=True)"
    )
    pid = int(await CommandAgent([sys.executable, "-S", "-c", script])(a_wake("x" * 250_000)))
    assert is_alive(pid)
    os.kill(pid, signal.SIGKILL)


async def test_a_big_prompt_that_is_never_read_does_not_block_big_output():
    agent = CommandAgent(sh("head -c 300000 /dev/zero >&2; yes | head -c 300000"))
    assert len(await agent(a_wake("x" * 250_000))) == 299_999


@pytest.mark.parametrize(
    ("content", "mode", "message"),
    [
        (None, 0, "it was not found"),
        ("#!/bin/sh\n", 0o600, "chmod"),
        ("echo hi\n", 0o700, "a #! line"),
        ("#!/bin/sh\r\necho hi\r\n", 0o700, "does not end in CR"),
    ],
)
async def test_a_program_that_cannot_start_says_why(tmp_path, content, mode, message):
    program = tmp_path / "check"
    if content:
        program.write_bytes(content.encode())
        program.chmod(mode)
    with pytest.raises(AgentFailed, match=f"check' could not be started.*{message}"):
        await run_monitor([str(program)], a_wake())


async def test_a_failure_shows_the_end_of_stderr():
    run = await run_once(CommandAgent(sh("seq 100000 >&2; echo 'no such branch' >&2; exit 3")))
    assert run.outcome == "failed"
    assert run.reason.startswith("sh exited with status 3: ")
    assert run.reason.endswith("100000\nno such branch")


async def test_a_death_by_signal_is_named():
    with pytest.raises(AgentFailed, match="was ended by signal 9"):
        await run_monitor(sh("kill -9 $$"), a_wake())


async def test_a_monitors_output_is_capped_and_a_change_past_the_cap_still_shows():
    script = 'head -c 20000000 /dev/zero | tee /dev/stderr; echo "$1"'
    tracemalloc.start()
    try:
        red = await run_monitor(sh(script, "red"), a_wake())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(red) < MONITOR_OUTPUT_KEPT + 200 and peak < 10_000_000
    assert red != await run_monitor(sh(script, "tan"), a_wake())


async def test_a_command_monitor_reports_changes_and_its_timeout_fails_the_run(tmp_path):
    async with open_scheduler(":memory:", CommandAgent(["cat"])) as scheduler:
        seen = await scheduler.add(Schedule(Every("1d"), "Explain", monitor=["printf", r"red \377"]))
        slow = await scheduler.add(
            Schedule(Every("1d"), "Explain", monitor=["sleep", "100"], monitor_timeout="0.1s")
        )
        assert "```\nred \ufffd\n```" in (await finished(scheduler, seen)).reply
        run = await finished(scheduler, slow)
    assert (run.outcome, run.reason) == ("failed", "its monitor timed out after 0.1s")


async def test_an_error_in_the_block_comes_out_as_itself(monkeypatch):
    monkeypatch.setattr(reaper, "TERM_GRACE", 0.05)
    with pytest.raises(KeyError):
        async with open_child(sh("trap '' TERM; echo; sleep 100")) as child:
            await child.stdout.receive()
            raise KeyError
    assert child.returncode == -signal.SIGKILL


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
async def test_no_descriptor_is_left_however_early_the_interrupt_comes():
    await run_monitor(["true"], a_wake())
    before = len(os.listdir("/proc/self/fd"))
    for delay in (0, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.05):
        with anyio.move_on_after(delay) as scope:
            await run_monitor(["sleep", "100"], a_wake())
        assert scope.cancelled_caught
    with pytest.raises(AgentFailed):
        await run_monitor(["no-such-program"], a_wake())
    await until(lambda: len(os.listdir("/proc/self/fd")) <= before)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_asyncios_own_cancellation_ends_the_group_and_is_not_swallowed(tmp_path, anyio_backend):
    script = """echo '{"result": "Hi"}'; sleep 100 & echo $$ $! > "$1"; wait"""
    task = asyncio.create_task(CommandAgent(sh(script, tmp_path / "pids"), output="jsonl")(a_wake()))
    pids = await pids_in(tmp_path / "pids")
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    await all_dead(pids)


HOST = """
import sys, anyio
from wakeful import Every, Schedule, open_scheduler
from wakeful.adapters.agents.command import CommandAgent

async def main(folder, shape, script):
    agent = CommandAgent(["sh", "-c", script, "sh", folder], writable=[folder])
    async with open_scheduler(":memory:", agent) as scheduler:
        await scheduler.run_now(await scheduler.add(Schedule(Every("1d"), "Work", shape=shape)))
        await anyio.sleep(100)

anyio.run(main, *sys.argv[1:])
"""


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("shape", ["ship", "scout"])
async def test_the_group_of_a_killed_scheduler_is_ended(tmp_path, shape, anyio_backend):
    if shape == "scout":
        need_bwrap()
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)  # at its end once every writer is dead
    script = 'cat > /dev/null; trap "" TERM; exec 3> "$1/held"; sleep 100 & echo "$WAKEFUL_SCRATCH" > "$1/up"; wait'
    with subprocess.Popen([sys.executable, "-c", HOST, tmp_path, shape, script]) as host:
        try:
            await until(lambda: (tmp_path / "up").exists() and (tmp_path / "up").read_text())
            scratch = (tmp_path / "up").read_text().strip()
            assert os.path.isdir(scratch) == (shape == "scout")
            with pytest.raises(BlockingIOError):
                os.read(held, 1)
        finally:
            host.kill()
    with anyio.fail_after(30):
        await anyio.wait_readable(held)
    assert os.read(held, 1) == b""
    os.close(held)
    await until(lambda: not os.path.exists(scratch))
