"""What the adapters for agent frameworks share: a turn in a session, with its history, spend and tool."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Generic, Protocol, Self, TypedDict, TypeVar

import anyio
from attrs import Factory, define

from ...actors.api.scheduler import Scheduler
from ...actors.host import log
from ...kernel.checks import whole
from ...kernel.codec import dumps, storable
from ...kernel.errors import AgentFailed, InvalidInput, OverBudget, RunEnded, shown, suggestion
from ...kernel.model.schedule import Target
from ...kernel.model.wake import MAX_REPLY, Wake
from ..tool import ScheduleTool
from .bridge import Bridge, interrupted, on_host, tell_host
from .outages import retry_for, was_refused
from .pricing import Prices, Pricing, Usage
from .session_files import SessionFiles
from .steps import log_output, log_step, log_tool

M = TypeVar("M")  # a framework's own type of message

SAVE_DEADLINE = 10.0
MAX_TOOLS_NOTED = 20

_TOOL_KEYWORDS = inspect.signature(ScheduleTool).parameters.keys() - {"scheduler", "session", "parent"}

RunOptions = Mapping[str, Any] | Callable[[str, Wake | None], Mapping[str, Any]]


class History(Protocol[M]):
    """A host's own store of conversations, in the framework's messages. It is called on the host's loop."""

    async def load(self, session: str) -> Sequence[M]: ...

    async def append(self, session: str, messages: list[M]) -> None: ...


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

    def apology(self, error: BaseException | None = None) -> str:
        """What stands in the history for the reply of a turn that has none."""
        failed = isinstance(error, Exception) and not isinstance(error, OverBudget)
        note = f"This turn {f'failed ({type(error).__name__})' if failed else 'was interrupted'}."
        if self.tools_called:
            note += f" Its last tool calls, which may have taken effect: {'; '.join(self.tools_called)}"
        return f"[{note}]"


async def _book(wake: Wake, usage: Usage, usd: float | None) -> None:
    log_step(wake, usage, usd)
    await wake.spend(usd=usd, tokens=usage.tokens)


class FrameworkAgent(ABC, Generic[M]):
    """An agent for `open_scheduler`. docs/agents.md describes the keywords."""

    kind: ClassVar[str]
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
        if state is not None and history is not None:
            raise InvalidInput("state", "it cannot be given with history. Keep sessions in one place.")
        if not isinstance(tool, bool | Mapping):
            raise InvalidInput("tool", f"{shown(tool)} is not allowed. Use True, or ScheduleTool's keywords.")
        self._tool = None if tool is False else {} if tool is True else dict(tool)
        for name in (self._tool or {}).keys() - _TOOL_KEYWORDS:
            raise InvalidInput("tool", f"{shown(name)} is not a keyword.{suggestion(name, _TOOL_KEYWORDS)}")
        self._pricing = Pricing(prices)
        self._options = options if callable(options) else self._checked(options or {})
        self._turns = whole(history_turns, "history_turns")
        self._chars = whole(history_chars, "history_chars", least=1000)
        self._history = history
        self._files = None if state is None else SessionFiles(state, self.kind)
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
        if self._history is not None:
            return self._decode(self._recent(self._encode(await self._history.load(session))))
        saved = await self._files.read(session) if self._files else {}
        return self._decode(self._recent(saved.get("messages", [])))

    async def forget(self, session: str) -> None:
        """Deletes what `state` holds of a session."""
        if self._files is not None:
            await self._files.forget(session)

    @abstractmethod
    async def _run(self, exchange: Exchange, history: list[M]) -> tuple[str | None, Sequence[M]]:
        """Runs on asyncio. Returns the reply and the turn's messages, from the prompt on."""

    @abstractmethod
    def _plain(self, prompt: str, reply: str) -> Sequence[M]:
        """A turn of two messages."""

    @abstractmethod
    def _encode(self, messages: Sequence[M]) -> list[Any]: ...

    @abstractmethod
    def _decode(self, encoded: list[Any]) -> list[M]: ...

    @abstractmethod
    def _opens_turn(self, encoded: Any) -> bool:
        """Whether a history may begin with this message."""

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
        keeps = not exchange.spawned and (self._files or self._history) is not None
        history = await self.messages(exchange.session) if keeps else []
        try:
            reply, messages = await self._bridge.run(partial(self._run, exchange, history))
        except BaseException as error:
            if keeps and exchange.started and not isinstance(error, GeneratorExit):
                await self._save(exchange, exchange.apology(error), ())
            raise
        if keeps:
            await self._save(exchange, reply, messages)
        return reply

    async def _save(self, exchange: Exchange, reply: str | None, messages: Sequence[M]) -> None:
        """Only whole turns are saved, so a history never ends in a question or a tool call."""
        limit = min(MAX_REPLY, self._chars // 4)
        plain = self._plain(storable(exchange.prompt, limit), storable(reply or "[No reply.]", limit))
        try:
            with anyio.fail_after(SAVE_DEADLINE, shield=True):
                if self._history is not None:
                    await self._history.append(exchange.session, list(messages or plain))
                elif self._files is not None:
                    turn = self._encode(plain)
                    with suppress(TypeError, ValueError):  # it holds something that JSON cannot
                        if messages and len(dumps(full := self._encode(messages))) <= self._chars // 2:
                            turn = full
                    saved = (await self._files.read(exchange.session)).get("messages", [])
                    await self._files.write(exchange.session, {"messages": self._recent(saved + turn)})
        except Exception:  # the reply was paid for, and is still returned
            log.exception("A turn could not be added to the history of session %r", exchange.session)

    def _recent(self, encoded: list[Any]) -> list[Any]:
        """The latest whole turns that fit both limits."""
        start, turns, chars = len(encoded), 0, 0
        for index in reversed(range(len(encoded))):
            chars += len(dumps(encoded[index]))
            if chars > self._chars or turns == self._turns:
                break
            if self._opens_turn(encoded[index]):
                start, turns = index, turns + 1
        return encoded[start:]


async def call_tool(tool: ScheduleTool, arguments: Any) -> str:
    return (await on_host(partial(tool.call, arguments))).text


def reply_text(output: object) -> str | None:
    """Structured output becomes JSON."""
    from pydantic_core import to_json

    return output if output is None or isinstance(output, str) else to_json(output, fallback=str).decode()
