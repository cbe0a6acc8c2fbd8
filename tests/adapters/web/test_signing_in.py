import anyio
import pytest

from tests.adapters.web.hosting import BEARER, TOKEN, client_of
from wakeful import InvalidInput, StoreUnavailable, open_scheduler
from wakeful.adapters.web import NO_AUTH, create_app, stream
from wakeful.adapters.web.auth import checked_token

BROWSER = {"accept": "text/html,*/*"}


async def signed_in(app):
    """The headers that have the key, and those that have the cookie."""
    async with client_of(app) as client:
        key = (await client.post("/session")).json()["key"]
        return {"authorization": f"Bearer {key}"}, {"cookie": f"wakeful={client.cookies['wakeful']}"}


async def ask(app, headers, path="/api/status", method="GET"):
    async with client_of(app, headers) as client:
        return await client.request(method, path)


@pytest.mark.parametrize("by", ["key", "cookie"])
async def test_signing_out_ends_that_key_and_cookie_everywhere(tmp_path, clock, by):
    async with open_scheduler(tmp_path / "schedules.db", clock=clock) as scheduler:
        app = create_app(scheduler, auth=TOKEN)
        (key, cookie), (other_key, _) = await signed_in(app), await signed_in(app)
        for headers in (key if by == "key" else cookie, {}, BEARER):
            assert (await ask(app, headers, "/session", "DELETE")).status_code == 204
    async with open_scheduler(tmp_path / "schedules.db", clock=clock) as scheduler:
        app = create_app(scheduler, auth=TOKEN)
        assert "signed out" in (await ask(app, key)).json()["reason"]
        assert [(await ask(app, cookie, path)).status_code for path in ("/", "/static/main.js")] == [401, 401]
        assert [(await ask(app, headers)).status_code for headers in (other_key, BEARER)] == [200, 200]


async def test_signing_out_ends_a_stream_that_the_key_opened(app, monkeypatch):
    monkeypatch.setattr(stream, "STATUS_EVERY", 0.01)
    key, _ = await signed_in(app)
    async with anyio.create_task_group() as group:
        group.start_soon(ask, app, key, "/api/events")
        while not app._site.streams:
            await anyio.sleep(0.01)
        await ask(app, key, "/session", "DELETE")
    assert not app._site.streams


async def test_a_401_says_why(app, scheduler, clock):
    async def reason(app, headers):
        return (await ask(app, headers)).json()["reason"]

    key, _ = await signed_in(app)
    assert "not signed in" in await reason(app, {})
    assert "not this server's token" in await reason(app, {"authorization": "Bearer wrong"})
    assert "token has changed" in await reason(create_app(scheduler, auth="another"), key)
    clock.jump("31d")
    assert "expired" in await reason(app, key)


async def test_while_the_store_is_away_the_pages_load_and_the_api_says_so(app, scheduler, monkeypatch):
    def fail(*arguments, **keywords):
        raise StoreUnavailable("The store is out of reach.")

    with monkeypatch.context() as patch:
        patch.setattr(scheduler._root.host.store, "transaction", fail)
        key, cookie = await signed_in(app)
        assert [(await ask(app, cookie, path)).status_code for path in ("/", "/static/main.js")] == [200, 200]
        for path, method in (("/api/form", "GET"), ("/session", "DELETE")):
            answer = await ask(app, key, path, method)
            assert (answer.status_code, answer.json()["error"]) == (503, "The store is out of reach.")
        assert "Max-Age=0" in answer.headers["set-cookie"]


async def test_a_refused_browser_gets_a_page_and_another_client_json(scheduler):
    for app, host, status, words in (
        (create_app(scheduler, auth=lambda request: False), "localhost", 403, "not allowed in"),
        (create_app(scheduler, auth=NO_AUTH), "<b>.example", 400, "&lt;b&gt;.example"),
        (create_app(auth=NO_AUTH), "localhost", 503, "No scheduler"),
    ):
        page, other = await ask(app, BROWSER | {"host": host}, "/"), await ask(app, {"host": host}, "/")
        assert page.headers["content-type"].startswith("text/html") and words in page.text
        assert (page.status_code, other.status_code, "error" in other.json()) == (status, status, True)


def test_a_short_token_is_refused_with_a_way_to_make_one():
    assert checked_token("t" * 16) == "t" * 16
    with pytest.raises(InvalidInput, match=r"WAKEFUL_TOKEN: it has 15 characters.*token_urlsafe"):
        checked_token("t" * 15, "WAKEFUL_TOKEN")
