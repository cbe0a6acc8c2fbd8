"""The PostgreSQL store by itself: opening, URLs, locks and connections."""

import subprocess
import sys
import threading
import time
import traceback

import pytest

from tests.adapters.stores.postgres_handles import note, read_note, series, until_blocked, write
from tests.adapters.stores.postgres_proxy import Proxy
from tests.postgres import execute, free_port
from wakeful import InvalidInput, StoreError, StoreUnavailable
from wakeful.adapters.stores import store_at
from wakeful.adapters.stores.contract import StoreContract
from wakeful.adapters.stores.postgres import PostgresStore, links
from wakeful.kernel.errors import CommitUnknown, TryAgain
from wakeful.kernel.ports import Changes


class TestContract(StoreContract):
    @pytest.fixture
    def new_store(self, postgres_url):
        return lambda: PostgresStore(postgres_url)


# Opening


def test_nodes_that_start_at_once_create_the_store_once(opened, threads):
    gate = threading.Barrier(8)

    def add_one(tx):
        tx.apply(series(n := tx.allocate(1)[0]))
        return n

    def start(_):
        gate.wait()
        return write(opened(), add_one)

    assert sorted(threads.map(start, range(8))) == list(range(1, 9))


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
    with default.transaction(0, write=True):
        write(other, note("other"))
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
    for work in (note("b\0c"), note("\\\0"), Changes(drop_notes=["key\0x"]), lambda tx: tx.entry("\0")):
        with pytest.raises(StoreError, match="NUL character"):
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


# Time and connections


def test_time_is_the_databases_unless_the_clock_is_virtual(opened):
    for real_time in (True, False):
        now, store_now = write(opened(real_time=real_time), lambda tx: (tx.now, tx.store_now))
        assert abs(store_now / 1e6 - time.time()) < 600
        assert now == (store_now if real_time else 0)


def test_changed_reports_only_what_others_have_committed(opened):
    one, other = opened(), opened()
    one.changed()
    write(one, series(1))
    assert write(other, lambda tx: tx.lines([""], 9, 9))
    assert not one.changed()
    write(other, note("theirs"))
    write(one, note("own"))
    assert one.changed() and not one.changed()


def test_a_write_is_undisturbed_unless_another_has_committed_or_a_connection_was_lost(opened, cluster):
    one, other = opened(), opened()

    def undisturbed():
        return write(one, lambda tx: tx.undisturbed)

    write(one, note("own"))
    write(other, lambda tx: tx.notes(["key"]))
    assert undisturbed()
    write(other, note("theirs"))
    assert not undisturbed() and undisturbed()
    cluster.restart()
    assert not undisturbed() and undisturbed()


def test_connections_that_died_while_idle_are_replaced_and_that_is_logged(opened, cluster, caplog):
    write(store := opened(), note("a"))
    cluster.restart()
    assert read_note(store) == "a"
    assert "Reconnecting" in caplog.text and cluster.password not in caplog.text


def test_a_connection_that_drops_before_the_commit_is_to_be_tried_again(opened, postgres_url):
    with Proxy(postgres_url) as proxy:
        store = opened(proxy.url)
        with pytest.raises(TryAgain), store.transaction(0, write=True) as tx:
            tx.apply(note("a"))
            proxy.drop_all()
            tx.notes(["key"])
        assert read_note(store) is None


@pytest.mark.parametrize(("fault", "found"), [("lost", "old"), ("unanswered", "new"), ("delayed", "new")])
def test_the_next_write_sees_the_fate_of_an_unanswered_commit(opened, postgres_url, threads, fault, found):
    with Proxy(postgres_url) as proxy:
        write(store := opened(proxy.url), note("old"))
        proxy.spoil_commit(fault)
        with pytest.raises(CommitUnknown):
            write(store, note("new"))
        asking = threads.submit(write, store, lambda tx: tx.notes(["key"])[0].value)
        if fault == "delayed":
            until_blocked(postgres_url)
            proxy.late_commit.set()
        assert asking.result() == found


def test_a_server_that_stops_answering_is_given_up_on(opened, postgres_url, monkeypatch):
    with Proxy(postgres_url) as proxy:
        store = opened(proxy.url + "?connect_timeout=2")
        monkeypatch.setattr(links, "ANSWER_WAIT", 0.2)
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
