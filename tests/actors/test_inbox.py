import anyio
import pytest

from tests.actors.support import Recorder, alerts, at, outcomes, replying, taking
from wakeful import Budget, Conflict, Every, NotFound, Once, Schedule, SessionBusy, open_scheduler
from wakeful.actors.api.scheduler import crash


async def test_each_target_goes_to_its_own_place(store, clock):
    agent = replying(clock, "news")
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        for target in ("resume", "spawn", "ambient"):
            await scheduler.add(
                Schedule(Once(clock.now()), target, name=target, session="ops", target=target)
            )
        await clock.advance()
        entries = {
            (entry.kind, entry.name, entry.session, entry.text) for entry in await scheduler.inbox.list()
        }
    assert entries == {
        ("ambient", "ambient", "ops", "ambient"),
        *(("report", name, "ops", "news") for name in ("resume", "spawn")),
    }
    [resumed], [spawned] = agent.of("resume"), agent.of("spawn")
    assert (resumed.session, spawned.parent_session) == ("ops", "ops")
    assert spawned.session != "ops"
    assert resumed.prompt.startswith(
        '[Scheduled wake "resume", due 2031-01-01 00:00:00 UTC. It is now Wednesday'
    )


async def test_a_report_that_was_saved_but_not_sent_is_sent_after_a_restart(store, clock):
    agent, tried, sent = replying(clock, "news"), [], []

    async def hang(entry):
        tried.append(entry.id)
        await clock.sleep("1h")

    async def receive(entry):
        sent.append(entry.id)

    async with open_scheduler(store, agent, clock=clock, notify=hang) as scheduler:
        await scheduler.add(Schedule(Once(clock.now()), "x"))
        await clock.advance(1)
        await crash(scheduler)
    async with open_scheduler(store, agent, clock=clock, notify=receive) as scheduler:
        await clock.advance()
        assert await scheduler.inbox.list() == []
    assert len(agent.wakes) == len(sent) == 1
    assert sent == tried


async def test_delivery_is_retried_until_it_works(store, clock):
    tries = []

    async def flaky(entry):
        tries.append((entry.id, clock.now()))
        if len(tries) < 4:
            raise OSError("refused")

    async with open_scheduler(store, replying(clock, "news"), clock=clock, notify=flaky) as scheduler:
        await scheduler.add(Schedule(Once(clock.now()), "x"))
        await clock.advance("1h")
    assert tries == [(tries[0][0], at(seconds=s)) for s in (0, 5, 15, 35)]


