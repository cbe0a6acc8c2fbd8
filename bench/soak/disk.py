"""Two ways to run a store out of space."""

import os
import resource
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class SmallDisk:
    """A tmpfs that is really filled, for every process that writes to it."""

    description = "The store was on a tmpfs of its own (where a sync is free), which was filled with a file."

    def __init__(self, folder: Path) -> None:
        self._filler = folder / "filler"

    def fill(self, pids: list[int]) -> None:
        """Takes whatever is free. Called again and again, since a store also gives space back."""
        with suppress(OSError), self._filler.open("ab") as filler:
            disk = os.fstatvfs(filler.fileno())
            os.posix_fallocate(filler.fileno(), filler.tell(), disk.f_bavail * disk.f_frsize)

    def free(self, pids: list[int]) -> None:
        self._filler.unlink(missing_ok=True)


class SizeLimit:
    """Makes every write to a file fail, in the schedulers' processes alone."""

    description = (
        "A full disk was imitated with RLIMIT_FSIZE on the schedulers, which PostgreSQL does not feel."
    )

    def fill(self, pids: list[int]) -> None:
        self._limit(pids, 0)

    def free(self, pids: list[int]) -> None:
        self._limit(pids, resource.getrlimit(resource.RLIMIT_FSIZE)[0])

    def _limit(self, pids: list[int], size: int) -> None:
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


@contextmanager
def open_disk(folder: Path, megabytes: int, *, mount: bool) -> Iterator[SmallDisk | SizeLimit]:
    command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=755", "wakeful-soak", folder]
    if not mount or subprocess.run(command, capture_output=True).returncode:
        yield SizeLimit()
        return
    try:
        yield SmallDisk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
