"""What cannot be read, or makes a rule raise, holds up nothing else and comes back by itself."""

import sqlite3
from contextlib import closing

import pytest

from tests.actors.support import Recorder, alerts, at, outcomes, taking
from tests.postgres import execute
from wakeful import Budget, Conflict, Every, Once, Schedule, open_scheduler
from wakeful.kernel.rules import admission, settlement
from wakeful.testing import crash


@pytest.fixture(params=["schedules.db", "postgres"])
def store(request, tmp_path):
    """The stores that SQL can reach."""
    return (
        request.getfixturevalue("postgres_url") if request.param == "postgres" else tmp_path / request.param
    )


@pytest.fixture
def sql(store):
    """Runs a statement behind the store's back, and returns its first value."""

    def run(statement):
        if isinstance(store, str):
            execute(store, "UPDATE wakeful.wakeful_store SET commits = commits + 1")
            rows = execute(f"{store}?options=-csearch_path%3Dwakeful", statement)
        else:
            with closing(sqlite3.connect(store)) as database, database:
                rows = database.execute(statement).fetchall()
        return rows[0][0] if rows else None

    return run


def spending(clock):
    return Recorder(clock, lambda wake: wake.spend(usd=1))


FIRST = int(at(seconds=60).timestamp() * 10**6)
DAMAGE = [
    ("states", "state", "'{oops'"),
    ("states", "state", f"replace(state, '{FIRST},{FIRST}', 'null,{FIRST}')"),
    ("states", "state", f"""replace(state, '{FIRST},{FIRST}', '"soon","soon"')"""),
    ("states", "state", f"""replace(state, '{FIRST},0,', '{FIRST},"many",')"""),
    ("states", "ledger", "'[1]'"),
    ("states", "ledger", """'["a","a","a","a","a","a","a","a",0,0]'"""),
    ("schedules", "rules", """'{"cron": "61 * * * *"}'"""),
    ("schedules", "rules", """'{"period": 60000000, "timeout": "long"}'"""),
    ("schedules", "metadata", "'not json'"),
]


@pytest.mark.parametrize(("table", "column", "value"), DAMAGE)
async def test_a_damaged_series_is_set_aside_while_the_rest_run_and_is_back_once_it_can_be_read(
    store, sql, clock, table, column, value
):
    agent = Recorder(clock)
    async with open_scheduler(store, clock=clock) as manager:
        await manager.add_many(Schedule(Every(60), "x", name=name) for name in "abc")
    whole = sql(f"SELECT {column} FROM {table} WHERE n = 2")
    sql(f"UPDATE {table} SET {column} = {value} WHERE n = 2")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await clock.advance(150)
        assert sorted(wake.name for wake in agent.wakes) == list("aacc")
        assert [bool(series.broken) for series in await scheduler.list()] == [False, True, False]
        assert (await alerts(scheduler), (await scheduler.status()).series["broken"]) == (["broken"], 1)
        with pytest.raises(Conflict, match="broken"):
            await scheduler.resume("b")
        sql(f"UPDATE {table} SET {column} = '{whole}' WHERE n = 2")
        await clock.advance(60)
        assert (await outcomes(scheduler, "b"), (await scheduler.status()).series["active"]) == (["ok"], 3)
        assert await alerts(scheduler) == ["recovered"]


@pytest.mark.parametrize("damage", ["state = '{'", "ledger = '{'", "state = '{', ledger = '{'"])
async def test_a_broken_series_that_is_declared_again_keeps_its_lineage_and_spend(store, sql, clock, damage):
    schedule = Schedule(Every(60), "x", name="s", owner="ann", total_budget=Budget(usd=3))
    async with open_scheduler(store, spending(clock), clock=clock) as scheduler:
        await scheduler.add(schedule, by_agent=True)
        await clock.advance(120)
        sql(f"UPDATE states SET {damage}")
        await clock.advance(60)
        assert (await scheduler.get("s", owner="ann")).broken
        mended = await scheduler.add(schedule, by_agent=True)
        assert (mended.lineage, mended.usd_total, mended.broken) == ((), 2, None)
        await clock.advance("5m")
        assert await outcomes(scheduler) == ["ok"] * 3 + ["skipped"]


async def test_an_agent_cannot_take_over_the_hosts_broken_series(store, sql, clock):
    schedule = Schedule(Every(60), "x", name="s", owner="ann")
    async with open_scheduler(store, clock=clock) as manager:
        await manager.pause(await manager.add(schedule))
        sql("UPDATE states SET state = '{'")
        with pytest.raises(Conflict, match="The host has"):
            await manager.add(schedule, by_agent=True)
        assert (await manager.add(schedule)).status == "paused"


async def test_an_unknown_key_in_an_account_harms_nothing_and_is_kept(store, sql, clock):
    async with open_scheduler(store, spending(clock), clock=clock) as scheduler:
        await scheduler.add(Schedule(Every(60), "x"))
        await clock.advance(60)
        sql("""UPDATE accounts SET body = '{"weekly":1,' || substr(body, 2) WHERE scope = 'store'""")
        await clock.advance(60)
        assert (await outcomes(scheduler), await alerts(scheduler)) == (["ok"] * 2, [])
    assert '"weekly":1' in sql("SELECT body FROM accounts WHERE scope = 'store'")


