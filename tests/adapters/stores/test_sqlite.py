import os
import re
import sqlite3
from contextlib import closing

import pytest

from tests.actors.support import Recorder
from tests.adapters.stores.file_stores import kept, on_connect, opened, put, run_sql, write_from_processes
from wakeful import Every, Schedule, StoreError, open_scheduler
from wakeful.adapters.stores import sqlite_file
from wakeful.adapters.stores.contract import TransactionContract
from wakeful.adapters.stores.schema import FORMAT, TABLES
from wakeful.adapters.stores.sqlite import SqliteStore
from wakeful.adapters.stores.sqlite_tables import SqliteTransaction
from wakeful.kernel.errors import CommitUnknown, StoreUnavailable


@pytest.fixture
def path(tmp_path):
    return tmp_path / "schedules.db"


def create(path):
    with opened(path) as store:
        put(store, *map(str, range(500)))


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
    assert run_sql(path, "SELECT key FROM notes") == [("test:kept",)]


def test_a_commit_to_a_file_that_goes_meanwhile_is_not_acknowledged(path):
    with opened(path) as store, pytest.raises(CommitUnknown), store.transaction(0, write=True) as tx:
        tx.put("notes", [("k", 0, "")])
        path.unlink()


def test_a_newer_format_is_refused_by_a_process_that_has_the_store_open(path):
    with opened(path) as store:
        put(store, "before")
        run_sql(path, f"PRAGMA user_version = {FORMAT + 1}")
        for use in (lambda: put(store, "after"), lambda: kept(store), store.lead):
            with pytest.raises(StoreError, match="Upgrade wakeful"):
                use()
        assert not store.has_leader()
    assert run_sql(path, "SELECT key FROM notes") == [("test:before",)]


def test_closing_lets_go_of_the_tick_lock_whatever_fails(path, monkeypatch):
    class Stuck(sqlite3.Connection):
        def close(self):
            super().close()
            raise sqlite3.OperationalError("disk I/O error")

    with opened(path) as other, opened(path) as store:
        assert store.lead()
        with monkeypatch.context() as patched:
            patched.setattr(sqlite_file, "connect", lambda *given: sqlite3.connect(path, factory=Stuck))
            kept(store)  # which leaves such a connection among its readers
        with pytest.raises(StoreUnavailable, match="disk I/O error"):
            store.close()
        assert other.lead()


def test_several_processes_create_one_store_at_once(store):
    writers = write_from_processes(store, 4)
    with opened(store) as reader:
        assert kept(reader) == writers


def test_a_sqlite_that_is_too_old_is_named(store, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 24, 0))
    with pytest.raises(StoreError, match=r"uses SQLite 3\.24\.0, and wakeful needs 3\.26\.0"), opened(store):
        pass


def test_a_sqlite_without_json_functions_is_named(store, monkeypatch):
    def no_json(action, table, function, *where):
        is_json = action == sqlite3.SQLITE_FUNCTION and function.startswith("json")
        return sqlite3.SQLITE_DENY if is_json else sqlite3.SQLITE_OK

    on_connect(monkeypatch, lambda connection: connection.set_authorizer(no_json))
    with pytest.raises(StoreError, match="without JSON functions"), opened(store):
        pass


async def test_a_sqlite_that_allows_999_variables_runs_a_scheduler(store, clock, monkeypatch):
    on_connect(monkeypatch, lambda connection: connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999))
    agent, names = Recorder(clock), [f"job {number}" for number in range(120)]
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add_many([Schedule(Every("1h"), "go", name=name, owner=name) for name in names])
        await clock.advance("1h")
        assert sorted(wake.name for wake in agent.wakes) == sorted(names)
        assert [run.outcome for run in await scheduler.runs(limit=200)] == ["ok"] * len(names)


def test_no_query_reads_through_a_table(monkeypatch):
    """The contract makes every query. One may walk an index in the order that it wants, up to its limit."""
    plans, query = {}, SqliteTransaction.query

    def explained(tx, sql, parameters=()):
        plans[sql] = [row[3] for row in query(tx, f"EXPLAIN QUERY PLAN {sql}", parameters)]
        return query(tx, sql, parameters)

    def is_subquery(scan, steps):
        return any(f"{kind} {scan.removeprefix('SCAN ')}" in steps for kind in ("CO-ROUTINE", "MATERIALIZE"))

    monkeypatch.setattr(SqliteTransaction, "query", explained)
    for name in dir(contract := TransactionContract()):
        if name.startswith("test_"):
            getattr(contract, name)(lambda: SqliteStore(":memory:"))

    # These hold only the rows that are wanted.
    sparse = "states_node|states_failing|states_waiting|lines_empty|schedules_boot"
    scan = re.compile(rf"SCAN ({'|'.join(TABLES)}|[sprtdhl])\b(?!.* INDEX ({sparse}))")
    first_page = re.compile(r"FROM \w+ WHERE true (AND \w+ IS NOT NULL )?ORDER BY [\w, ]+ LIMIT")
    unfiltered_count = "FROM schedules s WHERE s.status <> 'destroyed' LIMIT"
    scanning = {
        sql: steps
        for sql, steps in plans.items()
        if any(scan.match(step) and not is_subquery(step, steps) for step in steps)
        and not (first_page.search(sql) or unfiltered_count in sql)
    }
    assert len(plans) > 60
    assert scanning == {}
