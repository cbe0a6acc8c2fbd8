"""What is the host's does not reach a user by way of a failure or a signal."""

import pytest

from tests.actors.support import Recorder, at
from wakeful import After, Every, Once, OnSignal, Schedule, ScheduleTool, open_scheduler


async def test_a_user_learns_why_a_run_failed_and_only_the_operator_learns_the_details(clock):
    async def behaviour(wake):
        if not wake.signals:
            raise ConnectionError("refused by postgresql://app:hunter2@db/app")

    agent = Recorder(clock, behaviour)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        mine = scheduler.for_owner("user-1")
        await mine.add(Schedule(Every("1d", at(minutes=1)), "Brief me", name="brief", retries=1))
        await mine.add(Schedule(After("brief", on="failed"), "Say why"))
        async with mine.events() as stream:
            await clock.advance("61s")
            retrying = await mine.get("brief")
            while (event := await anext(stream)).kind != "ended":
                pass
        await clock.advance("1h")
        listed = await ScheduleTool(scheduler, session="user-1").call({"action": "list"})
        told = [
            retrying.waiting,
            event.run.reason,
            (await mine.inbox.list())[0].text,
            (await mine.run("brief")).reason,
            (await mine.runs("brief"))[0].reason,
            (await mine.list())[0].health.reason,
            (await mine.logs("brief"))[0].text,
            (await anext(mine.follow("brief"))).text,
            listed.text,
            agent.wakes[-1].prompt,
        ]
        for text in told:
            assert "ConnectionError: refused by [hidden]" in text
            assert "hunter2" not in text and __file__ not in text
        [alert] = await scheduler.inbox.list(kind="alert")
        assert "hunter2" in alert.text and "hunter2" in (await scheduler.run("brief", owner="user-1")).reason


@pytest.mark.parametrize(
    ("host_waits", "terms", "owner", "shared"),
    [
        (True, {}, None, False),
        (True, {"signals": ["order-*"]}, None, True),
        (True, {}, "user-1", True),
        (False, {}, None, True),
    ],
)
async def test_a_user_who_waits_on_the_hosts_signal_gets_its_payload_only_if_it_is_shared(
    clock, host_waits, terms, owner, shared
):
    agent = Recorder(clock)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.for_owner("user-1", **terms).add(
            Schedule(OnSignal("order-paid"), "Tell me", name="mine")
        )
        await scheduler.add(
            Schedule(OnSignal("order-paid") if host_waits else Once(at(days=1)), "Thank them")
        )
        await scheduler.signal("order-paid", {"card": "4242"}, owner=owner, id="order-4242")
        await clock.advance("1m")
    [wake] = agent.of("mine")
    assert ("4242" in wake.prompt, "4242" in repr(wake.signals), "Withheld" not in wake.prompt) == (
        shared,
    ) * 3
    assert all("4242" in each.prompt for each in agent.wakes if each is not wake)
