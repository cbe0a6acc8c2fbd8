"""Real processes, and real `kill -9`."""

import json
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import anyio
import pytest

from wakeful import After, Every, OnSignal, Schedule, open_scheduler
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


LISTENING_HOST = """
import datetime, json, os, sys, anyio, wakeful
store, log, stage = sys.argv[1:]
out, made_up = os.open(log, os.O_WRONLY | os.O_APPEND), 0

def die_if(condition):
    if condition:
        os.kill(os.getpid(), 9)

async def agent(wake):
    global made_up
    causes = [each.payload for each in wake.signals] or [wake.due_at.isoformat()]
    os.write(out, json.dumps([wake.name, wake.key, wake.attempt, causes]).encode() + b"\\n")
    made_up += wake.backfill
    die_if(stage == "backfill" and made_up == 5)
    return "after " + wake.name if wake.name.startswith("link") else None

async def main():
    async with wakeful.open_scheduler(store, agent, idempotent=True, max_unmetered_calls=None) as scheduler:
        if stage == "backfill":
            now = datetime.datetime.now(datetime.UTC)
            await scheduler.backfill("daily", now - datetime.timedelta(days=12), now)
        elif stage == "chain":
            scheduler.observe(lambda event: die_if(event.kind == "ended" and event.run.name == "link-2"))
            await scheduler.signal("chain", "go")
        elif stage != "finish":
            await scheduler.signal(stage, "for " + stage, id="1")
            die_if(True)
        if stage != "finish":
            await anyio.sleep(30)
            sys.exit("it did not come to its kill")
        assert [(await scheduler.signal(name, id="1")).repeated for name in ("one", "many")] == [True, True]
        while (await scheduler.budgets.get()).spent_total.runs < 1600:
            await anyio.sleep(0.02)
        while (health := await scheduler.status()).due or health.runs_in_progress:
            await anyio.sleep(0.02)

anyio.run(main)
"""


def test_kills_after_a_signal_within_a_chain_a_backfill_and_a_spread_repeat_and_lose_nothing(store, tmp_path):
    log, start = tmp_path / "landed", datetime.now(UTC) - timedelta(days=20, hours=12)
    log.touch()
    many = [f"many-{n}" for n in range(1600)]
    triggers = {
        "one": OnSignal("one"),
        "link-0": OnSignal("chain"),
        **{f"link-{n}": After(f"link-{n - 1}") for n in range(1, 6)},
        "daily": Every("1d", start),
        **dict.fromkeys(many, OnSignal("many")),
    }

    async def seed():
        async with open_scheduler(store) as manager:
            await manager.add_many(
                Schedule(each, "x", name=name, retries=5) for name, each in triggers.items()
            )

    async def read():
        async with open_scheduler(store) as manager:
            return {each.schedule.name: each for each in await manager.list()}, await manager.runs()

    def host(stage):
        """Returns every call of the agent so far."""
        done = subprocess.run([sys.executable, "-c", LISTENING_HOST, store, log, stage], capture_output=True)
        assert done.returncode == (0 if stage == "finish" else -signal.SIGKILL), done.stderr
        return [json.loads(line) for line in log.read_text().splitlines()]

    anyio.run(seed)
    assert host("one") == []
    assert {name for name, *_ in host("chain")} - {"one"} == {"link-0", "link-1", "link-2"}
    assert [name for name, *_ in host("backfill")].count("daily") == 5
    host("many")
    everything, _ = anyio.run(read)
    assert (
        0 < sum(everything[name].signals_waiting + everything[name].iterations for name in many) < len(many)
    )
    calls = host("finish")
    everything, runs = anyio.run(read)

    causes = defaultdict(dict)
    for name, key, _, given in calls:
        assert causes[name].setdefault(key, given) == given
    assert {name: [cause for given in each.values() for cause in given] for name, each in causes.items()} == {
        "one": ["for one"],
        "link-0": ["go"],
        **{f"link-{n}": [f"after link-{n - 1}"] for n in range(1, 6)},
        "daily": [(start + timedelta(days=days)).isoformat() for days in range(9, 21)],
        **{name: ["for many"] for name in many},
    }
    assert len({(key, attempt) for _, key, attempt, _ in calls}) == len(calls)
    assert sorted((run.key, run.outcome) for run in runs) == sorted({(key, "ok") for _, key, *_ in calls})
    assert not any(each.signals_waiting or each.backfill_left for each in everything.values())
