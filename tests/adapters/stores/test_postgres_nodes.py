"""Several schedulers on one PostgreSQL, in one process. Real time, since leases run on the database's clock."""

import json
import sysconfig
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from inspect import isawaitable
from pathlib import Path

import anyio
import pytest

from tests.adapters.stores import postgres_handles as handles
from tests.adapters.stores.postgres_proxy import Proxy
from tests.postgres import execute
from wakeful import Budget, Clock, Every, Once, Schedule, open_scheduler
from wakeful.actors import membership, timer
from wakeful.adapters.stores.postgres import PostgresStore
from wakeful.kernel.ports import Changes
from wakeful.kernel.state.notes import STOP


async def until(condition):
    with anyio.fail_after(45):
        while not (await answer if isawaitable(answer := condition()) else answer):
            await anyio.sleep(0.02)


@asynccontextmanager
async def nodes(url, *agents, **options):
    """A scheduler for each agent."""
    async with AsyncExitStack() as stack:
        yield [
            await stack.enter_async_context(open_scheduler(url, agent, shutdown_grace=0.1, **options))
            for agent in agents
        ]


def now(prompt="go", **options):
    return Schedule(Once(datetime.now(UTC)), prompt, **options)


async def outcomes(scheduler):
    return Counter(run.outcome for run in await scheduler.runs())


async def ended(scheduler, **expected):
    async def all_there():
        return await outcomes(scheduler) == expected

    await until(all_there)


class Holder:
    """An agent whose runs last until they are let go."""

    def __init__(self, usd=0):
        self.usd = usd
        self.started, self.interrupted = [], []
        self.let_go = anyio.Event()

    async def __call__(self, wake):
        self.started.append(wake.key)
        try:
            await self.let_go.wait()
        except anyio.get_cancelled_exc_class():
            self.interrupted.append(wake.key)
            raise
        await wake.spend(usd=self.usd)


# Sharing the work


async def test_every_node_fires_and_each_occurrence_starts_once(postgres_url):
    agents = [Holder() for _ in range(3)]
    async with nodes(postgres_url, *agents, max_concurrent_runs=10) as (a, _, _):
        added = await a.add_many([now() for _ in range(200)])
        await until(lambda: all(len(agent.started) == 10 for agent in agents))
        assert [node.running for node in (await a.status()).nodes] == [10, 10, 10]
        for agent in agents:
            agent.let_go.set()
        await ended(a, ok=200)
    assert sorted(key for agent in agents for key in agent.started) == sorted(f"{s.id}:1" for s in added)
    async with open_scheduler(postgres_url) as manager:
        assert (await manager.status()).nodes == ()


async def test_a_series_that_runs_on_one_node_is_skipped_by_the_others(postgres_url):
    agent = Holder()
    async with nodes(postgres_url, agent, agent, max_concurrent_runs=1) as (a, _):
        await a.add(Schedule(Every(1, start=datetime.now(UTC) + timedelta(seconds=0.2)), "go"))
        await ended(a, running=1, skipped=1)
        assert len(agent.started) == 1


async def test_wakes_to_one_session_take_turns_across_nodes_and_wait_for_a_host(postgres_url):
    inside, most = Counter(), Counter()

    async def agent(wake):
        inside[wake.session] += 1
        most[wake.session] = max(most[wake.session], inside[wake.session])
        await anyio.sleep(0.01)
        inside[wake.session] -= 1

    async with nodes(postgres_url, None, agent, agent, agent, max_concurrent_runs=2) as (host, *_):
        async with host.turn("s0"):
            await host.add_many([now(session=f"s{i % 3}") for i in range(45)])
            await ended(host, ok=30)
            assert "s0" not in most
        await ended(host, ok=45)
    assert most == {"s0": 1, "s1": 1, "s2": 1}


