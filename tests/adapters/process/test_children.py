import asyncio
import json
import os
import signal
import subprocess
import sys
import tracemalloc

import anyio
import pytest

from tests.adapters.children import (
    Logging,
    a_wake,
    all_dead,
    finished,
    held_open,
    need_bwrap,
    pids_in,
    run_once,
    sh,
    until,
)
from wakeful import AgentFailed, Budget, Every, Schedule, open_scheduler
from wakeful.adapters.agents.command import CommandAgent
from wakeful.adapters.process import reaper
from wakeful.adapters.process.children import MONITOR_OUTPUT_KEPT, open_child, run_monitor
from wakeful.adapters.process.keeper import process_status
from wakeful.adapters.process.pids import is_alive
from wakeful.adapters.process.pipes import LINE_KEPT

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper and /proc")


async def test_arguments_reach_the_program_without_a_shell():
    assert await run_monitor(["echo", "$HOME", "a; b", "*"], a_wake()) == "$HOME a; b *\n"


async def test_a_child_learns_its_run_and_none_of_the_secrets(monkeypatch, tmp_path):
    secrets = {"WAKEFUL_TOKEN": "t", "WAKEFUL_WEBHOOK_SECRET": "s", "MY_HOOK": "whsec_c2VjcmV0"}
    outer = {"WAKEFUL_SCRATCH": "stale", "WAKEFUL_BUDGET_TOKENS": "5", "PWD": "/stale"}
    for name, value in (secrets | outer | {"MODEL_API_KEY": "kept"}).items():
        monkeypatch.setenv(name, value)
    run = await run_once(
        CommandAgent(["env"], env={"EXTRA": "1"}, output="text"),
        store=tmp_path / "s.db",
        session="ops",
        name="nightly",
        metadata={"team": "é\n"},
        model="small",
        allow=["edit", "read"],
        run_budget=Budget(usd=0.00005, steps=7),
        cwd=tmp_path,
    )
    env = dict(line.partition("=")[::2] for line in run.reply.splitlines())
    assert json.loads(env.pop("WAKEFUL_METADATA")) == {"team": "é\n"}
    assert {name: value for name, value in env.items() if name.startswith("WAKEFUL_")} == {
        "WAKEFUL_SESSION": "ops",
        "WAKEFUL_KEY": run.key,
        "WAKEFUL_SERIES": run.series_id,
        "WAKEFUL_STORE": str(tmp_path / "s.db"),
        "WAKEFUL_NAME": "nightly",
        "WAKEFUL_DUE_AT": run.due_at.isoformat(),
        "WAKEFUL_MODEL": "small",
        "WAKEFUL_ALLOW": "read,edit",
        "WAKEFUL_BUDGET_USD": "0.00005",
        "WAKEFUL_BUDGET_STEPS": "7",
    }
    assert env["PWD"] == str(tmp_path)
    assert (env["MODEL_API_KEY"], env["EXTRA"], "MY_HOOK" in env) == ("kept", "1", False)


async def test_metadata_that_no_variable_can_hold_is_left_out_with_a_note():
    run = await run_once(CommandAgent(sh('echo "${WAKEFUL_METADATA-unset}"')), metadata={"a": "語" * 60_000})
    assert (run.outcome, run.reply) == ("ok", "unset") and "WAKEFUL_METADATA was not set" in run.reason


async def test_the_schedules_cwd_wins_and_a_missing_one_costs_nothing(tmp_path):
    assert await run_monitor(["pwd", "-P"], a_wake()) == f"{os.getcwd()}\n"
    agent = CommandAgent(["pwd", "-P"], cwd="/")
    assert await agent(a_wake(cwd=str(tmp_path))) == str(tmp_path.resolve())
    assert await run_monitor(["pwd", "-P"], a_wake(cwd=str(tmp_path))) == f"{tmp_path.resolve()}\n"
    with pytest.raises(AgentFailed, match=r"its cwd, .*gone, does not exist") as failure:
        await agent(a_wake(cwd=str(tmp_path / "gone")))
    assert failure.value.spent_nothing


async def test_stderr_is_logged_line_by_line_and_an_endless_line_is_cut():
    script = r"exec >&2; printf 'one\r\n\n'; head -c 100000 /dev/zero | tr '\0' x; printf '\nlast'"
    logged = []
    async with open_child(sh(script), a_wake(running=Logging(logged))) as child:
        await child.wait()
    assert logged == ["one", "x" * LINE_KEPT, "last"]