@pytest.mark.parametrize("mend", ["restore", "set"])
@pytest.mark.parametrize(("scope", "others_run"), [("owner:ann", True), ("store", False)])
async def test_a_damaged_account_holds_up_only_the_series_that_draw_on_it(
    store, sql, clock, scope, others_run, mend
):
    agent = spending(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add_many(
            Schedule(Every("1h"), "x", name=owner, owner=owner) for owner in ("ann", "bo")
        )
        await clock.advance("1h")
        whole = sql(f"SELECT body FROM accounts WHERE scope = '{scope}'")
        sql(f"UPDATE accounts SET body = '{{' WHERE scope = '{scope}'")
        await clock.advance("90m")
        assert (len(agent.of("ann")), len(agent.of("bo")), await alerts(scheduler)) == (
            1,
            1 + others_run,
            ["broken"],
        )
        held = await scheduler.get("ann")
        assert "account cannot be read" in held.waiting and not held.broken
        assert bool(scheduler.problem) == bool((await scheduler.status()).problem) == (scope == "store")
        if mend == "restore":
            sql(f"UPDATE accounts SET body = '{whole}' WHERE scope = '{scope}'")
        else:
            await scheduler.budgets.set(scope, daily=Budget(usd=9))
        await clock.advance("15m" if mend == "restore" else 1)  # half as long as the trouble has lasted
        assert (len(agent.of("ann")), len(agent.of("bo")), scheduler.problem) == (2, 2, None)


@pytest.mark.parametrize(
    ("key", "shown"), [('"lunar":true', "option lunar"), ('"tz":"Mars/Base"', "zone Mars/Base")]
)
async def test_what_this_node_does_not_know_is_shown_as_that_and_left_whole(store, sql, clock, key, shown):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every(60), "x", name="s"))
        sql(f"""UPDATE schedules SET rules = '{{"period":60000000,{key}}}'""")
        await clock.advance("15m")
        series = await scheduler.get("s")
        assert (series.status, series.broken, agent.wakes) == ("active", None, [])
        assert series.waiting == f"it cannot run on this node, which does not know its {shown}"
        assert (await alerts(scheduler), (await scheduler.status()).waiting) == (["waiting"], {"node": 1})
        with pytest.raises(Conflict, match="Use a node that does"):
            await scheduler.update("s", prompt="y")
        sql("""UPDATE schedules SET rules = '{"period":60000000}'""")  # as a node that knows it reads it
        await clock.advance("7m")
        assert agent.wakes


@pytest.mark.parametrize("note", ["tally", "uptime", "clock"])
async def test_a_damaged_note_is_worked_out_again(store, sql, clock, note):
    for span in ("1m", "3h"):
        async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
            await scheduler.add(Schedule(Once(clock.now()), "x"))
            await clock.advance(span)
            counts = (await scheduler.status()).series
        sql(f"UPDATE notes SET value = '{{' WHERE key = '{note}'")
    assert (counts["completed"], counts["active"]) == (2, 0)


async def test_a_reservation_that_was_lost_with_a_damaged_series_holds_nobody_up(store, sql, clock):
    agent = taking(clock, 30)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add_many(
            Schedule(Every("1d", at(seconds=s)), "x", run_budget=Budget(usd=15)) for s in (1, 60)
        )
        await clock.advance(2)
        await crash(scheduler)
    sql("UPDATE states SET state = '{oops' WHERE n = 1")
    async with open_scheduler(store, agent, clock=clock):
        await clock.advance(120)
    assert agent.seconds() == [1, 60]


def raising_for(monkeypatch, module, name, until):
    rule = getattr(module, name)

    def faulty(series, *arguments):
        if series.name == "b" and not until():
            raise ZeroDivisionError
        return rule(series, *arguments)

    monkeypatch.setattr(module, name, faulty)


async def test_a_rule_that_raises_holds_that_series_briefly_with_one_alert(store, clock, monkeypatch, caplog):
    agent = Recorder(clock)
    raising_for(monkeypatch, admission, "admit", lambda: clock.now() > at(minutes=64, seconds=30))
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add_many(Schedule(Every("1h"), "x", name=name) for name in "abc")
        await clock.advance("63m")
        held = await scheduler.get("b")
        assert (held.status, held.broken, "ZeroDivisionError" in held.waiting) == ("active", None, True)
        await clock.advance("5m")
        assert await alerts(scheduler) == ["error"]
    assert agent.seconds() == [3600, 3600, 3900] and "ZeroDivisionError" in caplog.text


async def test_an_outcome_that_cannot_be_settled_is_on_record_and_frees_what_it_held(
    store, clock, monkeypatch
):
    agent = taking(clock, 10)
    raising_for(monkeypatch, settlement, "settle", lambda: clock.now() > at(minutes=90))
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add_many(
            Schedule(Every("1h"), "x", name=n, session="s", run_budget=Budget(usd=1)) for n in "ba"
        )
        await clock.advance("121m")
        assert (await outcomes(scheduler, "b"), await outcomes(scheduler, "a")) == (
            ["failed", "ok"],
            ["ok", "ok"],
        )
        assert ((await scheduler.budgets.get()).reserved.usd, await alerts(scheduler)) == (0, ["error"])