@pytest.mark.parametrize(("cost", "expected"), [(1, {"ok": 3, "skipped": 7}), (0.01, {"ok": 10})])
async def test_ten_series_that_each_reserve_a_dollar_share_three_across_nodes(postgres_url, cost, expected):
    agents = [Holder(cost) for _ in range(4)]
    async with nodes(postgres_url, *agents, max_concurrent_runs=1, daily_budget=Budget(usd=3)) as (a, *_):
        hourly = Every("1h", start=datetime.now(UTC) + timedelta(seconds=1))
        for series in await a.add_many([Schedule(hourly, "go", run_budget=Budget(usd=1))] * 10):
            if series.next_run_at > hourly.start:  # a slow machine has missed the start
                await a.run_now(series)
        await until(lambda: sum(len(agent.started) for agent in agents) >= 3)
        await until(lambda: execute(postgres_url, "SELECT 1 FROM wakeful.states WHERE waits_for <> ''"))
        assert sorted(len(agent.started) for agent in agents) == [0, 1, 1, 1]
        for agent in agents:
            agent.let_go.set()
        await ended(a, **expected)
        balance = await a.budgets.get()
    assert (balance.spent_total.usd, balance.reserved.usd) == (pytest.approx(cost * expected["ok"]), 0)


async def test_each_inbox_entry_is_sent_by_one_node(postgres_url):
    sent = []

    async def agent(wake):
        return "news"

    async def notify(entry):
        sent.append(entry.id)
        await anyio.sleep(0.05)

    async def emptied():
        return len(sent) >= 150 and not await a.inbox.list()

    async with nodes(postgres_url, agent, agent, agent, notify=notify, max_concurrent_runs=10) as (a, _, _):
        await a.add_many([now() for _ in range(150)])
        await until(emptied)
    assert len(sent) == len(set(sent)) == 150


async def test_nodes_that_declare_the_same_names_at_once_make_each_series_once(postgres_url):
    schedules = [Schedule(Every("1h"), "go", name=f"job{i}") for i in range(300)]

    async def declare(scheduler, step):
        for schedule in schedules[:20]:
            await scheduler.add(schedule)
        await scheduler.add_many(schedules[::step])

    async with nodes(postgres_url, *[Holder()] * 6) as schedulers:
        async with anyio.create_task_group() as group:
            for index, scheduler in enumerate(schedulers):
                group.start_soon(declare, scheduler, -1 if index % 2 else 1)
        assert len(await schedulers[0].list()) == (await schedulers[0].status()).series["active"] == 300


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_file_store_moves_in_by_the_command_line_and_nodes_carry_on(store, postgres_url, cluster):
    async def wakeful(where, *arguments, given=None):
        program = Path(sysconfig.get_path("scripts"), "wakeful")
        done = await anyio.run_process([program, "--store", where, *arguments], input=given)
        assert cluster.password.encode() not in done.stdout + done.stderr
        return done.stdout

    agent = Holder(usd=2)
    agent.let_go.set()
    async with nodes(store, agent) as (old,):
        await old.run_now(series := await old.add(Schedule(Every("1h"), "go", name="kept")))
        await ended(old, ok=1)
    await wakeful(postgres_url, "import", given=await wakeful(store, "export"))
    async with nodes(postgres_url, agent, agent) as (a, b):
        await a.run_now("kept")
        await ended(b, ok=2)
        assert (await b.get("kept")).next_run_at == series.next_run_at
        assert (await b.budgets.get()).spent_total.usd == 4
        assert len(json.loads(await wakeful(postgres_url, "status", "--json"))["nodes"]) == 2
    assert agent.started == [f"{series.id}:1", f"{series.id}:2"]


# Under load


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_firing_goes_on_through_many_writes_to_a_distant_database(postgres_url):
    added, added_at_start, holder = [], [], Holder()

    async def agent(wake):
        added_at_start.append(len(added))
        await holder(wake)

    async def add(schedule):
        added.append(await node.add(schedule))

    with Proxy(postgres_url, delay=0.003) as proxy:
        async with nodes(proxy.url, agent) as (node,):
            await node.add(now("before"))
            await until(lambda: holder.started)
            async with anyio.create_task_group() as group:
                group.start_soon(add, now("during"))
                for i in range(200):  # with one name, they cannot be joined
                    group.start_soon(add, Schedule(Every("1h"), f"later {i}", name="job"))
            holder.let_go.set()
            await ended(node, ok=2)
    assert len(added) == 201 and added_at_start[1] < 100 and not holder.interrupted


