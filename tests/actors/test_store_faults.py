import sqlite3
from contextlib import closing

import pytest

from tests.actors.support import Recorder, Unreliable, alerts, at, outcomes, taking
from wakeful import Every, Schedule, StoreUnavailable, open_scheduler
from wakeful.adapters.stores import store_at


async def test_an_outage_is_reported_delivers_nothing_and_loses_no_outcome(store, clock, caplog):
    line, agent = Unreliable(store_at(store, real_time=False)), taking(clock, 10, "done")
    async with open_scheduler(line, agent, clock=clock) as scheduler:
        events = scheduler.events()
        await scheduler.add_many(Schedule(Every(60, at(seconds=first)), "x") for first in (60, 63))
        await clock.advance(65)
        line.down = True
        await clock.advance(130)
        assert (len(agent.wakes), scheduler.problem) == (2, "The store is away.")
        with pytest.raises(StoreUnavailable):
            await scheduler.add(Schedule(Every(60), "y"))
        line.down = False
        await clock.advance(15)
        assert (await outcomes(scheduler), scheduler.problem) == (["ok"] * 4, None)
    assert [e.kind async for e in events if "store" in e.kind] == ["store_failed", "store_recovered"]
    assert caplog.text.count("The store is away.") == 1


@pytest.mark.parametrize("loss", ["commit", "answer"])
async def test_an_unanswered_commit_is_neither_stranded_nor_applied_twice(store, clock, loss):
    async def behaviour(wake):
        line.lose = [loss]
        await wake.spend(usd=1)
        line.lose = [loss]

    line, agent = Unreliable(store_at(store, real_time=False)), Recorder(clock, behaviour)
    async with open_scheduler(line, agent, clock=clock) as scheduler:
        await clock.advance()
        line.lose = [loss]
        await scheduler.add(Schedule(Every(60), "x"))
        await clock.advance(59)
        line.lose = [loss]
        await clock.advance(2)
        assert [(run.outcome, run.usd) for run in await scheduler.runs()] == [("ok", 1)]
        assert (len(await scheduler.list()), len(agent.wakes), line.lose) == (1, 1, [])


async def test_a_row_that_holds_bytes_is_set_aside_while_the_rest_run(tmp_path, clock):
    path, agent = tmp_path / "s.db", Recorder(clock)
    async with open_scheduler(path, clock=clock) as manager:
        await manager.add_many(Schedule(Every(60), "x", name=name) for name in "abc")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE states SET state = x'ff00fe' WHERE n = 2")
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        await clock.advance(120)
        assert (sorted(wake.name for wake in agent.wakes), await alerts(scheduler)) == (
            list("aacc"),
            ["broken"],
        )


async def test_a_command_that_commits_while_the_timer_polls_is_not_missed(store, clock):
    class SlowToPoll(Unreliable):
        def changed(self):
            if self.lose is None:  # as though a commit had come back during this call
                self.lose = []
                scheduler._root.timer.tick_soon()
                return False
            return self.store.changed()

    line, agent = SlowToPoll(store_at(store, real_time=False)), Recorder(clock)
    async with (
        open_scheduler(line, agent, clock=clock) as scheduler,
        open_scheduler(store, clock=clock) as manager,
    ):
        series = await manager.add(Schedule(Every("1h"), "x"))
        await clock.advance(1)
        await manager.run_now(series)
        line.lose = None
        await clock.advance()
        assert len(agent.wakes) == 1


async def test_shutdown_ends_while_the_store_is_away(store, clock, caplog):
    async def behaviour(wake):
        try:
            await clock.sleep("1h")
        finally:
            await wake.spend(usd=1)

    line = Unreliable(store_at(store, real_time=False))
    async with open_scheduler(line, Recorder(clock, behaviour), clock=clock) as scheduler:
        await scheduler.add(Schedule(Every(60), "x"))
        await clock.advance(61)
        line.down = True
    assert clock.now() < at(minutes=2)
    assert "could not be saved" in caplog.text
