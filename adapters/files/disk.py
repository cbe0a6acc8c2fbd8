"""Writing files so that they survive a power cut."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # where a plain sync stops at the drive's cache
        import fcntl

        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fsync(descriptor)


def finish(file: BinaryIO) -> None:
    file.flush()
    sync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Makes the names in it durable. Windows has no way to ask for that."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """An owner-only file that takes the place of `path` if the block ends without an error."""
    descriptor, draft = tempfile.mkstemp(prefix=".wakeful-", suffix=".tmp", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            yield file
            finish(file)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    sync_folder(path.parent)
