"""Runs the app under uvicorn, as one task of a program that keeps its own signals and logging."""

import asyncio
import errno
import secrets
import socket
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from urllib.parse import quote

import anyio
import uvicorn
from starlette.types import ASGIApp

from ...actors.api.scheduler import Scheduler
from ...kernel.checks import whole
from ...kernel.errors import WakefulError
from .app import create_app
from .inbound import create_webhook_app

GRACE = 1.0
TRY_PORT_EVERY = 0.2


class PortInUse(WakefulError):
    pass


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()


async def serve(
    scheduler: Scheduler,
    *,
    host: str = "127.0.0.1",
    port: int,
    token: str | None = None,
    on_ready: Callable[[str], object],
    hosts: Collection[str] = (),
    tz: str | None = None,
    agents: Collection[str] | None = None,
    wait_for_port: bool = False,
) -> None:
    """Serves until cancelled, on asyncio. Port 0 takes a free one, and without a token it makes one.

    `on_ready` gets the sign-in link. The token is in its fragment, which browsers send to no server.
    `hosts` are the names to answer to besides `host`, `localhost` and addresses. `tz` and `agents` are as
    for `create_app`. With `wait_for_port`, a port that is in use is taken once it is free.
    """
    token = secrets.token_urlsafe(24) if token is None else token.strip()
    app = create_app(scheduler, auth=token, hosts=[host, *hosts], tz=tz, agents=agents)
    with await _listener(host, port, wait_for_port) as listener:
        on_ready(f"{_url_of(host, listener)}/#token={quote(token, safe='')}")
        await _run(app, listener, on_stop=app.end_streams)


async def serve_webhooks(
    scheduler: Scheduler,
    *,
    host: str = "127.0.0.1",
    port: int,
    on_ready: Callable[[str], object],
    wait_for_port: bool = False,
) -> None:
    """As `serve`, for the webhooks' addresses and nothing else. `on_ready` gets the URL that their paths follow."""
    with await _listener(host, port, wait_for_port) as listener:
        on_ready(_url_of(host, listener))
        await _run(create_webhook_app(scheduler), listener)


async def _run(app: ASGIApp, listener: socket.socket, on_stop: Callable[[], None] = lambda: None) -> None:
    server = _Server(
        uvicorn.Config(app, lifespan="off", ws="none", log_config=None, access_log=False, server_header=False)
    )
    # A task of asyncio's own, which the caller's cancellation does not reach: uvicorn must be asked.
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        on_stop()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([serving], timeout=GRACE)
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            while not (await asyncio.wait([serving], timeout=GRACE))[0]:
                for request in server.server_state.tasks:  # those that wait for a store that hangs
                    request.cancel()


def _url_of(host: str, listener: socket.socket) -> str:
    reachable = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
    address = f"[{reachable}]" if ":" in reachable else reachable
    return f"http://{address}:{listener.getsockname()[1]}"


async def _listener(host: str, port: int, wait_for_port: bool) -> socket.socket:
    while True:
        try:
            return listen(host, port)
        except PortInUse:
            if not wait_for_port:
                raise
            await anyio.sleep(TRY_PORT_EVERY)


def listen(host: str, port: int) -> socket.socket:
    """A listening socket, or a `WakefulError` that says why there is none."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, whole(port, "port", most=65535)), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise PortInUse(f"Port {port} on {host} is in use. Choose another port.") from None
        raise WakefulError(f"Cannot listen on {host} port {port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # which its connections inherit
    return listener
