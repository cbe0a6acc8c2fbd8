"""The PostgreSQL store by itself: opening, URLs, locks and connections."""

import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.adapters.stores.postgres_proxy import Proxy
from tests.postgres import execute, free_port
from wakeful import InvalidInput, StoreError, StoreUnavailable
from wakeful.adapters.stores import postgres, store_at
from wakeful.adapters.stores.contract import StoreContract
from wakeful.adapters.stores.postgres import PostgresStore, schema
from wakeful.kernel.errors import CommitUnknown, TryAgain
from wakeful.kernel.ports import Changes, Filter


@pytest.fixture
def opened(postgres_url):
    """Opens another store on the test's database."""
    stores = []

    def open_one(url=postgres_url, **options):
        stores.append(store := PostgresStore(url, **options))
        store.open()
        return store

    yield open_one
    for store in stores:
        store.close()


@pytest.fixture
def threads():
    with ThreadPoolExecutor(8) as pool:
        yield pool


def series(*numbers, prompt="old", state="0"):
    return Changes(
        schedules=[
            (n, f"id{n}", "active", 0, "", f"name{n}", "", "", "", prompt, "", "{}", None, None, 0)
            for n in numbers
        ],
        progress=[(n, 1, n, "", "", "", state) for n in numbers],
    )


def note(body):
    return Changes(notes=[("key", 0, body)])


def write(store, work):
    with store.transaction(0, write=True) as tx:
        return tx.apply(work) if isinstance(work, Changes) else work(tx)


def read_note(store):
    with store.transaction(0, write=False) as tx:
        return tx.last_batch("key")


def until_blocked(url):
    deadline = time.monotonic() + 30
    while not execute(url, "SELECT 1 FROM pg_locks WHERE NOT granted"):
        assert time.monotonic() < deadline, "nobody came to wait for a lock"
        time.sleep(0.01)


class TestContract(StoreContract):
    @pytest.fixture
    def new_store(self, postgres_url):
        return lambda: PostgresStore(postgres_url)


# Opening


def test_nodes_that_start_at_once_create_the_store_once(opened, threads):
    gate = threading.Barrier(8)

    def start(_):
        gate.wait()
        return write(opened(), lambda tx: tx.allocate(1)[0])

    assert sorted(threads.map(start, range(8))) == list(range(1, 9))


def test_nodes_that_start_at_once_migrate_it_once(opened, threads, postgres_url, monkeypatch):
    write(opened(), note("a"))
    monkeypatch.setattr(schema, "STEPS", (*schema.STEPS, "UPDATE notes SET body = body || 'b'"))
    monkeypatch.setattr(schema, "FORMAT", schema.FORMAT + 1)
    assert set(threads.map(lambda _: read_note(opened()), range(8))) == {"ab"}


def test_a_newer_format_is_refused_untouched_even_by_a_node_that_is_open(opened, postgres_url):
    running = opened()
    execute(postgres_url, "UPDATE wakeful.wakeful_store SET format = 99")
    for attempt in (opened, lambda: write(running, note("a"))):
        with pytest.raises(StoreError, match=r"has format 99.*Upgrade wakeful"):
            attempt()
    assert execute(
        postgres_url, "SELECT *, (SELECT count(*) FROM wakeful.notes) FROM wakeful.wakeful_store"
    ) == [(99, 0, 0)]


def test_asking_whether_a_store_exists_does_not_create_it(opened, postgres_url):
    assert [PostgresStore(postgres_url).exists() for _ in range(2)] == [False, False]
    opened()
    assert PostgresStore(postgres_url).exists() and not PostgresStore(postgres_url, schema="other").exists()


def test_each_store_keeps_to_its_own_schema(opened, postgres_url):
    execute(postgres_url, "CREATE TABLE public.notes (mine int)")
    default, other = opened(), opened(postgres_url + "?schema=user&connect_timeout=9")
    with default.transaction(0, write=True) as tx:
        tx.lock()
        tx.notes(["key"])
        write(other, lambda inner: (inner.lock(), inner.apply(note("other"))))
    assert (read_note(default), read_note(opened(schema="user"))) == (None, "other")
    assert other.name.endswith("?schema=user")
    with pytest.raises(StoreError, match="another program's tables"):
        opened(schema="public")


