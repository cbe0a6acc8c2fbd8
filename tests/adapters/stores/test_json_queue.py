"""The two files: durability, damage, compaction and other processes."""

import errno
import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from wakeful import Every, Schedule, StoreError, open_scheduler
from wakeful.adapters.stores.json_queue import JsonQueueStore
from wakeful.kernel.errors import CommitUnknown, StoreUnavailable
from wakeful.kernel.ports import Changes
from wakeful.kernel.state.rows import TABLES

PRELUDE = """
import sys
from tests.adapters.stores.test_json_queue import JsonQueueStore, StoreError, notes, put
store = JsonQueueStore(sys.argv[1])
store.open()
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "queue.json"


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "queue.json.journal"


@pytest.fixture
def opened(path):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(open_queue(path))


@pytest.fixture
def child(path, pytestconfig):
    def start(script):
        command = [sys.executable, "-c", PRELUDE + script, str(path)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=pytestconfig.rootpath)

    return start


def open_queue(path):
    (store := JsonQueueStore(path)).open()
    return closing(store)


def everything(store):
    with store.transaction(0, write=False) as tx:
        lines = tx.query("SELECT waits_for, owner, priority, first_at, served FROM lines ORDER BY 1, 2, 3")
        return {table: tx.scan(table, None, 100_000) for table in TABLES} | {"lines": lines}


def put(store, key, body="1"):
    with store.transaction(0, write=True) as tx:
        tx.apply(Changes(notes=[(key, 0, body)]))


def notes(store):
    with store.transaction(0, write=False) as tx:
        return {key: body for key, _, body in tx.scan("notes", None, 100_000)}


def contents(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir() if file.suffix != ".lock"}


async def three_series(path, clock):
    async with open_scheduler(path, clock=clock) as scheduler:
        return [await scheduler.add(Schedule(Every("1m"), name)) for name in "abc"]


async def test_a_fire_is_an_append(path, journal, clock):
    async def agent(wake): ...

    await three_series(path, clock)
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        before = path.read_bytes(), journal.read_bytes()
        await clock.advance("5m")
        assert len(await scheduler.runs()) == 15
        assert path.read_bytes() == before[0]
        assert journal.read_bytes().startswith(before[1])
    assert all(json.loads(line) for line in journal.read_text().splitlines())


async def test_every_file_is_for_its_owner_only(tmp_path, clock):
    umask = os.umask(0)
    try:
        await three_series(path := tmp_path / "new" / "queue.json", clock)
    finally:
        os.umask(umask)
    assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}
    assert path.parent.stat().st_mode & 0o777 == 0o700


def test_a_new_empty_file_is_a_new_queue(path, opened):
    path.touch()
    put(opened(), "a")
    assert notes(opened()) == {"a": "1"}


@pytest.mark.parametrize(
    "tear", [lambda line: line[:-1], lambda line: line[:9], lambda line: b"\0" * 9 + line[9:]]
)
def test_a_torn_last_line_is_dropped_at_the_next_write(journal, opened, tear):
    put(store := opened(), "a")
    put(store, "torn", "x" * 500)
    store.close()
    *whole, last = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(torn := b"".join(whole) + tear(last))
    one, other = opened(), opened()
    assert (notes(one), journal.read_bytes()) == ({"a": "1"}, torn)
    put(other, "b")
    assert notes(one) == notes(opened()) == {"a": "1", "b": "1"}


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda lines: [*lines[:-1], lines[-1].replace(b'"seq":', b'"seq":1')], "checksum"),
        (lambda lines: [*lines[:3], b"\0" + lines[3][1:], *lines[4:]], "checksum"),
        (lambda lines: [*lines[:3], *lines[4:]], "commit 2 is missing"),
        (lambda lines: lines[:1], "inside its snapshot"),
        (lambda lines: lines[:4], "cut short"),
        (lambda lines: [], "no header"),
        (lambda lines: [b"name,when\n"], "no header"),
        (lambda lines: [b'{"wakeful_journal":3}\n', *lines[1:]], "format 3"),
    ],
)
async def test_other_damage_to_the_journal_is_an_error_that_touches_nothing(
    path, journal, clock, damage, why
):
    await three_series(path, clock)
    journal.write_bytes(b"".join(damage(journal.read_bytes().splitlines(keepends=True))))
    before = contents(path)
    with pytest.raises(StoreError, match=why) as raised:
        JsonQueueStore(path).open()
    assert str(journal) in str(raised.value)
    assert contents(path) == before


def test_a_repeated_line_is_applied_once(journal, opened):
    put(store := opened(), "k", "old")
    line = journal.read_bytes().splitlines(keepends=True)[-1]
    put(store, "k", "new")
    journal.write_bytes(journal.read_bytes() + line)
    assert notes(opened()) == {"k": "new"}


@pytest.mark.parametrize("content", [b"", b'[{"id": "recur_', b'{"a": 1}', b"SQLite format 3\0\xff", None])
async def test_a_damaged_or_missing_queue_file_is_an_error_and_can_be_rebuilt(path, clock, content):
    added = await three_series(path, clock)
    path.unlink() if content is None else path.write_bytes(content)
    before = contents(path)
    with pytest.raises(StoreError, match="rebuild") as raised:
        JsonQueueStore(path).open()
    assert (str(path) in str(raised.value), contents(path)) == (True, before)
    path.write_text('{"rebuild": true}\n')
    added += await three_series(path, clock)
    assert [item["id"] for item in json.loads(path.read_text())] == [series.id for series in added]


async def test_a_queue_file_without_its_journal_is_refused(path, journal, clock):
    await three_series(path, clock)
    journal.unlink()
    with pytest.raises(StoreError, match="is missing"):
        JsonQueueStore(path).open()
    assert not journal.exists()


@pytest.mark.parametrize("name", ["queue.json", "queue.json.journal"])
def test_a_file_that_is_gone_is_an_error_until_it_is_back(tmp_path, opened, name):
    put(store := opened(), "a")
    (tmp_path / name).rename(tmp_path / "away")
    for use in (lambda: put(store, "lost"), lambda: notes(store), store.changed):
        with pytest.raises(StoreUnavailable, match=name):
            use()
    (tmp_path / "away").rename(tmp_path / name)
    put(store, "b")
    assert notes(opened()).keys() == {"a", "b"}


def test_an_older_journal_put_in_its_place_is_an_error(tmp_path, journal, opened):
    put(store := opened(), "a")
    (tmp_path / "backup").write_bytes(journal.read_bytes())
    put(store, "b")
    (tmp_path / "backup").replace(journal)
    with pytest.raises(StoreUnavailable, match="replaced"):
        put(store, "c")


def test_a_full_disk_fails_the_write_and_loses_nothing(child, opened):
    script = """
