import asyncio
import sys
from contextlib import AsyncExitStack

import anyio
import pytest

from tests.actors.support import Recorder, alerts, at, outcomes, replying, resist, taking
from wakeful import Conflict, Cron, Every, Once, Result, RetryLater, Schedule, open_scheduler
from wakeful.actors.api.scheduler import crash


async def test_four_workers_on_one_store_run_each_occurrence_once(file_store, clock):
    async with open_scheduler(file_store, clock=clock) as manager:
        await manager.add_many(Schedule(Once(clock.now()), "x") for _ in range(100))
    agent = Recorder(clock)
    async with AsyncExitStack() as stack:
        workers = [
            await stack.enter_async_context(open_scheduler(file_store, agent, clock=clock)) for _ in range(4)
        ]
        await clock.advance(10)
        assert [worker.role for worker in workers] == ["ticker", "standby", "standby", "standby"]
    assert len(agent.wakes) == len({wake.key for wake in agent.wakes}) == 100


async def test_a_standby_takes_over_and_a_managers_changes_reach_the_ticker(file_store, clock):
    first, second = Recorder(clock), Recorder(clock)
    async with (
        open_scheduler(file_store, first, clock=clock) as a,
        open_scheduler(file_store, second, clock=clock) as b,
    ):
        await b.add(Schedule(Every(60), "x"))
        await clock.advance(60)
        await crash(a)
        await clock.advance(60)
        assert (first.seconds(), second.seconds(), b.role) == ([60], [120], "ticker")


async def test_a_run_cut_off_by_a_kill_is_on_record_and_never_repeated(store, clock):
    agent = taking(clock, "1m")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(at(seconds=5)), "migrate", name="m"))
        await clock.advance(6)
        await crash(scheduler)
    for _ in range(5):
        async with open_scheduler(store, agent, clock=clock) as scheduler:
            await clock.advance("1h")
            assert await outcomes(scheduler, "m") == await alerts(scheduler) == ["crashed"]
            assert (await scheduler.get("m")).status == "completed"
    assert len(agent.wakes) == 1


@pytest.mark.parametrize(("options", "retries", "attempts"), [({"idempotent": True}, 0, 3), ({}, 1, 2)])
async def test_a_crashed_run_is_delivered_again_only_where_that_was_asked(
    store, clock, options, retries, attempts
):
    agent = taking(clock, "1m")
    async with open_scheduler(store, clock=clock) as manager:
        await manager.add(Schedule(Once(clock.now()), "x", retries=retries))
    for _ in range(5):
        async with open_scheduler(store, agent, clock=clock, **options) as scheduler:
            await clock.advance(1)
            runs = await scheduler.runs()
            await crash(scheduler)
    assert [wake.key for wake in agent.wakes] == [runs[0].key] * attempts
    assert [(run.outcome, run.attempt) for run in runs] == [("crashed", attempts)]


async def test_a_long_run_does_not_delay_another_series(store, clock):
    agent = taking(clock, "3m")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add_many([Schedule(Cron("59 2 * * *"), "A"), Schedule(Cron("0 3 * * *"), "B")])
        await clock.advance("4h")
    assert agent.times == [at(hours=2, minutes=59), at(hours=3)]


async def test_a_hung_session_holds_up_only_its_own_wakes(store, clock):
    async def behaviour(wake):
        if wake.name == "A" and len(agent.of("A")) == 1:
            await clock.sleep("1h")

    agent = Recorder(clock, behaviour)
    async with open_scheduler(store, agent, clock=clock, max_concurrent_runs=2) as scheduler:
        await scheduler.add(
            Schedule(Every("10m", at(seconds=1)), "x", name="A", session="busy", timeout="2h")
        )
        await scheduler.add_many(Schedule(Once(at(seconds=2)), "x", session="busy") for _ in range(200))
        await scheduler.add(Schedule(Every("1m"), "x", name="B", session="other"))
        await clock.advance("1h")
        assert (len(agent.of("B")), len(agent.of(None))) == (60, 0)
        skip, _ = await scheduler.runs("A")
        assert (skip.outcome, skip.count, skip.reason) == ("skipped", 5, "the previous run was still going")
        assert "session busy" in (await scheduler.list())[1].waiting
        await clock.advance(1)
        assert len(agent.of(None)) == 200


