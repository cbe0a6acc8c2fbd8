"""A soak in real time: schedulers that are killed, replaced, frozen and starved of disk, while this process edits."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from random import Random

import anyio
import anyio.to_thread

from wakeful import Health, Scheduler, StoreError, open_scheduler

from ..places import Place
from . import migration
from .archive import Archive
from .disk import SizeLimit, SmallDisk
from .editor import Editor
from .evidence import LANES, MINUTE, SECOND, Evidence, Fault, Hold
from .mix import real_time_spec

STORMS = (0.0, 0.35), (0.85, 0.95)  # as parts of the soak; between them one process lives long enough to leak
FAULTS = ["kill", "rolling restart", "freeze", "full disk", "rolling restart", "kill", "restart", "freeze"]
HISTORY_RUNS = 25
AGES_IN_A_SOAK = 10  # so that history is full early, and the store has time to level off
ROOT = Path(__file__).parents[2]


def now() -> int:
    return time.time_ns() // 1000


class Nodes:
    """The scheduler processes. They share one pipe for testimony and one for logs, as they may not write files."""

    def __init__(self, store: str, evidence: Evidence, out: Path) -> None:
        self.alive: list[subprocess.Popen] = []
        self.firing = 0  # the last to begin a run
        self._store, self._evidence, self._started = store, evidence, 0
        self._readers: list[threading.Thread] = []
        self._testimony = self._pipe_to(out / "testimony.jsonl", self._hear)
        self._log = self._pipe_to(out / "nodes.log", lambda line: None)

    def start(self) -> subprocess.Popen:
        self._started += 1
        command = [
            sys.executable,
            "-m",
            "bench.soak.node",
            self._store,
            ("trio", "asyncio")[self._started % 2],
            str(self._evidence.history_runs),
            str(self._evidence.history_age / SECOND),
        ]
        self.alive.append(
            subprocess.Popen(
                command, cwd=ROOT, stdin=subprocess.PIPE, stdout=self._testimony, stderr=self._log
            )
        )
        return self.alive[-1]

    def end(self, node: subprocess.Popen, *, kill: bool) -> None:
        if kill:
            node.kill()
            self._evidence.deaths[node.pid] = now()
        node.stdin.close()
        try:
            if node.wait(120) not in (0, -signal.SIGKILL * kill):
                self._evidence.mishaps.append(
                    f"process {node.pid} ended with {node.returncode}; see nodes.log"
                )
        except subprocess.TimeoutExpired:
            self._evidence.mishaps.append(f"process {node.pid} did not shut down")
            node.kill()
            node.wait()
        self._evidence.deaths.setdefault(node.pid, now())
        self.alive.remove(node)

    def close(self) -> None:
        for node in self.alive:
            node.send_signal(signal.SIGCONT)
            node.stdin.close()
        for node in list(self.alive):
            self.end(node, kill=False)
        os.close(self._testimony)
        os.close(self._log)
        for reader in self._readers:
            reader.join()

    def _hear(self, line: bytes) -> None:
        kind, at, node, *detail = json.loads(line)
        self._evidence.hear(kind, at, node, *detail)
        if kind == "began":
            self.firing = node

    def _pipe_to(self, path: Path, listen: Callable[[bytes], None]) -> int:
        source, sink = os.pipe()

        def copy() -> None:
            with open(source, "rb") as lines, path.open("wb", buffering=0) as file:
                for line in lines:
                    file.write(line)
                    listen(line)

        self._readers.append(threading.Thread(target=copy, daemon=True))
        self._readers[-1].start()
        return sink


class Storm:
    """The faults, one at a time."""

    def __init__(
        self, nodes: Nodes, place: Place, disk: SmallDisk | SizeLimit, evidence: Evidence, random: Random
    ) -> None:
        self._nodes, self._place, self._disk, self._evidence, self._random = (
            nodes,
            place,
            disk,
            evidence,
            random,
        )

    async def blow(self, duration: int) -> None:
        evidence, seconds, kinds = self._evidence, duration / SECOND, cycle(FAULTS)
        longest = min(25, seconds / 12)  # in a long soak, longer than a node's lease
        for start, end in STORMS:
            await anyio.sleep(max(evidence.began + start * duration - now(), 0) / SECOND)
            while now() < evidence.began + end * duration:
                await anyio.sleep(self._random.uniform(0.3, 1) * min(40, seconds / 15))
                await self._strike(next(kinds), self._random.uniform(0.2, 1) * longest)
        await anyio.sleep(max(evidence.began + duration - now(), 0) / SECOND)

    async def _strike(self, kind: str, seconds: float) -> None:
        nodes, began = self._nodes, now()
        firing = [node for node in nodes.alive if node.pid == nodes.firing]
        node = self._random.choice(nodes.alive + 4 * firing)
        if kind == "freeze":
            node.send_signal(signal.SIGSTOP)
            await anyio.sleep(seconds)
            node.send_signal(signal.SIGCONT)
        elif kind == "full disk":
            await self._fill_disk(seconds * SECOND)
        elif kind == "rolling restart":
            node, began = await self._roll()
        else:
            await anyio.to_thread.run_sync(partial(nodes.end, node, kill=kind == "kill"))
            nodes.start()
        self._evidence.faults.append(Fault(kind, began, now(), node.pid))

    async def _roll(self) -> tuple[subprocess.Popen, int]:
        """Starts a process, and once it is up stops the one that fires. Returns that one, and when it was told."""
        nodes, new = self._nodes, self._nodes.start()
        await _until(lambda: any(sample.node == new.pid for sample in self._evidence.samples[-20:]))
        await _until(lambda: nodes.firing in {node.pid for node in nodes.alive})
        old, told = next((node for node in nodes.alive if node.pid == nodes.firing), new), now()
        await anyio.to_thread.run_sync(partial(nodes.end, old, kill=False))
        return old, told

    async def _fill_disk(self, span: float) -> None:
        """For up to three times as long if no scheduler notices, since a store has slack in its own files."""
        evidence, began = self._evidence, now()
        started, failures = {sample.node for sample in evidence.samples}, evidence.store_failures
        pids = [node.pid for node in self._nodes.alive if node.pid in started]
        while now() < began + (span if evidence.store_failures > failures else 3 * span):
            self._disk.fill(pids)
            await anyio.sleep(0.05)
        self._disk.free(pids)
        await anyio.to_thread.run_sync(self._place.revive)


async def soak(
    place: Place,
    disk: SmallDisk | SizeLimit,
    *,
    series: int,
    duration: int,
    seed: int,
    out: Path,
    progress: Callable[[Evidence, int], None],
) -> Evidence:
    age = max(duration // AGES_IN_A_SOAK, MINUTE)
    evidence = Evidence(2 * MINUTE, HISTORY_RUNS, age, notes=[disk.description])
    archive = Archive(evidence)
    editor = Editor(evidence, archive, Random(seed), partial(real_time_spec, duration=duration), now)

    async def edit(scheduler: Scheduler) -> None:
        while not over.is_set():
            await editor.edit(scheduler)
            await anyio.sleep(min(0.25, duration / SECOND / 200))

    async def hold_lanes(scheduler: Scheduler) -> None:
        random, longest = Random(seed), min(10, duration / SECOND / 15)
        while not over.is_set():
            lane = random.choice(list(LANES))
            await _in_the_end(partial(scheduler.hold, lane))
            began = now()
            await anyio.sleep(random.uniform(0.2, 1) * longest)
            evidence.holds.append(Hold(lane, began, now()))
            await _in_the_end(partial(scheduler.release, lane))
            with anyio.move_on_after(3 * longest):
                await over.wait()

    async def watch(scheduler: Scheduler) -> None:
        while not over.is_set():
            evidence.sizes.append((now(), place.size()))
            progress(evidence, now())
            try:
                await archive.keep_up(scheduler, now())
            except StoreError:
                await anyio.sleep(1)
            with anyio.move_on_after(min(2, duration / SECOND / 20)):
                await over.wait()

    inherited = range(series, series + max(series // 20, 40))
    await migration.write_as_released(place.store, evidence, Random(seed), inherited, now)
    async with open_scheduler(place.store) as scheduler:
        await migration.migrate(scheduler, evidence)
        archive.ids |= {each.schedule.name: each.id for each in await scheduler.list()}
        await archive.keep_up(scheduler, now())
        await editor.populate(scheduler, series)
        nodes, over = Nodes(place.store, evidence, out), anyio.Event()
        try:
            for _ in range(3 if place.shared else 2):
                nodes.start()
            await _until(lambda: nodes.firing)
            evidence.began = now()
            async with anyio.create_task_group() as group:
                group.start_soon(edit, scheduler)
                group.start_soon(watch, scheduler)
                group.start_soon(hold_lanes, scheduler)
                await Storm(nodes, place, disk, evidence, Random(seed)).blow(duration)
                over.set()
            await _recovered(scheduler, nodes, evidence)
            evidence.ended = now()
        finally:
            nodes.close()
        evidence.sizes.append((now(), place.size()))
        await archive.copy_all(scheduler)
    return evidence


async def _in_the_end(change: Callable[[], Awaitable[object]]) -> None:
    while True:
        try:
            await change()
            return
        except StoreError:
            await anyio.sleep(0.5)


async def _until(condition: Callable[[], object]) -> None:
    with anyio.fail_after(300):
        while not condition():
            await anyio.sleep(0.1)


async def _recovered(scheduler: Scheduler, nodes: Nodes, evidence: Evidence) -> None:
    """Waits for the living to have begun a run since the last fault, and to have buried the dead."""
    nodes.firing = 0
    await _until(lambda: nodes.firing)
    with anyio.move_on_after(60):
        while _unburied(await scheduler.status(), evidence):
            await anyio.sleep(0.5)


def _unburied(health: Health, evidence: Evidence) -> bool:
    """A node is no longer listed once its lease has lapsed, which is a little before its runs are closed."""
    orphans = health.runs_in_progress - sum(node.running for node in health.nodes)
    return orphans > 0 or any(node.pid in evidence.deaths for node in health.nodes)
