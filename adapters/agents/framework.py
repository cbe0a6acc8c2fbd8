"""What the adapters for agent frameworks share: a turn in a session, with its history, spend and tool."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypedDict

from ...actors.api.scheduler import Scheduler
from ...kernel.errors import InvalidInput, shown, suggestion
from ...kernel.model.wake import Wake
from ..tool import ScheduleTool
from ..tool.defaults import read_defaults
from .bridge import Bridge, on_host
from .exchange import Exchange
from .history.codec import Codec, M
from .history.conversations import Conversations, History, Limits
from .interception import stop_clients_retrying
from .outages import failure_for
from .pricing import Prices, Pricing

_TOOL_KEYWORDS = inspect.signature(ScheduleTool).parameters.keys() - {"scheduler", "session", "parent"}

RunOptions = Mapping[str, Any] | Callable[[str, Wake | None], Mapping[str, Any]]


class Settings(TypedDict, total=False):
    """The keywords of `FrameworkAgent`, which each adapter passes on."""

    state: str | os.PathLike[str] | None
    history: History[Any] | None
    tool: bool | Mapping[str, Any]
    prices: Prices | None
    options: RunOptions | None
    history_turns: int
    history_chars: int


class FrameworkAgent(ABC, Generic[M]):
    """An agent for `open_scheduler`. docs/agents.md describes the keywords."""

    codec: Codec[M]
    reserved: ClassVar[tuple[str, ...]] = ()  # options of a run that the adapter has to set

    def __init__(
        self,
        *,
        state: str | os.PathLike[str] | None = None,
        history: History[M] | None = None,
        tool: bool | Mapping[str, Any] = False,
        prices: Prices | None = None,
        options: RunOptions | None = None,
        history_turns: int = 20,
        history_chars: int = 200_000,
    ) -> None:
        if not isinstance(tool, bool | Mapping):
            raise InvalidInput("tool", f"{shown(tool)} is not allowed. Use True, or ScheduleTool's keywords.")
        self._tool = None if tool is False else {} if tool is True else dict(tool)
        for name in (self._tool or {}).keys() - _TOOL_KEYWORDS:
            raise InvalidInput("tool", f"{shown(name)} is not a keyword.{suggestion(name, _TOOL_KEYWORDS)}")
        read_defaults((self._tool or {}).get("defaults"))
        self._pricing = Pricing(prices)
        self._options = options if callable(options) else self._checked(options or {})
        self._conversations = Conversations(self.codec, state, history, Limits(history_turns, history_chars))
        self._bridge = Bridge()
        if state is None and history is None:
            self._without_state()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._bridge.aclose()

    async def __call__(self, wake: Wake) -> str | None:
        tool = None if self._tool is None else ScheduleTool.for_wake(wake.scheduler, wake, **self._tool)
        exchange = self._exchange(wake.session, wake.prompt, wake, tool)
        stop_clients_retrying()
        try:
            return await self._take_turn(exchange)
        except Exception as error:
            if failure := failure_for(error, started=exchange.started):
                raise failure from error
            raise

    async def chat(self, scheduler: Scheduler, session: str, text: str, **tool: Any) -> str | None:
        """A user's turn in `session`. It takes turns with wakes, and carries the reports that wait there.

        Keywords, such as the user's `tz` and `owner`, go to `ScheduleTool`. Nothing is charged to a budget.
        """
        mounted = (
            None if self._tool is None else ScheduleTool(scheduler, session=session, **self._tool | tool)
        )
        async with scheduler.turn(session) as turn:
            return await self._take_turn(self._exchange(turn.session, turn.message(text), None, mounted))

    async def messages(self, session: str) -> list[M]:
        """The history that the next turn in `session` will be given."""
        return await self._conversations.messages(session)

    async def forget(self, session: str) -> None:
        """Deletes what `state` holds of a session."""
        await self._conversations.forget(session)

    @abstractmethod
    async def _run(self, exchange: Exchange, history: list[M]) -> tuple[str | None, Sequence[M]]:
        """Runs on asyncio. Returns the reply and the turn's messages, from the prompt on.

        If the provider rejects `history`, it is called again with the same `exchange` and another history.
        """

    def _without_state(self) -> None:
        raise InvalidInput("state", "sessions need a place to be kept. Name a folder: state='sessions'.")

    def _checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        for name in options.keys() & set(self.reserved):
            raise InvalidInput("options", f"{name!r} is set by {type(self).__name__}. Leave it out.")
        return dict(options)

    def _exchange(self, session: str, prompt: str, wake: Wake | None, tool: ScheduleTool | None) -> Exchange:
        options = self._options(session, wake) if callable(self._options) else self._options
        return Exchange(session, prompt, wake, tool, self._checked(options), self._pricing)

    async def _take_turn(self, exchange: Exchange) -> str | None:
        return await self._conversations.take_turn(
            exchange,
            lambda history: self._bridge.run(partial(exchange.run, partial(self._run, exchange, history))),
        )


async def call_tool(tool: ScheduleTool, arguments: Any) -> str:
    return (await on_host(partial(tool.call, arguments))).text


def reply_text(output: object) -> str | None:
    """Structured output becomes JSON."""
    from pydantic_core import to_json

    return output if output is None or isinstance(output, str) else to_json(output, fallback=str).decode()
