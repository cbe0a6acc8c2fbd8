"""Streams of events: across processes, from a cursor, and for one owner."""

import gc
import json
import random
from contextlib import AsyncExitStack
from functools import partial

import anyio
import pytest

from tests.actors.support import Unreliable, replying
from wakeful import Every, InvalidInput, Once, Schedule, open_scheduler
from wakeful.actors.events import EventStream
from wakeful.actors.transactions import events as transactions
from wakeful.adapters.stores import store_at
from wakeful.adapters.transfer import export_store, import_store
from wakeful.kernel.ports import Changes
from wakeful.kernel.state import events as stored

A_RUN = ["added", "started", "posted", "ended", "completed"]


def daily(owner=None, name=None):
    return Schedule(Every("1d"), "x", owner=owner, name=name)


async def ready(stream, clock):
    """What the stream has for now. It ends by cancelling a wait for the next."""
    found = []

    async def read():
        async for event in stream:
            found.append(event)

    async with anyio.create_task_group() as group:
        group.start_soon(read)
        await clock.advance()
        group.cancel_scope.cancel()
    return found


def kinds(events):
    return [event.kind for event in events]


def subjects(events):
    return [event.series_id or event.kind for event in events]


async def kept_rows(scheduler):
    return await scheduler._writer.read(lambda work: work.tx.events(0, 10_000))


async def test_each_owner_gets_their_report_on_whichever_worker_holds_their_stream(store, clock):
    agent, owners = replying(clock, "news"), [f"user-{number}" for number in range(4)]
    async with (
        open_scheduler(store, agent, clock=clock) as one,
        open_scheduler(store, agent, clock=clock) as two,
    ):
        streams = [worker.events(owner=owner) for worker, owner in zip([one, two] * 2, owners, strict=True)]
        await two.add_many(Schedule(Once(clock.now()), "x", owner=owner) for owner in [*owners, None])
        await clock.advance(1)
        for owner, stream in zip(owners, streams, strict=True):
            events = await ready(stream, clock)
            assert (kinds(events), {event.owner for event in events}) == (A_RUN, {owner})
            assert [events[2].entry] == await one.inbox.list("report", owner=owner)
            assert events[3].run == await one.run(events[3].run.key)


async def test_a_cursor_from_before_any_event_resumes_after_every_process_has_restarted(store, clock):
    async with open_scheduler(store, clock=clock) as first:
        await first.add(daily("user-1"))
        async with first.events(owner="user-1") as stream:
            cursor = stream.cursor
    async with open_scheduler(store, replying(clock, "news"), clock=clock) as unheard:
        await unheard.add_many(
            Schedule(Once(clock.now()), "x", owner=owner) for owner in ("user-1", "user-2")
        )
        await clock.advance()
        for entry in await unheard.inbox.list("report"):
            await unheard.inbox.ack(entry.id)
    async with open_scheduler(store, clock=clock) as last:
        events = await ready(last.events(after=cursor, owner="user-1"), clock)
        assert (kinds(events), events[2].entry.text) == (A_RUN, "news")
        assert await ready(last.events(after=events[2].cursor, owner="user-1"), clock) == events[3:]


async def test_readers_that_stop_and_move_between_processes_miss_and_repeat_nothing(store, clock):
    choose, owners = random.Random(7), ["user-1", "user-2", None]
    async with AsyncExitStack() as stack:
        workers = [await stack.enter_async_context(open_scheduler(store, clock=clock)) for _ in range(2)]
        streams = {owner: await workers[0].events(owner=owner).__aenter__() for owner in owners}
        added, read = {owner: [] for owner in owners}, {owner: [] for owner in owners}
        for _ in range(120):
            owner, worker, step = choose.choice(owners), choose.choice(workers), choose.randrange(5)
            if step < 2:
                series = await worker.add_many([daily(owner)] * choose.randint(1, 4))
                for each in {owner, None}:
                    added[each] += [one.id for one in series]
            elif step == 2:
                streams[owner].close()
                after, buffer = streams[owner].cursor, choose.choice([1, 3, 1000])
                streams[owner] = worker.events(after=after, owner=owner, buffer=buffer)
            elif len(read[owner]) < len(added[owner]):
                await clock.advance()
                for _ in range(choose.randint(1, len(added[owner]) - len(read[owner]))):
                    read[owner].append((await anext(streams[owner])).series_id)
        for owner, stream in streams.items():
            assert read[owner] + subjects(await ready(stream, clock)) == added[owner]


