"""What `wakeful serve` listens on: the dashboard's port, and one for the webhooks alone."""

import os
import socket
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import click
from attrs import frozen

from ...actors.api.scheduler import Scheduler
from ...kernel.errors import WakefulError
from ...kernel.model import webhook
from ..hosting.extras import missing_extra
from ..hosting.opening import open_scheduler
from .commands import options
from .console import STDERR, Console
from .invocation import Invocation

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8787

WebServer = Callable[[Scheduler], Coroutine[Any, Any, None]]  # serves until it is cancelled

_PORT = click.IntRange(0, 65535)

port_options = options(
    click.option("--port", type=_PORT, metavar="N", help=f"The dashboard's. Default {DEFAULT_PORT}."),
    click.option("--host", metavar="ADDRESS", help=f"The dashboard's. Default {LOOPBACK}."),
    click.option(
        "--allow-host", "web_names", metavar="NAME", multiple=True, help="A DNS name by which it is reached."
    ),
    click.option("--no-web", is_flag=True, help="Serve no dashboard or API."),
    click.option(
        "--webhook-port",
        type=_PORT,
        metavar="N",
        help="Serve the webhooks here too, with no dashboard or API.",
    ),
    click.option("--webhook-host", metavar="ADDRESS", help=f"That port's address. Default {LOOPBACK}."),
)


@frozen
class Address:
    host: str
    port: int


@frozen
class Ports:
    dashboard: Address | None
    names: tuple[str, ...]  # that the dashboard answers to
    token: str | None
    webhooks: Address | None


def chosen_ports(flags: dict[str, Any]) -> Ports:
    """Takes `port_options` out of `flags`, and the token out of the environment."""
    host, port, no_web = flags.pop("host"), flags.pop("port"), flags.pop("no_web")
    webhook_host, webhook_port = flags.pop("webhook_host"), flags.pop("webhook_port")
    if no_web and (port is not None or host is not None):
        raise click.UsageError("--no-web does not go with --port or --host.")
    if webhook_port is None and webhook_host is not None:
        raise click.UsageError("--webhook-host needs --webhook-port.")
    dashboard = None if no_web else Address(host or LOOPBACK, DEFAULT_PORT if port is None else port)
    if webhook_port and dashboard and webhook_port == dashboard.port:
        raise click.UsageError(
            f"--webhook-port {webhook_port} is the dashboard's port. Choose another, or add --no-web."
        )
    webhooks = None if webhook_port is None else Address(webhook_host or LOOPBACK, webhook_port)
    token = os.environ.pop("WAKEFUL_TOKEN", "").strip() or None
    return Ports(dashboard, flags.pop("web_names"), token, webhooks)


async def web_servers(
    ports: Ports, invocation: Invocation, tz: str | None, console: Console
) -> list[WebServer]:
    """Raises if one of them could not start, so call it before any run does."""
    if ports.dashboard is None and ports.webhooks is None:
        return []
    try:
        from ..web import auth, server
    except ImportError:
        if ports.webhooks:
            raise WakefulError(str(missing_extra("--webhook-port", "web"))) from None
        console.say(str(missing_extra("No dashboard: it", "web")), STDERR)
        return []
    has_predecessor = await _is_served_from_here(invocation)

    def tried(address: Address, what: str, flags: str) -> dict[str, Any]:
        try:
            server.listen(address.host, address.port).close()
        except WakefulError as error:
            if not (has_predecessor and isinstance(error, server.PortInUse)):
                raise WakefulError(f"{error} See {flags}.") from None
            console.say(
                f"Port {address.port} is in use, and another process here is firing this store. "
                f"{what} starts when the port is free."
            )
        return {"host": address.host, "port": address.port, "wait_for_port": has_predecessor}

    def announce_dashboard(link: str) -> None:
        """A token that lasts is kept out of logs."""
        shown = f"{link.partition('#')[0]} (sign in with WAKEFUL_TOKEN)" if ports.token else link
        console.say(f"Dashboard: {shown}")

    def announce_webhooks(url: str) -> None:
        console.say(f"Webhooks: {url}{webhook.PREFIX}")

    servers: list[WebServer] = []
    if ports.dashboard:
        where = tried(ports.dashboard, "The dashboard", "--port and --no-web")
        token = ports.token and auth.checked_token(ports.token, "WAKEFUL_TOKEN")
        servers.append(
            partial(server.serve, **where, hosts=ports.names, tz=tz, token=token, on_ready=announce_dashboard)
        )
    if ports.webhooks:
        where = tried(ports.webhooks, "The webhooks' server", "--webhook-port")
        servers.append(partial(server.serve_webhooks, **where, on_ready=announce_webhooks))
    return servers


async def _is_served_from_here(invocation: Invocation) -> bool:
    """Whether a process on this machine fires the store. If it has the port, it lets go as it starts to drain."""
    if invocation.missing:
        return False
    async with open_scheduler(invocation.location) as manager:
        return any(node.host == socket.gethostname() for node in (await manager.status()).nodes)
