import io
import json
import os
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from attrs import evolve

from tests.actors.support import Recorder
from tests.released.cases import copy_case
from wakeful import (
    After,
    Budget,
    Conflict,
    Cron,
    Every,
    InvalidInput,
    Once,
    OnSignal,
    Schedule,
    StoreError,
    open_scheduler,
)
from wakeful.actors.api.scheduler import crash
from wakeful.adapters.sessions.stored import StoredTranscripts
from wakeful.adapters.stores import store_at
from wakeful.adapters.transfer import export_store, import_store
from wakeful.kernel.model.budget import Limits
from wakeful.kernel.ports import Changes
from wakeful.kernel.state.accounts import Account, account_row, read_account
from wakeful.kernel.state.rows import LogRow, SignalRow

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def anyio_backend():
    """Export and import are synchronous."""
    return "asyncio"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source.db"


async def agent(wake):
    await wake.spend(usd=0.10, tokens=7)
    return "Größe\u2028\n\0ok"


def exported(store):
    export_store(store, out := io.BytesIO())
    return out.getvalue()


def load(store, data, **options):
    return import_store(store, io.BytesIO(data), **options)


def apply(store, changes):
    with closing(opened := store_at(store)):
        opened.open()
        with opened.transaction(0, write=True) as tx:
            tx.apply(changes)


def rows(store, table):
    with closing(opened := store_at(store)):
        opened.open()
        with opened.transaction(0, write=False) as tx:
            return tx.scan(table, None, 1000)


async def fill(store, clock):
    options = {"daily_budget": Budget(usd=50), "sessions": StoredTranscripts()}
    async with open_scheduler(store, agent, clock=clock, **options) as scheduler:
        await scheduler.destroy(await scheduler.add(Schedule(Every("1h"), "leaves a gap in the numbers")))
        await scheduler.add(Schedule(Every("10m"), "poll", name="poll", owner="ann", metadata={"k": 1}))
        await scheduler.add(Schedule(Cron("*/20 * * * *", "Asia/Tokyo"), "task", mode="task", mission="m"))
        await scheduler.add(Schedule(Once(clock.now() + timedelta(minutes=1)), "once", session="s"))
        await scheduler.pause(await scheduler.add(Schedule(Every("1m"), "paused")))
        await scheduler.cancel(await scheduler.add(Schedule(Every("1m"), "cancelled")))
        await scheduler.budgets.set("owner:ann", total=Budget(usd=9))
        await clock.advance("45m")


async def everything(store, clock):
    """All that a user can see, less the cursors, which hold the store's own numbers."""
    async with open_scheduler(store, sessions=(sessions := StoredTranscripts()), clock=clock) as scheduler:
        return {
            "transcripts": [
                await sessions.read(run.session) for run in await scheduler.runs() if run.session
            ],
            "series": [evolve(series, cursor="") for series in await scheduler.list()],
            "runs": [evolve(run, cursor="") for run in await scheduler.runs()],
            "inbox": await scheduler.inbox.list(),
            "ledger": await scheduler.budgets.list(),
            "status": await scheduler.status(),
        }


async def test_a_store_moves_whole_and_carries_on(source, store, clock):
    await fill(source, clock)
    before, steps = await everything(source, clock), []
    counts = load(store, data := exported(source), progress=steps.append)
    assert await everything(store, clock) == before and all(before.values())
    assert exported(store) == data
    assert (counts["series"], counts["runs"], counts["transcripts"], steps[-1]) == (
        5,
        7,
        5,
        sum(counts.values()),
    )
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await clock.advance("5m")
        assert [run.key[-2:] for run in await scheduler.runs("poll")] == [":5", ":4", ":3", ":2", ":1"]
        await scheduler.add(Schedule(Every("1h"), "new"))
        assert len(await scheduler.list()) == 6


async def test_a_store_goes_through_postgresql_unchanged(store, postgres_url, clock):
    await fill(store, clock)
    load(postgres_url, data := exported(store))
    assert await everything(postgres_url, clock) == await everything(store, clock)
    assert exported(postgres_url) == data


