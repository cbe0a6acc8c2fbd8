"""Each lane has its own limits, and what waits for them uses no slot, no timeout and no commit."""

import json
import threading
from datetime import timedelta

import pytest

from tests.actors.support import Counting, Recorder, alerts, at, outcomes, raised, taking
from wakeful import Budget, Cron, Every, InvalidInput, Lane, NotFound, Once, Schedule, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.hosting.declared import no_agent
from wakeful.adapters.sessions.transcripts import Transcripts
from wakeful.testing import crash


def now(count=1, **options):
    return [Schedule(Once(at()), "x", **options)] * count


async def lane(scheduler, name):
    return next(each for each in (await scheduler.status()).lanes if each.name == name)


async def test_runs_that_wait_for_a_full_lane_use_none_of_their_timeout_and_hold_up_no_other(store, clock):
    coder, chat, counting = taking(clock, "20m"), Recorder(clock), Counting(store)
    async with open_scheduler(
        counting, chat, agents={"coder": Lane(coder, limit=2)}, clock=clock
    ) as scheduler:
        told = raised(scheduler)
        *_, last = await scheduler.add_many(now(20, agent="coder"))
        await scheduler.add(Schedule(Once(at(minutes=1)), "x"))
        await clock.advance("11m")
        assert chat.seconds() == [60]
        assert (await scheduler.get(last)).waiting == 'lane "coder" is full. Raise its limit from 2'
        health, full = await scheduler.status(), await lane(scheduler, "coder")
        assert (health.waiting, health.due, health.behind) == ({"lane": 18}, 0, timedelta())
        assert (full.state, full.running, full.due, full.behind) == ("full", 2, 18, timedelta(minutes=11))
        commits = counting.commits
        await clock.advance("8m")
        assert counting.commits == commits
        await clock.advance("4h")
        assert await outcomes(scheduler) == ["ok"] * 21 and coder.most == 2
        assert [entry.text for entry in told] == [
            'Runs have waited for over 10m: lane "coder" is full. Raise its limit from 2.'
        ]
        assert await alerts(scheduler) == []


async def test_no_stretch_of_a_rates_period_has_more_starts_even_across_a_restart(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, Lane(agent, rate="5/m"), clock=clock) as scheduler:
        await scheduler.add_many([Schedule(Once(at(seconds=7 * n)), "x") for n in range(30)])
        await clock.advance("90s")
    async with open_scheduler(store, Lane(agent, rate="5/m"), clock=clock) as scheduler:
        await clock.advance("10m")
    starts = agent.seconds()
    assert len(starts) == 30 and starts[-1] == 5 * 60 + 28
    assert all(sixth - first >= 60 for first, sixth in zip(starts, starts[5:], strict=False))


async def test_a_limit_counts_all_nodes_and_each_takes_only_the_lanes_that_it_hosts(postgres_url, clock):
    coder, chat = taking(clock, "1m"), Recorder(clock)
    options = {"agents": {"coder": Lane(coder, limit=3)}, "max_concurrent_runs": 2, "clock": clock}
    async with (
        open_scheduler(postgres_url, chat, clock=clock) as web,
        open_scheduler(postgres_url, **options),
        open_scheduler(postgres_url, **options),
    ):
        told = raised(web)
        await web.add_many([*now(9, agent="coder"), *now()])
        await clock.advance("3m")
        assert (coder.most, coder.seconds(), chat.seconds()) == (3, [0] * 3 + [60] * 3 + [120] * 3, [0])
        assert not told and (await lane(web, "coder")).limit == 3


async def test_one_lane_under_two_names_has_one_limit_and_one_hold(clock):
    shared = Lane(agent := taking(clock, "1m"), limit=2)
    async with open_scheduler(":memory:", shared, agents={"coder": shared}, clock=clock) as scheduler:
        await scheduler.add_many([*now(3), *now(3, agent="coder")])
        await clock.advance("1s")
        await scheduler.hold("coder")
        await clock.advance("5m")
        assert [(each.name, each.due) for each in (await scheduler.status()).lanes] == [("coder", 4)]
        await scheduler.release("default")
        await clock.advance("5m")
    assert (agent.most, len(agent.wakes)) == (2, 6)


async def test_a_crash_gives_a_lane_its_room_back(store, clock):
    agent = taking(clock, "5m")
    async with open_scheduler(store, Lane(agent, limit=1), clock=clock) as scheduler:
        await scheduler.add_many(now(2))
        await clock.advance("1s")
        await crash(scheduler)
    async with open_scheduler(store, Lane(agent, limit=1), clock=clock) as scheduler:
        await clock.advance("6m")
        assert await outcomes(scheduler) == ["crashed", "ok"]


