"""A URL that takes JSON signed as Standard Webhooks specifies. Webhooks and the HTTP agent both use it."""

import base64
import hmac
import logging
import time
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import quote

import anyio
from attrs import frozen

from ...kernel import codec
from ...kernel.errors import AgentFailed, InvalidInput
from ...kernel.model.wake import RetryLater
from ..hosting.extras import missing_extra
from .retry_after import seconds_asked

if TYPE_CHECKING:
    import ssl

MAX_RESPONSE = 4 << 20
CONNECT_TIMEOUT = 10.0
DEFAULT_RETRY = 60

_posting = ContextVar("posting", default=False)


def _is_anothers(_: logging.LogRecord) -> bool:
    """httpx2 logs each request's whole URL. What it logs for the rest of the program is left alone."""
    return not _posting.get()


@frozen
class Response:
    status: int
    headers: Mapping[str, str]
    text: str
    cut: bool  # there was more than the limit

    @property
    def busy(self) -> bool:
        return self.status in (429, 503)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def retry_after(self, default: float) -> float:
        asked = seconds_asked(self.headers.get("retry-after", ""))
        return default if asked is None else asked


class Endpoint:
    """Messages give only its `name`, since a password or token can be anywhere else in a URL."""

    def __init__(self, url: str, secret: str | bytes) -> None:
        try:
            import httpx2
        except ImportError:
            raise missing_extra("A webhook or HTTP agent", "http") from None
        logging.getLogger("httpx2").addFilter(_is_anothers)
        try:
            given = httpx2.URL(url.strip())
        except (httpx2.InvalidURL, AttributeError, ValueError):
            given = httpx2.URL()
        if given.scheme not in ("http", "https") or not given.host or not 0 <= (given.port or 0) < 65536:
            raise InvalidInput("url", "it is not an HTTP URL. Write it like https://example.com/hook.")
        self.name = f"{given.scheme}://{given.netloc.decode()}"
        self._url = given.copy_with(username=None, password=None)
        self._auth = (given.username, given.password) if given.userinfo else None
        self._key = key_of(secret)
        basic = base64.b64encode(f"{given.username}:{given.password}".encode()).decode() * bool(self._auth)
        target = given.raw_path.decode()
        private = [
            given.password,
            basic,
            given.query.decode(),
            base64.b64encode(self._key).decode().rstrip("="),
        ]
        private += [each for each in (target, given.path, *given.params.values()) if len(each) >= 8]
        self._private = sorted(filter(None, private), key=len, reverse=True)

    @cached_property
    def _tls(self) -> "ssl.SSLContext":
        import httpx2

        return httpx2.create_ssl_context()

    async def post(self, message_id: str, payload: object, *, limit: int = MAX_RESPONSE) -> Response:
        """Raises `RetryLater` if nothing was sent, and `AgentFailed` if something may have been.

        Each request has its own connection: when a kept one drops, nobody can tell which of the two it was.
        """
        import httpx2

        body, received = codec.dumps(payload).encode(), bytearray()
        client = httpx2.AsyncClient(
            auth=self._auth,
            verify=self._tls,
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            follow_redirects=False,
            trust_env=self._url.host not in ("localhost", "127.0.0.1", "::1"),  # a proxy cannot reach those
        )
        headers = self._headers(quote(message_id, safe=":"), body)
        token = _posting.set(True)
        try:
            async with client, client.stream("POST", self._url, content=body, headers=headers) as response:
                with anyio.CancelScope() as reading:
                    async for chunk in response.aiter_bytes():
                        received += chunk[: limit + 1 - len(received)]
                        if len(received) > limit:
                            reading.cancel()  # unlike a break, this unwinds the client's nested generators
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise RetryLater(DEFAULT_RETRY, f"{self.name} cannot be reached ({self._cause(error)})") from None
        except httpx2.HTTPError as error:
            raise AgentFailed(f"{self.name} gave no complete answer ({self._cause(error)})") from None
        finally:
            _posting.reset(token)
        text = received[:limit].decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
        return Response(response.status_code, response.headers, text, len(received) > limit)

    def refusal(self, response: Response) -> str:
        if 300 <= response.status < 400:
            return f"{self.name} answered {response.status}. Redirects are not followed: give the final URL."
        said = " ".join(self._redacted(response.text).split())[:300]
        return f"{self.name} answered {response.status}" + (f": {said}" if said else "")

    def _headers(self, message_id: str, body: bytes) -> dict[str, str]:
        now = str(int(time.time()))
        return {
            "content-type": "application/json",
            "user-agent": "wakeful",
            "idempotency-key": message_id,
            "webhook-id": message_id,
            "webhook-timestamp": now,
            "webhook-signature": standard_signature(self._key, message_id, now, body),
        }

    def _cause(self, error: Exception) -> str:
        return self._redacted(str(error))[:300] or type(error).__name__

    def _redacted(self, text: str) -> str:
        for private in self._private:
            text = text.replace(private, "***")
        return text


def standard_signature(key: bytes, message_id: str, timestamp: str, body: bytes) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def key_of(secret: str | bytes) -> bytes:
    key = secret if isinstance(secret, bytes) else b""
    if isinstance(secret, str):
        encoded = secret.strip().removeprefix("whsec_").rstrip("=")
        try:
            key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except ValueError:
            key = b""
    if not key:
        raise InvalidInput(
            "secret", "it must be 'whsec_' and base64. Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return key
