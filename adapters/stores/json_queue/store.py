"""The JSON queue as a `Store`: locks, catching up, and when each file is rewritten."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ....actors.host import log, log_alerts
from ....kernel import codec
from ....kernel.errors import StoreError, StoreUnavailable
from ...files import disk
from ..tick_lock import TickLock
from . import edits, files
from .index import Recording
from .items import Queue, id_in, read_queue
from .journal import AFRESH, Journal
from .listing import next_envelope, queue_text
from .stamps import stamp_on

LOCK_TIMEOUT = 30.0
SMALL_QUEUE = 20  # items up to which the queue file is rewritten at every change of a definition
PAUSE_PER_ITEM = 0.002  # seconds between rewrites past that, which keeps them to about 1% of the time


class JsonQueueStore:
    """An edit to the queue file shows at once, but stays in an open transaction until the next write.

    That is how reading changes nothing on the disk.
    """

    shared = False

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.name = str(self.path)
        self.journal_path = self.path.with_name(self.path.name + ".journal")
        self._tick_lock = TickLock(self.path)
        self._write_lock = FileLock(f"{self.path}.write.lock", mode=0o600, thread_local=False)
        self._mutex = threading.Lock()
        self._reset(None)

    def _reset(self, journal: Journal | None) -> None:
        self._opened = journal
        self._file = files.QueueFile(self.path)
        self._edit: dict[str, Any] | None = None  # the commit that the open transaction would be
        self._alerts: list[str] = []  # and what it has to say
        self._examined = ""  # the digest of the last file that was found wanting, or is in `_edit`
        self._disturbed = self._news = True
        self._wrote = False
        self._now = 0
        self._listed_at = self._compact_after = time.monotonic()

    @property
    def _journal(self) -> Journal:
        if self._opened is None:
            raise StoreUnavailable(f"The store {self.name} is closed.")
        return self._opened

    def open(self) -> None:
        with self._mutex, self._translated():
            if self.path.is_dir():
                raise StoreError(f"{self.name} is a folder. Name a file in it, such as queue.json.")
            if not self.path.exists():
                self._create()
            self._reset(journal := Journal(self.journal_path))
            try:
                if journal.behind():
                    with suppress(StoreError):  # the bulk of it needs no lock; errors are met again under it
                        journal.catch_up()
                with self._still():
                    self._catch_up()
                    if self._file.digest != journal.index.standing.digest:
                        self._check_paired(self._read_queue())
            except BaseException:
                journal.close()
                self._reset(None)
                raise

    def _create(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._locked():
            if self.path.exists():
                return
            if self.journal_path.exists():
                raise StoreError(
                    f"{self.name} is missing, but its journal is there. Create it with the content {files.REBUILD} "
                    f"to have it written again, or delete {self.journal_path} too to start afresh."
                )
            with files.draft_of(self.path) as (draft, file):
                file.write(b"[]\n")
                disk.finish(file)
                draft.replace(self.path)

    def _read_queue(self) -> Queue:
        data = self._file.read()
        return read_queue(data if data or self._journal.index.seq else b"[]", self.path)

    def _check_paired(self, queue: Queue) -> None:
        index, lost = self._journal.index, not self.journal_path.exists()
        for item in queue.items or ():
            stamp = stamp_on(item, index.store_id, id_in(item) or "")
            if stamp and (lost or (stamp.ours and stamp.revision > index.seq)):
                raise StoreError(
                    f"{self.journal_path}, which holds what has fired and been spent, is "
                    f"{'missing' if lost else 'cut short, or older than its queue file'}. Nothing was changed. "
                    f"Restore it, or {AFRESH}"
                )

    def close(self) -> None:
        with self._mutex:
            if self._opened is not None:
                try:
                    if self._wrote:
                        with self._kept_behind(), self._locked():
                            self._prepare_to_write(self._now)
                            self._list(closing=True)
                            if self._opened.overgrown(1):  # sooner than while firing, for a quick opening
                                self._opened.compact(self._opened.index.snapshot())
                finally:
                    self._opened.close()
                    self._reset(None)
        self._tick_lock.release()

    @contextmanager
    def transaction(self, now: int, *, write: bool) -> Iterator[Recording]:
        with self._mutex, self._translated(), self._writing(now) if write else self._reading(now) as tx:
            yield tx

    @contextmanager
    def _reading(self, now: int) -> Iterator[Recording]:
        self._notice(self._file.differs())
        if self._journal.behind() or self._unread():
            with self._still():
                self._catch_up()
                self._read_edits(now)
        index = self._journal.index
        index.connection.execute("SAVEPOINT reading")
        try:
            yield Recording(index, now, undisturbed=False)
        finally:
            index.connection.execute("ROLLBACK TO reading")
            index.connection.execute("RELEASE reading")

    @contextmanager
    def _writing(self, now: int) -> Iterator[Recording]:
        journal = self._journal
        with self._locked():
            self._prepare_to_write(now)
            index = journal.index
            index.connection.execute("BEGIN")
            try:
                yield (tx := Recording(index, now, undisturbed=not self._disturbed))
                if tx.applied:
                    self._commit({"seq": index.seq + 1, "changes": tx.applied})
            finally:
                index.connection.rollback()
            self._disturbed = False
            if tx.applied:
                self._tidy()

    def changed(self) -> bool:
        with self._mutex, self._translated():
            self._notice(self._file.differs())
            if self._journal.behind():
                with self._still():
                    self._catch_up()
            if self._wrote and not self._news and self._due_for_listing():
                with self._kept_behind(), self._locked():
                    self._catch_up()
                    self._list()
            news, self._news = self._news, False
            return news

    def lead(self) -> bool:
        return self._tick_lock.acquire()

    def has_leader(self) -> bool:
        return self._tick_lock.is_held()

    # Catching up

    def _still(self) -> AbstractContextManager[None]:
        """Keeps writers out while both files are read. A queue that was never written to gets no lock file."""
        return self._locked() if self.journal_path.exists() else nullcontext()

    def _catch_up(self) -> None:
        journal = self._journal
        if journal.behind():
            seq = journal.index.seq
            self._forget_edit()
            try:
                journal.catch_up()
            finally:
                self._notice(journal.index.seq != seq)
        self._notice(self._file.differs())

    def _notice(self, news: bool) -> None:
        if news:
            self._disturbed = self._news = True
            self._forget_edit()

    def _forget_edit(self) -> None:
        if self._edit is not None:
            self._journal.index.connection.rollback()
            self._edit, self._examined = None, ""

    def _unread(self) -> bool:
        return self._file.digest not in (self._journal.index.standing.digest, self._examined)

    def _read_edits(self, now: int) -> None:
        """While the file cannot be read, the series go on as they were and the file is left alone."""
        self._now = now
        if not self._unread():
            return
        self._forget_edit()
        index = self._journal.index
        tx, standing = Recording(index, now, undisturbed=False), dict[str, Any]()
        index.connection.execute("BEGIN")
        try:
            try:
                items, envelope = self._read_queue()
            except StoreError as error:
                if not index.seq:
                    raise
                self._alerts = [f"{error} Its series go on as they were."]
                edits.alert(tx, self._alerts[0])
            else:
                standing["digest"], outdated, self._alerts = self._file.digest, True, []
                if items is not None:
                    (reading := edits.Reading(tx, index, self.name, items)).apply()
                    standing["envelope"], outdated = envelope, reading.outdated
                    self._alerts = reading.books.alerts
                if outdated:
                    standing["defined"] = index.seq + 1
        except BaseException:
            index.connection.rollback()
            raise
        self._edit = {"seq": index.seq + 1, "changes": tx.applied, "file": standing}
        self._examined, self._disturbed = self._file.digest, True

    # Writing

    def _prepare_to_write(self, now: int) -> None:
        journal = self._journal
        self._catch_up()
        if journal.doubtful or not journal.started():
            self._forget_edit()
            if not journal.started():
                self._read_queue()  # a file that is not a queue gets no journal
            journal.compact(journal.index.snapshot())
        self._read_edits(now)
        if self._edit is not None:
            try:
                self._commit(self._edit)
            except BaseException:
                self._forget_edit()
                raise
            if self._edit["file"]:
                self._examined = ""
            self._edit = None
            log_alerts(self._alerts)

    def _commit(self, commit: dict[str, Any]) -> None:
        self._journal.append(codec.dumps(commit))
        self._journal.index.confirm(commit)
        self._wrote = True

    def _tidy(self) -> None:
        journal = self._journal
        if journal.overgrown(2) and time.monotonic() >= self._compact_after:
            self._compact_after = time.monotonic() + LOCK_TIMEOUT  # if it fails
            with self._kept_behind():
                journal.compact(journal.index.snapshot())
                self._compact_after = 0
        if self._due_for_listing():
            with self._kept_behind():
                self._list()

    def _due_for_listing(self) -> bool:
        index = self._journal.index
        pause = (len(index.listed) - SMALL_QUEUE) * PAUSE_PER_ITEM
        readable = self._file.digest == index.standing.digest
        return (
            readable
            and index.standing.defined > index.standing.written
            and time.monotonic() >= self._listed_at + pause
        )

    def _list(self, *, closing: bool = False) -> None:
        """The file goes first. If the journal never hears of it, it reads as a copy with no edits."""
        index = self._journal.index
        standing, revision = index.standing, index.seq
        latest = max(standing.defined, standing.moved if closing else 0)
        if latest <= standing.written or self._file.digest != standing.digest:
            return
        self._forget_edit()
        self._listed_at = time.monotonic() + LOCK_TIMEOUT  # if it fails
        envelope = next_envelope(standing.envelope)
        text = queue_text(Recording(index, self._now, undisturbed=False), index.store_id, revision, envelope)
        if self._file.replace(text.encode()):
            written = {"digest": self._file.digest, "envelope": envelope, "written": revision}
            self._commit({"seq": revision + 1, "changes": [], "file": written})
        else:
            self._notice(True)
        self._listed_at = time.monotonic()

    @contextmanager
    def _kept_behind(self) -> Iterator[None]:
        """For work that can wait, because the journal already holds everything."""
        try:
            with self._translated():
                yield
        except StoreError as error:
            log.warning("%s Nothing is lost, and its files will be brought up to date later.", error)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self._write_lock.acquire(timeout=LOCK_TIMEOUT, poll_interval=0.002)
        except Timeout:
            raise StoreUnavailable(
                f"The store {self.name} cannot be used: another process has held its write lock for "
                f"{LOCK_TIMEOUT:.0f} seconds."
            ) from None
        try:
            yield
        finally:
            self._write_lock.release()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreUnavailable(f"The store {self.name} cannot be used: {error}.") from error
        except OSError as error:
            which = f" ({error.filename})" if error.filename not in (None, self.name) else ""
            raise StoreUnavailable(
                f"The store {self.name} cannot be used: {error.strerror}{which}."
            ) from error
