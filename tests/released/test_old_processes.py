"""Upgrading while real processes of the released code still have the store open."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import pytest

from tests.postgres import execute, require
from tests.released.cases import on_disk
from tests.released.observing import RESTART, firing
from wakeful import StoreUnavailable, open_scheduler
from wakeful.testing import VirtualClock

ROOT = Path(__file__).parents[2]
RELEASE = "4b1f87f"
WRITES = ["add", "pause", "run_now", "set a ceiling", "claim", "ack", "turn", "destroy"]

one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])


@pytest.fixture(scope="session")
def released_code(tmp_path_factory):
    command = [
        require(shutil.which("git"), "git"),
        "archive",
        RELEASE,
        "wakeful",
        "kernel",
        "actors",
        "adapters",
    ]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    require(archive.returncode == 0, f"The repository's history, with commit {RELEASE},")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


class OldProcess(subprocess.Popen):
    def __init__(self, code, store, role):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [code, ROOT]))}
        command = [sys.executable, "-m", "tests.released.old_process", store, role]
        super().__init__(
            command, cwd=code, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def answer(self):
        return json.loads(self.stdout.readline())

    def ask(self, order):
        print(order, file=self.stdin, flush=True)
        return self.answer()

    def do(self, order):
        answer = self.ask(order)
        assert answer.get("problem", answer) is None
        return answer["result"]

    def stop(self):
        self.stdin.close()
        assert self.wait() == 0


@pytest.fixture
def start_old(released_code, released):
    def start(role):
        process = stack.enter_context(OldProcess(released_code, released, role))
        stack.callback(process.kill)
        process.opened = process.answer()
        assert Path(process.opened["code"]).is_relative_to(released_code)
        return process

    with ExitStack() as stack:
        yield start


def recorder(keys):
    async def agent(wake):
        keys.append(wake.key)

    return agent


@pytest.mark.parametrize(("ending", "anyio_backend"), [("stops", "asyncio"), ("is killed", "trio")])
async def test_a_new_scheduler_stands_by_until_the_old_one_ends(
    released, kind, start_old, ending, anyio_backend
):
    old, clock, old_keys, new_keys = start_old("fire"), VirtualClock(RESTART, patience=30), [], []
    hourly = old.do("add")
    async with firing(released, recorder(new_keys), clock) as scheduler:
        for runs_so_far in (2, 4):
            old_keys += old.do("advance")
            await clock.advance("2h")
            assert len(await scheduler.runs(hourly)) == runs_so_far
            with pytest.raises(StoreUnavailable, match="older"):
                await scheduler.pause(hourly)
            assert (scheduler.role, new_keys, on_disk(kind, released)[0]) == ("standby", [], 1)

        if ending == "stops":
            old.stop()
        else:
            old.kill()
            old.wait()
            if kind == "postgres":  # stands in for waiting out its lease
                execute(released, "UPDATE wakeful.notes SET at = 0 WHERE key LIKE 'node:%'")
        await clock.advance("2h")

        assert (scheduler.role, scheduler.problem, on_disk(kind, released)[0]) == ("ticker", None, 2)
        runs = (await scheduler.runs(hourly))[::-1]
    first = RESTART + timedelta(minutes=40)
    assert [(run.due_at, run.outcome) for run in runs] == [
        (first + timedelta(hours=n), "ok") for n in range(6)
    ]
    assert [key for key in old_keys + new_keys if key.startswith(hourly)] == [run.key for run in runs]
    assert not set(old_keys) & set(new_keys)


@one_loop
async def test_an_old_manager_that_is_still_open_can_write_nothing(released, kind, start_old, anyio_backend):
    old = start_old("manage")
    hourly = old.do("add")
    async with open_scheduler(released, clock=VirtualClock(RESTART)) as scheduler:
        await scheduler.cancel(hourly)
    migrated = on_disk(kind, released)

    accepted = [order for order in WRITES if "error" not in old.ask(order)]
    old.stop()

    assert (accepted, migrated[0]) == ([], 2)
    assert on_disk(kind, released) == migrated
    assert "Upgrade wakeful" in start_old("manage").opened["error"]


@one_loop
@pytest.mark.parametrize("kind", ["sqlite", "queue"])
async def test_an_old_standby_fires_nothing_from_a_migrated_store(released, kind, start_old, anyio_backend):
    ticker, standby = start_old("fire"), start_old("fire")
    assert standby.opened["role"] == "standby"
    ticker.do("add")
    ticker.stop()
    async with firing(released, recorder([]), VirtualClock(RESTART)) as scheduler:
        assert scheduler.role == "ticker"
    migrated = on_disk(kind, released)

    assert standby.ask("advance")["result"] == []
    standby.stop()
    assert on_disk(kind, released) == migrated
