"""The host's side of the transcripts in the store. A wake and its reply are written by the commit that ends the run."""

import os
import socket
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ...actors.context import current_run
from ...actors.root import Root
from ...actors.series import SeriesActor
from ...actors.transactions import queries, transcripts
from ...actors.transactions.transcripts import Recorded
from ...actors.transactions.work import UnitOfWork
from ...kernel.codec import storable
from ...kernel.errors import Conflict, InvalidInput, WakefulError
from ...kernel.model.erasure import Erasure
from ...kernel.ports import SessionState
from ...kernel.state.notes import LiveSession
from ...kernel.state.runs import OK
from ...kernel.state.showing_runs import wake_of
from ...kernel.time.units import to_datetime
from ..process.pids import is_alive
from ..process.posix import require_posix
from . import messages
from .choosing import Turn
from .earlier import EarlierTranscripts
from .messages import Message, Picker, Role, session_name

__all__ = ["Message", "StoredTranscripts"]

WAKES_SEARCHED = 1000  # by `recent`, for each routine's latest reply
REPEATS_SEARCHED = 100  # turns with other notes, for an earlier one with the same note


class StoredTranscripts:
    """Give it to `open_scheduler(sessions=...)`, and use it while that is open. See docs/sessions.md.

    `earlier` is the folder of a `Transcripts` that it takes over from. What that holds is read where it is.
    """

    def __init__(self, *, earlier: str | os.PathLike[str] | None = None) -> None:
        self._earlier = None if earlier is None else _earlier_in(Path(earlier).expanduser())
        self._taken = False
        self._root: Root | None = None

    # For the host

    async def read(self, session: str, *, last: int | None = None) -> list[Message]:
        """The messages, oldest first. With `last`, at most that many, starting with one from the user."""
        return await self._pick(session, messages.the_last(last))

    async def recent(self, session: str, *, turns: int = 20, chars: int = 200_000) -> list[Message]:
        """What to give a model: the user's latest turns, however many wakes have followed, and the latest wakes.

        A prompt that waits for its reply comes last.
        """
        limits = messages.checked_limits(turns, chars)
        most_wakes, most_messages = limits.turns + WAKES_SEARCHED, 2 * limits.turns + 2
        return await self._pick(session, messages.for_a_model(limits), most_wakes, most_messages)

    async def append(self, session: str, role: Role, text: str) -> None:
        """Adds a message of the host's own, creating the session if need be. Do it inside `scheduler.turn`."""
        name, said = session_name(session), messages.checked_text(role, text)
        prompt, reply = (said, None) if role == "user" else (None, said)
        await self._open().writer.write(partial(transcripts.append, session=name, prompt=prompt, reply=reply))

    async def keep_open(self, session: str, *, pid: int | None = None) -> None:
        """Marks a session as live until it is closed or, given `pid`, until that process on this machine dies."""
        root, name, by = self._open(), session_name(session), LiveSession()
        if pid is not None:
            require_posix("Following a process by its `pid`", "leave `pid` out and call `close`")
            by = LiveSession(socket.gethostname(), messages.checked_pid(pid))
        key = run.key if (run := current_run(root.host.store.name)) else None
        known = await self._in_folder(name)
        await root.writer.write(
            partial(transcripts.keep_open, session=name, by=by, run_key=key, known_elsewhere=known)
        )

    async def close(self, session: str) -> None:
        """Says that the work in a detached session is over, which frees its series' lease."""
        root, name = self._open(), session_name(session)
        await root.writer.write(
            partial(transcripts.close, session=name, known_elsewhere=await self._in_folder(name))
        )

    async def forget(self, session: str) -> None:
        """Deletes a session's transcript. A wake that is in its turn there then records nothing."""
        root, name = self._open(), session_name(session)
        if self._earlier is not None:
            await self._earlier.forget(name)
        await root.writer.write(partial(transcripts.forget, sessions=[name]))

    async def state(self, session: str) -> SessionState:
        root, name = self._open(), session_name(session)

        def read(work: UnitOfWork) -> SessionState:
            def live_nodes() -> list[str]:
                nodes = queries.live_nodes(work, shared=root.host.store.shared, led=root.led())
                return [node.subject for node in nodes]

            return transcripts.state(work, name, live_nodes, _has_died)

        found = await root.writer.read(read)
        return await self._earlier.state(name) if self._earlier and found is SessionState.GONE else found

    # For the scheduler. A purge erases what is in the store by itself, so only the earlier folder is a place.

    @property
    def folder(self) -> Path | None:
        return self._earlier.folder if self._earlier else None

    @property
    def place(self) -> str | None:
        return self._earlier.place if self._earlier else None

    async def erase(self, erasure: Erasure) -> None:
        if self._earlier is not None:
            await self._earlier.erase(erasure)

    @asynccontextmanager
    async def bound_to(self, opening: AbstractAsyncContextManager[Root]) -> AsyncIterator[Root]:
        """Opens a root, and is its transcripts until that has drained."""
        if self._taken:
            raise Conflict(
                "This StoredTranscripts belongs to a scheduler that is still open. Give each a new one."
            )
        self._taken = True
        try:
            async with opening as root:
                self._root = root
                if self._earlier is not None and root.host.agents:
                    root.supervise("earlier transcripts", partial(self._earlier.expire, root.writer))
                yield root
        finally:
            self._taken, self._root = False, None

    def _open(self) -> Root:
        if self._root is None:
            raise WakefulError(
                "This StoredTranscripts has no open scheduler. "
                "Use it inside `async with open_scheduler(store, sessions=...)`, which needs no agent."
            )
        return self._root

    async def _in_folder(self, session: str) -> bool:
        return self._earlier is not None and await self._earlier.has(session)

    async def _pick(
        self, session: str, picker: Picker, most_wakes: int | None = None, most_messages: int | None = None
    ) -> list[Message]:
        root, name = self._open(), session_name(session)
        run = current_run(root.host.store.name)
        prompts = {run.key: run.prompt} if isinstance(run, SeriesActor) else {}

        def read(work: UnitOfWork) -> list[Message]:
            turns = transcripts.backwards(work, name, most_wakes=most_wakes, most_messages=most_messages)
            with ExitStack() as stack:
                earlier = stack.enter_context(closing(self._earlier.backwards(name))) if self._earlier else ()
                return picker(
                    messages.alternating(chain(_waiting(work, name, prompts), _messages_in(turns), earlier))
                )

        return await root.writer.read(read)


