from datetime import UTC, datetime, timedelta

import pytest

from wakeful import (
    After,
    AnyOf,
    Budget,
    Calendar,
    Cron,
    Every,
    InvalidInput,
    Once,
    OnSignal,
    Schedule,
    open_scheduler,
)
from wakeful.adapters.display.views import next_times
from wakeful.adapters.forecast import OVERSHOOT, forecast, forecast_in

NOW = datetime(2031, 1, 1, tzinfo=UTC)


async def forty_cents(wake):
    await wake.spend(usd=0.40)


@pytest.mark.parametrize(
    ("trigger", "hours"),
    [
        (Every("15m"), None),
        (Every("7h"), None),
        (Every("3d"), None),
        (Every("50m"), "09:00-17:00"),
        (Every("2h"), "22:00-05:00"),
        (Cron("0 9 * * 1-5"), None),
        (Cron("*/20 * * * *"), "22:00-06:00"),
        (Cron("0 9,21 1,15 * *"), None),
        (Cron("0 * * 1 *"), None),
        (Calendar("FREQ=WEEKLY;INTERVAL=2;BYDAY=MO,TH;BYHOUR=9", "Europe/Berlin", NOW), None),
        (Calendar("FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1"), None),
        (AnyOf(Cron("0 9 * * 1-5"), Cron("0 11 * * 6")), None),
    ],
)
def test_runs_a_day_agree_with_a_year_of_real_due_times(trigger, hours):
    schedule = Schedule(trigger, "x", active_hours=hours)
    rate = forecast(schedule, NOW).runs_per_day
    coming = next_times(schedule, NOW, int(rate * 400) + 10)
    assert rate == pytest.approx(sum(moment < NOW + timedelta(365) for moment in coming) / 365, rel=0.02)


@pytest.mark.parametrize(
    ("options", "worst", "bound"),
    [
        ({}, 20, "the store's daily ceiling"),
        ({"run_budget": Budget(usd=0.25)}, 6, "$0.25 a run"),
        ({"run_budget": Budget(usd=0.25), "daily_budget": Budget(usd=2)}, 2, "its daily ceiling"),
        ({"run_budget": Budget(usd=0.25), "daily_budget": Budget(runs=4)}, 1, "$0.25 a run"),
        ({"run_budget": Budget(usd=0.25), "max_iterations": 2}, 0.5, "$0.25 a run"),
        ({"run_budget": Budget(usd=0.25), "until": NOW + timedelta(hours=3)}, 0.75, "$0.25 a run"),
        ({"total_budget": Budget(usd=3)}, 3, "what is left of its lifetime ceiling"),
    ],
)
def test_the_worst_case_is_the_tightest_ceiling(options, worst, bound):
    found = forecast(Schedule(Every("1h"), "x", **options), NOW)
    assert (found.worst_usd_per_day, found.bound) == (worst, bound)


def test_the_worst_case_of_a_weekly_cron_is_its_busy_day():
    line = forecast(Schedule(Cron("0 9 * * 1"), "x", run_budget=Budget(usd=2)), NOW).line()
    assert line.startswith("One run every 7 days.") and "ceilings come to $2.00 a day" in line


def test_unknown_cost_and_a_missing_ceiling_are_said_and_never_zero():
    found = forecast(Schedule(Once(NOW), "x"), NOW, store_daily=Budget())
    assert (found.expected_usd_per_day, found.worst_usd_per_day) == (None, None)
    assert (
        found.line() == "One run. Expected cost unknown until a run is metered; no dollar ceiling bounds it."
    )


def test_a_task_spends_nothing():
    assert forecast(Schedule(Every("1h"), "x", mode="task"), NOW).line() == (
        "24 runs a day. It calls no agent, so it spends nothing."
    )