async def test_jcodes_keys_come_back_from_another_store(tmp_path, source, clock):
    items = json.loads((CASES / "jcode-queue.json").read_text())
    items[2]["colour"] = {"of": ["sky"]}
    (first := tmp_path / "first.json").write_text(json.dumps([*items, 42]))
    load(source, exported(first))
    load(last := tmp_path / "last.json", exported(source))
    *written, unreadable = json.loads(last.read_text())
    assert (unreadable, [each["id"] for each in written]) == (42, [each["id"] for each in items])
    assert written[2].items() >= (items[2] | {"scheduled_for": "2026-09-21T08:35:41.207733Z"}).items()


async def test_many_pages_join_what_the_target_has(source, store, clock):
    async with open_scheduler(source, agent, clock=clock, daily_budget=Budget(usd=500)) as scheduler:
        added = await scheduler.add_many([Schedule(Every("1m"), str(i)) for i in range(600)])
        await clock.advance("2m")
    async with open_scheduler(store, clock=clock, daily_budget=Budget(usd=300)) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "here first"))
        load(store, exported(source), progress=(steps := []).append)
        assert (await scheduler.status()).series["active"] == 601
        assert {run.series_id for run in await scheduler.runs(added[-1])} == {added[-1].id}
        assert len(await scheduler.runs()) == 1200
        balance = await scheduler.budgets.get()
        assert (balance.daily.usd, balance.spent_today.usd) == (300, 120)
        await scheduler.destroy(added[0])  # which takes its reports, found by the series' number
        assert {e.series_id for e in await scheduler.inbox.list()} == {series.id for series in added[1:]}
    assert len(steps) > 3 and steps == sorted(steps)


async def test_an_export_is_one_snapshot(store, clock, source):
    async with open_scheduler(store, clock=clock) as scheduler:
        await scheduler.add_many([Schedule(Every("1m"), "p")] * 700)

    def drop_the_last(done):
        apply(store, Changes(drop_series=[700]))

    assert export_store(store, io.BytesIO(), progress=drop_the_last)["series"] == 700
    assert export_store(store, io.BytesIO())["series"] == 699


async def test_a_run_in_progress_ends_as_crashed_and_returns_its_reservation(source, store, clock):
    async def slow(wake):
        await clock.sleep("20m")

    async with open_scheduler(source, slow, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "p", run_budget=Budget(usd=1)))
        await clock.advance("61m")
        data = exported(source)
        await crash(scheduler)
    async with open_scheduler(store, agent, clock=clock):
        with pytest.raises(Conflict, match="Stop it"):
            load(store, data)
    load(store, data)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await clock.advance("1h")
        assert [run.outcome for run in await scheduler.runs()] == ["ok", "crashed"]
        assert (await scheduler.budgets.get()).reserved.usd == 0
        assert len((await scheduler.status()).nodes) == 1


async def test_a_one_shot_that_waits_for_a_ceiling_still_wakes_when_it_is_raised(source, store, clock):
    async with open_scheduler(source, agent, clock=clock, daily_budget=Budget(usd=0.10)) as scheduler:
        await scheduler.add_many([Schedule(Once(clock.now() + timedelta(minutes=m)), "p") for m in (1, 2)])
        await clock.advance("5m")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add_many([Schedule(Every("9d"), "takes the first numbers")] * 2)
        load(store, exported(source))
        await scheduler.budgets.set(daily=Budget(usd=5))
        await clock.advance("1m")
        assert [run.outcome for run in await scheduler.runs()] == ["ok", "ok"]


async def test_a_series_that_waited_is_called_at_once_where_its_cause_does_not_hold(source, store, clock):
    async with open_scheduler(source, agent, clock=clock, daily_budget=Budget(usd=0.10)) as scheduler:
        await scheduler.add_many([Schedule(Once(clock.now() + timedelta(minutes=m)), "p") for m in (1, 2, 3)])
        await clock.advance("5m")
    async with open_scheduler(store, agent, clock=clock, daily_budget=Budget(usd=5)) as scheduler:
        await clock.advance("1s")  # past its start, at which it looks at every queue
        assert load(store, exported(source))["waits"] == 1
        await clock.advance("2s")
        assert [run.outcome for run in await scheduler.runs()] == ["ok"] * 3


