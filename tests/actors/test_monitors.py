import threading

import pytest

from tests.actors.support import Recorder, at, outcomes, replying
from wakeful import Every, InvalidInput, Once, Result, Schedule, open_scheduler


def showing(*outputs):
    left = list(outputs)

    async def monitor(wake):
        return left.pop(0) if len(left) > 1 else left[0]

    return {"check": monitor}


async def test_a_minutely_monitor_with_three_changes_in_a_day_makes_four_agent_calls(store, clock):
    async def check(wake):
        return f"state {clock.now().hour // 6}"

    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock, monitors={"check": check}) as scheduler:
        await scheduler.add(Schedule(Every("1m", clock.now()), "look", monitor="check"))
        await clock.advance("23h59m")
        assert [(run.outcome, run.count) for run in await scheduler.runs()] == [
            ("silent", 359),
            ("ok", 1),
        ] * 4
        assert (await scheduler.budgets.get()).spent_total.runs == 4
    assert len(agent.wakes) == 4
    assert "```\n-state 0\n+state 1\n```" in agent.wakes[1].prompt


async def test_a_monitor_that_times_out_or_fails_calls_no_agent_and_keeps_the_baseline(store, clock):
    async def check(wake):
        if wake.due_at == at(hours=2):
            await clock.sleep("10m")
        return str(1 / (wake.due_at != at(hours=3)))

    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock, monitors={"check": check}) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "look", monitor="check"))
        await clock.advance("4h")
        assert await outcomes(scheduler) == ["ok", "failed", "failed", "silent"]
        reasons = [run.reason for run in await scheduler.runs()][1:3]
    assert reasons == [
        "its monitor failed: ZeroDivisionError: division by zero",
        "its monitor timed out after 1m",
    ]
    assert len(agent.wakes) == 1


async def test_a_change_is_told_again_until_the_agent_has_dealt_with_it(store, clock):
    async def behaviour(wake):
        return Result.failed("down") if len(agent.wakes) == 1 else None

    agent = Recorder(clock, behaviour)
    async with open_scheduler(
        store, agent, clock=clock, monitors=showing("red", "red", "red", "", "red")
    ) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "look", name="s", monitor="check"))
        await clock.advance("5h")
        await scheduler.run_now("s")
        await clock.advance()
        assert await outcomes(scheduler) == ["failed", "ok", "silent", "silent", "ok", "ok"]
    assert all("```\nred\n```" in wake.prompt for wake in agent.wakes)


async def test_a_change_past_the_output_cap_still_counts(clock):
    agent, long = Recorder(clock), "x" * 100_000
    async with open_scheduler(
        ":memory:", agent, clock=clock, monitors=showing(long + "a", long + "b")
    ) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "look", monitor="check"))
        await clock.advance("3h")
    assert len(agent.wakes) == 2
    assert len(agent.wakes[0].prompt) < 34_000


async def test_a_plain_function_can_be_the_whole_job(store, clock):
    agent, clock.patience = Recorder(clock), 30
    async with open_scheduler(
        store, agent, clock=clock, monitors={"disk": lambda wake: "91% full\n"}
    ) as scheduler:
        await scheduler.add(Schedule(Every("1h"), mode="monitor", monitor="disk"))
        await clock.advance("3h")
        assert [entry.text for entry in await scheduler.inbox.list()] == ["91% full"]
        assert (await scheduler.budgets.get()).spent_total.runs == 0
        with pytest.raises(InvalidInput, match="Registered: disk"):
            await scheduler.add(Schedule(Every("1h"), "x", monitor="dsik"))
    assert agent.wakes == []


@pytest.mark.parametrize(
    ("reply", "outcome", "reports", "status"),
    [
        (" **[SILENT]**. ", "silent", 0, "active"),
        ("Not [SILENT] today", "ok", 1, "active"),
        (Result.silent("nothing new"), "silent", 0, "active"),
        (Result.done("CI is green"), "ok", 1, "completed"),
    ],
)
async def test_a_reply_decides_what_is_reported(store, clock, reply, outcome, reports, status):
    async with open_scheduler(store, replying(clock, reply), clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every("1h"), "x"))
        await clock.advance("1h")
        [run] = await scheduler.runs()
        assert (run.outcome, run.reply) == (outcome, getattr(reply, "text", reply))
        assert (len(await scheduler.inbox.list("report")), (await scheduler.get(series)).status) == (
            reports,
            status,
        )


async def test_a_wake_can_carry_the_previous_reply(store, clock):
    agent = replying(clock, "three PRs are stuck")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x", carry_reply=True))
        await clock.advance("2h")
    assert ["three PRs" in wake.prompt for wake in agent.wakes] == [False, True]


async def test_a_scout_is_refused_by_an_agent_that_cannot_be_fenced(clock):
    agent = Recorder(clock)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(clock.now()), "x", shape="scout"))
        await clock.advance()
        [run] = await scheduler.runs()
    assert (run.outcome, agent.wakes) == ("failed", [])
    assert "fenced" in run.reason


async def test_a_plain_monitor_that_hangs_does_not_pile_up_threads(clock):
    calls, let_go = [], threading.Event()

    def check(wake):
        calls.append(wake.key)
        let_go.wait(60)

    clock.patience = 1
    try:
        async with open_scheduler(
            ":memory:", Recorder(clock), clock=clock, monitors={"check": check}
        ) as scheduler:
            await scheduler.add(Schedule(Every("1h"), "x", monitor="check"))
            await clock.advance("3h")
            assert (len(calls), await outcomes(scheduler)) == (1, ["failed"] * 3)
    finally:
        let_go.set()
