"""No query's work grows with the store, whatever the planner's statistics say."""

from collections import Counter
from contextlib import closing, suppress

import pytest

from tests.postgres import execute
from wakeful.adapters.stores import store_at
from wakeful.adapters.stores.contract.samples import Abandoned
from wakeful.adapters.stores.postgres.statistics import CHECK_EVERY
from wakeful.adapters.stores.sqlite_tables import SqliteTransaction, connect, create_tables
from wakeful.kernel.ports import Changes, Filter, Listing, RunFilter, Transaction
from wakeful.kernel.state import rows
from wakeful.kernel.state.positions import NEVER, RunOrder, SeriesOrder, SeriesPosition
from wakeful.kernel.state.rows import LineRow, RunPosition, ScheduleRow, StateRow

SIZE = 10_000
TABLES = [f"wakeful.{table}" for table in (*rows.TABLES, "lines", "words")]

# Half of the series have no owner, and share five long lines. The rest have a line each, and most of those are ready.
FILL = """
INSERT INTO wakeful.schedules SELECT n, 'id' || n, CASE n % 1000 WHEN 0 THEN 'completed' ELSE 'active' END, n, '',
    'name' || n, 'owner' || (n % 500), 'mission' || (n % 500), '', 'prompt', '', '{{}}', NULL,
    CASE n % 1000 WHEN 0 THEN n END, (n % 1000 = 1)::int FROM {numbers};
INSERT INTO wakeful.states SELECT n, CASE n % 4 WHEN 1 THEN 'queue' || (n % 3) ELSE '' END,
    CASE n % 2 WHEN 0 THEN '' ELSE 'owner' || n END, n % 5, n, CASE n % 3 WHEN 0 THEN n END,
    CASE n % 1000 WHEN 2 THEN 'node' ELSE '' END, CASE n % 10 WHEN 2 THEN 'turn' || n ELSE '' END, '', '[]',
    (n % 500 = 3)::int FROM {numbers};
INSERT INTO wakeful.words SELECT (n - 1) % 10, CASE WHEN n <= 10 THEN 'prompt' ELSE 'word' || n END, 'f' FROM {numbers};
INSERT INTO wakeful.words SELECT -1, '', '999999' WHERE true ON CONFLICT DO NOTHING;
INSERT INTO wakeful.lines SELECT waits_for, owner, priority, min(wake_at), min(n) % 77, (min(n) < 8000)::int
    FROM wakeful.states GROUP BY 1, 2, 3 ON CONFLICT DO NOTHING;
INSERT INTO wakeful.waits SELECT 'queue' || n, CASE n % 2 WHEN 0 THEN n END, '[]' FROM {numbers};
INSERT INTO wakeful.accounts SELECT 'owner:owner' || n, '', n, n, '{{}}' FROM {numbers};
INSERT INTO wakeful.runs SELECT n / 5 + 1, n % 5, n, '[]', CASE n % 200 WHEN 0 THEN 'failed' ELSE 'ok' END,
    CASE n % 3 WHEN 0 THEN n % 997 ELSE 0 END, CASE n % 200 WHEN 1 THEN '@coder' ELSE '' END FROM {numbers};
INSERT INTO wakeful.logs SELECT n, 1, 1, n, '' FROM {numbers};
INSERT INTO wakeful.transcripts SELECT n, CASE n % 2 WHEN 0 THEN 'chat' ELSE 'spawned' || n END, n % 2 * n, n % 2, n,
    '[]' FROM {numbers};
INSERT INTO wakeful.signals SELECT n, 'signal' || (n % 2), CASE n % 3 WHEN 0 THEN '' ELSE 'owner' || (n % 500) END,
    'id' || n, n, '' FROM {numbers};
INSERT INTO wakeful.inbox SELECT 'msg' || n, CASE n % 2 WHEN 0 THEN 'report' ELSE 'task' END, 's' || (n % 500),
    n, 1, n, n, '{{}}', 'owner' || (n % 500) FROM {numbers};
INSERT INTO wakeful.events SELECT n, n, 'owner' || (n % 500), '[]' FROM {numbers};
INSERT INTO wakeful.notes SELECT 'turn:' || n, n, '0' FROM {numbers}
"""


def applying(**changes):
    return lambda tx: tx.apply(Changes(**changes)) or True


