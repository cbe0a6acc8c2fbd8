"""Gives each trial a store of its own, and runs workers on it. Large file stores are built once and copied."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from . import worker
from .entrants import Entrant
from .environments import python_for, source_at
from .places import FILE_NAMES, open_cluster

Step = tuple[str, dict]  # a workload and its arguments

FRESH_FOR = 6 * 3600  # an older store has missed more occurrences than its workload means it to
FORMAT_FILES = (
    "kernel/state/series.py",
    "kernel/state/signals.py",
    "kernel/state/spec.py",
    "adapters/stores/schema.py",
    "adapters/stores/json_queue/journal.py",
    "bench/real_run.py",
    "bench/workloads/stocking.py",
)


class Lab(ExitStack):
    def __init__(self, cache: Path) -> None:
        super().__init__()
        self.cache = cache
        self.facts: dict[str, str] = {}
        (cache / "stores").mkdir(parents=True, exist_ok=True)
        for built in (cache / "stores").iterdir():
            if built.stat().st_mtime < time.time() - FRESH_FOR:
                shutil.rmtree(built)

    def start(self, entrant: Entrant, where: str, step: Step) -> subprocess.Popen:
        python = python_for(entrant.contender, self.cache)
        options = entrant.options.copy()
        if commit := options.pop("commit", None):
            options["source"] = str(source_at(commit, self.cache))
        return worker.start(python, step[0], entrant.contender, where, options, **step[1])

    def run(self, entrant: Entrant, where: str, step: Step) -> dict[str, float]:
        return worker.figures_of(self.start(entrant, where, step))

    @contextmanager
    def store(self, entrant: Entrant, stock: Step | None) -> Iterator[str]:
        """A path or a URL, after `stock` has filled it."""
        with tempfile.TemporaryDirectory(dir=self.cache, prefix="trial-") as folder:
            if entrant.store == "memory":
                yield ""
            elif entrant.store in FILE_NAMES:
                if stock:
                    _copy(self.built(entrant, stock), Path(folder))
                yield str(Path(folder, FILE_NAMES[entrant.store]))
            else:
                with self._database() if entrant.store == "postgres" else _redis(folder) as url:
                    if stock:
                        self.run(entrant, url, stock)
                    if entrant.store == "postgres":
                        _execute(url, "ANALYZE", "CHECKPOINT")
                    yield url

    def built(self, entrant: Entrant, stock: Step) -> Path:
        """The folder of a file store that `stock` has filled, from this run or a recent one."""
        options = {
            name: value for name, value in entrant.options.items() if name not in ("loop", "idempotent")
        }
        digest = hashlib.sha256(json.dumps([entrant.contender, entrant.store, options, stock]).encode())
        for name in (
            FORMAT_FILES if entrant.contender == "ours" else [f"bench/contenders/{entrant.contender}.py"]
        ):
            digest.update((worker.ROOT / name).read_bytes())
        folder = self.cache / "stores" / digest.hexdigest()[:16]
        if not folder.exists():
            print(f"    building {stock[0]} {stock[1]} for {entrant.label}", file=sys.stderr)
            draft = Path(tempfile.mkdtemp(dir=folder.parent))
            self.run(entrant, str(draft / FILE_NAMES[entrant.store]), stock)
            draft.rename(folder)
        return folder

    @cached_property
    def _cluster(self):
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="wakeful-bench-")))
        cluster = self.enter_context(open_cluster(folder))
        self.facts["PostgreSQL"] = _execute(cluster.url(), "SHOW server_version")[0][0]
        return cluster

    @contextmanager
    def _database(self) -> Iterator[str]:
        url = self._cluster.new_database()
        try:
            yield url
        finally:
            _execute(self._cluster.url(), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


def _execute(url: str, *statements: str):
    from tests.postgres import execute

    return [execute(url, statement) for statement in statements][-1]


def _copy(source: Path, target: Path) -> None:
    """And syncs, so that the trial does not pay for it."""
    for path in source.iterdir():
        with open(shutil.copy2(path, target), "rb") as copy:
            os.fsync(copy.fileno())


@contextmanager
def _redis(folder: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    settings = [
        "--bind",
        "127.0.0.1",
        "--port",
        str(port),
        "--dir",
        folder,
        "--save",
        "",
        "--appendonly",
        "yes",
    ]
    with subprocess.Popen(["redis-server", *settings], stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("Ready to accept" in line for line in server.stdout):
                raise RuntimeError("redis-server did not start")
            yield f"redis://127.0.0.1:{port}/0?max_connections=1000"
        finally:
            server.kill()
