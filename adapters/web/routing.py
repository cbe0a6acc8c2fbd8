"""What an operation is, and how a request becomes a call to one."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import anyio
from attrs import frozen
from starlette.requests import ClientDisconnect, Request

from ...actors.api.scheduler import Scheduler
from ...actors.context import started_in
from ...kernel import exact
from ...kernel.checks import text, whole
from ...kernel.errors import InvalidInput, shown, suggestion
from ...kernel.model.parsing import parse_number
from .replies import Refusal
from .site import Site

T = TypeVar("T")

MAX_BODY = 4 * 1024 * 1024
BODY_PATIENCE = 30.0


@frozen
class Param:
    """A query parameter, a header or a body field. Its kind is a schedule's, `dollars`, `json` or `list` (of text)."""

    name: str
    kind: str
    help: str
    default: Any = None
    choices: Sequence[str] = ()
    least: int = 1  # for a count
    most: int = 200
    required: bool = False

    def read(self, value: Any) -> Any:
        """Checks what the scheduler would take on trust. Durations and budgets are left to the kernel."""
        if value is None:
            if self.required:
                raise InvalidInput(self.name, f"it is missing. {self.help}")
            return self.default
        if self.kind == "count":
            return whole(parse_number(value, self.name), self.name, least=self.least, most=self.most)
        if self.kind == "dollars":
            return parse_number(value, self.name)
        if self.kind == "flag" and not isinstance(value, bool):
            raise InvalidInput(self.name, f"{shown(value)} is neither true nor false.")
        if self.kind == "list":
            items = value.split(",") if isinstance(value, str) else value
            if not isinstance(items, list) or len(items) > self.most:
                raise InvalidInput(self.name, f"{shown(value)} is not a list of up to {self.most} strings.")
            return [self._word(item) for item in items]
        return self._word(value) if self.kind in ("text", "choice") else value

    def _word(self, value: Any) -> str:
        word = text(self.name, value, MAX_BODY)
        if self.choices and (word := word.strip().lower()) not in self.choices:
            hint = suggestion(word, self.choices)
            raise InvalidInput(self.name, f"{shown(value)} is not one of {', '.join(self.choices)}.{hint}")
        return word


@frozen
class Call:
    """`given` holds the path, query, header and body parameters. A schedule's own fields are in `fields`."""

    site: Site
    given: Mapping[str, Any]
    fields: Mapping[str, Any]
    prefix: str  # where the app is mounted

    @property
    def scheduler(self) -> Scheduler:
        return self.site.scheduler

    def __getitem__(self, name: str) -> Any:
        return self.given[name]


@frozen
class Page(Generic[T]):
    items: list[T]
    next: str | None  # pass as `after`; None on the last page


async def page(call: Call, read: Callable[..., Awaitable[list[T]]], cursor: Callable[[T], str]) -> Page[T]:
    limit = call["limit"]
    items = await read(limit=limit + 1, after=call["after"])
    return Page(items[:limit], cursor(items[limit - 1]) if len(items) > limit else None)


@frozen
class Operation:
    """The handler's name, docstring and return type describe it in the OpenAPI document.

    `answer_of` makes the handler's answer from what its write's transaction returns, so that an idempotency key can
    keep that answer in the same commit. It is None for a handler that has more to do after its first write.
    """

    method: str
    path: str
    handler: Callable[[Call], Awaitable[Any]]
    query: Sequence[Param] = ()
    body: Sequence[Param] = ()
    headers: Sequence[Param] = ()
    takes_schedule: bool = False
    status: int = 200
    media_type: str = "application/json"
    answer_of: Callable[[Any], Any] | None = lambda result: result
    only_reads: bool = False  # though it is no GET

    @property
    def writes(self) -> bool:
        return self.method != "GET" and not self.only_reads

    async def call_of(self, site: Site, request: Request) -> Call:
        query: dict[str, str] = {}
        for name, value in request.query_params.multi_items():
            if value:
                query[name] = f"{query[name]},{value}" if name in query else value
        body = {} if self.method == "GET" else await _read_body(request)
        given = request.path_params | _read(self.query, query)
        given |= {each.name: each.read(request.headers.get(each.name) or None) for each in self.headers}
        if not self.takes_schedule:
            given |= _read(self.body, body)
        return Call(site, given, body, request.scope.get("root_path", ""))

    async def run(self, call: Call) -> Any:
        token = started_in.set(None)  # a request is the operator's, even if a run started the server
        try:
            return await self.handler(call)
        finally:
            started_in.reset(token)


def _read(params: Sequence[Param], given: Mapping[str, Any]) -> dict[str, Any]:
    names = [param.name for param in params]
    for name in given:
        if name not in names:
            hint = suggestion(name, names) or f" This request takes: {', '.join(names) or 'none'}."
            raise InvalidInput(shown(name).strip("'"), f"there is no such field.{hint}")
    return {param.name: param.read(given.get(param.name)) for param in params}


async def read_bytes(request: Request, *, keep: bool = True) -> bytes:
    """The body. One that is too long is refused as soon as that is known. Without `keep` it is only counted."""
    if re.fullmatch("[0-9]{1,20}", declared := request.headers.get("content-length", "")):
        _check_size(int(declared))
    chunks, size, more = [], 0, True
    try:
        with anyio.fail_after(BODY_PATIENCE):
            while more:
                message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                chunk, more = message.get("body", b""), message.get("more_body", False)
                _check_size(size := size + len(chunk))
                if keep:
                    chunks.append(chunk)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, "body: it did not arrive in full. Send it again.", "body") from None
    return b"".join(chunks)


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise Refusal(413, f"body: it is over the limit of {MAX_BODY:,} bytes. Send less at a time.", "body")


async def _read_body(request: Request) -> dict[str, Any]:
    data = await read_bytes(request)
    try:
        body = exact.loads(data.decode("utf-8-sig") or "{}")
    except exact.NumberTooLarge as error:
        raise InvalidInput("body", str(error)) from None
    except ValueError as error:
        raise Refusal(400, f"body: it is not JSON in UTF-8 ({error}).", "body") from None
    if not isinstance(body, dict):
        raise InvalidInput("body", 'it is not a JSON object. Send one such as {"name": "nightly"}.')
    return body
