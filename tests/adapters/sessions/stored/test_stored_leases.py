import socket
import subprocess

import anyio
import pytest

from tests.actors.support import outcomes
from tests.adapters.sessions.jcode_home import dead_pid
from tests.adapters.sessions.test_transcripts import reply, texts
from wakeful import (
    Conflict,
    Every,
    Result,
    Schedule,
    open_scheduler,
)
from wakeful.adapters.sessions.stored import StoredTranscripts
from wakeful.testing import crash

one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])
REPLY = "1. Flaky test\n2. Stale branch"


def hourly(prompt="Check", **options):
    return Schedule(Every("1h"), prompt, **options)


async def detaching(wake):
    return Result.detached(wake.session)


@pytest.mark.parametrize("session", ["ops", None])
async def test_a_detached_session_holds_the_lease_until_it_is_closed_even_across_a_crash(
    opened, sessions, clock, session
):
    async with opened(detaching) as scheduler:
        await scheduler.add(hourly(session=session))
        await clock.advance("90m")
        await crash(scheduler)
    async with opened(detaching) as scheduler:
        await clock.advance("1h")
        skipped, first = await scheduler.runs()
        assert (skipped.outcome, await sessions.state(first.session)) == ("skipped", "live")
        await sessions.close(first.session)
        await scheduler.run_now(first.series_id)  # at the same instant
        await clock.advance("1h")
        assert await outcomes(scheduler) == ["ok", "skipped", "ok", "skipped"]


@pytest.mark.parametrize("agent_does", ["closes", "does not detach"])
async def test_a_session_that_is_over_when_its_run_ends_holds_nothing(opened, sessions, clock, agent_does):
    async def agent(wake):
        await sessions.keep_open(wake.session)
        if agent_does == "closes":
            await sessions.close(wake.session)
            return Result.detached(wake.session)

    async with opened(agent) as scheduler:
        await scheduler.add(hourly())
        await clock.advance("2h")
        assert [(run.outcome, await sessions.state(run.session)) for run in await scheduler.runs()] == [
            ("ok", "closed")
        ] * 2


async def test_a_child_that_outlives_a_scheduler_killed_in_mid_run_holds_the_lease(opened, sessions, clock):
    async def agent(wake):
        await sessions.keep_open(wake.session, pid=child.pid)
        await clock.sleep("10m")

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        async with opened(agent) as scheduler:
            await scheduler.add(hourly())
            await clock.advance("61m")
            await crash(scheduler)
        async with opened(reply) as scheduler:
            await clock.advance("1h")
            child.kill()
            child.wait()
            await clock.advance("1h")
            assert await outcomes(scheduler) == ["crashed", "skipped", "ok"]


@one_loop
async def test_only_its_own_machine_judges_a_process(opened, sessions, monkeypatch):
    async with opened():
        await sessions.keep_open("job", pid=dead_pid())
        assert await sessions.state("job") == "crashed"
        monkeypatch.setattr(socket, "gethostname", lambda: "another")
        assert await sessions.state("job") == "live"
        await sessions.close("job")
        assert await sessions.state("job") == "closed"


@one_loop
async def test_a_mark_that_has_expired_is_made_again_by_the_next_run(opened, sessions, clock):
    async with opened(detaching, history_age="5m") as scheduler:
        await scheduler.add(Schedule(Every("20m"), "Work", session="ops"))
        await clock.advance("35m")
        assert await sessions.state("ops") == "closed"
        await clock.advance("6m")
        assert await sessions.state("ops") == "live"


@one_loop
async def test_each_run_that_detaches_renews_the_mark(opened, sessions, clock):
    async with opened(detaching, history_age="10m") as scheduler:
        await scheduler.add(Schedule(Every("2m"), "Work", session="ops", timeout="1m"))
        await clock.advance("2m")
        for _ in range(20):
            await clock.advance("1m")
            assert await sessions.state("ops") == "live"


async def test_two_nodes_share_sessions_and_leases(postgres_url):
    ours, theirs, started, go = StoredTranscripts(), StoredTranscripts(), anyio.Event(), anyio.Event()

    async def starts_a_job(wake):
        started.set()
        await go.wait()
        return Result.detached(wake.session, "Started")

    async def run(series):
        return await second.run(await second.run_now(series), wait=True)

    with anyio.fail_after(60):
        async with open_scheduler(postgres_url, agents={"chat": reply}, sessions=theirs) as second:
            async with open_scheduler(postgres_url, agents={"jobs": starts_a_job}, sessions=ours):
                job, chat = await second.add_many(
                    hourly(agent=name, session="ops") for name in ("jobs", "chat")
                )
                key = await second.run_now(job)
                await started.wait()
                assert (await texts(theirs), await theirs.state("ops")) == (["Check"], "live")
                with pytest.raises(Conflict, match=key):
                    await theirs.append("ops", "user", "Hello")
                go.set()
                await run(chat)
                async with anyio.create_task_group() as group:
                    for number in range(20):
                        group.start_soon((ours, theirs)[number % 2].append, "many", "user", str(number))
                assert await texts(ours) == ["Check", "Started", "Check", REPLY]
            assert sorted(map(int, (await texts(theirs, "many"))[::2])) == list(range(20))
            assert await theirs.state("ops") == "live"


@one_loop
async def test_a_lease_passes_to_another_node(postgres_url, clock):
    ours, theirs = StoredTranscripts(), StoredTranscripts()
    async with open_scheduler(postgres_url, detaching, sessions=ours, clock=clock) as first:
        await first.add(hourly())
        await clock.advance("61m")
        async with open_scheduler(postgres_url, detaching, sessions=theirs, clock=clock) as second:
            await crash(first)
            await clock.advance("1h")
            await theirs.close((await second.runs())[-1].session)
            await clock.advance("1h")
            assert await outcomes(second) == ["ok", "skipped", "ok"]
