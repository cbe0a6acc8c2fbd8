"""The store's one lock, how a silent node loses it, and what a failed statement leaves in the server's log."""

import signal
import subprocess
import sys

import psycopg
import pytest

from tests.adapters.stores.postgres_handles import note, read_note, series, write
from tests.adapters.stores.postgres_proxy import Proxy
from tests.postgres import execute
from wakeful import StoreError, StoreUnavailable
from wakeful.adapters.stores.postgres import beginning
from wakeful.kernel.errors import CommitUnknown
from wakeful.kernel.ports import Changes, Listing
from wakeful.kernel.state.rows import RunRow


@pytest.fixture
def limit(monkeypatch):
    """Changes the limits of the writes that begin from now on."""
    return lambda **limits: monkeypatch.setattr(beginning, "WRITING", beginning.WRITING._replace(**limits))


def test_a_write_gives_up_on_a_holder_that_is_alive_and_a_read_waits_for_nothing(opened, limit):
    one, other = opened(), opened()
    with one.transaction(0, write=True) as tx:
        tx.apply(note("first"))
        limit(lock=0.1)
        with pytest.raises(StoreUnavailable, match="is locked"):
            write(other, note("second"))
        assert read_note(other) is None
    assert read_note(other) == "first"


def test_a_silent_node_loses_the_lock_and_cannot_commit_when_it_returns(opened, limit):
    other = opened()
    limit(silence=0.3)
    with pytest.raises(CommitUnknown), opened().transaction(0, write=True) as tx:
        tx.apply(note("stale"))
        limit(silence=4)
        write(other, note("newer"))
    assert read_note(other) == "newer"


@pytest.mark.parametrize("where", [b"stale", b"COMMIT\0"], ids=["in a value", "between statements"])
@pytest.mark.parametrize("route", ["postgres_url", "pooled_url"])
def test_a_node_that_is_cut_off_in_the_middle_of_a_batch_loses_the_lock(
    opened, threads, limit, request, caplog, route, where
):
    other = opened(url := request.getfixturevalue(route))
    with Proxy(url) as proxy:
        cut_off = opened(proxy.url)
        proxy.stall_at(where)
        stale = threads.submit(write, cut_off, note("x" * 100_000 + "stale"))
        assert proxy.stalled.wait(30)
        limit(silence=0.6, lock=0.2, waits=50)
        write(other, note("newer"))
        proxy.flowing.set()
        assert isinstance(stale.exception(), CommitUnknown)
    assert read_note(other) == "newer" and "fell silent" in caplog.text


def test_a_silent_node_of_another_store_is_left_alone(opened, threads, limit, postgres_url):
    holder, waiter = opened(), opened()
    with Proxy(postgres_url) as proxy:
        elsewhere = opened(proxy.url, schema="other")
        proxy.stall_at(b"slow")
        slow = threads.submit(write, elsewhere, note("slow"))
        assert proxy.stalled.wait(30)
        with holder.transaction(0, write=True), pytest.raises(StoreUnavailable, match="is locked"):
            limit(silence=0.1, lock=0.1)
            write(waiter, note("a"))
        proxy.flowing.set()
        slow.result()
        assert read_note(elsewhere) == "slow"


FREEZE_IN_MID_ANSWER = """
import os, signal, sys
from wakeful.adapters.stores import postgres
store = postgres.PostgresStore(sys.argv[1])
store.open()
with store.transaction(0, write=True) as tx:
    tx.query("SET LOCAL tcp_user_timeout = 0")  # as over a Unix socket
    tx._link.wire.send_query(b"SELECT repeat('x', 100000) FROM generate_series(1, 1000)")
    print(flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_a_node_that_freezes_in_the_middle_of_a_long_answer_loses_the_lock(opened, postgres_url, limit):
    store = opened()
    with subprocess.Popen(
        [sys.executable, "-c", FREEZE_IN_MID_ANSWER, postgres_url], stdout=subprocess.PIPE
    ) as node:
        try:
            assert node.stdout.readline()
            limit(silence=0.6, lock=0.2, waits=50)
            write(store, note("a"))
        finally:
            node.send_signal(signal.SIGKILL)
    assert read_note(store) == "a"


PRIVATE = "for my eyes only"


@pytest.mark.parametrize(
    ("limits", "cause"),
    [({"lock": 0.3}, "lock timeout"), ({"statement": 0.3}, "statement timeout")],
    ids=["lock", "statement"],
)
def test_a_statement_that_times_out_leaves_no_prompt_or_reply_in_the_servers_log(
    opened, cluster, postgres_url, limit, limits, cause
):
    store = opened(postgres_url + "?options=-c%20log_parameter_max_length_on_error%3D-1")
    start = len(cluster.log())
    limit(**limits)
    with psycopg.connect(postgres_url) as blocker:
        # Rows, and not their tables, so that each statement has been given its values when it has to wait.
        blocker.execute("INSERT INTO wakeful.runs VALUES (1, 1, 0, '')")
        blocker.execute(
            f"INSERT INTO wakeful.schedules VALUES ({', '.join(['%s'] * 15)})", series(1).schedules[0]
        )
        for work in (series(1, prompt=PRIVATE), Changes(runs=[RunRow(1, 1, 0, PRIVATE)])):
            with pytest.raises(StoreUnavailable, match=cause):
                write(store, work)
    logged = cluster.log()[start:]
    assert "INSERT INTO schedules" in logged and "INSERT INTO runs" in logged and PRIVATE not in logged


def test_other_failures_leave_none_either(opened, cluster, postgres_url):
    store, start = opened(), len(cluster.log())
    execute(
        postgres_url,
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
        "CREATE TRIGGER no_room BEFORE INSERT ON wakeful.runs EXECUTE FUNCTION no_room();"
        "ALTER TABLE wakeful.states RENAME TO gone",
    )
    for work in (
        Changes(runs=[RunRow(1, 1, 0, PRIVATE)]),
        series(1, prompt=PRIVATE),
        series(1, prompt=PRIVATE + "\0"),
    ):
        with pytest.raises(StoreError):
            write(store, work)
    write(store, Changes(schedules=series(1).schedules))
    execute(postgres_url, "ALTER TABLE wakeful.words RENAME TO gone_too")
    for work in (series(2, prompt=PRIVATE), lambda tx: tx.listing(Listing(search=PRIVATE), None, 1)):
        with pytest.raises(StoreError):
            write(store, work)
    logged = cluster.log()[start:]
    assert "disk_full" in logged and "FROM words" in logged
    assert "eyes" not in logged  # of `PRIVATE`, and by itself in the index of words
