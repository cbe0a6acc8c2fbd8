import subprocess
import sys

import anyio
import pytest
from attrs import evolve

from tests.actors.support import Recorder, at, outcomes, replying, taking
from wakeful import (
    Conflict,
    Cron,
    Every,
    InvalidInput,
    NotFound,
    Once,
    Schedule,
    WakefulError,
    open_scheduler,
)
from wakeful.adapters.display.views import next_times
from wakeful.adapters.stores import store_at


async def test_declaring_at_every_boot_keeps_state(store, clock):
    agent = Recorder(clock)
    hourly, once = Schedule(Every("1h"), "x", name="hourly"), Schedule(Once(at(minutes=1)), "x", name="once")
    for _ in range(3):
        async with open_scheduler(store, agent, clock=clock) as scheduler:
            await scheduler.add_many([hourly, once])
            await clock.advance("25m")
    assert agent.seconds() == [60, 3600]
    async with open_scheduler(store, clock=clock) as scheduler:
        assert (await scheduler.add(evolve(hourly, prompt="new"))).next_run_at == at(hours=2)
        await scheduler.pause("hourly")
        changed = await scheduler.add(evolve(hourly, trigger=Cron("0 9 * * *")))
        assert (changed.status, changed.last_outcome) == ("paused", "ok")
        revived = await scheduler.add(evolve(once, trigger=Once(at(days=1))))
        assert (revived.status, revived.remaining, len(await scheduler.list())) == ("active", 1, 2)


async def test_names_are_unique_for_each_owner_and_archiving_frees_one(store, clock):
    async with open_scheduler(store, clock=clock) as scheduler:
        a, b = await scheduler.add_many(Schedule(Every(60), "x", name="brief", owner=owner) for owner in "ab")
        with pytest.raises(Conflict, match="Several owners"):
            await scheduler.get("brief")
        with pytest.raises(NotFound):
            await scheduler.get(a.id, owner="b")
        await scheduler.cancel(a)
        assert (await scheduler.get("brief")).id == b.id
        again = await scheduler.add(a.schedule)
        assert (await scheduler.get("brief", owner="a")).id == again.id != a.id
        other = await scheduler.add(evolve(a.schedule, name="other"))
        with pytest.raises(Conflict, match="Another series is named"):
            await scheduler.update(other, name="brief")
        with pytest.raises(NotFound, match="Did you mean 'other'"):
            await scheduler.pause("othre")


async def test_update_changes_what_it_names(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every(60), "old", name="s", max_iterations=1))
        await clock.advance(100)
        assert (await scheduler.update("s", prompt="new", max_iterations=2)).status == "active"
        with pytest.raises(InvalidInput, match="Did you mean 'prompt'"):
            await scheduler.update("s", promt="x")
        await clock.advance("1h")
    assert [wake.text for wake in agent.wakes] == ["old", "new"]


async def test_one_bad_command_does_not_undo_those_committed_with_it(store, clock):
    async def add(minutes):
        try:
            await scheduler.add(Schedule(Once(at(minutes=minutes)), "x"))
        except InvalidInput:
            refused.append(minutes)

    refused = []
    async with open_scheduler(store, clock=clock) as scheduler:
        async with anyio.create_task_group() as group:
            for minutes in (1, -9, 2):
                group.start_soon(add, minutes)
        assert (refused, len(await scheduler.list()), (await scheduler.status()).series["active"]) == (
            [-9],
            2,
            2,
        )


async def test_listings_are_whole_unless_asked_and_page_without_gaps(store, clock):
    async with open_scheduler(store, taking(clock, 30), clock=clock, max_concurrent_runs=700) as scheduler:
        await scheduler.add_many(Schedule(Once(clock.now()), f"job 100%_{n}") for n in range(1200))
        await clock.advance(40)
        for read in (scheduler.list, scheduler.runs):
            paged = await read(limit=450)
            while page := await read(limit=450, after=paged[-1].cursor):
                paged += page
            assert paged == await read()
            assert len(paged) == 1200
        assert len(await scheduler.running()) == len(await scheduler.list(status="active")) == 500
        assert len(await scheduler.list(search="JOB 100%_11")) == 111
        assert await scheduler.list(search="1%job%2000") == []


async def test_history_is_bounded_and_unread_reports_outlast_it(store, clock):
    async with open_scheduler(
        store, replying(clock, "x" * 100_000), clock=clock, history_runs=5
    ) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x"))
        await clock.advance("12h")
        runs = await scheduler.runs()
        assert [run.due_at for run in runs] == [at(hours=hour) for hour in range(12, 7, -1)]
        assert (len(runs[0].reply), len(await scheduler.inbox.list())) == (65536, 12)