async def test_wakes_to_one_session_take_turns_by_priority(store, clock):
    agent = taking(clock, 10)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add_many(
            Schedule(Once(at(seconds=1)), p, session="s", priority=p) for p in ("low", "high", "normal")
        )
        await clock.advance("1m")
    assert ([wake.text for wake in agent.wakes], agent.seconds()) == (["high", "normal", "low"], [1, 11, 21])


async def test_a_queue_moves_on_when_its_head_is_paused_or_too_late(store, clock):
    agent = taking(clock, 60)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        for n, lateness in enumerate([None, None, 5, None]):
            await scheduler.add(
                Schedule(Once(at(seconds=n + 1)), "x", name=f"s{n}", session="s", max_lateness=lateness)
            )
        await clock.advance(10)
        await scheduler.pause("s1")
        await clock.advance("5m")
    assert ([wake.name for wake in agent.wakes], agent.seconds()) == (["s0", "s3"], [1, 61])


async def test_run_now_works_after_a_timeout_and_after_a_crash(store, clock):
    async with open_scheduler(store, taking(clock, "1h"), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(at(seconds=1)), "x", name="slow", timeout=10))
        await scheduler.add(Schedule(Once(at(seconds=1)), "x", name="killed"))
        await clock.advance(20)
        await crash(scheduler)
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        keys = [await scheduler.run_now(name, context="build 7") for name in ("slow", "killed")]
        await clock.advance()
        assert await outcomes(scheduler, "slow") == ["timed_out", "ok"]
        assert await outcomes(scheduler, "killed") == ["crashed", "ok"]
    assert sorted(wake.key for wake in agent.wakes) == sorted(keys)
    assert "build 7" in agent.wakes[0].prompt


async def test_a_run_that_resists_is_closed_frees_its_slot_and_keeps_its_lease(store, clock):
    async def behaviour(wake):
        if wake.name == "stubborn" and len(agent.wakes) == 1:
            await resist(clock, "1h")
            return "late"

    agent = Recorder(clock, behaviour)
    async with open_scheduler(store, agent, clock=clock, max_concurrent_runs=1) as scheduler:
        await scheduler.add(Schedule(Every("25m", clock.now()), "x", name="stubborn", timeout="1m"))
        await scheduler.add(Schedule(Once(at(seconds=1)), "x"))
        await clock.advance("2m")
        [closed] = await scheduler.runs("stubborn")
        assert (closed.outcome, closed.ended_at) == ("timed_out", at(seconds=65))
        await clock.advance("75m")
        assert await outcomes(scheduler, "stubborn") == ["timed_out", "skipped", "ok"]
        assert (await scheduler.runs("stubborn"))[-1] == closed
    assert agent.seconds() == [0, 65, 75 * 60]


async def test_a_lease_that_is_never_given_back_goes_stale(store, clock):
    async def behaviour(wake):
        if len(agent.wakes) == 1:
            await resist(clock, "1d")

    agent = Recorder(clock, behaviour)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1m", clock.now()), "x", session="s", timeout=10))
        await clock.advance("4m")
        assert agent.seconds() == [0, 180, 240]


async def test_after_downtime_each_series_runs_once_within_the_slots(store, clock):
    async with open_scheduler(store, clock=clock) as manager:
        await manager.add_many(Schedule(Every("1h"), "x") for _ in range(200))
    await clock.advance("3d10m")
    agent = taking(clock, 10)
    async with open_scheduler(store, agent, clock=clock, max_concurrent_runs=4) as scheduler:
        await clock.advance(15)
        assert len(await scheduler.list()) == 200
        assert (await scheduler.status()).due == 192
        await clock.advance("20m")
        spans = {(run.first_due_at, run.due_at, run.count) for run in await scheduler.runs()}
    assert (len(agent.wakes), agent.most, spans) == (200, 4, {(at(hours=1), at(days=3), 72)})


async def test_an_occurrence_is_deferred_even_when_its_own_run_fills_the_last_slot(store, clock):
    agent = taking(clock, 90)
    async with open_scheduler(store, agent, clock=clock, max_concurrent_runs=1) as scheduler:
        await scheduler.add(Schedule(Every(60), "x", max_iterations=3))
        await clock.advance("1h")
        assert await outcomes(scheduler) == ["ok", "skipped", "ok", "skipped", "ok"]
    assert agent.seconds() == [60, 180, 300]


