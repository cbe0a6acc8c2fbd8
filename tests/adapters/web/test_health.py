import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.adapters.web.hosting import TOKEN, client_of, echo
from wakeful import Every, Lane, RetryLater, Schedule, StoreUnavailable, open_scheduler
from wakeful.adapters.stores.sqlite import SqliteStore
from wakeful.adapters.web import create_app


class Unpluggable(SqliteStore):
    gone = False

    def transaction(self, now, *, write, reads=None):
        if self.gone:
            raise StoreUnavailable("The disk at /secret is gone.")
        return super().transaction(now, write=write, reads=reads)


async def scrape(api):
    families = text_string_to_metric_families((await api.get("/metrics")).text)
    return {
        (sample.name, *sample.labels.values()): sample.value for each in families for sample in each.samples
    }


async def test_healthz_fails_while_the_store_is_lost_and_tells_strangers_no_more(tmp_path, clock):
    store = Unpluggable(tmp_path / "s.db")
    async with (
        open_scheduler(store, echo, clock=clock) as scheduler,
        client_of(create_app(scheduler, auth=TOKEN)) as api,
    ):
        await scheduler.add(Schedule(Every("1m"), "x"))
        store.gone = True
        await clock.advance("1m")
        failing = await api.get("/healthz")
        assert (failing.status_code, failing.json()) == (503, {"ok": False})
        assert (await api.get("/api/schedules")).status_code == 503
        metrics = await scrape(api)
        assert metrics["wakeful_up",] == 0
        assert ("wakeful_spent_today_usd",) not in metrics
        store.gone = False
        await clock.advance("1m")
        assert (await api.get("/healthz")).status_code == 200


async def test_healthz_fails_when_the_ticker_stops_starting_what_is_due(api, scheduler, clock):
    await scheduler.add(Schedule(Every("1m"), "x"))
    await clock.advance()
    clock.jump("10m")  # the timer does not get to look until the clock advances
    assert (await api.get("/healthz")).status_code == 503
    assert "nothing has started" in (await api.get("/api/status")).json()["headline"]
    await clock.advance("1s")
    assert (await api.get("/healthz")).status_code == 200


async def test_healthz_fails_when_work_is_overdue_and_no_process_fires(clock):
    async with (
        open_scheduler(":memory:", clock=clock) as manager,
        client_of(create_app(manager, auth=TOKEN)) as api,
    ):
        await manager.add(Schedule(Every("1m"), "x"))
        assert (await api.get("/healthz")).status_code == 200
        await clock.advance("10m")
        assert (await api.get("/healthz")).status_code == 503


async def test_a_scheduler_whose_slots_are_full_is_behind_but_healthy(clock):
    async def slow(wake):
        await clock.sleep("20m")

    async with (
        open_scheduler(":memory:", slow, clock=clock, max_concurrent_runs=1) as scheduler,
        client_of(create_app(scheduler, auth=TOKEN)) as api,
    ):
        await scheduler.add_many([Schedule(Every("1h"), "x")] * 2)
        await clock.advance("70m")
        assert (await api.get("/api/status")).json()["behind"] == 600
        assert len((await api.get("/api/runs/running")).json()) == 1
        assert (await api.get("/healthz")).status_code == 200


async def test_metrics_count_runs_and_spend_and_do_not_grow_with_the_series(api, scheduler, clock):
    before = await scrape(api)
    await scheduler.add_many(Schedule(Every("1h"), text, name=text) for text in ("one", "two", "fail"))
    await clock.advance("2h")
    after = await scrape(api)
    assert after.keys() == before.keys()
    assert (after["wakeful_runs_total", "ok"], after["wakeful_runs_total", "failed"]) == (4, 2)
    assert after["wakeful_run_lateness_seconds_count",] == after["wakeful_run_duration_seconds_count",] == 6
    assert (after["wakeful_series", "active"], after["wakeful_spent_today_usd",]) == (3, 1.5)
    assert after["wakeful_up",] == 1
    assert (after["wakeful_failing_series",], after["wakeful_trouble", "failing"]) == (1, 1)
    assert (before["wakeful_health", "ok"], after["wakeful_health", "bad"]) == (1, 1)


async def test_what_waits_is_counted_by_its_cause(api, scheduler, clock):
    async with scheduler.turn("ops"):
        await scheduler.add(Schedule(Every("1m"), "x", session="ops"))
        await clock.advance("90s")
        assert (await api.get("/api/status")).json()["waiting"] == {"session": 1}
        metrics = await scrape(api)
    assert (metrics["wakeful_waiting", "session"], metrics["wakeful_waiting", "ceiling"]) == (1, 0)


@pytest.mark.parametrize(
    ("body", "health"),
    [({}, {"on_hold": True, "stopped_lanes": 1}), ({"lane": "default"}, {"stopped_lanes": 1})],
)
async def test_a_hold_starts_nothing_and_shows_without_failing_healthz(api, scheduler, clock, body, health):
    await scheduler.add(Schedule(Every("1m"), "x"))
    assert (await api.post("/api/hold", json=body)).json()["lanes"][0]["state"] == "held"
    await clock.advance("20m")
    answer, metrics = await api.get("/healthz"), await scrape(api)
    assert (answer.status_code, answer.json()) == (200, {"ok": True} | health)
    assert (metrics["wakeful_held",], metrics["wakeful_lane_state", "default", "held"]) == (not body, 1)
    assert await scheduler.runs() == []

    await api.post("/api/release", json=body)
    await clock.advance("1s")
    assert len(await scheduler.runs()) == 1 and (await api.get("/healthz")).json() == {"ok": True}


async def test_lanes_that_are_paused_full_or_paced_do_not_fail_healthz(clock):
    async def overloaded(wake):
        raise RetryLater("1m")

    async def slow(wake):
        await clock.sleep("25m")

    lanes = {"down": overloaded, "narrow": Lane(slow, limit=1), "paced": Lane(echo, rate="1/h")}
    async with (
        open_scheduler(":memory:", agents=lanes, clock=clock) as scheduler,
        client_of(create_app(scheduler, auth=TOKEN)) as api,
    ):
        await scheduler.add_many(
            Schedule(Every("1h"), "x", agent=lane, owner=f"user-{n}") for lane in lanes for n in range(20)
        )
        await clock.advance("1h")
        for _ in range(10):
            await clock.advance("2m")
            assert (await api.get("/healthz")).json() == {"ok": True, "stopped_lanes": 1}
        metrics = await scrape(api)
    assert (
        metrics["wakeful_lane_state", "down", "paused"]
        == metrics["wakeful_lane_state", "narrow", "full"]
        == 1
    )
    gauges = ("runs_in_progress", "limit", "due", "behind_seconds")
    assert [metrics[f"wakeful_lane_{name}", "narrow"] for name in gauges] == [1, 1, 19, 1200]
