"""A journal of format 1: following it, and when it is replaced."""

import json
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.adapters.stores.test_json_queue import contents, everything, notes, open_queue, put
from tests.released.cases import copy_case
from wakeful.adapters.stores.tick_lock import TickLock
from wakeful.kernel.errors import StoreUnavailable

NOW = 1_925_000_000_000_000


@pytest.fixture
def path(tmp_path):
    return copy_case("queue", tmp_path)


@pytest.fixture
def opened(path):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(open_queue(path))


@pytest.fixture
def older_ticker(path):
    (lock := TickLock(path)).acquire()
    yield lock
    lock.release()


def journal_of(path):
    return [json.loads(line) for line in path.with_name("queue.json.journal").read_bytes().splitlines()]


def format_of(path):
    return journal_of(path)[0]["wakeful_journal"]


def last_commit(path):
    return max(line.get("seq", 0) for line in journal_of(path))


def commit_in_format_1(path, **changes):
    body = json.dumps({"seq": last_commit(path) + 1, "changes": [changes]})[1:].encode()
    with path.with_name("queue.json.journal").open("ab") as journal:
        journal.write(b'{"crc":"%08x",%b\n' % (zlib.crc32(body), body))


def test_under_an_older_ticker_nothing_is_written_until_it_stops(path, opened, older_ticker):
    before, store = contents(path), opened()
    assert store.lead() is None
    with pytest.raises(StoreUnavailable, match="Stop that process"):
        put(store, "refused")
    assert contents(path) == before
    older_ticker.release()
    assert store.lead() is not None
    assert (format_of(path), store.has_leader()) == (2, True)


def test_reads_follow_the_older_process_with_its_trims_and_drops(path, opened, older_ticker):
    before = everything(store := opened())
    kept, dropped = before["schedules"][0].n, before["runs"][-1].n
    store.changed()
    commit_in_format_1(
        path,
        runs=[[kept, ordinal, 0, "[]"] for ordinal in range(901, 905)],
        inbox=[
            [f"new{ordinal}{kind}", kind, "", kept, ordinal, 0, 0, "{}"]
            for ordinal in (901, 902)
            for kind in ("report", "task")
        ],
        notes=[["new", 0, "1"], ["gone", 0, "1"]],
    )
    assert store.changed() and "gone" in notes(store)
    commit_in_format_1(
        path,
        trim_runs=[[kept, 901]],
        drop_runs=[[kept, 903]],
        trim_reports=[[kept, 901]],
        drop_series=[dropped],
        drop_inbox=["new902task"],
        drop_notes=["gone"],
    )
    after = everything(store)
    assert [run.ordinal for run in after["runs"] if run.n == kept] == [902, 904]
    assert [entry.id for entry in after["inbox"] if entry.id.startswith("new")] == [
        "new901task",
        "new902report",
    ]
    assert dropped not in {row.n for table in ("schedules", "states", "runs") for row in after[table]}
    assert notes(store).keys() & {"new", "gone"} == {"new"}


def test_the_first_write_migrates_and_keeps_the_id_the_sequence_and_every_row(path, opened):
    header, last, queue = journal_of(path)[0], last_commit(path), path.read_bytes()
    writer, reader = opened(), opened()
    before = everything(reader)
    with writer.transaction(0, write=True):
        pass
    assert (
        journal_of(path)[0].items() >= {"wakeful_journal": 2, "store": header["store"], "seq": last}.items()
    )
    assert not writer.has_leader()
    assert everything(reader) == everything(writer) == everything(opened()) == before
    assert path.read_bytes() == queue


def test_an_edit_that_was_pending_is_applied_and_the_stamps_still_hold(path, opened):
    def prompts(store):
        with store.transaction(NOW, write=False) as tx:
            return {row.id: (row.status, row.prompt) for row in tx.scan("schedules", None, 1000)}

    before = prompts(opened())
    path.write_text(path.read_text().replace("List dependencies", "List crates"))
    status, prompt = before["recur_0c9e44b7"]
    expected = before | {"recur_0c9e44b7": (status, prompt.replace("List dependencies", "List crates"))}
    store = opened()
    assert prompts(store) == expected != before
    with store.transaction(NOW, write=True):
        pass
    assert (format_of(path), prompts(opened())) == (2, expected)


def test_handles_that_start_at_once_all_succeed_and_one_leads(path, opened):
    stores, barrier = [opened() for _ in range(6)], threading.Barrier(6)

    def start(number):
        barrier.wait()
        lock_id = stores[number].lead() if number % 2 else None
        put(stores[number], f"from {number}")
        return lock_id

    with ThreadPoolExecutor(6) as pool:
        locks = list(pool.map(start, range(6)))
    assert sum(lock_id is not None for lock_id in locks) == 1
    assert notes(opened()).keys() >= {f"from {number}" for number in range(6)}