async def test_logs_and_signals_move_under_the_new_numbers(source, store, clock):
    await fill(source, clock)
    log, signal = LogRow(3, 1, 0, 5, "text"), SignalRow(5, "deployed", "ann", "1", 5, "{}")
    apply(source, Changes(logs=[log], signals=[signal]))
    load(store, exported(source))
    assert (rows(store, "logs"), rows(store, "signals")) == ([log._replace(n=2)], [signal])


async def test_transcripts_join_the_targets_and_spawned_ones_stay_with_their_series(source, store, clock):
    sessions = StoredTranscripts()
    async with open_scheduler(source, agent, sessions=sessions, clock=clock) as scheduler:
        spawning = await scheduler.add(Schedule(Every("1h"), "p"))
        await clock.advance("1h")
        await sessions.keep_open(spawned := f"{spawning.id}-1")
        await sessions.append("ops", "assistant", "theirs")
    async with open_scheduler(store, sessions=sessions, clock=clock) as scheduler:
        first = await scheduler.add(Schedule(Every("1h"), "takes the first number"))
        await sessions.append("ops", "user", "ours")  # at the same instant, and so at the same position
        load(store, exported(source))
        await scheduler.destroy(first)
        assert (len(await sessions.read(spawned)), await sessions.state(spawned)) == (2, "live")
        await scheduler.destroy(spawning.id)
        assert await sessions.read(spawned) == []
        assert [message.text for message in await sessions.read("ops")] == ["ours", "theirs"]


async def test_transcripts_alone_do_not_come_in_twice(source, store, clock):
    async with open_scheduler(source, sessions=(sessions := StoredTranscripts()), clock=clock):
        await sessions.append("ops", "user", "Hello")
    load(store, data := exported(source))
    with pytest.raises(Conflict, match="this export"):
        load(store, data)


@pytest.mark.parametrize("ahead", ["export", "target"])
async def test_joined_accounts_keep_the_targets_ceilings_and_the_order_of_turns(source, store, clock, ahead):
    def account(scope, served, **limits):
        return account_row(Account(scope, served=served, limits=limits), 0)

    theirs, ours = (9, 4) if ahead == "export" else (4, 9)
    one, two = Limits(usd=1), Limits(usd=2)
    apply(
        source, Changes(accounts=[account("store", theirs, daily=one, total=one), account("owner:", theirs)])
    )
    apply(store, Changes(accounts=[account("store", ours, daily=two), account("owner:", ours)]))
    load(store, exported(source))
    unowned, whole = (read_account(row.scope, row) for row in rows(store, "accounts"))
    assert (unowned.served, whole.served, whole.limits) == (9, 9, {"daily": two, "total": one})


async def test_a_damaged_account_is_not_joined(source, store):
    apply(source, Changes(accounts=[("store", "", 0, 0, "{")]))
    apply(store, Changes(accounts=[account_row(Account("store"), 0)]))
    with pytest.raises(Conflict, match="the export's cannot be read"):
        load(store, exported(source))


async def test_an_export_of_format_1_gives_what_its_store_migrates_to(tmp_path, store):
    def comparable(path):
        series = {row.n: row.id for row in rows(path, "schedules")}
        by_id = [
            (series.get(row.n), row._replace(n=0))
            for table in ("states", "inbox")
            for row in rows(path, table)
        ]
        return by_id, rows(path, "accounts")

    load(store, (CASES / "released/export.jsonl").read_bytes())
    (tmp_path / "released").mkdir()
    assert comparable(store) == comparable(copy_case("sqlite", tmp_path / "released"))


