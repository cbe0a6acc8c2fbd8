"""Three real nodes and 10,000 series, with the real lease, while nodes die and freeze and the database crashes."""

import signal
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import anyio
import pytest

from wakeful import Budget, Every, Schedule, StoreUnavailable, open_scheduler

SERIES, ITERATIONS, PERIOD = 10_000, 2, 10


@pytest.fixture
def anyio_backend():
    return "asyncio"  # the nodes use both


class Fleet:
    def __init__(self, url, folder):
        self.url, self.folder, self.processes = url, folder, []

    def start(self):
        number = len(self.processes)
        script = Path(__file__).with_name("postgres_node.py")
        command = [
            sys.executable,
            script,
            self.url,
            self.folder / f"{number}.keys",
            ("asyncio", "trio")[number % 2],
        ]
        with (self.folder / f"{number}.log").open("w") as log:
            self.processes.append(subprocess.Popen(command, stderr=log))
        return self.processes[-1]

    def read(self, suffix):
        return "".join(path.read_text() for path in self.folder.glob(f"*.{suffix}"))


@pytest.fixture
def fleet(postgres_url, tmp_path):
    yield (fleet := Fleet(postgres_url, tmp_path))
    for process in fleet.processes:
        process.kill()
        process.wait()


@pytest.mark.timeout(300)
async def test_no_occurrence_starts_twice_or_goes_missing_and_the_ledger_adds_up(
    fleet, cluster, postgres_url
):
    async def until(condition):
        with anyio.fail_after(120):
            while True:
                with suppress(StoreUnavailable):
                    if condition(await manager.status()):
                        return
                await anyio.sleep(0.2)

    def running_on(process):
        return lambda health: any(node.pid == process.pid and node.running > 20 for node in health.nodes)

    async def freeze(process):
        """Stops it at a moment when it has runs."""
        while True:
            await until(running_on(process))
            process.send_signal(signal.SIGSTOP)
            await anyio.sleep(0.2)
            if running_on(process)(await manager.status()):
                return
            process.send_signal(signal.SIGCONT)

    async with open_scheduler(postgres_url, daily_budget=Budget(usd=1000)) as manager:
        victim, sleeper, survivor = (fleet.start() for _ in range(3))
        await until(lambda health: len(health.nodes) == 3)
        start = datetime.now(UTC) + timedelta(seconds=1)
        await manager.add_many(
            Schedule(
                Every(PERIOD, start=start + timedelta(seconds=PERIOD * i / SERIES)),
                "go",
                owner=f"owner{i % 100}",
                max_iterations=ITERATIONS,
                run_budget=Budget(usd=0.002),
            )
            for i in range(SERIES)
        )

        await freeze(victim)
        victim.kill()
        killed_at = datetime.now(UTC)
        replacement = fleet.start()
        await freeze(sleeper)  # for longer than its lease
        await until(running_on(replacement))
        await anyio.to_thread.run_sync(cluster.restart, "immediate")
        await freeze(survivor)  # for less
        await anyio.sleep(1)
        survivor.send_signal(signal.SIGCONT)
        await until(
            lambda health: (
                {node.pid for node in health.nodes} == {survivor.pid, replacement.pid}
                and health.runs_in_progress == sum(node.running for node in health.nodes)
            )
        )
        sleeper.send_signal(signal.SIGCONT)
        await until(lambda health: health.series["completed"] == SERIES and len(health.nodes) == 3)
        for process in (sleeper, survivor, replacement):
            process.terminate()
            assert await anyio.to_thread.run_sync(process.wait) == 0

        runs, series, balances = await manager.runs(), await manager.list(), await manager.budgets.list()

    started = Counter(fleet.read("keys").split())
    assert set(started.values()) == {1}

    attempts = [run for run in runs if run.outcome != "skipped"]
    assert {run.key for run in runs if run.outcome == "ok"} <= started.keys() <= {run.key for run in attempts}
    assert {run.outcome for run in attempts} - {"cancelled"} == {"ok", "crashed"}
    histories = defaultdict(list)
    for run in sorted(runs, key=lambda run: int(run.key.rpartition(":")[2])):
        histories[run.series_id].append(run)
    assert len(histories) == SERIES
    for history in histories.values():
        numbers = [0, *(int(run.key.rpartition(":")[2]) for run in history)]
        for (before, number), run in zip(pairwise(numbers), history, strict=True):
            assert number == before + 1 or (run.outcome == "skipped" and 0 < number - before <= run.count)
        ran = [run for run in history if run.outcome != "skipped"]
        assert len(ran) == ITERATIONS
        assert all(run.due_at <= run.started_at for run in ran)
        assert all(one.ended_at <= two.started_at for one, two in pairwise(ran))

    victims = set((fleet.folder / "0.keys").read_text().split())
    buried_at = [run.ended_at for run in runs if run.key in victims and run.outcome == "crashed"]
    assert buried_at and max(buried_at) - killed_at < timedelta(seconds=30)

    store, *owners = balances
    spent = pytest.approx(store.spent_total.usd, abs=1e-6)
    assert sum(run.usd or 0 for run in runs) == spent
    assert sum(each.usd_total for each in series) == spent
    assert sum(owner.spent_total.usd for owner in owners) == spent
    assert len(started) <= store.spent_total.runs <= len(attempts)
    assert {(balance.reserved.usd, balance.reserved.runs) for balance in balances} == {(0, 0)}

    logs = fleet.read("log")
    assert "The connection to the store" in logs or "Cannot connect" in logs
    assert "Traceback" not in logs and cluster.password not in logs
