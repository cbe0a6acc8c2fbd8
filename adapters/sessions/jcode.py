"""Reads the sessions of the coding agent jcode, so that a lease can follow a real child. It never writes."""

import errno
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync

from ...actors.clock import Clock
from ...kernel import codec
from ...kernel.errors import InvalidInput, SessionBusy, StoreError, StoreUnavailable
from ...kernel.model.snapshots import Outcome
from ...kernel.model.wake import Wake
from ...kernel.ports import SessionState
from ..process.pids import is_alive
from ..process.posix import require_posix
from .lines import records_backwards

QUIET = timedelta(seconds=120)  # after this, an active session that names no process has crashed

_NEVER = datetime.min.replace(tzinfo=UTC)


class JcodeSessions:
    """`home` is jcode's own folder, usually `~/.jcode`. Session names are jcode's session ids."""

    def __init__(self, home: str | os.PathLike[str], *, clock: Clock | None = None) -> None:
        require_posix("Reading jcode's sessions", "do without them")
        self.home = self.folder = Path(home).expanduser().resolve()
        self._clock = clock or Clock()
        if not self.home.is_dir():  # every session would look gone, and no lease would hold
            raise InvalidInput("home", f"{self.home} is not a folder. Give jcode's home, usually ~/.jcode.")

    async def begin(self, wake: Wake) -> None:
        if await run_sync(self._streaming, wake.session):
            raise SessionBusy(f"jcode's session {wake.session!r} is in the middle of a turn.")

    async def end(self, wake: Wake, outcome: Outcome, reply: str | None, *, detached: bool) -> None:
        """jcode records its own turns."""

    async def state(self, session: str) -> SessionState:
        return await run_sync(self._state, session, abandon_on_cancel=True)

    def _state(self, session: str) -> SessionState:
        if self._streaming(session):  # jcode saves a scheduled child as Closed before it runs
            return SessionState.LIVE
        if (path := self._file("sessions", session, ".json")) is None:
            return SessionState.GONE
        try:
            saved = codec.loads(path.read_text("utf-8-sig"))
            status = saved.get("status") or "Active"
        except FileNotFoundError:
            return SessionState.GONE
        except (OSError, ValueError, AttributeError) as error:
            raise StoreError(f"{path} cannot be read as a jcode session: {error}") from None
        match next(iter(status)) if isinstance(status, dict) else status:
            case "Closed":
                return SessionState.CLOSED
            case "Crashed" | "Error":
                return SessionState.CRASHED
            case "Active":
                return SessionState.LIVE if self._at_work(session, saved) else SessionState.CRASHED
        return SessionState.LIVE  # reloaded, compacted, rate limited, or a status newer than this reader

    def _at_work(self, session: str, saved: dict[str, Any]) -> bool:
        if (journal := self._file("sessions", session, ".journal.jsonl")) is not None:
            with journal.open("rb") as file:
                metas = (record.get("meta") for record in records_backwards(file.fileno()))
                meta = next((meta for meta in metas if isinstance(meta, dict)), {})
            if _updated(saved | meta) >= _updated(saved):
                saved = saved | meta
        if isinstance(pid := saved.get("last_pid"), int):
            return is_alive(pid)
        return self._clock.now() - _updated(saved) <= QUIET

    def _streaming(self, session: str) -> bool:
        path = self._file("streaming_pids", session)
        try:
            return path is not None and is_alive(int(path.read_bytes()))
        except (FileNotFoundError, ValueError):
            return False

    def _file(self, folder: str, session: str, suffix: str = "") -> Path | None:
        """None unless there is such a file. A name that would lead elsewhere is no session's."""
        if "/" in session or "\\" in session:
            return None
        path = self.home / folder / f"{session}{suffix}"
        try:
            return path if path.is_file() else None
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                return None
            raise StoreUnavailable(f"{path} cannot be read: {error.strerror}.") from None


def _updated(fields: dict[str, Any]) -> datetime:
    try:
        moment = datetime.fromisoformat(fields["updated_at"])
    except (KeyError, TypeError, ValueError):
        return _NEVER
    return moment.replace(tzinfo=moment.tzinfo or UTC)
