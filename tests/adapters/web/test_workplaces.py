"""A client chooses among the agents on offer, and never gives a folder or a permission."""

import pytest

from tests.adapters.web.hosting import TOKEN, client_of, echo
from wakeful import Every, Schedule, open_scheduler
from wakeful.adapters.web import create_app

NEW = {"name": "nightly", "interval": "1h", "prompt": "new"}
ROUTINE = '[routines.nightly]\ninterval = "1h"\nprompt = "new"\n'


@pytest.mark.parametrize(("agents", "offered"), [(None, ["coder", "root"]), (["coder"], ["coder"])])
async def test_only_the_agents_on_offer_can_be_chosen(clock, agents, offered):
    async with (
        open_scheduler(":memory:", agents={"coder": echo, "root": echo}, clock=clock) as scheduler,
        client_of(create_app(scheduler, auth=TOKEN, agents=agents)) as api,
    ):
        fields = {field["name"]: field for field in (await api.get("/api/form")).json()["fields"]}
        assert fields["agent"]["choices"] == offered
        made = await api.post("/api/schedules", json=NEW | {"agent": "coder", "model": "small"})
        assert (made.json()["schedule"]["agent"], made.json()["schedule"]["model"]) == ("coder", "small")
        for agent in ("root", "other"):
            answers = [
                await api.post("/api/schedules", json=NEW | {"agent": agent}),
                await api.patch("/api/schedules/nightly", json={"agent": agent}),
                await api.put("/api/schedules/nightly", json=NEW | {"agent": agent}),
                await api.post("/api/apply", json={"text": f'{ROUTINE}agent = "{agent}"'}),
            ]
            assert [answer.is_success for answer in answers] == [agent in offered] * 4


async def test_the_hosts_workplace_is_shown_kept_and_never_accepted(api, scheduler, tmp_path):
    hosts = {"agent": "coder", "cwd": str(tmp_path), "allow": ["edit"], "worktree": True}
    await scheduler.add(Schedule(Every("2h"), "old", name="nightly", retries=2, **hosts))
    for change in ({"cwd": "/"}, {"allow": ["all"]}, {"worktree": False}, {"allow": None}):
        assert (await api.patch("/api/schedules/nightly", json=change)).json()["field"] in change
    assert (await api.post("/api/schedules", json=NEW | {"name": "b", "cwd": "/"})).json()["field"] == "cwd"
    for method, path, body in (
        ("PATCH", "schedules/nightly", NEW | {"retries": None}),
        ("PUT", "schedules/nightly", NEW | {"agent": "coder"}),
        ("POST", "schedules", NEW | {"agent": "coder"}),
        ("POST", "apply", {"text": f'{ROUTINE}agent = "coder"'}),
    ):
        await scheduler.update("nightly", prompt="old", retries=2)
        assert (await api.request(method, f"/api/{path}", json=body)).is_success
        stored = (await api.get("/api/schedules/nightly")).json()["schedule"]
        assert stored == NEW | hosts | {"tz": "UTC", "target": "spawn"}
