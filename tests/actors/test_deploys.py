"""A process that drains hands firing over at once, and finishes its own runs."""

import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

import anyio
import pytest

from tests.actors.support import Recorder, Unreliable, alerts, at, outcomes
from wakeful import Every, Once, Schedule, open_scheduler
from wakeful.actors.api.scheduler import crash
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.stores import store_at


class SharedClock(VirtualClock):
    """The test moves it, even while a scheduler drains."""

    async def linger(self, bell, timeout):
        return await self.wait(bell, timeout)


@pytest.fixture
def clock():
    return SharedClock()


class Worker:
    """A scheduler in a task of its own. Its agent takes as long as the series' metadata says."""

    def __init__(self, clock):
        async def behaviour(wake):
            await clock.sleep(wake.metadata["takes"])
            return f"{wake.name} {wake.due_at:%M:%S}"

        self.agent, self.stopping, self.left = Recorder(clock, behaviour), anyio.Event(), False

    async def run(self, store, options, task_status):
        clock = self.agent.clock
        async with open_scheduler(
            store, self.agent, clock=clock, shutdown_grace="1h", **options
        ) as scheduler:
            self.scheduler = scheduler
            task_status.started()
            await self.stopping.wait()
        self.left = True

    async def drain(self):
        self.stopping.set()
        await self.agent.clock.advance(1)

    def started(self, name):
        return [f"{wake.due_at:%M:%S}" for wake in self.agent.of(name)]


@asynccontextmanager
async def fleet(store, clock):
    """Gives a function that starts one more worker."""
    workers = []

    async def start(store=store, **options):
        workers.append(worker := Worker(clock))
        await group.start(worker.run, store, options)
        await clock.advance()
        return worker

    async with anyio.create_task_group() as group:
        try:
            yield start
        finally:
            for worker in workers:
                worker.stopping.set()
            while not all(worker.left for worker in workers):
                await clock.advance("10m")


def job(trigger, takes, **options):
    return Schedule(trigger, "x", metadata={"takes": takes}, timeout="1h", **options)


def every_minute(name, takes):
    return job(Every("1m", at(minutes=1)), takes, name=name)


async def nodes(scheduler):
    return sorted((node.draining, node.running) for node in (await scheduler.status()).nodes)


async def test_the_next_process_fires_at_once_while_the_old_one_finishes_its_run(store, clock):
    async with fleet(store, clock) as start:
        old = await start()
        await old.scheduler.add_many([every_minute("long", "150s"), every_minute("short", "1s")])
        await clock.advance(90)
        new = await start()
        await old.drain()
        assert (old.scheduler.role, new.scheduler.role) == ("draining", "ticker")
        assert await nodes(old.scheduler) == await nodes(new.scheduler) == [(False, 0), (True, 1)]
        await clock.advance_to(at(minutes=4, seconds=5))
        assert old.left and await nodes(new.scheduler) == [(False, 1)]
        assert (old.started("short"), new.started("short")) == (["01:00"], ["02:00", "03:00", "04:00"])
        assert (old.started("long"), new.started("long")) == (["01:00"], ["04:00"])
        assert await outcomes(new.scheduler, "long") == ["ok", "skipped", "running"]
        assert await alerts(new.scheduler) == []


async def test_several_deploys_may_overlap(store, clock):
    async with fleet(store, clock) as start:
        workers = [await start()]
        for number in range(3):
            await workers[-1].scheduler.add(job(Once(clock.now()), "10m", name=f"job-{number}"))
            await clock.advance(1)
            workers.append(await start())
            await workers[-2].drain()
        last = workers[-1].scheduler
        assert await nodes(last) == [(False, 0), (True, 1), (True, 1), (True, 1)]
        await clock.advance("11m")
        assert (await outcomes(last), await nodes(last)) == (["ok"] * 3, [(False, 0)])
    assert not isinstance(store, Path) or not list(store.parent.glob("*." + "[0-9a-f]" * 12 + ".lock"))


@pytest.mark.parametrize("successor", ["is there", "comes later"])
async def test_the_runs_of_a_process_that_dies_in_its_drain_are_crashed(file_store, clock, successor):
    async with fleet(file_store, clock) as start, open_scheduler(file_store, clock=clock) as manager:
        old = await start()
        await old.scheduler.add(job(Once(clock.now()), "10m"))
        await clock.advance(1)
        if successor == "is there":
            await start()
        await old.drain()
        assert (await outcomes(manager), (await manager.status()).running) == (
            ["running"],
            successor == "is there",
        )
        await crash(old.scheduler)
        assert (True, 1) not in await nodes(manager)
        if successor == "comes later":
            await start()
        await clock.advance()
        assert await outcomes(manager) == ["crashed"]


