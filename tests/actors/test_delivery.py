"""Reports reach their receivers: in order, whatever fails, and once into the session's next turn."""

import pytest

from tests.actors.support import Recorder, alerts, at
from wakeful import (
    Every,
    InvalidInput,
    NotFound,
    Once,
    Result,
    RetryLater,
    Schedule,
    Undeliverable,
    WakefulError,
    open_scheduler,
)
from wakeful.testing import crash


def numbering(clock):
    async def behaviour(wake):
        return f"{wake.name} {wake.key.rpartition(':')[2]}"

    return Recorder(clock, behaviour)


def every(period, name, **options):
    return Schedule(Every(period), "Check", name=name, **options)


class Receiver:
    """It fails with `trouble(entry)`, when that gives an error."""

    def __init__(self, trouble=lambda entry: None):
        self.trouble, self.tries, self.got = trouble, 0, []

    async def __call__(self, entry):
        self.tries += 1
        if error := self.trouble(entry):
            raise error
        self.got.append(entry)

    def texts(self, name=None):
        return [entry.text for entry in self.got if entry.kind == "report" and name in (None, entry.name)]


async def test_a_reply_goes_where_its_schedule_says_whatever_its_target(store, clock):
    default, ops = Receiver(), Receiver()
    async with open_scheduler(
        store, numbering(clock), clock=clock, notify={"default": default, "ops": ops}
    ) as scheduler:
        routes = {"plain": True, "off": False, "routed": ["ops"], "both": ["ops", "default"]}
        await scheduler.add_many(
            every("1h", name, session=name, owner="team", report=route) for name, route in routes.items()
        )
        await clock.advance("1h")
        assert await scheduler.inbox.list() == []
        with pytest.raises(InvalidInput, match=r"no receiver named 'opps'.*Did you mean 'ops'"):
            await scheduler.add(every("1h", "typo", report=["opps"]))
    assert (sorted(default.texts()), sorted(ops.texts())) == (["both 1", "plain 1"], ["both 1", "routed 1"])
    assert {(entry.owner, entry.session) for entry in ops.got} == {("team", "both"), ("team", "routed")}


async def test_an_agent_can_still_report_from_a_series_whose_reports_are_off(clock):
    async def agent(wake):
        return Result.report("urgent")

    async with open_scheduler(":memory:", agent, clock=clock, notify=(receiver := Receiver())) as scheduler:
        await scheduler.add(every("1h", "quiet", report=False))
        await clock.advance("1h")
    assert receiver.texts() == ["urgent"]


@pytest.mark.parametrize("error", [OSError("refused"), RetryLater(0, "refused")], ids=["unknown", "down"])
async def test_after_an_outage_each_series_entries_arrive_in_order_and_it_was_tried_seldom(
    file_store, clock, error
):
    down = Receiver(lambda entry: error if clock.now() < at(hours=13) else None)
    routes = {"notify": {"default": down, "ops": (ops := Receiver())}, "alerts": "ops"}
    async with open_scheduler(file_store, numbering(clock), clock=clock, **routes) as scheduler:
        await scheduler.add_many(every("1h", f"s{number}") for number in range(30))
        await clock.advance("12h")
        [health, _] = (await scheduler.status()).receivers
        assert (health.name, health.waiting, health.failing_since) == ("default", 360, at(hours=1))
        assert "refused" in health.error and "refused" in (await scheduler.inbox.list("report"))[0].error
        assert [entry.cause for entry in ops.got] == ["receiver"] and down.tries < 150
        await clock.advance("71m")
        assert await scheduler.inbox.list() == []
        assert (await scheduler.status()).receivers[0].error is None
    for number in range(30):
        assert down.texts(f"s{number}") == [f"s{number} {seq}" for seq in range(1, 14)]


