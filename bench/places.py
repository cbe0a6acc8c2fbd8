"""A fresh store of each kind, in a folder. PostgreSQL gets a server of its own there, on loopback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

KINDS = ("sqlite", "json", "postgres")
FILE_NAMES = {"sqlite": "schedules.db", "json": "queue.json"}


@dataclass(frozen=True)
class Place:
    store: str  # a path or a URL
    folder: Path  # that holds its data
    shared: bool = False
    revive: Callable[[], None] = lambda: None  # starts its server again, if a full disk has ended that

    def size(self) -> int:
        total = 0
        for path in self.folder.rglob("*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total


@contextmanager
def open_cluster(folder: Path, **settings: str):
    """With PostgreSQL's own defaults for durability."""
    from tests.postgres import Cluster

    folder.chmod(0o755)  # the server may be another user
    with Cluster(parent=folder, **settings) as cluster:
        yield cluster


@contextmanager
def open_place(kind: str, folder: Path) -> Iterator[Place]:
    if kind != "postgres":
        yield Place(str(folder / "store" / FILE_NAMES[kind]), folder / "store")
        return
    with open_cluster(folder, max_wal_size="256MB") as cluster:

        def revive() -> None:
            if not (cluster.folder / "data/postmaster.pid").exists():
                cluster.running = False
                cluster.start()

        yield Place(cluster.new_database(), cluster.folder / "data/base", shared=True, revive=revive)
