"""Who may come in: the holder of a token, whoever the host's own check lets through, or anyone.

A browser trades the token for two things. A cookie opens the pages' files, which hold no data. A key,
kept in the origin's own storage and sent as a bearer token, opens the API. Browsers send a cookie to
every port of a host, so no cookie ever opens the API.
"""

import hashlib
import hmac
import inspect
import re
from collections.abc import Awaitable, Callable
from enum import Enum

from starlette.requests import Request
from starlette.responses import Response

from ...kernel.errors import InvalidInput
from .replies import Refusal, json_reply

SESSION_SECONDS = 30 * 86400


class NoAuth(Enum):
    NO_AUTH = "NO_AUTH"


NO_AUTH = NoAuth.NO_AUTH

Check = Callable[[Request], Awaitable[bool] | bool]
Auth = str | Check | NoAuth


def checked_token(token: str, field: str = "token") -> str:
    if not re.fullmatch(r"[!-~]{1,1000}", token.strip()):
        raise InvalidInput(field, "it must be 1 to 1,000 ASCII characters, with no spaces.")
    return token.strip()


class Token:
    """Sign-ins are signed and not stored, so they hold in every process that has the same token."""

    def __init__(self, token: str, now: Callable[[], float]) -> None:
        self.token = checked_token(token)
        self._now = now
        # Stretched, so that a cookie is of little use for guessing a short token.
        self._secret = hashlib.pbkdf2_hmac("sha256", self.token.encode(), b"wakeful sign-in", 20_000)

    def opens_api(self, request: Request) -> bool:
        return self._is_presented(request) or self._is_signed("api", _bearer(request))

    def opens_pages(self, request: Request) -> bool:
        return self._is_signed("pages", request.cookies.get(_cookie(request), "")) or self.opens_api(request)

    async def session(self, request: Request) -> Response:
        """POST signs a browser in, and DELETE takes its cookie back."""
        if request.method == "DELETE":
            response, value, age = Response(status_code=204), "", 0
        elif self._is_presented(request):
            ends = str(int(self._now()) + SESSION_SECONDS)
            response = json_reply({"key": self._sign("api", ends)})
            value, age = self._sign("pages", ends), SESSION_SECONDS
        else:
            raise Refusal(403, "A sign-in cannot renew itself. Send the token.", "Authorization")
        # With no path it belongs to the folder that the browser sees, whatever a proxy has rewritten.
        secure = request.url.scheme == "https"
        response.set_cookie(_cookie(request), value, age, path=None, secure=secure, httponly=True)
        return response

    def _is_presented(self, request: Request) -> bool:
        return hmac.compare_digest(_bearer(request).encode(), self.token.encode())

    def _sign(self, purpose: str, ends: str) -> str:
        return f"{ends}.{hmac.new(self._secret, f'{purpose} {ends}'.encode(), 'sha256').hexdigest()}"

    def _is_signed(self, purpose: str, value: str) -> bool:
        parts = re.fullmatch(r"([0-9]{1,12})\.[0-9a-f]{64}", value)
        if parts is None or int(parts[1]) <= self._now():
            return False
        return hmac.compare_digest(value, self._sign(purpose, parts[1]))


def _bearer(request: Request) -> str:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    return value.strip() if scheme.lower() == "bearer" else ""


def _cookie(request: Request) -> str:
    """One name for each port, so that two dashboards on a machine do not sign each other out."""
    port = re.search(r":([0-9]+)$", request.headers.get("host", ""))
    return f"wakeful_{port[1]}" if port else "wakeful"


def guard_of(auth: object, now: Callable[[], float]) -> Token | Check | NoAuth:
    if isinstance(auth, str) and auth.strip():
        return Token(auth, now)
    if auth is NO_AUTH:
        return NO_AUTH
    if callable(auth):
        return auth
    raise InvalidInput(
        "auth",
        "choose who may come in. Give a token, a function of the request that returns True, "
        "or NO_AUTH if the host already guards this path.",
    )


async def admits(guard: Token | Check | NoAuth, request: Request, *, page: bool) -> bool:
    if isinstance(guard, NoAuth):
        return True
    if isinstance(guard, Token):
        return guard.opens_pages(request) if page else guard.opens_api(request)
    answer = guard(request)
    return (await answer if inspect.isawaitable(answer) else answer) is True
