"""A run's log, and stopping one run."""

import anyio
import pytest

from tests.actors.support import Counting, Unreliable, outcomes, taking
from wakeful import Conflict, Every, NotFound, RetryLater, Schedule, open_scheduler
from wakeful.adapters.stores import store_at
from wakeful.kernel.state.logs import FIRST_PAGES, LAST_PAGES, LEFT_OUT, PAGE_SIZE
from wakeful.testing import crash

HOURLY = Schedule(Every("1h"), "Check", name="check")


async def texts(scheduler, run="check", **options):
    return [line.text for line in await scheduler.logs(run, **options)]


def log_rows(path):
    store = store_at(path, real_time=False)
    store.open()
    try:
        with store.transaction(0, write=False) as tx:
            return list(tx.scan("logs", None, 1000))
    finally:
        store.close()


async def test_another_process_reads_a_log_while_it_is_written_and_stops_the_run(store, clock):
    async def agent(wake):
        wake.log("first \0\ud800")
        await clock.sleep("1m")
        wake.log("second")
        try:
            await clock.sleep("20m")
        finally:
            wake.log("last words")

    async with open_scheduler(store, agent, clock=clock), open_scheduler(store, clock=clock) as other:
        await other.add(HOURLY)
        await clock.advance("1h")
        [first] = await other.logs("check")
        assert (first.text, first.at) == ("first \ufffd?", clock.now())
        await clock.advance("2m")
        assert await texts(other, after=first) == ["second"]

        stopped, followed = [], []

        async def stop():
            stopped.append(await other.stop("check"))

        async def follow():
            followed.extend([line.text async for line in other.follow("check")])

        async with anyio.create_task_group() as group:
            group.start_soon(follow)
            group.start_soon(stop)
            while not stopped:
                await clock.advance()
        assert (stopped[0].outcome, stopped[0].reason) == ("cancelled", "it was stopped on request")
        assert followed[1:] == ["second", "last words"]
        assert await other.stop("check") is None and await other.stop(stopped[0].key) == stopped[0]
        await clock.advance("1h")
        assert await outcomes(other) == ["cancelled", "running"]


async def test_a_long_log_keeps_its_start_and_its_end_in_few_commits(tmp_path, clock):
    async def agent(wake):
        for number in range(20_000):
            wake.log(f"{number} {'x' * 100}")
            if not number % 100:
                await clock.sleep(0.025)

    async with open_scheduler(counted := Counting(tmp_path / "s.db"), agent, clock=clock) as scheduler:
        await scheduler.add(HOURLY)
        await clock.advance("61m")
        lines = await texts(scheduler)
    numbers = [int(text.split()[0]) for text in lines if text != LEFT_OUT]
    gap = lines.index(LEFT_OUT)
    assert numbers == [*range(gap), *range(20_000 - len(numbers) + gap, 20_000)]
    assert len(log_rows(tmp_path / "s.db")) == FIRST_PAGES + LAST_PAGES
    assert sum(map(len, lines)) < (FIRST_PAGES + LAST_PAGES) * PAGE_SIZE
    assert counted.commits < 40  # five seconds of it


async def test_what_is_logged_while_the_store_is_away_is_kept(tmp_path, clock):
    async def agent(wake):
        line.down = True
        for number in range(3):
            wake.log(str(number))
            await clock.sleep(1)
        line.down = False

    line = Unreliable(store_at(tmp_path / "s.db", real_time=False))
    async with open_scheduler(line, agent, clock=clock) as scheduler:
        await scheduler.add(HOURLY)
        await clock.advance("61m")
        assert await texts(scheduler) == ["0", "1", "2"]


async def test_a_log_covers_every_attempt_and_has_the_traceback_of_a_failure(clock):
    async def agent(wake):
        wake.log(f"attempt {wake.attempt}")
        raise RetryLater("1m") if wake.attempt == 1 else ValueError("no luck")

    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(HOURLY)
        await clock.advance("62m")
        first, second, traceback = await texts(scheduler)
        assert (first, second) == ("attempt 1", "attempt 2")
        assert traceback.startswith("Traceback") and "ValueError: no luck" in traceback


async def test_logs_go_when_their_runs_do(tmp_path, clock):
    async def agent(wake):
        wake.log(wake.key)

    path = tmp_path / "s.db"
    async with open_scheduler(path, agent, clock=clock, history_runs=2, history_age="1d") as scheduler:
        series = await scheduler.add(HOURLY)
        await clock.advance("4h")
        assert [row.ordinal for row in log_rows(path)] == [3, 4]
        assert await texts(scheduler, f"{series.id}:3") == [f"{series.id}:3"]
        with pytest.raises(NotFound, match="not on record"):
            await scheduler.logs(f"{series.id}:1")
        with pytest.raises(NotFound):
            await scheduler.logs(f"{series.id}:3", owner="another")
        await scheduler.pause(series)
        await clock.advance("3d")
        assert log_rows(path) == []


async def test_the_log_of_a_quiet_check_is_not_taken_for_the_next_runs(clock):
    found = iter(["", "", "news"])

    async def check(wake):
        if (output := next(found)) == "":
            wake.log("nothing yet")
        return output

    async with open_scheduler(":memory:", taking(clock, 0), monitors={"m": check}, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "Check", monitor="m"))
        await clock.advance("3h")
        assert [await texts(scheduler, run) for run in await scheduler.runs()] == [[], ["nothing yet"]]


async def test_stopping_ends_a_run_that_waits_to_be_tried_again_or_to_start(clock):
    async def agent(wake):
        raise RetryLater("10m")

    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(HOURLY)
        await clock.advance("1h")
        asked = await scheduler.run_now("check", context="also")
        await clock.advance()  # that has the first tried again at once
        assert (await scheduler.stop(asked)).outcome == (await scheduler.stop("check")).outcome == "cancelled"
        await clock.advance("30m")
        assert [(run.outcome, run.attempt) for run in await scheduler.runs()] == [
            ("cancelled", 0),
            ("cancelled", 2),
        ]
        assert (await scheduler.get("check")).waiting is None


async def test_a_stopped_run_is_not_tried_again(clock):
    async with open_scheduler(":memory:", taking(clock, "20m"), clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "Check", name="check", retries=3))
        await clock.advance("1h")
        await scheduler.stop("check")
        await clock.advance("30m")
        assert [(run.outcome, run.attempt) for run in await scheduler.runs()] == [("cancelled", 1)]


async def test_nobody_waits_for_the_run_of_a_scheduler_that_has_died(file_store, clock):
    async with open_scheduler(file_store, taking(clock, "20m"), clock=clock) as scheduler:
        await scheduler.add(HOURLY)
        await clock.advance("1h")
        await crash(scheduler)
    async with open_scheduler(file_store, clock=clock) as manager:
        with pytest.raises(Conflict, match="No scheduler is running"):
            await manager.stop("check")


async def test_following_a_series_waits_for_the_run_that_was_just_asked_for(tmp_path):
    async def agent(wake):
        wake.log(wake.key)

    path = tmp_path / "s.db"
    async with open_scheduler(path, agent), open_scheduler(path) as other:
        await other.add(HOURLY)
        for _ in range(2):
            key = await other.run_now("check")
            assert [line.text async for line in other.follow("check")] == [key]
