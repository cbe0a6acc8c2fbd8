"""The OS file lock that makes one process the ticker of a file store. It dies with its process."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from ...kernel.errors import StoreUnavailable

if TYPE_CHECKING:
    from filelock import BaseFileLock


class TickLock:
    def __init__(self, store: Path) -> None:
        self._path = store.with_name(store.name + ".tick.lock")
        self._held: BaseFileLock | None = None
        self._patience = 0.05  # outlasts a passing `is_held`; a standby that asks again need not wait
        self._mutex = threading.Lock()

    def acquire(self) -> str | None:
        """A name for the lock, as `Store.lead` gives, or None if another process holds it."""
        with self._mutex:
            self._held = self._held or self._try(self._patience)
            self._patience = 0.0
            return None if self._held is None else str(self._path.stat().st_ino)

    def release(self) -> None:
        with self._mutex:
            if self._held is not None:
                self._held.release()
                self._held = None

    def is_held(self) -> bool:
        if self._held is None and not self._path.exists():
            return False
        with self._mutex:
            if self._held is not None or (lock := self._try(patience=0.005)) is None:
                return True
            lock.release()
            return False

    def _try(self, patience: float) -> "BaseFileLock | None":
        from filelock import FileLock, Timeout

        lock = FileLock(self._path, mode=0o600, thread_local=False)
        try:
            lock.acquire(timeout=patience, poll_interval=patience / 5)
        except Timeout:
            return None
        except OSError as error:
            raise StoreUnavailable(
                f"The tick lock {self._path} cannot be taken: {error.strerror}."
            ) from error
        return lock
