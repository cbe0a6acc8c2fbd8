"""Runs a turn with its session's history, and saves it in a folder or in the host's own store."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Generic, Protocol

import anyio

from ....actors.host import log
from ....kernel.errors import InvalidInput
from ....kernel.model.erasure import Erasure
from ...sessions.choosing import Limits, Turn, choose
from ..session_files import SessionFile, SessionFiles
from .codec import Codec, M
from .fitting import Fitting
from .progress import Progress, Run, answered_turn, broken_turn

__all__ = ["Conversations", "History", "Limits"]

SAVE_DEADLINE = 10.0


class History(Protocol[M]):
    """A host's own store of conversations, in the framework's messages. It is called on the host's loop."""

    async def load(self, session: str) -> Sequence[M]: ...

    async def append(self, session: str, messages: list[M]) -> None: ...


class Conversations(Generic[M]):
    """With neither `state` nor `history`, it keeps nothing."""

    def __init__(
        self,
        codec: Codec[M],
        state: str | os.PathLike[str] | None,
        history: History[M] | None,
        limits: Limits,
    ) -> None:
        if state is not None and history is not None:
            raise InvalidInput("state", "it cannot be given with history. Keep sessions in one place.")
        self.codec = codec
        self.limits = limits
        self.fitting = Fitting()
        self._history = history
        self._files = None if state is None else SessionFiles(state, codec.kind)

    async def messages(self, session: str) -> list[M]:
        """The history that the next turn in `session` will be given."""
        turns = choose(await self._load(session), self.limits)
        return self.codec.messages(self.fitting.next_history(session, turns))

    async def forget(self, session: str) -> None:
        self.fitting.forget(session)
        if self._files is not None:
            await self._files.forget(session)

    @property
    def place(self) -> str | None:
        return None if self._files is None else self._files.place

    async def erase(self, erasure: Erasure) -> None:
        for session in erasure.sessions:
            self.fitting.forget(session)
        if self._files is not None:
            await self._files.erase(erasure)

    async def take_turn(self, progress: Progress, run: Run[M]) -> str | None:
        """Returns the reply. If the provider rejects the history, `run` is called again with less of it."""
        if progress.spawned or (self._files is None and self._history is None):
            reply, _ = await run([])
            return reply
        async with self._files.in_turn(progress.session) if self._files else nullcontext() as file:
            return await self._take_turn(progress, run, file)

    async def _take_turn(self, progress: Progress, run: Run[M], file: SessionFile | None) -> str | None:
        turns = choose(await self._load(progress.session), self.limits)
        try:
            answer = await self.fitting.run(progress, turns, lambda given: run(self.codec.messages(given)))
        except BaseException as error:
            if progress.started and not isinstance(error, GeneratorExit):
                await self._save(progress.session, broken_turn(self.codec, progress, error), turns, file)
            raise
        if turn := answered_turn(self.codec, progress, answer):
            await self._save(progress.session, turn, turns, file)
        return answer[0]

    async def _load(self, session: str) -> list[Turn[M]]:
        if self._history is not None:
            return self.codec.turns(await self._history.load(session))
        saved = await self._files.read(session) if self._files else {}
        return self.codec.turns(self.codec.decode(saved.get("messages", [])))

    async def _save(
        self, session: str, turn: Turn[M], earlier: list[Turn[M]], file: SessionFile | None
    ) -> None:
        if turn.repeats(reversed(earlier)):
            return
        try:
            with anyio.fail_after(SAVE_DEADLINE, shield=True):
                if self._history is not None:
                    await self._history.append(session, self.codec.messages([turn]))
                elif file is not None:
                    turns = [*await self._load(session), turn.within(self.limits.chars // 2)]
                    messages = self.codec.messages(choose(turns, self.limits))
                    await file.write({"messages": self.codec.encode(messages)})
        except Exception:  # the reply was paid for, and is still returned
            log.exception("A turn could not be added to the history of session %r", session)