async def test_a_reader_with_no_room_catches_up_from_the_store(store, clock):
    async with open_scheduler(store, replying(clock, "news"), clock=clock) as scheduler:
        cramped, unread = scheduler.events(buffer=2), scheduler.events(buffer=2)
        await scheduler.add(Schedule(Once(clock.now()), "x"))
        await clock.advance()
        assert kinds(await ready(cramped, clock)) == A_RUN
    assert [event.kind async for event in unread] == A_RUN[:2]
    async with open_scheduler(store, clock=clock) as later:
        assert kinds(await ready(later.events(after=unread.cursor), clock)) == A_RUN[2:]


async def test_a_stream_starts_when_it_is_made_though_the_store_opens_it_later(store, clock):
    line = Unreliable(store_at(store, real_time=False))
    async with open_scheduler(store, clock=clock) as other, open_scheduler(line, clock=clock) as scheduler:
        other.events()
        await other.add(daily())
        line.down = True
        async with scheduler.events() as stream, scheduler.events(owner="user-1") as owners:
            assert stream.cursor is None
            await clock.advance(1)
            series = await other.add(daily("user-1"))
            line.down = False
            await clock.advance(1)
            assert [each for each in subjects(await ready(stream, clock)) if "store" not in each] == [
                series.id
            ]
            assert (subjects(await ready(owners, clock)), scheduler.problem) == ([series.id], None)


async def test_the_oldest_are_dropped_and_only_a_reader_that_needed_them_is_told(store, clock, monkeypatch):
    monkeypatch.setattr(stored, "KEPT", 500)
    async with open_scheduler(store, clock=clock) as scheduler, scheduler.events(owner="user-1") as idle:
        old = idle.cursor
        added = [(await scheduler.add(daily())).id for _ in range(30)]
        rows = await kept_rows(scheduler)
        assert 500 <= sum(len(row.body) for row in rows) < 600
        events = await ready(scheduler.events(after=old), clock)
        assert subjects(events) == ["lagged", *added[-len(rows) :]]
        assert await ready(scheduler.events(after=events[0].cursor), clock) == events[1:]
        assert await ready(scheduler.events(after=idle.cursor, owner="user-1"), clock) == []


async def test_a_process_that_falls_behind_what_is_kept_tells_its_streams(store, clock, monkeypatch):
    monkeypatch.setattr(stored, "KEPT", 100)
    async with open_scheduler(store, clock=clock) as one, open_scheduler(store, clock=clock) as other:
        stream = one.events()
        await clock.advance()
        added = await other.add_many([daily()] * 10)
        assert subjects(await ready(stream, clock)) == ["lagged", *(each.id for each in added[-3:])]


async def test_events_expire_with_history(store, clock):
    async with open_scheduler(store, replying(clock, None), clock=clock, history_age="8m") as scheduler:
        async with scheduler.events() as stream:
            cursor = stream.cursor
        await scheduler.add(daily())
        await clock.advance("6m")
        young = await scheduler.add(daily())
        await clock.advance("4m")
        assert subjects(await ready(scheduler.events(after=cursor), clock)) == ["lagged", young.id]


async def test_nothing_is_kept_until_someone_asks_and_an_observer_does_not_ask(store, clock):
    async with open_scheduler(store, replying(clock, "news"), clock=clock) as scheduler:
        scheduler.observe((seen := []).append)
        await scheduler.add(Schedule(Once(clock.now()), "x"))
        await clock.advance()
        assert (kinds(seen), await kept_rows(scheduler)) == (A_RUN, [])


