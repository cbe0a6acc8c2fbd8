"""Runs a turn with its session's history, and saves it."""

import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Generic, Protocol

import anyio
from attrs import field, frozen

from ....actors.host import log
from ....kernel.checks import whole
from ....kernel.codec import dumps, storable
from ....kernel.errors import InvalidInput, OverBudget
from ....kernel.model.wake import MAX_REPLY, Wake
from ..session_files import SessionFiles
from .codec import Codec, M

SAVE_DEADLINE = 10.0

Run = Callable[[list[M]], Awaitable[tuple[str | None, Sequence[M]]]]


class History(Protocol[M]):
    """A host's own store of conversations, in the framework's messages. It is called on the host's loop."""

    async def load(self, session: str) -> Sequence[M]: ...

    async def append(self, session: str, messages: list[M]) -> None: ...


class Progress(Protocol):
    """A turn in progress."""

    session: str
    prompt: str
    wake: Wake | None
    started: bool
    tools_called: list[str]

    @property
    def spawned(self) -> bool: ...


@frozen
class Limits:
    turns: int = field(converter=lambda value: whole(value, "history_turns"))
    chars: int = field(converter=lambda value: whole(value, "history_chars", least=1000))


class Conversations(Generic[M]):
    def __init__(
        self,
        codec: Codec[M],
        state: str | os.PathLike[str] | None,
        history: History[M] | None,
        limits: Limits,
    ) -> None:
        if state is not None and history is not None:
            raise InvalidInput("state", "it cannot be given with history. Keep sessions in one place.")
        self.limits = limits
        self._codec = codec
        self._history = history
        self._files = None if state is None else SessionFiles(state, codec.kind)

    async def messages(self, session: str) -> list[M]:
        if self._history is not None:
            return self._codec.decode(self._recent(self._codec.encode(await self._history.load(session))))
        saved = await self._files.read(session) if self._files else {}
        return self._codec.decode(self._recent(saved.get("messages", [])))

    async def forget(self, session: str) -> None:
        if self._files is not None:
            await self._files.forget(session)

    async def take_turn(self, exchange: Progress, run: Run[M]) -> str | None:
        keeps = not exchange.spawned and (self._files or self._history) is not None
        history = await self.messages(exchange.session) if keeps else []
        try:
            reply, messages = await run(history)
        except BaseException as error:
            if keeps and exchange.started and not isinstance(error, GeneratorExit):
                await self._save(exchange, apology(exchange, error), ())
            raise
        if keeps:
            await self._save(exchange, reply, messages)
        return reply

    async def _save(self, exchange: Progress, reply: str | None, messages: Sequence[M]) -> None:
        """Only whole turns are saved, so a history never ends in a question or a tool call."""
        limit = min(MAX_REPLY, self.limits.chars // 4)
        plain = self._codec.plain(storable(exchange.prompt, limit), storable(reply or "[No reply.]", limit))
        try:
            with anyio.fail_after(SAVE_DEADLINE, shield=True):
                if self._history is not None:
                    await self._history.append(exchange.session, list(messages or plain))
                elif self._files is not None:
                    turn = self._codec.encode(plain)
                    with suppress(TypeError, ValueError):  # it holds something that JSON cannot
                        if (
                            messages
                            and len(dumps(full := self._codec.encode(messages))) <= self.limits.chars // 2
                        ):
                            turn = full
                    saved = (await self._files.read(exchange.session)).get("messages", [])
                    await self._files.write(exchange.session, {"messages": self._recent(saved + turn)})
        except Exception:  # the reply was paid for, and is still returned
            log.exception("A turn could not be added to the history of session %r", exchange.session)

    def _recent(self, encoded: list[Any]) -> list[Any]:
        return recent(self._codec, encoded, self.limits)


def recent(codec: Codec[Any], encoded: list[Any], limits: Limits) -> list[Any]:
    """The latest whole turns that fit both limits."""
    start, turns, chars = len(encoded), 0, 0
    for index in reversed(range(len(encoded))):
        chars += len(dumps(encoded[index]))
        if chars > limits.chars or turns == limits.turns:
            break
        if codec.opens_turn(encoded[index]):
            start, turns = index, turns + 1
    return encoded[start:]


def apology(exchange: Progress, error: BaseException | None = None) -> str:
    """What stands in the history for the reply of a turn that has none."""
    failed = isinstance(error, Exception) and not isinstance(error, OverBudget)
    note = f"This turn {f'failed ({type(error).__name__})' if failed else 'was interrupted'}."
    if exchange.tools_called:
        note += f" Its last tool calls, which may have taken effect: {'; '.join(exchange.tools_called)}"
    return f"[{note}]"