async def test_frequent_series_with_active_hours_each_fire_once_after_a_long_outage(postgres_url, clock):
    agent = Holder()
    agent.let_go.set()
    async with nodes(postgres_url, None, clock=clock) as (manager,):
        added = await manager.add_many([Schedule(Every(1), "go", active_hours="09:00-22:00")] * 45)
    await clock.advance("20h")
    async with nodes(postgres_url, agent, clock=clock) as (node,):
        await clock.advance(0)
        assert node.problem is None
    assert sorted(key.partition(":")[0] for key in agent.started) == sorted(each.id for each in added)


# Hearing of changes


async def create_pause_and_cancel(url):
    agent = Holder()
    async with nodes(url, None, agent) as (manager, _):
        paused = await manager.add(Schedule(Every("1h"), "go"))
        await manager.update(await manager.pause(paused), trigger=Every(1))
        series = await manager.add(now())
        await until(lambda: agent.started)
        await manager.cancel(series)
        await ended(manager, cancelled=1)
        assert agent.started == agent.interrupted == [f"{series.id}:1"]
        await manager.resume(paused)
        await until(lambda: f"{paused.id}:1" in agent.started)


async def test_changes_reach_other_nodes_by_notification(postgres_url, monkeypatch):
    monkeypatch.setattr(PostgresStore, "changed", lambda self: False)
    await create_pause_and_cancel(postgres_url)


async def test_changes_reach_other_nodes_by_polling_when_notifications_are_lost(postgres_url, clock):
    agent = Holder()  # on a virtual clock nobody listens
    async with nodes(postgres_url, None, agent, clock=clock) as (manager, _):
        await clock.advance("1m")
        series = await manager.add(Schedule(Once(clock.now()), "go"))
        await clock.advance(timer.POLL / 1e6)
        assert agent.started
        await manager.cancel(series)
        await clock.advance(timer.POLL / 1e6)
        assert agent.interrupted and timer.POLL < 1e6


async def test_all_works_through_a_transaction_pooler_and_leaves_no_state_behind(pooled_url):
    await create_pause_and_cancel(pooled_url)
    state = (
        "SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', "
        "'client_encoding') UNION ALL SELECT pg_listening_channels() UNION ALL SELECT name FROM "
        "pg_prepared_statements UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'"
    )
    assert [execute(pooled_url, state) for _ in range(2)] == [[], []]


async def test_the_listener_hears_others_commands_but_no_ticks_and_reconnects(postgres_url, cluster):
    listener, other, pokes = PostgresStore(postgres_url), PostgresStore(postgres_url), []

    def change(store, changes, tick=False):
        with store.transaction(0, write=True) as tx:
            tx.apply(changes)
            if tick:
                tx.last_outlook(None)

    async with anyio.create_task_group() as group:
        listener.open(), other.open()
        group.start_soon(listener.listen, lambda: pokes.append(1))
        await until(lambda: len(pokes) == 1)
        change(listener, handles.series(1))
        change(other, handles.series(1), tick=True)
        change(other, handles.note("a"))
        await anyio.sleep(0.2)
        assert len(pokes) == 1
        cluster.restart()
        await until(lambda: len(pokes) == 2)
        news = (
            handles.series(1),
            Changes(waits=[("cause", 1, "")]),
            Changes(notes=[STOP.row("node:key", 0, None)]),
        )
        for count, changes in enumerate(news, 3):
            change(other, changes)
            await until(lambda count=count: len(pokes) == count)
        group.cancel_scope.cancel()
    listener.close(), other.close()


# Failures