def listing(after=None, **asked):
    return lambda tx: tx.listing(Listing(**asked), after, 2)


def all_runs(order=RunOrder.NEWEST, **where):
    return lambda tx: tx.all_runs(RunFilter(**where), RunPosition(9000, 0, 0, 500), 5, order=order)


NOW = 8010
LINES = [LineRow("", "", 2, 0, 0), LineRow("", "owner7", 2, 0, 0), LineRow("queue0", "owner9", 4, 0, 0)]
# These read and sort all of the twenty or so series or runs that one condition leaves.
SORTING = (
    "listing an owner's by name",
    "listing the failing by next",
    "all_runs of an owner",
    "all_runs of a span by cost",
)
FEW = [7, 507, 5007]
CALLS = {
    "series": lambda tx: tx.series(FEW),
    "by_id": lambda tx: tx.by_id([f"id{n}" for n in FEW]),
    "by_name": lambda tx: tx.by_name([(f"name{n}", "owner7") for n in FEW]),
    "find all": lambda tx: tx.find(Filter(), 5000, 5),
    "find by status": lambda tx: tx.find(Filter(statuses=["completed", "active"]), 5000, 5),
    "find by name": lambda tx: tx.find(Filter(name="name7"), 0, 5),
    "find by name and owner": lambda tx: tx.find(Filter(name="name7", owner="owner7"), 0, 5),
    "find the host's": lambda tx: tx.find(Filter(name="name7", by_host=True, statuses=["active"]), 0, 5),
    "find by id": lambda tx: tx.find(Filter(id="id5007"), 0, 5),
    "find newest": lambda tx: tx.find(Filter(statuses=["completed"]), 0, 5, newest_first=True),
    "find by owner": lambda tx: tx.find(Filter(owner="owner7", statuses=["active"]), 0, 5),
    "find by mission": lambda tx: tx.find(Filter(mission="mission7"), 0, 5),
    "find at boot": lambda tx: tx.find(Filter(boot=True), 0, 5),
    "find finished": lambda tx: tx.find(Filter(finished_before=SIZE), 0, 5),
    "listing oldest": listing(),
    "listing newest": listing(SeriesPosition(-5000, 5000), order=SeriesOrder.NEWEST),
    "listing by name": listing(SeriesPosition("name5", 5), order=SeriesOrder.NAME),
    "listing by next": listing(SeriesPosition(5000, 5000), order=SeriesOrder.NEXT),
    "listing those with no next": listing(
        SeriesPosition(NEVER, 0), where=Filter(statuses=["completed"]), order=SeriesOrder.NEXT
    ),
    "listing an owner's by name": listing(where=Filter(owner="owner7"), order=SeriesOrder.NAME),
    "listing the failing": listing(failing=True, order=SeriesOrder.NEWEST),
    "listing the failing by next": listing(failing=True, order=SeriesOrder.NEXT),
    "listing a search": listing(search="prom"),
    "count_failing": lambda tx: tx.count_failing(5),
    "count": lambda tx: tx.count(Filter(owner="owner7", statuses=["active", "paused"]), 50),
    "allocate": lambda tx: tx.allocate(5),
    "outlook": lambda tx: tx.outlook(),
    "first_wake": lambda tx: tx.first_wake("queue1"),
    "lines": lambda tx: tx.lines(["", "queue1"], NOW, 2),
    "last_outlook": lambda tx: tx.last_outlook(None)(),
    "expect": lambda tx: tx.expect(lambda tx: tx.series([7])) or tx.series([7]),
    "lines of a lane": lambda tx: tx.lines([""], NOW, 2),
    "heads": lambda tx: tx.heads(LINES, SIZE, 5),
    "expired": lambda tx: tx.expired(SIZE, 5),
    "upcoming": lambda tx: tx.upcoming("", 5),
    "count_due": lambda tx: tx.count_due("", 5000, 5020, 100),
    "waiting": lambda tx: tx.waiting(5),
    "count_waiting": lambda tx: tx.count_waiting("queue1", 5),
    "waits": lambda tx: tx.waits(["queue1", "queue5007"]),
    "waits_under": lambda tx: tx.waits_under("queue5", "", 5),
    "due_waits": lambda tx: tx.due_waits(SIZE, 5),
    "accounts": lambda tx: tx.accounts(["owner:owner7", "store"]),
    "accounts_under": lambda tx: tx.accounts_under("owner:", "owner:owner5", 5),
    "leases": lambda tx: tx.leases(),
    "leased": lambda tx: tx.leased("node", 5),
    "turns": lambda tx: tx.turns(["turn12", "turn4"]),
    "turns that are running": lambda tx: tx.turns(["turn2", "turn12"], running=True),
    "runs": lambda tx: tx.runs(7, None, 5),
    "logs": lambda tx: tx.logs(7, 1, 0),
    "apply drops of logs": applying(trim_logs=[(8, 2), (9, 2)], drop_logs=[(11, 1, 0), (12, 1, 0)]),
    "transcript": lambda tx: tx.transcript("chat", None, 5),
    "transcript from the middle": lambda tx: tx.transcript("chat", 5000, 5),
    "transcript of a spawned session": lambda tx: tx.transcript("spawned7", None, 5),
    "last_turn": lambda tx: tx.last_turn(),
    "apply drops of transcripts": applying(
        trim_logs=[(13, 2), (15, 2)], drop_runs=[(17, 1), (19, 1)], drop_transcripts=["spawned23", "nobody"]
    ),
    "all_runs": all_runs(),
    "all_runs of a span": all_runs(start=3000, end=4000),
    "all_runs of an owner": all_runs(owner="owner7"),
    "all_runs of a series": all_runs(RunOrder.COST, n=7),
    "all_runs that failed": all_runs(outcomes=["failed", "crashed"]),
    "all_runs of a lane": all_runs(lane="@coder"),
    "all_runs by cost": all_runs(RunOrder.COST),
    "all_runs of a span by cost": all_runs(RunOrder.COST, start=3000, end=3020),
    "old_runs": lambda tx: tx.old_runs(SIZE, 5),
    "entries": lambda tx: tx.entries(["task", "report"], limit=5),
    "entries of a session": lambda tx: tx.entries(["task"], session="s7", newest_first=True, limit=5),
    "entries of an owner": lambda tx: tx.entries(["task"], owner="owner7", newest_first=True, limit=5),
    "events": lambda tx: tx.events(5000, 5),
    "events of an owner": lambda tx: tx.events(5000, 5, owner="owner7"),
    "last_event": lambda tx: tx.last_event(SIZE - 5, SIZE),
    "apply drops of events": applying(trim_events=[3], drop_events=[30, 31]),
    "signals": lambda tx: tx.signals(FEW),
    "signal_positions": lambda tx: tx.signal_positions("signal1", "owner7", 100, SIZE, 5),
    "signal_positions with no owner": lambda tx: tx.signal_positions("signal1", "", 100, 5000, 5),
    "has_signal": lambda tx: tx.has_signal("signal1", "", "id5001"),
    "old_signals": lambda tx: tx.old_signals(10, 50),
    "old_signals of an owner": lambda tx: tx.old_signals(SIZE, 5, owner="owner7"),
    "entry": lambda tx: tx.entry("msg7"),
    "ready_entries": lambda tx: tx.ready_entries("task", 5),
    "count_entries": lambda tx: tx.count_entries("task", 5),
    "notes": lambda tx: tx.notes(["turn:7", "turn:8"]),
    "notes_under": lambda tx: tx.notes_under("turn:", limit=5),
    "old_notes": lambda tx: tx.old_notes(["turn:777"], SIZE, 5),
    **{f"scan {table}": lambda tx, table=table: tx.scan(table, None, 5) for table in rows.TABLES},
    "scan from the middle": lambda tx: tx.scan("runs", (1000, 2), 5),
    "apply states": applying(
        states=[StateRow(42, "", "", 2, 9, None, "", "", "", "[]")],
        progress=[(44, "", "", "", "[]")],
        moves=[(46, "", "", "", "[]", 9)],
        lines=[("", "", 2), ("", "owner7", 2), ("", "nobody", 2)],
    ),
    "apply a new prompt": applying(
        schedules=[
            ScheduleRow(42, "id42", "active", 0, "", "", "", "", "", "new words", "", "{}", None, None, 0)
        ]
    ),
    "apply trims": applying(
        trim_runs=[(8, 2), (9, 2)], trim_reports=[(8, 2), (10, 2)], drop_runs=[(11, 1), (12, 1)]
    ),
    "apply drops": applying(
        drop_series=[20, 21],
        drop_waits=["queue30", "queue31"],
        drop_accounts=["owner:owner30", "owner:owner31"],
        drop_inbox=["msg30", "msg31"],
        drop_signals=[30, 31],
        drop_notes=["turn:30", "turn:31"],
    ),
}