def _earlier_in(folder: Path) -> EarlierTranscripts | None:
    """A new installation has no such folder."""
    if not folder.exists():
        return None
    if not folder.is_dir():
        raise InvalidInput("earlier", f"{folder} is not a folder. Name the one that `Transcripts` was given.")
    return EarlierTranscripts(folder)


def _has_died(by: LiveSession) -> bool:
    """Only its own machine can tell. To any other it is live."""
    return by.pid is not None and by.host == socket.gethostname() and not is_alive(by.pid)


def _waiting(work: UnitOfWork, session: str, prompts: dict[str, str | None]) -> Iterator[Message]:
    """The wake in progress. Only its own run has it with the findings and signals that it quotes."""
    for series, run in transcripts.in_turn(work, [session]):
        prompt = prompts.get(key := series.key(run)) or wake_of(series, run).prompt
        yield Message("user", storable(prompt, len(prompt)), to_datetime(run.started), key)


class _Held(NamedTuple):
    turn: Turn[Message]
    failed: bool


def _messages_in(backwards: Iterable[Recorded]) -> Iterator[Message]:
    """A wake that failed is left out if its routine has ended with the same note before, and nothing was said since."""
    held: list[_Held] = []  # from the newest that may yet prove to be such a repeat
    for row, stored in backwards:
        sides: list[tuple[Role, str | None, int]] = [
            ("user", stored.prompt, stored.began),
            ("assistant", stored.reply, row.at),
        ]
        said = [
            Message(role, text, to_datetime(at), stored.key) for role, text, at in sides if text is not None
        ]
        turn = Turn.of(stored.prompt or "", stored.reply or "", said, 0)
        held = [each for each in held if not (each.failed and each.turn.repeats([turn]))]
        held.append(_Held(turn, stored.outcome != OK))
        while held and not (turn.unanswered and held[0].failed and len(held) <= REPEATS_SEARCHED):
            yield from reversed(held.pop(0).turn.messages)
    for each in held:
        yield from reversed(each.turn.messages)
