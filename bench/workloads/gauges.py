"""What a workload reads off its process: memory, CPU time and how long the event loop is held up."""

import os
import time
from pathlib import Path

import anyio

from ..figures import percentile

PROBE_EVERY = 0.001


def peak_megabytes(pid: int | str = "self") -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def bytes_written_by_this_thread() -> int:
    return int(Path("/proc/thread-self/io").read_text().split("wchar:")[1].split()[0])


class Stalls:
    """How long a request that came each millisecond would wait, so a long stall counts for all that it delays."""

    def __init__(self) -> None:
        self._due = time.perf_counter()
        self._waits: list[float] = []

    async def watch(self) -> None:
        while True:
            await anyio.sleep(max(self._due - time.perf_counter(), 0))
            now = time.perf_counter()
            while self._due <= now:
                self._waits.append(now - self._due)
                self._due += PROBE_EVERY

    async def figures(self) -> dict[str, float]:
        await anyio.sleep(2 * PROBE_EVERY)  # for a stall that has only just ended
        return {"stall_p99": 1000 * percentile(self._waits, 99), "stall_worst": 1000 * max(self._waits)}
