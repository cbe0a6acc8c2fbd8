import json

from tests.adapters.web.hosting import scope_of
from wakeful.adapters.web.routing import MAX_BODY
from wakeful.kernel.model.options import OPTIONS, TRIGGERS

GOOD = b'{"interval": "1h", "prompt": "x"}'


async def test_a_bad_request_gets_a_4xx_that_names_the_field(api, scheduler):
    for method, path, body, status, field in (
        ("POST", "/api/schedules", b'{"cron": "61 * * * *", "prompt": "x"}', 422, "cron"),
        ("POST", "/api/schedules", b'{"interval": "1h", "promt": "x"}', 422, "promt"),
        ("POST", "/api/schedules", b'{"interval": "1h", "prompt": 5}', 422, "prompt"),
        ("POST", "/api/schedules", b"", 422, "trigger"),
        ("POST", "/api/schedules", b"[]", 422, "body"),
        ("POST", "/api/schedules", b"{", 400, "body"),
        ("POST", "/api/schedules", b'{"prompt": "\\ud800"}', 400, "body"),
        ("POST", "/api/schedules", b"\xff", 400, "body"),
        ("POST", "/api/schedules", b"[" * 100_000, 400, "body"),
        ("POST", "/api/schedules/x/run", b'{"context": ["a"]}', 422, "context"),
        ("POST", "/api/schedules/x/run", b'{"contxt": "a"}', 422, "contxt"),
        ("POST", "/api/apply", b"{}", 422, "text"),
        ("POST", "/api/inbox/claim", b'{"lease": "soon"}', 422, "lease"),
        ("GET", "/api/schedules?limit=201", b"", 422, "limit"),
        ("GET", "/api/schedules?limit=many", b"", 422, "limit"),
        ("GET", "/api/schedules?status=actve", b"", 422, "status"),
        ("GET", "/api/schedules?serch=x", b"", 422, "serch"),
        ("GET", "/api/schedules?after=nonsense", b"", 422, "after"),
        ("GET", "/api/runs?after=nonsense", b"", 422, "after"),
        ("GET", "/api/budgets/nonsense", b"", 422, "scope"),
        ("GET", "/api/nonsense", b"", 404, None),
        ("DELETE", "/api/status", b"", 405, None),
    ):
        response = await api.request(method, path, content=body)
        assert (response.status_code, response.json()["field"]) == (status, field), (path, body[:50])
    assert await scheduler.list() == []


async def test_a_body_saved_with_a_byte_order_mark_is_read(api):
    assert (await api.post("/api/schedules", content=b"\xef\xbb\xbf" + GOOD)).status_code == 201


async def test_an_endless_body_is_refused_at_the_limit(app):
    received, sent = 0, []

    async def receive():
        nonlocal received
        received += 65536
        return {"type": "http.request", "body": b" " * 65536, "more_body": True}

    async def send(message):
        sent.append(message)

    await app(scope_of("POST", "/api/schedules"), receive, send)
    assert (sent[0]["status"], received) == (413, MAX_BODY + 65536)


async def test_an_odd_value_in_any_one_field_of_a_good_schedule_is_never_a_server_error(api):
    odd = [
        True,
        -1,
        1e308,
        2**63,
        "",
        "\0",
        "9999-12-31T23:59",
        "0001-01-01T00:00Z",
        "in 5000w",
        [[]],
        {"usd": []},
    ]
    for name in OPTIONS:
        for value in odd:
            fields = ({} if name in TRIGGERS else {"interval": "1h"}) | {"prompt": "x", name: value}
            for path in ("/api/preview", "/api/schedules"):
                response = await api.post(path, json=fields)
                assert response.is_success or response.json()["field"], fields
    assert (await api.get("/api/overview")).status_code == 200


async def test_a_whole_number_is_kept_exactly_or_refused(api):
    def with_id(number, as_text):
        metadata = {"id": number, "as text": "9" * 30, "measured": 1e30}
        return {"interval": 60, "prompt": "x", "metadata": json.dumps(metadata) if as_text else metadata}

    for as_text in (False, True):
        for number in (1234567890123456789, 2**64 - 1, -(2**63)):
            made = (await api.post("/api/schedules", json=with_id(number, as_text))).json()
            assert made["schedule"]["metadata"]["id"] == json.loads(made["metadata_text"])["id"] == number
        for number in (2**64, -(2**63) - 1, 10**40):
            refused = await api.post("/api/schedules", json=with_id(number, as_text))
            assert (refused.status_code, str(number) in refused.json()["error"]) == (422, True)
