"""The OS file lock that makes one process the ticker of a file store. It dies with its process."""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from ...kernel.errors import StoreUnavailable

if TYPE_CHECKING:
    from filelock import BaseFileLock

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
        if not self._held and not os.path.exists(self._path):
            return False
        with self._mutex:
            if self._held or (lock := self._try(patience=0.005)) is None:
                return True
            lock.release()
            return False

    def _hold_present_file(self, patience: float) -> bool:
        if self._held and self._inode() in self._held:
            return True
        if (lock := self._try(patience)) is None:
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

    def _try(self, patience: float) -> "BaseFileLock | None":
        from filelock import FileLock, Timeout

        lock = FileLock(self._path, mode=0o600, thread_local=False)
        try:
            os.stat(os.path.dirname(self._path))  # filelock would make a deleted folder again
            lock.acquire(timeout=patience, poll_interval=min(patience / 5, 0.01))
        except Timeout:
            return None
        except OSError as error:
            raise StoreUnavailable(
                f"The tick lock {self._path} cannot be taken: {error.strerror}."
            ) from error
        return lock
