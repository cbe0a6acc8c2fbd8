from datetime import UTC, datetime, timedelta

import pytest

from wakeful import Budget, Cron, Every, Once, Schedule, open_scheduler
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