def test_a_role_needs_only_a_schema_of_its_own(opened, postgres_url, cluster):
    role = postgres_url.rpartition("/")[2]
    execute(postgres_url, f"CREATE ROLE {role} LOGIN PASSWORD 'p@ss/w rd%'")
    url = postgres_url.replace(f"tester:{cluster.password}", f"{role}:p%40ss%2Fw%20rd%25")
    with pytest.raises(StoreError, match="permission denied"):
        opened(url)
    execute(postgres_url, f"CREATE SCHEMA wakeful AUTHORIZATION {role}")
    write(store := opened(url), note("a"))
    assert read_note(store) == "a"


def test_a_database_that_cannot_hold_all_text_is_refused(opened, cluster):
    with pytest.raises(StoreError, match=r"LATIN1.*UTF8"):
        opened(cluster.new_database("ENCODING 'LATIN1' TEMPLATE template0"))


def test_text_is_kept_exactly_and_ordered_by_bytes_whatever_the_database_prefers(opened, cluster):
    url = cluster.new_database("LOCALE_PROVIDER icu ICU_LOCALE 'en' TEMPLATE template0")
    execute(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET standard_conforming_strings = off")
    keys = ["kB", "ka", "k'; DROP TABLE notes; --", "k\\'?", "k%s$1", "k_", "ké", "k😀", 'k"{,}\n\\u0000']
    write(store := opened(url), Changes(notes=[(key, 0, key) for key in keys]))
    assert write(store, lambda tx: tx.notes_under("k")) == [(key, 0, key) for key in sorted(keys)]
    assert len(write(store, lambda tx: tx.notes(keys))) == len(keys)
    write(store, Changes(drop_notes=keys))
    assert write(store, lambda tx: tx.notes_under("k")) == []


def test_a_nul_is_refused_and_never_cuts_text_short(opened):
    write(store := opened(), note("a"))
    for work in (note("b\0c"), Changes(drop_notes=["key\0x"])):
        with pytest.raises(StoreError):
            write(store, work)
    assert read_note(store) == "a"


def test_a_batch_of_many_megabytes_is_one_transaction(opened):
    store, changes = opened(), series(*range(1, 601), prompt="é" * 5000)
    with pytest.raises(ZeroDivisionError):
        write(store, lambda tx: (tx.apply(changes), 1 / 0))
    assert write(store, lambda tx: tx.scan("schedules", None, 999)) == []
    write(store, changes)
    assert write(store, lambda tx: tx.scan("schedules", None, 999)) == changes.schedules


def test_commits_are_durable_on_a_server_where_they_are_not_by_default(opened, postgres_url):
    store = opened(postgres_url + "?options=-c%20synchronous_commit%3Doff")
    assert write(store, lambda tx: tx.query("SHOW synchronous_commit")) == [("on",)]


def test_without_the_extra_the_error_names_it():
    program = (
        "import sys, wakeful.adapters.stores as s; sys.modules['psycopg'] = None; s.store_at('postgres://')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install ".[postgres]"' in done.stderr


# URLs


def failure_of(attempt):
    """All that a handler or a log could show of the error, hidden links of its chain included."""
    with pytest.raises((InvalidInput, StoreError)) as caught:
        attempt()
    assert caught.value.__context__ is None
    return "".join(traceback.format_exception_only(caught.value))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter@hunter@127.0.0.1:{port}/db",
        "postgresql://me:hunter/hunter@127.0.0.1:{port}/db",
        "postgresql://me:12/hunter@127.0.0.1:{port}/db",
        "postgresql://me:hunter%zz@127.0.0.1:{port}/db",
        "postgresql://me:hunter%ff@127.0.0.1:{port}/db",
        "postgresql://me:hunter",
        "postgresql://me:hunter@127.0.0.1:port/db",
        "postgresql://me:hunter@[::1/db",
        "postgresql://127.0.0.1:{port}/db?password=a&hunter",
        "postgresql://me:hunter@127.0.0.1:{port}/db?sslmod=require",
        "postgresql:/me:hunter@127.0.0.1:{port}/db",
    ],
)
def test_a_mistyped_url_is_explained_without_quoting_it(url):
    text = failure_of(lambda: store_at(url.format(port=5432)))
    assert "USER:PASSWORD@HOST:PORT/DATABASE" in text and "hunter" not in text