@pytest.mark.parametrize("fault", ["lost", "unanswered"])
async def test_a_connection_that_drops_during_a_commit_loses_and_repeats_nothing(postgres_url, fault, caplog):
    started = []

    async def agent(wake):
        started.append(wake.key)
        proxy.spoil_commit(fault, b"INSERT INTO states")
        await wake.spend(usd=1)
        proxy.spoil_commit(fault, b"INSERT INTO runs")
        return "done"

    with Proxy(postgres_url) as proxy:
        async with nodes(proxy.url, agent) as (node,):
            proxy.spoil_commit(fault, b"INSERT INTO schedules")
            series = await node.add(Schedule(Every("1h"), "go"))
            proxy.spoil_commit(fault, b"running")
            await node.run_now(series)
            await ended(node, ok=1)
            assert len(proxy.faults) == 4
            assert len(started) == len(await node.list()) == len(await node.inbox.list()) == 1
            assert (await node.budgets.get()).spent_total.usd == 1
    assert "was lost" in caplog.text


async def test_outcomes_that_finish_while_the_database_is_down_are_saved(cluster, postgres_url, caplog):
    finish, started = anyio.Event(), []

    async def agent(wake):
        started.append(wake.key)
        await finish.wait()
        return "done"

    async with nodes(postgres_url, agent, agent, max_concurrent_runs=2) as (a, b):
        events = []
        a.observe(lambda event: events.append(event.kind))
        await a.add_many([now() for _ in range(6)])
        await until(lambda: len(started) == 4)
        cluster.stop("immediate")
        finish.set()
        await until(lambda: a.problem and b.problem)
        problem = a.problem
        cluster.start()
        await until(lambda: not a.problem and not b.problem)
        await ended(a, ok=6)
    assert len(set(started)) == len(started) == 6
    assert [kind for kind in events if kind.startswith("store_")] == ["store_failed", "store_recovered"]
    assert "works again" in caplog.text and cluster.password not in caplog.text + problem + a.store_name


async def test_a_node_that_is_cut_off_stops_its_run_and_overwrites_nothing(postgres_url, monkeypatch):
    for name, seconds in {"LEASE": 4.0, "RENEW_EVERY": 0.9, "PATIENCE": 0.0}.items():
        monkeypatch.setattr(membership, name, seconds)
    cut_off = Holder()

    async def state():
        return await b.runs(), await b.list(), await b.budgets.get()

    with Proxy(postgres_url) as proxy:
        async with nodes(proxy.url, cut_off) as (a,):
            series = await a.add(Schedule(Every("1h"), "go", run_budget=Budget(usd=1)))
            await a.run_now(series)
            await until(lambda: cut_off.started)
            async with nodes(postgres_url, successor := Holder(usd=0.5)) as (b,):
                proxy.flowing.clear()
                try:
                    await b.run_now(series)
                    await until(lambda: successor.started)
                    assert cut_off.interrupted and "lapsed" in a.problem
                    before = await state()
                finally:
                    proxy.flowing.set()
                await until(lambda: not a.problem and not a._root.pool.outbox)
                assert await state() == before
                successor.let_go.set()
                await ended(b, crashed=1, ok=1)
                assert (await b.budgets.get()).spent_total.usd == 1.5
                assert len((await b.status()).nodes) == 2


class WrongClock(Clock):
    def __init__(self, hours):
        self.error = hours * 3600 * 10**6

    def micros(self):
        return super().micros() + self.error


@pytest.mark.parametrize("hours", [5, -5])
async def test_a_node_whose_clock_is_wrong_fires_on_the_databases_time(postgres_url, hours):
    woken = []

    async def agent(wake):
        woken.append((wake.key, datetime.now(UTC) >= wake.due_at))

    async with nodes(postgres_url, agent, clock=WrongClock(hours)) as (node,):
        await node.add(Schedule(Every("1h"), "not yet"))
        series = await node.add(Schedule(Once(datetime.now(UTC) + timedelta(seconds=0.7)), "soon"))
        await ended(node, ok=1)
        assert len((await node.status()).nodes) == 1
    assert woken == [(f"{series.id}:1", True)]
