import json
from collections import Counter
from datetime import timedelta

import anyio
import pytest

from tests.actors.support import Recorder, at
from wakeful import (
    After,
    AnyOf,
    Budget,
    Calendar,
    Cron,
    Every,
    Heartbeat,
    InvalidInput,
    Lane,
    Once,
    OnSignal,
    Schedule,
    open_scheduler,
)
from wakeful.adapters.display.views import view
from wakeful.adapters.forecast import OVERSHOOT, forecast_in
from wakeful.adapters.simulation import simulate


async def priced(wake):
    await wake.spend(usd=wake.metadata.get("usd", 0.25))


async def fill(store, clock, *schedules, agent=None, run_for=0, **options):
    async with open_scheduler(store, agent, clock=clock, **options) as scheduler:
        await scheduler.add_many(schedules)
        await clock.advance(run_for)


def by_name(result):
    return {series.name: series for series in result.series}


def counted(scheduler):
    """Runs, skips and dollars from now on, each by name."""
    runs, skips, spent = Counter(), Counter(), Counter()

    def count(event):
        if event.kind == "ended":
            (skips if event.run.outcome == "skipped" else runs)[event.run.name] += 1
            spent[event.run.name] += event.run.usd or 0

    scheduler.observe(count)
    return runs, skips, spent


async def test_it_foretells_what_the_real_scheduler_then_does(store, clock):
    schedules = [
        Schedule(Every("30m"), "x", name="capped", daily_budget=Budget(usd=2)),
        Schedule(Cron("0 */3 * * *", "Europe/Berlin"), "x", name="turn-1", session="ops", mission="m"),
        Schedule(Cron("0 */3 * * *", "Europe/Berlin"), "x", name="turn-2", session="ops", mission="m"),
        Schedule(Every("2h"), "x", name="finite", max_iterations=9, stagger="10m"),
        Schedule(Every("1h"), "x", name="office", active_hours="09:00-12:00", metadata={"usd": 0.5}),
        Schedule(Heartbeat("5h"), "x", name="beat", total_budget=Budget(runs=7)),
        Schedule(Every("6h"), "x", name="board", mode="task"),
        Schedule(Every("90m"), name="check", mode="monitor", monitor="paid", daily_budget=Budget(usd=1)),
        Schedule(Every("4h"), "x", name="prompt", owner="u", max_lateness="1m", priority="low"),
        Schedule(Once(clock.now() + timedelta(hours=23)), "x", name="held", mission="m"),
    ]

    async def paid(wake):
        await wake.spend(usd=0.125)
        return wake.key

    async with open_scheduler(store, priced, clock=clock, monitors={"paid": paid}) as scheduler:
        await scheduler.add_many(schedules[:-1])
        await scheduler.budgets.set("mission:m", daily=Budget(usd=3))
        await clock.advance("10h")
        await scheduler.add(schedules[-1])
        result = await simulate(store, days=2, now=clock.now(), usd_per_run=0.25)
        line = (await forecast_in(scheduler, await scheduler.get("check"))).line()
        assert (
            line
            == "16 runs a day. Expected $1.00 a day; ceilings come to $1.00 a day (its daily ceiling). "
            + OVERSHOOT
        )

        runs, skips, spent = counted(scheduler)
        await clock.advance("2d")
    assert {name: (s.runs, s.skips, s.expected_usd) for name, s in by_name(result).items()} == {
        s.name: (runs[s.name], skips[s.name], spent[s.name]) for s in schedules
    }
    assert (result.runs, result.skips, result.expected_usd) == (runs.total(), skips.total(), spent.total())
    assert skips["check"] and by_name(result)["check"].worst_usd >= spent["check"] > 0
    assert (
        skips["capped"]
        and skips["turn-2"]
        and "daily ceiling of $2.00" in by_name(result)["capped"].skip_reason
    )


async def test_no_agent_however_dear_spends_more_than_the_worst_case(tmp_path, clock):
    async def greedy(wake):
        while True:
            await clock.sleep(1)  # the model call, which is where an interrupt lands
            await wake.spend(usd=0.5)

    store = tmp_path / "s.db"
    soon = clock.now() + timedelta(hours=1)
    async with open_scheduler(store, greedy, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("6h"), "x", name="bounded", run_budget=Budget(usd=1)))
        await scheduler.add(
            Schedule(Every("1h"), "x", name="finite", max_iterations=3, daily_budget=Budget(usd=2))
        )
        for n in range(5):
            await scheduler.add(
                Schedule(Once(soon), "x", name=f"once-{n}", owner="u", session="s"), by_agent=True
            )
        result = await simulate(store, days=2.5, now=clock.now())
        await clock.advance("60h1m")
        spent = {series.schedule.name: series.usd_total for series in await scheduler.list()}
    assert all(spent[series.name] <= series.worst_usd for series in result.series)
    assert result.worst_usd == sum(spent.values()) == 10 + 6 + 15


async def test_it_touches_nothing(store, clock, tmp_path):
    marker = tmp_path / "ran"
    await fill(store, clock, Schedule(Every("1h"), "x", monitor=["touch", str(marker)]))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert (await simulate(store, days=3, now=clock.now())).runs == 72
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