def test_a_bad_schema_name_is_refused():
    with pytest.raises(InvalidInput, match="lower-case letters"):
        store_at('postgresql://127.0.0.1/db?schema=a";b')


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgres://tester:hunter@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("POSTGRESQL://tester:hun?ter#@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://tester@127.0.0.1:{port}/postgres?password=hunter", "password authentication failed"),
        ("postgresql://127.0.0.1:{port}?user=tester&password=hun@hunter", "password authentication failed"),
        ("postgresql://tester:{password}@127.0.0.1:{port}/nope", 'database "nope" does not exist'),
        ("postgresql://tester:hunter@127.0.0.1:{closed}/postgres", "Connection refused"),
        ("postgresql://tester:hunter@127.0.0.1:{port}/postgres?sslmode=yes", "invalid sslmode"),
    ],
)
def test_a_url_that_leads_nowhere_says_why_without_the_password(cluster, url, cause):
    store = store_at(url.format(port=cluster.port, password=cluster.password, closed=free_port()))
    assert store.name.startswith("postgresql://tester@127.0.0.1:")
    text = failure_of(store.open)
    assert cause in text and store.name in text
    assert "hun" not in text and cluster.password not in text


# Locks


def test_claims_pass_over_locked_series_and_reads_wait_for_nothing(opened):
    one, other = opened(), opened()
    write(one, series(1, 2, 3, 4))
    with one.transaction(0, write=True) as tx:
        assert [row[0] for row in (*tx.due(9, 1), *tx.by_id(["id3"]))] == [1, 3]
        assert tx.lock() and not tx.lock()
        tx.notes(["key"])
        assert [row[0] for row in write(other, lambda tx: tx.due(9, 2))] == [2, 4]
        assert [row[0] for row in write(other, lambda tx: tx.find(Filter(), 0, 9, wait=False))] == [2, 4]
        with other.transaction(0, write=False) as reading:
            assert not reading.lock()
            assert len(reading.due(9, 9)) == len(reading.series([1, 2, 3, 4])) == 4


@pytest.mark.parametrize(
    "read",
    [
        lambda tx: tx.series([1]),
        lambda tx: tx.by_id(["id1"]),
        lambda tx: tx.by_name([("name1", "")]),
        lambda tx: tx.find(Filter(), 0, 1),
    ],
    ids=["series", "by_id", "by_name", "find"],
)
def test_a_read_that_waited_sees_both_rows_of_the_series_as_they_are_now(opened, threads, postgres_url, read):
    one, other = opened(), opened()
    write(one, series(1))
    with one.transaction(0, write=True) as tx:
        tx.series([1])
        waiting = threads.submit(write, other, read)
        until_blocked(postgres_url)
        tx.apply(series(1, prompt="new", state="1"))
    assert [(row[9], row[18]) for row in waiting.result()] == [("new", "1")]


def test_a_series_that_is_renamed_during_the_wait_is_not_found_by_its_old_name(opened, threads, postgres_url):
    one, other = opened(), opened()
    write(one, changes := series(1))
    with one.transaction(0, write=True) as tx:
        tx.series([1])
        waiting = threads.submit(write, other, lambda tx: tx.by_name([("name1", "")]))
        until_blocked(postgres_url)
        tx.apply(Changes(schedules=[(*row[:5], "other", *row[6:]) for row in changes.schedules]))
    assert waiting.result() == []


def test_the_lock_lets_no_update_be_lost(opened, threads):
    def add_one(tx):
        tx.lock()
        tx.apply(note(str(int(tx.last_batch("key") or 0) + 1)))

    stores = [opened() for _ in range(4)]
    list(threads.map(lambda store: [write(store, add_one) for _ in range(25)], stores))
    assert read_note(stores[0]) == "100"


def test_a_read_transaction_is_a_snapshot(opened):
    store = opened()
    with store.transaction(0, write=False) as tx:
        write(store, note("a"))
        assert tx.notes(["key"]) == []


def test_a_deadlock_is_to_be_tried_again(opened, threads, postgres_url):
    url = postgres_url + "?options=-c%20deadlock_timeout%3D50"
    one, other = opened(url), opened(url)
    write(one, series(1, 2))
    gate = threading.Barrier(2)

    def cross(store, first, second):
        return threads.submit(write, store, lambda tx: (tx.series([first]), gate.wait(), tx.series([second])))

    errors = [future.exception() for future in (cross(one, 1, 2), cross(other, 2, 1))]
    assert [type(error) for error in errors if error] == [TryAgain]


def test_the_holder_of_the_lock_gives_way_at_once_instead_of_deadlocking(opened):
    one, other = opened(), opened()
    write(one, series(1))
    with one.transaction(0, write=True) as tx:
        tx.series([1])
        with pytest.raises(TryAgain, match="could not obtain lock on row"):
            write(other, lambda inner: (inner.lock(), inner.by_name([("name1", "")])))


