"""Times every operation through every interface, while the scheduler fires agents that really wait."""

import json
import os
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from string import Template
from types import SimpleNamespace

import anyio
import anyio.to_thread

from wakeful import Every, Once, OnSignal, Schedule, Scheduler, Series, Wake, open_scheduler
from wakeful.adapters.tool import ScheduleTool

from ..contenders import PROMPT, Contender
from .dashboard import Client, serving
from .operations import OPERATIONS, WHOLE_STORE, Operation

CALLS = {"library": 15, "http": 15, "tool": 15, "cli": 3}
SLOW = 1.0  # seconds
WHOLE_STORE_UP_TO = 10_000
BUSY = 10  # series that fire every second


async def _agent(wake: Wake) -> None:
    await anyio.sleep(0.5)
    await wake.spend(usd=0.0001)


class Interfaces:
    """One method for each. It does the operation, or raises."""

    def __init__(self, scheduler: Scheduler, where: str, port: int) -> None:
        self._scheduler, self._where, self._port = scheduler, where, port
        self._tool = ScheduleTool(scheduler, session="bench")
        self._client: Client | None = None

    async def library(self, call, about: dict) -> None:
        await call(self._scheduler, SimpleNamespace(**about))

    async def cli(self, line: str, about: dict) -> None:
        words = [Template(word).substitute(about) for word in line.split()]
        command = [Path(sys.executable).with_name("wakeful"), *words]
        done = await anyio.run_process(command, env=os.environ | {"WAKEFUL_STORE": self._where}, check=False)
        if done.returncode:
            raise RuntimeError(f"wakeful {line}: {done.stderr.decode()}")

    async def http(self, line: str, about: dict) -> None:
        method, path, *body = Template(line).substitute(about).split(" ", 2)
        self._client = self._client or Client(self._port)
        await anyio.to_thread.run_sync(self._client.request, method, path, *map(json.loads, body))

    async def tool(self, arguments: str, about: dict) -> None:
        result = await self._tool.call(json.loads(Template(arguments).substitute(about)))
        if not result.ok:
            raise RuntimeError(f"{arguments}: {result.text}")


async def _tasks(scheduler: Scheduler, count: int) -> list[str]:
    await scheduler.add_many([Schedule(Once(datetime.now(UTC)), PROMPT, mode="task")] * count)
    while len(entries := await scheduler.inbox.list("task")) < count:
        await anyio.sleep(0.05)
    return [entry.id for entry in entries]


async def _start_busy(scheduler: Scheduler) -> list[Series]:
    now = datetime.now(UTC)
    starts = [now + timedelta(seconds=i / BUSY) for i in range(BUSY)]
    return await scheduler.add_many(Schedule(Every(1, start), PROMPT) for start in starts)


async def every_operation(contender: Contender, count: int, through: list[str]) -> dict[str, float]:
    """Median milliseconds, by `interface: operation`. If `create` is slow, all are timed fewer times."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "routines.toml").write_text('[routines.applied]\ninterval = "1d"\nprompt = "Check."\n')
        async with open_scheduler(contender.where, _agent) as scheduler, serving(scheduler) as port:
            interfaces, busy = Interfaces(scheduler, contender.where, port), await _start_busy(scheduler)
            entries = await _tasks(scheduler, sum(CALLS.values()))
            await scheduler.add(Schedule(OnSignal("event"), PROMPT))
            old = await scheduler.get(f"s{count * 9 // 10}")
            common = {
                "folder": folder,
                "busy": busy[0].id,
                "old": old.cursor,
                "since": busy[0].created_at.isoformat(),
            }
            for interface in through:
                names = [f"{interface}-{i}" for i in range(CALLS[interface])]
                abouts = [{"name": name, "entry": entries.pop(), **common} for name in names]
                for operation in OPERATIONS:
                    if spelling := getattr(operation, interface):
                        spans = await _time(getattr(interfaces, interface), spelling, abouts, operation)
                        figures[f"{interface}: {operation.title}"] = 1000 * median(spans)
                        if operation.title == "create":
                            del abouts[len(spans) :]
            if "cli" in through and count <= WHOLE_STORE_UP_TO:
                for series in busy:  # or they would be nearly all that is simulated
                    await scheduler.cancel(series)
                for operation in WHOLE_STORE:
                    spans = await _time(interfaces.cli, operation.cli, [common], operation)
                    figures[f"cli: {operation.title}"] = 1000 * spans[0]
    return figures


async def _time(do, spelling, abouts: list[dict], operation: Operation) -> list[float]:
    spans: list[float] = []
    for about in abouts:
        began = time.perf_counter()
        await do(spelling, about)
        spans.append(time.perf_counter() - began)
        if sum(spans) > SLOW and operation.title.startswith(("create", "search")):  # the rest need each other
            break
    return spans