async def test_max_lateness_skips_on_record(store, clock):
    async with open_scheduler(store, clock=clock) as manager:
        await manager.add_many(
            Schedule(Cron("0 11 * * *"), "x", name=n, max_lateness=n) for n in ("30m", "24h")
        )
    await clock.advance("22h10m")
    async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
        await clock.advance(1)
        assert (await outcomes(scheduler, "30m"), await outcomes(scheduler, "24h")) == (["skipped"], ["ok"])


async def test_retry_later_keeps_the_key_and_alerts_once(store, clock):
    async def behaviour(wake):
        if len(agent.wakes) == 1:
            raise RetryLater("6h", "rate limited")

    agent = Recorder(clock, behaviour)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("5m"), "x", name="s", max_iterations=2))
        await clock.advance("6h")
        assert "rate limited" in (await scheduler.get("s")).waiting
        assert await alerts(scheduler) == ["postponed"]
        await clock.advance("1h")
        assert await alerts(scheduler) == []
        assert [(run.outcome, run.count) for run in await scheduler.runs()] == [("ok", 1), ("ok", 73)]
    assert agent.seconds() == [300, 21900, 22200]
    assert agent.wakes[0].key == agent.wakes[1].key != agent.wakes[2].key


async def test_a_failing_series_backs_off_for_an_hour_at_most_and_recovers(store, clock, caplog):
    caplog.set_level("ERROR", "wakeful")  # pytest's workers cannot pass on a captured surrogate

    async def behaviour(wake):
        if clock.now() < at(hours=5):
            raise RuntimeError("down \ud800")

    agent = Recorder(clock, behaviour)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("10m"), "x"))
        await clock.advance("6h")
        assert await alerts(scheduler) == ["recovered"]
        assert (await scheduler.runs())[-1].reason == "RuntimeError: down ?"
    assert [s / 60 for s in agent.seconds()] == [10, 20, 30, 50, 90, 150, 210, 270, 330, 340, 350, 360]


async def test_retries_follow_a_failure_under_the_same_key(store, clock):
    agent = replying(clock, Result.failed("no"))
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(clock.now()), "x", retries=2))
        await clock.advance("1h")
        [run] = await scheduler.runs()
    assert (run.outcome, run.reason, run.attempt, agent.seconds()) == ("failed", "no", 3, [0, 10, 30])


async def test_nothing_an_agent_does_reaches_another_series(store, clock, anyio_backend):
    async def behaviour(wake):
        if wake.text == "exit":
            sys.exit(1)
        if wake.text == "group":
            raise BaseExceptionGroup("", [KeyboardInterrupt(), ValueError()])
        if wake.text == "raise":
            raise asyncio.CancelledError
        if wake.text == "cancel" and anyio_backend == "asyncio":
            asyncio.current_task().cancel()
        if wake.text != "fine":
            await anyio.sleep_forever()

    async with open_scheduler(store, Recorder(clock, behaviour), clock=clock) as scheduler:
        for text in ("exit", "group", "raise", "cancel", "hang", "fine"):
            await scheduler.add(Schedule(Every("1h"), text, name=text, max_iterations=2))
        await clock.advance("3h")
        found = {series.schedule.name: series.recent for series in await scheduler.list()}
    assert found.pop("fine") == ("ok", "ok")
    assert found.pop("hang") == ("timed_out", "timed_out")
    assert found.pop("cancel") == ("failed" if anyio_backend == "asyncio" else "timed_out",) * 2
    assert set(found.values()) == {("failed", "failed")}


async def test_cancel_from_another_process_interrupts_the_run(store, clock):
    agent = taking(clock, "10m")
    async with open_scheduler(store, agent, clock=clock), open_scheduler(store, clock=clock) as manager:
        series = await manager.add(Schedule(Every(60), "x"))
        await clock.advance(61)
        await manager.cancel(series)
        await clock.advance()
        assert (agent.running, await outcomes(manager, series)) == (0, ["cancelled"])
        with pytest.raises(Conflict, match="archived"):
            await manager.resume(series)


