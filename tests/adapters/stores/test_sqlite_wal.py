import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.adapters.stores.file_stores import kept, on_connect, opened, put, run_sql
from wakeful.adapters.stores import sqlite_file
from wakeful.kernel.errors import CommitUnknown, StoreUnavailable

each_loss = pytest.mark.parametrize("lost", [["-wal"], ["-shm"], ["-wal", "-shm"]], ids="".join)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "schedules.db"


def delete(path, suffixes):
    for suffix in suffixes:
        Path(f"{path}{suffix}").unlink()


def kept_after_a_crash(path):
    """From copies of the files as they are now. Another process makes them, since closing a file drops its locks."""
    (folder := path.parent / "crashed").mkdir()
    subprocess.run(["cp", *filter(Path.exists, [path, Path(f"{path}-wal")]), folder], check=True)
    with opened(folder / path.name) as store:
        return kept(store)


@each_loss
@pytest.mark.parametrize(
    "use", [lambda store: store.changed(), lambda store: store.lead(), kept], ids=["poll", "lead", "read"]
)
def test_what_a_deleted_log_held_is_saved_at_the_next_use(path, lost, use):
    with opened(path) as store:
        put(store, "a")
        delete(path, lost)
        use(store)
        assert Path(f"{path}-shm").exists()
        assert kept_after_a_crash(path) == ["a"]


@each_loss
def test_writes_go_on_in_a_new_log(path, lost):
    with opened(path) as store:
        put(store, "a")
        delete(path, lost)
        put(store, "b")
        with opened(path) as other:
            put(other, "c")
        assert kept(store) == kept_after_a_crash(path) == ["a", "b", "c"]


@each_loss
def test_a_commit_is_safe_when_it_returns_though_the_log_went_during_it(path, lost):
    with opened(path) as store:
        put(store, "a")
        with store.transaction(0, write=True) as tx:
            tx.put("notes", [("test:b", 0, "")])
            delete(path, lost)
        assert kept_after_a_crash(path) == ["a", "b"]


def test_a_commit_that_a_read_keeps_from_being_saved_is_not_acknowledged(path):
    with opened(path) as store:
        put(store, "a")
        with store.transaction(0, write=False):
            with pytest.raises(CommitUnknown), store.transaction(0, write=True) as tx:
                tx.put("notes", [("test:b", 0, "")])
                delete(path, ["-wal"])
            with pytest.raises(StoreUnavailable, match="deleted while it was open"):
                put(store, "refused")
        assert kept(store) == kept_after_a_crash(path) == ["a", "b"]


@each_loss
def test_nobody_starts_a_new_log_while_anyone_holds_the_deleted_one(path, lost, monkeypatch):
    monkeypatch.setattr(sqlite_file, "BUSY_TIMEOUT", 0)
    with opened(path) as one, opened(path) as idle:
        put(one, "a")
        delete(path, lost)
        with pytest.raises(StoreUnavailable, match="open in another process"), opened(path):
            pass
        with pytest.raises(StoreUnavailable, match="open in another process"):
            put(one, "refused")
        assert kept_after_a_crash(path) == ["a"]
        put(idle, "b")
        put(one, "c")
        assert kept(idle) == ["a", "b", "c"]


def test_a_log_that_another_program_has_replaced_is_not_mixed_with_ours(path):
    with opened(path) as store:
        put(store, "a")
        wal = Path(f"{path}-wal")
        ours = wal.rename(path.with_name("ours"))
        shutil.copyfile(ours, wal)
        for use in (lambda: put(store, "refused"), lambda: kept(store), store.changed):
            with pytest.raises(StoreUnavailable, match="replaced while it was open"):
                use()
        ours.replace(wal)
        put(store, "b")
        assert kept_after_a_crash(path) == ["a", "b"]


def test_no_one_can_write_during_a_checkpoint_and_none_is_automatic(path, monkeypatch):
    def can_write():
        try:
            outsider.executescript("BEGIN IMMEDIATE; ROLLBACK")
            return True
        except sqlite3.OperationalError:
            return False

    def watch(connection):
        connection.set_trace_callback(lambda sql: "wal_checkpoint" in sql and writable.append(can_write()))

    monkeypatch.setattr(sqlite_file, "WAL_LIMIT", 50_000)
    writable = []
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as outsider:
        on_connect(monkeypatch, watch)
        with opened(path) as store:
            for number in range(10):
                put(store, str(number), size=30_000)
            assert can_write() and writable and not any(writable)
            with store.transaction(0, write=True) as tx:
                assert tx.query("PRAGMA wal_autocheckpoint") == [(0,)]


def test_the_log_stays_short_under_two_writers_and_is_cut_back_after_a_long_read(path, monkeypatch):
    def write(store, keys):
        sizes = []
        for key in keys:
            put(store, str(key), size=20_000)
            sizes.append(Path(f"{path}-wal").stat().st_size)
        return sizes

    limit = 200_000
    monkeypatch.setattr(sqlite_file, "WAL_LIMIT", limit)
    with opened(path) as one, opened(path) as other, ThreadPoolExecutor(2) as pool:
        assert max(map(max, pool.map(write, [one, other], [range(100), range(100, 200)]))) < 2 * limit
        with other.transaction(0, write=False):
            assert write(one, range(200, 240))[-1] > 3 * limit
        assert write(one, ["last"]) == [limit]
        assert len(kept(other)) == 241
    assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]