def test_a_silent_node_loses_its_locks_and_cannot_commit_when_it_returns(opened, monkeypatch):
    other = opened()
    write(other, series(1))
    monkeypatch.setattr(postgres.store, "SILENCE", 0.3)
    with pytest.raises(CommitUnknown), opened().transaction(0, write=True) as tx:
        tx.lock()
        tx.series([1])
        tx.apply(note("stale"))
        write(other, lambda inner: (inner.series([1]), inner.lock(), inner.apply(note("newer"))))
    assert read_note(other) == "newer"


FREEZE_IN_MID_ANSWER = """
import os, signal, sys
from wakeful.adapters.stores import postgres
postgres.store.SILENCE = 0.5
store = postgres.PostgresStore(sys.argv[1])
store.open()
with store.transaction(0, write=True) as tx:
    tx.lock()
    tx.notes(["key"])
    tx._link.wire.send_query(b"SELECT repeat('x', 100000) FROM generate_series(1, 1000)")
    print(flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="tcp_user_timeout is Linux's")
def test_a_node_that_freezes_in_the_middle_of_a_long_answer_loses_its_locks(opened, postgres_url):
    store = opened()
    with subprocess.Popen(
        [sys.executable, "-c", FREEZE_IN_MID_ANSWER, postgres_url], stdout=subprocess.PIPE
    ) as node:
        try:
            assert node.stdout.readline()
            write(store, lambda tx: (tx.lock(), tx.apply(note("a"))))
        finally:
            node.send_signal(signal.SIGKILL)
    assert read_note(store) == "a"


# Time and connections


def test_time_is_the_databases_unless_the_clock_is_virtual(opened):
    for real_time in (True, False):
        now, store_now = write(opened(real_time=real_time), lambda tx: (tx.now, tx.store_now))
        assert abs(store_now / 1e6 - time.time()) < 600
        assert now == (store_now if real_time else 0)


def test_changed_reports_only_what_others_have_committed(opened):
    one, other = opened(), opened()
    one.changed()
    write(one, note("own"))
    write(other, lambda tx: (tx.lock(), tx.due(9, 9)))
    assert not one.changed()
    write(other, note("theirs"))
    write(one, note("own"))
    assert one.changed() and not one.changed()


def test_connections_that_died_while_idle_are_replaced_and_that_is_logged(opened, cluster, caplog):
    write(store := opened(), note("a"))
    cluster.restart()
    assert read_note(store) == "a"
    assert "Reconnecting" in caplog.text and cluster.password not in caplog.text


def test_a_connection_that_drops_before_the_commit_is_to_be_tried_again(opened, cluster, postgres_url):
    with Proxy(cluster, postgres_url) as proxy:
        store = opened(proxy.url)
        with pytest.raises(TryAgain), store.transaction(0, write=True) as tx:
            tx.apply(note("a"))
            proxy.drop_all()
            tx.notes(["key"])
        assert read_note(store) is None


@pytest.mark.parametrize(("fault", "found"), [("lost", "old"), ("unanswered", "new"), ("delayed", "new")])
def test_last_batch_tells_the_fate_of_an_unanswered_commit(
    opened, cluster, postgres_url, threads, fault, found
):
    with Proxy(cluster, postgres_url) as proxy:
        write(store := opened(proxy.url), note("old"))
        proxy.spoil_commit(fault)
        with pytest.raises(CommitUnknown):
            write(store, note("new"))
        asking = threads.submit(write, store, lambda tx: tx.last_batch("key"))
        if fault == "delayed":
            until_blocked(postgres_url)
            proxy.late_commit.set()
        assert asking.result() == found


def test_a_server_that_stops_answering_is_given_up_on(opened, cluster, postgres_url, monkeypatch):
    with Proxy(cluster, postgres_url) as proxy:
        store = opened(proxy.url + "?connect_timeout=2")
        monkeypatch.setattr(postgres.store, "ANSWER_WAIT", 0.2)
        proxy.flowing.clear()
        with pytest.raises(StoreUnavailable, match="timeout expired"):
            store.changed()
        proxy.flowing.set()
        assert read_note(store) is None


def test_a_closed_store_keeps_no_connection(opened, postgres_url):
    store = opened()
    with store.transaction(0, write=False):
        write(store, note("a"))
        store.close()
    with pytest.raises(StoreUnavailable, match="closed"):
        store.changed()
    deadline = time.monotonic() + 30
    ours = (
        "SELECT 1 FROM pg_stat_activity WHERE application_name = 'wakeful' AND datname = current_database()"
    )
    while execute(postgres_url, ours):
        assert time.monotonic() < deadline
