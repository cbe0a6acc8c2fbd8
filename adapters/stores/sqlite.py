"""The default store: one SQLite file in WAL mode, synced at every commit."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from ...kernel.errors import CommitUnknown, InvalidInput, StoreError, StoreUnavailable
from .schema import FORMAT
from .sqlite_tables import APPLICATION_ID, BUSY_TIMEOUT, SqliteTransaction, connect, create_tables
from .tick_lock import TickLock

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
        self.name = str(self.path or f":memory: ({id(self):x})")
        self._synchronous = synchronous
        self._tick_lock = TickLock(self.path) if self.path else None
        self._mutex = threading.Lock()  # guards the writer
        self._writer: sqlite3.Connection | None = None
        self._readers: list[sqlite3.Connection] = []
        self._inode = 0
        self._version_written = self._version_polled = -1

    def open(self) -> None:
        with self._mutex, self._translated():
            if self.path is None:
                create_tables(writer := connect(":memory:"))
                self._writer = writer
                return
            if not self.path.exists():
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.path.touch(mode=0o600)
            if self.path.is_dir():
                raise StoreError(f"{self.name} is a folder. Name a file in it, such as schedules.db.")
            self._open_writer(self.path)

    def _open_writer(self, path: Path) -> None:
        self._inode = path.stat().st_ino
        writer = connect(f"{path.as_uri()}?mode=rw")
        try:
            if self._is_blank(writer, path):
                path.chmod(0o600)
                writer.execute(
                    "PRAGMA page_size = 2048"
                )  # a fire changes a few short rows, and writes whole pages
                self._use_wal(writer)
                writer.execute("BEGIN IMMEDIATE")
                if self._is_blank(writer, path):  # still, now that we have the lock
                    create_tables(writer)
                writer.execute("COMMIT")
            self._use_wal(writer)
            writer.execute(f"PRAGMA synchronous = {self._synchronous}")
            writer.execute(
                "PRAGMA fullfsync = ON"
            )  # macOS only: without it, a sync stops at the drive's cache
            writer.execute("PRAGMA cache_size = -16000")
            writer.execute("PRAGMA wal_autocheckpoint = 4000")
            writer.execute("PRAGMA temp_store = MEMORY")
            writer.execute("PRAGMA journal_size_limit = 67108864")
        except BaseException:
            writer.close()
            raise
        self._writer = writer
        self._version_written = self._version_polled = -1

    def _is_blank(self, connection: sqlite3.Connection, path: Path) -> bool:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        page_size = connection.execute("PRAGMA page_size").fetchone()[0]
        size, wal = path.stat().st_size, Path(f"{path}-wal")
        if 0 < size < 512 or (size % page_size and not (wal.exists() and wal.stat().st_size)):
            raise self._damaged("it ends in the middle of a page")
        if application != APPLICATION_ID and (tables or application):
            raise StoreError(f"{self.name} is another program's database. Give wakeful a file of its own.")
        if version > FORMAT:
            raise StoreError(
                f"{self.name} has format {version}, and this wakeful reads up to {FORMAT}. Upgrade wakeful."
            )
        return not tables

    def _use_wal(self, connection: sqlite3.Connection) -> None:
        """Changing the journal mode ignores the busy timeout, and several workers may start at once."""
        deadline = time.monotonic() + BUSY_TIMEOUT
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def close(self) -> None:
        with self._mutex:
            self._disconnect()
        self.resign()

    def _disconnect(self) -> None:
        connections, self._readers = self._readers, []
        for connection in filter(None, [*connections, self._writer]):
            connection.close()
        self._writer = None

    @contextmanager
    def transaction(self, now: int, *, write: bool) -> Iterator[SqliteTransaction]:
        if not write and self.path is not None:
            with self._translated(), self._reader(self.path) as reader:
                reader.execute("BEGIN")
                yield SqliteTransaction(reader, now, undisturbed=False)
            return
        with self._mutex, self._translated():
            writer = self._current_writer()
            writer.execute("BEGIN IMMEDIATE")
            try:
                version = writer.execute("PRAGMA data_version").fetchone()[0]
                yield SqliteTransaction(writer, now, undisturbed=version == self._version_written)
                try:
                    writer.execute("COMMIT")
                except sqlite3.Error as error:
                    raise CommitUnknown(f"The store {self.name} could not commit: {error}.") from error
                self._version_written = version
            finally:
                writer.rollback()

    def changed(self) -> bool:
        with self._mutex, self._translated():
            before = self._version_polled
            self._version_polled = self._current_writer().execute("PRAGMA data_version").fetchone()[0]
            return bool(self._version_polled != before)

    def lead(self) -> str | None:
        return "memory" if self._tick_lock is None else self._tick_lock.acquire()

    def resign(self) -> None:
        if self._tick_lock:
            self._tick_lock.release()

    def has_leader(self) -> bool:
        return self._tick_lock is not None and self._tick_lock.is_held()

    def _current_writer(self) -> sqlite3.Connection:
        """SQLite would go on writing to a file that has been deleted or replaced, and lose it all."""
        if self.path is not None and self._inode and self.path.stat().st_ino != self._inode:
            raise StoreUnavailable(
                f"{self.name} was replaced while it was open. Restart to use the new file."
            )
        if self._writer is None:
            raise StoreUnavailable(f"The store {self.name} is closed.")
        return self._writer

    @contextmanager
    def _reader(self, path: Path) -> Iterator[sqlite3.Connection]:
        self._current_writer()
        try:
            reader = self._readers.pop()
        except IndexError:
            reader = connect(f"{path.as_uri()}?mode=rw")
        try:
            yield reader
        finally:
            with suppress(sqlite3.Error):
                reader.rollback()
            if self._writer is None:
                reader.close()
            else:
                self._readers.append(reader)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                raise self._damaged(str(error)) from error
            raise StoreUnavailable(f"The store {self.name} cannot be used: {error}.") from error
        except OSError as error:
            raise StoreUnavailable(f"The store {self.name} cannot be used: {error.strerror}.") from error

    def _damaged(self, why: str) -> StoreError:
        return StoreError(
            f"{self.name} is damaged or is not a wakeful store ({why}). It was left as it is. "
            "Restore it from a backup, or name another file."
        )