async def test_a_store_that_is_not_there_is_not_created(store, tmp_path):
    result = await simulate(store)
    assert (result.series, result.busiest_minute, result.worst_usd) == ((), None, 0)
    assert list(tmp_path.iterdir()) == []


async def test_unknown_cost_stays_unknown_unless_one_is_assumed(store, clock):
    schedules = Schedule(Every("1h"), "x", name="known"), Schedule(Every("1d"), "x", name="new")
    await fill(store, clock, *schedules, agent=priced, run_for="1h")
    result = await simulate(store, days=2, now=clock.now())
    assert (result.expected_usd, result.known_usd, result.unknown_series) == (None, 12, 1)
    assert json.loads(json.dumps(view(result)))["series"][1]["expected_usd"] is None
    assert (await simulate(store, days=2, now=clock.now(), usd_per_run=2)).expected_usd == 16


async def test_an_agent_that_names_no_price_meets_the_cap_on_unmetered_calls(tmp_path, clock):
    async def mute(wake):
        return "done"

    await fill(tmp_path / "s.db", clock, Schedule(Every("1m"), "x"), agent=mute, run_for="1m")
    (series,) = (await simulate(tmp_path / "s.db", days=0.5, now=clock.now())).series
    assert (series.runs, series.skips, series.expected_usd) == (299, 421, None)


async def test_the_busiest_minute_is_found_and_paused_series_are_left_out(tmp_path, clock):
    store, days = tmp_path / "s.db", []
    async with open_scheduler(store, clock=clock, daily_budget=Budget()) as scheduler:
        await scheduler.add_many([Schedule(Cron("30 9 2 * *"), "x")] * 300 + [Schedule(Every("20s"), "x")])
        await scheduler.pause(await scheduler.add(Schedule(Every("1s"), "x")))
    result = await simulate(store, days=2, now=clock.now(), progress=days.append)
    assert (f"{result.busiest_minute:%d %H:%M}", result.busiest_minute_runs) == ("02 09:30", 303)
    assert (len(result.series), result.series[-1].busiest_minute_runs, result.worst_usd) == (301, 3, None)
    assert sorted(set(days)) == [1, 2]


