"""Short ways to use a store's notes, and to look at its file without wakeful."""

import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from wakeful.adapters.stores import store_at
from wakeful.kernel.ports import Changes


@contextmanager
def opened(path):
    with closing(store_at(path)) as store:
        store.open()
        yield store


def put(store, *keys, size=200):
    with store.transaction(0, write=True) as tx:
        tx.apply(Changes(notes=[("test:" + key, 0, "x" * size) for key in keys]))


def kept(store):
    """The keys that were `put`."""
    with store.transaction(0, write=False) as tx:
        return [note.key.removeprefix("test:") for note in tx.notes_under("test:")]


def write_from_processes(path, count):
    """They open the store at the same moment, half try to lead, and each puts its process id. Returns those."""
    script = """
import os, sys
from tests.adapters.stores.file_stores import opened, put
import filelock, wakeful.adapters.stores.sqlite, wakeful.adapters.stores.json_queue
print(flush=True)
sys.stdin.read()
with opened(sys.argv[1]) as store:
    if int(sys.argv[2]) % 2:
        store.lead()
    put(store, str(os.getpid()))
"""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[3]}
    workers = [
        subprocess.Popen([sys.executable, "-c", script, path, str(n)], **options) for n in range(count)
    ]
    for worker in workers:
        worker.stdout.readline()
        worker.stdout.close()
    for worker in workers:
        worker.stdin.close()
    assert [worker.wait() for worker in workers] == [0] * count
    return sorted(str(worker.pid) for worker in workers)


def run_sql(path, sql, *parameters):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql, parameters).fetchall()


def on_connect(monkeypatch, prepare):
    """Calls `prepare` with each SQLite connection that is made from now on."""

    def connect(*args, connect=sqlite3.connect, **options):
        prepare(connection := connect(*args, **options))
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect)
