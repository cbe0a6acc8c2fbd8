"""Times every operation through every interface, while the scheduler fires agents that really wait."""

import json
import shlex
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from string import Template
from types import SimpleNamespace

import anyio
import anyio.to_thread

from wakeful import Every, Lane, OnSignal, Schedule, Scheduler, Series, Wake, open_scheduler
from wakeful.adapters.tool import ScheduleTool

from ..contenders import PROMPT, Contender
from .commands import WAKEFUL, environment
from .dashboard import Client, serving
from .operations import OPERATIONS, Operation

CALLS = {"library": 11, "http": 11, "tool": 11, "cli": 3}
SLOW = 1.0  # seconds, after which an operation is not called again
BUSY = 10  # series that fire every second


async def _agent(wake: Wake) -> None:
    await anyio.sleep(0.5)
    await wake.spend(usd=0.0001)


async def _quick(wake: Wake) -> str:
    await wake.spend(usd=0.0001)
    return "Nothing has changed."


class Interfaces:
    """One method for each. It does the operation, or raises."""

    def __init__(self, scheduler: Scheduler, where: str, port: int) -> None:
        self.scheduler, self._where, self._port = scheduler, where, port
        self._client: Client | None = None

    async def library(self, call, about: SimpleNamespace) -> None:
        await call(self.scheduler, about)

    async def cli(self, line: str, about: SimpleNamespace) -> None:
        words = [Template(word).substitute(vars(about)) for word in shlex.split(line)]
        done = await anyio.run_process([WAKEFUL, *words], env=environment(self._where), check=False)
        if done.returncode:
            raise RuntimeError(f"wakeful {line}: {done.stderr.decode()}")

    async def http(self, line: str, about: SimpleNamespace) -> None:
        method, path, *body = Template(line).substitute(vars(about)).split(" ", 2)
        if method == "STREAM":
            return await anyio.to_thread.run_sync(Client(self._port).first_event, path, "after=" in path)
        self._client = self._client or Client(self._port)
        await anyio.to_thread.run_sync(self._client.request, method, path, *map(json.loads, body))

    async def tool(self, arguments: str, about: SimpleNamespace) -> None:
        result = await about.tool.call(json.loads(Template(arguments).substitute(vars(about))))
        if not result.ok:
            raise RuntimeError(f"{arguments}: {result.text}")

    async def time(self, interface: str, operation: Operation, abouts: list[SimpleNamespace]) -> float:
        spans: list[float] = []
        for about in abouts:
            if operation.before:
                await operation.before(self.scheduler, about)
            began = time.perf_counter()
            await getattr(self, interface)(getattr(operation, interface), about)
            spans.append(time.perf_counter() - began)
            if sum(spans) > SLOW and not operation.needed:
                break
        return median(spans)


async def _start_busy(scheduler: Scheduler) -> list[Series]:
    now = datetime.now(UTC)
    starts = [now + timedelta(seconds=i / BUSY) for i in range(BUSY)]
    return await scheduler.add_many(Schedule(Every(1, start), PROMPT) for start in starts)


async def every_operation(contender: Contender, count: int, through: list[str]) -> dict[str, float]:
    """Median milliseconds, by `interface: operation`."""

    async def never_ends(wake: Wake) -> None:
        for step in range(100):
            wake.log(f"Step {step}: {PROMPT}")
        stuck.add(wake.key)
        await anyio.sleep_forever()

    figures, stuck = {}, set()
    lanes = {"coder": Lane(_agent, limit=2), "quick": _quick, "stuck": never_ends}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "routines.toml").write_text('[routines.applied]\ninterval = "1d"\nprompt = "Check."\n')
        async with (
            open_scheduler(contender.where, _agent, agents=lanes) as scheduler,
            serving(scheduler) as port,
        ):
            interfaces, busy = Interfaces(scheduler, contender.where, port), await _start_busy(scheduler)
            await scheduler.add_many(Schedule(OnSignal("event"), PROMPT, owner=o) for o in (None, "owner-0"))
            common = {
                "folder": folder,
                "busy": busy[0].id,
                "old": (await scheduler.get(f"s{count * 9 // 10}")).cursor,
                "since": f"{busy[0].created_at:%Y-%m-%dT%H:%M:%SZ}",
                "stuck": stuck,
                "tool": ScheduleTool(scheduler, session="bench"),
            }
            for interface in through:
                abouts = [
                    SimpleNamespace(interface=interface, number=i, name=f"{interface}-{i}", **common)
                    for i in range(CALLS[interface])
                ]
                for operation in OPERATIONS:
                    if getattr(operation, interface):
                        seconds = await interfaces.time(interface, operation, abouts)
                        figures[f"{interface}: {operation.title}"] = 1000 * seconds
    return figures
