"""Routines are applied by difference."""

import io

import anyio
import pytest

from tests.actors.support import Counting, Recorder, at
from wakeful import Budget, Every, InvalidInput, Once, Schedule, open_scheduler
from wakeful.actors.api import routines
from wakeful.adapters.transfer import export_store, import_store


def routine(name, prompt="Check", **options):
    return Schedule(Every("1h"), prompt, name=name, **options)


A, B, C = map(routine, "abc")


@pytest.fixture
async def scheduler(clock):
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        yield scheduler


async def apply(scheduler, *schedules, source="one", **options):
    applied = await scheduler.routines.apply(schedules, source=source, **options)
    return {each.name: each.change for each in applied}


async def statuses(scheduler):
    return {each.schedule.name: each.status for each in await scheduler.list()}


async def test_what_an_operator_did_stays_until_the_text_changes(store, clock):
    names = ("edited", "paused", "cancelled", "destroyed")
    async with open_scheduler(store, clock=clock) as scheduler:
        await apply(scheduler, *map(routine, names))
        await scheduler.update("edited", prompt="By hand")
        await scheduler.pause("paused")
        await scheduler.cancel("cancelled")
        await scheduler.destroy("destroyed")
        before = await scheduler.list()
    async with open_scheduler(store, clock=clock) as scheduler:
        changes = await apply(scheduler, *map(routine, names))
        assert list(changes.values()) == ["kept", "unchanged", "kept", "kept"]
        assert await scheduler.list() == before

        changes = await apply(scheduler, *(routine(name, "New") for name in names))
        assert list(changes.values()) == ["updated", "updated", "added", "added"]
        now = [await scheduler.get(name) for name in names]
        assert [each.status for each in now] == ["active", "paused", "active", "active"]
        assert {each.schedule.prompt for each in now} == {"New"}


