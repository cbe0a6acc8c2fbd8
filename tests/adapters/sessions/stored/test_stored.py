import os
import random
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.actors.support import Counting
from tests.adapters.sessions.test_transcripts import reply, texts
from wakeful import (
    Conflict,
    Every,
    InvalidInput,
    NotFound,
    OnSignal,
    Result,
    RetryLater,
    Schedule,
    WakefulError,
    open_scheduler,
)
from wakeful.adapters.sessions.stored import StoredTranscripts
from wakeful.adapters.sessions.transcripts import Transcripts
from wakeful.adapters.simulation import simulate
from wakeful.adapters.stores.sql_records import SqlRecords
from wakeful.kernel.state.transcripts import StoredTurn
from wakeful.testing import VirtualClock, crash

one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])
REPLY = "1. Flaky test\n2. Stale branch"
CRASHED = "[No reply: the run ended as crashed.]"


def hourly(prompt="Check", **options):
    return Schedule(Every("1h"), prompt, **options)


def slow(clock):
    async def agent(wake):
        await clock.sleep("10m")
        return "Done"

    return agent


async def play(sessions, clock, seed):
    """A random day of wakes and messages, and all that can be read of it after each step."""
    steps, endings, seen = random.Random(seed), random.Random(seed), []

    async def agent(wake):
        await wake.spend(usd=0)
        ending = endings.choice(["ok", "none", "silent", "later", "hang", "detach", *["fail"] * 4])
        if ending == "later":
            raise RetryLater(5)
        if ending == "hang":
            await clock.sleep("1h")
        results = {"ok": "Fine", "silent": "[SILENT]", "fail": Result.failed("no")}
        return Result.detached(wake.session) if ending == "detach" else results.get(ending)

    async with open_scheduler(":memory:", agent, sessions=sessions, clock=clock) as scheduler:
        for name in "ab":
            await scheduler.add(Schedule(Every("9d"), name, name=name, session="ops", timeout="10s"))
        for number in range(40):
            step = steps.choice(["user", "assistant", "close", "forget", *"aaaaabbb"])
            if step in "ab":
                key = await scheduler.run_now(step)
                await clock.advance("90s")
                await scheduler.stop(key)  # or two that wait for their leases would start in either order
            elif step in ("user", "assistant"):
                await sessions.append("ops", step, f"said {number}")
            elif await sessions.state("ops") != "gone" and (step == "close" or number % 3 == 0):
                await getattr(sessions, step)("ops")
            await clock.advance("1s")
            reads = [await sessions.read("ops", last=last) for last in (None, 3)]
            reads.append(await sessions.recent("ops", turns=2))
            seen.append(
                [await sessions.state("ops"), *([(m.role, m.text, m.at) for m in each] for each in reads)]
            )
    return seen


@one_loop
@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", 2))))
async def test_it_reads_as_a_folder_does(tmp_path, seed):
    in_folder = await play(Transcripts(tmp_path, clock=(clock := VirtualClock(patience=30))), clock, seed)
    assert await play(StoredTranscripts(), VirtualClock(patience=30), seed) == in_folder
    assert max(len(everything) for _, everything, *_ in in_folder) > 8