@pytest.mark.parametrize("command", ["stop", "cancel"])
async def test_a_command_reaches_the_run_of_a_draining_process_with_nothing_else_running(
    store, clock, command
):
    async with fleet(store, clock) as start, open_scheduler(store, clock=clock) as manager:
        old = await start()
        series = await old.scheduler.add(every_minute("long", "30m"))
        await clock.advance(61)
        await old.drain()
        async with anyio.create_task_group() as group:
            group.start_soon(getattr(manager, command), series)
            await clock.advance(1)
        assert (await outcomes(manager), old.left) == (["cancelled"], True)


async def test_a_draining_process_no_longer_hosts_its_lanes(store, clock):
    async with fleet(store, clock) as start, open_scheduler(store, clock=clock) as manager:
        old = await start()
        await old.scheduler.add_many([every_minute("long", "30m"), every_minute("short", "1s")])
        await clock.advance(90)
        await old.drain()
        await clock.advance(60)
        health = await manager.status()
        assert ([lane.state for lane in health.lanes], health.running) == (["unhosted"], False)


async def test_the_hand_over_waits_until_the_store_knows_of_it(file_store, clock):
    line = Unreliable(store_at(file_store))
    async with fleet(file_store, clock) as start:
        old = await start(line)
        await old.scheduler.add(job(Once(clock.now()), "1m"))
        new = await start()
        line.down = True
        await old.drain()
        assert new.scheduler.role == "standby"
        line.down = False
        await clock.advance(2)
        assert new.scheduler.role == "ticker"
        await clock.advance("1m")
        assert await outcomes(new.scheduler) == ["ok"]


async def test_a_receiver_passes_to_the_new_process_with_its_entries_in_order_and_once(store, clock):
    def receiver(name):
        async def send(entry):
            sent.append((name, "began", entry.text))
            await clock.sleep(20)
            sent.append((name, "ended", entry.text))

        return send

    sent = []
    async with fleet(store, clock) as start:
        old = await start(notify=receiver("old"))
        quick = job(Every(5, at(seconds=5)), "1s", name="quick", max_iterations=4)
        await old.scheduler.add_many([quick, job(Once(clock.now()), "5m", name="long")])
        await clock.advance(12)
        await start(notify=receiver("new"))
        await old.drain()
        await clock.advance("6m")
    texts = ["quick 00:05", "quick 00:10", "quick 00:15", "quick 00:20", "long 00:00"]
    senders = ["old", *["new"] * 4]
    assert sent == [
        (who, step, text) for who, text in zip(senders, texts, strict=True) for step in ("began", "ended")
    ]


async def test_with_no_successor_a_draining_process_sends_its_last_reports_itself(store, clock):
    sent = []
    async with fleet(store, clock) as start:
        old = await start(notify=sent.append)
        await old.scheduler.add(job(Once(clock.now()), "5m", name="long"))
        await clock.advance(1)
    assert [entry.text for entry in sent] == ["long 00:00"]


# Each run's child waits for a file with its series' name, and answers with the id of its scheduler's process.
HOST = """
import os, signal, sys, anyio, wakeful
from wakeful.adapters.agents.command import CommandAgent

async def main():
    agent = CommandAgent(["sh", "-c", f'until [ -e "$WAKEFUL_NAME" ]; do sleep 0.02; done; echo {os.getpid()}'])
    with anyio.open_signal_receiver(signal.SIGTERM) as signals:
        async with wakeful.open_scheduler(sys.argv[1], agent, shutdown_grace="2m"):
            print(flush=True)
            await anext(signals)

anyio.run(main, backend=sys.argv[2])
"""


@pytest.mark.parametrize("anyio_backend", ["asyncio"])  # the processes use both
async def test_real_processes_hand_over_on_sigterm_and_one_that_is_killed_is_noticed(
    file_store, anyio_backend
):
    def start(backend):
        command = [sys.executable, "-c", HOST, file_store, backend]
        processes.append(process := subprocess.Popen(command, cwd=file_store.parent, stdout=subprocess.PIPE))
        with process.stdout:
            process.stdout.readline()
        return process

    async def until(name, outcome):
        with anyio.fail_after(30):
            while await outcomes(manager, name) != [outcome]:
                await anyio.sleep(0.02)

    async def begin(name):
        await manager.add(Schedule(Once(datetime.now(UTC)), "x", name=name))
        await until(name, "running")

    processes = []
    try:
        async with open_scheduler(file_store) as manager:
            first, second = start("asyncio"), start("trio")
            await begin("finishes")
            first.send_signal(signal.SIGTERM)
            while (True, 1) not in await nodes(manager):
                await anyio.sleep(0.02)
            await begin("is-killed")
            second.send_signal(signal.SIGTERM)
            third = start("asyncio")
            while await nodes(manager) != [(False, 0), (True, 1), (True, 1)]:
                await anyio.sleep(0.02)
            second.kill()
            await until("is-killed", "crashed")
            (file_store.parent / "finishes").touch()
            await until("finishes", "ok")
            assert ((await manager.run("finishes")).reply, first.wait()) == (str(first.pid), 0)
            assert [node.pid for node in (await manager.status()).nodes] == [third.pid]
    finally:
        for process in processes:
            process.kill()
            process.wait()