async def test_one_that_is_taken_out_stops_firing_until_it_is_put_back(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await apply(scheduler, A, B)
        assert await apply(scheduler, A) == {"b": "paused", "a": "unchanged"}
        assert await apply(scheduler, A) == {"a": "unchanged"}
        await clock.advance("150m")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        assert await apply(scheduler, A, B) == {"a": "unchanged", "b": "resumed"}
        await clock.advance("1h")
    assert (len(agent.of("a")), len(agent.of("b"))) == (3, 1)


@pytest.mark.parametrize(
    ("before", "while_out"), [(["pause"], []), ([], ["pause"]), ([], ["resume", "pause"]), ([], ["cancel"])]
)
async def test_putting_it_back_does_not_undo_an_operators_stop(scheduler, before, while_out):
    await apply(scheduler, A)
    for verb in before:
        await getattr(scheduler, verb)("a")
    await apply(scheduler)
    for verb in while_out:
        await getattr(scheduler, verb)("a")
    await apply(scheduler)
    await apply(scheduler, A)
    assert await scheduler.list(status="active") == []


async def test_one_that_an_operator_resumed_is_not_paused_again(scheduler):
    await apply(scheduler, A)
    await apply(scheduler)
    await scheduler.resume("a")
    assert await apply(scheduler) == {}
    assert await statuses(scheduler) == {"a": "active"}


async def test_force_restores_every_routine(scheduler):
    await apply(scheduler, A, B, C)
    await scheduler.update("a", prompt="By hand")
    await scheduler.cancel("b")
    assert await apply(scheduler, A, B, C, force=True) == {"a": "updated", "b": "added", "c": "unchanged"}
    assert (await scheduler.get("a")).schedule == A


async def test_sources_leave_each_other_alone_and_a_routine_can_move_between_them(scheduler):
    await scheduler.add(routine("by-hand"))
    await apply(scheduler, A, B)
    await apply(scheduler, C, source="two")
    moved, _ = await scheduler.routines.apply([B, C], source="two")
    assert (moved.change, moved.taken_from) == ("unchanged", "one")
    assert await apply(scheduler, A) == {"a": "unchanged"}
    assert set((await statuses(scheduler)).values()) == {"active"}
    assert await apply(scheduler, source="two") == {"b": "paused", "c": "paused"}


async def test_with_no_source_nothing_is_paused_or_taken_over(scheduler):
    await apply(scheduler, A, source=None)
    await apply(scheduler, B)
    assert await apply(scheduler, routine("b", "New"), source=None) == {"b": "updated"}
    assert await apply(scheduler) == {"b": "paused"}
    assert await statuses(scheduler) == {"a": "active", "b": "paused"}


@pytest.mark.parametrize(("kept", "paused"), [([A, B], ["c"]), ([A], [])])
async def test_a_source_has_moved_if_it_is_gone_and_half_its_routines_are_here(scheduler, kept, paused):
    await apply(scheduler, A, B, C)
    await apply(scheduler, *kept, source="two", is_gone=lambda source: source == "one")
    assert [each.schedule.name for each in await scheduler.list(status="paused")] == paused


async def test_a_renamed_series_is_still_its_routines(scheduler):
    await apply(scheduler, A, B, C)
    for name in "abc":
        await scheduler.update(name, name=name * 2)
    assert await apply(scheduler, routine("a", "New"), routine("cc")) == {
        "b": "paused",
        "a": "updated",
        "cc": "unchanged",
    }
    assert await statuses(scheduler) == {"a": "active", "bb": "paused", "cc": "active"}


async def test_a_series_made_by_hand_under_a_cancelled_routines_name_is_not_paused(scheduler):
    await apply(scheduler, A)
    await scheduler.cancel("a")
    await scheduler.add(routine("a", "Mine"))
    assert await apply(scheduler, A) == {"a": "kept"}
    assert await apply(scheduler) == {}


async def test_series_from_before_there_were_records_are_adopted(store, clock):
    async with open_scheduler(store, clock=clock) as scheduler:
        await scheduler.add_many([A, B, C])
        await scheduler.cancel("c")
        for changes in (["unchanged", "updated", "kept"], ["unchanged", "unchanged", "kept"]):
            assert list((await apply(scheduler, A, routine("b", "New"), C)).values()) == changes
        assert await apply(scheduler) == {"a": "paused", "b": "paused"}


async def test_a_one_shot_that_was_destroyed_is_no_error_once_its_time_has_passed(scheduler, clock):
    once = Schedule(Once(at(hours=1)), "Go", name="once")
    await apply(scheduler, once)
    await scheduler.destroy("once")
    await clock.advance("2d")
    assert await apply(scheduler, once) == {"once": "kept"}


async def test_a_run_cannot_pause_or_take_over_the_hosts_routines(scheduler):
    hosts = routine("a", owner="alice")
    [applied] = await scheduler.routines.apply([hosts], source="one")
    run = f"{applied.series.id}:1"
    assert await apply(scheduler, A, B, parent=run) == {"a": "unchanged", "b": "added"}
    assert await apply(scheduler, hosts) == {"a": "unchanged"}
    assert await apply(scheduler, parent=run) == {"b": "paused"}
    assert await apply(scheduler) == {"a": "paused"}


async def test_the_record_moves_with_an_export(store, clock, tmp_path):
    async with open_scheduler(tmp_path / "old.db", clock=clock) as scheduler:
        await apply(scheduler, A, B, C)
        await scheduler.update("a", prompt="By hand")
        await apply(scheduler, A, B)
    export_store(tmp_path / "old.db", out := io.BytesIO())
    import_store(store, io.BytesIO(out.getvalue()))
    async with open_scheduler(store, clock=clock) as scheduler:
        assert await apply(scheduler, A, C) == {"b": "paused", "a": "kept", "c": "resumed"}


async def test_the_changes_and_their_records_are_one_commit(clock):
    store = Counting(":memory:")
    async with open_scheduler(store, clock=clock) as scheduler:
        await apply(scheduler, A, B)
        before = store.commits
        assert await apply(scheduler, routine("a", "New")) == {"b": "paused", "a": "updated"}
        assert await apply(scheduler, routine("a", "New")) == {"a": "unchanged"}
        assert store.commits == before + 1


async def test_two_nodes_that_apply_at_once_make_each_change_once(store):
    changes = []

    async def node(scheduler):
        changes.extend((await apply(scheduler, routine("a", "New"), C)).values())

    async with open_scheduler(store) as first, open_scheduler(store) as second:
        await apply(first, A, B)
        async with anyio.create_task_group() as nodes:
            nodes.start_soon(node, first)
            nodes.start_soon(node, second)
        assert sorted(changes) == ["added", "paused", "unchanged", "unchanged", "updated"]
        assert await statuses(second) == {"a": "active", "b": "paused", "c": "active"}


@pytest.mark.parametrize("chunk", [1, routines.CHUNK])
@pytest.mark.parametrize("wrong", [routine("c", run_budget=Budget(usd=500)), routine(None), B])
async def test_if_one_is_wrong_nothing_is_added_or_paused(scheduler, monkeypatch, chunk, wrong):
    monkeypatch.setattr(routines, "CHUNK", chunk)
    await apply(scheduler, A)
    with pytest.raises(InvalidInput):
        await apply(scheduler, B, wrong)
    assert await statuses(scheduler) == {"a": "active"}
