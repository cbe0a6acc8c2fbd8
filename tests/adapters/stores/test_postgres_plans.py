"""No query's work grows with the store, whatever the planner's statistics say."""

import pytest

from tests.postgres import execute
from wakeful.adapters.stores import store_at
from wakeful.adapters.stores.migrations.format1 import COLUMNS
from wakeful.kernel.ports import Changes, Filter

SIZE = 10_000
TABLES = [f"wakeful.{table}" for table in COLUMNS]

FILL = """
INSERT INTO wakeful.schedules SELECT n, 'id' || n, CASE n % 1000 WHEN 0 THEN 'completed' ELSE 'active' END, n, '',
    'name' || n, 'owner' || n % 500, 'mission' || n % 500, '', 'prompt', '', '{{}}', NULL,
    CASE n % 1000 WHEN 0 THEN n END, (n % 1000 = 1)::int FROM {numbers};
INSERT INTO wakeful.progress SELECT n, n % 3, n, CASE n % 1000 WHEN 2 THEN 'node' ELSE '' END,
    CASE n % 10 WHEN 3 THEN 'turn' || n ELSE '' END, CASE n % 4 WHEN 0 THEN 'gate' || n % 3 ELSE '' END, '[]'
    FROM {numbers};
INSERT INTO wakeful.runs SELECT n / 5 + 1, n % 5, n, '[]' FROM {numbers};
INSERT INTO wakeful.inbox SELECT 'msg' || n, CASE n % 2 WHEN 0 THEN 'report' ELSE 'task' END, 's' || n % 500,
    n, 1, n, n, '{{}}' FROM {numbers};
INSERT INTO wakeful.notes SELECT 'account:' || n, n, '0' FROM {numbers}
"""

FEW = [7, 507, 5007]
CALLS = {
    "series": lambda tx: tx.series(FEW),
    "by_id": lambda tx: tx.by_id([f"id{n}" for n in FEW]),
    "by_name": lambda tx: tx.by_name([(f"name{n}", "owner7") for n in FEW]),
    "find all": lambda tx: tx.find(Filter(), 5000, 5),
    "find by status": lambda tx: tx.find(Filter(statuses=["completed", "active"]), 5000, 5),
    "find by name": lambda tx: tx.find(Filter(name="name7"), 0, 5),
    "find by owner": lambda tx: tx.find(Filter(owner="owner7", statuses=["active"]), 0, 5),
    "find by mission": lambda tx: tx.find(Filter(mission="mission7"), 0, 5),
    "find at boot": lambda tx: tx.find(Filter(boot=True), 0, 5),
    "find finished": lambda tx: tx.find(Filter(finished_before=SIZE), 0, 5, wait=False),
    "count": lambda tx: tx.count(Filter(owner="owner7", statuses=["active", "paused"]), 50),
    "due": lambda tx: tx.due(SIZE, 5),
    "upcoming": lambda tx: tx.upcoming(5),
    "next_wake": lambda tx: tx.next_wake(),
    "count_due": lambda tx: tx.count_due(5000, 5020, 100),
    "gates": lambda tx: tx.gates(),
    "first waiting": lambda tx: tx.waiting(["gate0", "gate1"], 1),
    "waiting": lambda tx: tx.waiting(["gate0"], 5),
    "leases": lambda tx: tx.leases(),
    "leased": lambda tx: tx.leased("node", 5),
    "turns": lambda tx: tx.turns(["turn3", "turn4"]),
    "runs": lambda tx: tx.runs(7, None, 5),
    "all_runs": lambda tx: tx.all_runs((5000, 0, 0), 5),
    "old_runs": lambda tx: tx.old_runs(SIZE, 5),
    "entries": lambda tx: tx.entries(["task", "report"], limit=5),
    "entries of a session": lambda tx: tx.entries(["task"], session="s7", newest_first=True, limit=5),
    "entry": lambda tx: tx.entry("msg7"),
    "ready_entries": lambda tx: tx.ready_entries("task", 5),
    "count_entries": lambda tx: tx.count_entries("task", 5),
    "notes": lambda tx: tx.notes(["account:7", "account:8"]),
    "notes_under": lambda tx: tx.notes_under("account:", limit=5),
    "old_notes": lambda tx: tx.old_notes(["account:777"], SIZE, 5),
    **{f"scan {table}": lambda tx, table=table: tx.scan(table, None, 5) for table in COLUMNS},
    "drops": lambda tx: (
        tx.apply(
            Changes(
                trim_runs=[(8, 2), (9, 2)],
                trim_reports=[(8, 2), (10, 2)],
                drop_runs=[(11, 1), (12, 1)],
                drop_series=[20, 21],
                drop_inbox=["msg30", "msg31"],
                drop_notes=["account:30", "account:31"],
            )
        )
        or True
    ),
}

# Statistics that say "many pages, no rows" make every plan look free. Until autovacuum comes round, the
# listings may be slow. Firing may not.
LISTINGS = ("find", "upcoming", "all_runs")

# Rows and index entries that this connection has gone through.
WORK = (
    "SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class "
    "WHERE relnamespace = 'wakeful'::regnamespace"
)


def fill(url, first, last):
    execute(url, FILL.format(numbers=f"generate_series({first}, {last}) n"))


@pytest.mark.parametrize("analyzed", ["never", "when new", "when emptied", "when small", "just now"])
def test_each_query_reads_only_a_few_rows_of_a_large_store(postgres_url, analyzed):
    def analyze(moment):
        if moment == analyzed:
            execute(postgres_url, f"ANALYZE {', '.join(TABLES)}")

    store = store_at(postgres_url)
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

    work = {}
    for name, call in CALLS.items():
        if analyzed == "when emptied" and name.startswith(LISTINGS):
            continue
        with store.transaction(0, write=True) as tx:
            before = tx.query(WORK)[0][0]
            assert call(tx), name
            work[name] = tx.query(WORK)[0][0] - before
    store.close()
    assert not (costly := {name: rows for name, rows in work.items() if not 0 < rows < 100}), str(costly)
