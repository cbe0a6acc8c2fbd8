"""What an agent remembers of each named session, in a folder that only its owner can read."""

import hashlib
import os
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread

from ...actors.host import log
from ...kernel.codec import dumps, loads
from ...kernel.errors import InvalidInput, StoreError, shown
from ..files.disk import replacing

VERSION = 1


class SessionFiles:
    """One JSON file for each session, named by a digest. Each `kind` of agent has files of its own."""

    def __init__(self, folder: str | os.PathLike[str], kind: str) -> None:
        if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
            raise InvalidInput("state", f"{shown(folder)} is not a path. Name a folder to keep sessions in.")
        self._folder = Path(folder).expanduser().absolute()
        self._kind = kind
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInput("state", f"{self._folder} cannot be a folder: {error.strerror}.") from error

    async def read(self, session: str) -> dict[str, Any]:
        """Empty for a new session."""
        return await anyio.to_thread.run_sync(self._read, session)

    async def write(self, session: str, state: dict[str, Any]) -> None:
        """Durable when it returns. An interrupt does not stop it."""
        data = dumps({"version": VERSION, "session": session, "state": state}).encode()
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self._write, session, data)

    async def forget(self, session: str) -> None:
        await anyio.Path(self._path(session)).unlink(missing_ok=True)

    def _path(self, session: str) -> Path:
        return self._folder / f"{self._kind}-{hashlib.sha256(session.encode()).hexdigest()[:32]}.json"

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

    def _write(self, session: str, data: bytes) -> None:
        with replacing(self._path(session)) as file:
            file.write(data)