async def test_shutdown_lets_runs_finish_then_interrupts_and_saves_them(store, clock):
    async def behaviour(wake):
        await (resist if wake.text == "1h" else type(clock).sleep)(clock, wake.text)

    resisted = []
    with anyio.CancelScope() as host:
        async with open_scheduler(
            store, Recorder(clock, behaviour), clock=clock, on_resist=resisted.extend
        ) as scheduler:
            await scheduler.add_many(
                Schedule(Once(clock.now()), span, name=span) for span in ("5s", "1m", "1h")
            )
            await scheduler.add(Schedule(Once(at(seconds=2)), "1s"))
            await clock.advance()
            host.cancel()
            await anyio.sleep_forever()
    async with open_scheduler(store, clock=clock) as manager:
        runs = {run.name: run for run in await manager.runs()}
        assert not (await manager.status()).runs_in_progress
    assert {name: run.outcome for name, run in runs.items()} == {
        "5s": "ok",
        "1m": "cancelled",
        "1h": "cancelled",
    }
    assert (resisted, clock.now()) == ([runs["1h"].key], at(hours=1))


async def test_the_hosts_exception_comes_out_as_it_went_in(clock):
    with pytest.raises(KeyError):
        async with open_scheduler(":memory:", Recorder(clock), clock=clock):
            raise KeyError


async def test_an_occurrence_that_shutdown_kept_from_its_agent_runs_after_the_restart(store, clock):
    async def check(wake):
        await clock.sleep(30)
        return "news"

    agent = Recorder(clock)
    for span in (1, 60):
        async with open_scheduler(store, agent, clock=clock, monitors={"check": check}) as scheduler:
            await scheduler.add(Schedule(Once(at()), "x", name="s", monitor="check"))
            await clock.advance(span)
    assert [wake.attempt for wake in agent.wakes] == [2]


async def test_moving_a_postponed_one_shot_does_not_make_it_fire_twice(store, clock):
    async def behaviour(wake):
        if len(agent.wakes) == 1:
            raise RetryLater("1h")

    agent = Recorder(clock, behaviour)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Once(at()), "x"))
        await clock.advance(1)
        await scheduler.update(series, trigger=Once(at(days=7)))
        await clock.advance("8d")
    assert agent.times == [at(), at(days=7)]


async def test_a_simulated_crash_ends_even_if_a_run_resists(clock):
    async with open_scheduler(
        ":memory:", Recorder(clock, lambda wake: resist(clock, "1m")), clock=clock
    ) as scheduler:
        await scheduler.add(Schedule(Once(at()), "x"))
        await clock.advance(1)
        await crash(scheduler)
    assert clock.now() == at(minutes=1)


async def test_a_retry_does_not_stand_for_a_time_that_has_its_own_record(clock):
    async def behaviour(wake):
        if len(agent.wakes) == 1:
            await clock.sleep(70)
            raise RetryLater(60)

    agent = Recorder(clock, behaviour)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every(60, at()), "x"))
        await clock.advance(150)
        spans = [
            (run.outcome, run.first_due_at, run.last_due_at) for run in reversed(await scheduler.runs(series))
        ]
    assert spans == [
        (outcome, at(minutes=m), at(minutes=m)) for m, outcome in enumerate(["ok", "skipped", "skipped"])
    ]


async def test_a_failure_whose_retry_would_be_too_late_stays_a_failure_and_alerts(store, clock):
    async def behaviour(wake):
        await wake.spend(usd=0.1)
        await clock.sleep("6m")
        raise OSError("disk on fire")

    async with open_scheduler(store, Recorder(clock, behaviour), clock=clock) as scheduler:
        await scheduler.add(Schedule(Cron("0 9 * * *"), "x", retries=2, max_lateness="5m"))
        await clock.advance("2d")
        assert (await outcomes(scheduler), await alerts(scheduler)) == (["failed"] * 2, ["failing"])
        assert (await scheduler.runs())[0].reason.startswith(
            "OSError: disk on fire (not tried again: it was later"
        )


@pytest.mark.parametrize("options", [{"stagger": "10m"}, {"retries": 1}])
async def test_a_failing_hourly_series_is_still_tried_every_hour(store, clock, options):
    async with open_scheduler(store, replying(clock, Result.failed("no")), clock=clock) as scheduler:
        await scheduler.add(Schedule(Cron("0 * * * *"), "x", name="s", **options))
        await clock.advance("6h30m")
        await scheduler.run_now("s")
        await clock.advance("2h")
        assert await outcomes(scheduler) == ["failed"] * 9


async def test_a_retry_that_an_edit_has_made_a_spawned_run_leaves_the_old_session(store, clock):
    agent = replying(clock, Result.failed("no"))
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Once(at()), "x", session="chat", retries=1))
        await clock.advance(1)
        await scheduler.update(series, target="spawn")
        await clock.advance("1m")
    assert [wake.session for wake in agent.wakes] == ["chat", f"{series.id}-1"]