async def test_finished_series_expire_unless_the_host_named_them(store, clock):
    async with open_scheduler(store, replying(clock, "news"), clock=clock, history_age="3d") as scheduler:
        await scheduler.add_many(
            [Schedule(Once(clock.now()), "x"), Schedule(Once(clock.now()), "x", name="kept")]
        )
        await clock.advance("2d23h")
        assert await outcomes(scheduler) == ["ok", "ok"]
        await clock.advance("3h")
        assert [series.schedule.name for series in await scheduler.list()] == ["kept"]
        assert await scheduler.runs() == await scheduler.inbox.list("report") == []
        assert (await scheduler.status()).series["completed"] == 1


async def test_status_says_whether_anything_is_firing_and_how_far_behind(store, clock):
    async with open_scheduler(store, clock=clock) as manager:
        await manager.add(Schedule(Every(60), "x"))
        await clock.advance(100)
        idle = await manager.status()
        assert (idle.running, idle.behind.total_seconds(), idle.due, idle.nodes) == (False, 40, 1, ())
        async with open_scheduler(store, Recorder(clock), clock=clock):
            await clock.advance()
            live = await manager.status()
            assert (live.running, live.due, len(live.nodes), live.role) == (True, 0, 1, "manager")
            assert await manager.due_between([at(seconds=s) for s in (0, 150, 300)]) == [0, 1]
    with pytest.raises(WakefulError, match="closed"):
        await manager.list()


async def test_an_unknown_scheme_is_refused():
    with pytest.raises(InvalidInput, match="scheme 'redis'"):
        async with open_scheduler("redis://localhost"):
            pass


def test_importing_loads_no_optional_package():
    code = "import sys, wakeful, wakeful.testing; print(*sys.modules)"
    loaded = set(
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout.split()
    )
    assert "wakeful.actors.root" in loaded
    assert not loaded & {
        "click",
        "starlette",
        "psycopg",
        "mcp",
        "httpx2",
        "trio",
        "pydantic",
        "pytest",
        "opentelemetry",
    }


async def test_a_manager_does_not_trim_history_by_its_own_limits(store, clock):
    async with open_scheduler(store, replying(clock, "news"), clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x", name="s"))
        await clock.advance("10h")
    await clock.advance("1h")
    async with open_scheduler(store, clock=clock, history_runs=2) as manager:
        await manager.pause("s")
        assert (len(await manager.runs()), len(await manager.inbox.list())) == (11, 10)


async def test_arguments_of_the_wrong_kind_are_named(clock):
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every(60), "x"))
        for call in (
            scheduler.update(series, "new"),
            scheduler.add_many(series.schedule),
            scheduler.inbox.ack([]),
        ):
            with pytest.raises(InvalidInput):
                await call


async def test_each_of_the_next_times_has_its_stagger(clock):
    async with open_scheduler(":memory:", lambda wake: None, clock=clock) as scheduler:
        promised = next_times(await scheduler.add(Schedule(Every("1h"), "x", stagger="10m")), clock.now())
        await clock.advance("210m")
        runs = (await scheduler.runs())[::-1]
    assert promised == [run.started_at for run in runs] != [at(hours=1), at(hours=2), at(hours=3)]


async def test_an_observer_may_unsubscribe_itself_or_another_in_its_callback(clock):
    heard = []
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        stop_first = scheduler.observe(lambda event: (heard.append("first"), stop_first(), stop_third()))
        scheduler.observe(lambda event: heard.append("second"))
        stop_third = scheduler.observe(lambda event: heard.append("third"))
        await scheduler.add_many([Schedule(Every(60), "x")] * 2)
    assert heard == ["first", "second", "second"]


async def test_finding_a_name_does_not_read_the_series_that_once_had_it(clock):
    store, steps = store_at(":memory:"), []

    async def cycles(count):
        steps.clear()
        for _ in range(count):
            await scheduler.add(Schedule(Every(60), "x", name="s"))
            await scheduler.cancel("s")
            await scheduler.get("s")
        return len(steps) / count

    async with open_scheduler(store, clock=clock) as scheduler:
        with store.transaction(0, write=False) as tx:
            tx.connection.set_progress_handler(lambda: steps.append(1), 10)
        first, _, last = await cycles(10), await cycles(300), await cycles(10)
    assert 0 < last < 1.2 * first
