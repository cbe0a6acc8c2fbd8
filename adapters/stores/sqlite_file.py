"""The connections to one SQLite file, and the care of its write-ahead log (WAL).

SQLite up to 3.51.2 can lose commits if one connection restarts the WAL just as another begins a checkpoint
(https://sqlite.org/wal.html#walresetbug). Only the holder of the write lock can restart it. So automatic checkpoints,
which run after that lock is let go, are off, and ours run while we hold it. The checkpoint that SQLite makes on closing
the last connection is safe, since it locks the whole file.
"""

import os
import random
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from attrs import define

from ...kernel.errors import StoreError, StoreUnavailable
from .migrations.scratch import migrated_copy
from .schema import FORMAT
from .sqlite_tables import APPLICATION_ID, BUSY_TIMEOUT, connect, create_tables

WAL_LIMIT = 8 * 2**20  # bytes; a longer WAL is checkpointed, and cut back to this when it restarts


@define
class _Reader:
    """A connection for reads. While the file has an older format, it keeps a migrated copy to read instead."""

    connection: sqlite3.Connection
    copy: sqlite3.Connection | None = None
    copied_version: int | None = None

    def current_copy(self, now: int) -> sqlite3.Connection:
        version = data_version(self.connection)
        if self.copy is None or version != self.copied_version:
            self.drop_copy()
            self.copy, self.copied_version = migrated_copy(self.connection, now), version
        return self.copy

    def drop_copy(self) -> None:
        if self.copy is not None:
            self.copy.close()
            self.copy = None

    def close(self) -> None:
        with closing(self.connection):
            self.drop_copy()