# The rows and index entries that this connection has gone through, and the pages of each index. A scan of a whole
# index for one of its later columns shows only in the pages.
WORK = (
    "SELECT relname, pg_stat_get_xact_tuples_returned(oid), "
    "CASE relkind WHEN 'i' THEN pg_stat_get_xact_blocks_fetched(oid) ELSE 0 END "
    "FROM pg_class WHERE relnamespace = 'wakeful'::regnamespace ORDER BY oid"
)


EXPECTED = {
    "series",
    "by_name",
    "accounts",
    "notes",
    "notes_under",
    "outlook",
    "last_turn",
    "lines of a lane",
}


def work_of(store, call, *, expected=False, keep=True):
    """The rows in all, and the most pages of one index."""
    with suppress(Abandoned), store.transaction(NOW, write=True) as tx:
        before = tx.query(WORK)
        if expected:
            tx.expect(call)
        assert call(tx)
        pairs = list(zip(before, tx.query(WORK), strict=True))
        if not keep:
            raise Abandoned
    return sum(new[1] - old[1] for old, new in pairs), max(new[2] - old[2] for old, new in pairs)


def fill(url, first, last):
    execute(url, FILL.format(numbers=f"generate_series({first}, {last}) n"))


def test_every_method_of_the_port_is_measured():
    methods = {name for name in vars(Transaction) if not name.startswith("_")}
    assert methods <= {name.split()[0] for name in CALLS}


