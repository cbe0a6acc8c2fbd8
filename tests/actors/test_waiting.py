"""Whatever an occurrence waits for, it is served in the same order, is seen to wait, and costs nothing meanwhile."""

import anyio
import pytest

from tests.actors.support import Counting, Recorder, alerts, at, outcomes, raised, replying, taking
from wakeful import Budget, Cron, Every, Once, Result, RetryLater, Schedule, open_scheduler


def paying(clock, span, usd=0):
    async def behaviour(wake):
        await clock.sleep(span)
        await wake.spend(usd=usd)

    return Recorder(clock, behaviour)


# Each makes runs go one at a time: options of the scheduler, options of each schedule, and the kind of wait.
BOTTLENECKS = {
    "slot": ({"max_concurrent_runs": 1}, {}),
    "session": ({}, {"session": "s"}),
    "reserved": ({"daily_budget": Budget(usd=1)}, {"run_budget": Budget(usd=0.75)}),
}
bottlenecks = pytest.mark.parametrize("kind", BOTTLENECKS)


@bottlenecks
async def test_owners_take_turns_and_priority_orders_each_owners_own(store, clock, kind):
    agent, (settings, options) = paying(clock, 10), BOTTLENECKS[kind]
    async with open_scheduler(store, agent, clock=clock, **settings) as scheduler:
        await scheduler.add(Schedule(Once(at()), "first", owner="ann", **options))
        wanted = [
            ("ann", "low"),
            ("ann", "normal"),
            ("ann", "high"),
            ("bo", "low"),
            ("bo", "low"),
            ("cy", "normal"),
        ]
        for second, (owner, priority) in enumerate(wanted, 1):
            schedule = Schedule(
                Once(at(seconds=second)), f"{owner} {priority}", owner=owner, priority=priority, **options
            )
            await scheduler.add(schedule, by_agent=True)
        await scheduler.add(
            Schedule(Once(at(seconds=8)), "host high", owner="ann", priority="high", **options)
        )
        await scheduler.add(Schedule(Once(at(seconds=1)), "host low", owner="di", priority="low", **options))
        await clock.advance("5m")
    order = [
        "first",
        "host high",
        "cy normal",
        "bo low",
        "ann high",
        "bo low",
        "ann normal",
        "ann low",
        "host low",
    ]
    assert ([wake.text for wake in agent.wakes], agent.most) == (order, 1)


async def test_a_priority_that_an_agent_gives_the_hosts_series_does_not_count_between_owners(store, clock):
    agent = taking(clock, 10)
    async with open_scheduler(store, agent, clock=clock, max_concurrent_runs=1) as scheduler:
        await scheduler.add(Schedule(Once(at()), "first", owner="ann"))
        await scheduler.add_many(
            Schedule(Once(at(seconds=1)), owner, name="s", owner=owner) for owner in ("ann", "bo")
        )
        await scheduler.update("s", owner="ann", by_agent=True, priority="high")
        await clock.advance("1m")
    assert [wake.text for wake in agent.wakes] == ["first", "bo", "ann"]


async def test_one_owners_backlog_does_not_keep_another_from_the_next_free_slot(store, clock):
    agent = taking(clock, 10)
    async with open_scheduler(store, agent, clock=clock, max_concurrent_runs=3) as scheduler:
        await scheduler.add_many([Schedule(Once(at()), "bulk", owner="ann")] * 1000)
        await scheduler.add(Schedule(Once(at(seconds=25)), "reminder", owner="bo"))
        await clock.advance(31)
    assert sorted(wake.text for wake in agent.wakes[9:]) == ["bulk", "bulk", "reminder"]


async def test_when_a_shared_ceiling_is_short_owners_take_turns_across_days(store, clock):
    agent = paying(clock, 1, usd=1)
    async with open_scheduler(store, agent, clock=clock, daily_budget=Budget(usd=100)) as scheduler:
        await scheduler.add_many(
            Schedule(Cron("0 8 * * *"), "x", owner=f"user{n}", run_budget=Budget(usd=1)) for n in range(300)
        )
        await clock.advance("3d")
    assert len(agent.wakes) == len({wake.owner for wake in agent.wakes}) == 300


@bottlenecks
async def test_a_long_wait_shows_counts_and_raises_one_alert(store, clock, kind):
    settings, options = BOTTLENECKS[kind]
    async with open_scheduler(store, paying(clock, "25m"), clock=clock, **settings) as scheduler:
        await scheduler.add_many([Schedule(Once(at()), "x", **options)] * 4)
        told = raised(scheduler)
        await clock.advance("9m")
        health = await scheduler.status()
        assert (health.due, health.waiting) == ((3, {}) if kind == "slot" else (0, {kind: 3}))
        assert [kind in (series.waiting or "") for series in await scheduler.list()].count(True) == 3
        assert await alerts(scheduler) == []
        await clock.advance("1m")
        assert await alerts(scheduler) == ["waiting"]
        await clock.advance("2h")
        assert (await outcomes(scheduler), await alerts(scheduler), len(told)) == (["ok"] * 4, [], 1)
        await scheduler.add_many([Schedule(Once(clock.now()), "x", **options)] * 2)
        await clock.advance("11m")
        assert (await alerts(scheduler), len(told)) == (["waiting"], 2)


