"""What the adapters for agent frameworks share: a turn in a session, with its history, spend and tool."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypedDict, Unpack

from ...actors.api.purging import enlist
from ...actors.api.scheduler import Scheduler
from ...kernel.errors import InvalidInput, shown, suggestion
from ...kernel.model.erasure import Erasure
from ...kernel.model.terms import TermOptions, read_defaults
from ...kernel.model.wake import Wake
from ..tool import ScheduleTool
from .bridge import Bridge, on_host
from .exchange import Exchange
from .history.codec import Codec, M
from .history.conversations import Conversations, History, Limits
from .interception import stop_clients_retrying
from .outages import failure_for
from .paying import Payer
from .pricing import Prices, Pricing

RunOptions = Mapping[str, Any] | Callable[[str, Wake | None], Mapping[str, Any]]


class ToolOptions(TermOptions, total=False):
    """The keywords that an adapter passes on to `ScheduleTool`."""

    tz: str
    owner: str | None


class Settings(TypedDict, total=False):
    """The keywords of `FrameworkAgent`, which each adapter passes on."""

    state: str | os.PathLike[str] | None
    history: History[Any] | None
    tool: bool | ToolOptions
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
        tool: bool | ToolOptions = False,
        prices: Prices | None = None,
        options: RunOptions | None = None,
        history_turns: int = 20,
        history_chars: int = 200_000,
    ) -> None:
        if not isinstance(tool, bool | Mapping):
            raise InvalidInput("tool", f"{shown(tool)} is not allowed. Use True, or ScheduleTool's keywords.")
        self._mounts_tool = tool is not False
        self._tool = _known("tool", ToolOptions() if isinstance(tool, bool) else ToolOptions(**tool))
        read_defaults(self._tool.get("defaults"))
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
        tool = ScheduleTool.for_wake(wake.scheduler, wake, **self._tool) if self._mounts_tool else None
        exchange = self._exchange(wake.session, wake.prompt, wake, tool)
        stop_clients_retrying()
        try:
            return await self._take_turn(exchange)
        except Exception as error:
            if failure := failure_for(error, started=exchange.started):
                raise failure from error
            raise

    async def chat(
        self, scheduler: Scheduler, session: str, text: str, **keywords: Unpack[ToolOptions]
    ) -> str | None:
        """A user's turn in `session`. It takes turns with wakes, and carries the reports that wait there.

        Each model call is booked to `owner`, which is the session unless another is named. Once that owner's allowance
        is used up, it raises `OverBudget` in place of the next call. The keywords also go to `ScheduleTool`.
        """
        given = self._tool | _known("chat", keywords)
        tool = ScheduleTool(scheduler, session=session, **given) if self._mounts_tool else None
        owner, run = given.get("owner"), await scheduler.enclosing_run()
        await enlist(scheduler, self)
        async with scheduler.turn(session, owner=owner) as turn:
            exchange = self._exchange(turn.session, turn.message(text), None, tool)
            exchange.payer = Payer(scheduler, owner or (run.owner if run else turn.session))
            await exchange.payer.check()
            return await self._take_turn(exchange)

    async def messages(self, session: str) -> list[M]:
        """The history that the next turn in `session` will be given."""
        return await self._conversations.messages(session)

    async def forget(self, session: str) -> None:
        """Deletes what `state` holds of a session. A turn that is in progress there, in any process, saves nothing."""
        await self._conversations.forget(session)

    @property
    def place(self) -> str | None:
        return self._conversations.place

    async def erase(self, erasure: Erasure) -> None:
        """What `state` holds. A `history` or a checkpointer is the host's own."""
        await self._conversations.erase(erasure)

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


def _known(field: str, given: ToolOptions) -> ToolOptions:
    keywords = ToolOptions.__annotations__
    for name in given.keys() - keywords.keys():
        raise InvalidInput(field, f"{shown(name)} is not a keyword.{suggestion(name, keywords)}")
    return given


async def call_tool(tool: ScheduleTool, arguments: Any) -> str:
    return (await on_host(partial(tool.call, arguments))).text


def reply_text(output: object) -> str | None:
    """Structured output becomes JSON."""
    from pydantic_core import to_json

    return output if output is None or isinstance(output, str) else to_json(output, fallback=str).decode()
