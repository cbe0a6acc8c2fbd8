"""The database's work for each fire, counted. With `pytest -s` it prints the figures in docs/postgres.md."""

from datetime import timedelta

import anyio
import pytest

from tests.postgres import Cluster, execute, find_programs, require
from wakeful import Budget, Every, Schedule, open_scheduler
from wakeful.actors.membership import Membership
from wakeful.adapters.stores.postgres import PostgresStore
from wakeful.adapters.stores.postgres.link import Link

SERIES, SINGLES = 2000, 20

TOTALS = """
SELECT sum(calls) FILTER (WHERE query !~ '^(SET|LOCK|BEGIN|COMMIT|ROLLBACK)'),
    sum(calls) FILTER (WHERE query = 'COMMIT'), sum(rows) FILTER (WHERE query ~ '^(INSERT|UPDATE|DELETE)'),
    sum(wal_bytes)
FROM pg_stat_statements WHERE query !~ 'pg_stat_statements'
"""
SIZE = "SELECT sum(pg_total_relation_size(name::regclass))::bigint FROM unnest(%s::text[]) name"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def url():
    require(find_programs(), "PostgreSQL (initdb and pg_ctl)")
    with Cluster(fsync="off", autovacuum="off", shared_preload_libraries="pg_stat_statements") as cluster:
        execute(cluster.url(), "CREATE EXTENSION pg_stat_statements")
        yield cluster.url()


async def test_fires_that_are_due_together_share_their_statements_and_commits(url, clock, monkeypatch):
    trips, fires, steps, answer = [], [], [], Link.wait
    monkeypatch.setattr(Link, "wait", lambda *arguments: trips.append(1) or answer(*arguments))
    # What a node does by the clock, however many series fire, is left out.
    monkeypatch.setattr(Membership, "keep_lease", lambda self: anyio.sleep_forever())
    monkeypatch.setattr(PostgresStore, "changed", lambda self: False)

    async def agent(wake):
        fires.append(wake.key)
        for usd in steps:
            await wake.spend(usd=usd)

    async def measure(case, span, count):
        execute(url, "SELECT pg_stat_statements_reset()")
        trips.clear(), fires.clear()
        await clock.advance(span)
        assert len(fires) == count
        totals = (len(trips), *execute(url, TOTALS)[0])
        names = ("round trips", "queries", "commits", "rows written", "WAL bytes")
        each = {name: round(float(total) / count, 2) for name, total in zip(names, totals, strict=True)}
        print(f"\n{case}: {each}", end="")
        return each

    def size(*tables):
        return execute(url, SIZE, [[f"wakeful.{table}" for table in tables]])[0][0] // SERIES

    def hourly(after):
        return Schedule(Every("1h", start=clock.now() + timedelta(seconds=after)), "x" * 200)

    async with open_scheduler(url, agent, clock=clock, history_runs=1, daily_budget=Budget()) as scheduler:
        await scheduler.add_many([hourly(1)] * SERIES)
        await scheduler.add_many(hourly(10 + i) for i in range(SINGLES))
        await clock.advance("1h")  # from now on, each new run pushes an old one out of history
        print(f"\nbytes a series: {size('schedules', 'states')}, a run: {size('runs')}", end="")
        together = await measure("100 at a time", 1, SERIES)
        alone = await measure("alone", 8 + SINGLES, SINGLES)
        await clock.advance(3600 - 9 - SINGLES)
        steps.append(0.001)
        await measure("100 at a time, with one spend", 1, SERIES)
        spending = await measure("alone, with one spend", 7 + SINGLES, SINGLES - 1)
        steps.clear()
        execute(url, "CHECKPOINT")
        await measure("alone, first after a checkpoint", 1, 1)

    assert together["round trips"] < 0.05 and together["commits"] < 0.03 and together["rows written"] < 4.1
    assert spending["round trips"] < 6.5
    assert alone["round trips"] < 4.5 and alone["commits"] < 2.1
