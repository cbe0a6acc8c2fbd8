import pytest

from tests.adapters.web.hosting import TOKEN, client_of
from wakeful import Every, Schedule, open_scheduler
from wakeful.adapters.display.views import view
from wakeful.adapters.web import create_app

HOURLY = {"name": "hourly", "interval": "1h", "prompt": "look", "session": "ops"}


async def test_a_created_series_fires_and_is_shown_through_the_shared_view(api, scheduler, clock):
    created = await api.post("/api/schedules", json=HOURLY)
    assert created.status_code == 201
    await clock.advance("2h")
    assert (await api.get("/api/schedules/hourly")).json() == view(await scheduler.get(created.json()["id"]))
    runs = (await api.get("/api/schedules/hourly/runs")).json()["items"]
    assert [(run["outcome"], run["reply"], run["usd"]) for run in runs] == [("ok", "look", 0.25)] * 2


async def test_a_series_is_paused_resumed_cancelled_and_destroyed_by_a_name_with_slashes(api, scheduler):
    await api.post("/api/schedules", json=HOURLY | {"name": "team/é 1?"})
    path = "/api/schedules/team%2F%C3%A9%201%3F"
    for verb, status in (("pause", "paused"), ("resume", "active"), ("cancel", "archived")):
        assert (await api.post(f"{path}/{verb}")).json()["status"] == status
    assert (await api.post(f"{path}/resume")).status_code == 409
    assert (await api.delete(path)).status_code == 204
    assert (await api.get(path)).status_code == 404
    assert await scheduler.list() == []


async def test_patch_changes_only_what_it_names_and_put_replaces_everything(api):
    await api.post("/api/schedules", json=HOURLY | {"retries": 2, "priority": "high"})
    patched = await api.patch("/api/schedules/hourly", json={"cron": "0 9 * * *", "retries": None})
    kept = {"name": "hourly", "prompt": "look", "session": "ops", "target": "resume", "priority": "high"}
    assert patched.json()["schedule"] == {"cron": "0 9 * * *", "tz": "UTC", **kept}
    put = await api.put("/api/schedules/hourly", json={"interval": 60, "prompt": "new"})
    assert put.json()["schedule"] == {"interval": "1m", "tz": "UTC", "prompt": "new", "target": "spawn"}


async def test_a_taken_name_is_updated_unless_the_caller_asks_for_a_refusal(api):
    first = (await api.post("/api/schedules", json=HOURLY)).json()
    refused = await api.post("/api/schedules?if_exists=refuse", json=HOURLY | {"prompt": "other"})
    assert (refused.status_code, refused.json()["field"]) == (409, "name")
    assert (await api.post("/api/schedules?if_exists=refuse", json=HOURLY | {"owner": "kim"})).is_success
    assert (await api.post("/api/schedules", json=HOURLY | {"prompt": "other"})).json()["id"] == first["id"]


async def test_running_now_carries_context(api, clock):
    await api.post("/api/schedules", json=HOURLY)
    asked = await api.post("/api/schedules/hourly/run", json={"context": "build 7 failed"})
    await clock.advance()
    [run] = (await api.get("/api/runs")).json()["items"]
    assert (asked.status_code, run["key"], run["reply"]) == (202, asked.json()["key"], "build 7 failed")


async def test_cursors_reach_every_series_and_run_once_even_if_the_last_one_seen_is_destroyed(
    api, scheduler, clock
):
    added = await scheduler.add_many(Schedule(Every("1h"), "x", name=f"s{n}") for n in range(6))
    await clock.advance("1h")
    first = (await api.get("/api/runs?limit=4")).json()
    second = (await api.get("/api/runs", params={"after": first["next"]})).json()
    assert sorted(run["name"] for run in first["items"] + second["items"]) == [f"s{n}" for n in range(6)]
    first = (await api.get("/api/schedules?limit=3")).json()
    await scheduler.destroy("s2")
    second = (await api.get("/api/schedules", params={"limit": 3, "after": first["next"]})).json()
    assert [series["id"] for series in first["items"] + second["items"]] == [series.id for series in added]
    assert second["next"] is None


