"""Ctrl-C under trio, with a real process and a real signal."""

import signal
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from wakeful import open_scheduler

HOST = [sys.executable, Path(__file__).with_name("interrupted_host.py")]


def outcomes(store):
    async def read():
        async with open_scheduler(store) as scheduler:
            return {(run.outcome, run.reply) for run in await scheduler.runs()}

    return anyio.run(read)


@pytest.mark.parametrize("where", ["agent", "child", "observer"])
def test_ctrl_c_lets_the_run_finish_and_comes_out_of_trio_run(tmp_path, where):
    host = subprocess.run([*HOST, tmp_path / "s.db", where], capture_output=True, text=True, timeout=60)
    assert (host.returncode, host.stderr) == (130, "")
    assert outcomes(tmp_path / "s.db") == {("ok", "finished")}


def test_a_second_ctrl_c_breaks_into_an_agent_that_never_awaits(tmp_path):
    host = subprocess.run([*HOST, tmp_path / "s.db", "stuck"], capture_output=True, text=True, timeout=60)
    assert host.returncode == 130, host.stderr
    assert outcomes(tmp_path / "s.db") == {("failed", None)}


def test_ctrl_c_under_load_leaves_no_run_open(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*HOST, tmp_path / "s.db", "load"], text=True, **pipes) as host:
        try:
            for _ in range(300):  # one for each run that has ended
                assert host.stdout.readline()
            host.send_signal(signal.SIGINT)
            _, errors = host.communicate(timeout=60)
        finally:
            host.kill()
    assert (host.returncode, errors) == (130, "")
    assert outcomes(tmp_path / "s.db") - {("skipped", None)} == {("ok", None)}
