import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from wakeful import StoreError
from wakeful.adapters.stores import store_at
from wakeful.adapters.stores.contract import TransactionContract
from wakeful.adapters.stores.migrations.format1 import COLUMNS
from wakeful.adapters.stores.schema import FORMAT
from wakeful.adapters.stores.sqlite import SqliteStore
from wakeful.adapters.stores.sqlite_tables import SqliteTransaction
from wakeful.kernel.errors import StoreUnavailable
from wakeful.kernel.ports import Changes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "schedules.db"


def put(store, *keys):
    with store.transaction(0, write=True) as tx:
        tx.apply(Changes(notes=[(key, 0, "x" * 200) for key in keys]))


def create(path):
    with closing(store := SqliteStore(path)):
        store.open()
        put(store, *map(str, range(500)))


def run_sql(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def assert_refused_untouched(path, why):
    before = path.read_bytes()
    with closing(store := SqliteStore(path)), pytest.raises(StoreError, match=why) as raised:
        store.open()
    assert str(path) in str(raised.value)
    assert path.read_bytes() == before


@pytest.mark.parametrize("size", [1, 100, 4096, 5000, 40960, -4096, -1])
def test_a_file_that_is_cut_short_is_refused(path, size):
    create(path)
    path.write_bytes(path.read_bytes()[:size])
    assert_refused_untouched(path, "damaged")


@pytest.mark.parametrize("content", [b"\n", b"[]", b"name,when\n" * 1000, bytes(8192)], ids=len)
def test_other_content_is_refused(path, content):
    path.write_bytes(content)
    assert_refused_untouched(path, "not a wakeful store")


def test_another_programs_database_is_refused(path):
    run_sql(path, "CREATE TABLE schedules (id)")
    assert_refused_untouched(path, "another program's")


def test_a_newer_format_is_refused(path):
    create(path)
    run_sql(path, f"PRAGMA user_version = {FORMAT + 1}")
    assert_refused_untouched(path, "Upgrade wakeful")


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(StoreError, match="is a folder"):
        SqliteStore(tmp_path).open()


def test_every_file_is_for_its_owner_only_and_every_commit_is_synced(tmp_path):
    umask = os.umask(0)
    try:
        with closing(store := SqliteStore(tmp_path / "new" / "schedules.db")):
            store.open()
            store.lead()
            put(store, "a")
            assert [file.stat().st_mode & 0o777 for file in store.path.parent.iterdir()] == [0o600] * 4
            with store.transaction(0, write=True) as tx:
                assert tx.query("SELECT * FROM pragma_journal_mode, pragma_synchronous") == [("wal", 2)]
    finally:
        os.umask(umask)
    assert store.path.parent.stat().st_mode & 0o777 == 0o700


def test_a_file_that_is_gone_or_replaced_is_an_error_until_it_is_back(tmp_path, path):
    with closing(store := SqliteStore(path)):
        store.open()
        path.rename(tmp_path / "away")
        with pytest.raises(StoreUnavailable, match="No such file"):
            put(store, "lost")
        path.touch()
        with pytest.raises(StoreUnavailable, match="replaced"):
            put(store, "lost")
        (tmp_path / "away").replace(path)
        put(store, "kept")
    assert run_sql(path, "SELECT key FROM notes") == [("kept",)]


def test_several_processes_create_one_store_at_once(store):
    script = """
import os, sys
from wakeful.adapters.stores import store_at
from wakeful.kernel.ports import Changes
store = store_at(sys.argv[1])
print(flush=True)
sys.stdin.read()
store.open()
with store.transaction(0, write=True) as tx:
    tx.apply(Changes(notes=[(str(os.getpid()), 0, "")]))
store.close()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([sys.executable, "-c", script, store], **pipes) for _ in range(4)]
    for worker in workers:
        worker.stdout.readline()
        worker.stdout.close()
    for worker in workers:
        worker.stdin.close()
    assert [worker.wait() for worker in workers] == [0] * 4
    with closing(opened := store_at(store)):
        opened.open()
        with opened.transaction(0, write=False) as tx:
            assert {int(row[0]) for row in tx.scan("notes", None, 9)} == {worker.pid for worker in workers}


def test_no_query_but_search_reads_through_a_table(monkeypatch):
    """The contract makes every query. One may walk an index in the order that it wants, up to its limit."""
    plans, query = {}, SqliteTransaction.query

    def explained(tx, sql, parameters=()):
        plans[sql] = [row[3] for row in query(tx, f"EXPLAIN QUERY PLAN {sql}", parameters)]
        return query(tx, sql, parameters)

    monkeypatch.setattr(SqliteTransaction, "query", explained)
    for name, check in vars(TransactionContract).items():
        if name.startswith("test_"):
            check(TransactionContract(), lambda: SqliteStore(":memory:"))

    partial = "progress_node|progress_gate|schedules_boot"  # these hold only the rows that are wanted
    scan = re.compile(rf"SCAN ({'|'.join(COLUMNS)}|[sprtw])\b(?!.* INDEX ({partial}))")
    first_page = re.compile(r"FROM \w+ +ORDER BY [\w, ]+ LIMIT")
    unfiltered_count = "FROM schedules s WHERE s.status <> 'destroyed' LIMIT"
    scanning = {
        sql: steps
        for sql, steps in plans.items()
        if any(scan.match(step) and f"CO-ROUTINE {step[5:]}" not in steps for step in steps)
        and not (" LIKE " in sql or first_page.search(sql) or unfiltered_count in sql)
    }
    assert len(plans) > 60 and scanning == {}