@bottlenecks
async def test_max_lateness_ends_any_wait_on_time_and_on_record(store, clock, kind):
    settings, options = BOTTLENECKS[kind]
    async with open_scheduler(store, paying(clock, "25m"), clock=clock, **settings) as scheduler:
        await scheduler.add(Schedule(Once(at()), "x", **options))
        await scheduler.add(Schedule(Cron("1 0 * * *"), "x", name="s", max_lateness="5m", **options))
        await clock.advance("7m")
        [run] = await scheduler.runs("s")
    assert (run.outcome, round((run.ended_at - at()).total_seconds())) == ("skipped", 360)


@bottlenecks
async def test_waiting_uses_none_of_the_timeout(store, clock, kind):
    settings, options = BOTTLENECKS[kind]
    async with open_scheduler(store, paying(clock, 50), clock=clock, **settings) as scheduler:
        await scheduler.add_many([Schedule(Once(at()), "x", timeout=60, **options)] * 5)
        await clock.advance("5m")
        assert await outcomes(scheduler) == ["ok"] * 5


@bottlenecks
async def test_later_series_of_a_higher_priority_do_not_pass_a_waiter_for_ever(store, clock, kind):
    agent, (settings, options) = paying(clock, 90), BOTTLENECKS[kind]
    async with open_scheduler(store, agent, clock=clock, **settings) as scheduler:
        await scheduler.add_many([Schedule(Every(60, at()), "busy", priority="high", **options)] * 3)
        await scheduler.add(Schedule(Cron("5 0 * * *"), "x", name="low", priority="low", **options))
        await clock.advance("1h")
        assert await outcomes(scheduler, "low") == ["ok"]


async def test_small_reservations_do_not_keep_a_large_one_out(store, clock):
    agent = paying(clock, "25m")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.budgets.set("owner:ann", daily=Budget(usd=5))
        for minute in (0, 15):
            small = Every("30m", at(minutes=minute))
            await scheduler.add(Schedule(small, "x", owner="ann", priority="low", run_budget=Budget(usd=1.5)))
        for name, hour in (("high", 2), ("low", 4)):
            large = Cron(f"5 {hour} * * *")
            await scheduler.add(
                Schedule(large, "x", name=name, owner="ann", priority=name, run_budget=Budget(usd=4))
            )
        await clock.advance("3d")
        assert await outcomes(scheduler, "high") == await outcomes(scheduler, "low") == ["ok"] * 3


async def test_a_one_shot_that_needs_much_room_holds_up_none_that_needs_little(store, clock):
    agent = paying(clock, 1, usd=1)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.budgets.set(total=Budget(usd=5))
        await scheduler.add_many([Schedule(Once(at()), "x", run_budget=Budget(usd=1))] * 5)
        await scheduler.add_many(
            Schedule(Once(at(minutes=n)), str(usd), run_budget=Budget(usd=usd)) for n, usd in ((1, 4), (2, 1))
        )
        await clock.advance("1h")
        assert (await scheduler.status()).waiting == {"ceiling": 2}
        await scheduler.budgets.set(total=Budget(usd=6))
        await clock.advance(5)
    assert [wake.text for wake in agent.wakes[5:]] == ["1"]


@pytest.mark.parametrize("answer", [RetryLater("5h"), Result.failed("down")])
async def test_a_retry_waits_for_the_active_hours(store, clock, answer):
    async def behaviour(wake):
        if clock.now() < at(days=1, hours=8):
            if isinstance(answer, Exception):
                raise answer
            return answer

    agent = Recorder(clock, behaviour)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(
            Schedule(Cron("50 21 * * *"), "x", name="s", active_hours="08:00-22:00", retries=10)
        )
        await clock.advance("28h")
        assert "active hours" in (await scheduler.get("s")).waiting
        assert (await scheduler.status()).waiting == {"hours": 1}
        await clock.advance("5h")
        assert await outcomes(scheduler) == ["ok"]
    assert [time for time in agent.times if time >= at(hours=22)] == [at(days=1, hours=8)]


@pytest.mark.parametrize(
    "change",
    [
        {"trigger": Cron("0 9,21 * * *")},
        {"active_hours": "08:00-10:00"},
        {"until": at(hours=8)},
        {"prompt": "y"},
    ],
)
async def test_an_occurrence_that_waits_through_an_edit_runs_or_is_on_record(store, clock, change):
    async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
        await scheduler.add(Schedule(Cron("0 9 * * *"), "x", name="s", session="chat"))
        await clock.advance("8h59m")
        async with scheduler.turn("chat"):
            await clock.advance("6m")
            await scheduler.update("s", **change)
        await clock.advance("1m")
        [run] = await scheduler.runs()
    assert (run.due_at, run.outcome) == (at(hours=9), "ok" if "prompt" in change else "skipped")