async def test_an_event_is_offered_only_to_its_owners_streams_and_one_poll_serves_all(
    tmp_path, clock, monkeypatch
):
    def counted(calls, call):
        return lambda *given, **named: calls.append(call) or call(*given, **named)

    path, offers, reads = tmp_path / "s.db", [], []
    async with open_scheduler(path, clock=clock) as one, open_scheduler(path, clock=clock) as other:
        streams = [one.events(owner=f"user-{number}") for number in range(2000)]
        await clock.advance()
        monkeypatch.setattr(EventStream, "offer", counted(offers, EventStream.offer))
        monkeypatch.setattr(transactions, "read", counted(reads, transactions.read))
        await other.add(daily("user-7"))
        assert kinds(await ready(streams[7], clock)) == ["added"]
        assert (len(offers), len(reads)) == (1, 1)
        del streams
        gc.collect()
        await clock.advance()
        reads.clear()
        await clock.advance(10)
        assert not reads


async def test_erasing_an_owners_events_leaves_the_others_and_tells_nobody(store, clock):
    async with open_scheduler(store, clock=clock) as scheduler:
        async with scheduler.events() as stream:
            cursor = stream.cursor
        _, kept, _ = await scheduler.add_many(map(daily, ["user-1", "user-2", "user-1"]))
        assert await scheduler._writer.write(partial(transactions.erase, owner="user-1")) == 2
        later = await scheduler.add(daily())
        assert subjects(await ready(scheduler.events(after=cursor), clock)) == [kept.id, later.id]


async def test_an_export_has_no_events_and_a_cursor_of_another_store_has_lagged(tmp_path, clock):
    async with open_scheduler(tmp_path / "a.db", clock=clock) as scheduler, scheduler.events() as stream:
        await scheduler.add(daily())
        cursor = (await anext(stream)).cursor
    with open(tmp_path / "export", "w+b") as file:
        export_store(tmp_path / "a.db", file)
        file.seek(0)
        import_store(tmp_path / "b.db", file)
    assert cursor.partition("_")[0] not in (tmp_path / "export").read_text()
    async with open_scheduler(tmp_path / "b.db", clock=clock) as moved:
        stream = moved.events(after=cursor)
        added = await moved.add_many([daily()] * 3)
        assert subjects(await ready(stream, clock)) == ["lagged", *(each.id for each in added)]


async def test_a_stream_goes_on_after_the_record_of_what_is_kept_is_damaged(store, clock):
    async with open_scheduler(store, clock=clock) as scheduler, scheduler.events() as stream:
        await scheduler.add(daily())
        await anext(stream)
        handle = store_at(store, real_time=False)
        handle.open()
        with handle.transaction(0, write=True) as tx:
            tx.apply(Changes(notes=[("events", 0, "?")]))
        handle.close()
        await clock.advance(1)
        series = await scheduler.add(daily())
        assert subjects(await ready(stream, clock)) == ["lagged", series.id]


async def test_a_hand_edit_that_is_undone_before_any_write_makes_no_event(tmp_path, clock):
    path = tmp_path / "queue.json"
    async with open_scheduler(path, clock=clock) as scheduler, scheduler.events() as stream:
        for name in ("a-long-id-that-is-undone", "kept"):
            path.write_text(
                json.dumps([{"id": name, "scheduled_for": "2032-01-01T00:00:00Z", "context": "x"}])
            )
            assert await ready(stream, clock) == []
        series = await scheduler.add(daily())
        assert subjects(await ready(stream, clock)) == ["kept", series.id]


@pytest.mark.parametrize(
    "given", [{"after": "n_1"}, {"after": ""}, {"after": 7}, {"owner": ""}, {"buffer": 0}]
)
async def test_bad_arguments_are_refused_at_once(given, clock):
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        with pytest.raises(InvalidInput, match=next(iter(given))):
            scheduler.events(**given)
