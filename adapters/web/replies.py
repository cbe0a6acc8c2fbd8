"""JSON responses, and the one shape that every refusal has."""

from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ...kernel import codec
from ...kernel.errors import Conflict, InvalidInput, NotFound
from ..display.views import view


class Refusal(HTTPException):
    """A request that is turned down with this status. `field` names what was wrong with it."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(status, message)
        self.field = field


class Unauthorized(Refusal):
    """`reason` is for the person at a browser."""

    def __init__(self, reason: str) -> None:
        super().__init__(401, f"Authorization: send the token as 'Bearer TOKEN'. {reason}", "Authorization")
        self.reason = reason
        self.headers = {"www-authenticate": "Bearer"}


def json_reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(codec.dumps(value), status, headers, media_type="application/json")


def reply_of(result: Any, status: int) -> Response:
    """For what a handler returns."""
    if isinstance(result, Response):
        return result
    return Response(status_code=204) if result is None else json_reply(view(result), status)


def error_reply(error: Exception) -> Response:
    """For an `HTTPException` or a `WakefulError`. What is not the caller's fault is the store's."""
    status, message, headers = 503, str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, InvalidInput):
        status = 422
    elif isinstance(error, NotFound):
        status = 404
    elif isinstance(error, Conflict):
        status = 409
    body = {"error": message, "field": getattr(error, "field", None)}
    return json_reply(
        body | ({"reason": error.reason} if isinstance(error, Unauthorized) else {}), status, headers
    )


async def on_error(request: Request, error: Exception) -> Response:
    return error_reply(error)
