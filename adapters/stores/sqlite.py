"""The default store: one SQLite file in WAL mode, synced at every commit."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Literal

from ...kernel.errors import CommitUnknown, InvalidInput, StoreError, StoreUnavailable, TryAgain
from ...kernel.ports import Reads
from .migrations.scratch import migrate
from .schema import FORMAT
from .sqlite_file import SqliteFile, damaged, data_version, is_busy
from .sqlite_tables import SqliteTransaction, connect, create_tables
from .tick_lock import NodeLocks, TickLock, is_locked

SCRUB_PATIENCE = 20.0  # seconds for which a scrub waits for a long read to end

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class SqliteStore:
    """With `synchronous="NORMAL"` a commit survives `kill -9`, but the last few may be lost with the power."""

    shared = False

    def __init__(
        self, path: str | os.PathLike[str], *, synchronous: Literal["FULL", "NORMAL"] = "FULL"
    ) -> None:
        if synchronous not in ("FULL", "NORMAL"):
            raise InvalidInput("synchronous", f"{synchronous!r} is neither 'FULL' nor 'NORMAL'.")
        self.path = None if path == ":memory:" else Path(path).expanduser().resolve()
        self._store = _MemoryStore() if self.path is None else _FileStore(self.path, synchronous)
        self.name = self._store.name

    def open(self) -> None:
        self._store.open()

    def close(self) -> None:
        self._store.close()

    def transaction(
        self, now: int, *, write: bool, reads: Reads | None = None
    ) -> AbstractContextManager[SqliteTransaction]:
        return self._store.writing(now) if write else self._store.reading(now)

    def changed(self) -> bool:
        return self._store.changed()

    def lead(self) -> str | None:
        return self._store.lead()

    def resign(self) -> None:
        if self._store.tick_lock is not None:
            self._store.tick_lock.release()

    def has_leader(self) -> bool:
        return self._store.tick_lock is not None and self._store.tick_lock.is_held()

    def mark_alive(self, node: str) -> None:
        if self._store.node_locks is not None:
            self._store.node_locks.acquire(node)

    def is_alive(self, node: str) -> bool:
        return self._store.node_locks is None or self._store.node_locks.is_held(node)

    def scrub(self) -> None:
        self._store.scrub()


class _MemoryStore:
    """One connection, on which reads and writes take turns."""

    tick_lock = node_locks = None

    def __init__(self) -> None:
        self.name = f":memory: ({id(self):x})"
        self._mutex = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def open(self) -> None:
        with self._mutex, _translated(self.name):
            self._connection = connect(":memory:")
            create_tables(self._connection)

    def close(self) -> None:
        with self._mutex:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    @contextmanager
    def writing(self, now: int) -> Iterator[SqliteTransaction]:
        with self._mutex, _translated(self.name):
            if self._connection is None:
                raise _closed(self.name)
            self._connection.execute("BEGIN")
            try:
                yield SqliteTransaction(self._connection, now, undisturbed=True)
                _commit(self._connection, self.name)
            finally:
                self._connection.rollback()

    reading = writing

    def changed(self) -> bool:
        return False

    def lead(self) -> str:
        return "memory"

    def scrub(self) -> None:
        """It has no files."""


class _FileStore:
    """One writer and any number of readers, on files that are checked before each use."""

    def __init__(self, path: Path, synchronous: str) -> None:
        self.name = str(path)
        self.tick_lock, self.node_locks = TickLock(path), NodeLocks(path)
        self._path, self._scrub_lock = path, f"{path}.scrub.lock"
        self._synchronous = synchronous
        self._mutex = threading.Lock()  # guards the writer
        self._inode: int | None = None  # None while the store is closed
        self._file: SqliteFile | None = None  # None also while a deleted WAL keeps it from being opened again
        self._version_written = self._version_polled = -1

    def open(self) -> None:
        with self._mutex, _translated(self.name):
            if not self._path.exists():
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.touch(mode=0o600)
            if self._path.is_dir():
                raise StoreError(f"{self.name} is a folder. Name a file in it, such as schedules.db.")
            inode = self._path.stat().st_ino
            self._reopen()
            self._inode = inode

    def close(self) -> None:
        try:
            with self._mutex, _translated(self.name):
                file, self._file, self._inode = self._file, None, None
                if file is not None:
                    with suppress(StoreError, sqlite3.Error, OSError):
                        if file.log_is_lost():
                            file.save_lost_log()
                    file.close()
        finally:
            self.tick_lock.release()
            self.node_locks.release()

    @contextmanager
    def reading(self, now: int) -> Iterator[SqliteTransaction]:
        with _translated(self.name):
            self._check_main_file()
            if (file := self._file) is None or file.log_is_lost():
                with self._mutex:
                    file = self._checked_file()
            with file.reading(now) as connection:
                yield SqliteTransaction(connection, now, undisturbed=False)

    @contextmanager
    def writing(self, now: int) -> Iterator[SqliteTransaction]:
        with self._mutex, _translated(self.name):
            file = self._checked_file()
            if file.format < FORMAT and not self._migrate(file, now):
                raise StoreUnavailable(
                    f"{self.name} has format {file.format}, and an older wakeful is still firing its schedules. "
                    "Stop that process, so that this one can migrate the store."
                )
            self._begin(file)
            try:
                self.tick_lock.check()
                version, changes = data_version(file.writer), file.writer.total_changes
                undisturbed = version == self._version_written
                if not undisturbed and file.read_format() < FORMAT:
                    raise TryAgain(f"{self.name} was restored from a backup of an older format. Try again.")
                yield SqliteTransaction(file.writer, now, undisturbed=undisturbed)
                _commit(file.writer, self.name)
                self._version_written = version
            finally:
                file.writer.rollback()
            if file.writer.total_changes != changes:
                self._confirm_commit(file)

    def _begin(self, file: SqliteFile) -> None:
        """It waits for as long as another process scrubs."""
        while True:
            try:
                return file.begin()
            except sqlite3.OperationalError as error:
                if not is_busy(error) or not is_locked(self._scrub_lock):
                    raise

    def changed(self) -> bool:
        with self._mutex, _translated(self.name):
            file = self._checked_file()
            self.tick_lock.check()
            before, self._version_polled = self._version_polled, data_version(file.writer)
            return self._version_polled != before

    def lead(self) -> str | None:
        with self._mutex, _translated(self.name):
            file = self._checked_file()
            if file.read_format() < FORMAT and not self._migrate(file, time.time_ns() // 1000, to_lead=True):
                return None
            return self.tick_lock.acquire()

    def scrub(self) -> None:
        from filelock import FileLock

        with _translated(self.name), FileLock(self._scrub_lock, mode=0o600):
            with self._mutex:
                self._checked_file().rewrite()
            give_up_at = time.monotonic() + SCRUB_PATIENCE
            while True:
                with self._mutex:
                    if self._checked_file().empty_wal():
                        return
                if time.monotonic() >= give_up_at:
                    raise StoreUnavailable(
                        f"Deleted text remains in the files of {self.name}, because a long read, such as an export, "
                        "still sees it. Try again."
                    )
                time.sleep(0.05)

    def _migrate(self, file: SqliteFile, now: int, *, to_lead: bool = False) -> bool:
        """False if a process of the older format holds the tick lock.

        The write lock is taken first, and the format read again under it. Processes of this version therefore never
        meet at the tick lock of a file that is still to be migrated, and whoever holds it then is an older one.
        """
        file.begin_patiently()
        keep_lock = self.tick_lock.is_ours
        try:
            if file.read_format() < FORMAT:
                if self.tick_lock.acquire(insist=not to_lead) is None:
                    return False
                migrate(file.writer, now)
                _commit(file.writer, self.name)
                file.read_format()
                keep_lock |= to_lead
            return True
        finally:
            if not keep_lock:
                self.tick_lock.release()
            file.writer.rollback()

    def _checked_file(self) -> SqliteFile:
        """Saves what a deleted WAL holds, and opens the store again with a new one."""
        self._check_main_file()
        if self._file is not None:
            if not self._file.log_is_lost():
                return self._file
            self._file.save_lost_log()
        return self._reopen()

    def _reopen(self) -> SqliteFile:
        file, self._file = self._file, None
        if file is not None:
            file.close()
        self._file = SqliteFile(self._path, self._synchronous)
        self._version_written = self._version_polled = -1
        return self._file

    def _check_main_file(self) -> None:
        """SQLite would go on writing to a file that has been deleted or replaced, and lose it all."""
        if self._inode is None:
            raise _closed(self.name)
        if os.stat(self.name).st_ino != self._inode:
            raise StoreUnavailable(
                f"{self.name} was replaced while it was open. Restart to use the new file."
            )

    def _confirm_commit(self, file: SqliteFile) -> None:
        """A file may have gone during the transaction, and the commit with it."""
        try:
            self._check_main_file()
            if file.wal_is_lost():
                file.save_lost_log()
        except (StoreError, sqlite3.Error, OSError) as error:
            raise CommitUnknown(f"The store {self.name} may have lost a commit: {error}") from error


def _commit(connection: sqlite3.Connection, name: str) -> None:
    try:
        connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise CommitUnknown(f"The store {name} could not commit: {error}.") from error


def _closed(name: str) -> StoreUnavailable:
    return StoreUnavailable(f"The store {name} is closed.")


@contextmanager
def _translated(name: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
            raise damaged(name, str(error)) from error
        raise StoreUnavailable(f"The store {name} cannot be used: {error}.") from error
    except OSError as error:
        raise StoreUnavailable(f"The store {name} cannot be used: {error.strerror}.") from error
