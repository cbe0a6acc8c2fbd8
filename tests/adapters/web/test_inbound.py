"""Webhooks' addresses, as their senders and as strangers meet them."""

import json
import logging
from datetime import timedelta

import pytest
from attrs import evolve
from fastapi import FastAPI

from tests.adapters.web.hosting import TOKEN, client_of, scope_of
from tests.adapters.web.senders import github, standard, with_headers
from wakeful import Conflict, OnSignal, Schedule, StoreUnavailable, open_scheduler
from wakeful.adapters.http.verifying import github_signature
from wakeful.adapters.web import NO_AUTH, create_app, create_webhook_app
from wakeful.adapters.web.routing import MAX_BODY
from wakeful.kernel.rules.listening import MAX_PAYLOAD

ANOTHER_SECRET = "whsec_" + "a" * 44
PUSH = {"ref": "refs/heads/main", "head_commit": {"message": "naïve + 100% & more ✓"}}


@pytest.fixture
def heard():
    return []


@pytest.fixture
def agent(heard):
    async def listen(wake):
        await wake.spend(usd=0)
        heard.extend(signal.payload for signal in wake.signals)

    return listen


@pytest.fixture
async def scheduler(clock, agent):
    async with open_scheduler(":memory:", agent, clock=clock) as opened:
        await opened.add(Schedule(OnSignal("ci"), "Look into it"))
        yield opened


@pytest.fixture
async def hook(scheduler):
    return await scheduler.webhooks.create("ci")


def sender_to(scheduler):
    return client_of(create_webhook_app(scheduler), {}, "https://hooks.example")


@pytest.fixture
async def sender(scheduler):
    async with sender_to(scheduler) as client:
        yield client


def writes_of(scheduler, monkeypatch):
    """A list that grows with each write transaction."""
    store, writes = scheduler._root.host.store, []
    transaction = store.transaction

    def counted(now, *, write, reads=None):
        writes.extend([now] * write)
        return transaction(now, write=write)

    monkeypatch.setattr(store, "transaction", counted)
    return writes