@pytest.mark.parametrize("clash", ["the series", "named 'poll'", "spend of its own"])
async def test_a_clash_changes_nothing(source, store, clock, clash):
    await fill(source, clock)
    data = exported(source)
    if clash == "the series":
        load(store, data)
    else:
        async with open_scheduler(store, agent, clock=clock) as scheduler:
            await scheduler.add(
                Schedule(Every("1m"), "p", owner="ann", name="poll" if "poll" in clash else None)
            )
            await clock.advance("1m")
    before = exported(store)
    with pytest.raises(Conflict, match=clash):
        load(store, data)
    assert exported(store) == before


async def test_acknowledged_entries_do_not_come_back_with_a_second_import(source, store, clock):
    apply(source, Changes(inbox=[("msg_1", "task", "", 7, 1, 0, 0, '{"text": "outlived its series"}', "")]))
    load(store, data := exported(source))
    async with open_scheduler(store, clock=clock) as scheduler:
        await scheduler.inbox.ack("msg_1")
    with pytest.raises(Conflict, match="this export"):
        load(store, data)


async def test_a_bad_file_is_refused_before_the_store_is_touched(source, store, clock):
    await fill(source, clock)
    data = exported(source)
    lines = data.splitlines(keepends=True)
    for bad, why in [
        (b"", "empty"),
        (data[: len(data) // 2], "cut short"),
        (b"".join(lines[:-1]), "cut short"),
        (b"".join(lines[:3] + lines[4:]), "checksum"),
        (data.replace(b"poll", b"pool"), "checksum"),
        (data.replace(b'"boot":0', b'"boot":"0"'), r"line \d is damaged"),
        (data + data, "after the end"),
        (data.replace(b'export":2', b'export":3'), "format 3"),
        ((CASES / "jcode-queue.json").read_bytes(), "not a wakeful export"),
        (source.read_bytes(), "not a wakeful export"),
    ]:
        with pytest.raises(InvalidInput, match=why):
            load(store, bad)
    assert not store.exists()


async def test_a_file_saved_on_windows_imports(source, store, clock):
    await fill(source, clock)
    data = exported(source)
    load(store, b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b"\r\n")
    assert exported(store) == data


async def test_a_damaged_series_travels_and_stays_broken(source, store, clock):
    await fill(source, clock)
    (opened := store_at(source)).open()
    with opened.transaction(0, write=True) as tx:
        tx.query("UPDATE states SET state = x'ff00', wake_at = 'soon' WHERE n = 2")
    opened.close()
    load(store, exported(source))
    assert [bool(series.broken) for series in (await everything(store, clock))["series"]] == [1, 0, 0, 0, 0]


def test_a_mistyped_path_is_not_exported_as_an_empty_store(store):
    with pytest.raises(StoreError, match="does not exist"):
        exported(store)
    assert not store.exists()


async def test_a_failing_destination_is_not_blamed_on_the_store(store, clock):
    await fill(store, clock)
    reader, writer = os.pipe()
    with open(writer, "wb", buffering=0) as pipe, pytest.raises(BrokenPipeError):
        os.close(reader)
        export_store(store, pipe)


@pytest.mark.parametrize("name", ["target.db", "target.json"])
async def test_signals_that_wait_chains_and_a_backfill_go_on_in_the_new_store(source, tmp_path, clock, name):
    async with open_scheduler(source, clock=clock) as manager:
        await manager.add_many(
            [
                Schedule(OnSignal("ci"), "x", name="first", owner="user-1"),
                Schedule(After("first"), "x", name="second", owner="user-1"),
                Schedule(Cron("0 9 * * *"), "x", name="daily"),
            ]
        )
        await manager.signal("ci", "before", owner="user-1", id="1")
        await manager.backfill("daily", clock.now() - timedelta(days=2), clock.now())
    load(target := tmp_path / name, exported(source))
    agent = Recorder(clock)
    async with open_scheduler(target, agent, clock=clock) as scheduler:
        assert (await scheduler.signal("ci", owner="user-1", id="1")).repeated
        await clock.advance("1m")
        await scheduler.signal("ci", "after")
        await clock.advance("1m")
    assert [wake.signals[0].payload for wake in agent.of("first")] == ["before", "after"]
    assert (len(agent.of("second")), len(agent.of("daily"))) == (2, 2)
