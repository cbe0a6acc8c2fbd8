"""What an agent remembers of each named session, in a folder that only its owner can read."""

import hashlib
import os
import re
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread

from ...actors.host import log
from ...kernel.codec import dumps, loads
from ...kernel.errors import InvalidInput, StoreError, StoreUnavailable, shown
from ...kernel.model.erasure import Erasure
from ..files.disk import replacing, sync_folder

VERSION = 1

_IN_TURN = ".turn-"
_DIGEST = re.compile(r"-([0-9a-f]{32})(?=[-.])")
_DRAFT_OF = re.compile(rb'\{"version":\d+,"session":("(?:[^"\\]|\\.)*")')


class SessionFiles:
    """One JSON file for each session, named by a digest. Each `kind` of agent has files of its own.

    Files that are named for an `owner` too are erased with that owner, whatever their sessions are called.
    """

    def __init__(self, folder: str | os.PathLike[str], kind: str, *, owner: str | None = None) -> None:
        if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
            raise InvalidInput("state", f"{shown(folder)} is not a path. Name a folder to keep sessions in.")
        self._folder = Path(folder).expanduser().absolute()
        self._prefix = kind if owner is None else f"{kind}-{_owners_digest(owner)}"
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInput("state", f"{self._folder} cannot be a folder: {error.strerror}.") from error
        self.place = f"the agents' state in {self._folder.resolve()}"

    async def read(self, session: str) -> dict[str, Any]:
        """Empty for a new session."""
        return await anyio.to_thread.run_sync(self._read, session)

    @asynccontextmanager
    async def in_turn(self, session: str) -> AsyncIterator["SessionFile"]:
        """The file, for one turn to write. Enter it before reading, so that what is forgotten is never written back."""
        file = SessionFile(session, self._path(session))
        try:
            await anyio.to_thread.run_sync(file.mark)
            yield file
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(file.unmark)

    async def forget(self, session: str) -> None:
        """Deletes every kind's file of that session, and any damaged or half-written copy."""
        await anyio.to_thread.run_sync(self._remove, {_digest(session)})

    async def erase(self, erasure: Erasure) -> None:
        names = [*erasure.sessions, *map(spawned_name, erasure.series)]
        await anyio.to_thread.run_sync(self._remove, {_owners_digest(erasure.owner), *map(_digest, names)})

    def _path(self, session: str) -> Path:
        return self._folder / f"{self._prefix}-{_digest(session)}.json"

    def _read(self, session: str) -> dict[str, Any]:
        path = self._path(session)
        try:
            saved = loads(path.read_bytes())
            if saved["version"] > VERSION:
                raise StoreError(f"{path} was written by a newer wakeful. Upgrade to resume this session.")
            return dict(saved["state"])
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError, KeyError):
            aside = path.replace(path.with_suffix(f".damaged-{os.urandom(4).hex()}"))
            log.error("Session %r starts afresh: its file cannot be read, and is kept as %s", session, aside)
            return {}

    def _remove(self, digests: Collection[str]) -> None:
        """The marks of turns go first, and the folder is then read again. See `SessionFile`."""
        try:
            for only in (_IN_TURN, ""):
                for name in os.listdir(self._folder):
                    if only in name and any(each in digests for each in self._digests_in(name)):
                        (self._folder / name).unlink(missing_ok=True)
            sync_folder(self._folder)
        except FileNotFoundError:  # the whole folder has gone
            return
        except OSError as error:
            raise StoreUnavailable(f"Sessions in {self._folder} cannot be deleted: {error}.") from error

    def _digests_in(self, name: str) -> Iterable[str]:
        """A draft, which a killed process may leave, has its session at its start and not in its name."""
        if name.endswith(".tmp"):
            with suppress(FileNotFoundError, ValueError), (self._folder / name).open("rb") as draft:
                if found := _DRAFT_OF.match(draft.read(4096)):
                    return [_digest(loads(found[1]))]
        return _DIGEST.findall(name)


class SessionFile:
    """A session's file during one turn.

    The turn keeps an empty file beside it as a mark, which `forget` removes in whichever process it is called. Without
    its mark a turn saves nothing. It looks again after each write, so neither side needs a lock.
    """

    def __init__(self, session: str, path: Path) -> None:
        self._session, self._path = session, path
        self._mark = path.with_suffix(_IN_TURN + os.urandom(4).hex())
        self._unwritable: OSError | None = None

    def mark(self) -> None:
        try:
            self._mark.touch(0o600)
        except OSError as error:  # the turn can still be taken, and learns of this when it saves
            self._unwritable = error

    def unmark(self) -> None:
        with suppress(OSError):
            self._mark.unlink()

    async def write(self, state: dict[str, Any]) -> None:
        """Durable when it returns. An interrupt does not stop it."""
        data = dumps({"version": VERSION, "session": self._session, "state": state}).encode()
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self._write, data)

    async def remove(self) -> None:
        await anyio.Path(self._path).unlink(missing_ok=True)

    def _write(self, data: bytes) -> None:
        if self._unwritable is not None:
            raise self._unwritable
        if self._mark.exists():
            with suppress(FileNotFoundError), replacing(self._path) as file:  # `forget` may take the draft
                file.write(data)
            if not self._mark.exists():
                self._path.unlink(missing_ok=True)


def spawned_name(series_id: str) -> str:
    """What stands for all the sessions that a series spawns. No session's name holds a tab."""
    return f"\t{series_id}"


def _digest(session: str) -> str:
    return hashlib.sha256(session.encode()).hexdigest()[:32]


def _owners_digest(owner: str) -> str:
    return _digest(f"{owner}\t")
