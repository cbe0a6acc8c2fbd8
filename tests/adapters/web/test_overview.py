from datetime import datetime

from tests.adapters.web.hosting import TOKEN, client_of
from wakeful import AnyOf, Budget, Cron, Every, OnSignal, Schedule, open_scheduler
from wakeful.adapters.web import create_app


async def test_the_overview_shows_alerts_spend_nodes_and_what_is_next(api, scheduler, clock):
    await scheduler.add_many([Schedule(Every("6h"), "fail", name="often"), Schedule(Every("9d"), "x")])
    await clock.advance("25h")
    overview = (await api.get("/api/overview")).json()
    assert [(lane["name"], len(lane["times"])) for lane in overview["timeline"]] == [("often", 4)]
    assert overview["due_by_hour"] == [0] * 5 + [1] + [0] * 18
    assert [day["usd"] for day in overview["budget"]["days"].values()] == [0.75, 0.25]
    assert [alert["cause"] for alert in overview["alerts"]] == ["failing"]
    assert overview["recent"][0]["reason"] == "it was told to"
    assert (len(overview["status"]["nodes"]), overview["status"]["stalled"]) == (1, None)


async def test_frequent_series_are_drawn_in_hops_and_only_while_they_run(api, scheduler):
    await scheduler.add_many(
        [
            Schedule(Every("1s"), "always"),
            Schedule(Cron("* 9-10 * * *"), "mornings"),
            Schedule(Every("1m"), "briefly", max_iterations=90),
        ]
    )
    lanes = (await api.get("/api/overview")).json()["timeline"]
    hours = {lane["name"]: {datetime.fromisoformat(time).hour for time in lane["times"]} for lane in lanes}
    assert hours == {"always": set(range(24)), "mornings": {9, 10}, "briefly": {0, 1}}
    assert all(lane["dense"] and len(lane["times"]) <= 48 for lane in lanes)


async def test_a_signal_that_waits_is_drawn_beside_the_times_and_does_not_move_them(api, scheduler):
    await scheduler.add(Schedule(AnyOf(Every("10h"), OnSignal("ci", "1h")), "x"))
    await scheduler.signal("ci")
    [lane] = (await api.get("/api/overview")).json()["timeline"]
    assert [datetime.fromisoformat(time).hour for time in lane["times"]] == [1, 10, 20]


async def test_runs_in_progress_do_not_crowd_out_those_that_ended(clock):
    async def agent(wake):
        await clock.sleep(wake.text)

    async with (
        open_scheduler(":memory:", agent, clock=clock) as scheduler,
        client_of(create_app(scheduler, auth=TOKEN)) as api,
    ):
        await scheduler.add_many([Schedule(Every("50m"), "1s"), *[Schedule(Every("1h"), "20m")] * 11])
        await clock.advance("61m")
        overview = (await api.get("/api/overview")).json()
    assert ([run["title"] for run in overview["recent"]], len(overview["running"])) == (["1s"], 8)
    assert overview["more_running"] == 3


async def test_the_timeline_leaves_out_what_a_ceiling_will_skip_or_a_hold_keeps_back(api, scheduler, clock):
    await scheduler.add(Schedule(Every("4h"), "x", daily_budget=Budget(usd=0.5)))
    await clock.advance("9h")
    overview = (await api.get("/api/overview")).json()
    assert [datetime.fromisoformat(time).hour for time in overview["timeline"][0]["times"]] == [0, 4, 8]
    assert overview["next_run_at"] == "2031-01-02T00:00:00+00:00"
    await scheduler.hold()
    overview = (await api.get("/api/overview")).json()
    assert (overview["timeline"], overview["next_run_at"]) == ([], None)
