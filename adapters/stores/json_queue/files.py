"""The write lock, replacing a file atomically, and noticing that someone else has."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from ....kernel.errors import StoreUnavailable
from ...files.disk import finish, sync_folder
from ...process.posix import require_posix

REBUILD = '{"rebuild": true}'  # as the content of either file, asks for it to be made from the other

LOCK_TIMEOUT = 30.0

_CLOCK_GRAIN = 50_000_000  # nanoseconds within which two writes may get the same time


class WriteLock:
    """Keeps other processes from writing to either file."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._lock = FileLock(f"{store}.write.lock", mode=0o600, thread_local=False)

    def __enter__(self) -> None:
        try:
            self._lock.acquire(timeout=LOCK_TIMEOUT, poll_interval=0.002)
        except Timeout:
            raise StoreUnavailable(
                f"The store {self._store} cannot be used: another process has held its write lock for "
                f"{LOCK_TIMEOUT:.0f} seconds."
            ) from None

    def __exit__(self, *error: object) -> None:
        self._lock.release()


@contextmanager
def draft_of(path: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """An owner-only file beside `path`, which is removed unless it is moved there. Needs the write lock."""
    draft = path.with_name(path.name + ".tmp")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield draft, file
    finally:
        draft.unlink(missing_ok=True)


def asks_for_rebuild(data: bytes) -> bool:
    return len(data) < 100 and b"".join(data.split()) == REBUILD.replace(" ", "").encode()


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class QueueFile:
    """The queue file as it was last read. It is read again only when it may have changed."""

    def __init__(self, path: Path) -> None:
        require_posix("The JSON queue", "use SQLite, with a path that does not end in .json")
        self.path = path
        self.digest = ""
        self._signature: tuple[int, ...] | None = None

    def differs(self) -> bool:
        """Whether its content is new since this was last asked."""
        if _signature(self.path.stat()) == self._signature:
            return False
        before = self.digest
        self.read()
        return self.digest != before

    def read(self) -> bytes:
        status = self.path.stat()
        settled = abs(time.time_ns() - status.st_ctime_ns) > _CLOCK_GRAIN
        data = self.path.read_bytes()
        self.digest, self._signature = digest_of(data), _signature(status) if settled else None
        return data

    def replace(self, data: bytes) -> bool:
        """False, with nothing written, if someone has saved the file since it was read."""
        with draft_of(self.path) as (draft, file):
            file.write(data)
            finish(file)
            if self.differs():
                return False
            draft.replace(self.path)
        sync_folder(self.path.parent)
        self.digest, self._signature = digest_of(data), None
        return True


def _signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
