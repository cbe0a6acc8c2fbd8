"""A session store: a folder of JSON Lines transcripts in which roles always alternate."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync

from ...actors.clock import Clock
from ...kernel.checks import whole
from ...kernel.codec import storable
from ...kernel.errors import NotFound, SessionBusy, StoreUnavailable
from ...kernel.model.erasure import Erasure
from ...kernel.model.schedule import Target
from ...kernel.model.snapshots import Outcome
from ...kernel.model.wake import Wake
from ...kernel.ports import SessionState
from ...kernel.rules import transcribing
from ...kernel.time.units import MINUTE, SECOND, Duration, duration
from ..files.disk import sync_folder
from ..process.posix import require_posix
from . import expiry, messages, owned
from .messages import Message, Picker, Role, session_name
from .transcript_file import TranscriptFile

__all__ = ["Message", "Transcripts"]


class _Turn(NamedTuple):
    file: TranscriptFile  # holds the lock
    before: int  # the file's size without the wake


class _Forgotten(Exception):
    pass


class Transcripts:
    """Any number of processes can share `folder`. See docs/sessions.md.

    Of the sessions that a series spawns, the newest `history_runs` are kept, for `history_age`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        history_runs: int = 100,
        history_age: Duration = "30d",
        clock: Clock | None = None,
    ) -> None:
        require_posix("A folder of transcripts", "keep them in a SQLite or PostgreSQL store")
        self.folder = Path(folder).expanduser().resolve()
        self._spawned = self.folder / "spawned"
        self._count = whole(history_runs, "history_runs", least=1)
        self._age = duration(history_age, "history_age", least=MINUTE) / SECOND
        self._clock = clock or Clock()
        self._turns: dict[Wake, _Turn] = {}

    # The session store

    async def begin(self, wake: Wake) -> None:
        await run_sync(self._begin, wake)

    async def end(self, wake: Wake, outcome: Outcome, reply: str | None, *, detached: bool) -> None:
        with anyio.CancelScope(shield=True):
            await run_sync(self._end, wake, outcome, reply, detached)
        if wake.target == Target.SPAWN:
            await run_sync(self._expire, wake.session)

    async def state(self, session: str) -> SessionState:
        return await run_sync(self._state, session_name(session))

    @property
    def place(self) -> str:
        return f"the transcripts in {self.folder}"

    async def erase(self, erasure: Erasure) -> None:
        await run_sync(self._erase, erasure)

    # For the host

    def path(self, session: str) -> Path:
        """Where the session's transcript is, or would be."""
        session = session_name(session)
        spawned = self._spawned_path(session)
        return spawned if spawned.exists() else self._named_path(session)

    async def read(self, session: str, *, last: int | None = None) -> list[Message]:
        """The messages, oldest first. With `last`, at most that many, starting with one from the user."""
        return await run_sync(self._pick, session_name(session), messages.the_last(last))

    async def recent(self, session: str, *, turns: int = 20, chars: int = 200_000) -> list[Message]:
        """What to give a model: the user's latest turns, however many wakes have followed, and the latest wakes.

        A prompt that waits for its reply comes last.
        """
        picker = messages.for_a_model(messages.checked_limits(turns, chars))
        return await run_sync(self._pick, session_name(session), picker)

    async def append(self, session: str, role: Role, text: str) -> None:
        """Adds a message of the host's own, creating the session if need be. Do it inside `scheduler.turn`."""
        await run_sync(self._append, session_name(session), role, messages.checked_text(role, text))

    async def keep_open(self, session: str, *, pid: int | None = None) -> None:
        """Marks a session as live until it is closed or, given `pid`, until that process dies."""
        await run_sync(self._mark, session_name(session), "live", messages.checked_pid(pid))

    async def close(self, session: str) -> None:
        """Says that the work in a detached session is over, which frees its series' lease."""
        await run_sync(self._mark, session_name(session), "closed", None)

    async def forget(self, session: str) -> None:
        """Deletes a session's transcript. A wake that is in its turn there then records nothing."""
        await run_sync(self._forget, session_name(session))

    # In a worker thread

    def _begin(self, wake: Wake) -> None:
        session, spawn = session_name(wake.session), wake.target == Target.SPAWN
        with ExitStack() as undo:
            with self._writing(session, parent=wake.parent_session, spawn=spawn) as file:
                holder = undo.enter_context(closing(TranscriptFile(file.path, write=False)))
                if not holder.take_turn():
                    raise SessionBusy(f"Session {session!r} is in the turn of run {file.turn}.")
                if not spawn and file.path.parent != self.folder:  # it is a conversation now, so it is kept
                    file.path.rename(self._named_path(session))
                if spawn and wake.owner and file.path.parent != self.folder:
                    owned.mark(file.path.parent, wake.owner)
                file.end_crashed_turn(self._clock.now())
                before, file.turn = file.size(), wake.key
                if file.status == "closed":
                    file.status = None
                file.say("user", _text(wake.prompt), self._clock.now(), key=wake.key)
                turn = _Turn(holder, before)
            self._turns[wake] = turn
            undo.pop_all()

    def _end(self, wake: Wake, outcome: Outcome, reply: str | None, detached: bool) -> None:
        if (turn := self._turns.pop(wake, None)) is None:
            return
        spawn = wake.target == Target.SPAWN
        with (
            closing(turn.file),
            suppress(_Forgotten),
            self._writing(session_name(wake.session), spawn=spawn, begun=turn.file) as file,
        ):
            turn.file.leave_turn()
            if detached:
                file.status = file.status or "live"  # a quick child may have closed it already
            elif spawn and outcome != Outcome.SKIPPED:
                file.status, file.pid = "closed", None
            file.turn = None
            text = _text(reply or transcribing.without_reply(outcome, detached=detached))
            if not transcribing.leaves_a_turn(outcome) or (outcome != Outcome.OK and file.would_repeat(text)):
                file.take_back(turn.before, self._clock.now())
                if file.status != "live" and not file.has_messages():
                    file.path.unlink()
            else:
                file.say("assistant", text, self._clock.now(), key=wake.key, outcome=str(outcome))

    def _state(self, session: str) -> SessionState:
        with self._reading(session) as file:
            return SessionState.GONE if file is None else file.state()

    def _pick(self, session: str, picker: Picker) -> list[Message]:
        with self._reading(session) as file:
            return picker(file.messages_backwards()) if file else []

    def _append(self, session: str, role: Role, text: str) -> None:
        with self._writing(session) as file:
            if file.in_turn():
                raise transcribing.in_turn_error(session, file.turn)
            file.turn = None
            file.say(role, text, self._clock.now())

    def _mark(self, session: str, status: str, pid: int | None) -> None:
        if status == "closed" and self._state(session) is SessionState.GONE:
            raise NotFound(f"There is no session {session!r} in {self.folder}.")
        with self._writing(session, spawn=True) as file:
            file.status, file.pid = status, pid
            file.note(self._clock.now())

    def _forget(self, session: str) -> None:
        if not self.folder.exists():
            return
        with self._locked():
            for path in (self._named_path(session), self._spawned_path(session)):
                with suppress(FileNotFoundError):
                    path.unlink()
                    sync_folder(path.parent)
            expiry.drop_if_empty(self._spawned_path(session).parent)

    def _erase(self, erasure: Erasure) -> None:
        for session in erasure.sessions:
            self._forget(session)
        with self._explained():
            found = list(owned.folders_of(erasure, self._spawned))
        for folder in filter(
            Path.exists, {*found, *(self._spawned / _file_name(each) for each in erasure.series)}
        ):
            with self._locked(), suppress(FileNotFoundError):
                owned.remove(folder)

    def _expire(self, session: str) -> None:
        with self._locked():
            expiry.keep_newest(self._spawned_path(session).parent, self._count)
            _make_folder(self._spawned)
            before = expiry.horizon(self._spawned, self._clock.now().timestamp(), self._age)
        if before is not None:
            for series in self._spawned.glob("*/"):
                with self._locked():
                    expiry.drop_older(series, before)

    def _named_path(self, session: str) -> Path:
        return self.folder / f"{_file_name(session)}.jsonl"

    def _spawned_path(self, session: str) -> Path:
        series = session.rpartition("-")[0] or session  # a spawned session is named <series>-<number>
        return self._spawned / _file_name(series) / f"{_file_name(session)}.jsonl"

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """One short lock for the folder, so that no file is looked at while it is moved or removed."""
        import fcntl  # here, so that Windows can import this module and be told what it lacks

        with self._explained():
            _make_folder(self.folder)
            fd = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX)
                yield
            finally:
                fcntl.flock(fd, fcntl.LOCK_UN)
                os.close(fd)

    @contextmanager
    def _reading(self, session: str) -> Iterator[TranscriptFile | None]:
        with ExitStack() as stack:
            if self.folder.exists():
                stack.enter_context(self._locked())
                if (path := self.path(session)).exists():
                    yield stack.enter_context(closing(TranscriptFile(path, write=False)))
                    return
            yield None

    @contextmanager
    def _writing(
        self,
        session: str,
        *,
        parent: str | None = None,
        spawn: bool = False,
        begun: TranscriptFile | None = None,
    ) -> Iterator[TranscriptFile]:
        """What is written is synced after the lock is let go, so that writers share the wait for the disk.

        `begun` is the file in which the writer's turn began. If that has been deleted, it raises `_Forgotten`.
        """
        with self._explained(), ExitStack() as stack:
            with self._locked():
                if begun is not None and not begun.is_at(self.path(session)):
                    raise _Forgotten
                if not (path := self.path(session)).exists() and spawn:
                    path = self._spawned_path(session)
                    _make_folder(path.parent)
                file = stack.enter_context(closing(TranscriptFile(path, write=True)))
                if new := not file.size():
                    file.start(session, parent, self._clock.now())
                yield file
            file.sync()
            if new:
                sync_folder(path.parent)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreUnavailable(f"The transcripts in {self.folder} cannot be used: {error}.") from error


def _file_name(name: str) -> str:
    """Readable, and distinct for distinct names even where file names ignore case."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:60] or "session"
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:24]}"


def _text(text: str) -> str:
    return storable(text, len(text))


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        sync_folder(folder.parent)
