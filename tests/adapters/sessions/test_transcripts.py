import json
import os
import subprocess
import sys

import anyio
import pytest

from tests.adapters.children import a_wake
from wakeful import (
    Conflict,
    Every,
    InvalidInput,
    NotFound,
    Outcome,
    Result,
    RetryLater,
    Schedule,
    SessionBusy,
    StoreError,
    open_scheduler,
)
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.sessions.transcripts import Transcripts


@pytest.fixture
def clock():
    return VirtualClock(patience=30)


@pytest.fixture
def sessions(tmp_path, clock):
    return Transcripts(tmp_path / "sessions", clock=clock)


async def reply(wake):
    return "1. Flaky test\n2. Stale branch"


async def texts(sessions, session="ops"):
    """The session's messages, without their frames. Roles must alternate."""
    messages = await sessions.read(session)
    assert [m.role for m in messages] == [("user", "assistant")[n % 2] for n in range(len(messages))]
    return [m.text.split("\n\n", 1)[1] if m.text.startswith("[Scheduled") else m.text for m in messages]


def spawned(sessions):
    return list(sessions.folder.glob("spawned/*/*.jsonl"))


async def test_roles_alternate_in_an_idle_session_one_in_mid_turn_and_one_interrupted(sessions, clock):
    replies = iter(["idle", "after the turn", None, "after the interrupt"])

    async def agent(wake):
        return next(replies) or await clock.sleep("1d")

    async with open_scheduler(":memory:", agent, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "Check", session="ops", timeout="1m"))
        await clock.advance("119m")
        async with scheduler.turn("ops"):
            await sessions.append("ops", "user", "Hello")
            await clock.advance("2m")
            await sessions.append("ops", "assistant", "Hi")
        await clock.advance("130m")
    assert await texts(sessions) == [
        *("Check", "idle"),
        *("Hello", "Hi"),
        *("Check", "after the turn"),
        *("Check", "[No reply: the run ended as timed_out.]"),
        *("Check", "after the interrupt"),
    ]


async def test_the_next_turn_has_the_report_attributed_to_its_routine(sessions, clock):
    async with open_scheduler(":memory:", reply, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "Check", name="prs", session="ops", target="spawn"))
        await clock.advance("1h")
        assert await sessions.state("ops") == "gone"  # the parent is not touched
        for question in ("What about the second item?", "Thanks"):
            async with scheduler.turn("ops") as turn:
                await sessions.append("ops", "user", turn.message(question))
                await sessions.append("ops", "assistant", "Sure.")
        [run] = await scheduler.runs()
    asked, _, thanks, _ = await texts(sessions)
    assert asked.startswith('Report from scheduled routine "prs"') and "2. Stale branch" in asked
    assert asked.endswith("What about the second item?") and thanks == "Thanks"
    assert await texts(sessions, run.session) == ["Check", "1. Flaky test\n2. Stale branch"]
    assert json.loads(sessions.path(run.session).read_text().splitlines()[0])["parent"] == "ops"


IN_MID_TURN = """
import sys, anyio
from wakeful import Wake
from wakeful.adapters.sessions.transcripts import Transcripts

sessions = Transcripts(sys.argv[1])
anyio.run(sessions.begin, Wake("recur_2", "recur_2:1", "Migrate", "ops"))
print(flush=True)
sys.stdin.read()
"""


async def test_a_turn_in_another_process_is_live_until_that_is_killed(sessions):
    command = [sys.executable, "-c", IN_MID_TURN, sessions.folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert await sessions.state("ops") == "live"
        with pytest.raises(SessionBusy):
            await sessions.begin(a_wake())
        with pytest.raises(Conflict, match=r"scheduler\.turn"):
            await sessions.append("ops", "user", "Hello")
        other.kill()
    assert await sessions.state("ops") == "crashed"
    await sessions.begin(wake := a_wake("Check"))
    await sessions.end(wake, Outcome.OK, "Fine", detached=False)
    assert await texts(sessions) == ["Migrate", "[No reply: this turn was interrupted.]", "Check", "Fine"]
    assert await sessions.state("ops") == "closed"


async def test_a_wake_that_started_nothing_is_recorded_once(sessions, clock):
    async def agent(wake):
        if wake.attempt < 4:
            raise RetryLater(60)
        return "At last"

    async with open_scheduler(":memory:", agent, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "Check", session="ops"))
        await clock.advance("70m")
    assert await texts(sessions) == ["Check", "At last"]


