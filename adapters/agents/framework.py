"""What the adapters for agent frameworks share: a turn in a session, with its history, spend and tool."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypedDict

from attrs import Factory, define

from ...actors.api.scheduler import Scheduler
from ...kernel.codec import storable
from ...kernel.errors import AgentFailed, InvalidInput, OverBudget, RunEnded, shown, suggestion
from ...kernel.model.schedule import Target
from ...kernel.model.wake import Wake
from ..tool import ScheduleTool
from .bridge import Bridge, interrupted, on_host, tell_host
from .history.codec import Codec, M
from .history.conversations import Conversations, History, Limits
from .outages import retry_for, was_refused
from .pricing import Prices, Pricing, Usage
from .steps import log_output, log_step, log_tool

MAX_TOOLS_NOTED = 20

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


@define(eq=False)
class Exchange:
    """One turn in progress. A framework's hooks report to it."""

    session: str
    prompt: str
    wake: Wake | None  # None in the host's own conversation
    tool: ScheduleTool | None
    options: dict[str, Any]
    pricing: Pricing
    started: bool = False  # something has happened that a retry would repeat
    tools_called: list[str] = Factory(list)

    @property
    def spawned(self) -> bool:
        return self.wake is not None and self.wake.target is Target.SPAWN

    def check(self) -> None:
        """Called before each model call, so that nothing starts after an interrupt."""
        if interrupted():
            raise RunEnded("The run was interrupted, so nothing more may start.")

    def calling(self, tool: str, arguments: object) -> None:
        self.check()
        self.started = True
        self.tools_called.append(storable(f"{tool}({arguments})", 200))
        del self.tools_called[:-MAX_TOOLS_NOTED]
        if self.wake is not None:
            tell_host(partial(log_tool, self.wake, tool, arguments))

    def returned(self, output: object) -> None:
        """What a tool returned, or the error that it raised."""
        if self.wake is not None:
            tell_host(
                partial(log_output, self.wake, repr(output) if isinstance(output, BaseException) else output)
            )

    async def spend(self, usage: Usage, *, final: bool) -> None:
        """Books a model call. If it reaches a ceiling, only a `final` answer is allowed to come out."""
        self.started = True
        if self.wake is not None:
            spend = partial(_book, self.wake, usage, self.pricing.usd(usage))
            with suppress(OverBudget):  # it was booked, and the interrupt is on its way
                await on_host(spend, finishing=final)


async def _book(wake: Wake, usage: Usage, usd: float | None) -> None:
    log_step(wake, usage, usd)
    await wake.spend(usd=usd, tokens=usage.tokens)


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
        try:
            return await self._take_turn(exchange)
        except Exception as error:
            if not exchange.started and (retry := retry_for(error)):
                raise retry from error
            if not exchange.started and was_refused(error):
                raise AgentFailed(f"{type(error).__name__}: {error}", spent_nothing=True) from error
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
            exchange, lambda history: self._bridge.run(partial(self._run, exchange, history))
        )


async def call_tool(tool: ScheduleTool, arguments: Any) -> str:
    return (await on_host(partial(tool.call, arguments))).text


def reply_text(output: object) -> str | None:
    """Structured output becomes JSON."""
    from pydantic_core import to_json

    return output if output is None or isinstance(output, str) else to_json(output, fallback=str).decode()