async def test_the_server_searches_and_filters(api, scheduler):
    await scheduler.add_many(
        Schedule(Every("1h"), f"{name} 100%", name=name) for name in ("ant", "bee", "cat")
    )
    await scheduler.pause("bee")
    await scheduler.cancel("cat")
    for query, names in {
        "search=BEE": ["bee"],
        "search=t%25": [],
        "status=active": ["ant"],
        "status=paused&status=archived": ["bee", "cat"],
        "status=paused,archived&search=cat": ["cat"],
        "status=&search=": ["ant", "bee", "cat"],
    }.items():
        assert [item["name"] for item in (await api.get(f"/api/schedules?{query}")).json()["items"]] == names


async def test_no_request_can_give_a_command(api, scheduler):
    await api.post("/api/schedules", json=HOURLY | {"monitor": "disk"})
    command = HOURLY | {"monitor": ["true"]}
    routines = '[routines.a]\ninterval = "1h"\nprompt = "x"\nmonitor = ["true"]'
    for method, path, body in (
        ("POST", "/api/schedules", command),
        ("POST", "/api/schedules", HOURLY | {"monitor": "true"}),
        ("PATCH", "/api/schedules/hourly", command),
        ("PUT", "/api/schedules/hourly", command),
        ("POST", "/api/apply", {"text": routines}),
    ):
        response = await api.request(method, path, json=body)
        assert response.status_code == 422
        assert response.json()["field"].endswith("monitor")
    assert [series.schedule.monitor for series in await scheduler.list()] == ["disk"]


async def test_editing_a_series_keeps_the_command_that_the_host_gave_it(api, scheduler):
    await scheduler.add(Schedule(Every("1h"), "x", name="host", monitor=["true"], shape="scout"))
    assert (await api.patch("/api/schedules/host", json={"prompt": "y"})).json()["schedule"]["monitor"] == [
        "true"
    ]
    assert (await api.patch("/api/schedules/host", json={"shape": "ship"})).status_code == 422


async def test_a_routines_file_is_applied_whole_or_not_at_all(api, scheduler):
    good = '\ufeff[routines.a]\r\ncron = "0 9 * * *"\r\nprompt = "x"\r\n'
    assert (
        await api.post("/api/apply", json={"text": good + '[routines.b]\nprompt = "x"'})
    ).status_code == 422
    assert await scheduler.list() == []
    applied = await api.post("/api/apply", json={"text": good, "tz": "Asia/Tokyo"})
    series = await scheduler.get("a")
    assert (applied.json(), series.schedule.trigger.tz) == ({"series": {series.id: "a"}}, "Asia/Tokyo")


async def test_a_mission_is_paused_resumed_and_cancelled_as_one(api, scheduler):
    await scheduler.add_many(Schedule(Every("1h"), "x", mission=name) for name in ("moon", "moon", "mars"))
    for verb, status in (("pause", "paused"), ("resume", "active"), ("cancel", "archived")):
        assert (await api.post(f"/api/missions/moon/{verb}")).json() == {"count": 2}
        assert [series.status for series in await scheduler.list()] == [status, status, "active"]


async def test_a_preview_gives_times_and_cost_in_the_apps_zone_and_saves_nothing(scheduler):
    fields = {"cron": "0 9 * * *", "prompt": "x", "run_budget": 0.5}
    async with client_of(create_app(scheduler, auth=TOKEN, tz="Europe/Berlin")) as api:
        preview = (await api.post("/api/preview?count=2", json=fields)).json()
        past = (await api.post("/api/preview?count=1&after=2030-07-01", json=fields)).json()
    assert preview["next_times"] == ["2031-01-01T08:00:00+00:00", "2031-01-02T08:00:00+00:00"]
    assert preview["forecast"]["worst_usd_per_day"] == 0.5
    assert past["next_times"] == ["2030-07-01T07:00:00+00:00"]
    assert await scheduler.list() == []


@pytest.mark.parametrize(
    "edit",
    [
        {"prompt": "y"},
        {"interval": "2h"},
        {"max_iterations": 3},
        {"skip_dates": ["2031-01-01"]},
        {"active_hours": "9am-5pm"},
        {"calendar": "FREQ=DAILY;INTERVAL=2;BYHOUR=9", "start": "tomorrow"},
    ],
)
async def test_the_preview_of_an_edit_is_what_saving_it_gives(api, clock, edit):
    await api.post("/api/schedules", json=HOURLY)
    await clock.advance("90m")
    preview = (await api.post("/api/preview?series=hourly", json=edit)).json()
    await api.patch("/api/schedules/hourly", json=edit)
    assert preview["forecast"]["expected_usd_per_day"] > 0
    assert preview == (await api.get("/api/schedules/hourly/forecast")).json()