async def test_silent_wakes_leave_no_trace(sessions, clock):
    async def agent(wake):
        return "HEARTBEAT_OK"

    await sessions.append("ops", "user", "Hello")
    before = sessions.path("ops").read_bytes()
    async with open_scheduler(":memory:", agent, sessions=sessions, clock=clock) as scheduler:
        for session in ("ops", "new", None):
            await scheduler.add(Schedule(Every("1h"), "Check", session=session))
        await clock.advance("3h")
        assert [run.outcome for run in await scheduler.runs()] == ["silent"] * 9
    assert list(sessions.folder.rglob("*.jsonl")) == [sessions.path("ops")]
    assert sessions.path("ops").read_bytes() == before


async def test_work_that_a_silent_wake_started_stays_live(sessions):
    await sessions.begin(wake := a_wake("Check"))
    await sessions.keep_open("ops", pid=os.getpid())
    await sessions.end(wake, Outcome.SILENT, None, detached=False)
    assert (await texts(sessions), await sessions.state("ops")) == ([], "live")


async def test_routines_that_fail_night_after_night_are_noted_once_until_something_is_said(sessions, clock):
    async def agent(wake):
        return Result.failed("no")

    async with open_scheduler(":memory:", agent, sessions=sessions, clock=clock) as scheduler:
        for name in ("A", "B"):
            await scheduler.add(Schedule(Every("1d"), name, session="ops"))
            await clock.advance("1h")
        await clock.advance("3d")
        await sessions.append("ops", "user", "Hello")
        await sessions.append("ops", "assistant", "Hi")
        await clock.advance("3d")
    assert (await texts(sessions))[::2] == ["A", "B", "Hello", "A", "B"]


async def test_a_wake_that_crashes_again_and_again_is_noted_once(sessions):
    await sessions.begin(wake := a_wake("Check"))
    header, opened = sessions.path("ops").read_text().splitlines(keepends=True)
    await sessions.end(wake, Outcome.SKIPPED, None, detached=False)
    sessions.path("ops").write_text(header)
    for _ in range(3):
        with sessions.path("ops").open("a") as file:
            file.write(opened)  # all that a killed process leaves
        assert await sessions.state("ops") == "crashed"
        await sessions.begin(wake := a_wake("Anything?"))
        await sessions.end(wake, Outcome.SILENT, None, detached=False)
        assert await sessions.state("ops") == "closed"
    assert await texts(sessions) == ["Check", "[No reply: this turn was interrupted.]"]


async def test_every_wake_is_written_when_that_is_its_only_delivery(sessions, clock):
    async def no_agent(wake):
        await wake.spend(usd=0)

    async with open_scheduler(":memory:", no_agent, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "Stretch", session="ops"))
        await clock.advance("3h")
    assert await texts(sessions) == ["Stretch", "[No reply.]"] * 3


async def test_the_recent_messages_have_the_users_turns_however_many_wakes_followed(sessions, clock):
    await sessions.append("ops", "user", "I am Ada")
    await sessions.append("ops", "assistant", "Hello")
    async with open_scheduler(":memory:", reply, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "Check", session="ops"))
        await clock.advance("5h")
    await sessions.append("ops", "user", "The second?")
    everything = await sessions.read("ops")
    assert await sessions.recent("ops", turns=2) == everything[:2] + everything[-5:]
    assert await sessions.recent("nobody") == []


async def test_writers_that_share_only_the_folder_lose_nothing(sessions):
    async with anyio.create_task_group() as group:
        for number in range(20):
            group.start_soon(Transcripts(sessions.folder).append, "ops", "user", str(number))
    assert sorted(map(int, (await texts(sessions))[::2])) == list(range(20))


async def test_names_are_data_and_files_are_private(sessions):
    names = ["ops", "Ops", "../ops", "a/b", "a_b", ".", "spawned", "名" * 200]
    for name in names:
        await sessions.append(name, "user", f"{name}\u2028\n\ud800")
    assert [await texts(sessions, name) for name in names] == [[f"{name}\u2028\n?"] for name in names]
    assert [path.stat().st_mode & 0o777 for path in sessions.folder.iterdir()] == [0o600] * len(names)
    assert sessions.folder.stat().st_mode & 0o777 == 0o700


async def test_reading_creates_nothing(sessions):
    assert (await sessions.read("ops"), await sessions.state("ops")) == ([], "gone")
    with pytest.raises(NotFound):
        await sessions.close("ops")
    with pytest.raises(InvalidInput, match="role"):
        await sessions.append("ops", "system", "Hello")
    assert not sessions.folder.exists()


