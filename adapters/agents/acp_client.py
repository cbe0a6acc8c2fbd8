"""The client's side of the Agent Client Protocol, for one prompt.

The SDK gives the messages their types, but its connection is not used: that handles each message in a task
of its own, and here a charge has to be booked before the next request for permission is looked at.
"""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import anyio.lowlevel
from acp import WIRE_VALIDATION_CONTEXT, RequestError, schema
from anyio.streams.buffered import BufferedByteReceiveStream
from pydantic import BaseModel, Field, ValidationError

from ...actors.host import log
from ...kernel.codec import dumps, loads
from ...kernel.errors import AgentFailed
from ..process.children import Child

Answer = TypeVar("Answer", bound=BaseModel)

MAX_MESSAGE = 64 << 20
MAX_OPEN_CALLS = 1000


class _Models(BaseModel):
    current: str | None = Field(None, alias="currentModelId")


class OpenedSession(schema.LoadSessionResponse):
    """Agents offer their models as an option of the session, or in the older `models`."""

    models: _Models | None = None

    @property
    def model_option(self) -> schema.SessionConfigOptionSelect | None:
        selects = (
            each for each in self.config_options or () if isinstance(each, schema.SessionConfigOptionSelect)
        )
        return next((each for each in selects if each.category == "model"), None)

    @property
    def model(self) -> str | None:
        if option := self.model_option:
            return option.current_value
        return self.models.current if self.models else None


class NewSession(OpenedSession):
    session_id: str = Field(alias="sessionId")


class PromptAnswer(schema.PromptResponse):
    usage: Any = None  # agents send it, though the SDK has no field for it


class Client:
    """Reads only while it waits for an answer, and deals with each message before it reads the next."""

    def __init__(self, child: Child) -> None:
        self.allowed: Collection[str] = ()  # the kinds of tool that get permission
        self.stopping: Callable[[], bool] = bool
        self.on_update: Callable[[Any], Awaitable[None]] | None = None
        self.denied: dict[str, None] = {}
        self._child = child
        self._lines = BufferedByteReceiveStream(child.stdout)
        self._sending = anyio.Lock()
        self._kinds: dict[str, str] = {}  # of the latest tool calls, by id
        self._requests = 0

    async def ask(self, method: str, answer: type[Answer], **params: Any) -> Answer:
        """Raises `RequestError` if the agent answers with an error, and `AgentFailed` if it is gone."""
        self._requests += 1
        await self._send(id=self._requests, method=method, params=params)
        while (message := await self._next_answer()) is not None:
            if message.get("id") != self._requests:
                continue
            if isinstance(error := message.get("error"), dict):
                raise RequestError(error.get("code", 0), str(error.get("message")), error.get("data"))
            try:
                return answer.model_validate(message.get("result") or {}, context=WIRE_VALIDATION_CONTEXT)
            except ValidationError as invalid:
                raise AgentFailed(f"{self._child.name} gave no ACP answer to {method}: {invalid}") from None
        with anyio.move_on_after(3):
            await self._child.wait()
        raise self._child.failure()

    async def notify(self, method: str, **params: Any) -> None:
        await self._send(method=method, params=params)

    async def pass_over_updates(self, *, quiet: float) -> None:
        """Reads on until the agent has sent nothing for `quiet` seconds."""
        while True:
            with anyio.move_on_after(quiet) as silence:
                message = await self._receive()
            if silence.cancelled_caught or message is None:
                return
            await self._handle(message)

    async def hang_up(self) -> None:
        """Closes the agent's input, and reads on until it has gone."""
        self._child.stdin.finish()
        while await self._next_answer() is not None:
            pass

    async def _send(self, **message: Any) -> None:
        async with self._sending:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):  # the next read says why
                await self._child.stdin.send(dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _next_answer(self) -> dict[str, Any] | None:
        while (message := await self._receive()) is not None and "method" in message:
            await self._handle(message)
        return message

    async def _receive(self) -> dict[str, Any] | None:
        """None once the agent has closed its output."""
        while True:
            await anyio.lowlevel.checkpoint()
            try:
                message = loads(await self._lines.receive_until(b"\n", MAX_MESSAGE))
            except anyio.IncompleteRead:
                return None
            except anyio.DelimiterNotFound:
                raise AgentFailed(f"{self._child.name} sent a line of over {MAX_MESSAGE >> 20} MB") from None
            except ValueError:  # a banner, or a log line
                continue
            if isinstance(message, dict):
                return message

    async def _handle(self, message: dict[str, Any]) -> None:
        method, params = message.get("method"), message.get("params")
        if method is not None and "id" in message:
            await self._send(id=message["id"], **self._answer(method, params))
        elif method == "session/update" and self.on_update is not None:
            if (update := self._update(params)) is not None:
                await self.on_update(update)

    def _update(self, params: object) -> Any:
        try:
            update = schema.SessionNotification.model_validate(params, context=WIRE_VALIDATION_CONTEXT).update
        except ValidationError as error:
            log.debug("%s sent an update that is not understood: %s", self._child.name, error)
            return None
        if isinstance(update, schema.ToolCallStart | schema.ToolCallProgress) and update.kind:
            self._kinds[update.tool_call_id] = update.kind
            if len(self._kinds) > MAX_OPEN_CALLS:
                del self._kinds[next(iter(self._kinds))]
        return update

    def _answer(self, method: str, params: object) -> dict[str, Any]:
        if method != "session/request_permission":  # files, terminals and forms are not on offer
            return {"error": RequestError.method_not_found(method).to_error_obj()}
        option = None
        with suppress(ValidationError):
            asked = schema.RequestPermissionRequest.model_validate(params, context=WIRE_VALIDATION_CONTEXT)
            option = None if self.stopping() else self._choose(asked)
        outcome = {"outcome": "cancelled"} if option is None else {"outcome": "selected", "optionId": option}
        return {"result": {"outcome": outcome}}

    def _choose(self, asked: schema.RequestPermissionRequest) -> str | None:
        """Never "always", which the agent would remember outside this run."""
        kind = asked.tool_call.kind or self._kinds.get(asked.tool_call.tool_call_id, "other")
        options = {option.kind: option.option_id for option in asked.options}
        if kind in self.allowed and "allow_once" in options:
            return options["allow_once"]
        self.denied[kind] = None
        return options.get("reject_once")