@on_linux
async def test_a_paused_child_is_frozen_until_the_last_pause_ends_and_can_still_be_stopped():
    async with open_child(["cat"]) as child:
        with child.paused():
            with child.paused():
                await until(lambda: process_status(child.pid)[0] == b"T")
            assert process_status(child.pid)[0] == b"T"
        await child.stdin.send(b"ping")
        assert await child.stdout.receive() == b"ping"
        with child.paused():
            child.stop()
            assert (await child.wait(), child.stopped) == (-signal.SIGTERM, True)
        with child.paused():
            assert not is_alive(child.pid)


async def test_a_process_that_left_the_group_as_it_was_frozen_goes_on_after_the_pause():
    async with open_child(sh("setsid sh -c 'echo $$; kill -STOP $$; echo on'; cat")) as child:
        pid = int(await child.stdout.receive())
        with child.paused():
            await until(lambda: process_status(pid)[0] == b"T")
        assert await child.stdout.receive() == b"on\n"


async def test_a_stop_signal_comes_before_term():
    script = "trap 'echo int; exit 3' INT; trap 'echo term' TERM; echo up; while :; do sleep 0.05; done"
    async with open_child(sh(script), stop_signal=signal.SIGINT) as child:
        await child.stdout.receive()
        child.stop()
        assert (await child.stdout.receive(), await child.wait()) == (b"int\n", 3)


@on_linux
async def test_a_child_gets_no_descriptor_or_ignored_signal_of_its_keeper():
    listed = await run_monitor(sh("ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status"), a_wake())
    *words, ignored = listed.split()
    assert words == ["0", "1", "2", "SigBlk:", "0" * 16, "SigIgn:"]
    assert int(ignored, 16) & ~(0b11 << 31) == 0  # under make, the C library's own two come ignored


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


@on_linux
async def test_a_daemon_with_the_pipes_and_no_environment_gets_term_and_ends_with_the_run(tmp_path):
    daemon = 'trap "echo > term; exit" TERM; sleep 100 & echo $$ $! > up; wait'
    script = 'mkfifo up; (env -i setsid sh -c "$1" &); cat up'
    pids = await CommandAgent(sh(script, daemon), cwd=tmp_path)(a_wake("x" * 250_000))
    assert [is_alive(int(pid)) for pid in pids.split()] == [False, False]
    assert (tmp_path / "term").exists()


@on_linux
async def test_processes_that_ignore_term_and_go_on_forking_into_new_sessions_are_ended(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(reaper, "TERM_GRACE", 0.05)
    (tmp_path / "grow").write_text(
        'echo; [ "$1" = 0 ] || for _ in 1 2; do setsid sh grow $(($1 - 1)) & done; sleep 100'
    )
    with held_open(tmp_path / "held") as held:
        async with open_child(sh("trap '' TERM; exec sh grow 7 3> held"), cwd=tmp_path) as child:
            born = 0
            while born < 15:
                born += len(await child.stdout.receive())
            assert held.read(1) is None
        assert held.read(1) == b""


async def test_a_child_whose_keeper_is_killed_ends_with_its_group():
    async with open_child(sh("sleep 100 & echo $PPID $$ $!; wait")) as child:
        keeper, *pids = map(int, (await child.stdout.receive()).split())
        os.kill(keeper, signal.SIGKILL)
        assert await child.wait() == -signal.SIGKILL
    await all_dead(pids)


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
    with pytest.raises(AgentFailed, match="exited with status 137"):
        await run_monitor(sh("exit 137"), a_wake())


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
from wakeful.adapters.process import reaper
from wakeful import Every, Schedule, open_scheduler
from wakeful.adapters.agents.command import CommandAgent

async def main(folder, shape, script):
    agent = CommandAgent(["sh", "-c", script, "sh", folder], writable=[folder])
    async with open_scheduler(":memory:", agent) as scheduler:
        await scheduler.run_now(await scheduler.add(Schedule(Every("1d"), "Work", shape=shape)))
        await anyio.sleep(100)

reaper.TERM_GRACE = 0.05
anyio.run(main, *sys.argv[1:])
"""


@on_linux
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("shape", ["ship", "scout"])
async def test_all_that_a_killed_scheduler_started_is_ended_even_if_it_was_frozen(
    tmp_path, shape, anyio_backend
):
    if shape == "scout":
        need_bwrap()
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)  # at its end once every writer is dead
    script = """cat > /dev/null; trap "" TERM; exec 3> "$1/held"
        setsid sleep 100 & echo "$WAKEFUL_SCRATCH" > "$1/up"; kill -STOP $$"""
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
