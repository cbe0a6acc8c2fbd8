"""AcpAgent against a real process on the protocol's SDK."""

import json
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.adapters.agents.waking import time_out, wake
from wakeful import Budget, Every, InvalidInput, Schedule, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.agents.acp import AcpAgent

# Each wake starts a Python process, so what does not depend on the loop runs on one.
one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])


@pytest.fixture
def serve(tmp_path):
    def serve(*traits, max_steps=200, **options):
        command = [sys.executable, Path(__file__).with_name("acp_peer.py"), tmp_path, *traits]
        agent = AcpAgent(command, state=tmp_path / "state", **options)
        store = options.get("store", ":memory:")
        clock = VirtualClock(datetime.now(UTC), patience=60)  # `wakeful mcp` is on the real clock
        return open_scheduler(store, agent, clock=clock, max_steps=max_steps)

    return serve


@pytest.fixture
def events(tmp_path):
    (path := tmp_path / "events").touch()
    return lambda: path.read_text().splitlines()


@one_loop
@pytest.mark.parametrize("traits", ["load", "resume recounts"])
async def test_a_session_is_resumed_after_a_restart_and_each_turn_is_charged_once(
    serve, traits, anyio_backend
):
    runs = []
    for prompt in ("one", "two"):
        async with serve(*traits.split()) as scheduler:
            runs.append(await wake(scheduler, prompt))
    assert [(run.reply, run.usd, run.estimated) for run in runs] == [
        ("Heard: one", 0.25, False),
        ("Heard: one, two", 0.25, False),
    ]


@one_loop
async def test_the_60th_wake_of_a_session_is_charged_for_itself_alone(tmp_path, anyio_backend):
    command = [sys.executable, "-S", Path(__file__).with_name("acp_counter.py"), tmp_path]
    agent, clock = AcpAgent(command, state=tmp_path / "state"), VirtualClock(patience=60)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1m"), "ping", session="ops"))
        await clock.advance("60m")
        runs = await scheduler.runs()
    assert [(run.reply, run.usd) for run in runs] == [(f"turn {n}", 0.01) for n in range(60, 0, -1)]


@one_loop
async def test_a_session_that_is_lost_or_full_starts_afresh(serve, tmp_path, anyio_backend):
    async with serve("resume") as scheduler:
        await wake(scheduler, "fill")
        assert (await wake(scheduler, "two")).reply == "Heard: two"
        for path in tmp_path.glob("*.session"):
            path.unlink()
        run = await wake(scheduler, "three")
    assert (run.reply, run.usd) == ("Heard: three", 0.25) and "starts afresh" in run.reason


@one_loop
async def test_a_spawned_run_leaves_no_session_and_euros_are_not_dollars(serve, tmp_path, anyio_backend):
    async with serve("resume", "delete", "euros") as scheduler:
        run = await wake(scheduler, "hello", target="spawn")
    assert (run.reply, run.usd) == ("Heard: hello", None)
    assert not [*tmp_path.glob("*.session"), *tmp_path.glob("state/*")]


@one_loop
@pytest.mark.parametrize(("allow", "answers"), [((), "no no no"), (["read", "edit"], "yes no yes")])
async def test_permission_is_denied_unless_the_host_allows_that_kind(serve, allow, answers, anyio_backend):
    async with serve(allow=allow) as scheduler:
        run = await wake(scheduler, "ask")
        assert run.reply == answers and "denied permission" in run.reason and "execute" in run.reason
        assert (await wake(scheduler, "ask", allow=["execute"], target="spawn")).reply == "no yes no"


async def test_a_ceiling_stops_a_runaway_loop_and_a_paid_reply_is_kept(serve, events):
    async with serve("resume", allow="all") as scheduler:
        run = await wake(scheduler, "loop 0.5", run_budget=Budget(usd=1.2))
        assert (run.outcome, run.usd, events()) == ("over_budget", 1.5, ["worked", "worked", "cancel"])
        run = await wake(scheduler, "hello", run_budget=Budget(usd=0.1))
    assert (run.outcome, run.reply, run.usd) == ("ok", "Heard: loop 0.5, hello", 0.25)


@one_loop
async def test_steps_bound_an_agent_that_reports_no_cost(serve, anyio_backend):
    async with serve(allow=["read"], max_steps=4) as scheduler:
        run = await wake(scheduler, "loop 0")
    assert (run.outcome, run.steps, run.usd) == ("over_budget", 4, None)


async def test_an_agent_that_ignores_cancel_is_ended(serve, events):
    async with serve() as scheduler:
        run = await time_out(scheduler, "resist", once=events)
    started, told = events()
    assert (run.outcome, told) == ("timed_out", "cancel")
    with pytest.raises(ProcessLookupError):
        os.kill(int(started.split()[1]), 0)


@one_loop
@pytest.mark.parametrize(
    ("trait", "prompt", "reason", "usd"),
    [("plain", "die", "exited with status 3: out of memory", 1), ("signed-out", "hello", "sign in", 0)],
)
async def test_a_failure_says_why_and_is_free_before_the_prompt(
    serve, trait, prompt, reason, usd, anyio_backend
):
    async with serve(trait) as scheduler:
        run = await wake(scheduler, prompt, run_budget=Budget(usd=1))
    assert (run.outcome, run.usd) == ("failed", usd) and reason in run.reason


@one_loop
async def test_an_overloaded_agent_postpones_the_occurrence(serve, anyio_backend):
    async with serve() as scheduler:
        run = await wake(scheduler, "busy")
        [series] = await scheduler.list()
    assert (run.outcome, series.status) == ("skipped", "active") and "Overloaded" in run.reason


@one_loop
async def test_the_agent_schedules_through_wakeful_mcp_as_its_run(serve, tmp_path, anyio_backend):
    order = {"action": "create", "task": "again", "repeat_every_minutes": 600}
    defaults = {"retries": 2, "timeout": "90s", "carry_reply": True, "metadata": {"team": "a=b, c"}}
    async with serve(store=tmp_path / "schedules.db", tool={"defaults": defaults}) as scheduler:
        run = await wake(scheduler, f"schedule {json.dumps(order)}", owner="ada")
        _, child = await scheduler.list()
    assert child.id in run.reply
    assert (child.lineage, child.schedule.owner, child.schedule.session) == ((run.series_id,), "ada", "ops")
    made = child.schedule
    assert (made.retries, made.timeout.seconds, made.carry_reply) == (2, 90, True)
    assert made.metadata["team"] == "a=b, c"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"allow": ["write"]}, "not a kind of tool"),
        ({"tool": True}, "needs store="),
        ({"tool": {"defaults": {"allow": "all"}}}, "has that run's allow"),
        ({"cwd": "gone"}, "folder"),
    ],
)
def test_a_wrong_setting_is_refused_at_once(tmp_path, options, message):
    with pytest.raises(InvalidInput, match=message):
        AcpAgent(["agent"], state=tmp_path, **options)


@one_loop
async def test_dollars_that_come_after_tokens_are_not_charged_twice(serve, anyio_backend):
    async with serve() as scheduler:
        run = await wake(scheduler, "count")
    assert (run.usd, run.tokens, run.estimated) == (0.25, 3000, False)


@one_loop
async def test_a_purge_erases_the_record_of_that_owners_session(serve, tmp_path, anyio_backend):
    async with serve() as scheduler:
        for owner in ("user-1", "user-2"):
            await wake(scheduler, "hello", session=f"chat of {owner}", owner=owner)
        await scheduler.purge("user-1")
    [kept] = (tmp_path / "state").iterdir()
    assert "chat of user-2" in kept.read_text()
