"""Short ways to wake an agent once, and to compare the ledger with what the mock served."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from tests.coding.mocks import Mock
from tests.coding.programs import PROGRAMS
from wakeful import Every, Schedule, Scheduler

BIG = "in=50000;out=4000"


@dataclass
class Desk:
    scheduler: Scheduler
    name: str
    mock: Mock
    home: Path
    repo: Path

    @property
    def program(self):
        return PROGRAMS[self.name]

    async def start(self, directive, **options):
        """Returns the run's key."""
        options = {"agent": self.name, "cwd": self.repo} | options
        series = await self.scheduler.add(Schedule(Every("7d"), f"MOCK{{{directive}}}", **options))
        return await self.scheduler.run_now(series)

    async def ended(self, key, attempt=1):
        """The run, once that attempt is over."""
        while True:
            for run in await self.scheduler.runs(key.rpartition(":")[0]):
                if run.key == key and run.attempt >= attempt and run.outcome != "running":
                    return run
            await anyio.sleep(0.02)

    async def wake(self, directive, **options):
        return await self.ended(await self.start(directive, **options))

    async def log(self, run):
        return "\n".join(line.text for line in await self.scheduler.logs(run))

    async def entries(self, kind):
        return [entry.text for entry in await self.scheduler.inbox.list(kind)]

    async def check_ledger(self, *, in_flight=0):
        check_booked(self.mock, (await self.scheduler.budgets.get()).spent_total.usd, in_flight)


def check_booked(mock, usd, in_flight=0):
    """Within 2% of what was served, less at most the calls in flight."""
    served = mock.usd()
    assert served > 0
    assert 0.98 * (served - in_flight * dearest_call(mock)) <= usd <= 1.02 * served


def check_stopped_at(mock, ceiling, lag):
    """One call may pass the ceiling, and those that its figures lag by may follow."""
    assert ceiling <= mock.usd() < ceiling + (1 + lag) * dearest_call(mock) + 0.001


def dearest_call(mock):
    return max(request.usd for request in mock.served())


def working_in(folder):
    """The processes that have this as their working folder."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            found += [path.parent.name] * (path.readlink() == folder)
    return found


class Lingerer:
    """A shell command that waits for ever, and leaves a process in a session of its own."""

    def __init__(self):
        self.mark = f"{uuid.uuid4().int % 10**8 + 10**8}"
        self.command = f"setsid -f sleep {self.mark}1 && sleep {self.mark}2"

    def alive(self):
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                words = path.read_bytes().split(b"\0")
            except OSError:
                continue
            if words[0].endswith(b"sleep") and words[1].startswith(self.mark.encode()):
                found.append(path.parent.name)
        return found

    async def until(self, count):
        while len(self.alive()) != count:
            await anyio.sleep(0.02)