async def test_entries_that_were_taken_during_an_outage_do_not_delay_the_next(clock):
    receiver = Receiver(lambda entry: OSError() if clock.now() < at(hours=2) else None)
    async with open_scheduler(":memory:", numbering(clock), clock=clock, notify=receiver) as scheduler:
        await scheduler.add_many(Schedule(Once(at(minutes=n)), "Check", name=f"s{n}") for n in range(100))
        await scheduler.add(Schedule(Once(at(hours=2)), "Check", name="late"))
        await clock.advance("119m")
        await scheduler.inbox.ack(*await scheduler.inbox.list())
        await clock.advance("12m")
    assert receiver.texts() == ["late 1"]


async def test_a_receiver_that_is_down_holds_up_no_other_and_neither_gets_an_entry_twice(clock):
    up, down = Receiver(), Receiver(lambda entry: OSError() if clock.now() < at(minutes=65) else None)
    async with open_scheduler(
        ":memory:", numbering(clock), clock=clock, notify={"a": up, "b": down}
    ) as scheduler:
        await scheduler.add(every("1h", "s", report=["a", "b"]))
        await clock.advance("61m")
        assert (up.texts(), [entry.receivers for entry in await scheduler.inbox.list()]) == (
            ["s 1"],
            [("b",)],
        )
        await clock.advance("10m")
    assert up.texts() == down.texts() == ["s 1"]


async def test_a_send_that_hangs_holds_up_only_its_own_series(clock):
    sent = []

    async def receiver(entry):
        await clock.sleep("1h" if entry.name.startswith("slow") else 0.05)
        sent.append(entry.name)

    async with open_scheduler(":memory:", numbering(clock), clock=clock, notify=receiver) as scheduler:
        names = [f"slow{number}" for number in range(100)] + [f"quick{number}" for number in range(200)]
        await scheduler.add_many(Schedule(Once(at()), "Check", name=name) for name in names)
        await clock.advance(2)
        assert sorted(sent) == sorted(names[100:])


@pytest.mark.parametrize(
    "error", [ValueError("too long"), Undeliverable("too long")], ids=["unknown", "said"]
)
async def test_a_poison_entry_holds_up_no_other_series_and_in_the_end_not_its_own(clock, error):
    receiver = Receiver(lambda entry: error if entry.text in ("bad0 1", "bad1 1", "bad2 1") else None)
    async with open_scheduler(":memory:", numbering(clock), clock=clock, notify=receiver) as scheduler:
        await scheduler.add_many(
            [*(every("10m", f"bad{number}") for number in range(3)), every("11m", "good")]
        )
        await clock.advance("11m")
        assert receiver.texts("good") == ["good 1"]
        await clock.advance("24h")
        assert receiver.texts("bad0") == [f"bad0 {seq}" for seq in range(2, 146)]
        kept = sorted(await scheduler.inbox.list(), key=lambda entry: entry.text)
        assert [(entry.text, entry.receivers) for entry in kept] == [
            (f"bad{number} 1", ()) for number in range(3)
        ]
        assert [entry.cause for entry in receiver.got].count("undeliverable") == 3
        assert (await scheduler.status()).receivers[0].error is None

        receiver.trouble = lambda entry: None
        await scheduler.inbox.release(kept[0])
        await clock.advance("2m")
        assert "bad0 1" in receiver.texts()


async def test_what_was_posted_before_there_was_a_receiver_is_sent_once_there_is(store, clock):
    async with open_scheduler(store, numbering(clock), clock=clock) as scheduler:
        await scheduler.add(every("1h", "s"))
        await clock.advance("3h")
    async with open_scheduler(store, numbering(clock), clock=clock, notify=(receiver := Receiver())):
        await clock.advance()
    assert receiver.texts() == ["s 1", "s 2", "s 3"]


async def test_one_node_sends_for_all_and_another_takes_over(postgres_url, clock):
    first, second, agent = Receiver(), Receiver(), numbering(clock)
    async with (
        open_scheduler(postgres_url, agent, clock=clock, notify=first) as one,
        open_scheduler(postgres_url, agent, clock=clock, notify=second) as two,
    ):
        await two.add(every("1h", "s"))
        await clock.advance("2h")
        await crash(one if first.got else two)
        await clock.advance("2h")
    assert sorted([first.texts(), second.texts()]) == [["s 1", "s 2"], ["s 3", "s 4"]]


