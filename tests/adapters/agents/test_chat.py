"""What a user's own turn costs that user, and what becomes of it when its session is erased."""

import anyio
import pytest

from tests.actors.traces import traces
from tests.adapters.agents.makers import CALL, files_only, one_loop
from tests.adapters.agents.scripted import pydantic_agent
from wakeful import Budget, Conflict, Every, InvalidInput, OverBudget, Schedule, open_scheduler
from wakeful.testing import VirtualClock


async def spent(scheduler, scope):
    return (await scheduler.budgets.get(scope)).spent_today.usd


async def until_it_hangs(script):
    while not script.hanging:
        await anyio.sleep(0.01)


async def test_each_call_is_booked_to_the_owner_or_else_the_session(make):
    agent = make()
    async with open_scheduler(":memory:") as scheduler:
        await agent.chat(scheduler, "chat-1", "work", owner="user-1")
        await agent.chat(scheduler, "user-2", "hello")
        found = [await spent(scheduler, scope) for scope in ("owner:user-1", "owner:user-2", "store")]
    assert found == pytest.approx([2 * CALL, CALL, 3 * CALL])


async def test_a_chat_stops_between_calls_at_the_allowance(make, script):
    agent = make()
    async with open_scheduler(":memory:") as scheduler:
        await scheduler.budgets.set("owner:*", monthly=Budget(usd=2.5 * CALL))
        for _ in range(2):
            with pytest.raises(OverBudget, match="user-1's monthly ceiling"):
                await agent.chat(scheduler, "user-1", "loop")
            assert (len(script.seen), script.work_done) == (3, 2)
        assert await spent(scheduler, "owner:user-1") == pytest.approx(3 * CALL)
        assert await agent.chat(scheduler, "user-2", "hello") == "Heard: hello"


@one_loop
async def test_an_answer_that_passes_the_allowance_is_kept(make):
    agent = make()
    async with open_scheduler(":memory:") as scheduler:
        await scheduler.budgets.set("owner:user-1", daily=Budget(usd=CALL / 2))
        assert await agent.chat(scheduler, "user-1", "hello") == "Heard: hello"
        assert len(await agent.messages("user-1")) == 2


@one_loop
async def test_a_misspelt_keyword_is_refused_even_with_no_tool(script, tmp_path):
    async with open_scheduler(":memory:") as scheduler:
        with pytest.raises(InvalidInput, match="Did you mean 'owner'"):
            await pydantic_agent(script, state=tmp_path).chat(scheduler, "chat-1", "hello", ownr="user-1")


@files_only
async def test_a_run_does_not_write_back_a_session_that_was_forgotten(make, script, tmp_path):
    agent, clock = make(), VirtualClock(patience=0)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every("1h"), "a secret\nhang", session="user-1"))
        await scheduler.run_now(series)
        await until_it_hangs(script)
        await make().forget("user-1")
        await scheduler.destroy(series)
        clock.patience = 30
    assert (script.hangs_ended, list((tmp_path / "sessions").iterdir())) == (1, [])


async def test_a_purge_waits_for_a_chat_in_a_process_that_only_manages(script, tmp_path):
    agent, store = pydantic_agent(script, state=tmp_path / "sessions"), tmp_path / "schedules.db"
    async with open_scheduler(store) as worker, open_scheduler(store) as operator:
        await agent.chat(worker, "chat-2", "hello from user-2", owner="user-2")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: agent.chat(worker, "chat-1", "from user-1\nhang", owner="user-1"))
            await until_it_hangs(script)
            with pytest.raises(Conflict, match="a turn is in progress in its session 'chat-1'"):
                await operator.purge("user-1", timeout=0)
            with pytest.raises(Conflict, match="being purged"):
                await agent.chat(worker, "chat-3", "hello", owner="user-1")
            tasks.cancel_scope.cancel()
        assert (await operator.purge("user-1")).sessions == 1
        assert traces("user-1", tmp_path) == []
        assert len(await agent.messages("chat-2")) == 2
