"""The OS file locks of a file store: one makes a process the ticker, and others show that a draining one is alive.

Each dies with its process.
"""

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from ...kernel.errors import StoreUnavailable

if TYPE_CHECKING:
    from filelock import BaseFileLock

_GLANCE = 0.005
_MOMENT = 0.05  # outlasts another process's `is_held`
_LONG_MOMENT = 0.5  # does so on a busy machine too, for callers to whom a refusal is an error


class TickLock:
    """The lock is on a file, not on its path: once the file is deleted, anyone can lock a new one. See `check`."""

    def __init__(self, store: Path) -> None:
        self._path = f"{store}.tick.lock"
        # By inode. The first gives the lock its name, and is kept open so that no new file can get that inode.
        self._held: dict[int, BaseFileLock] = {}
        self._has_asked = False
        self._mutex = threading.Lock()

    @property
    def is_ours(self) -> bool:
        return bool(self._held)

    def acquire(self, *, insist: bool = False) -> str | None:
        """A name for the lock, as `Store.lead` gives, or None if another process holds it.

        With `insist` it waits long enough that None does not mean a process that was only looking.
        """
        with self._mutex:
            patience = _LONG_MOMENT if insist else 0.0 if self._has_asked else _MOMENT  # a standby asks again
            self._has_asked = True
            return str(next(iter(self._held))) if self._hold_present_file(patience) else None

    def check(self) -> None:
        """If this is the holder and its file was deleted or replaced, takes the new one or raises `StoreUnavailable`.

        A store calls it in each write transaction and in `changed`. It costs the holder one `stat`.
        """
        with self._mutex:
            if self._held and not self._hold_present_file(_LONG_MOMENT):
                raise StoreUnavailable(
                    f"The tick lock {self._path} was deleted or replaced, and another process holds the new one. "
                    "Stop one of the two."
                )

    def release(self) -> None:
        with self._mutex:
            self._release_all_but(0)

    def is_held(self) -> bool:
        """By any process."""
        with self._mutex:
            return bool(self._held) or is_locked(self._path)

    def _hold_present_file(self, patience: float) -> bool:
        if self._held and self._inode() in self._held:
            return True
        if (lock := _try(self._path, patience)) is None:
            return False
        if (inode := self._inode()) is None:  # deleted as we took it
            lock.release()
            return False
        self._release_all_but(1)
        self._held[inode] = lock
        return True

    def _release_all_but(self, count: int) -> None:
        while len(self._held) > count:
            _, lock = self._held.popitem()
            lock.release()

    def _inode(self) -> int | None:
        try:
            return os.stat(self._path).st_ino
        except OSError:
            return None


class NodeLocks:
    """`Store.mark_alive` and `Store.is_alive`. A node's file is there only while it drains."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._held: dict[str, BaseFileLock] = {}

    def acquire(self, node: str) -> None:
        if node not in self._held:
            if (lock := _try(self._path(node), _LONG_MOMENT)) is None:
                raise StoreUnavailable(f"Another process holds the lock {self._path(node)}.")
            self._held[node] = lock

    def is_held(self, node: str) -> bool:
        """It clears away the file of a node that has died."""
        if not os.path.exists(self._path(node)):
            return False
        if (lock := _try(self._path(node), _GLANCE)) is not None:
            _discard(lock)
        return lock is None

    def release(self) -> None:
        while self._held:
            _discard(self._held.popitem()[1])

    def _path(self, node: str) -> str:
        return f"{self._store}.{quote(node, safe='')}.lock"


def is_locked(path: str) -> bool:
    if not os.path.exists(path):
        return False
    if (lock := _try(path, _GLANCE)) is not None:
        lock.release()
    return lock is None


def _discard(lock: "BaseFileLock") -> None:
    with suppress(OSError):
        os.unlink(lock.lock_file)
    lock.release()


def _try(path: str, patience: float) -> "BaseFileLock | None":
    from filelock import FileLock, Timeout

    lock = FileLock(path, mode=0o600, thread_local=False)
    try:
        os.stat(os.path.dirname(path))  # filelock would make a deleted folder again
        lock.acquire(timeout=patience, poll_interval=min(patience / 5, 0.01))
    except Timeout:
        return None
    except OSError as error:
        raise StoreUnavailable(f"The lock {path} cannot be taken: {error.strerror}.") from error
    return lock
