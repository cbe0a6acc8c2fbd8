"""Each prompt and reply here holds its owner's name, so one search of the files finds any of the three."""

import signal
import sqlite3
import sys
from contextlib import closing

import anyio
import pytest

from tests.actors.support import at
from tests.actors.traces import traces
from wakeful import (
    Budget,
    Conflict,
    Every,
    InvalidInput,
    Lane,
    NotFound,
    Once,
    OverBudget,
    Purged,
    Result,
    Schedule,
    open_scheduler,
)
from wakeful.actors.api import purging
from wakeful.actors.transactions import purge
from wakeful.adapters.sessions.stored import StoredTranscripts
from wakeful.adapters.sessions.transcripts import Transcripts
from wakeful.testing import VirtualClock

GONE, STAYS = "user-1", "user-2"
one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])
both_kinds = pytest.mark.parametrize("sessions", ["folder", "stored"], indirect=True)


@pytest.fixture
def clock():
    return VirtualClock(patience=30)


@pytest.fixture
def sessions(request, tmp_path):
    return (
        StoredTranscripts()
        if getattr(request, "param", "") == "stored"
        else Transcripts(tmp_path / "sessions")
    )


@pytest.fixture
def db(tmp_path):
    return tmp_path / "schedules.db"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(purging, "TIME_TO_ANSWER", 0.05)


def hourly(owner, what="check", **options):
    return Schedule(Every("1h"), f"{what} for {owner}", name=f"{what} of {owner}", owner=owner, **options)


async def agent(wake):
    wake.log(f"working for {wake.owner}")
    await wake.spend(usd=0.25)
    if "fail" in wake.name:
        raise RuntimeError(f"no luck for {wake.owner}")
    if "parent" in wake.name:
        await wake.scheduler.add(Schedule(Once(at(days=9)), f"child for {wake.owner}"))
    return f"answer for {wake.owner}"


async def give_everything(scheduler, owner):
    chat = f"chat of {owner}"
    await scheduler.add_many(
        [
            hourly(owner, "resume", session=chat),
            hourly(owner, "spawn", session=chat, target="spawn"),
            hourly(owner, "fail"),
            hourly(owner, "parent", daily_budget=Budget(usd=9)),
            hourly(owner, "task", mode="task"),
            hourly(owner, "cancelled"),
            hourly(owner, "destroyed"),
            Schedule(Once(at(minutes=1)), f"ambient for {owner}", owner=owner, target="ambient"),
            Schedule(Once(at(minutes=90)), f"held back for {owner}", owner=owner),
        ]
    )


async def all_of(scheduler, owner):
    series = await scheduler.list(owner=owner)
    entries = [each for kind in ("report", "alert", "task") for each in await scheduler.inbox.list(kind)]
    return (
        series,
        [await scheduler.runs(each) for each in series],
        [entry for entry in entries if entry.owner == owner],
        await scheduler.budgets.get(f"owner:{owner}"),
    )


async def test_nothing_of_one_owner_is_left_and_all_of_another(store, tmp_path, clock, sessions):
    async with open_scheduler(store, agent, sessions=sessions, clock=clock) as scheduler:
        async with scheduler.events():
            for owner in (GONE, STAYS):
                await give_everything(scheduler, owner)
            routines = [hourly(owner, "routine", mode="task") for owner in (GONE, STAYS)]
            await scheduler.routines.apply(routines, source="routines.toml")
            await clock.advance("1h")
            for owner in (GONE, STAYS):
                await scheduler.cancel(f"cancelled of {owner}", owner=owner)
                await scheduler.destroy(f"destroyed of {owner}", owner=owner)
                await scheduler.budgets.set(f"owner:{owner}", daily=Budget(usd=1))
            await clock.advance("45m")
        before, spent = await all_of(scheduler, STAYS), await scheduler.budgets.get()
        assert len(traces(GONE, tmp_path / "sessions")) == 6

        purged = await scheduler.purge(GONE)

        assert traces(GONE, tmp_path, store) == []
        assert (purged.series, purged.runs, purged.accounts, purged.sessions) == (10, 8, 2, 1)
        assert purged.entries >= 8 and purged.shared_sessions == ()
        assert (await all_of(scheduler, STAYS), await scheduler.budgets.get()) == (before, spent)
        assert len(traces(STAYS, tmp_path / "sessions")) == 6
        assert await scheduler.purge(GONE) == Purged()
        await clock.advance("1d")
        assert traces(GONE, tmp_path, store) == []
        assert (await scheduler.add(hourly(GONE))).status == "active"


