"""Zeroes every part of a SQLite file that holds no live data, while others go on writing. It runs as a program.

`VACUUM` would keep writers out for as long as it takes to copy the store. `secure_delete` misses the copies that
rebalancing leaves between a page's header and its cells, and whatever was deleted without it. So this goes through the
pages itself (https://sqlite.org/fileformat2.html). It changes only bytes that mean nothing to SQLite, so it can be
killed at any point.

It is a process of its own because closing any descriptor of a file drops all of that process's locks on it, SQLite's
included. It imports nothing of wakeful, and its exit status and stderr say how it went.
"""

import os
import sqlite3
import struct
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

LONGEST_HOLD = 0.2  # seconds for which writers are kept out while older reads end
PAUSE = 0.3  # then they get this long
LOCK_TIMEOUT = 30.0

# The first byte of a b-tree's page. Other pages in use start with a page number, whose first byte is lower while there
# are no more than MOST_PAGES.
INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF = B_TREE = 2, 5, 10, 13
MOST_PAGES = 2**25 - 1

NEVER_OVERFLOWS = 94  # a row whose size starts with a byte up to this fits in a page of any size

WAL_HEADER, FRAME_HEADER = 32, 24


class ReadInTheWay(Exception):
    """A read that began before the last commit has not ended."""


class Frame(NamedTuple):
    """A page in the WAL."""

    page: int
    salt: bytes  # changes each time that the WAL starts afresh


