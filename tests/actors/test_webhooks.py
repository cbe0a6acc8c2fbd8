import anyio
import pytest
from attrs import evolve

from tests.actors.traces import traces
from tests.adapters.web.hosting import client_of
from tests.adapters.web.senders import github
from wakeful import Conflict, InvalidInput, NotFound, Once, OnSignal, Schedule, open_scheduler
from wakeful.adapters.web import create_webhook_app


async def test_only_making_and_rotating_give_the_secret(store, clock):
    async with open_scheduler(store, clock=clock) as scheduler:
        made = await scheduler.webhooks.create("ci", owner="user-1")
        rotated = await scheduler.webhooks.rotate(made.id)
        assert rotated.secret != made.secret and evolve(rotated, secret=made.secret) == made
        assert "whsec_" not in repr(made)
        with pytest.raises(NotFound) as refusal:
            await scheduler.webhooks.delete(made.secret)
        assert "whsec_" not in str(refusal.value)
    async with open_scheduler(store, clock=clock) as reopened:
        assert await reopened.webhooks.list() == [evolve(made, secret=None)]
        assert await reopened.webhooks.delete(made) == evolve(made, secret=None)
        assert await reopened.webhooks.list() == await reopened.webhooks.list(owner="user-1") == []


async def test_they_are_listed_by_owner_and_in_pages(clock):
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        hooks = scheduler.webhooks
        made = [await hooks.create("ci", owner=owner) for owner in ("user-1", "user-1", "user-10", None)]
        first, second = sorted(each.id for each in made[:2])
        assert [each.id for each in await hooks.list()] == sorted(each.id for each in made)
        assert [each.id for each in await hooks.list(owner="user-1", limit=1)] == [first]
        assert [each.id for each in await hooks.list(owner="user-1", after=first)] == [second]


@pytest.mark.parametrize("bad", [{"name": "two words"}, {"owner": "*"}, {"owner": ""}, {"per_minute": 0}])
async def test_bad_input_names_its_field(clock, bad):
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        with pytest.raises(InvalidInput) as refusal:
            await scheduler.webhooks.create(**{"name": "ci"} | bad)
    assert [refusal.value.field] == list(bad)


async def test_a_run_cannot_get_a_secret_or_touch_an_address(clock):
    async def agent(wake):
        hooks = scheduler.webhooks
        for call in (hooks.create("ok"), hooks.list(), hooks.rotate(hook), hooks.delete(hook)):
            with pytest.raises(Conflict, match="A run cannot"):
                await call
        return "refused"

    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        hook = await scheduler.webhooks.create("ok")
        await scheduler.add(Schedule(Once(clock.now()), "x"))
        await clock.advance("1m")
        assert [run.reply for run in await scheduler.runs()] == ["refused"]


async def test_a_purge_erases_that_owners_and_leaves_no_trace(store, clock, tmp_path):
    async with open_scheduler(store, clock=clock) as scheduler:
        erased = await scheduler.webhooks.create("private-name", owner="user-1")
        kept = await scheduler.webhooks.create("ci", owner="user-2")
        assert (await scheduler.purge("user-1")).webhooks == 1
        assert [each.id for each in await scheduler.webhooks.list()] == [kept.id]
        assert traces(kept.secret, tmp_path, store)
        for word in (erased.secret, erased.id, "private-name", "user-1"):
            assert traces(word, tmp_path, store) == []


async def test_processes_share_addresses_replays_and_the_allowance_and_a_restart_loses_nothing(store, clock):
    statuses, repeats, heard = [], [], []

    async def agent(wake):
        heard.extend(signal.payload["payload"] for signal in wake.signals)

    async def post(scheduler, payload):
        async with client_of(create_webhook_app(scheduler), {}) as sender:
            answer = await sender.post(**github(hook, payload))
        statuses.append(answer.status_code)
        repeats.append(answer.json().get("repeated"))

    async with open_scheduler(store, clock=clock) as one, open_scheduler(store, clock=clock) as other:
        await one.add(Schedule(OnSignal("ci"), "Look into it"))
        hook = await one.webhooks.create("ci", per_minute=2)
        async with anyio.create_task_group() as group:
            for scheduler in (one, other):
                group.start_soon(post, scheduler, "a")
        assert sorted(repeats) == [False, True]
        await post(other, "b")
        await post(one, "c")
    async with open_scheduler(store, agent, clock=clock) as restarted:
        await clock.advance("1m")
        await post(restarted, "a")
        await clock.advance("1m")
    assert (statuses, heard) == ([202, 202, 202, 429, 202], ["a", "b"])
