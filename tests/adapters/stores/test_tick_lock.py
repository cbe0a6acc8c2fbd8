import subprocess
import sys
from pathlib import Path

import pytest

from tests.actors.support import Recorder, taking
from tests.adapters.stores.file_stores import kept, opened, put
from wakeful import Every, Schedule, open_scheduler
from wakeful.adapters.stores.tick_lock import TickLock
from wakeful.kernel.errors import StoreUnavailable
from wakeful.testing import crash


def delete_lock(store):
    Path(f"{store}.tick.lock").unlink()


@pytest.mark.parametrize("use", [lambda store: store.changed(), put], ids=["poll", "write"])
def test_the_holder_locks_a_new_file_if_its_own_is_deleted(store, use):
    with opened(store) as holder, opened(store) as other:
        assert holder.lead()
        for _ in range(3):
            delete_lock(store)
            use(holder)
            assert other.lead() is None
        holder.resign()
        assert other.lead()


def test_the_holder_writes_nothing_while_another_process_has_the_new_file(store):
    with opened(store) as holder, opened(store) as other:
        name = holder.lead()
        delete_lock(store)
        assert other.lead() not in (None, name)
        for use in (lambda: put(holder, "refused"), holder.changed):
            with pytest.raises(StoreUnavailable, match="another process holds the new one"):
                use()
        other.resign()
        put(holder, "a")
        assert (kept(other), other.lead()) == (["a"], None)


def test_no_new_file_gets_the_name_of_a_lock_that_is_still_held(tmp_path):
    """A file system gives a freed inode to the next new file."""
    holder, other = TickLock(store := tmp_path / "store"), TickLock(store)
    name = holder.acquire()
    for _ in range(5):
        delete_lock(store)
        assert other.acquire() not in (None, name)
        other.release()
        holder.check()
    holder.release()


def test_a_deleted_folder_is_not_made_again(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (holder := TickLock(folder / "store")).acquire()
    delete_lock(folder / "store")
    folder.rmdir()
    with pytest.raises(StoreUnavailable, match="No such file"):
        holder.check()
    holder.release()
    assert not folder.exists()


@pytest.mark.parametrize("standby_starts", ["before", "after"])
async def test_a_standby_never_becomes_a_second_ticker(store, clock, standby_starts):
    agent = taking(clock, "10m")
    async with open_scheduler(store, agent, clock=clock) as ticker:
        await ticker.add(Schedule(Every("1m"), "go"))
        await clock.advance("1m")
        if standby_starts == "after":
            delete_lock(store)
        async with open_scheduler(store, agent, clock=clock) as standby:
            for _ in range(2):
                await clock.advance("1m")
                delete_lock(store)
            await clock.advance("1m")
            assert (ticker.role, ticker.problem, standby.role) == ("ticker", None, "standby")
            assert len(agent.wakes) == 1
            assert {run.outcome for run in await ticker.runs()} == {"running", "skipped"}


async def test_a_standby_takes_over_from_a_dead_ticker_whose_lock_file_was_deleted(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as ticker:
        await ticker.add(Schedule(Every("1m"), "go"))
        async with open_scheduler(store, agent, clock=clock) as standby:
            delete_lock(store)
            await clock.advance(0)
            await clock.advance("5s")
            await crash(ticker)
            await clock.advance("1m")
            assert (standby.role, len(agent.wakes)) == ("ticker", 1)


async def test_a_standby_takes_over_from_a_killed_ticker_whose_forked_child_lives_on(store, clock):
    script = """
import os, sys
from wakeful.adapters.stores import store_at
store = store_at(sys.argv[1])
store.open()
assert store.lead()
if not os.fork():
    print("forked", flush=True)
sys.stdin.read()
print("still alive", flush=True)
os._exit(0)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, store], **pipes) as ticker:
        assert ticker.stdout.readline() == "forked\n"
        async with open_scheduler(store, Recorder(clock), clock=clock) as standby:
            assert standby.role == "standby"
            ticker.kill()
            ticker.wait()
            await clock.advance("1s")
            assert standby.role == "ticker"
        ticker.stdin.close()
        assert ticker.stdout.read() == "still alive\n"


async def test_a_holder_that_does_not_fire_is_a_problem(store, clock):
    async with open_scheduler(store, clock=clock) as manager:
        await manager.add(Schedule(Every(60), "x"))
    (holder := TickLock(store)).acquire()
    async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
        assert "older wakeful" in (await scheduler.status()).problem
        holder.release()
        await clock.advance(2)
        assert (scheduler.role, (await scheduler.status()).problem) == ("ticker", None)