async def test_wakes_and_the_hosts_messages_outlast_the_scheduler(store, sessions, clock):
    async with open_scheduler(store, reply, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add_many([hourly(session="ops"), hourly("Look")])
        await sessions.append("ops", "assistant", "Welcome\0\ud800")
        await clock.advance("1h")
        await sessions.append("ops", "user", "Thanks")
        runs = {run.session: run for run in await scheduler.runs()}
    async with open_scheduler(store, sessions=sessions, clock=clock):
        opening = ["[No message: the assistant goes on.]", "Welcome\0?"]
        assert await texts(sessions) == [*opening, "Check", REPLY, "Thanks"]
        assert [message.key for message in await sessions.read("ops", last=3)] == [
            runs.pop("ops").key
        ] * 2 + [None]
        assert [(await texts(sessions, name), await sessions.state(name)) for name in runs] == [
            (["Look", REPLY], "closed")
        ]


async def test_it_belongs_to_one_open_scheduler(opened, sessions):
    for _ in range(2):
        for call in (sessions.read, sessions.state, sessions.close, sessions.forget, sessions.keep_open):
            with pytest.raises(WakefulError, match="has no open scheduler"):
                await call("ops")
        async with opened():
            with pytest.raises(Conflict, match="Give each a new one"):
                async with opened():
                    pass
            assert await sessions.state("ops") == "gone"


@one_loop
async def test_bad_input_is_refused_and_reading_creates_nothing(opened, sessions):
    async with opened():
        for field, call in {
            "role": lambda: sessions.append("ops", "system", "Hello"),
            "text": lambda: sessions.append("ops", "user", None),
            "session": lambda: sessions.read("ops\tx"),
            "last": lambda: sessions.read("ops", last=-1),
            "turns": lambda: sessions.recent("ops", turns="3"),
            "pid": lambda: sessions.keep_open("ops", pid=0),
        }.items():
            with pytest.raises(InvalidInput, match=field):
                await call()
        with pytest.raises(NotFound):
            await sessions.close("ops")
        await sessions.forget("ops")
        assert (await sessions.read("ops"), await sessions.recent("ops")) == ([], [])
        assert await sessions.state("ops") == "gone"


@one_loop
@pytest.mark.parametrize("session", ["ops", None])
async def test_runs_cost_no_more_transactions_than_without_it(tmp_path, session):
    class CountingAll(Counting):
        @contextmanager
        def transaction(self, *arguments, **options):
            with self.store.transaction(*arguments, **options) as tx:
                yield tx
            self.commits += 1

    counts = []
    for sessions in (None, StoredTranscripts()):
        clock, store = VirtualClock(patience=30), CountingAll(":memory:")
        async with open_scheduler(store, reply, sessions=sessions, clock=clock) as scheduler:
            await scheduler.add(Schedule(Every("1m"), "Check", session=session))
            await clock.advance("90s")
            store.commits = 0
            await clock.advance("20m")
            counts.append(store.commits)
    assert 20 <= counts[1] <= counts[0]


@pytest.mark.parametrize("session", ["ops", None])
async def test_a_wake_in_progress_waits_for_its_reply_and_nothing_comes_between(
    opened, sessions, clock, session
):
    async with opened(slow(clock)) as scheduler:
        await scheduler.add(hourly(session=session))
        await clock.advance("61m")
        [run] = await scheduler.running()
        [waiting] = await sessions.recent(run.session)
        assert (waiting.role, waiting.key, await sessions.state(run.session)) == ("user", run.key, "live")
        with pytest.raises(Conflict, match=r"scheduler\.turn"):
            await sessions.append(run.session, "user", "Hello")
        await clock.advance("10m")
        asked, answered = await sessions.read(run.session)
        assert (asked, answered.text, answered.at) == (waiting, "Done", (await scheduler.run(run)).ended_at)


async def test_a_run_reads_its_own_wake_with_all_that_it_quotes(opened, sessions, clock):
    async def agent(wake):
        return str([message.text for message in await sessions.recent(wake.session)] == [wake.prompt])

    async with opened(agent) as scheduler:
        await scheduler.add(Schedule(OnSignal("ci"), "Check", session="ops"))
        await scheduler.signal("ci", "build 812")
        await clock.advance("1m")
        asked, answered = await texts(sessions)
    assert "build 812" in asked and answered == "True"


@pytest.mark.parametrize("session", ["ops", None])
async def test_a_run_whose_session_is_forgotten_records_nothing(db, opened, sessions, clock, session):
    other = StoredTranscripts()
    async with opened(slow(clock)) as scheduler, open_scheduler(db, sessions=other, clock=clock):
        await scheduler.add(hourly(session=session))
        await clock.advance("121m")
        [run] = await scheduler.running()
        await sessions.keep_open(run.session)
        await other.forget(run.session)
        await clock.advance("10m")
        assert (await sessions.read(run.session), await sessions.state(run.session)) == ([], "gone")
        await clock.advance("1h")
        assert await texts(sessions, (await scheduler.runs())[0].session) == ["Check", "Done"]


async def test_a_wake_that_crashes_again_and_again_is_noted_once(db, opened, sessions, clock):
    async with opened() as manager:
        series = await manager.add(Schedule(Every("9d"), "Check", session="ops"))
    for _ in range(3):
        async with opened(slow(clock)) as scheduler:
            await scheduler.run_now(series)
            await clock.advance("1m")
            await crash(scheduler)
        async with opened():
            assert await sessions.state("ops") == "crashed"
    [forecast] = (await simulate(db, now=clock.now(), days=20)).series
    assert forecast.runs == 2
    async with opened(reply):
        assert (await texts(sessions), await sessions.state("ops")) == (["Check", CRASHED], "crashed")
        await sessions.close("ops")
        assert (await texts(sessions), await sessions.state("ops")) == (["Check", CRASHED], "closed")


@one_loop
@pytest.mark.parametrize(
    "damage",
    ["body = '{oops'", "body = '[1, 2, 3]'", "body = x'ff00'", "at = 'soon'", "at = 1 << 62", "n = 'x'"],
)
async def test_a_damaged_row_blocks_nothing(db, opened, sessions, clock, damage):
    async with opened(reply) as scheduler:
        await scheduler.add(hourly(session="ops"))
        await clock.advance("2h")
        with closing(sqlite3.connect(db)) as database, database:
            database.execute(
                f"UPDATE transcripts SET {damage} WHERE position = (SELECT max(position) FROM transcripts)"
            )
        assert await sessions.state("ops") == "closed"
        await sessions.append("ops", "user", "Hello")
        await sessions.append("ops", "assistant", "Hi")
        await clock.advance("1h")
        assert await texts(sessions) == ["Check", REPLY, "Hello", "Hi", "Check", REPLY]


@one_loop
@pytest.mark.parametrize("answer", ["Fine", "[No reply.]"])
async def test_reading_the_end_does_not_read_the_whole_session(opened, sessions, monkeypatch, answer):
    def fill(work):
        wake = '[Scheduled wake "check", due now.]\n\nCheck'
        for _ in range(10_000):
            work.transcripts.add("ops", StoredTurn(wake, answer, 0, "key", "ok"), 0)
        work.transcripts.add("ops", StoredTurn(wake, CRASHED, 0, "key", "crashed"), 0)

    async with opened() as manager:
        await sessions.append("ops", "user", "I am Ada")
        await sessions.append("ops", "assistant", "Hello")
        await manager._writer.write(fill)
        asked, transcript = [], SqlRecords.transcript
        monkeypatch.setattr(
            SqlRecords, "transcript", lambda *given: asked.append(given[-1]) or transcript(*given)
        )
        await sessions.append("ops", "user", "Well?")
        assert [message.text for message in await sessions.read("ops", last=3)][1:] == [CRASHED, "Well?"]
        assert 0 < sum(asked) < 400
        recent = await sessions.recent("ops")
        assert (recent[0].text, recent[-1].text) == ("I am Ada", "Well?") and sum(asked) < 2000
        assert len(await sessions.read("ops")) == 20_005


@one_loop
async def test_a_spawned_session_goes_with_its_run_unless_a_schedule_has_resumed_it(opened, sessions, clock):
    async def agent(wake):
        return "[SILENT]" if wake.key.endswith(":2") else "Done"

    async with opened(agent, history_runs=4) as scheduler:
        series = await scheduler.add(hourly())
        await clock.advance("4h")
        names = first, silent, resumed, last = [f"{series.id}-{number}" for number in (1, 2, 3, 4)]
        for name in names:
            await sessions.append(name, "user", "Hello")
            await sessions.append(name, "assistant", "Hi")
        await scheduler.run_now(await scheduler.add(Schedule(Every("9d"), "Go on", session=resumed)))
        await clock.advance("1h")
        assert [len(await sessions.read(name)) for name in names] == [0, 2, 6, 4]
        await clock.advance("2h")
        assert [await sessions.state(name) for name in (first, silent, last)] == ["gone", "gone", "closed"]
        await sessions.append(first, "user", "Too late")
        await scheduler.destroy(series)
        assert [await sessions.state(name) for name in (first, last)] == ["gone", "gone"]
        assert (await texts(sessions, resumed))[::2] == ["Check", "Hello", "Go on"]


@one_loop
async def test_a_child_with_a_name_of_its_own_goes_with_the_run_that_opened_it(opened, sessions, clock):
    async def agent(wake):
        for name in ("job", "chat", "ops"):
            await sessions.keep_open(name)
        return Result.detached("job")

    async with opened(agent) as scheduler:
        await sessions.append("ops", "user", "Hello")
        series = await scheduler.add(hourly())
        await clock.advance("1h")
        await sessions.close("chat")
        for name in ("job", "chat", "ops"):
            await sessions.append(name, "user", "More")
        await scheduler.destroy(series)
        assert [(await texts(sessions, name))[::2] for name in ("job", "chat", "ops")] == [
            [],
            ["More"],
            ["Hello", "More"],
        ]


WITHOUT_POSIX = """
import anyio
from wakeful import WakefulError, open_scheduler
from wakeful.adapters.sessions.stored import StoredTranscripts

async def main(sessions):
    async with open_scheduler(":memory:", sessions=sessions):
        await sessions.keep_open("ops")
        await sessions.append("ops", "user", "Hello")
        print(await sessions.state("ops"), len(await sessions.read("ops")))

anyio.run(main, StoredTranscripts(earlier="missing"))
try:
    StoredTranscripts(earlier=".")
except WakefulError as error:
    print(error)
"""


def test_only_a_folder_needs_posix(tmp_path):
    command = [sys.executable, Path(__file__).parents[2] / "without_posix.py", WITHOUT_POSIX]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith("live 1\nA folder of transcripts needs Linux"), done.stderr