async def test_adding_a_signal_moves_no_time_in_the_preview_or_when_saved(api, clock):
    await api.post("/api/schedules", json=HOURLY)
    await clock.advance("90m")
    before = (await api.get("/api/schedules/hourly/forecast")).json()["next_times"]
    edit = {"any_of": [{"interval": "1h"}, {"on_signal": "ci"}]}
    assert (await api.post("/api/preview?series=hourly", json=edit)).json()["next_times"] == before
    await api.patch("/api/schedules/hourly", json=edit)
    assert (await api.get("/api/schedules/hourly/forecast")).json()["next_times"] == before


async def test_a_preview_refuses_a_cron_that_saving_would(api):
    refused = await api.post("/api/preview", json={"cron": "*/90 * * * *", "prompt": "x"})
    assert (refused.status_code, refused.json()["field"]) == (422, "cron")


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        *(("GET", f"schedules/vacuum{part}", None) for part in ("", "/runs", "/forecast")),
        *(("POST", f"schedules/vacuum/{verb}", None) for verb in ("pause", "resume", "run", "cancel")),
        ("PATCH", "schedules/vacuum", {"prompt": "new"}),
        ("PUT", "schedules/vacuum", HOURLY),
        ("DELETE", "schedules/vacuum", None),
        ("POST", "preview?series=vacuum", {}),
        ("HEAD", "events?series=vacuum", None),
        ("GET", "budgets/series:vacuum", None),
        ("PATCH", "budgets/series:vacuum", {"daily": 1}),
    ],
)
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_an_agents_series_is_named_with_its_owner(api, scheduler, method, path, body, anyio_backend):
    theirs = [Schedule(Every("1h"), "x", name="vacuum", owner=owner) for owner in ("bob", "eve")]
    before = await scheduler.add_many(theirs, by_agent=True)
    assert (await api.request(method, f"/api/{path}", json=body)).status_code == 404
    assert await scheduler.list() == before
    answer = await api.request(method, f"/api/{path}{'&' if '?' in path else '?'}owner=bob", json=body)
    assert answer.is_success, answer.text
    assert await scheduler.list(owner="eve") == before[1:]


async def test_a_request_is_the_operators_even_if_a_run_started_the_server(clock):
    async def agent(wake):
        async with client_of(create_app(wake.scheduler, auth=TOKEN)) as api:
            for fields in (HOURLY, HOURLY | {"owner": "two"}):
                await api.post("/api/schedules", json=fields)

    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x", owner="one"))
        await clock.advance("1h")
        made = [(series.schedule.owner, series.lineage) for series in await scheduler.list()]
    assert made[1:] == [(None, None), ("two", None)]


async def test_series_and_runs_are_sorted_and_filtered_page_by_page(api, scheduler, clock):
    async def titles(path, field):
        found, after = [], ""
        while after is not None:
            page = (await api.get(f"{path}&limit=1&after={after}")).json()
            found, after = found + [item[field] for item in page["items"]], page["next"]
        return found

    await scheduler.add_many(
        Schedule(Every(f"{hours}h"), "go", name=name) for name, hours in (("b", 1), ("A", 2))
    )
    await clock.advance("2h")
    assert await titles("/api/schedules?order=name", "name") == ["A", "b"]
    assert await titles("/api/schedules?order=next", "name") == ["b", "A"]
    assert await titles("/api/schedules?health=failing", "name") == []
    assert await titles("/api/runs?order=cost&lane=default&end=2031-01-01", "title") == ["A", "b", "b"]
    assert await titles("/api/schedules/b/runs?start=30m ago", "title") == ["b"]
    assert await titles("/api/runs?outcome=failed,crashed", "title") == []
    for query, field in (
        ("start=never", "start"),
        ("start=1h ago&end=2h ago", "end"),
        ("order=name", "order"),
    ):
        refused = await api.get(f"/api/runs?{query}")
        assert refused.is_client_error and f"{field}: " in refused.text