async def test_a_report_joins_the_next_turn_once_whether_or_not_it_was_sent(store, clock):
    receiver = Receiver(lambda entry: OSError() if at(hours=3) <= clock.now() < at(minutes=185) else None)
    async with open_scheduler(store, numbering(clock), clock=clock, notify=receiver) as scheduler:
        await scheduler.add(every("1h", "digest", session="chat", target="spawn"))
        await scheduler.add(every("3h", "inline", session="chat"))
        await clock.advance("3h")
        async with scheduler.turn("chat") as turn:
            assert sorted(report.text for report in turn.reports) == [
                "digest 1",
                "digest 2",
                "digest 3",
                "inline 1",
            ]
            assert "digest 1" in turn.message("hello") and "inline" not in turn.message("hello")
            assert "inline 1" in turn.message("hello", history_has_wakes=False)
        await clock.advance("30m")
        async with scheduler.turn("chat") as turn:
            assert turn.message("hello") == "hello"
        assert await scheduler.inbox.list() == []
    assert sorted(receiver.texts()) == ["digest 1", "digest 2", "digest 3", "inline 1"]


async def test_a_session_that_nobody_returns_to_gathers_only_the_latest_and_none_of_a_destroyed_series(clock):
    async with open_scheduler(":memory:", numbering(clock), clock=clock, notify=Receiver()) as scheduler:
        await scheduler.add_many(
            every("1h", name, session="chat", target="spawn") for name in ("kept", "gone")
        )
        await clock.advance("50h")
        await scheduler.destroy("gone")
        async with scheduler.turn("chat") as turn:
            assert [report.text for report in turn.reports] == [f"kept {seq}" for seq in range(31, 51)]


@pytest.mark.parametrize("notify", [None, Receiver(lambda entry: RetryLater("1d"))], ids=["none", "down"])
async def test_an_unread_report_outlasts_its_run_and_is_dropped_with_an_alert(clock, notify):
    async def agent(wake):
        return "news" if wake.key.endswith(":1") else "[SILENT]"

    options = {"history_runs": 2, "history_age": "2d", "notify": notify}
    async with open_scheduler(":memory:", agent, clock=clock, **options) as scheduler:
        await scheduler.add(every("1h", "s"))
        await clock.advance("2d")
        assert [entry.text for entry in await scheduler.inbox.list("report")] == ["news"]
        await clock.advance("3h")
        assert await scheduler.inbox.list("report") == [] and "dropped" in await alerts(scheduler)


async def test_the_number_of_unread_reports_is_bounded_too(clock):
    async with open_scheduler(":memory:", numbering(clock), clock=clock, max_unread=3) as scheduler:
        await scheduler.add(every("5m", "s", max_iterations=6))
        await clock.advance("2h")
        assert [entry.text for entry in await scheduler.inbox.list("report")] == ["s 4", "s 5", "s 6"]
        assert await alerts(scheduler) == ["dropped"]


async def test_reports_for_a_receiver_that_nothing_has_raise_an_alert(tmp_path, clock):
    async with open_scheduler(tmp_path / "s.db", clock=clock) as manager:
        await manager.add(every("1h", "s", report=["ops"]))
    async with open_scheduler(tmp_path / "s.db", numbering(clock), clock=clock) as scheduler:
        await clock.advance("3h")
        assert await alerts(scheduler) == ["receiver"]


async def test_a_trial_is_sent_by_the_process_that_has_the_receiver_and_says_how_it_went(tmp_path):
    good, bad = Receiver(), Receiver(lambda entry: OSError("refused"))
    path, receivers = tmp_path / "s.db", {"default": good, "bad": bad}
    async with (
        open_scheduler(path, Recorder(None), notify=receivers) as server,
        open_scheduler(path) as other,
    ):
        await other.inbox.test()
        with pytest.raises(WakefulError, match="bad: OSError: refused"):
            await server.inbox.test("bad")
        with pytest.raises(NotFound, match="They have bad, default"):
            await other.inbox.test("ops")
        assert (await other.inbox.list(), [entry.cause for entry in good.got]) == ([], ["test"])