async def test_a_series_that_only_overlaps_itself_is_no_backlog(clock):
    async with open_scheduler(":memory:", Lane(taking(clock, "25m"), limit=1), clock=clock) as scheduler:
        told = raised(scheduler)
        await scheduler.add(Schedule(Every("1m"), "x"))
        await clock.advance("2h")
        assert not told


async def test_one_owner_takes_only_so_many_slots(store, clock):
    agent = taking(clock, "1m")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        *_, last = await scheduler.add_many(now(25, owner="user-1"))
        await scheduler.add(Schedule(Once(at(seconds=5)), "x", owner="user-2"))
        await clock.advance("10s")
        assert "max_runs_per_owner" in (await scheduler.get(last)).waiting
        assert (await scheduler.status()).waiting == {"owner": 15}
        await clock.advance("5m")
    assert agent.seconds() == [0] * 10 + [5] + [60] * 10 + [120] * 5


async def test_a_series_of_a_held_lane_does_not_hold_up_its_session(clock):
    coder, chat = Recorder(clock), taking(clock, "1m")
    async with open_scheduler(":memory:", chat, agents={"coder": coder}, clock=clock) as scheduler:
        lanes = [None, "coder", "coder", "coder", None]
        await scheduler.add_many(
            [Schedule(Once(at(seconds=n)), "x", session="s", agent=name) for n, name in enumerate(lanes)]
        )
        await clock.advance("10s")
        await scheduler.hold("coder")
        await clock.advance("5m")
        assert (chat.seconds(), coder.wakes) == ([0, 60], [])


async def test_a_reminder_does_not_wait_out_a_backlog_and_the_alert_names_the_limit(tmp_path, clock):
    agent = taking(clock, "7m")
    async with open_scheduler(tmp_path / "s.db", agent, max_concurrent_runs=2, clock=clock) as scheduler:
        told = raised(scheduler)
        await scheduler.add_many([Schedule(Cron("0 8 * * *"), "x", owner=f"user-{n}") for n in range(200)])
        await scheduler.add(Schedule(Once(at(hours=8, minutes=20)), "x", owner="user-0", name="reminder"))
        await clock.advance("10h")
        assert (await scheduler.run("reminder", owner="user-0")).started_at == at(hours=8, minutes=21)
        [alert] = told
        assert (
            alert.created_at == at(hours=8, minutes=10) and "Raise max_concurrent_runs from 2" in alert.text
        )


# Free lanes


async def test_a_free_job_is_held_by_no_ceiling_on_spend_and_no_cap_on_calls(tmp_path, clock):
    async def vacuum(wake):
        await wake.spend(usd=0)
        await clock.sleep(1)

    agents = {"quiet": Lane(quiet := Recorder(clock), free=True), "vacuum": Lane(vacuum, free=True)}
    options = {
        "daily_budget": Budget(usd=0),
        "max_unmetered_calls": 3,
        "sessions": Transcripts(tmp_path / "t"),
    }
    async with open_scheduler(":memory:", agents=agents, clock=clock, **options) as scheduler:
        await scheduler.add_many([Schedule(Every("30s"), agent=name) for name in agents])
        await clock.advance("10m1s")
        assert [(run.outcome, run.usd) for run in await scheduler.runs()] == [("ok", 0)] * 40
        assert len(quiet.wakes) == 20 and await alerts(scheduler) == []
    assert not list(tmp_path.rglob("*.jsonl"))


async def test_a_free_job_that_spends_all_the_same_is_held_like_any_other(clock):
    async def spender(wake):
        await wake.spend(usd=6)

    async with open_scheduler(":memory:", agents={"job": Lane(spender, free=True)}, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1m"), agent="job"))
        await clock.advance("1h")
        assert (await scheduler.budgets.get()).spent_today.usd == 24


async def test_a_plain_function_runs_in_a_thread_and_its_dict_is_kept_as_json():
    def count(wake):
        wake.log("counting")
        return {
            "rows": [1, None],
            "due": wake.due_at,
            7: threading.current_thread() is threading.main_thread(),
        }

    clock = VirtualClock(patience=10)
    async with open_scheduler(":memory:", agents={"count": Lane(count, free=True)}, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every("30s"), agent="count"))
        await clock.advance("30s")
        run = await scheduler.run(series)
        assert json.loads(run.reply) == {"rows": [1, None], "due": "2031-01-01T00:00:30+00:00", "7": False}
        assert run.outcome == "ok" and [line.text for line in await scheduler.logs(run)] == ["counting"]


