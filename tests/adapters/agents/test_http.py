import base64
import sys
import time
import traceback
from datetime import timedelta
from email.utils import formatdate

import anyio
import pytest
from standardwebhooks import WebhookVerificationError

from tests.adapters.children import a_wake, run_once, until
from tests.adapters.endpoint import DROP, HANG, SECRET, answer, refusing, serving
from wakeful import (
    AgentFailed,
    Budget,
    Every,
    InvalidInput,
    OnSignal,
    Result,
    RetryLater,
    Schedule,
    WakefulError,
    open_scheduler,
)
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.agents.http import HttpAgent
from wakeful.adapters.http.signing import MAX_RESPONSE
from wakeful.adapters.sessions.transcripts import Transcripts


async def call(prepared):
    with serving(prepared) as server:
        return await HttpAgent(server.url, secret=SECRET)(a_wake())


async def test_the_wake_is_posted_signed_with_its_key():
    with serving(answer(body="Grün.")) as server:
        run = await run_once(HttpAgent(server.url, secret=SECRET), session="ops", metadata={"team": "é"})
    [request] = server.requests
    sent = request.verified()
    assert request.headers["Idempotency-Key"] == request.headers["webhook-id"] == sent["key"] == run.key
    assert (sent["session"], sent["text"], sent["metadata"]) == ("ops", "Check the build", {"team": "é"})
    assert sent["prompt"].startswith("[Scheduled wake") and sent["due_at"] == run.due_at.isoformat()
    assert (run.outcome, run.reply, run.usd) == ("ok", "Grün.", None)
    with pytest.raises(WebhookVerificationError):
        request.verified("whsec_b3RoZXI=")


async def test_signals_and_backfills_are_posted_as_data():
    clock = VirtualClock(patience=30)
    with serving(answer(body="Done."), answer(body="Done.")) as server:
        async with open_scheduler(":memory:", HttpAgent(server.url, secret=SECRET), clock=clock) as scheduler:
            await scheduler.add(Schedule(OnSignal("ci"), "Look"))
            await scheduler.signal("ci", {"build": 812}, id="b812")
            await clock.advance("1m")
            daily, yesterday = (
                await scheduler.add(Schedule(Every("1d"), "Sum up")),
                clock.now() - timedelta(1),
            )
            await scheduler.backfill(daily, yesterday, yesterday)
            await clock.advance("1m")
    signalled, backfilled = (request.verified() for request in server.requests)
    [signal] = signalled["signals"]
    assert (signal["name"], signal["payload"], signal["id"]) == ("ci", {"build": 812}, "b812")
    assert (signalled["backfill"], signalled["text"]) == (False, "Look")
    assert (backfilled["backfill"], backfilled["signals"], backfilled["due_at"]) == (
        True,
        [],
        yesterday.isoformat(),
    )


@pytest.mark.parametrize(
    ("prepared", "reply"),
    [
        (answer(204), None),
        (answer(body={"reply": "Hi", "id": 1}), "Hi"),
        (answer(body={"usd": 0}), None),
        (answer(body={"stuck": 2}), '{"stuck": 2}'),
        (answer(body='{"outcome": "done"}', content_type="text/plain"), '{"outcome": "done"}'),
        (answer(body="Grün".encode("latin-1"), content_type="text/plain; charset=latin-1"), "Grün"),
        (answer(body={"outcome": "done", "reply": "Green"}), Result.done("Green")),
        (answer(body={"outcome": "silent"}), Result.silent()),
        (answer(body={"session": "job-1", "reply": "Hi"}), "Hi"),
        (answer(202, {"session": "job-1", "status": "queued"}), Result.detached("job-1")),
        (answer(202), None),
    ],
)
async def test_an_answer_becomes_the_reply(prepared, reply):
    assert await call(prepared) == reply


@pytest.mark.parametrize(("status", "outcome"), [(200, "ok"), (500, "failed"), (429, "failed")])
async def test_reported_spend_is_booked_whatever_the_status(status, outcome):
    with serving(answer(status, {"reply": "Hi", "usd": 0.4, "tokens": 9})) as server:
        run = await run_once(HttpAgent(server.url, secret=SECRET))
    assert (run.outcome, run.usd, run.tokens) == (outcome, 0.4, 9)


async def test_a_reply_is_kept_when_its_own_charge_reaches_the_ceiling():
    with serving(answer(body={"reply": "Hi", "usd": 2})) as server:
        run = await run_once(HttpAgent(server.url, secret=SECRET), run_budget=Budget(usd=1))
    assert (run.outcome, run.reply, run.usd) == ("ok", "Hi", 2)


@pytest.mark.parametrize(
    ("status", "header", "after"),
    [(429, "120", 120), (503, "soon", 60), (503, "0", 1), (429, "9" * 400, 30 * 86400)],
    ids=["seconds", "nonsense", "zero", "huge"],
)
async def test_a_busy_endpoint_is_tried_again_when_it_says(status, header, after):
    with pytest.raises(RetryLater) as later:
        await call(answer(status, retry_after=header))
    assert later.value.after == after


