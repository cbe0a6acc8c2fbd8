"""Who may come in: the holder of a token, whoever the host's own check lets through, or anyone.

A browser trades the token for two things. A cookie opens the pages' files, which hold no data. A key,
kept in the origin's own storage and sent as a bearer token, opens the API. Browsers send a cookie to
every port of a host, so no cookie ever opens the API.
"""

import hashlib
import hmac
import inspect
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

import anyio
from starlette.requests import Request
from starlette.responses import Response

from ...actors.api import clients
from ...kernel.errors import InvalidInput, WakefulError
from .replies import Refusal, Unauthorized, error_reply, json_reply
from .site import Site

SESSION_DAYS = 30
SESSION_SECONDS = SESSION_DAYS * 86400
SHORTEST_TOKEN = 16
PAGES_PATIENCE = 0.5  # seconds, for the store to say whether a sign-in was ended

_SIGNED = re.compile(r"([0-9]{1,12})\.([0-9a-f]{24})\.[0-9a-f]{64}")


class NoAuth(Enum):
    NO_AUTH = "NO_AUTH"


NO_AUTH = NoAuth.NO_AUTH

Check = Callable[[Request], Awaitable[bool] | bool]
Auth = str | Check | NoAuth


def checked_token(token: str, field: str = "token") -> str:
    """For a server that listens by itself, where nothing else stands between a guess and the API."""
    if len(token := _well_formed(token, field)) < SHORTEST_TOKEN:
        raise InvalidInput(
            field,
            f"it has {len(token)} characters, so it could be guessed. Give it at least {SHORTEST_TOKEN}. "
            'To make one: python3 -c "import secrets; print(secrets.token_urlsafe(24))"',
        )
    return token


def _well_formed(token: str, field: str) -> str:
    if not re.fullmatch(r"[!-~]{1,1000}", token.strip()):
        raise InvalidInput(field, "it must be up to 1,000 ASCII characters, with no spaces.")
    return token.strip()


class _SignIn(NamedTuple):
    """A browser's key and its cookie are two signatures of one of these."""

    ends: int  # seconds since 1970
    id: str


class Token:
    """Sign-ins are signed, so they hold in every process with the same token. The store lists those that were ended."""

    def __init__(self, token: str, site: Site) -> None:
        self.token = _well_formed(token, "token")
        self._site = site
        # Stretched, so that a cookie is of little use for guessing a short token.
        self._secret = hashlib.pbkdf2_hmac("sha256", self.token.encode(), b"wakeful sign-in", 20_000)

    async def check_api(self, request: Request) -> None:
        """While the store cannot say whether a key was ended, its error is the answer."""
        if not self._is_presented(request):
            await self._check_not_ended(self._verified("api", _bearer(request)))

    async def check_pages(self, request: Request) -> None:
        """They hold no data, and must load while the store is away, so that the operator can see that it is."""
        if self._is_presented(request):
            return
        key = _bearer(request)
        sign_in = (
            self._verified("api", key)
            if _SIGNED.fullmatch(key)
            else self._verified("pages", _cookie(request))
        )
        with anyio.move_on_after(PAGES_PATIENCE), suppress(WakefulError):
            if self._site.attached:
                await self._check_not_ended(sign_in)

    async def sign_in(self, request: Request) -> Response:
        if not self._is_presented(request):
            raise Refusal(403, "A sign-in cannot renew itself. Send the token.", "Authorization")
        sign_in = _SignIn(int(self._site.seconds()) + SESSION_SECONDS, secrets.token_hex(12))
        response = json_reply({"key": self._sign("api", sign_in)})
        return _with_cookie(response, request, self._sign("pages", sign_in), SESSION_SECONDS)

    async def sign_out(self, request: Request) -> Response:
        """Either the key or the cookie ends both. The cookie is taken back even if the store cannot be told."""
        given = set()
        for purpose, value in (("api", _bearer(request)), ("pages", _cookie(request))):
            with suppress(Unauthorized):
                given.add(self._verified(purpose, value))
        response = Response(status_code=204)
        try:
            for sign_in in given:
                await clients.sign_out(self._site.scheduler, sign_in.id, sign_in.ends)
        except (WakefulError, Refusal) as error:
            response = error_reply(error)
        return _with_cookie(response, request, "", 0)

    def _is_presented(self, request: Request) -> bool:
        return hmac.compare_digest(_bearer(request).encode(), self.token.encode())

    def _sign(self, purpose: str, sign_in: _SignIn) -> str:
        text = f"{sign_in.ends}.{sign_in.id}"
        return f"{text}.{hmac.new(self._secret, f'{purpose} {text}'.encode(), 'sha256').hexdigest()}"

    def _verified(self, purpose: str, value: str) -> _SignIn:
        if (parts := _SIGNED.fullmatch(value)) is None:
            raise Unauthorized("That is not this server's token." if value else "You are not signed in.")
        sign_in = _SignIn(int(parts[1]), parts[2])
        if not hmac.compare_digest(value, self._sign(purpose, sign_in)):
            raise Unauthorized(
                "The server's token has changed since you signed in. "
                "`wakeful serve` makes a new one at each start, unless WAKEFUL_TOKEN is set."
            )
        if sign_in.ends <= self._site.seconds():
            raise Unauthorized(f"Your sign-in has expired. One lasts {SESSION_DAYS} days.")
        return sign_in

    async def _check_not_ended(self, sign_in: _SignIn) -> None:
        if await clients.is_signed_out(self._site.scheduler, sign_in.id):
            raise Unauthorized("You signed out, in this tab or another.")


def _bearer(request: Request) -> str:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    return value.strip() if scheme.lower() == "bearer" else ""


def _cookie_name(request: Request) -> str:
    """One for each port, so that two dashboards on a machine do not sign each other out."""
    port = re.search(r":([0-9]+)$", request.headers.get("host", ""))
    return f"wakeful_{port[1]}" if port else "wakeful"


def _cookie(request: Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def _with_cookie(response: Response, request: Request, value: str, age: int) -> Response:
    """With no path it belongs to the folder that the browser sees, whatever a proxy has rewritten."""
    secure = request.url.scheme == "https"
    response.set_cookie(_cookie_name(request), value, age, path=None, secure=secure, httponly=True)
    return response


def guard_of(auth: object, site: Site) -> Token | Check | NoAuth:
    if isinstance(auth, str) and auth.strip():
        return Token(auth, site)
    if auth is NO_AUTH:
        return NO_AUTH
    if callable(auth):
        return auth
    raise InvalidInput(
        "auth",
        "choose who may come in. Give a token, a function of the request that returns True, "
        "or NO_AUTH if the host already guards this path.",
    )


async def check(guard: Token | Check | NoAuth, request: Request, *, page: bool) -> None:
    """Raises unless the request may come in."""
    if isinstance(guard, Token):
        await (guard.check_pages(request) if page else guard.check_api(request))
    elif not isinstance(guard, NoAuth):
        answer = guard(request)
        if (await answer if inspect.isawaitable(answer) else answer) is not True:
            raise Refusal(
                403, "You are not allowed in. Sign in to the application that hosts this dashboard."
            )
