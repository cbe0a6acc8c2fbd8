"""The JSON queue as a `Store`: locks, catching up, and when each file is rewritten."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from ....actors.host import log, log_alerts
from ....kernel import codec
from ....kernel.errors import StoreError, StoreUnavailable
from ....kernel.ports import Reads
from ...files import disk
from ..tick_lock import NodeLocks, TickLock
from . import edits, files
from .index import JournalTransaction
from .items import Content, id_in, read_content
from .journal import AFRESH, Journal
from .listing import next_envelope, queue_text
from .stamps import stamp_on

RETRY_AFTER = 30.0  # seconds before a rewrite that failed is tried again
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
        self._tick_lock, self._node_locks = TickLock(self.path), NodeLocks(self.path)
        self._write_lock = files.WriteLock(self.path)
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
                    if self._file.digest != journal.index.file.digest:
                        self._check_paired(self._read_content())
            except BaseException:
                journal.close()
                self._reset(None)
                raise

    def _create(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._write_lock:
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

    def _read_content(self) -> Content:
        data = self._file.read()
        return read_content(data if data or self._journal.index.seq else b"[]", self.path)

    def _check_paired(self, content: Content) -> None:
        index, lost = self._journal.index, not self.journal_path.exists()
        for item in content.items or ():
            stamp = stamp_on(item, index.store_id, id_in(item) or "")
            if stamp and (lost or (stamp.ours and stamp.revision > index.seq)):
                raise StoreError(
                    f"{self.journal_path}, which holds what has fired and been spent, is "
                    f"{'missing' if lost else 'cut short, or older than its queue file'}. Nothing was changed. "
                    f"Restore it, or {AFRESH}"
                )

    def close(self) -> None:
        with self._mutex, ExitStack() as always:
            always.callback(self._node_locks.release)
            always.callback(self._tick_lock.release)
            if (journal := self._opened) is not None:
                always.callback(self._reset, None)
                always.callback(journal.close)
                if self._wrote:
                    with self._kept_behind(), self._write_lock:
                        self._prepare_to_write(self._now)
                        self._list(closing=True)
                        if journal.overgrown(1):  # sooner than while firing, for a quick opening
                            journal.compact()

    @contextmanager
    def transaction(
        self, now: int, *, write: bool, reads: Reads | None = None
    ) -> Iterator[JournalTransaction]:
        with self._mutex, self._translated(), self._writing(now) if write else self._reading(now) as tx:
            yield tx

    @contextmanager
    def _reading(self, now: int) -> Iterator[JournalTransaction]:
        self._note_news(self._file.differs())
        if self._journal.behind() or self._unread():
            with self._still():
                self._catch_up()
                self._read_edits(now)
        tx = JournalTransaction(self._journal.index, now, uncommitted=self._edit)
        with tx.savepoint(keep=False):
            yield tx

    @contextmanager
    def _writing(self, now: int) -> Iterator[JournalTransaction]:
        journal = self._journal
        self._tick_lock.check()
        with self._write_lock:
            self._prepare_to_write(now)
            index = journal.index
            index.connection.execute("BEGIN")
            try:
                yield (tx := JournalTransaction(index, now, undisturbed=not self._disturbed))
                steps = edits.Steps(tx)
                if tx.may_mend:
                    edits.retry_over_ceiling(steps)
                if tx.applied:
                    self._commit({"seq": index.seq + 1, "changes": tx.applied})
            finally:
                index.connection.rollback()
            self._disturbed = bool(steps.alerts)
            if steps.alerts:  # a series is back, and the caller does not know
                self._note_news(True)
                log_alerts(steps.alerts)
            if tx.applied:
                self._tidy()

    def changed(self) -> bool:
        with self._mutex, self._translated():
            self._tick_lock.check()
            self._note_news(self._file.differs())
            if self._journal.behind():
                with self._still():
                    self._catch_up()
            if self._wrote and not self._news and self._due_for_listing():
                with self._kept_behind(), self._write_lock:
                    self._catch_up()
                    self._list()
            news, self._news = self._news, False
            return news

    def lead(self) -> str | None:
        with self._mutex, self._translated():
            if self._opened is None or not self._opened.index.outdated:
                return self._tick_lock.acquire()
            with self._write_lock:
                self._catch_up()
                return self._lead_and_migrate(insist=False)

    def resign(self) -> None:
        self._tick_lock.release()

    def has_leader(self) -> bool:
        return self._tick_lock.is_held()

    def mark_alive(self, node: str) -> None:
        self._node_locks.acquire(node)

    def is_alive(self, node: str) -> bool:
        return self._node_locks.is_held(node)

    def scrub(self) -> None:
        """Writes both files afresh, which also removes any draft that a crash has left."""
        with self._mutex, self._translated(), self._write_lock:
            self._prepare_to_write(self._now or time.time_ns() // 1000)
            listed = self._list(whatever_changed=True)
            self._journal.compact()
        if not listed:
            raise StoreUnavailable(
                f"Deleted text may remain in {self.name}, which is being edited or cannot be read. "
                "Correct it, and try again."
            )

    # Catching up

    def _still(self) -> AbstractContextManager[None]:
        """Keeps writers out while both files are read. A queue that was never written to gets no lock file."""
        return self._write_lock if self.journal_path.exists() else nullcontext()

    def _catch_up(self) -> None:
        journal = self._journal
        if journal.behind():
            seq = journal.index.seq
            self._forget_edit()
            try:
                journal.catch_up()
            finally:
                self._note_news(journal.index.seq != seq)
        self._note_news(self._file.differs())

    def _note_news(self, news: bool) -> None:
        if news:
            self._disturbed = self._news = True
            self._forget_edit()

    def _forget_edit(self) -> None:
        if self._edit is not None:
            self._journal.index.connection.rollback()
            self._edit, self._examined = None, ""

    def _unread(self) -> bool:
        return self._file.digest not in (self._journal.index.file.digest, self._examined)

    def _read_edits(self, now: int) -> None:
        """While the file cannot be read, the series go on as they were and the file is left alone."""
        self._now = now
        if not self._unread():
            return
        self._forget_edit()
        index = self._journal.index
        steps, file = edits.Steps(JournalTransaction(index, now)), dict[str, Any]()
        index.connection.execute("BEGIN")
        try:
            try:
                items, envelope = self._read_content()
            except StoreError as error:
                if not index.seq:
                    raise
                steps.alert(f"{error} Its series go on as they were.")
            else:
                file["digest"], outdated = self._file.digest, True
                if items is not None:
                    (edit := edits.FileEdit(steps, index, self.name, items)).apply()
                    file["envelope"], outdated = envelope, edit.outdated
                if outdated:
                    file["defined"] = index.seq + 1
        except BaseException:
            index.connection.rollback()
            raise
        self._edit = {"seq": index.seq + 1, "changes": steps.tx.applied, "file": file}
        self._alerts = steps.alerts
        self._examined, self._disturbed = self._file.digest, True

    # Writing

    def _prepare_to_write(self, now: int) -> None:
        journal = self._journal
        self._catch_up()
        if journal.index.outdated:
            self._migrate_to_write()
        if journal.doubtful or not journal.started():
            self._forget_edit()
            if not journal.started():
                self._read_content()  # a file that is not a queue gets no journal
            journal.compact()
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

    def _migrate_to_write(self) -> None:
        """While the journal is outdated, this version takes the tick lock only inside the write lock.

        So whoever else holds it now is a process of the older format.
        """
        was_ours = self._tick_lock.is_ours
        if self._lead_and_migrate(insist=True) is None:
            raise StoreUnavailable(
                f"The store {self.name} has format 1, and an older wakeful is running on it. Stop that process. "
                "Until then this one can only read the store."
            )
        if not was_ours:
            self._tick_lock.release()

    def _lead_and_migrate(self, *, insist: bool) -> str | None:
        """Needs the write lock. An edit that is pending is read again afterwards."""
        lock_id = self._tick_lock.acquire(insist=insist)
        if lock_id is not None and self._journal.index.outdated:
            try:
                self._forget_edit()
                self._journal.compact()
            except BaseException:
                self._tick_lock.release()
                raise
        return lock_id

    def _commit(self, commit: dict[str, Any]) -> None:
        self._journal.append(codec.dumps_rows(commit))
        self._journal.index.confirm(commit)
        self._wrote = True

    def _tidy(self) -> None:
        journal = self._journal
        if journal.overgrown(2) and time.monotonic() >= self._compact_after:
            self._compact_after = time.monotonic() + RETRY_AFTER  # if it fails
            with self._kept_behind():
                journal.compact()
                self._compact_after = 0
        if self._due_for_listing():
            with self._kept_behind():
                self._list()

    def _due_for_listing(self) -> bool:
        index = self._journal.index
        pause = (len(index.listed) - SMALL_QUEUE) * PAUSE_PER_ITEM
        readable = self._file.digest == index.file.digest
        return (
            readable
            and index.file.defined > index.file.written
            and time.monotonic() >= self._listed_at + pause
        )

    def _list(self, *, closing: bool = False, whatever_changed: bool = False) -> bool:
        """Says whether it wrote the file, which reads as a copy with no edits if the journal never hears of that."""
        index = self._journal.index
        file, revision = index.file, index.seq
        latest = max(file.defined, file.moved if closing else 0)
        if (latest <= file.written and not whatever_changed) or self._file.digest != file.digest:
            return False
        self._forget_edit()
        self._listed_at = time.monotonic() + RETRY_AFTER  # if it fails
        envelope = next_envelope(file.envelope)
        text = queue_text(JournalTransaction(index, self._now), index.store_id, revision, envelope)
        if replaced := self._file.replace(text.encode()):
            written = {"digest": self._file.digest, "envelope": envelope, "written": revision}
            self._commit({"seq": revision + 1, "changes": [], "file": written})
        else:
            self._note_news(True)
        self._listed_at = time.monotonic()
        return replaced

    @contextmanager
    def _kept_behind(self) -> Iterator[None]:
        """For work that can wait, because the journal already holds everything."""
        try:
            with self._translated():
                yield
        except StoreError as error:
            log.warning("%s Nothing is lost, and its files will be brought up to date later.", error)
        except Exception:  # the commit before this stands, so its caller must not hear of a failure
            log.exception("The files of %s could not be brought up to date. Nothing is lost.", self.name)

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
