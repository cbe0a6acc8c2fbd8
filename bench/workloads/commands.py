"""The `wakeful` command, started as a user would start it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio

from wakeful import open_scheduler

from ..contenders import Contender, Plan
from ..worker import ROOT
from .gauges import cpu_seconds, peak_megabytes
from .watching import check_real_runs, until_stored

WAKEFUL = Path(sys.executable).with_name("wakeful")
HOUR = 3600


def environment(store: str) -> dict[str, str]:
    """With none of the user's own settings, which might name a receiver, and with bytecode as an install has it."""
    unwanted = ("WAKEFUL_", "PYTHONDONTWRITEBYTECODE")
    plain = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    return plain | {"WAKEFUL_STORE": store}


async def serve(contender: Contender, count: int, box: float) -> dict[str, float]:
    """From the first claim until all of `count` real runs are stored, or `box` seconds have passed."""
    command = [WAKEFUL, "serve", "--agent", "bench.real_run:agent", "--port", "0"]
    with (
        tempfile.NamedTemporaryFile(dir=Path(contender.where).parent) as output,
        subprocess.Popen(
            command, cwd=ROOT, env=environment(contender.where), stdout=output, stderr=output
        ) as server,
    ):
        try:
            async with open_scheduler(contender.where) as manager:
                while not (first := await manager.runs()):
                    if server.poll() is not None:
                        raise RuntimeError(f"serve ended: {Path(output.name).read_text()[-2000:]}")
                    await anyio.sleep(0.02)
                began = min(run.started_at for run in first).timestamp()
                used, before = cpu_seconds(server.pid), (await manager.budgets.get()).spent_total.runs
                stored = await until_stored(manager, count, box)
                figures = {
                    "rate": stored / (time.time() - began),
                    "cpu": 1e6 * (cpu_seconds(server.pid) - used) / max(stored - before, 1),
                    "fired": stored,
                    "memory": peak_megabytes(server.pid),
                }
                await check_real_runs(manager)
                return figures
        finally:
            server.terminate()


async def hourly(contender: Contender, count: int, crons: bool) -> None:
    """Stocks a store with series that are spread evenly over the hour, and is not timed."""
    now = time.time()
    await contender.seed(
        [Plan(i, now + HOUR * (i + 1) / count, HOUR, f"{i % 60} * * * *" * crons) for i in range(count)]
    )


async def simulate(contender: Contender, count: int, days: int) -> dict[str, float]:
    began = time.perf_counter()
    done = await anyio.run_process(
        [WAKEFUL, "simulate", "--days", str(days), "--json"], env=environment(contender.where), stderr=None
    )
    seconds, runs = time.perf_counter() - began, json.loads(done.stdout)["runs"]
    if abs(runs - count * days * 24) > count:
        raise RuntimeError(f"it forecast {runs:,} runs for {count:,} hourly series in {days} days")
    return {"seconds": seconds, "runs": runs}


def _measured(store: str, *words: str) -> tuple[dict[str, int], float, float]:
    """What a command has counted, its seconds, and its peak megabytes."""
    began = time.perf_counter()
    with subprocess.Popen(
        [WAKEFUL, *words, "--json"], env=environment(store), stdout=subprocess.PIPE
    ) as command:
        output = command.stdout.read()
        _, status, usage = os.wait4(command.pid, 0)
    if status:
        raise RuntimeError(f"wakeful {words[0]} failed")
    return json.loads(output), time.perf_counter() - began, usage.ru_maxrss / 1024


async def transfer(contender: Contender, count: int) -> dict[str, float]:
    """Exports the store, and imports that into a new one of its kind."""
    shared = "://" in contender.where
    with tempfile.TemporaryDirectory(dir=None if shared else Path(contender.where).parent) as folder:
        file = f"{folder}/all.jsonl"
        copy = f"{contender.where}?schema=copied" if shared else f"{folder}/copy.db"
        written, export_seconds, export_memory = _measured(contender.where, "export", file)
        read, import_seconds, import_memory = _measured(copy, "import", file)
        async with open_scheduler(copy) as scheduler:
            stored = sum((await scheduler.status()).series.values())
        if read != written or stored != count:
            raise RuntimeError(
                f"{written} were exported and {read} imported, and {stored:,} series are stored"
            )
        return {
            "export": export_seconds,
            "import": import_seconds,
            "export_memory": export_memory,
            "import_memory": import_memory,
            "file": os.path.getsize(file) / 2**20,
        }
