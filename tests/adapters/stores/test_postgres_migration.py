"""A PostgreSQL store of format 1: who waits for whom. `tests/released` checks what its rows become."""

import threading

import psycopg
import pytest

from tests.adapters.stores.postgres_handles import note, read_note, until_blocked, write
from tests.adapters.stores.postgres_proxy import Proxy
from tests.postgres import execute
from tests.released.cases import pg_dump, restore
from wakeful import StoreUnavailable
from wakeful.adapters.stores.migrations import tables
from wakeful.adapters.stores.postgres import beginning, older
from wakeful.kernel.errors import TryAgain

LIVE_NODE = (
    f"""INSERT INTO wakeful.notes VALUES ('node:old', {beginning.CLOCK} + 600000000, '["box", 77, 0, 1]')"""
)

SHAPE = """
SELECT relname::text, relkind::text, reloptions::text, pg_get_indexdef(c.oid), ARRAY(
    SELECT concat_ws(' ', attname, atttypid, attcollation, attnotnull, atthasdef) FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum
) FROM pg_class c WHERE relnamespace = 'wakeful'::regnamespace ORDER BY 1
"""


@pytest.fixture
def old(postgres_url):
    """The released store, once its nodes have gone."""
    execute(restore(postgres_url), "UPDATE wakeful.notes SET at = 0 WHERE key LIKE 'node:%'")
    return postgres_url


def format_of(url):
    return execute(url, "SELECT format FROM wakeful.wakeful_store")[0][0]


def test_a_migrated_schema_equals_a_new_one(old, opened, cluster):
    assert opened().lead()
    opened(new := cluster.new_database())
    assert execute(old, SHAPE) == execute(new, SHAPE)


def test_reads_share_one_copy_until_something_is_committed(old, opened, threads, monkeypatch):
    copies, scratch = [], older.Scratch
    monkeypatch.setattr(older, "Scratch", lambda: copies.append(1) or scratch())
    before, store = pg_dump(old), opened()
    assert set(threads.map(lambda _: read_note(store), range(16))) == {None}
    assert len(copies) == 1 and pg_dump(old) == before
    execute(
        old,
        "INSERT INTO wakeful.notes VALUES ('key', 0, 'a');"
        "UPDATE wakeful.wakeful_store SET commits = commits + 1",
    )
    assert read_note(store) == "a" and len(copies) == 2
    write(opened(), note("b"))
    assert read_note(store) == "b" and len(copies) == 2


def test_nothing_is_migrated_while_an_older_node_has_a_lease(old, opened, caplog):
    execute(old, LIVE_NODE)
    before, store = pg_dump(old), opened()
    with pytest.raises(StoreUnavailable, match=r"process 77 on box.*Stop the older nodes"):
        write(store, note("a"))
    assert store.lead() is store.lead() is None
    assert caplog.text.count("stands by") == 1 and pg_dump(old) == before
    execute(old, "UPDATE wakeful.notes SET at = 0 WHERE key = 'node:old'")
    assert store.lead() and format_of(old) == 2


def test_an_older_node_that_is_just_joining_is_waited_for_and_noticed(old, opened, threads):
    store = opened()
    with psycopg.connect(old) as joining:
        joining.execute("SELECT max(format) FROM wakeful.wakeful_store")
        leading = threads.submit(store.lead)
        until_blocked(old)
        joining.execute(LIVE_NODE)
    assert leading.result() is None and format_of(old) == 1


def test_nodes_that_start_at_once_migrate_it_once_and_outwait_the_usual_limits(
    old, opened, threads, monkeypatch
):
    migrations, begun, may_end = [], threading.Event(), threading.Event()

    def slow_step(tx, types):
        migrations.append(1)
        begun.set()
        assert may_end.wait(30)
        tx.query("SELECT pg_sleep(0.3)")

    monkeypatch.setattr(tables, "STEPS", (*tables.STEPS, slow_step))
    for name in ("READING", "WRITING"):
        monkeypatch.setattr(beginning, name, beginning.Limits(silence=0.25, statement=0.25, lock=0.25))
    first, second, writer, reader = (opened() for _ in range(4))
    results = [threads.submit(first.lead), threads.submit(second.lead)]
    assert begun.wait(30)
    results += [
        threads.submit(write, writer, lambda tx: tx.scan("states", None, 1)),
        threads.submit(lambda: read_note(reader) is None),
        threads.submit(lambda: opened().lead()),
    ]
    until_blocked(old, 4)
    may_end.set()
    assert all(each.result() for each in results) and len(migrations) == 1


@pytest.mark.parametrize(("fault", "left"), [("lost", 1), ("unanswered", 2)])
def test_a_write_is_tried_again_if_the_commit_of_its_migration_is_not_confirmed(old, opened, fault, left):
    with Proxy(old) as proxy:
        store = opened(proxy.url)
        proxy.spoil_commit(fault)
        with pytest.raises(TryAgain):
            write(store, note("a"))
        assert format_of(old) == left
        write(store, note("a"))
        assert read_note(store) == "a"