@both_kinds
async def test_a_run_is_stopped_and_leaks_no_reservation_or_place_in_its_lane(
    store, tmp_path, clock, sessions
):
    async def slow(wake):
        await wake.spend(usd=1)
        try:
            await clock.sleep("10m")
        finally:
            with anyio.CancelScope(shield=True), pytest.raises((Conflict, NotFound)):
                await wake.scheduler.add(Schedule(Every("1h"), f"last words of {wake.owner}"))

    async with open_scheduler(store, Lane(slow, limit=1), sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(hourly(GONE, session=GONE, run_budget=Budget(usd=3)))
        await clock.advance("61m")
        assert (await scheduler.purge(GONE)).series == 1
        balance, health = await scheduler.budgets.get(), await scheduler.status()
    assert (balance.spent_today.usd, balance.reserved.usd, health.lanes[0].running) == (1, 0, 0)
    assert traces(GONE, tmp_path, store) == []


@pytest.mark.parametrize("resists_for", ["1m", "5h"])  # its lease goes stale in between
async def test_a_run_that_resists_holds_the_purge_up_and_it_then_finishes_by_itself(
    db, tmp_path, clock, sessions, resists_for
):
    async def stubborn(wake):
        with anyio.CancelScope(shield=True):
            await clock.sleep("6h")
            with pytest.raises(OverBudget):
                await wake.spend(usd=2)
        return f"answer for {wake.owner}"

    async with open_scheduler(db, stubborn, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(hourly(GONE, session=GONE))
        await clock.advance("1h")
        await scheduler.destroy(f"check of {GONE}", owner=GONE)
        await clock.advance(resists_for)
        with pytest.raises(Conflict, match=r"not finished.*has not ended"):
            await scheduler.purge(GONE, timeout=0)
        with pytest.raises(Conflict, match="being purged"):
            await scheduler.add(hourly(GONE))
        await clock.advance("7h")
        assert traces(GONE, tmp_path) == []
        assert (await scheduler.budgets.get()).spent_today.usd == 2


async def test_a_late_spend_counts_for_the_store_alone(db, tmp_path, clock):
    wakes = []

    async def leaky(wake):
        wakes.append(wake)

    async with open_scheduler(db, leaky, clock=clock) as scheduler:
        await scheduler.add(hourly(GONE))
        await clock.advance("1h")
        await scheduler.purge(GONE)
        with pytest.raises(OverBudget):
            await wakes[0].spend(usd=2)
        assert (await scheduler.budgets.get()).spent_today.usd == 2
    assert traces(GONE, tmp_path) == []


@one_loop
@both_kinds
async def test_a_series_that_cannot_be_read_goes_too(db, tmp_path, clock, sessions):
    async with open_scheduler(db, agent, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(hourly(GONE))
        await clock.advance("1h")
        with closing(sqlite3.connect(db)) as database, database:
            database.execute("UPDATE states SET state = '{oops'")
        await clock.advance("1h")
        assert len(await scheduler.list(status="broken")) == 1
        assert (await scheduler.purge(GONE)).series == 1
        assert await scheduler.inbox.list("alert") == []
    assert traces(GONE, tmp_path) == []


@one_loop
@both_kinds
async def test_sessions_that_others_share_are_kept_and_named(db, clock, sessions):
    async with open_scheduler(db, agent, sessions=sessions, clock=clock) as scheduler:
        for owner in (GONE, STAYS):
            await scheduler.add(hourly(owner, "team", session="team"))
            await scheduler.add(hourly(owner, "launch", mission="launch", mode="mission"))
        await clock.advance("1h")
        mission = scheduler.settings.mission_session("launch")
        assert (await scheduler.purge(GONE)).shared_sessions == (mission, "team")
        assert [len(await sessions.read(each)) for each in (mission, "team")] == [4, 4]
        assert (await scheduler.purge(STAYS)).shared_sessions == (mission,)
        assert await sessions.read("team") == []


@one_loop
@both_kinds
async def test_an_owner_with_the_name_of_anothers_session_does_not_take_it(db, clock, sessions):
    async with open_scheduler(db, agent, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add_many([hourly(STAYS, "resume", session="chat"), hourly(STAYS, "spawn")])
        await clock.advance("1h")
        for run in await scheduler.runs():
            assert await scheduler.purge(run.session) == Purged(shared_sessions=(run.session,))
            assert len(await sessions.read(run.session)) == 2


@one_loop
async def test_queues_go_with_their_alerts_and_leave_those_of_a_longer_name(db, tmp_path, clock):
    async def slow(wake):
        await clock.sleep("25m")

    async with open_scheduler(db, slow, max_runs_per_owner=2, clock=clock) as scheduler:
        for owner in ("user-3", "user-30"):
            await scheduler.add_many(hourly(owner, f"turn {n}", session=f"{owner}.chat") for n in range(2))
        await scheduler.add_many(hourly("user-3", f"crowd {n}") for n in range(3))
        await clock.advance("75m")
        before = [alert.text for alert in await scheduler.inbox.list("alert")]
        await scheduler.purge("user-3")
        after = [alert.text for alert in await scheduler.inbox.list("alert")]
        assert len(before) > len(after) and after == [text for text in before if "user-30" in text] != []
        await scheduler.purge("user-30")
    assert traces("user-3", tmp_path) == []


@one_loop
@both_kinds
async def test_a_child_session_of_another_name_goes_too(db, tmp_path, clock, sessions):
    async def detaching(wake):
        await sessions.keep_open(f"job of {GONE}")
        return Result.detached(f"job of {GONE}")

    async with open_scheduler(db, detaching, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(hourly(GONE))
        await clock.advance("1h")
        await scheduler.purge(GONE)
    assert traces(GONE, tmp_path) == []


@one_loop
async def test_an_alert_about_what_all_share_stays_without_the_owners_words(db, tmp_path, clock):
    async with open_scheduler(db, agent, daily_budget=Budget(usd=0.25), clock=clock) as scheduler:
        async with scheduler.events():
            await scheduler.add(hourly(GONE))
            await clock.advance("1h")
        await scheduler.purge(GONE)
        assert [alert.cause for alert in await scheduler.inbox.list("alert")] == ["ceiling"]
    assert traces(GONE, tmp_path) == []


async def test_a_send_in_progress_is_waited_for_and_its_error_is_not_kept(db, tmp_path, clock):
    async def push(entry):
        await clock.sleep("10s")
        raise RuntimeError(f"no device took {entry.text}")

    async with open_scheduler(db, agent, notify=push, clock=clock) as scheduler:
        await scheduler.add(hourly(GONE))
        await clock.advance("1h")
        with pytest.raises(Conflict, match="being sent"):
            await scheduler.purge(GONE, timeout=0)
        await clock.advance("20m")
        assert traces(GONE, tmp_path) == []


async def test_it_is_refused_inside_a_run_and_for_no_one_owner(db, clock):
    async def rogue(wake):
        await wake.scheduler.purge(STAYS)

    async with open_scheduler(db, rogue, clock=clock) as scheduler:
        series = await scheduler.add(hourly(STAYS))
        await clock.advance("1h")
        assert "A run cannot purge" in (await scheduler.run(series)).reason
        for owner in (None, "", "*"):
            with pytest.raises(InvalidInput, match="owner"):
                await scheduler.purge(owner)


@one_loop
async def test_firing_goes_on_between_its_pages(db, clock, monkeypatch):
    monkeypatch.setattr(purge, "SERIES_PAGE", 1)
    left = []

    async def counting(wake):
        left.append(len(await wake.scheduler.list(owner=GONE)))

    async with open_scheduler(db, counting, clock=clock) as scheduler, anyio.create_task_group() as tasks:
        await scheduler.add_many(hourly(GONE, f"check {n}") for n in range(40))
        other = await scheduler.add(Schedule(Every("1h"), "check"))
        tasks.start_soon(scheduler.purge, GONE)
        while len(await scheduler.list(owner=GONE)) == 40:
            pass
        await scheduler.run_now(other)
    assert 0 < left[0] < 40


# Other processes


@one_loop
@pytest.mark.parametrize("where", ["schedules.db", "queue.json", "postgres"])
async def test_any_process_erases_the_transcripts_in_the_store(request, tmp_path, clock, monkeypatch, where):
    store = request.getfixturevalue("postgres_url") if where == "postgres" else tmp_path / where
    sessions = StoredTranscripts()
    monkeypatch.setattr(purge, "PAGE", 2)

    async def detaching(wake):
        await agent(wake)
        if "parent" in wake.name:
            await sessions.close(wake.session)
        return Result.detached(wake.session, f"answer for {wake.owner}")

    async with open_scheduler(store, detaching, sessions=sessions, clock=clock) as scheduler:
        for owner in (GONE, STAYS):
            await give_everything(scheduler, owner)
        await clock.advance("1h")
        used = {
            owner: {run.session for run in await scheduler.runs(owner=owner)} - {None}
            for owner in (GONE, STAYS)
        }
        for owner, names in used.items():
            for name in (*names, owner):
                await sessions.append(name, "user", f"words of {owner}")
            await scheduler.destroy(f"destroyed of {owner}", owner=owner)
        kept = [(await sessions.read(name), await sessions.state(name)) for name in used[STAYS]]
        ids = [series.id for series in await scheduler.list(owner=GONE)]
    async with open_scheduler(store, clock=clock) as manager:
        await manager.purge(GONE)
    assert [word for word in (GONE, *ids) if traces(word, tmp_path, store)] == []
    async with open_scheduler(store, sessions=sessions, clock=clock):
        assert [(await sessions.read(name), await sessions.state(name)) for name in used[STAYS]] == kept
    assert len(kept) == 6


@one_loop
@both_kinds
async def test_a_manager_has_the_node_stop_its_run_and_erase_its_files(store, tmp_path, sessions):
    started = anyio.Event()

    async def endless(wake):
        started.set()
        await anyio.sleep_forever()

    async with open_scheduler(store, endless, sessions=sessions), open_scheduler(store) as manager:
        await manager.run_now(await manager.add(hourly(GONE, session=GONE)))
        await started.wait()
        assert (await manager.purge(GONE)).sessions == 1
        assert traces(GONE, tmp_path, store) == []


@one_loop
async def test_it_is_not_done_while_a_folders_scheduler_is_away(db, tmp_path, clock, sessions, impatient):
    async with open_scheduler(db, agent, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add_many([hourly(GONE), hourly(STAYS)])
        await clock.advance("1h")
    async with open_scheduler(db, agent, sessions=Transcripts(tmp_path / "new"), clock=clock) as other:
        with pytest.raises(Conflict, match=f"no running scheduler has the transcripts in {sessions.folder}"):
            await other.purge(GONE)
    async with open_scheduler(db, agent, sessions=sessions, clock=clock) as scheduler:
        await clock.advance("2s")
        assert traces(GONE, tmp_path) == []
        with pytest.raises(Conflict, match="new"):
            await scheduler.purge(STAYS)
        assert (await scheduler.purge(STAYS, abandon=True)).series == 1
        assert await scheduler.purge("user-3") == Purged()


HOST = """
import os, sys, anyio, wakeful
from wakeful.actors.transactions import purge
from wakeful.adapters.sessions.transcripts import Transcripts
from wakeful.adapters.stores import store_at
store, folder, dies_in = sys.argv[1:]
store, sessions = store_at(store, real_time=True), Transcripts(folder)
setattr(next(each for each in (sessions, purge, type(store)) if hasattr(each, dies_in)), dies_in,
        lambda *_, **__: os.kill(os.getpid(), 9))

async def main():
    async with wakeful.open_scheduler(store, sessions=sessions) as scheduler:
        await scheduler.purge("user-1")

anyio.run(main)
"""


@one_loop
@pytest.mark.parametrize("dies_in", ["erase", "finish", "scrub"])
async def test_one_that_is_killed_is_finished_by_the_next_scheduler(db, tmp_path, clock, sessions, dies_in):
    async with open_scheduler(db, agent, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(hourly(GONE))
        await clock.advance("1h")
    killed = await anyio.run_process([sys.executable, "-c", HOST, db, sessions.folder, dies_in], check=False)
    assert (killed.returncode, killed.stderr) == (-signal.SIGKILL, b"")
    assert traces(GONE, tmp_path)
    async with open_scheduler(db, agent, sessions=sessions, clock=clock):
        await clock.advance("2s")
        assert traces(GONE, tmp_path) == []