import resource
put(store, "before")
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
try:
    put(store, "refused", "x" * 9000)
except StoreError as error:
    print(type(error).__name__, *notes(store))
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
put(store, "after")
"""
    assert child(script).communicate()[0] == "StoreUnavailable before\n"
    assert notes(opened()).keys() == {"before", "after"}


def test_after_a_failed_sync_the_journal_is_written_afresh(journal, opened, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    put(store := opened(), "a")
    inode = journal.stat().st_ino
    with monkeypatch.context() as patch, pytest.raises(CommitUnknown):
        patch.setattr("wakeful.adapters.files.disk.sync", fail)
        put(store, "unknown")
    with store.transaction(0, write=True) as tx:
        assert [note.value for note in tx.notes(["unknown"])] == ["1"]
    assert journal.stat().st_ino != inode
    assert notes(opened()).keys() == {"a", "unknown"}


async def test_compaction_bounds_the_journal_and_other_handles_follow(path, journal, opened, clock):
    added = await three_series(path, clock)
    writer, attentive, absent = opened(), opened(), opened()
    for turn in range(60):
        put(writer, f"k{turn % 2}", f"{turn:100000}")
        assert notes(attentive) == notes(writer)
        assert journal.stat().st_size < 1_500_000
    put(absent, "last")
    assert notes(absent) == notes(writer) == notes(opened())
    async with open_scheduler(path, clock=clock) as scheduler:
        assert await scheduler.list() == added


async def test_a_replay_and_a_snapshot_give_every_table_and_the_lines(path, journal, opened, clock):
    async def agent(wake):
        await clock.sleep("50s")

    async with open_scheduler(path, agent, clock=clock) as scheduler:
        await scheduler.add_many([Schedule(Every("1m"), "p", owner=owner, session="s") for owner in "abc"])
        await scheduler.add(Schedule(Every("1h"), "p", owner="a", priority="low"))
        await clock.advance("190s")
        replayed = everything(store := opened())
        assert replayed == everything(scheduler._root.host.store)
        assert replayed["waits"] and len({line[-1] for line in replayed["lines"]}) > 2
        inode = journal.stat().st_ino
        put(store, "padding", "x" * 2_000_000)
        assert journal.stat().st_ino != inode
        assert everything(opened()) | {"notes": []} == replayed | {"notes": []}


def test_a_failure_to_list_neither_fails_the_commit_nor_keeps_the_tick_lock(
    path, opened, monkeypatch, caplog
):
    def fail(*arguments):
        raise TypeError("cannot be encoded")

    put(store := opened(), "a")
    assert store.lead()
    path.write_text('{"rebuild": true}')
    monkeypatch.setattr("wakeful.adapters.stores.json_queue.store.queue_text", fail)
    put(store, "b")
    store.close()
    assert "cannot be encoded" in caplog.text
    assert (other := opened()).lead() and notes(other).keys() == {"a", "b"}


@pytest.mark.parametrize("shape", ["[]", '{"version": 1, "items": []}'])
@pytest.mark.parametrize("depth", [150, 251, 254])
async def test_metadata_that_is_deeper_than_is_now_allowed_is_listed_and_outlasts_edits(
    path, opened, clock, shape, depth
):
    path.write_text(shape)
    first, *_ = await three_series(path, clock)
    metadata = '{"k":' * depth + "1" + "}" * depth
    with (store := opened()).transaction(0, write=True) as tx:
        tx.apply(Changes(schedules=[tx.scan("schedules", None, 1)[0]._replace(metadata=metadata)]))
    store.close()
    assert path.read_text().count("k") >= depth
    path.write_text(path.read_text().replace('"context": "a"', '"context": "edited"'))
    async with open_scheduler(path, clock=clock) as scheduler:
        schedule = (await scheduler.pause(first)).schedule
    assert (schedule.prompt, schedule.metadata) == ("edited", json.loads(metadata))
    assert '"status": "paused"' in path.read_text()


def test_processes_share_a_queue_and_a_kill_loses_nothing_acknowledged(child, opened):
    script = """
import itertools, os
for turn in itertools.count():
    put(store, "padding", "x" * 50_000)
    put(store, key := f"{os.getpid()}:{turn}")
    print(key, flush=True)
"""
    writers, acknowledged = [child(script) for _ in range(3)], set()
    try:
        for writer in writers:
            acknowledged.update(writer.stdout.readline().strip() for _ in range(25))
            writer.kill()
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    assert len(acknowledged) == 75 and acknowledged <= notes(opened()).keys()