async def test_a_torn_line_and_an_editors_line_ends_lose_nothing_else(sessions):
    await sessions.append("ops", "user", "Hello")
    path = sessions.path("ops")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b'{"role":"assistant","te')
    await sessions.append("ops", "assistant", "Hi")
    assert await texts(sessions) == ["Hello", "Hi"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": "wakeful-transcript", "version": 2}\n', "Upgrade"),
        ("my notes\n", "not a wakeful transcript"),
    ],
)
async def test_a_newer_or_foreign_file_is_refused_untouched(sessions, content, message):
    sessions.folder.mkdir()
    sessions.path("ops").write_text(content)
    with pytest.raises(StoreError, match=message):
        await sessions.begin(a_wake())
    assert sessions.path("ops").read_text() == content


async def test_appending_and_reading_the_end_do_not_read_the_whole_file(sessions, monkeypatch):
    for role, text in [("user", "x" * 2_000_000), ("assistant", "Long"), ("user", "Yes")]:
        await sessions.append("ops", role, text)
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda fd, size, at: sizes.append(size) or pread(fd, size, at))
    await sessions.append("ops", "assistant", "Well")
    assert [message.text for message in await sessions.read("ops", last=3)] == ["Yes", "Well"]
    assert 0 < sum(sizes) < 100_000


async def test_a_series_keeps_its_newest_spawned_sessions_and_those_in_use(tmp_path, clock):
    sessions = Transcripts(tmp_path, history_runs=3, clock=clock)
    async with open_scheduler(":memory:", reply, sessions=sessions, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every("1h"), "Check"))
        await clock.advance("2h")
        live, resumed = (run.session for run in await scheduler.runs())
        await sessions.keep_open(live)
        await scheduler.run_now(await scheduler.add(Schedule(Every("1d"), "Go on", session=resumed)))
        await clock.advance("8h")
        newest = [run.session for run in await scheduler.runs(series, limit=3)]
    assert set(spawned(sessions)) == set(map(sessions.path, [live, *newest]))
    assert (await texts(sessions, resumed))[::2] == ["Check", "Go on"]


async def test_spawned_sessions_expire_with_time_but_not_at_a_jump_of_the_clock(sessions, clock):
    async with open_scheduler(":memory:", reply, sessions=sessions, clock=clock) as scheduler:
        await sessions.append("ops", "user", "Hello")
        await scheduler.add(Schedule(Every("1h"), "Once", max_iterations=1))
        await scheduler.add(Schedule(Every("1d"), "Daily"))
        await clock.advance("1h")
        [old] = spawned(sessions)
        await clock.advance("29d")
        assert old.exists()
        await clock.advance("4d")
        assert not old.parent.exists()
        kept = len(spawned(sessions))
        clock.jump("3650d")
        await clock.advance("1d")
        assert 30 <= kept <= 32 and len(spawned(sessions)) >= kept
    assert await texts(sessions) == ["Hello"]


@pytest.mark.parametrize(("closes_at_once", "outcomes"), [(False, ["skipped", "ok"]), (True, ["ok", "ok"])])
async def test_a_detached_run_holds_the_lease_unless_its_child_has_closed(
    sessions, clock, closes_at_once, outcomes
):
    async def agent(wake):
        if closes_at_once:
            await Transcripts(sessions.folder).close(wake.session)
        return Result.detached(wake.session)

    async with open_scheduler(":memory:", agent, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "Work"))
        await clock.advance("150m")
        assert [run.outcome for run in await scheduler.runs()] == outcomes


DIES_AFTER_SPAWNING = """
import os, sys, anyio
from wakeful import Every, Schedule, open_scheduler
from wakeful.adapters.sessions.transcripts import Transcripts
from wakeful.testing import VirtualClock

async def main(store, folder, pid):
    clock, sessions = VirtualClock(patience=30), Transcripts(folder)

    async def agent(wake):
        await sessions.keep_open(wake.session, pid=int(pid))
        os._exit(9)

    async with open_scheduler(store, agent, sessions=sessions, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "Work"))
        await clock.advance("1h")

anyio.run(main, *sys.argv[1:])
"""


async def test_a_child_that_outlives_a_scheduler_killed_in_mid_run_holds_the_lease(sessions, clock, tmp_path):
    store = tmp_path / "schedules.db"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        command = [sys.executable, "-c", DIES_AFTER_SPAWNING, store, sessions.folder, str(child.pid)]
        assert subprocess.run(command).returncode == 9
        await clock.advance("90m")
        async with open_scheduler(store, reply, sessions=sessions, clock=clock) as scheduler:
            await clock.advance("1h")
            child.kill()
            child.wait()
            await clock.advance("1h")
            assert [run.outcome for run in await scheduler.runs()] == ["ok", "skipped", "crashed"]
