"""Puts the gate, the API and the pages together."""

from collections.abc import Collection

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import Route

from ...actors.api.scheduler import Scheduler
from ...kernel.errors import WakefulError
from .api import OPERATIONS
from .auth import NO_AUTH, Auth, Token, guard_of
from .gate import Gate
from .inbound import WebhookApp
from .pages import page_routes
from .replies import on_error
from .routes import routes_of
from .site import Site


class Dashboard(Starlette):
    """Made by `create_app`. It has no lifespan and no task of its own, so it can be mounted anywhere."""

    def __init__(
        self, auth: Auth, hosts: Collection[str], tz: str | None, agents: Collection[str] | None
    ) -> None:
        self._site = Site(tz, agents)
        self._webhooks = WebhookApp()
        guard = guard_of(auth, self._site)
        routes = [*routes_of(OPERATIONS, self._site), *page_routes(self._site)]
        if isinstance(guard, Token):
            self._site.check_again = guard.check_api
            routes.append(Route("/session", guard.sign_in, methods=["POST"]))
            routes.append(Route("/session", guard.sign_out, methods=["DELETE"]))
        super().__init__(
            routes=routes,
            middleware=[Middleware(Gate, guard, hosts, self._webhooks)],
            exception_handlers={HTTPException: on_error, WakefulError: on_error},
        )

    def attach(self, scheduler: Scheduler) -> None:
        """Gives the app its scheduler, say from the host's lifespan. Until then the API answers 503."""
        self._site.attach(scheduler)
        self._webhooks.attach(scheduler)

    def end_streams(self) -> None:
        """Ends the open event streams, for which a server that is shutting down would wait."""
        for stream in self._site.streams:
            stream.cancel()


def create_app(
    scheduler: Scheduler | None = None,
    *,
    auth: Auth,
    hosts: Collection[str] | None = None,
    tz: str | None = None,
    agents: Collection[str] | None = None,
) -> Dashboard:
    """The dashboard and API as an ASGI app. Without `scheduler`, `attach` one later.

    `auth` is a token, a function of the request that returns True to let it in, or `NO_AUTH`.
    `hosts` are the names to answer to besides `localhost` and addresses: by default any, and with
    `NO_AUTH` none. `tz` is the zone of schedules that name none: by default UTC, and in the form the
    browser's. `agents` are the named agents that a client may choose: by default the scheduler's own.
    """
    if hosts is None:
        hosts = () if auth is NO_AUTH else ["*"]
    app = Dashboard(auth, [hosts] if isinstance(hosts, str) else hosts, tz, agents)
    if scheduler is not None:
        app.attach(scheduler)
    return app
