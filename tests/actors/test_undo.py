"""Undoing an acknowledgement, and clearing the inbox."""

import anyio
import pytest

from wakeful import Every, NotFound, Schedule, open_scheduler
from wakeful.actors.transactions import inbox
from wakeful.kernel.model.snapshots import EntryKind
from wakeful.kernel.state.entries import ACKED_KINDS, Notice


async def agent(wake):
    return wake.text


async def hidden(scheduler):
    return await scheduler._writer.read(lambda work: work.tx.entries(ACKED_KINDS, limit=100))


async def ids(scheduler, kind=None):
    return [entry.id for entry in await scheduler.inbox.list(kind)]


async def test_an_entry_comes_back_for_an_hour_and_a_workers_does_not(store, clock):
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1m"), "sweep", mode="task", max_iterations=3, owner="user-1"))
        await clock.advance("3m")
        worked, claimed = await scheduler.inbox.claim(limit=2)
        *_, free = await scheduler.inbox.list()
        await scheduler.inbox.ack(worked, free, free)
        await scheduler.inbox.ack(claimed, undoable=True)
        assert (await ids(scheduler), len(await hidden(scheduler))) == ([], 2)
        with pytest.raises(NotFound):
            await scheduler.inbox.get((await hidden(scheduler))[0].id)
        with pytest.raises(NotFound):
            await scheduler.for_owner("user-2").inbox.restore(free)
        await clock.advance("59m")
        assert await scheduler.for_owner("user-1").inbox.restore(worked, claimed) == 1
        assert [entry.id for entry in await scheduler.inbox.claim(limit=9)] == [claimed.id]
        await clock.advance("1m")
        with pytest.raises(NotFound, match="within 1h"):
            await scheduler.inbox.restore(free)
        await clock.advance("1h")
        assert not await hidden(scheduler)


async def test_clearing_goes_by_pages_and_its_undo_brings_back_only_what_it_took(store, clock, monkeypatch):
    monkeypatch.setattr(inbox, "_PAGE", 2)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1m"), "news"))
        await scheduler.add(Schedule(Every("5m"), "sweep", mode="task"))
        await clock.advance("7m")
        read, *others = await ids(scheduler, "report")
        await scheduler.inbox.ack(read)
        cleared = await scheduler.inbox.clear(before=clock.now())
        assert (cleared.count, await ids(scheduler, "report")) == (5, others[-1:])
        assert (await scheduler.inbox.clear()).count == 1
        assert await scheduler.inbox.unclear(cleared.undo) == 5
        assert (await ids(scheduler, "report"), len(await ids(scheduler, "task"))) == (others[:-1], 1)


async def test_a_restored_entry_goes_only_to_the_receivers_that_have_not_had_it(file_store, clock):
    sent, mended = [], anyio.Event()

    async def quick(entry):
        sent.append("quick")

    async def overtaken(entry):
        await scheduler.inbox.ack(entry)
        sent.append("overtaken")

    async def down(entry):
        if not mended.is_set():
            raise OSError("no route")
        sent.append("down")

    receivers = {"quick": quick, "overtaken": overtaken, "down": down}
    async with open_scheduler(file_store, agent, clock=clock, notify=receivers) as scheduler:
        await scheduler.add(Schedule(Every("1m"), "news", max_iterations=1, report=list(receivers)))
        await clock.advance("2m")
        mended.set()
        [row] = await hidden(scheduler)
        await scheduler.inbox.restore(row.id.partition("-")[2])
        await clock.advance("20m")
        assert (sorted(sent), await ids(scheduler, "report")) == (["down", "overtaken", "quick"], [])


async def test_a_report_that_was_acknowledged_during_its_turn_joins_no_other(file_store, clock):
    async with open_scheduler(file_store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1m"), "news", session="chat", max_iterations=1))
        await clock.advance("1m")
        async with scheduler.turn("chat") as turn:
            [report] = turn.reports
            await scheduler.inbox.ack(report)
        await scheduler.inbox.restore(report)
        async with scheduler.turn("chat") as turn:
            assert (turn.reports, await ids(scheduler)) == ((), [report.id])


async def test_destroy_and_purge_erase_what_could_be_restored(store, clock):
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        destroyed = await scheduler.add(Schedule(Every("1m"), "news"))
        await scheduler.add(Schedule(Every("1m"), "sweep", mode="task", owner="user-1"))
        await scheduler._writer.write(lambda work: work.post(Notice(EntryKind.ALERT, "About user-1.")))
        await clock.advance("1m")
        assert (await scheduler.inbox.clear(None)).count == 3
        await scheduler.destroy(destroyed)
        assert len(await hidden(scheduler)) == 2
        await scheduler.purge("user-1")
        assert not await hidden(scheduler)


async def test_an_acknowledged_alert_comes_back_only_while_its_cause_lasts(file_store, clock):
    async with open_scheduler(file_store, agent, clock=clock) as scheduler:
        write = scheduler._writer.write
        await write(lambda work: work.post(Notice(EntryKind.ALERT, "It is down.", topic="down")))
        [alert] = await scheduler.inbox.list()
        await clock.advance("30m")
        await scheduler.inbox.ack(alert)
        await clock.advance("45m")
        assert await scheduler.inbox.restore(alert) == 1
        await scheduler.inbox.ack(alert)
        await write(lambda work: work.alerts.close("down"))
        with pytest.raises(NotFound):
            await scheduler.inbox.restore(alert)