async def test_a_run_in_progress_does_not_hold_its_series_or_the_budget(store, clock):
    async def slow(wake):
        await wake.spend(usd=0.25)
        await clock.sleep("20m")

    async with open_scheduler(store, slow, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x", session="ops", run_budget=Budget(usd=12)))
        await clock.advance("125m")
        result = await simulate(store, days=0.5, now=clock.now())
    assert (result.runs, result.skips, result.expected_usd) == (12, 0, 3)


async def test_too_much_work_is_refused_with_the_days_that_would_fit(tmp_path, clock):
    await fill(tmp_path / "s.db", clock, *[Schedule(Every("1s"), "x")] * 10)
    with pytest.raises(InvalidInput, match="fewer days: 5 would fit"):
        await simulate(tmp_path / "s.db", now=clock.now())


async def test_a_long_simulation_can_be_cancelled(tmp_path, clock):
    await fill(tmp_path / "s.db", clock, Schedule(Every("5m"), "x"))
    days = []

    def stop(done):
        days.append(done)
        scope.cancel()

    with anyio.CancelScope() as scope:
        await simulate(tmp_path / "s.db", days=3000, now=clock.now(), progress=stop)
    assert days == [1]


@pytest.mark.parametrize("days", [0, -1, float("nan"), 10**6, "30"])
async def test_days_must_be_a_sensible_number(days):
    with pytest.raises(InvalidInput, match="days"):
        await simulate(":memory:", days=days)


async def test_ceilings_on_tokens_and_steps_count_too(tmp_path, clock):
    async def three_steps(wake):
        for _ in range(3):
            await wake.spend(usd=0, tokens=100)

    limits = {"tokens": Budget(tokens=1500), "steps": Budget(steps=9)}
    schedules = [Schedule(Every("1h"), "x", name=name, total_budget=limit) for name, limit in limits.items()]
    await fill(tmp_path / "s.db", clock, *schedules, agent=three_steps, run_for="1h")
    assert [
        series.runs for series in (await simulate(tmp_path / "s.db", days=1, now=clock.now())).series
    ] == [4, 2]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_it_reads_postgresql_too(postgres_url, clock, anyio_backend):
    await fill(postgres_url, clock, Schedule(Every("1h"), "x", owner="u"), agent=priced, run_for="1h")
    result = await simulate(postgres_url, days=1, now=clock.now())
    assert (result.runs, result.expected_usd) == (24, 6)


async def test_it_knows_monthly_ceilings_and_free_lanes(tmp_path, clock):
    store, agents = tmp_path / "s.db", {"jobs": Lane(Recorder(clock), free=True)}
    async with open_scheduler(store, priced, agents=agents, clock=clock) as scheduler:
        await scheduler.budgets.set("owner:*", monthly=Budget(usd=2))
        paid = await scheduler.add(Schedule(Every("1d"), "x", name="paid", owner="user-1"))
        job = await scheduler.add(Schedule(Every("4m"), name="job", agent="jobs"))
        await clock.advance("1d")
        assert "$2.00 a day (owner user-1's monthly ceiling)" in (await forecast_in(scheduler, paid)).line()
        assert "spends nothing" in (await forecast_in(scheduler, job)).line()
    found = by_name(await simulate(store, days=35, now=clock.now()))
    assert (found["paid"].runs, found["paid"].worst_usd) == (7 + 6, 1.75 + 2)
    assert (found["job"].runs, found["job"].worst_usd) == (35 * 360, 0)


async def test_it_foretells_calendars_signals_chains_and_backfills(store, clock):
    daily = Calendar("FREQ=DAILY;BYHOUR=9,15", "Europe/Berlin")
    schedules = [
        Schedule(daily, "x", name="research", skip_dates=["2031-01-03"], overlap="queue"),
        Schedule(After("research"), "x", name="write"),
        Schedule(After("write", on="any"), "x", name="send", max_iterations=4),
        Schedule(After("send"), "x", name="file", mode="task"),
        Schedule(After("research", on="failed"), "x", name="mend"),
        Schedule(AnyOf(Cron("0 */8 * * *"), Cron("0 */12 * * *"), OnSignal("ci")), "x", name="union"),
        Schedule(OnSignal("ci", debounce="7h"), "x", name="quiet", overlap="replace"),
        Schedule(OnSignal("ci"), "x", name="capped", daily_budget=Budget(usd=0.5)),
        Schedule(OnSignal("ci"), "x", name="office", active_hours="09:00-12:00", until=at(days=2)),
        Schedule(Cron("0 * * * *"), "x", name="hourly", daily_budget=Budget(usd=8), max_iterations=30),
        Schedule(Cron("30 * * * *"), "x", name="over", until=at(hours=4)),
    ]
    async with open_scheduler(store, priced, clock=clock) as scheduler:
        await scheduler.add_many(schedules)
        await scheduler.for_owner("user-1").add(Schedule(OnSignal("ci"), "x", name="theirs"))
        await clock.advance("10h7m")
        await scheduler.hold()
        await scheduler.signal("ci")
        for name in ("research", "hourly", "over"):
            assert (await scheduler.backfill(name, at(days=-1), clock.now())).runs
        result = await simulate(store, days=3, now=clock.now(), usd_per_run=0.25, signals_per_day={"ci": 4})
        runs, skips, spent = counted(scheduler)
        await scheduler.release()
        for _ in range(12):
            await clock.advance("3h")
            await scheduler.signal("ci")
            await clock.advance("3h")
    assert {name: (s.runs, s.skips, s.expected_usd) for name, s in by_name(result).items()} == {
        name: (runs[name], skips[name], spent[name]) for name in ["theirs", *(s.name for s in schedules)]
    }
    assert runs["write"] == runs["research"] == 2 + 4 and runs["over"] == 24 and 0 < runs["quiet"] < 4
    assert all(series.worst_usd >= series.expected_usd for series in result.series)
    assert result.signals_left_out == ()


async def test_a_signal_of_no_given_rate_is_left_out_aloud_and_bounded_by_ceilings(tmp_path, clock):
    store, dollar = tmp_path / "s.db", Budget(usd=1)
    await fill(
        store,
        clock,
        Schedule(OnSignal("ci"), "x", name="triage", daily_budget=Budget(usd=3)),
        Schedule(After("triage"), "x", name="fix", run_budget=dollar, max_iterations=2),
        Schedule(Cron("0 9 * * *"), "x", name="daily", run_budget=dollar),
        Schedule(After("daily", on="failed"), "x", name="mend", run_budget=dollar),
    )
    result = await simulate(store, days=4.5, now=clock.now(), usd_per_run=0.5)
    assert {s.name: (s.runs, s.expected_usd, s.worst_usd, s.signals_left_out) for s in result.series} == {
        "triage": (0, None, 15, ("ci",)),
        "fix": (0, None, 2, ("ci",)),
        "daily": (5, 2.5, 5, ()),
        "mend": (0, 0, 5, ()),
    }
    assert (result.expected_usd, result.known_usd, result.signals_left_out) == (None, 2.5, ("ci",))
    never = await simulate(store, days=4.5, now=clock.now(), usd_per_run=0.5, signals_per_day={"ci": 0})
    assert (never.expected_usd, never.worst_usd) == (2.5, 10)


async def test_signals_reach_more_than_a_page_of_series_and_count_towards_the_limit(tmp_path, clock):
    store = tmp_path / "s.db"
    await fill(store, clock, *[Schedule(OnSignal("ci"), "x")] * 1100)
    assert (await simulate(store, days=1, now=clock.now(), signals_per_day={"ci": 2})).runs == 2200
    with pytest.raises(InvalidInput, match="fewer days: 4 would fit"):
        await simulate(store, now=clock.now(), signals_per_day={"ci": 1000})
