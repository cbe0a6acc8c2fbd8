"""An agent, a client and real servers for the tests of the web adapter."""

import os
import shutil
import tempfile
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import anyio
import httpx2
import pytest
import uvicorn
from anyio.from_thread import start_blocking_portal
from fastapi import FastAPI

from wakeful import AgentFailed, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.web import create_app
from wakeful.adapters.web.server import listen, serve

TOKEN = "a-token+for/tests"
BEARER = {"authorization": f"Bearer {TOKEN}"}


def needed(what, advice):
    """Skips the test if `what` was not found, or in CI fails it."""
    if not what:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(advice)
    return what


async def echo(wake):
    await wake.spend(usd=0.25, tokens=10)
    if wake.text == "fail":
        raise AgentFailed("it was told to")
    return wake.context or wake.text


def client_of(app, headers=BEARER, base_url="http://localhost"):
    return httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url=base_url, headers=headers)


def scope_of(method, path, query=""):
    """For calling the app directly, where a test must pace the request or the response."""
    headers = [(b"host", b"localhost"), (b"authorization", BEARER["authorization"].encode())]
    return {
        "type": "http",
        "method": method,
        "path": path,
        "query_string": query.encode(),
        "headers": headers,
    }


@asynccontextmanager
async def served(scheduler, **options):
    """Yields the sign-in link of `serve`."""
    async with anyio.create_task_group() as group:

        async def run(task_status):
            await serve(scheduler, **{"port": 0, "token": TOKEN} | options, on_ready=task_status.started)

        yield await group.start(run)
        group.cancel_scope.cancel()


@asynccontextmanager
async def mounted(scheduler):
    """The same, for a FastAPI app that has the dashboard under a prefix."""
    host = FastAPI()
    host.mount("/ops/wake", create_app(scheduler, auth=TOKEN))
    server = uvicorn.Server(uvicorn.Config(host, log_config=None, ws="none", timeout_graceful_shutdown=2))
    with listen("127.0.0.1", 0) as listener:
        async with anyio.create_task_group() as group:
            group.start_soon(server.serve, [listener])
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/ops/wake#token=a-token%2Bfor%2Ftests"
            finally:
                server.should_exit = True


@contextmanager
def in_thread(store, hosting=served, agent=echo, **options):
    """A scheduler on a virtual clock and its server, for synchronous tests."""
    clock = VirtualClock()
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(open_scheduler(store, agent, clock=clock, **options)) as scheduler,
        portal.wrap_async_context_manager(hosting(scheduler)) as link,
    ):
        yield SimpleNamespace(
            link=link,
            url=link.partition("#")[0].rstrip("/") + "/",
            store=store,
            scheduler=scheduler,
            clock=clock,
            call=portal.call,
            advance=partial(portal.call, clock.advance),
        )


NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port};
        location /tools/wakeful/ {{ proxy_pass {upstream}; }}
    }}
}}
"""


@asynccontextmanager
async def proxied(scheduler):
    """As `served`, behind nginx as it is by default: it takes the prefix off, and rewrites `Host`."""
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    needed(nginx, "This test needs nginx. On Debian: apt-get install nginx-light")
    async with served(scheduler) as link:
        upstream, _, fragment = link.partition("#")
        with listen("127.0.0.1", 0) as free:
            port = free.getsockname()[1]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "nginx.conf").write_text(NGINX.format(port=port, upstream=upstream))
            async with await anyio.open_process(
                [nginx, "-p", folder, "-c", "nginx.conf", "-e", "log"]
            ) as proxy:
                while not Path(folder, "nginx.pid").exists():  # which it writes once it listens
                    assert proxy.returncode is None, Path(folder, "log").read_text()
                    await anyio.sleep(0.01)
                try:
                    yield f"http://127.0.0.1:{port}/tools/wakeful/#{fragment}"
                finally:
                    proxy.kill()
