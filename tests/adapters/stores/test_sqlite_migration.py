import os
import sqlite3
from contextlib import closing

import pytest

from tests.adapters.stores.file_stores import kept, opened, put, run_sql, write_from_processes
from tests.released.cases import copy_case
from wakeful.adapters.stores import sqlite_file
from wakeful.adapters.stores.contract.samples import NOW, contents
from wakeful.adapters.stores.migrations import tables
from wakeful.adapters.stores.migrations.scratch import migrate
from wakeful.adapters.stores.schema import FORMAT
from wakeful.adapters.stores.tick_lock import TickLock
from wakeful.kernel.errors import StoreUnavailable, TryAgain
from wakeful.kernel.state.damage import damage_in


@pytest.fixture
def path(tmp_path):
    return copy_case("sqlite", tmp_path)


@pytest.fixture
def migrations(monkeypatch):
    """Has an item for each migration so far, of the file or of a copy."""
    done = []
    monkeypatch.setattr(tables, "STEPS", [*tables.STEPS, lambda tx, types: done.append(tx)])
    return done


def format_of(path):
    return run_sql(path, "PRAGMA user_version")[0][0]


def schema_of(path):
    """A table is compared by its columns, since `ALTER TABLE` lays its text out in another way."""
    return {
        name: run_sql(path, f"PRAGMA table_info({name})") if kind == "table" else sql
        for kind, name, sql in run_sql(path, "SELECT type, name, sql FROM sqlite_master")
    }


def test_reading_shows_what_migrating_gives_and_changes_nothing(path):
    before = path.read_bytes()
    with opened(path) as store:
        store.changed()
        read = contents(store)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]
    with opened(path) as store:
        with store.transaction(NOW, write=True):
            pass
        assert format_of(path) == FORMAT and not store.has_leader()
        assert contents(store) == read and read["states"] and read["accounts"]


def test_a_migrated_file_has_the_schema_of_a_new_one(path, tmp_path):
    with opened(path) as store, opened(tmp_path / "new.db"):
        assert store.lead() and store.has_leader()
    assert schema_of(path) == schema_of(tmp_path / "new.db")
    assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]


def test_the_copy_is_made_again_only_when_the_file_has_changed(path, migrations):
    with opened(path) as store:
        assert (kept(store), kept(store), len(migrations)) == ([], [], 1)
        run_sql(path, "INSERT INTO notes VALUES ('test:old', 0, '')")
        assert (kept(store), kept(store), len(migrations)) == (["old"], ["old"], 2)


def test_a_migration_by_another_process_is_noticed(path, migrations):
    with opened(path) as store, opened(path) as other:
        assert kept(store) == []
        assert other.lead()
        put(other, "a")
        assert kept(store) == ["a"]
        put(store, "b")
        assert (store.lead(), kept(other), len(migrations)) == (None, ["a", "b"], 2)


def test_nothing_is_migrated_while_an_older_process_has_the_tick_lock(path):
    older = TickLock(path)
    older.acquire()
    with opened(path) as store:
        with pytest.raises(StoreUnavailable, match=r"older wakeful is still firing.*Stop that process"):
            put(store, "refused")
        assert (store.lead(), kept(store), format_of(path)) == (None, [], 1)
        run_sql(path, "DELETE FROM inbox")  # the older process can still write
        older.release()
        assert store.lead() and format_of(path) == FORMAT


@pytest.mark.parametrize("use", [lambda store: store.lead(), put], ids=["lead", "write"])
def test_a_migration_that_fails_leaves_the_file_and_the_tick_lock_as_they_were(path, monkeypatch, use):
    before = schema_of(path)
    with opened(path) as store:
        with monkeypatch.context() as patched, pytest.raises(StoreUnavailable, match="no such table"):
            patched.setattr(
                tables, "STEPS", [*tables.STEPS, lambda tx, types: tx.execute("DROP TABLE absent")]
            )
            use(store)
        assert (format_of(path), schema_of(path), store.has_leader()) == (1, before, False)
        put(store, "a")
        assert kept(store) == ["a"]


def test_several_processes_start_at_once_on_one_file(path):
    writers = write_from_processes(path, 4)
    with opened(path) as store:
        assert kept(store) == writers


def test_a_write_waits_out_a_migration_that_takes_longer_than_the_busy_timeout(path, monkeypatch):
    """With no timeout at all, only the sight of the migration's writes can keep this one waiting."""

    def connect(target, timeout, connect=sqlite_file.connect):
        (connection := connect(target, 0)).set_trace_callback(go_on_migrating)
        return connection

    def go_on_migrating(sql):
        if sql == "BEGIN IMMEDIATE" and steps:
            os.utime(f"{path}-wal", ns=(0, len(steps)))
            steps.pop()()

    monkeypatch.setattr(sqlite_file, "connect", connect)
    with closing(sqlite3.connect(path, isolation_level=None)) as other, opened(path) as store:
        steps = []
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailable, match="locked"):
            put(store, "refused")
        steps += [other.commit, lambda: migrate(other, 0), lambda: None]
        put(store, "a")
        assert (steps, kept(store)) == ([], ["a"])


def test_an_older_backup_that_is_restored_in_place_is_migrated_again(path, tmp_path):
    (tmp_path / "backup").mkdir()
    with opened(path) as store:
        assert store.lead()
        put(store, "lost")
        with (
            closing(sqlite3.connect(copy_case("sqlite", tmp_path / "backup"))) as backup,
            closing(sqlite3.connect(path)) as target,
        ):
            backup.backup(target)
        with pytest.raises(TryAgain):
            put(store, "a")
        put(store, "a")
        assert kept(store) == ["a"] and store.has_leader()


def test_rows_are_carried_over_whatever_they_hold_and_however_they_fall_into_pages(path, monkeypatch):
    [(whole,), (binary,), (garbled,), (missing,)] = run_sql(
        path, "SELECT n FROM schedules WHERE status = 'active' ORDER BY n LIMIT 4"
    )
    with opened(path) as store:
        before = contents(store)
    run_sql(path, "UPDATE progress SET state = CAST(state AS BLOB) WHERE n = ?", binary)
    run_sql(path, "UPDATE progress SET state = x'ff00' WHERE n = ?", garbled)
    run_sql(path, "DELETE FROM progress WHERE n = ?", missing)
    run_sql(path, "INSERT INTO notes VALUES (CAST(x'ff' AS TEXT), 0, ''), (x'7a', 'never', x'ff')")
    monkeypatch.setattr(tables, "PAGE", 2)
    with opened(path) as store:
        put(store)
        after = contents(store)
        with store.transaction(0, write=False) as tx:
            assert [row.n for row in tx.series([whole, binary, garbled, missing]) if damage_in(row)] == [
                garbled,
                missing,
            ]
    assert [row.n for row in after["states"] if row not in before["states"]] == [garbled, missing]
    assert {note.key for note in after["notes"]} == {"\ufffd", "z", *(note.key for note in before["notes"])}
    assert after["accounts"] == before["accounts"]


def test_an_inbox_entry_gets_the_owner_of_its_series(path):
    [(n, owner)] = run_sql(path, "SELECT n, owner FROM schedules WHERE owner <> '' LIMIT 1")
    run_sql(path, "DELETE FROM inbox")
    for entry_id, series in [("a", n), ("b", 0), ("c", 10**6)]:
        run_sql(path, "INSERT INTO inbox VALUES (?, 'alert', '', ?, 0, 0, 0, '{}')", entry_id, series)
    with opened(path) as store:
        assert [entry.owner for entry in contents(store)["inbox"]] == [owner, "", ""]