class SqliteFile:
    """One opening of a store's file. Any thread may use `reading` and `log_is_lost`, and one at a time the rest."""

    def __init__(self, path: Path, synchronous: str) -> None:
        self._path = path
        self._wal, self._shm = f"{path}-wal", f"{path}-shm"
        self._readers: list[_Reader] = []
        self._closed = False
        self._wait_for_holders_of_a_lost_log()
        with ExitStack() as stack:
            self.writer = stack.enter_context(closing(self._connect()))
            self._create_if_blank()
            self.writer.execute(f"PRAGMA synchronous = {synchronous}")
            self.writer.execute("PRAGMA cache_size = -16000")
            self.writer.execute("PRAGMA temp_store = MEMORY")
            self.writer.execute(f"PRAGMA journal_size_limit = {WAL_LIMIT}")
            # Its first read opens the WAL now, so that it can still reach one that has been deleted.
            self._checkpointer = stack.enter_context(closing(self._connect()))
            self._checkpointer.execute(f"PRAGMA synchronous = {synchronous}")
            self.format = self._format_on(self._checkpointer)  # as last seen
            self._wal_inode, self._wal_size = _inode_and_size(self._wal)
            self._shm_inode, _ = _inode_and_size(self._shm)
            self._connections = stack.pop_all()

    def close(self) -> None:
        self._closed = True
        with self._connections:
            self._close_readers()

    # Opening

    def _connect(self, timeout: float = BUSY_TIMEOUT) -> sqlite3.Connection:
        connection = connect(f"{self._path.as_uri()}?mode=rw", timeout)
        connection.execute("PRAGMA wal_autocheckpoint = 0")
        # macOS only: without it, a sync stops at the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")
        return connection

    def _create_if_blank(self) -> None:
        blank = self._is_blank()
        if blank:
            self._path.chmod(0o600)
            # A fire changes short rows, and writes whole pages.
            self.writer.execute("PRAGMA page_size = 2048")
        # Changing the journal mode ignores the busy timeout, and several workers may start at once.
        _retry_while_busy(lambda: self.writer.execute("PRAGMA journal_mode = WAL").fetchall())
        if blank:
            self.writer.execute("BEGIN IMMEDIATE")
            if self._is_blank():  # still, now that we have the lock
                create_tables(self.writer)
            self.writer.execute("COMMIT")

    def _is_blank(self) -> bool:
        application, tables = self.writer.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        ).fetchone()
        [page_size] = self.writer.execute("PRAGMA page_size").fetchone()
        size, (_, wal_size) = self._path.stat().st_size, _inode_and_size(self._wal)
        if 0 < size < 512 or (size % page_size and not wal_size):
            raise damaged(str(self._path), "it ends in the middle of a page")
        if application != APPLICATION_ID and (tables or application):
            raise StoreError(f"{self._path} is another program's database. Give wakeful a file of its own.")
        if tables:
            self._format_on(self.writer)
        return not tables

    def _wait_for_holders_of_a_lost_log(self) -> None:
        """A new `-wal` or `-shm` must not be made while anyone uses a deleted one, or each would undo the other."""

        def check() -> None:
            if not (os.path.exists(self._wal) and os.path.exists(self._shm)):
                with closing(self._connect(timeout=0)) as alone:
                    alone.execute("PRAGMA locking_mode = EXCLUSIVE")
                    alone.execute("PRAGMA user_version").fetchall()  # busy if anyone has the file open

        try:
            _retry_while_busy(check)
        except sqlite3.OperationalError as error:
            if not is_busy(error):
                raise
            raise StoreUnavailable(
                f"{self._path} is open in another process, but its -wal or -shm file is gone. "
                "Stop that process in the usual way, not with kill -9, so that it saves what it holds."
            ) from error

    # The format

    def read_format(self) -> int:
        """Refuses a later one than ours."""
        self.format = self._format_on(self.writer)
        return self.format

    def _format_on(self, connection: sqlite3.Connection) -> int:
        found: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if found > FORMAT:
            raise StoreError(
                f"{self._path} has format {found}, and this wakeful reads up to {FORMAT}. Upgrade wakeful."
            )
        return found

    # Reading

    @contextmanager
    def reading(self, now: int) -> Iterator[sqlite3.Connection]:
        """A snapshot that has the present format, whatever the file has."""
        try:
            reader = self._readers.pop()
        except IndexError:
            reader = _Reader(self._connect())
        try:
            reader.connection.execute("BEGIN")
            if self._format_on(reader.connection) == FORMAT:
                reader.drop_copy()
                yield reader.connection
            else:
                copy = reader.current_copy(now)
                reader.connection.rollback()
                yield copy
        finally:
            with suppress(sqlite3.Error):
                reader.connection.rollback()
            self._readers.append(reader)
            if self._closed:
                self._close_readers()

    def _close_readers(self) -> None:
        with suppress(IndexError):  # another thread may be emptying the list too
            while True:
                self._readers.pop().close()

    # The WAL

    def begin_patiently(self) -> None:
        """Takes the write lock, waiting for as long as its holder is seen to write, as a migration does."""
        while True:
            before = os.stat(self._wal).st_mtime_ns
            try:
                self.writer.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if not is_busy(error) or os.stat(self._wal).st_mtime_ns == before:
                    raise

    def begin(self) -> None:
        """Takes the write lock, after a checkpoint if `wal_is_lost` last found the WAL too long."""
        if self._wal_size > WAL_LIMIT:
            self._checkpoint()
        self.writer.execute("BEGIN IMMEDIATE")

    def _checkpoint(self, linger: float = 0) -> bool:
        """Whether the main file now has every commit. A reader of an older snapshot prevents that.

        The lock is let go afterwards, since only a transaction that begins after a checkpoint can restart the WAL.
        It is kept for `linger` seconds first, in which short reads of the WAL end and no new ones begin.
        """
        self.writer.execute("BEGIN IMMEDIATE")
        try:
            busy, pages, copied = self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            time.sleep(linger)
            return not busy and bool(copied == pages)
        finally:
            self.writer.rollback()

    def wal_is_lost(self) -> bool:
        """Whether `-wal` was deleted or replaced. SQLite would go on writing to the old one."""
        inode, self._wal_size = _inode_and_size(self._wal)
        return inode != self._wal_inode

    def log_is_lost(self) -> bool:
        """The same for `-wal` or its index, `-shm`."""
        return self.wal_is_lost() or _inode_and_size(self._shm)[0] != self._shm_inode

    def save_lost_log(self) -> None:
        """Copies the commits in our WAL into the main file, unless another program may have written beside them."""
        (wal, size), (shm, _) = _inode_and_size(self._wal), _inode_and_size(self._shm)
        ours_alone = wal == self._wal_inode and shm in (None, self._shm_inode)
        if size and not ours_alone:
            raise StoreUnavailable(
                f"The -wal or -shm file of {self._path} was replaced while it was open. "
                "Stop every other program that has the store open, and then restart this one."
            )
        if not self._checkpoint():
            raise StoreUnavailable(
                f"The -wal or -shm file of {self._path} was deleted while it was open. "
                "The store works again once the reads in progress have ended."
            )

    # Deleted text

    def rewrite(self) -> None:
        """Copies the live rows to new pages. `secure_delete` would miss the copies that rebalancing a tree leaves."""
        with closing(self._connect()) as connection:  # the writer would make its temporary copy in memory
            connection.execute("VACUUM")

    def empty_wal(self) -> bool:
        """The first commit after a full checkpoint restarts the WAL, unless a read still uses it. Says if it did."""
        if not self._checkpoint(linger=0.005):
            return False
        self.writer.execute("PRAGMA journal_size_limit = 0")
        try:
            self.writer.execute(f"PRAGMA user_version = {self.read_format()}")
        finally:
            self.writer.execute(f"PRAGMA journal_size_limit = {WAL_LIMIT}")
        page_size: int = self.writer.execute("PRAGMA page_size").fetchone()[0]
        return _inode_and_size(self._wal)[1] < 2 * page_size


def data_version(connection: sqlite3.Connection) -> int:
    """Changes when another connection commits."""
    version: int = connection.execute("PRAGMA data_version").fetchone()[0]
    return version


def damaged(name: str, why: str) -> StoreError:
    return StoreError(
        f"{name} is damaged or is not a wakeful store ({why}). It was left as it is. "
        "Restore it from a backup, or name another file."
    )


def is_busy(error: sqlite3.OperationalError) -> bool:
    return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY


def _retry_while_busy(attempt: Callable[[], object]) -> None:
    deadline = time.monotonic() + BUSY_TIMEOUT
    while True:
        try:
            attempt()
            return
        except sqlite3.OperationalError as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(random.uniform(0.002, 0.02))


def _inode_and_size(path: str) -> tuple[int | None, int]:
    try:
        stat = os.stat(path)
    except FileNotFoundError:
        return None, 0
    return stat.st_ino, stat.st_size
