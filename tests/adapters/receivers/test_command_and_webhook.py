import json

import pytest

from tests.adapters.children import sh
from tests.adapters.endpoint import DROP, SECRET, answer, serving
from tests.adapters.receivers.services import entry as entry_with
from wakeful import AgentFailed, Every, RetryLater, Schedule, Undeliverable, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.receivers import CommandReceiver, Webhook

REPORT = 'Two PRs are stuck: "é" $(date)\nand another'


@pytest.fixture
def clock():
    return VirtualClock(patience=30)


def reporting(receiver, clock):
    async def agent(wake):
        return REPORT

    return open_scheduler(":memory:", agent, notify=receiver, clock=clock)


async def report(scheduler):
    await scheduler.add(Schedule(Every("1h"), "Check", name="prs", max_iterations=1))
    await scheduler.clock.advance("1h")


async def test_a_command_gets_the_entry_until_it_succeeds(clock, tmp_path, caplog):
    script = 'cat >> "$1/got"; test -e "$1/up" || { echo mail is down >&2; exit 1; }'
    async with reporting(CommandReceiver(sh(script, tmp_path)), clock) as scheduler:
        await report(scheduler)
        [entry] = await scheduler.inbox.list()
        assert "mail is down" in caplog.text
        (tmp_path / "up").touch()
        await clock.advance("10m")
        assert await scheduler.inbox.list() == []
    got = map(json.loads, (tmp_path / "got").read_text().splitlines())
    assert [(e["id"], e["kind"], e["name"], e["text"]) for e in got] == [
        (entry.id, "report", "prs", REPORT)
    ] * 2


@pytest.mark.parametrize("trouble", [answer(500), answer(302, location="/elsewhere"), DROP])
async def test_a_webhook_is_signed_and_sent_again_with_the_same_id(clock, trouble):
    with serving(trouble, answer(204)) as server:
        async with reporting(Webhook(server.url, secret=f" {SECRET}\n"), clock) as scheduler:
            await report(scheduler)
            [entry] = await scheduler.inbox.list()
            await clock.advance("10m")
            assert await scheduler.inbox.list() == []
    sent = [(r.path, r.headers["webhook-id"], r.verified()["text"]) for r in server.requests]
    assert sent == [("/hook", entry.id, REPORT)] * 2


async def test_a_webhook_honours_retry_after(clock):
    with serving(answer(429, retry_after=600), answer()) as server:
        async with reporting(Webhook(server.url, secret=SECRET), clock) as scheduler:
            await report(scheduler)
            await clock.advance("9m")
            assert len(server.requests) == 1
            await clock.advance("2m")
            assert len(server.requests) == 2


async def test_a_failing_webhook_is_logged_without_its_url(clock, caplog):
    with serving(answer(404, "Cannot POST /hook/s3cret-path")) as server:
        url = server.url.replace("//", "//me:hunter2@") + "/s3cret-path"
        async with reporting(Webhook(url, secret=SECRET), clock) as scheduler:
            await report(scheduler)
    assert "answered 404" in caplog.text
    assert "hunter2" not in caplog.text and "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("status", "raised"), [(401, RetryLater), (404, RetryLater), (413, Undeliverable), (500, AgentFailed)]
)
async def test_a_webhooks_status_says_whether_it_or_the_entry_is_at_fault(status, raised):
    with serving(answer(status)) as server, pytest.raises(raised, match=f"answered {status}"):
        await Webhook(server.url, secret=SECRET)(entry_with("x"))


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(
    ("command", "raised"),
    [(sh("exit 75"), RetryLater), (["/no/such/program"], RetryLater), (sh("exit 65"), Undeliverable)],
)
async def test_so_does_a_commands(command, raised):
    with pytest.raises(raised):
        await CommandReceiver(command)(entry_with("x"))
