"""What every request passes first: the Host, Origin and credential checks. It also sets the headers.

A request to a webhook goes to the webhooks' own app instead, which checks its signature.
"""

import ipaddress
import re
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...kernel.errors import WakefulError, shown
from ...kernel.model import webhook
from .auth import Check, NoAuth, Token, check
from .pages import POLICY, refusal_for, sign_in_page
from .replies import Refusal, Unauthorized, error_reply

HEADERS = {
    "content-security-policy": POLICY,
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


class Gate:
    def __init__(
        self, app: ASGIApp, guard: Token | Check | NoAuth, hosts: Collection[str], webhooks: ASGIApp
    ) -> None:
        self._app = app
        self._webhooks = webhooks
        self._guard = guard
        self._hosts = {"localhost", *map(_host_name, hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        try:
            instead = await self._check(request)
        except HTTPException as refusal:
            instead = refusal_for(request, refusal)
        except WakefulError as error:
            instead = error_reply(error)
        await (instead or self._app)(scope, receive, send_with_headers)

    async def _check(self, request: Request) -> ASGIApp | None:
        """What answers in place of the app, if anything."""
        path, root = request.scope["path"], request.scope.get("root_path", "")
        path = path.removeprefix(root) if path.startswith(f"{root}/") else path
        if path.startswith(webhook.PREFIX):
            return self._webhooks
        host = request.headers.get("host", "")
        if not self._serves(_host_name(host)):
            raise Refusal(
                400,
                f"Host: {shown(host)} is not served here. Add it with --allow-host, or to `hosts`.",
                "Host",
            )
        if path == "/healthz":
            return None
        page = request.method in ("GET", "HEAD") and (path == "/" or path.startswith("/static/"))
        if not page and _is_foreign(request.headers):
            raise Refusal(403, "Origin: pages of another origin may not use this API.", "Origin")
        if isinstance(self._guard, Token) and (request.method, path) == ("DELETE", "/session"):
            return None  # it ends only the sign-in that it is given
        try:
            await check(self._guard, request, page=page)
        except Unauthorized:
            if page and path == "/":
                return sign_in_page()
            raise
        return None

    def _serves(self, name: str) -> bool:
        """An address is always served: only a name can be pointed here by someone else's DNS."""
        if "*" in self._hosts or name in self._hosts:
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


def _host_name(host: str) -> str:
    return re.sub(r":[0-9]*$", "", host.strip().lower()).strip("[]")


def _is_foreign(headers: Headers) -> bool:
    """Whether a browser sent this for a page of another origin. Another port is another origin."""
    if site := headers.get("sec-fetch-site"):  # still right when a proxy has rewritten Host
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.lower().partition("://")[2] != headers.get("host", "").lower()
