"""Calls of `add` that wait side by side are carried out as one, and each still has its own result."""

import anyio

from tests.actors.support import Counting, at
from wakeful import Every, InvalidInput, Once, Schedule, open_scheduler


async def at_once(scheduler, schedules):
    results = [None] * len(schedules)

    async def add(index):
        try:
            results[index] = await scheduler.add(schedules[index])
        except InvalidInput as error:
            results[index] = error

    async with anyio.create_task_group() as group:
        for index in range(len(schedules)):
            group.start_soon(add, index)
    return results


async def test_a_bad_one_fails_alone_with_its_own_error(store, clock):
    bad = {0, 17, 18, 39}
    schedules = [Schedule(Once(at(days=-1 if i in bad else 1)), f"p{i}", name=f"s{i}") for i in range(40)]
    async with open_scheduler(store, clock=clock) as scheduler:
        results = await at_once(scheduler, schedules)
        assert {i for i, each in enumerate(results) if isinstance(each, InvalidInput)} == bad
        assert all(str(results[i]).endswith("Give a later time.") for i in bad)
        kept = {f"p{i}": results[i].id for i in range(40) if i not in bad}
        assert {each.schedule.prompt: each.id for each in await scheduler.list()} == kept


async def test_two_with_one_name_each_see_their_own_change(store, clock):
    async with open_scheduler(store, clock=clock) as scheduler:
        results = await at_once(scheduler, [Schedule(Every(f"{n}h"), "x", name="same") for n in (1, 2, 3)])
        assert [each.next_run_at for each in results] == [at(hours=n) for n in (1, 2, 3)]
        assert len({each.id for each in results}) == 1


async def test_they_share_a_commit(tmp_path, clock):
    async with open_scheduler(store := Counting(tmp_path / "s.db"), clock=clock) as scheduler:
        await at_once(scheduler, [Schedule(Every("1h"), "x", owner=f"u{i}") for i in range(200)])
        assert store.rows == 200 and store.commits <= 2