def test_each_query_takes_only_a_few_steps_in_a_large_sqlite_store():
    numbers = (
        f"(WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t LIMIT {SIZE}) SELECT n FROM t)"
    )
    with closing(connect(":memory:")) as connection:
        create_tables(connection)
        connection.executescript(FILL.format(numbers=numbers).replace("wakeful.", "").replace("::int", ""))
        steps = Counter()
        for name, call in CALLS.items():
            connection.set_progress_handler(lambda name=name: steps.update({name: 100}), 100)
            assert call(SqliteTransaction(connection, 0, undisturbed=False)), name
    assert steps and {name: count for name, count in steps.items() if count > SIZE // 2} == {}


@pytest.mark.parametrize("analyzed", ["never", "when new", "when emptied", "when small", "just now"])
def test_each_query_reads_only_a_few_rows_of_a_large_store(postgres_url, analyzed):
    def analyze(moment):
        if moment == analyzed:
            execute(postgres_url, f"ANALYZE {', '.join(TABLES)}")

    store = store_at(postgres_url, real_time=False)
    store.open()
    execute(postgres_url, ";".join(f"ALTER TABLE {t} SET (autovacuum_enabled = off)" for t in TABLES))
    analyze("when new")
    fill(postgres_url, 1, 6)
    execute(postgres_url, ";".join(f"DELETE FROM {table}" for table in TABLES))
    analyze("when emptied")
    fill(postgres_url, 1, 6)
    analyze("when small")
    fill(postgres_url, 7, SIZE)
    analyze("just now")
    with store.transaction(
        0, write=True
    ) as tx:  # it looks at the statistics of a table that it has written this much
        tx.apply(Changes(**{table: tx.scan(table, None, CHECK_EVERY) for table in rows.TABLES}))

    # From its seventh use, a prepared statement may get a plan that is made for no values in particular.
    work = {
        (name, use): work_of(store, call, expected=name in EXPECTED, keep=use == 7)
        for name, call in CALLS.items()
        for use in (range(8) if name in EXPECTED or name.startswith("apply") else [7])
    }
    store.close()
    costly = {}
    for (name, _), (read, pages) in work.items():
        scale = 3 if name in SORTING or name == "lines of a lane" else 1  # which is three queries
        if not (0 < read < 100 * scale and pages < 60 * scale):
            costly[name] = read, pages
    assert not costly, str(costly)
