from prometheus_client.parser import text_string_to_metric_families

from tests.adapters.web.hosting import TOKEN, client_of, echo
from wakeful import RetryLater, open_scheduler
from wakeful.adapters.web import create_app


async def gauges(api):
    families = text_string_to_metric_families((await api.get("/metrics")).text)
    return {each.name: each.samples[0].value for each in families if each.samples}


async def test_a_failing_receiver_shows_everywhere_and_leaves_the_scheduler_healthy(clock):
    sent, down = [], True

    async def ops(entry):
        if down:
            raise RetryLater(0, "the token was revoked")
        sent.append(entry.text)

    async with (
        open_scheduler(":memory:", echo, notify={"ops": ops}, clock=clock) as scheduler,
        client_of(create_app(scheduler, auth=TOKEN)) as api,
    ):
        fields = {"at": "in 1m", "prompt": "hello", "owner": "ann", "report": ["ops"]}
        assert (await api.post("/api/schedules", json=fields)).json()["schedule"]["report"] == ["ops"]
        await clock.advance("6m")
        health = await api.get("/healthz")
        assert (health.status_code, health.json()) == (200, {"ok": True, "failing_receivers": 1})
        [receiver] = (await api.get("/api/overview")).json()["status"]["receivers"]
        assert (receiver["name"], receiver["error"]) == ("ops", "the token was revoked")
        [entry] = (await api.get("/api/inbox")).json()["items"]
        assert (entry["owner"], entry["receivers"]) == ("ann", ["ops"])
        metrics = await gauges(api)
        names = ("up", "receiver_up", "receiver_waiting", "receiver_failing_seconds")
        assert [metrics[f"wakeful_{name}"] for name in names] == [1, 0, 1, 300]

        down = False
        await clock.advance("10m")
        assert "hello" in sent and (await api.get("/healthz")).json() == {"ok": True}
        assert (await gauges(api))["wakeful_receiver_up"] == 1


async def test_a_file_that_is_sent_cannot_declare_a_receiver(api):
    refused = await api.post("/api/apply", json={"text": '[receivers.x]\nexec = "true"'})
    assert refused.json()["field"] == "receivers"
