"""JSON responses, and the one shape that every refusal has."""

from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ...kernel import codec
from ...kernel.errors import Conflict, InvalidInput, NotFound


class Refusal(HTTPException):
    """A request that is turned down with this status. `field` names what was wrong with it."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(status, message)
        self.field = field


def json_reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(codec.dumps(value), status, headers, media_type="application/json")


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
    return json_reply({"error": message, "field": getattr(error, "field", None)}, status, headers)


async def on_error(request: Request, error: Exception) -> Response:
    return error_reply(error)
