"""Two ways to run a store out of space."""

import os
import resource
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class SmallDisk:
    """A file system in an image on the real disk, which gets its syncs. It is really filled, for every process."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.description = (
            f"The store was on an ext4 file system of its own, in an image on {_kind(folder.parent)}, "
            "which was filled with a file."
        )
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

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.description = (
            f"The store was on {_kind(folder)}. A full disk was imitated with RLIMIT_FSIZE on the schedulers, "
            "which PostgreSQL does not feel."
        )

    def fill(self, pids: list[int]) -> None:
        self._limit(pids, 0)

    def free(self, pids: list[int]) -> None:
        self._limit(pids, resource.getrlimit(resource.RLIMIT_FSIZE)[0])

    def _limit(self, pids: list[int], size: int) -> None:
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def _kind(folder: Path) -> str:
    command = ["findmnt", "--noheadings", "--first-only", "--output", "FSTYPE", "--target", folder]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@contextmanager
def open_disk(folder: Path, megabytes: int, *, mount: bool) -> Iterator[SmallDisk | SizeLimit]:
    """Only root may mount one."""
    if not mount or os.geteuid():
        yield SizeLimit(folder)
        return
    image, inside = folder / "image", folder / "mounted"
    folder.chmod(0o755)  # PostgreSQL runs as another user
    inside.mkdir()
    subprocess.run(
        ["mkfs.ext4", "-q", "-m", "0", image, f"{megabytes}m"], check=True, stdout=subprocess.DEVNULL
    )
    subprocess.run(["mount", "-o", "loop", image, inside], check=True)
    try:
        yield SmallDisk(inside)
    finally:
        subprocess.run(["umount", "--lazy", inside], check=True)
