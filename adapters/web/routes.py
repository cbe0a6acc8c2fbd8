"""The routes that a table of operations makes."""

import re
from collections.abc import Iterable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from . import idempotency
from .replies import reply_of
from .routing import Operation
from .site import Site


async def _answer(operation: Operation, site: Site, request: Request) -> Response:
    call = await operation.call_of(site, request)
    if operation.writes and (key := request.headers.get(idempotency.KEY.name)) is not None:
        return await idempotency.answer_once(operation, call, key)
    return reply_of(await operation.run(call), operation.status)


def routes_of(operations: Iterable[Operation], site: Site) -> list[Route]:
    """One route for each path. Names may hold slashes, so longer paths are tried first."""
    by_path: dict[str, dict[str, Operation]] = {}
    for operation in operations:
        by_path.setdefault(operation.path, {})[operation.method] = operation

    def route(path: str, methods: dict[str, Operation]) -> Route:
        async def endpoint(request: Request) -> Response:
            return await _answer(
                methods["GET" if request.method == "HEAD" else request.method], site, request
            )

        return Route(
            re.sub(r"\{(series|scope|mission|run|owner|signal)\}", r"{\1:path}", path),
            endpoint,
            methods=list(methods),
        )

    ordered = sorted(by_path, key=lambda path: (-path.count("/"), "{" in path))
    return [route(path, by_path[path]) for path in ordered]
