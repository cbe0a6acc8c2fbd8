import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import httpx2
import pytest
import sniffio
from hypercorn.config import Config
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from starlette.applications import Starlette
from starlette.routing import Route

from wakeful import Every, Schedule, ScheduleTool, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.mcp import McpApp, mcp_server

WAKEFUL = str(Path(sys.executable).with_name("wakeful"))
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture
async def scheduler(clock):
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        yield scheduler


async def call(client, **arguments):
    result = await client.call_tool("schedule", arguments)
    return not result.is_error, result.content[0].text


@asynccontextmanager
async def served(endpoint):
    """A host's app on a real loopback server, with the endpoint at /mcp."""
    if sniffio.current_async_library() == "trio":
        from hypercorn.trio import serve
    else:
        from hypercorn.asyncio import serve
    listener, config, stop = socket.create_server(("127.0.0.1", 0)), Config(), anyio.Event()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    config.bind, config.errorlog = [f"fd://{listener.detach()}"], None
    app = Starlette(routes=[Route("/mcp", endpoint)])
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: serve(app, config, shutdown_trigger=stop.wait))
        try:
            yield url
        finally:
            stop.set()


@asynccontextmanager
async def signed_in(url, token, mode):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


def by_token(scheduler):
    async def tool_for(request):
        user = {"Bearer a": "user-a", "Bearer b": "user-b"}.get(request.headers.get("authorization"))
        return user and ScheduleTool(scheduler, session=f"chat-of-{user}", owner=user)

    return tool_for


async def test_the_schema_and_the_lenient_reading_are_the_tools_own(scheduler):
    tool = ScheduleTool(scheduler, session="chat")
    async with Client(mcp_server(tool)) as client:
        (listed,) = (await client.list_tools()).tools
        assert (listed.name, listed.input_schema) == ("schedule", tool.schema)
        assert (await call(client, task="x", wake_in_minutes="5", cron="", repeat_every_minutes=0))[0]
        ok, text = await call(client, task="x", wake_in_minutes=-5)
        assert not ok and "It is now Wed 2031-01-01" in text
        assert (await client.call_tool("other", {"task": "y", "wake_in_minutes": 5})).is_error
    assert len(await scheduler.list()) == 1


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_over_http_the_host_decides_whose_each_request_is(scheduler, mode):
    async with (
        served(McpApp(by_token(scheduler))) as url,
        signed_in(url, "a", mode) as a,
        signed_in(url, "b", mode) as b,
    ):
        assert (await call(a, task="x", name="mine", wake_in_minutes="5"))[0]
        assert "mine" in (await call(a, action="list"))[1]
        assert "mine" not in (await call(b, action="list"))[1]
        assert not (await call(b, action="cancel", schedule_id="mine"))[0]
    (series,) = await scheduler.list(status="active")
    assert (series.schedule.owner, series.schedule.session) == ("user-a", "chat-of-user-a")


async def test_over_http_strangers_and_other_sites_are_refused(scheduler):
    app = McpApp(by_token(scheduler), hosts=["127.0.0.1", "agents.example"])
    async with served(app) as url, httpx2.AsyncClient(trust_env=False, timeout=60) as http:

        async def status(**headers):
            return (
                await http.post(url, json=LIST, headers={"accept": "application/json"} | headers)
            ).status_code

        assert await status() == await status(authorization="Bearer c") == 401
        assert await status(authorization="Bearer a", host="agents.example") == 200
        assert await status(authorization="Bearer a", host="other.example") == 421
        assert await status(authorization="Bearer a", origin="https://other.example") == 403


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_official_client_drives_the_installed_command(tmp_path, anyio_backend):
    store = tmp_path / "s.db"
    arguments = ["--store", str(store), "mcp", "--session", "desk", "--tz", "Asia/Tokyo"]
    async with Client(StdioServerParameters(command=WAKEFUL, args=arguments)) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["schedule"]
        ok, text = await call(client, task="Prüfe die PRs", cron="0 9 * * *")
        assert ok and "09:00:00 Asia/Tokyo" in text and "no scheduler is running" in text
    async with open_scheduler(store) as scheduler:
        (series,) = await scheduler.list()
    assert (series.schedule.owner, series.schedule.prompt) == ("desk", "Prüfe die PRs")


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_installed_command_learns_its_run_from_the_environment(tmp_path, anyio_backend):
    store = tmp_path / "s.db"
    async with open_scheduler(store) as scheduler:
        parent = await scheduler.add(Schedule(Every("1d"), "x", session="ops", target="spawn", owner="u"))
        env = {
            "WAKEFUL_STORE": str(store),
            "WAKEFUL_KEY": f"{parent.id}:1",
            "WAKEFUL_SESSION": f"{parent.id}-1",
        }
        async with Client(
            StdioServerParameters(command=WAKEFUL, args=["mcp"], env=env), mode="legacy"
        ) as client:
            assert (await call(client, task="follow up", wake_in_minutes=5))[0]
        named = StdioServerParameters(command=WAKEFUL, args=["mcp", "--session", "two"], env=env)
        async with Client(named, mode="legacy") as client:
            assert "another owner" in (await call(client, task="x", wake_in_minutes=5))[1]
        _, child = await scheduler.list()
    assert (child.lineage, child.schedule.owner, child.schedule.session) == ((parent.id,), "u", "ops")


async def test_a_server_that_a_run_started_serves_that_run_and_never_takes_others_for_it():
    async def agent(wake):
        async with served(McpApp(by_token(wake.scheduler))) as url:
            async with signed_in(url, "b", "legacy") as b:
                assert "another owner" in (await call(b, action="list"))[1]
            async with signed_in(url, "a", "legacy") as a:
                return (await call(a, action="cancel", schedule_id=wake.series_id))[1]

    clock = VirtualClock(patience=60)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x", owner="user-a"))
        await clock.advance("3h")
        assert [run.outcome for run in await scheduler.runs()] == ["ok"]
        assert [entry.text.split()[0] for entry in await scheduler.inbox.list("report")] == ["Cancelled"]


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['mcp'] = None; import wakeful.adapters.mcp"
    assert (
        'pip install ".[mcp]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


async def test_triggers_and_a_backfills_plan_pass_through_as_objects(scheduler):
    signal = {"kind": "signal", "value": "ci", "debounce": "30s"}
    async with Client(mcp_server(ScheduleTool(scheduler, session="chat"))) as client:
        ok, text = await call(
            client, action="create", task="x", name="n", cron="0 9 * * *", triggers=[signal]
        )
        assert ok and 'also waits for the signal "ci"' in text
        span = {"from": "3d ago", "to": "now", "redo": False, "code": ""}
        ok, text = await call(client, action="backfill", name="n", backfill=span)
    assert ok and "Runs: 3," in text and (await scheduler.list())[0].backfill_left == 0
