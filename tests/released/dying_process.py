"""Migrates a store, or imports its input into one, and gets SIGKILL at a named point.

Usage: dying_process.py STORE POINT
"""

import os
import signal
import sys
from contextlib import closing
from functools import wraps
from itertools import count

from wakeful.adapters import transfer
from wakeful.adapters.files import disk
from wakeful.adapters.stores import store_at
from wakeful.adapters.stores.json_queue.index import Index
from wakeful.adapters.stores.migrations import format1, tables

STEP_POINTS = [f"after {step.__name__}" for step in tables.STEPS]
PAGE = 4


def reach(point):
    if point == sys.argv[2]:
        os.kill(os.getpid(), signal.SIGKILL)


def between(before, function, after=None):
    @wraps(function)
    def watched(*args, **kwargs):
        reach(before)
        result = function(*args, **kwargs)
        reach(after)
        return result

    return watched


def on_second_page(function, point):
    calls = count()

    def watched(*args):
        if next(calls) == PAGE:
            reach(point)
        return function(*args)

    return watched


def watch_steps():
    tables.PAGE = PAGE
    tables.STEPS = [between(None, *each) for each in zip(tables.STEPS, STEP_POINTS, strict=True)]
    format1.upgrade_note = on_second_page(format1.upgrade_note, "between pages of notes")
    format1.upgrade_series = on_second_page(format1.upgrade_series, "between pages of series")


def watch_sqlite():
    def trace(statement):  # called before each statement runs
        if statement == "COMMIT":
            reach("before the commit")

    def migrate(tx, types, migrate=tables.migrate):
        tx.execute("PRAGMA cache_size = 1")  # so that uncommitted pages reach the disk, as in a large store
        tx.connection.set_trace_callback(trace)
        migrate(tx, types)

    tables.migrate = migrate


def watch_postgres():
    from wakeful.adapters.stores.postgres.transaction import PostgresTransaction

    PostgresTransaction.commit = between("before the commit", PostgresTransaction.commit, "after the commit")


def watch_journal():
    def snapshot(index, whole=Index.snapshot):
        reach("before the draft is written")
        for number, part in enumerate(whole(index)):
            if number == 2:
                reach("while the draft is written")
            yield part

    Index.snapshot = snapshot
    disk.sync = between("before the draft is synced", disk.sync, "after the draft is synced")
    os.replace = between(None, os.replace, "after the draft is renamed")
    disk.sync_folder = between(None, disk.sync_folder, "after the folder is synced")


def migrate(where):
    watch_steps()
    if where.startswith("postgresql:"):
        watch_postgres()
    elif where.endswith(".json"):
        watch_journal()
    else:
        watch_sqlite()
    with closing(store_at(where)) as store:
        store.open()
        store.lead()
        reach("after the commit")


def import_input(where):
    transfer.PAGE = 100
    transfer.import_store(where, sys.stdin.buffer, progress=lambda done: reach("in an import"))


if __name__ == "__main__":
    (import_input if "import" in sys.argv[2] else migrate)(sys.argv[1])
