"""For tests of real child processes."""

import os
import shutil
import subprocess
from functools import cache

import anyio
import pytest

from wakeful import Budget, Every, Schedule, Wake, open_scheduler
from wakeful.adapters.process.pids import is_alive


def sh(script, *arguments):
    return ["sh", "-c", script, "sh", *map(str, arguments)]


def a_wake(text="Check the build", **fields):
    return Wake("recur_1", "recur_1:7", text, "ops", **fields)


class Logging:
    """Stands behind a wake as its run, and keeps what is logged or noted."""

    def __init__(self, lines):
        self.log = lines.append

    def remark(self, text, *, unmetered):
        self.log(text)

    async def budget_left(self):
        return Budget()


def held_open(path):
    """A new FIFO. Reading it gives None while a process holds it for writing, and b"" once all have ended."""
    os.mkfifo(path)
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)


def git(folder, *arguments):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"]
    command = ["git", "-C", folder, *settings, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


async def until(condition):
    with anyio.fail_after(30):
        while not (found := condition()):
            await anyio.sleep(0.01)
    return found


async def pids_in(path):
    """Waits for a line of process ids."""
    await until(lambda: path.exists() and path.read_text().endswith("\n"))
    return [int(pid) for pid in path.read_text().split()]


async def all_dead(pids):
    await until(lambda: not any(map(is_alive, pids)))


async def finished(scheduler, series):
    """Runs a series now, and returns the record of that run."""
    async with scheduler.events() as events:
        key = await scheduler.run_now(series)
        with anyio.fail_after(60):
            async for event in events:
                if event.kind == "ended" and event.run.key == key:
                    return event.run


async def run_once(agent, *, store=":memory:", **options):
    async with open_scheduler(store, agent) as scheduler:
        series = await scheduler.add(Schedule(Every("1d"), "Check the build", **options))
        return await finished(scheduler, series)


@cache
def _bwrap_works():
    trial = ["bwrap", "--unshare-all", "--share-net", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return bool(shutil.which("bwrap")) and subprocess.run(trial, capture_output=True).returncode == 0


def need_bwrap():
    if not _bwrap_works():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("bubblewrap does not work here")
