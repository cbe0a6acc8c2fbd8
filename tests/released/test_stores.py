"""What the released code stored opens whole, and goes on as it would have."""

import io
import json

import pytest

from tests.released.cases import CASES, expected, on_disk
from tests.released.comparing import assert_goes_on_as_recorded, assert_reads_as_recorded, assert_same
from tests.released.observing import CRASH, RESTART, firing, simulated
from wakeful import Every, Schedule, open_scheduler
from wakeful.adapters.transfer import export_store, import_store
from wakeful.testing import VirtualClock

one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])
queue_only = pytest.mark.parametrize("kind", ["queue"])


@one_loop
async def test_it_reads_as_recorded_and_reading_changes_nothing(released, kind, anyio_backend):
    before = on_disk(kind, released)
    await assert_reads_as_recorded(released, kind)
    assert on_disk(kind, released) == before


@one_loop
async def test_it_simulates_as_recorded_and_simulating_changes_nothing(released, kind, anyio_backend):
    before = on_disk(kind, released)
    assert_same(await simulated(released), expected(kind, "reads"))
    assert on_disk(kind, released) == before


@one_loop
async def test_it_exports_whole_and_exporting_changes_nothing(released, kind, tmp_path, anyio_backend):
    before = on_disk(kind, released)
    export_store(released, exported := io.BytesIO())
    assert on_disk(kind, released) == before

    import_store(tmp_path / "moved.db", io.BytesIO(exported.getvalue()))
    await assert_reads_as_recorded(tmp_path / "moved.db", kind)


@one_loop
async def test_the_first_write_migrates_it_and_loses_nothing(released, kind, anyio_backend):
    async with open_scheduler(released, clock=VirtualClock(CRASH)) as scheduler:
        await scheduler.pause("paused")
    assert on_disk(kind, released)[0] == 2
    await assert_reads_as_recorded(released, kind)


async def test_a_scheduler_migrates_it_and_fires_as_recorded(released, kind):
    await assert_goes_on_as_recorded(released, kind)
    assert on_disk(kind, released)[0] == 2


@one_loop
async def test_the_released_export_imports_and_fires_as_recorded(empty, anyio_backend):
    with open(CASES / "export.jsonl", "rb") as file:
        counts = import_store(empty, file)
    assert counts["series"] == len(expected("export", "reads")["series"])
    await assert_reads_as_recorded(empty, "export")
    await assert_goes_on_as_recorded(empty, "export")


@one_loop
async def test_a_new_series_is_listed_after_the_released_ones_and_has_a_cursor_of_its_own(
    released, anyio_backend
):
    async with open_scheduler(released, clock=VirtualClock(CRASH)) as scheduler:
        before = await scheduler.list()
        await scheduler.destroy(before[-1])
        added = await scheduler.add(Schedule(Every("1h"), "Something new"))
        assert added.cursor not in {series.cursor for series in before}
        assert await scheduler.list(after=before[-2].cursor) == [added]


@one_loop
async def test_declaring_the_same_schedules_at_boot_changes_nothing(released, kind, anyio_backend):
    async with open_scheduler(released, clock=VirtualClock(CRASH)) as scheduler:
        hosts = [each for each in await scheduler.list() if each.lineage is None and not each.broken]
        await scheduler.add_many(
            each.schedule for each in hosts if each.schedule.name and each.status != "archived"
        )
    await assert_reads_as_recorded(released, kind)


@one_loop
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_a_broken_series_that_is_declared_again_has_its_history_and_spend(released, anyio_backend):
    async with open_scheduler(released, clock=VirtualClock(CRASH)) as scheduler:
        series = await scheduler.add(Schedule(Every("1d"), "Mended", name="bad-rules"))
        assert (series.status, series.broken, series.usd_total) == ("active", None, 0.3)
        assert len(await scheduler.runs(series)) == 3


@one_loop
@queue_only
async def test_the_queue_file_keeps_its_envelope_unknown_keys_and_invalid_items(released, anyio_backend):
    async def agent(wake):
        return None

    before, clock = json.loads(released.read_bytes()), VirtualClock(RESTART)
    async with firing(released, agent, clock):
        await clock.advance("1m")
    after = json.loads(released.read_bytes())

    assert after["version"] > before["version"]
    [old], [new] = ([item for item in top["items"] if "colour" in item] for top in (before, after))
    assert new["repeat"] == old["repeat"] | {"remaining": 2}
    moved = dict.fromkeys(("repeat", "scheduled_for", "wakeful"))
    assert new | moved == old | moved
    assert [item["context"] for item in after["items"] if item.get("scheduled_for") == "soon"] == [
        "An item that was never valid"
    ]


@one_loop
@queue_only
async def test_an_edit_made_before_the_upgrade_changes_only_what_was_edited(released, anyio_backend):
    top = json.loads(released.read_bytes())
    [item] = [item for item in top["items"] if item.get("name") == "office"]
    item["status"] = "paused"
    released.write_text(json.dumps(top))

    async with open_scheduler(released, clock=VirtualClock(CRASH)) as scheduler:
        assert (await scheduler.get("office")).status == "paused"
        await scheduler.resume("office")
    await assert_reads_as_recorded(released, "queue")


@one_loop
@pytest.mark.parametrize("how", ["read", "migrated", "imported"])
async def test_its_series_and_runs_are_found(released, kind, how, tmp_path, anyio_backend):
    if how == "imported":
        with open(CASES / "export.jsonl", "rb") as file:
            import_store(released := tmp_path / "imported.db", file)
    async with open_scheduler(released, clock=VirtualClock(CRASH)) as scheduler:
        if how == "migrated":
            await scheduler.pause("paused")
        assert "paused" in [series.schedule.name for series in await scheduler.list(search="PAUSE")]
        runs = await scheduler.runs()
        for outcome in {run.outcome for run in runs}:
            assert await scheduler.runs(outcome=outcome) == [run for run in runs if run.outcome == outcome]
        costs = [run.usd or 0 for run in await scheduler.runs(order="cost")]
        assert costs == sorted((run.usd or 0 for run in runs), reverse=True) and costs[0]
        assert {run.lane for run in runs} == {"default", None}
