"""The API for triggers that listen, signals, webhooks and backfills."""

import pytest
from jsonschema import validate

from tests.adapters.web.senders import github
from wakeful import Cron, Every, OnSignal, Schedule, Webhook

TRIGGERS = [
    {"on_signal": "ci", "debounce": "30s"},
    {"after_series": "first", "after_on": "failed"},
    {"calendar": "FREQ=MONTHLY;BYDAY=-1FR;BYHOUR=9", "start": "2031-02-01T00:00:00+00:00"},
    {"cron": "0 9 * * *", "start": "2031-02-01T00:00:00+00:00", "skip_dates": ["2031-02-03"]},
    {"any_of": [{"cron": "0 9 * * *", "tz": "Asia/Tokyo"}, {"on_signal": "ci"}], "overlap": "queue"},
]


@pytest.mark.parametrize("fields", TRIGGERS, ids=lambda fields: next(iter(fields)))
async def test_each_trigger_is_previewed_created_and_kept_through_an_edit(api, scheduler, fields):
    await scheduler.add(Schedule(Every("1h"), "x", name="first"))
    document, body = (await api.get("/api/openapi.json")).json(), fields | {"prompt": "old", "name": "it"}
    validate(body, document | {"$ref": "#/components/schemas/ScheduleFields"})
    preview = (await api.post("/api/preview", json=body)).json()
    created = (await api.post("/api/schedules", json=body)).json()
    validate(created, document | {"$ref": "#/components/schemas/Confirmed"})
    assert created.keys() == document["components"]["schemas"]["Confirmed"]["properties"].keys()
    assert preview["description"] == created["description"]
    assert preview["next_times"][:1] == list(filter(None, [created["next_run_at"]]))
    assert "No runs are due" not in preview["summary"]
    assert (await api.post("/api/preview?series=it", json={"prompt": "new"})).json() == preview
    edited = (await api.patch("/api/schedules/it", json={"prompt": "new"})).json()
    assert edited["schedule"] == created["schedule"] | {"prompt": "new"}
    assert edited["schedule"].keys() >= fields.keys()
    assert (await api.get("/api/overview")).status_code == 200


async def test_a_signal_wakes_its_owners_series_once_and_the_run_says_so(api, scheduler, clock):
    mine, _ = await scheduler.add_many(
        [Schedule(OnSignal("repo/ci", "1m"), "x", owner=owner) for owner in ("user-1", "user-2")]
    )
    body = {"payload": [False, 0], "owner": "user-1", "id": "build-1"}
    answers = [await api.post("/api/signals/repo/ci", json=body) for _ in range(2)]
    assert [(each.status_code, each.json()["repeated"]) for each in answers] == [(202, False), (202, True)]
    assert (await api.get(f"/api/schedules/{mine.id}")).json()["signals_waiting"] == 1
    await clock.advance("2m")
    runs = (await api.get("/api/runs")).json()["items"]
    assert [(run["series_id"], run["source"]) for run in runs] == [(mine.id, "signal")]
    refused = await api.post("/api/signals/repo/ci", json={"payload": "x" * 70_000})
    assert (refused.status_code, refused.json()["field"]) == (422, "payload")


async def test_a_backfill_is_planned_started_and_stopped_in_the_series_zone(api, scheduler):
    await scheduler.add(Schedule(Cron("0 23 * * *", "America/New_York"), "x", name="daily"))
    await scheduler.hold()
    path, span = "/api/schedules/daily/backfill", {"start": "2030-12-20", "end": "2030-12-22"}
    plan = (await api.post(f"{path}/plan", json=span)).json()
    assert plan["due_times"] == [f"2030-12-{day}T04:00:00+00:00" for day in (21, 22, 23)]
    assert (await scheduler.get("daily")).backfill_left == 0
    assert (await api.post(path, json=span)).json() == plan
    assert (await api.post(path, json=span)).json()["due_times"] == []
    assert (await api.get("/api/schedules/daily")).json()["backfill_left"] == 3
    assert (await api.post(f"{path}/stop")).json() == {"count": 3}
    for field, value in (("start", "soonish"), ("end", 5), ("end", None), ("redo", "false")):
        refused = await api.post(path, json=span | {field: value})
        assert (refused.status_code, refused.json()["field"]) == (422, field)


async def test_a_webhook_is_made_used_rotated_and_deleted(api):
    made = Webhook(**(await api.post("/api/webhooks", json={"name": "ci", "owner": "user-1"})).json())
    assert (await api.post(**github(made, 1))).status_code == 202
    [listed] = (await api.get("/api/webhooks?owner=user-1")).json()["items"]
    assert (listed["id"], listed["secret"], listed["last_signal_at"]) == (made.id, None, made.created_at)
    rotated = Webhook(**(await api.post(f"/api/webhooks/{made.id}/rotate")).json())
    assert [(await api.post(**github(each, 2))).status_code for each in (made, rotated)] == [401, 202]
    assert [(await api.delete(f"/api/webhooks/{made.id}")).status_code for _ in range(2)] == [204, 404]


@pytest.mark.parametrize(
    "edit",
    [{"on_signal": "ci"}, {"after_series": "other"}, {"any_of": [{"interval": "1h"}, {"on_signal": "ci"}]}],
)
async def test_a_client_cannot_make_the_hosts_command_listen_to_it(api, scheduler, edit):
    await scheduler.add(Schedule(Every("1h"), "x", name="other"))
    series = await scheduler.add(Schedule(OnSignal("the-hosts"), "x", name="job", monitor=["true"]))
    refused = await api.patch("/api/schedules/job", json=edit)
    assert refused.status_code == 422 and "runs a command" in refused.json()["error"]
    assert (await scheduler.get("job")).schedule == series.schedule
    assert (await api.patch("/api/schedules/job", json={"debounce": "1m"})).status_code == 200


@pytest.mark.parametrize("field", ["monitor", "cwd", "agent", "owner"])
async def test_any_of_holds_nothing_but_triggers(api, field):
    body = {"prompt": "x", "any_of": [{"on_signal": "ci", field: "x"}]}
    refused = await api.post("/api/schedules", json=body)
    assert (refused.status_code, refused.json()["field"]) == (422, field)


async def test_a_bare_name_follows_no_series_that_an_agent_made(api, scheduler):
    await scheduler.add(Schedule(Every("1h"), "x", name="theirs", owner="user-1"), by_agent=True)
    for owner in (None, "user-2"):
        body = {"prompt": "x", "after_series": "theirs", "owner": owner}
        assert (await api.post("/api/schedules", json=body)).status_code in (404, 422)
    assert len(await scheduler.list()) == 1


async def test_an_edit_keeps_following_the_same_series_when_its_name_has_moved(api, scheduler, clock):
    first = await scheduler.add(Schedule(Every("1h"), "x", name="first"))
    second = (await api.post("/api/schedules", json={"prompt": "x", "after_series": "first"})).json()["id"]
    await scheduler.update(first, name="renamed")
    await scheduler.add(Schedule(Every("9d"), "x", name="first"))
    assert (await api.patch(f"/api/schedules/{second}", json={"prompt": "y"})).status_code == 200
    await clock.advance("61m")
    assert [run.source for run in await scheduler.runs(second)] == ["after"]
