"""A preview gives the times that saving gives, and those are the times at which the series then runs."""

import random
from datetime import datetime, timedelta

import pytest

from tests.adapters.web.hosting import TOKEN, client_of
from wakeful import Budget, Every, Schedule, open_scheduler
from wakeful.adapters.web import create_app

COUNT = 6
HORIZON = timedelta(days=3)


async def agent(wake):
    await wake.spend(usd=0.01)


def some_trigger(rng, now):
    return rng.choice(
        [
            {"interval": rng.choice(["5h", "7h", "1d"])},
            {"interval": "6h", "start": (now + timedelta(hours=rng.randint(-30, 30))).isoformat()},
            {"cron": rng.choice(["0 9 * * *", "30 */4 * * *", "0 2,14 * * 1-5"])},
            {"calendar": "FREQ=DAILY;BYHOUR=8,20;BYMINUTE=15"},
            {"at": (now + timedelta(hours=rng.randint(-2, 30))).isoformat()},
        ]
    )


def some_options(rng, now, most):
    options = {
        "active_hours": rng.choice(["09:00-17:00", "22:00-06:00", None]),
        "until": rng.choice([(now + timedelta(hours=rng.randint(-5, 60))).isoformat(), None]),
        "tz": rng.choice(["Europe/Berlin", "America/New_York", "Asia/Tokyo"]),
        "skip_dates": rng.choice([[(now + timedelta(days=rng.randint(0, 2))).date().isoformat()], None]),
        "max_iterations": rng.choice([1, 2, 5, None]),
        "stagger": rng.choice(["20m", "8h", None]),
        "daily_budget": rng.choice([{"runs": 1}, {"runs": 2}, None]),
        "prompt": "changed",
    }
    return dict(rng.sample(sorted(options.items()), rng.randint(1, most)))


def times_in(answer):
    return [datetime.fromisoformat(each) for each in answer.json()["next_times"]]


async def preview_and_save(api, fields, series=None):
    """Returns the series' id and its next times, or None if both were refused."""
    preview = await api.post(
        "/api/preview", json=fields, params={"count": COUNT} | ({"series": series} if series else {})
    )
    saved = await (
        api.patch(f"/api/schedules/{series}", json=fields)
        if series
        else api.post("/api/schedules", json=fields)
    )
    if saved.is_error:
        assert (preview.status_code, preview.json()) == (saved.status_code, saved.json())
        return None
    series = saved.json()["id"]
    assert preview.json()["health"]["state"] == saved.json()["health"]["state"]
    after = await api.get(f"/api/schedules/{series}/forecast", params={"count": COUNT})
    if not preview.json()["later_by"]:
        assert after.json() == preview.json()
    elif "daily_budget" not in fields:  # whose day a staggered run falls in depends on the id
        most = timedelta(seconds=preview.json()["later_by"])
        assert all(due <= at < due + most for due, at in zip(times_in(preview), times_in(after), strict=True))
    return series, times_in(after)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("seed", range(16))
async def test_what_is_previewed_is_saved_and_then_run(clock, seed):
    rng = random.Random(seed)
    async with (
        open_scheduler(":memory:", agent, clock=clock) as scheduler,
        client_of(create_app(scheduler, auth=TOKEN)) as api,
    ):
        saved = None
        await scheduler.hold()  # or else what is due at once could start between two answers
        while saved is None:
            fields = {"prompt": "x"} | some_trigger(rng, clock.now()) | some_options(rng, clock.now(), 2)
            saved = await preview_and_save(api, fields)
        series, promised = saved
        for _ in range(3):
            since, span = clock.now(), timedelta(minutes=rng.randint(1, HORIZON // timedelta(minutes=1)))
            known = {run.key for run in await scheduler.runs(series)}
            await scheduler.release()
            await clock.advance(span)
            await scheduler.hold()
            runs = [run for run in reversed(await scheduler.runs(series)) if run.key not in known]
            started = [run.started_at for run in runs if run.outcome != "skipped"]
            assert started[:COUNT] == [max(at, since) for at in promised if at <= clock.now()]

            if (await scheduler.get(series)).status != "completed":
                await (scheduler.pause if rng.random() < 0.2 else scheduler.resume)(series)
            edit = some_options(rng, clock.now(), 3)
            await preview_and_save(
                api, edit | (some_trigger(rng, clock.now()) if rng.random() < 0.3 else {}), series
            )
            promised = times_in(await api.get(f"/api/schedules/{series}/forecast", params={"count": COUNT}))


async def test_a_preview_changes_nothing_even_of_a_rename(api, scheduler, clock):
    await scheduler.add(Schedule(Every("1h"), "x", name="job", owner="user-1"))
    await clock.advance("25h")
    before, events = await scheduler.list(), []
    scheduler.observe(events.append)
    edit = {"name": "other", "interval": "2h", "run_budget": 1}
    assert len(times_in(await api.post("/api/preview?series=job", json=edit))) > 1
    assert len(times_in(await api.post("/api/preview", json=edit | {"prompt": "y"}))) > 1
    assert (await scheduler.list(), events) == (before, [])


async def test_a_series_that_is_stopped_for_good_has_no_times_anywhere(api, scheduler, clock):
    await scheduler.add(Schedule(Every("1h"), "x", name="job", total_budget=Budget(usd=0.5)))
    await clock.advance("2h")
    forecast, overview = [
        (await api.get(path)).json() for path in ("/api/schedules/job/forecast", "/api/overview")
    ]
    assert (forecast["next_times"], overview["timeline"], overview["next_run_at"]) == ([], [], None)
    assert forecast["summary"].startswith("There is no room for its next run under its own lifetime ceiling")
    assert times_in(await api.post("/api/preview?series=job", json={"total_budget": 5}))