async def test_only_a_free_lane_takes_a_schedule_with_no_prompt(tmp_path, clock):
    coder, blank = Recorder(clock), Schedule(Every("1h"), agent="coder")
    async with open_scheduler(tmp_path / "s.db", clock=clock) as manager:
        early = await manager.add(blank)  # nothing has said yet what the lane is
        async with open_scheduler(tmp_path / "s.db", agents={"coder": coder}, clock=clock) as scheduler:
            await clock.advance("1h")
            assert "it has no prompt" in (await scheduler.run(early)).reason and not coder.wakes
            for handle in (scheduler, manager):
                with pytest.raises(InvalidInput, match="'coder' is not a free lane"):
                    await handle.add(blank)


@pytest.mark.parametrize(
    ("typed", "read"),
    [("30/m", "30/m"), (" 30 per Minute", "30/m"), ("5 / 10s", "5/10s"), ("2/1.5h", "2/1h30m")],
)
def test_a_rate_is_read_as_people_write_it(typed, read):
    assert Lane(print, rate=typed).terms().rate == read


@pytest.mark.parametrize(
    "options",
    [{"rate": each} for each in (30, "30", "0/m", "1/ms", "1/month", "1.5/m")] + [{"limit": 0}, {"free": 1}],
)
def test_a_lane_refuses_what_it_cannot_keep(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        Lane(print, **options)


# Holds


async def test_nothing_starts_in_a_held_store_and_each_series_fires_once_on_release(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every("10m"), "x"))
        await scheduler.add(Schedule(Every("10m"), "x", mode="task"))
        await scheduler.hold()
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.run_now(series)
        await clock.advance("65m")
        health = await scheduler.status()
        assert (health.on_hold, health.waiting, await scheduler.runs()) == (True, {"hold": 2}, [])
        assert "the store is held" in (await scheduler.get(series)).waiting
        assert await alerts(scheduler) == ["waiting"]
        await scheduler.release()
        await clock.advance("1s")
        assert sorted(run.count for run in await scheduler.runs()) == [1, 6, 6]
        assert await alerts(scheduler) == []


async def test_a_hold_on_one_lane_leaves_its_runs_and_the_other_lanes_alone(clock):
    coder, chat = taking(clock, "3m"), Recorder(clock)
    async with open_scheduler(":memory:", chat, agents={"coder": coder}, clock=clock) as scheduler:
        series, _ = await scheduler.add_many(
            [Schedule(Every("5m"), "x", agent=name) for name in ("coder", None)]
        )
        await clock.advance("6m")
        with pytest.raises(NotFound, match="Did you mean 'coder'"):
            await scheduler.hold("codr")
        await scheduler.hold("coder")
        await scheduler.release()
        await clock.advance("10m")
        assert (await outcomes(scheduler, series), len(chat.wakes)) == (["ok"], 3)
        assert (await lane(scheduler, "coder")).state == "held"


async def test_serve_with_no_agent_uses_up_no_run_of_a_store_that_has_had_one(store, clock):
    async with open_scheduler(store, no_agent, clock=clock) as scheduler:
        first = await scheduler.add(Schedule(Once(at(minutes=1)), "only recorded"))
        await clock.advance("2m")
        assert await outcomes(scheduler, first) == ["ok"]
    async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
        reminder = await scheduler.add(Schedule(Once(at(minutes=5)), "for the real agent"))
        await clock.advance(1)
    async with open_scheduler(store, no_agent, clock=clock) as scheduler:
        await clock.advance("20m")
        assert await outcomes(scheduler, reminder) == [] and await alerts(scheduler) == ["waiting"]
        async with open_scheduler(store, clock=clock) as other:
            assert "no running scheduler has a default agent" in (await other.get(reminder)).waiting
    async with open_scheduler(store, agent := Recorder(clock), clock=clock):
        await clock.advance(1)
        assert [wake.text for wake in agent.wakes] == ["for the real agent"]


async def test_a_plain_callable_may_return_a_coroutine(tmp_path, clock):
    async def answer(wake):
        return "done"

    def plain(wake):
        return answer(wake)

    async with open_scheduler(tmp_path / "s.db", plain, monitors={"m": plain}, clock=clock) as scheduler:
        await scheduler.add_many(now(monitor="m"))
        await clock.advance(1)
        assert [run.reply for run in await scheduler.runs()] == ["done"]