async def test_a_task_is_claimed_finished_or_comes_back(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(
            Schedule(Every("1m"), "triage", mode="task", max_iterations=2, metadata={"team": "a"})
        )
        await clock.advance("5m")
        first, second = await scheduler.inbox.claim(by="one", lease="10m", limit=5)
        assert (first.text, first.metadata, first.key != second.key) == ("triage", {"team": "a"}, True)
        assert await scheduler.inbox.claim(by="two") == []
        with pytest.raises(Conflict, match="claimed by 'one'"):
            await scheduler.inbox.claim_entry(first, by="two")
        await scheduler.inbox.ack(first)
        with pytest.raises(NotFound):
            await scheduler.inbox.ack(second, first)
        await clock.advance("60d")
        [again] = await scheduler.inbox.claim(by="two", limit=5)
    assert (again.id, again.attempts, agent.wakes) == (second.id, 2, [])


async def test_a_host_can_have_its_own_board(store, clock):
    board = []

    async def put(entry):
        board.append(entry.key)

    async with open_scheduler(store, Recorder(clock), clock=clock, board=put) as scheduler:
        await scheduler.add(Schedule(Every("1m"), "triage", mode="task"))
        await clock.advance("3m")
        assert board == [run.key for run in reversed(await scheduler.runs())]
        assert (len(board), await scheduler.inbox.list()) == (3, [])


async def test_a_full_board_defers_its_series_and_drops_nothing(store, clock):
    async with open_scheduler(store, Recorder(clock), clock=clock, max_waiting_entries=2) as scheduler:
        await scheduler.add(Schedule(Every("1m"), "x", name="s", mode="task"))
        await scheduler.add(Schedule(Once(at(seconds=200)), "once", mode="task"))
        await clock.advance("5m")
        assert (await outcomes(scheduler, "s"), await alerts(scheduler)) == (
            ["ok", "ok", "skipped"],
            ["backlog"],
        )
        await scheduler.inbox.ack(*await scheduler.inbox.list("task"))
        await clock.advance("1m")
        assert [entry.text for entry in await scheduler.inbox.list("task")] == ["once", "x"]


async def test_a_mission_shares_a_session_and_a_budget_and_is_managed_as_one(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(
        store, agent, clock=clock, mission_session=lambda name: f"room-{name}"
    ) as scheduler:
        await scheduler.budgets.set("mission:launch", total=Budget(runs=3))
        await scheduler.add_many([Schedule(Every("1h"), "x", mode="mission", mission="launch")] * 2)
        other = await scheduler.add(Schedule(Every("9h"), "x"))
        await clock.advance("3h")
        assert [wake.session for wake in agent.wakes] == ["room-launch"] * 3
        assert [series.status for series in await scheduler.pause_mission("launch")] == ["paused"] * 2
        assert (
            len(await scheduler.resume_mission("launch"))
            == len(await scheduler.cancel_mission("launch"))
            == 2
        )
        assert [series.id for series in await scheduler.list(status="active")] == [other.id]


async def test_wakes_wait_for_the_hosts_turn_and_reports_join_the_next(store, clock):
    agent = replying(clock, "1. deploy 2. invoices")
    async with open_scheduler(store, agent, clock=clock), open_scheduler(store, clock=clock) as web:
        await web.add(Schedule(Once(at(seconds=1)), "x", name="brief", session="chat", target="spawn"))
        await web.add(Schedule(Once(at(seconds=2)), "x", session="chat"))
        async with web.turn("chat"):
            await clock.advance("5m")
        await clock.advance()
        assert agent.seconds() == [1, 300]
        with pytest.raises(ZeroDivisionError):
            async with web.turn("chat"):
                raise ZeroDivisionError
        async with web.turn("chat") as turn:
            message = turn.message("and the second?")
        assert await web.inbox.list() == []
    assert message.startswith('Report from scheduled routine "brief"')
    assert message.endswith("2. invoices\n```\n\nand the second?")


async def test_the_turn_of_a_host_that_died_lapses(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock), open_scheduler(store, clock=clock) as web:
        await web.add(Schedule(Once(at(seconds=1)), "x", session="chat"))
        async with web.turn("chat"):
            await crash(web)
        await clock.advance("1m")
    assert agent.seconds() == [30]


async def test_the_host_goes_next_however_many_wakes_queue(store, clock):
    async def talk():
        async with scheduler.turn("chat"):
            entered.append(clock.now())

    entered = []
    async with (
        open_scheduler(store, taking(clock, 10), clock=clock) as scheduler,
        anyio.create_task_group() as group,
    ):
        await scheduler.add_many([Schedule(Once(at()), "x", session="chat")] * 5)
        await clock.advance(1)
        group.start_soon(talk)
        await clock.advance("1m")
        assert await outcomes(scheduler) == ["ok"] * 5
    assert at(seconds=10) <= entered[0] <= at(seconds=11)


class MidTurn:
    """A session store whose sessions are busy for the first minute."""

    def __init__(self, clock):
        self.clock = clock

    async def begin(self, wake):
        if self.clock.now() < at(minutes=1):
            raise SessionBusy

    async def end(self, wake, outcome, reply, *, detached):
        pass


async def test_a_wake_that_waits_for_a_busy_session_blocks_neither_the_host_nor_the_queue(store, clock):
    agent = Recorder(clock)
    async with open_scheduler(store, agent, clock=clock, sessions=MidTurn(clock)) as scheduler:
        await scheduler.add(Schedule(Once(at()), "impatient", session="chat", max_lateness=20))
        await scheduler.add(Schedule(Once(at(seconds=1)), "patient", session="chat"))
        await clock.advance(5)
        async with scheduler.turn("chat"):
            await clock.advance(5)
        await clock.advance("2m")
    assert [(wake.text, time) for wake, time in zip(agent.wakes, agent.times, strict=True)] == [
        ("patient", at(minutes=1))
    ]


async def test_a_plain_function_can_receive_reports(clock):
    sent = []
    async with open_scheduler(
        ":memory:", replying(clock, "news"), clock=clock, notify=sent.append
    ) as scheduler:
        await scheduler.add(Schedule(Once(at()), "x"))
        await clock.advance("1h")
    assert [entry.text for entry in sent] == ["news"]


async def test_a_task_posted_while_the_clock_was_wrong_can_be_claimed_afterwards(store, clock):
    async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(at(days=1)), "x", mode="task"))
        for jump in ("3650d", "-3650d"):
            clock.jump(jump)
            await clock.advance(1)
        assert len(await scheduler.inbox.claim()) == 1