@pytest.mark.parametrize("count", [20, 200])
async def test_the_cost_of_a_fire_is_flat_in_a_queue_for_both_a_session_and_a_budget(store, clock, count):
    line, agent = Counting(store), paying(clock, 7)
    async with open_scheduler(line, agent, clock=clock, daily_budget=Budget(usd=1)) as scheduler:
        needs = {"run_budget": Budget(usd=0.75)}
        await scheduler.add(Schedule(Every(20, at()), "x", priority="high", **needs))
        await scheduler.add_many([Schedule(Once(at()), "x", session="s", **needs)] * count)
        await clock.advance(count * 12)
        assert len(await scheduler.list(status="completed")) == count
    assert line.commits / len(agent.wakes) < 6 and line.rows / len(agent.wakes) < 20


async def test_series_that_wait_cost_nothing_while_idle_or_beside_other_fires(store, clock):
    line, agent = Counting(store), paying(clock, 0)

    async def behaviour(wake):
        await clock.sleep("29m" if wake.owner else 0)

    agent.behaviour = behaviour
    async with open_scheduler(
        line, agent, clock=clock, max_waiting_entries=5, daily_budget=Budget()
    ) as scheduler:
        for n in range(10):
            await scheduler.budgets.set(f"owner:{n}", daily=Budget(usd=1))
            await scheduler.add_many([Schedule(Once(at()), "x", owner=str(n), run_budget=Budget(usd=1))] * 20)
        await scheduler.add_many([Schedule(Once(at()), "x", mode="task")] * 300)
        await scheduler.add(Schedule(Once(at(minutes=15)), "x"))
        await clock.advance("11m")
        assert (await scheduler.status()).waiting == {"reserved": 190, "inbox": 295}
        line.commits = line.rows = 0
        await clock.advance("3m")
        # A node renews its lease in real time.
        assert line.rows == 0 and line.commits <= (3 if line.shared else 0)
        await clock.advance("2m")
        assert line.rows == 2
        await scheduler.inbox.ack(*await scheduler.inbox.list("task"))
        await clock.advance()
        assert len(await scheduler.inbox.list("task")) == 5 and line.rows < 50


async def test_a_tick_goes_ahead_of_the_hosts_calls_that_wait(store, clock):
    added, seen = [], []

    async def behaviour(wake):
        seen.append(len(added))

    async def add():
        added.append(await scheduler.add(Schedule(Once(clock.now()), "x")))

    async with open_scheduler(store, Recorder(clock, behaviour), clock=clock) as scheduler:
        await clock.advance()
        async with anyio.create_task_group() as group:
            for _ in range(1700):
                group.start_soon(add)
    assert seen[0] < 1700


async def test_a_tick_is_bounded_in_time_and_leaves_the_rest_to_the_next(clock, monkeypatch):
    line = Counting(":memory:")
    async with open_scheduler(line, replying(clock, None), clock=clock) as scheduler:
        await scheduler.add_many([Schedule(Once(at(seconds=1)), "x", mode="task")] * 96)
        monkeypatch.setattr("wakeful.actors.transactions.work.TIME_ALLOWED", -1)
        line.commits = 0
        await clock.advance(1)
        assert len(await scheduler.inbox.list("task")) == 96 and line.commits >= 6


async def test_what_waits_is_listed_however_many_series_are_older(store, clock):
    async with open_scheduler(store, taking(clock, 60), clock=clock, max_concurrent_runs=2) as scheduler:
        await scheduler.add_many([Schedule(Every("1d"), "idle")] * 1500)
        await scheduler.add_many(Schedule(Once(at()), "x", name=name, session="ops") for name in "ab")
        await scheduler.add_many(Schedule(Once(at(seconds=1)), "x", name=name) for name in "cd")
        await clock.advance(30)
        assert [series.schedule.name for series in await scheduler.waiting()] == ["b", "d"]
        assert len(await scheduler.waiting(1)) == 1


async def test_an_inbox_that_fills_again_on_the_same_day_raises_an_alert_again(tmp_path, clock):
    async with open_scheduler(
        tmp_path / "s.db", Recorder(clock), clock=clock, max_waiting_entries=1
    ) as scheduler:
        await scheduler.add_many([Schedule(Once(clock.now()), "x", mode="task")] * 2)
        await clock.advance(1)
        assert await alerts(scheduler) == ["backlog"]
        await scheduler.inbox.ack((await scheduler.inbox.list("task"))[0])
        await clock.advance(1)
        assert await alerts(scheduler) == []
        await scheduler.add(Schedule(Once(clock.now()), "x", mode="task"))
        await clock.advance("11m")
        assert await alerts(scheduler) == ["waiting"]