async def test_the_expected_cost_is_the_last_metered_one_up_to_the_ceiling(clock):
    async with open_scheduler(":memory:", forty_cents, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x", name="n", mission="m"))
        await clock.advance("1h")
        series = await scheduler.get("n")
        assert (await forecast_in(scheduler, series)).line() == (
            "24 runs a day. Expected $9.60 a day; ceilings come to $20.00 a day (the store's daily ceiling). "
            + OVERSHOOT
        )
        await scheduler.budgets.set("mission:m", total=Budget(usd=3))
        found = await forecast_in(scheduler, series)
        assert (found.expected_usd_per_day, found.worst_usd_per_day) == (2.6, 2.6)
        assert (await forecast_in(scheduler, await scheduler.pause(series))).line() == "No runs are due."


async def test_an_owners_default_ceiling_binds_only_what_agents_made(clock):
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        schedule = Schedule(Every("1h"), "x", owner="u")
        both = [await scheduler.add(schedule, by_agent=True), await scheduler.add(schedule)]
        assert [(await forecast_in(scheduler, series)).worst_usd_per_day for series in both] == [5, 20]
        await scheduler.budgets.set("owner:u", daily=Budget(usd=8))
        assert [(await forecast_in(scheduler, series)).worst_usd_per_day for series in both] == [8, 8]


def test_skipped_dates_and_a_calendar_that_ends_lower_the_rate():
    weekly = Schedule(Cron("0 9 * * 1"), "x", skip_dates=["2031-01-01..2031-06-30"])
    assert forecast(weekly, NOW).runs_per_day == pytest.approx(26 / 365, rel=0.01)
    assert forecast(Schedule(Calendar("FREQ=HOURLY;COUNT=3", start=NOW), "x"), NOW).runs_per_day == 3


def test_a_series_that_waits_on_a_signal_is_not_forecast_as_free():
    schedule = Schedule(OnSignal("ci"), "x", run_budget=Budget(usd=1))
    unknown, known = forecast(schedule, NOW), forecast(schedule, NOW, signals_per_day={"ci": 4})
    assert unknown.line().startswith('An unknown number of runs on the signal "ci". Expected cost unknown')
    assert (unknown.expected_usd_per_day, unknown.worst_usd_per_day) == (None, 20)
    assert (known.runs_per_day, known.worst_usd_per_day, known.left_out) == (4, 4, ())
    once = forecast(Schedule(OnSignal("ci"), "x", run_budget=Budget(usd=1), max_iterations=1), NOW)
    assert once.line().startswith('One run at most, on the signal "ci".') and once.worst_usd_per_day == 1
    both = forecast(Schedule(AnyOf(Every("1h"), OnSignal("ci")), "x"), NOW)
    assert both.line().startswith('24 runs a day, and an unknown number of runs on the signal "ci".')


@pytest.mark.parametrize("rates", [{"ci": -1}, {"ci": "4"}, {"ci": float("nan")}, {"two words": 1}])
def test_a_signals_rate_must_be_a_sensible_number(rates):
    with pytest.raises(InvalidInput, match="signals_per_day"):
        forecast(Schedule(OnSignal("ci"), "x"), NOW, signals_per_day=rates)


async def test_a_followers_runs_and_cost_follow_from_its_leaders(clock):
    async with open_scheduler(":memory:", forty_cents, clock=clock) as scheduler:
        await scheduler.add(Schedule(Cron("0 * * * *"), "x", name="a", daily_budget=Budget(runs=6)))
        for name, trigger in {"b": After("a"), "c": After("b"), "mend": After("c", on="failed")}.items():
            await scheduler.add(Schedule(trigger, "x", name=name, run_budget=Budget(usd=0.5)))
        await clock.advance("1h")
        last, mend = [await forecast_in(scheduler, await scheduler.get(name)) for name in ("c", "mend")]
        await scheduler.hold()
        await scheduler.backfill("a", NOW - timedelta(hours=2), NOW)
        first = await forecast_in(scheduler, await scheduler.get("a"))
    assert (last.runs_per_day, last.expected_usd_per_day, last.worst_usd_per_day) == (6, 2.4, 3)
    assert (mend.left_out, mend.worst_usd_per_day) == (('failures of "c"',), 3)
    assert first.line().startswith(
        "24 runs a day, of which ceilings allow 6, and 3 left in a backfill. Expected"
    )
