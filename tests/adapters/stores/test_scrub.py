"""After a scrub, no deleted text is left in a store's files, and nothing else has changed."""

import itertools
import random
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
from filelock import FileLock

from tests.adapters.stores.file_stores import kept, on_connect, opened, put, run_sql
from tests.postgres import execute
from wakeful import Every, Schedule, StoreUnavailable, open_scheduler
from wakeful.adapters.stores import sqlite, store_at
from wakeful.kernel.ports import Changes
from wakeful.kernel.state.rows import NoteRow

SECRET = "s3cr3t-"


def files_with(text, folder):
    """Another process reads them, since closing a file drops this one's locks on it."""
    found = subprocess.run(["grep", "-rlaF", text, "."], cwd=folder, capture_output=True, text=True)
    assert not found.stderr
    return found.stdout.split()


class Churn:
    """Puts and drops notes of many sizes, whose long keys reach the inner pages and overflow pages of an index."""

    def __init__(self, seed):
        self.random, self.notes = random.Random(seed), {}

    def commit(self, store, words, count):
        puts, drops = {}, self.random.sample(sorted(self.notes), min(count // 3, len(self.notes)))
        for _ in range(count):
            word, size = self.random.choice(words), self.random.choice([3, 30, 900])
            key = f"{self.random.randrange(10**6)}{word * self.random.choice([1, 1, 20, 400])}"
            puts[key] = NoteRow(key, 0, word * self.random.randrange(size))
        self.apply(store, puts, drops)

    def apply(self, store, puts, drops):
        with store.transaction(0, write=True) as tx:
            tx.apply(Changes(notes=list(puts.values()), drop_notes=drops))
        self.notes = {key: row for key, row in (self.notes | puts).items() if key not in drops}


@pytest.mark.parametrize("secure_delete", ["OFF", "ON"])
def test_no_deleted_text_is_left_while_another_handle_goes_on_writing(store, secure_delete, monkeypatch):
    on_connect(monkeypatch, lambda connection: connection.execute(f"PRAGMA secure_delete = {secure_delete}"))
    churn = Churn(secure_delete)
    with opened(store) as one, opened(store) as other, ThreadPoolExecutor(1) as pool:
        for _ in range(8):
            churn.commit(other, [SECRET, "common-"], 300)
        churn.apply(other, {}, [key for key in churn.notes if SECRET in key])
        if store.suffix == ".json":
            store.with_name("queue.json.tmp").write_text(SECRET)  # as a crash leaves it
        assert files_with(SECRET, store.parent)
        scrub = pool.submit(one.scrub)
        while not scrub.done():
            churn.commit(other, ["common-"], 6)
            wait([scrub], timeout=0.005)
        scrub.result()
        assert files_with(SECRET, store.parent) == []
        churn.commit(other, ["common-"], 300)  # what it had cached must not come back
        assert files_with(SECRET, store.parent) == []
    with opened(store) as again, again.transaction(0, write=False) as tx:
        assert list(tx.scan("notes", None, 10**6)) == sorted(churn.notes.values())
    assert store.suffix == ".json" or run_sql(store, "PRAGMA integrity_check") == [("ok",)]


async def test_a_destroyed_series_leaves_every_file_of_a_store_that_is_firing(store, clock):
    async def agent(wake):
        return wake.prompt

    handle = store_at(store)
    async with open_scheduler(handle, agent, clock=clock) as scheduler:
        await scheduler.add_many(Schedule(Every("1h"), f"common {number}") for number in range(40))
        series = await scheduler.add(Schedule(Every("1h"), SECRET))
        await clock.advance("2h")
        await scheduler.destroy(series)
        assert files_with(SECRET, store.parent)
        handle.scrub()
        assert files_with(SECRET, store.parent) == []
        await clock.advance("1h")
        assert len(await scheduler.runs()) == 120


def test_a_long_read_fails_the_scrub_and_the_next_one_works(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "SCRUB_PATIENCE", 0)
    with opened(tmp_path / "s.db") as store:
        put(store, SECRET, "other")
        with store.transaction(0, write=False):
            with store.transaction(0, write=True) as tx:
                tx.apply(Changes(drop_notes=["test:" + SECRET]))
            with pytest.raises(StoreUnavailable, match="a long read"):
                store.scrub()
        store.scrub()
        assert (files_with(SECRET, tmp_path), kept(store)) == ([], ["other"])


def test_a_write_outwaits_its_busy_timeout_while_another_process_scrubs(tmp_path):
    path, began = tmp_path / "s.db", threading.Event()
    with opened(path) as store, ThreadPoolExecutor(1) as pool:
        writer = store._store._file.writer
        writer.execute("PRAGMA busy_timeout = 1")
        tries = itertools.count()
        writer.set_trace_callback(lambda sql: sql == "BEGIN IMMEDIATE" and next(tries) == 3 and began.set())
        with FileLock(f"{path}.scrub.lock"), closing(sqlite3.connect(path, isolation_level=None)) as scrubber:
            scrubber.execute("BEGIN IMMEDIATE")
            written = pool.submit(put, store, "a")
            assert began.wait(10)
            scrubber.rollback()
            written.result()
        assert kept(store) == ["a"]


def test_a_queue_file_that_cannot_be_read_is_left_alone_and_fails_the_scrub(tmp_path):
    with opened(path := tmp_path / "queue.json") as store:
        put(store, "a")
        path.write_text("[{")
        with pytest.raises(StoreUnavailable, match="Correct it"):
            store.scrub()
        assert path.read_text() == "[{"


def test_postgres_keeps_no_sample_of_deleted_text(postgres_url):
    samples = f"SELECT count(*) FROM pg_stats WHERE histogram_bounds::text LIKE '%{SECRET}%'"
    with opened(postgres_url) as store:
        put(store, SECRET, "a", "b")
        execute(postgres_url, "ANALYZE wakeful.notes")
        with store.transaction(0, write=True) as tx:
            tx.apply(Changes(drop_notes=["test:" + SECRET]))
        assert execute(postgres_url, samples) == [(1,)]
        store.scrub()
        assert execute(postgres_url, samples) == [(0,)]
