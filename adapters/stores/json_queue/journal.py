"""The journal on disk: a header, a snapshot in numbered parts, and then one line for each commit.

Every line is a JSON object that starts with the CRC-32 of the rest of it. A whole line is never
changed or removed, except by replacing the file with one whose snapshot includes it.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from io import BufferedRandom, RawIOBase
from pathlib import Path
from typing import Any, BinaryIO

from ....kernel import codec
from ....kernel.errors import CommitUnknown, StoreError, StoreUnavailable
from ...files import disk
from ..schema import FORMAT
from . import files
from .format1 import Format1Index
from .index import Index

LEAST_TAIL = 1 << 20  # bytes of commits below which compacting is not worth its syncs
AFRESH = f"give it the content {files.REBUILD} to start afresh from the items in the queue file."

_BODY = len('{"crc":"00000000",')


def _line(text: str) -> bytes:
    """The line for the text of a JSON object."""
    body = text[1:].encode()
    return b'{"crc":"%08x",%b\n' % (zlib.crc32(body), body)


def _intact(line: bytes) -> bool:
    return line[:_BODY] == b'{"crc":"%08x",' % zlib.crc32(line[_BODY:].rstrip(b"\r\n"))


class Journal:
    """Keeps `index` in step with the file. Writing needs the write lock, and catching up first."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.index = Index()
        self.doubtful = False  # a sync failed, so the disk may not hold what the file seems to
        self._file: RawIOBase | None = None
        self._inode = 0
        self._snapshot_size = 0
        self._size = 0  # up to the end of the last whole line

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self.index.close()

    def started(self) -> bool:
        return self._file is not None

    def behind(self) -> bool:
        if self._file is None:
            if not self.path.exists():
                return False
            with self.path.open("rb") as file:
                return not files.asks_for_rebuild(file.read(100))
        status = self.path.stat()
        return (status.st_ino, status.st_size) != (self._inode, self._size)

    def overgrown(self, factor: int) -> bool:
        """Compacting only when the commits outweigh the snapshot makes its cost constant for each."""
        return self._size - self._snapshot_size > max(factor * self._snapshot_size, LEAST_TAIL)

    # Reading

    def catch_up(self) -> None:
        if self._file is not None:
            self._read_commits(self._file)  # even if it has been replaced, which saves loading its successor
        if self._file is None or self.path.stat().st_ino != self._inode:
            self._read_snapshot()
            assert self._file is not None
            self._read_commits(self._file)

    def _read_snapshot(self) -> None:
        with ExitStack() as unless_used:
            file = unless_used.enter_context(self.path.open("r+b"))
            header = self._header(file.readline())
            index = Index() if header["wakeful_journal"] == FORMAT else Format1Index()
            unless_used.callback(index.close)
            index.store_id, index.seq = header["store"], header["seq"]
            if self._file is not None and (
                index.store_id != self.index.store_id or index.seq < self.index.seq
            ):
                raise StoreUnavailable(f"{self.path} was replaced while it was open. Restart to use it.")
            known = self.started() and (index.seq, index.outdated) == (self.index.seq, self.index.outdated)
            for number, line in enumerate(file):
                part = self._decoded(line, file)
                if part.get("part") != number:
                    raise self._damaged(f"part {number} of its snapshot is missing")
                if not known:
                    index.load(part)
                if "state" in part:
                    break
            else:
                raise self._damaged("it ends inside its snapshot")
            unless_used.pop_all()
        if not known:
            self.index, index = index, self.index
        index.close()
        self._use(file)

    def _header(self, line: bytes) -> dict[str, Any]:
        try:
            header: dict[str, Any] = codec.loads(line)
            newer = header["wakeful_journal"] > FORMAT
        except (ValueError, TypeError, KeyError):
            raise self._damaged("it has no header") from None
        if newer:
            raise StoreError(
                f"{self.path} has format {header['wakeful_journal']}, and this wakeful reads up to {FORMAT}. "
                "Upgrade wakeful."
            )
        if not _intact(line):
            raise self._damaged("its header fails its checksum")
        return header

    def _read_commits(self, file: RawIOBase) -> None:
        end = os.fstat(file.fileno()).st_size
        if end < self._size:
            raise self._damaged("it was cut short while it was open")
        for line in self._lines_from(file, self._size):
            if not line.endswith(b"\n") or (b"\0" in line and self._size + len(line) == end):
                return  # torn by a crash, or with a page lost to a power cut: it was never acknowledged
            commit = self._decoded(line, None)
            if commit.get("seq", 0) > self.index.seq + 1 or "seq" not in commit:
                raise self._damaged(f"commit {self.index.seq + 1} is missing")
            if commit["seq"] > self.index.seq:
                self.index.replay(commit)
            self._size += len(line)

    def _lines_from(self, file: RawIOBase, offset: int) -> Iterator[bytes]:
        """Through a new buffer, since an old one may hold a torn line that has been cut off since."""
        with open(file.fileno(), "rb", closefd=False) as reader:
            reader.seek(offset)
            yield from reader

    def _decoded(self, line: bytes, file: BinaryIO | None) -> dict[str, Any]:
        if not line.endswith(b"\n") or not _intact(line):
            offset = self._size if file is None else file.tell() - len(line)
            raise self._damaged(f"the line at byte {offset:,} fails its checksum")
        value: dict[str, Any] = codec.loads(line)
        return value

    def _use(self, file: BufferedRandom) -> None:
        """Takes over a file that is positioned at the end of its snapshot."""
        if self._file is not None:
            self._file.close()
        self._inode, self._size = os.fstat(file.fileno()).st_ino, file.tell()
        self._file, self._snapshot_size = file.detach(), self._size

    def _damaged(self, why: str) -> StoreError:
        return StoreError(
            f"{self.path} is damaged or is not a wakeful journal ({why}). It was left as it is. "
            f"Restore it from a backup, or {AFRESH}"
        )

    # Writing

    def append(self, text: str) -> None:
        assert self._file is not None
        descriptor, line, written = self._file.fileno(), _line(text), 0
        try:
            if os.fstat(descriptor).st_size > self._size:
                os.ftruncate(descriptor, self._size)
            while written < len(line):
                written += os.pwrite(descriptor, line[written:], self._size + written)
        except OSError:
            with suppress(OSError):  # what is left is a torn line
                os.ftruncate(descriptor, self._size)
            raise
        try:
            disk.sync(descriptor)
        except OSError as error:
            self.doubtful = True
            raise CommitUnknown(f"{self.path} could not be synced: {error.strerror}.") from error
        self._size += len(line)

    def compact(self) -> None:
        """Replaces the file with a snapshot in the present format."""
        header = {"wakeful_journal": FORMAT, "store": self.index.store_id, "seq": self.index.seq}
        with files.draft_of(self.path) as (draft, file):
            file.write(_line(codec.dumps(header)))
            file.writelines(map(_line, self.index.snapshot()))
            disk.finish(file)
            self.doubtful = True  # until the new name is on the disk
            draft.replace(self.path)
        disk.sync_folder(self.path.parent)
        if self.index.outdated:
            self._read_snapshot()
        else:
            replacement = self.path.open("r+b")
            replacement.seek(0, os.SEEK_END)
            self._use(replacement)
        self.doubtful = False
