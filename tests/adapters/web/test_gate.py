import re

import pytest
from fastapi import FastAPI

from tests.adapters.web.hosting import BEARER, TOKEN, client_of
from wakeful import InvalidInput
from wakeful.adapters.web import NO_AUTH, create_app
from wakeful.adapters.web.api import OPERATIONS


async def test_only_healthz_is_open(app):
    requests = [(each.method, re.sub(r"\{\w+\}", "x", each.path)) for each in OPERATIONS]
    requests += [("GET", "/"), ("GET", "/static/main.js"), ("POST", "/session"), ("GET", "/nonsense")]
    for headers in ({}, {"authorization": "Bearer wrong"}, {"authorization": b"Bearer \xe9"}):
        async with client_of(app, headers) as stranger:
            for method, path in requests:
                response = await stranger.request(
                    method, path, params={"token": TOKEN} if "api" in path else None
                )
                assert response.status_code == (200 if path == "/healthz" else 401), path


@pytest.mark.parametrize("auth", [None, "", " \n", False, True])
def test_mounting_needs_an_explicit_choice(auth):
    with pytest.raises(InvalidInput, match="NO_AUTH"):
        create_app(auth=auth)


async def test_a_token_read_from_a_file_works_without_its_newline(scheduler):
    async with client_of(create_app(scheduler, auth=f"{TOKEN}\r\n")) as api:
        assert (await api.get("/api/status")).status_code == 200


async def test_the_cookie_opens_the_pages_and_only_the_key_opens_the_api(app, clock):
    async with client_of(app, {}, "http://127.0.0.1:8000") as browser:
        signed_in = await browser.post("/session", headers=BEARER)
        key = {"authorization": f"Bearer {signed_in.json()['key']}"}
        cookie = browser.cookies["wakeful_8000"]
        assert "HttpOnly" in signed_in.headers["set-cookie"]
        assert (await browser.get("/static/main.js")).status_code == 200
        assert (await browser.get("/api/status")).status_code == 401
        assert (
            await browser.get("/api/status", headers={"authorization": f"Bearer {cookie}"})
        ).status_code == 401
        assert (await browser.get("/api/status", headers=key)).status_code == 200
        assert (await browser.post("/session", headers=key)).status_code == 403
        clock.jump("31d")
        assert (await browser.get("/api/status", headers=key)).status_code == 401
        assert (await browser.get("/")).status_code == 401


async def test_a_sign_in_holds_wherever_the_token_is_the_same(api, scheduler):
    key = {"authorization": f"Bearer {(await api.post('/session')).json()['key']}"}
    for token, status in ((TOKEN, 200), ("another", 401)):
        async with client_of(create_app(scheduler, auth=token), key) as other:
            assert (await other.get("/api/status")).status_code == status


async def test_the_hosts_own_check_must_say_true(scheduler):
    async def is_admin(request):
        return request.cookies.get("user") == "admin"

    for check, status in ((is_admin, 200), (lambda request: False, 403), (lambda request: "denied", 403)):
        async with client_of(create_app(scheduler, auth=check), {"cookie": "user=admin"}) as client:
            assert [(await client.get(path)).status_code for path in ("/", "/api/status")] == [status] * 2


async def test_pages_of_other_origins_and_ports_are_refused(scheduler):
    async with client_of(create_app(scheduler, auth=NO_AUTH), {}, "http://localhost:8000") as client:
        for headers, status in (
            ({"origin": "http://other.example"}, 403),
            ({"origin": "http://localhost:8001"}, 403),
            ({"origin": "null"}, 403),
            ({"sec-fetch-site": "same-site"}, 403),
            ({"origin": "http://localhost:8000"}, 201),
            ({"origin": "https://proxy.example", "sec-fetch-site": "same-origin"}, 201),
        ):
            response = await client.post(
                "/api/schedules", headers=headers, json={"interval": 60, "prompt": "x"}
            )
            assert response.status_code == status, headers
        assert (await client.get("/", headers={"sec-fetch-site": "cross-site"})).status_code == 200
    assert len(await scheduler.list()) == 2


async def test_only_addresses_localhost_and_listed_names_are_served(scheduler):
    for options in ({"auth": NO_AUTH}, {"auth": TOKEN, "hosts": ["Ops.example"]}):
        async with client_of(create_app(scheduler, **options)) as client:
            for host, served in {
                "localhost:1": True,
                "[::1]:80": True,
                "127.0.0.1": True,
                "ops.example:443": "hosts" in options,
                "localhost.other.example": False,
            }.items():
                response = await client.get("/api/status", headers={"host": host})
                assert response.status_code == (200 if served else 400), host


async def test_every_answer_carries_a_strict_policy(api):
    answers = [await api.get(path) for path in ("/", "/static/main.js", "/api/status", "/nonsense")]
    for response in (*answers, await api.get("/", headers={"authorization": ""})):
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and "*" not in policy
        assert response.headers["x-content-type-options"] == "nosniff"


async def test_an_app_mounted_before_its_scheduler_exists_works_once_it_is_attached(scheduler):
    host, dashboard = FastAPI(), create_app(auth=TOKEN)
    host.mount("/a/b", dashboard)
    async with client_of(host) as client:
        early = await client.get("/a/b/api/status")
        assert (early.status_code, "attach" in early.json()["error"]) == (503, True)
        assert (await client.get("/a/b/healthz")).status_code == 503
        dashboard.attach(scheduler)
        assert (await client.get("/a/b/api/status")).json()["role"] == "ticker"
        assert (await client.get("/a/b/api/openapi.json")).json()["servers"] == [{"url": "/a/b"}]
        client.headers.clear()
        assert (await client.get("/a/b/healthz")).status_code == 200
        assert (await client.get("/a/b/api/schedules/healthz")).status_code == 401
