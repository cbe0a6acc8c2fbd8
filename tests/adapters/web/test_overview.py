from datetime import datetime

from wakeful import AnyOf, Cron, Every, OnSignal, Schedule


async def test_the_overview_shows_alerts_spend_nodes_and_what_is_next(api, scheduler, clock):
    await scheduler.add_many([Schedule(Every("6h"), "fail", name="often"), Schedule(Every("9d"), "x")])
    await clock.advance("25h")
    overview = (await api.get("/api/overview")).json()
    assert [(lane["name"], len(lane["times"])) for lane in overview["lanes"]] == [("often", 4)]
    assert overview["due_by_hour"] == [0] * 5 + [1] + [0] * 18
    assert [day["usd"] for day in overview["budget"]["days"].values()] == [0.75, 0.25]
    assert [alert["cause"] for alert in overview["alerts"]] == ["failing"]
    assert overview["recent"][0]["reason"] == "it was told to"
    assert (len(overview["status"]["nodes"]), overview["trouble"]) == (1, None)


async def test_frequent_series_are_drawn_in_hops_and_only_while_they_run(api, scheduler):
    await scheduler.add_many(
        [
            Schedule(Every("1s"), "always"),
            Schedule(Cron("* 9-10 * * *"), "mornings"),
            Schedule(Every("1m"), "briefly", max_iterations=90),
        ]
    )
    lanes = (await api.get("/api/overview")).json()["lanes"]
    hours = {lane["name"]: {datetime.fromisoformat(time).hour for time in lane["times"]} for lane in lanes}
    assert hours == {"always": set(range(24)), "mornings": {9, 10}, "briefly": {0, 1}}
    assert all(lane["dense"] and len(lane["times"]) <= 48 for lane in lanes)


async def test_a_signal_that_waits_is_drawn_beside_the_times_and_does_not_move_them(api, scheduler):
    await scheduler.add(Schedule(AnyOf(Every("10h"), OnSignal("ci", "1h")), "x"))
    await scheduler.signal("ci")
    [lane] = (await api.get("/api/overview")).json()["lanes"]
    assert [datetime.fromisoformat(time).hour for time in lane["times"]] == [1, 10, 20]