async def test_retry_after_may_be_a_date():
    with pytest.raises(RetryLater) as later:
        await call(answer(503, retry_after=formatdate(time.time() + 3600, usegmt=True)))
    assert 3500 < later.value.after <= 3600


async def test_a_refused_connection_is_tried_again():
    with refusing() as url, pytest.raises(RetryLater, match="cannot be reached"):
        await HttpAgent(url, secret=SECRET)(a_wake())


@pytest.mark.parametrize(
    ("prepared", "message"),
    [
        (DROP, "no complete answer"),
        (answer(502, "Bad gateway"), "answered 502: Bad gateway"),
        (answer(307, location="/elsewhere"), "Redirects are not followed"),
        (answer(body=b"x" * (MAX_RESPONSE + 1)), "over 4 MiB"),
        (answer(body={"usd": -1}), "cannot be booked"),
        (answer(202, {"session": ""}), "no usable session"),
    ],
    ids=["dropped", "502", "redirect", "huge", "negative", "no-session"],
)
async def test_a_request_that_may_have_started_something_fails_and_is_not_repeated(prepared, message):
    with serving(prepared) as server, pytest.raises(AgentFailed, match=message):
        await HttpAgent(server.url, secret=SECRET)(a_wake())
    assert len(server.requests) == 1


async def test_an_interrupt_hangs_up():
    with serving(HANG) as server:
        async with anyio.create_task_group() as group:
            group.start_soon(HttpAgent(server.url, secret=SECRET), a_wake())
            await until(lambda: server.requests)
            group.cancel_scope.cancel()
        await until(server.hung_up.is_set)


async def test_a_retried_occurrence_keeps_its_key_and_a_202_holds_the_lease(tmp_path):
    clock, sessions = VirtualClock(patience=30), Transcripts(tmp_path)
    with serving(answer(429, retry_after=120), answer(202, {"session": "job-1"})) as server:
        agent = HttpAgent(server.url, secret=SECRET)
        async with open_scheduler(":memory:", agent, sessions=sessions, clock=clock) as scheduler:
            await sessions.keep_open("job-1")
            await scheduler.add(Schedule(Every("1h"), "Work"))
            await clock.advance("150m")
            first, second = (request.headers["Idempotency-Key"] for request in server.requests)
            assert first == second
            await sessions.close("job-1")
            await clock.advance("1h")
            assert [run.outcome for run in await scheduler.runs()] == ["ok", "skipped", "ok"]


async def test_credentials_are_sent_and_never_shown(caplog):
    caplog.set_level("INFO")
    password, token, shown = "hunter2", "t0ken-in-query", []
    with (
        serving(answer(401, f"bad {password} for /hook?t={token}, {SECRET}")) as server,
        refusing() as closed,
    ):
        for url in (server.url, closed):
            agent = HttpAgent(url.replace("//", f"//me:{password}@") + f"?t={token}", secret=SECRET)
            with pytest.raises(WakefulError) as failure:
                await agent(a_wake())
            shown += [repr(agent), *traceback.format_exception(failure.value)]
    assert server.requests[0].headers["authorization"] == f"Basic {base64.b64encode(b'me:hunter2').decode()}"
    assert not [text for text in shown if password in text or token in text or SECRET[6:30] in text]
    assert password not in caplog.text and token not in caplog.text


@pytest.mark.parametrize(
    ("url", "secret", "field"),
    [
        ("ftp://me:hunter2@localhost/", SECRET, "url"),
        ("localhost:8000/hunter2", SECRET, "url"),
        ("http://me:hunter2@localhost:port/", SECRET, "url"),
        ("http://localhost/", "hunter2!", "secret"),
        ("http://localhost/", "", "secret"),
        ("http://localhost/", None, "secret"),
    ],
)
def test_a_bad_url_or_secret_is_refused_without_being_shown(url, secret, field):
    with pytest.raises(InvalidInput) as refused:
        HttpAgent(url, secret=secret)
    assert refused.value.field == field and "hunter2" not in str(refused.value)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "httpx2", None)
    with pytest.raises(WakefulError, match=r"\[http\]"):
        HttpAgent("http://localhost/", secret=SECRET)


@pytest.mark.parametrize(("status", "usd"), [(401, 0), (404, 0), (500, 1)])
async def test_only_a_refused_request_is_spared_its_reservation(status, usd):
    with serving(answer(status, "no")) as server:
        run = await run_once(HttpAgent(server.url, secret=SECRET), run_budget=Budget(usd=1))
    assert (run.outcome, run.usd) == ("failed", usd)


async def test_the_workplace_is_sent_and_the_cost_is_logged(tmp_path):
    workplace = {"model": "small", "cwd": str(tmp_path), "allow": ["edit"]}
    with serving(answer(body={"reply": "Hi", "usd": 0.25, "tokens": 900})) as server:
        run = await run_once(HttpAgent(server.url, secret=SECRET), store=tmp_path / "s.db", **workplace)
    assert server.requests[0].verified().items() >= (workplace | {"agent": None}).items()
    async with open_scheduler(tmp_path / "s.db") as scheduler:
        assert (await scheduler.logs(run))[-1].text == "step: $0.25, 900 tokens"
