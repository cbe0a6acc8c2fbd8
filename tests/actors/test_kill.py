"""Real processes, and real `kill -9`."""

import signal
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime

import anyio
import pytest

from wakeful import Every, Schedule, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock

HOST = """
import os, sys, anyio, wakeful
store, log, die_at, idempotent = sys.argv[1:]
seen, landed = 0, set(open(log).read().split())
out = os.open(log, os.O_WRONLY | os.O_APPEND)

async def agent(wake):
    global seen
    if not (idempotent and wake.key in landed):
        os.write(out, f"{wake.key}\\n".encode())
    if (seen := seen + 1) == int(die_at):
        os.kill(os.getpid(), 9)

async def main():
    async with wakeful.open_scheduler(store, agent, idempotent=bool(idempotent)) as scheduler:
        while (health := await scheduler.status()).due or health.runs_in_progress:
            await anyio.sleep(0.02)

anyio.run(main)
"""


@pytest.mark.parametrize("idempotent", ["", "yes"])
def test_a_kill_in_the_middle_of_2000_due_series_repeats_and_loses_nothing(store, tmp_path, idempotent):
    log = tmp_path / "landed"
    log.touch()

    async def seed():
        clock = VirtualClock(datetime.now(UTC))
        async with open_scheduler(store, clock=clock) as manager:
            await manager.add_many(Schedule(Every("1h", clock.now()), f"job {n}") for n in range(2000))

    async def read():
        async with open_scheduler(store) as manager:
            return await manager.list(), await manager.runs()

    anyio.run(seed)
    for die_at, code in ((750, -signal.SIGKILL), (0, 0)):
        host = subprocess.run(
            [sys.executable, "-c", HOST, store, log, str(die_at), idempotent], capture_output=True
        )
        assert host.returncode == code, host.stderr
    everything, runs = anyio.run(read)
    landed = Counter(log.read_text().split())

    assert [(s.status, s.iterations, s.schedule.prompt) for s in everything] == [
        ("active", 1, f"job {n}") for n in range(2000)
    ]
    assert len(runs) == len({run.series_id for run in runs}) == 2000
    assert set(landed.values()) == {1}
    assert all(run.key in landed for run in runs if run.outcome == "ok")
    assert {run.outcome for run in runs} == ({"ok"} if idempotent else {"ok", "crashed"})