def test_githubs_own_example_of_a_signature():
    assert github_signature("It's a Secret to Everybody", b"Hello, World!") == (
        "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    )


async def test_a_standard_message_wakes_the_series_once_however_often_it_is_tried(sender, hook, clock, heard):
    first = await sender.post(**standard(hook, clock.now(), {"build": 812}))
    assert (first.status_code, first.json()) == (202, {"repeated": False, "series": 1, "shortened": False})
    await clock.advance("1h")
    retry = await sender.post(**standard(hook, clock.now(), {"build": 812}))
    assert (retry.status_code, retry.json()["repeated"]) == (202, True)
    await clock.advance("1h")
    assert heard == [{"build": 812}]


async def test_senders_that_choose_the_same_id_do_not_silence_each_other(
    sender, scheduler, hook, clock, heard
):
    await scheduler.signal("ci", "host", id="1")
    for name, each in (("first", hook), ("second", await scheduler.webhooks.create("ci"))):
        await sender.post(**standard(each, clock.now(), name, id="1"))
    await clock.advance("1m")
    assert heard == ["host", "first", "second"]


async def test_any_one_of_several_signatures_will_do(sender, hook, clock):
    right, wrong = standard(hook, clock.now()), standard(hook, clock.now(), secret=ANOTHER_SECRET)
    both = " ".join(each["headers"]["webhook-signature"] for each in (wrong, right))
    assert (await sender.post(**with_headers(right, webhook_signature=both))).status_code == 202


@pytest.mark.parametrize(("seconds", "status"), [(-301, 422), (-300, 202), (300, 202), (301, 422)])
async def test_a_timestamp_must_be_within_five_minutes(sender, hook, clock, seconds, status):
    request = standard(hook, clock.now() + timedelta(seconds=seconds))
    assert (await sender.post(**request)).status_code == status


async def test_bodies_that_are_not_json_arrive_as_text_or_are_refused(sender, hook, clock, heard):
    deep = b"[" * 253 + b"]" * 253
    for number, body in enumerate([b"disk full", b"", b'\xef\xbb\xbf{"a": 1}', deep, b"nul \x00"]):
        assert (await sender.post(**standard(hook, clock.now(), body, id=f"{number}"))).status_code == 202
    refused = await sender.post(**standard(hook, clock.now(), b"\x1f\x8b\xff"))
    assert (refused.status_code, refused.json()["field"]) == (422, "body")
    await clock.advance("1m")
    assert heard == ["disk full", None, {"a": 1}, deep.decode(), "nul \x00"]


@pytest.mark.parametrize("form", [False, True])
async def test_a_github_event_is_named_and_no_change_of_header_makes_a_replay_new(
    sender, hook, clock, heard, form
):
    request = github(hook, PUSH, form=form)
    assert (await sender.post(**request)).json()["repeated"] is False
    for changed in ({}, {"x_github_delivery": "new"}, {"x_github_event": "release"}, {"content_type": "a/b"}):
        assert (await sender.post(**with_headers(request, **changed))).json()["repeated"] is True
    await clock.advance("1m")
    assert heard == [{"event": "push", "payload": PUSH}]


async def test_a_ping_wakes_nothing_even_under_another_name(sender, hook, clock, heard):
    for event in ("ping", "push"):
        answer = await sender.post(**github(hook, {"zen": "Keep it simple.", "hook_id": 1}, event=event))
        assert (answer.status_code, answer.json()) == (200, {"ping": True})
    await clock.advance("1m")
    assert heard == []


async def test_a_large_event_is_shortened_where_it_is_large_and_says_so(sender, hook, clock, heard):
    commits = [{"id": f"{number:040x}", "message": "m" * 400} for number in range(2048)]
    event = {"ref": "refs/heads/main", "commits": commits, "sender": {"login": "user-1"}}
    assert (await sender.post(**github(hook, event))).json()["shortened"] is True
    await clock.advance("1m")
    *kept, mark = heard[0]["payload"]["commits"]
    assert heard[0] == {"event": "push", "payload": event | {"commits": [*commits[: len(kept)], mark]}}
    assert mark == "[cut: 2,048 items in all]"
    assert MAX_PAYLOAD - 1000 < len(json.dumps(heard[0], separators=(",", ":"))) <= MAX_PAYLOAD


async def test_a_stranger_gets_one_answer_and_causes_no_write(
    sender, scheduler, hook, clock, heard, monkeypatch, caplog
):
    await clock.advance("1s")
    good, writes = standard(hook, clock.now(), "x"), writes_of(scheduler, monkeypatch)
    requests = [
        {"url": hook.path},
        standard(hook, clock.now(), secret=ANOTHER_SECRET),
        standard(hook, clock.now() - timedelta(days=1), secret=ANOTHER_SECRET),
        github(hook, PUSH, secret=ANOTHER_SECRET),
        github(hook, PUSH, event="ping", secret=ANOTHER_SECRET),
        good | {"content": b'"y"'},
        with_headers(good, webhook_id="msg_2"),
        with_headers(good, webhook_signature=b"v1,\xe9", x_hub_signature_256=b"\xe9"),
        *(good | {"url": path} for path in ("/hooks/wh_" + "0" * 24, "/hooks/ci", "/hooks/%00", "/")),
    ]
    answers = [await sender.post(**request) for request in requests]
    assert {(each.status_code, each.text, str(each.headers)) for each in answers} == {
        (401, answers[0].text, str(answers[0].headers))
    }
    assert (writes, heard) == ([], [])
    assert [record.levelno for record in caplog.records if hook.id in record.message] == [logging.WARNING]
    assert hook.secret not in caplog.text
    assert (await sender.post(**good)).status_code == 202 and writes


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(("declared", "chunks_read"), [(True, 0), (False, 5)])
async def test_a_body_over_the_limit_is_not_read_on(scheduler, hook, known, declared, chunks_read):
    scope, read, sent = scope_of("POST", hook.path if known else "/hooks/none"), [], []
    scope["headers"] = [(b"content-length", b"%d" % (MAX_BODY + 1))] * declared

    async def endless():
        read.append(1)
        return {"type": "http.request", "body": b"x" * (MAX_BODY // 4), "more_body": True}

    async def send(message):
        sent.append(message)

    await create_webhook_app(scheduler)(scope, endless, send)
    assert (sent[0]["status"], len(read)) == (413, chunks_read)


async def test_only_new_signed_requests_use_the_allowance_and_the_operator_hears_once(
    sender, scheduler, clock, heard
):
    hook = await scheduler.webhooks.create("ci", per_minute=3)
    for _ in range(5):
        await sender.post(hook.path)
        await sender.post(**github(hook, 0))
    answers = [await sender.post(**github(hook, number)) for number in (1, 2, 3, 4)]
    assert [each.status_code for each in answers] == [202, 202, 429, 429]
    assert answers[2].headers["retry-after"] == "20"
    [alert] = await scheduler.inbox.list("alert")
    assert alert.cause == "webhook" and hook.id in alert.text
    await clock.advance("20s")
    assert [(await sender.post(**github(hook, number))).status_code for number in (3, 4)] == [202, 429]
    await clock.advance("1m")
    assert [each["payload"] for each in heard] == [0, 1, 2, 3]


async def test_a_clock_that_goes_back_does_not_close_the_address(sender, hook, clock):
    await sender.post(**github(hook, 1))
    clock.jump(timedelta(days=-1))
    assert (await sender.post(**github(hook, 2))).status_code == 202


async def test_an_owners_address_wakes_only_that_owners_series(sender, scheduler, clock):
    mine, _ = await scheduler.add_many(
        [Schedule(OnSignal("ci"), "x", owner=owner) for owner in ("user-1", "user-2")]
    )
    await sender.post(**github(await scheduler.webhooks.create("ci", owner="user-1"), PUSH))
    await clock.advance("1m")
    assert [run.series_id for run in await scheduler.runs()] == [mine.id]


async def test_rotating_and_deleting_act_at_once_even_on_a_request_that_has_begun(sender, scheduler, hook):
    request, rotated = github(hook, 1), []

    async def slowly():
        rotated.append(await scheduler.webhooks.rotate(hook.id))
        yield request["content"]

    assert (await sender.post(**request | {"content": slowly()})).status_code == 401
    assert (await sender.post(**github(hook, 1))).status_code == 401
    assert (await sender.post(**github(rotated[0], 1))).status_code == 202
    await scheduler.webhooks.delete(hook.id)
    assert (await sender.post(**github(rotated[0], 2))).status_code == 401


async def test_what_is_not_stored_is_not_acknowledged_and_can_be_sent_again(
    sender, scheduler, hook, monkeypatch
):
    store, request = scheduler._root.host.store, github(hook, PUSH)
    transaction = store.transaction

    def full(now, *, write, reads=None):
        if write:
            raise StoreUnavailable("/srv/private.db is full.")
        return transaction(now, write=write)

    with monkeypatch.context() as patched:
        patched.setattr(store, "transaction", full)
        async with sender_to(None) as unattached:
            for answer in (await sender.post(**request), await unattached.post(**request)):
                assert (answer.status_code, answer.headers["retry-after"]) == (503, "30")
                assert "private" not in answer.text
    assert (await sender.post(**request)).json()["repeated"] is False


async def test_an_address_closes_when_its_owners_purge_begins(sender, scheduler):
    hook = await scheduler.webhooks.create("ci", owner="user-1")
    async with scheduler.turn("chat", owner="user-1"):
        with pytest.raises(Conflict, match="not finished"):
            await scheduler.purge("user-1", timeout=0)
        assert (await sender.post(**github(hook, PUSH))).status_code == 401
        with pytest.raises(Conflict, match="being purged"):
            await scheduler.webhooks.create("ci", owner="user-1")


@pytest.mark.parametrize("auth", [TOKEN, NO_AUTH])
async def test_the_dashboard_takes_them_under_any_host_and_opens_nothing_else(scheduler, hook, auth):
    host = FastAPI()
    host.mount("/ops", create_app(scheduler, auth=auth, hosts=[]))
    async with client_of(host, {}, "https://tunnel.example/ops") as sender:
        assert (await sender.post(**github(hook, PUSH))).status_code == 202
        assert (await sender.get("/api/status")).status_code == 400
        assert (await sender.post("/hooks/%2e%2e/api/hold")).status_code == 401
    assert not (await scheduler.status()).on_hold


async def test_their_own_app_serves_nothing_else_under_any_prefix(scheduler, hook):
    host = FastAPI()
    host.mount("/hooks", create_webhook_app(scheduler))
    async with client_of(host) as sender:
        for number, path in enumerate([hook.path, f"{hook.path}/", f"/hooks{hook.path}"]):
            assert (await sender.post(**github(evolve(hook, path=path), number))).status_code == 202
        for path in ("/", "/api/status", "/healthz", "/static/main.js"):
            assert (await sender.get(f"/hooks{path}")).status_code == 405
