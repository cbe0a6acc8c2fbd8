import logging
import signal
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import anyio
import httpx2
import pytest

from tests.adapters.web.hosting import BEARER, TOKEN, served
from wakeful import WakefulError
from wakeful.adapters.web.server import listen, serve


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_it_makes_a_token_binds_loopback_and_leaves_signals_alone(scheduler, caplog):
    caplog.set_level(logging.DEBUG)
    handler = signal.getsignal(signal.SIGTERM)
    async with served(scheduler, token=None) as link, httpx2.AsyncClient(trust_env=False) as client:
        url, _, token = link.partition("#token=")
        headers = {"authorization": f"Bearer {token}"}
        assert url.startswith("http://127.0.0.1:")
        assert (await client.get(f"{url}api/status")).status_code == 401
        assert (await client.post(f"{url}session", headers=headers)).status_code == 200
        assert (await client.get(url, headers=headers | {"host": "other.example"})).status_code == 400
        assert signal.getsignal(signal.SIGTERM) is handler
    assert len(token) >= 32
    assert token not in caplog.text


async def test_a_port_in_use_is_a_clear_error(scheduler):
    with listen("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(WakefulError, match=f"Port {port} on 127.0.0.1 is in use"):
            await serve(scheduler, port=port, on_ready=pytest.fail)


async def test_it_stops_with_a_stream_and_an_unfinished_request_open(scheduler, caplog):
    async with AsyncExitStack() as open_ones:
        client = await open_ones.enter_async_context(
            httpx2.AsyncClient(trust_env=False, headers=BEARER, timeout=60)
        )
        async with anyio.create_task_group() as group:

            async def run(task_status):
                await serve(scheduler, port=0, token=TOKEN, on_ready=task_status.started)

            address = urlsplit(await group.start(run))
            stuck = await open_ones.enter_async_context(await anyio.connect_tcp("127.0.0.1", address.port))
            head = f"Host: localhost\r\nAuthorization: {BEARER['authorization']}\r\nContent-Length: 9"
            await stuck.send(f"POST /api/schedules HTTP/1.1\r\n{head}\r\n\r\n{{".encode())
            events = await open_ones.enter_async_context(
                client.stream("GET", f"http://{address.netloc}/api/events")
            )
            group.cancel_scope.cancel()
        await events.aread()  # raises if the stream was cut off, and not ended
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []
    listen("127.0.0.1", address.port).close()