class Pages:
    """The main file. It must hold every commit, and no checkpoint may run, while it is in use."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        size, reserved, self.count, self._first_trunk = struct.unpack_from(
            ">16xH2xB7xII", os.pread(descriptor, 100, 0)
        )
        self._size = 65536 if size == 1 else size
        self._usable = self._size - reserved

    def clean(self, numbers: Iterable[int]) -> None:
        free = dict(self._free_pages())
        for number in numbers:
            if not 1 < number <= self.count:  # the first holds only the schema
                continue
            page = self._read(number)
            if number in free:
                self._zero(number, page, free[number], self._usable)
            elif page[0] in B_TREE:
                self._clean_b_tree_page(number, page)
        os.fsync(self._descriptor)

    def _read(self, number: int) -> bytes:
        # The file may end before free pages that were never written.
        return os.pread(self._descriptor, self._size, (number - 1) * self._size).ljust(self._size, b"\0")

    def _zero(self, number: int, page: bytes, start: int, end: int) -> None:
        if start < end and page[start:end] != (zeros := bytes(end - start)):
            os.pwrite(self._descriptor, zeros, (number - 1) * self._size + start)

    def _free_pages(self) -> Iterator[tuple[int, int]]:
        """Each with how many of its bytes are in use, to list the others."""
        trunk = self._first_trunk
        while trunk:
            page = self._read(trunk)
            following, count = struct.unpack_from(">II", page)
            yield trunk, 8 + 4 * count
            yield from ((leaf, 0) for leaf in struct.unpack_from(f">{count}I", page, 8))
            trunk = following

    def _clean_b_tree_page(self, number: int, page: bytes) -> None:
        kind, free_block, count, content_start = struct.unpack_from(">BHHH", page)
        header = 8 if kind in (INDEX_LEAF, TABLE_LEAF) else 12
        self._zero(number, page, header + 2 * count, content_start or 65536)
        while free_block:
            following, size = struct.unpack_from(">HH", page, free_block)
            self._zero(number, page, free_block + 4, free_block + size)
            free_block = following
        if kind != TABLE_INTERIOR:
            child_pointer = 4 if kind == INDEX_INTERIOR else 0
            for cell in struct.unpack_from(f">{count}H", page, header):
                if page[cell + child_pointer] > NEVER_OVERFLOWS:
                    self._clean_overflow(page, cell + child_pointer, in_table=kind == TABLE_LEAF)

    def _clean_overflow(self, page: bytes, at: int, *, in_table: bool) -> None:
        """A long row goes on in a chain of pages, and may not fill the last. `at` is where its size is."""
        size, at = _varint(page, at)
        usable, room = self._usable, self._usable - 4
        most_here = usable - 35 if in_table else (usable - 12) * 64 // 255 - 23
        least_here = (usable - 12) * 32 // 255 - 23
        if size <= most_here or least_here + (size - least_here) % room <= most_here:
            return  # it has no chain, or one of full pages
        if in_table:
            _, at = _varint(page, at)  # its rowid
        full_pages, rest = divmod(size - least_here, room)
        [number] = struct.unpack_from(">I", page, at + least_here)
        for _ in range(full_pages):
            [number] = struct.unpack_from(">I", self._read(number))
        self._zero(number, self._read(number), 4 + rest, usable)


def _varint(page: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | page[place] & 0x7F
        if page[place] < 0x80:
            return value, place + 1
    return value << 8 | page[at + 8], at + 9


class Scrubber:
    """Like the store, it checkpoints only while it holds the write lock. See `sqlite_file`."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._wal = Path(f"{path}-wal")
        self._descriptor = os.open(path, os.O_RDWR)
        stack.callback(os.close, self._descriptor)  # after the connections, whose locks it would drop
        self._writer, self._reader, self._checkpointer = (
            stack.enter_context(closing(_connect(path))) for _ in range(3)
        )

    def clean_main_file(self) -> None:
        if _pragma(self._reader, "auto_vacuum") or _pragma(self._reader, "page_count") > MOST_PAGES:
            self._writer.execute("VACUUM")  # the first byte of a page does not tell its kind
            return
        with self._write_lock():
            self._checkpoint()
            self._reader.execute("BEGIN")
            _pragma(self._reader, "user_version")  # until this read ends, commits stay in the WAL
        try:
            if (verdict := _pragma(self._reader, "quick_check(1)")) != "ok":
                sys.exit(f"it is damaged ({' '.join(str(verdict).split())})")
            pages = Pages(self._descriptor)
            pages.clean(range(pages.count + 1))
            # Whoever wrote a page meanwhile may have read it before it was cleaned.
            with self._write_lock():
                self._reader.rollback()
                self._checkpoint()
                Pages(self._descriptor).clean({frame.page for frame in self._frames()})
                self._commit_nothing()
        finally:
            self._reader.rollback()

    def empty_wal(self) -> None:
        """The first commit after a full checkpoint starts the WAL afresh, and ours then cuts off the rest."""
        self._writer.execute("PRAGMA journal_size_limit = 0")
        with self._write_lock():
            old = {frame.salt for frame in self._frames()}
        give_up_at = time.monotonic() + 5 * LONGEST_HOLD
        while True:
            with self._write_lock():
                if not old.intersection(frame.salt for frame in self._frames()):
                    return
                if time.monotonic() > give_up_at:
                    raise ReadInTheWay
                self._checkpoint()
                time.sleep(0.005)  # for reads that still use the WAL; new ones do not
            with self._write_lock():
                self._commit_nothing()

    @contextmanager
    def _write_lock(self) -> Iterator[None]:
        self._writer.execute("BEGIN IMMEDIATE")
        try:
            yield
        finally:
            self._writer.rollback()

    def _checkpoint(self) -> None:
        give_up_at = time.monotonic() + LONGEST_HOLD
        while True:
            busy, frames, copied = self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            if not busy and copied == frames:
                return
            if time.monotonic() > give_up_at:
                raise ReadInTheWay
            time.sleep(0.002)

    def _commit_nothing(self) -> None:
        """It writes the first page as it is. Every other connection then forgets the pages that it has cached."""
        self._writer.execute(f"PRAGMA user_version = {_pragma(self._writer, 'user_version')}")
        self._writer.execute("COMMIT")

    def _frames(self) -> Iterator[Frame]:
        step = FRAME_HEADER + _pragma(self._writer, "page_size")
        with self._wal.open("rb") as wal:
            for start in range(WAL_HEADER, os.fstat(wal.fileno()).st_size - FRAME_HEADER, step):
                yield Frame(*struct.unpack(">I4x8s", os.pread(wal.fileno(), 16, start)))


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.as_uri()}?mode=rw", LOCK_TIMEOUT, isolation_level=None, uri=True)
    for setting in ("wal_autocheckpoint = 0", "synchronous = FULL", "fullfsync = ON"):
        connection.execute(f"PRAGMA {setting}")
    return connection


def _pragma(connection: sqlite3.Connection, name: str) -> Any:
    return connection.execute(f"PRAGMA {name}").fetchall()[0][0]


def _patiently(step: Callable[[], None], patience: float) -> None:
    give_up_at = time.monotonic() + patience
    while True:
        try:
            return step()
        except ReadInTheWay:
            if time.monotonic() >= give_up_at:
                sys.exit("a long read, such as an export, still sees what was deleted")
            time.sleep(PAUSE)


def main(path: str, patience: str) -> None:
    """`patience` is how many seconds a long read is waited for."""
    try:
        with ExitStack() as stack:
            scrubber = Scrubber(Path(path), stack)
            _patiently(scrubber.clean_main_file, float(patience))
            _patiently(scrubber.empty_wal, float(patience))
    except (sqlite3.Error, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
