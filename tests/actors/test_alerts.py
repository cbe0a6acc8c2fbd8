"""Failures are told to the user and the operator, and an alert lasts as long as its cause."""

import pytest

from tests.actors.support import Recorder, alerts, at, taking
from wakeful import AgentFailed, Budget, Every, Once, Schedule, open_scheduler


def failing(clock, reason, **how):
    """`reason()` gives None for a run that works."""

    async def behaviour(wake):
        if text := reason():
            raise AgentFailed(text, **how)
        await wake.spend(usd=0.3)

    return Recorder(clock, behaviour)


async def test_a_final_failure_is_told_to_its_user_and_to_the_operator(store, clock):
    user, operator = [], []
    routes = {"notify": {"default": user.append, "ops": operator.append}, "alerts": ["ops"]}
    async with open_scheduler(store, failing(clock, lambda: "no luck"), clock=clock, **routes) as scheduler:
        await scheduler.add(Schedule(Once(at(minutes=20)), "Call the dentist", session="chat", owner="team"))
        await clock.advance("1h")
        async with scheduler.turn("chat") as turn:
            assert "gave no answer: no luck" in turn.message("Did you?")
    assert [(entry.kind, entry.cause, entry.session, entry.owner) for entry in user + operator] == [
        ("report", "failed", "chat", "team"),
        ("alert", "failing", None, "team"),
    ]
    assert "Call the dentist" in user[0].text


async def test_a_one_shot_that_comes_too_late_is_told_of_and_one_that_is_cancelled_is_not(clock):
    async with open_scheduler(":memory:", taking(clock, "5m"), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(at()), "First", session="chat"))
        await scheduler.add(Schedule(Once(at(seconds=1)), "Late", session="chat", max_lateness="1m"))
        unwanted = await scheduler.add(Schedule(Once(at(seconds=2)), "Unwanted", session="chat"))
        await clock.advance("2m")
        await scheduler.cancel(unwanted)
        [report] = await scheduler.inbox.list()
        assert "later than its max_lateness" in report.text and "Its task: Late" in report.text


async def test_a_new_cause_is_a_new_alert_and_the_all_clear_closes_it(store, clock):
    def reason():
        day = clock.now().day
        return "529 overloaded" if day == 2 else f"401 key revoked (request req_{day}x)" if day < 7 else None

    async with open_scheduler(store, failing(clock, reason), clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1d"), "Check", session="chat"))
        seen = []
        scheduler.observe(lambda event: event.entry and seen.append(event.entry.cause))
        await clock.advance("5d")
        [alert] = await scheduler.inbox.list("alert")
        assert "key revoked" in alert.text and (seen.count("failing"), seen.count("failed")) == (2, 5)
        await clock.advance("1d")
        [alert] = await scheduler.inbox.list("alert")
        assert alert.cause == "recovered" and "It had been failing: 401 key revoked" in alert.text


async def test_the_user_of_a_frequent_series_hears_of_one_cause_once_a_day(clock):
    async with open_scheduler(":memory:", failing(clock, lambda: "no luck"), clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("5m"), "Check", session="chat"))
        await clock.advance("19h")
        assert len(await scheduler.inbox.list("report")) == 1


@pytest.mark.parametrize(("failures", "told"), [(2, []), (99, ["failing"])])
async def test_the_first_alert_comes_with_the_first_attempt_that_is_worth_knowing_of(clock, failures, told):
    agent = failing(clock, lambda: "no luck" if len(agent.wakes) <= failures else None)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("5m"), "Check", retries=10))
        await clock.advance("6m")
        assert await alerts(scheduler) == told


@pytest.mark.parametrize(("spent_nothing", "attempts"), [(True, 4), (False, 1)])
async def test_a_reminder_is_tried_again_only_while_it_is_known_to_have_done_nothing(
    clock, spent_nothing, attempts
):
    agent = failing(clock, lambda: "no luck", spent_nothing=spent_nothing)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(
            Schedule(Once(at(minutes=20)), "Remind", owner="chat", session="chat"), by_agent=True
        )
        await clock.advance("1h")
        assert (len(agent.wakes), len(await scheduler.inbox.list("report"))) == (attempts, 1)


@pytest.mark.parametrize(("retries", "told"), [(0, ["failed", "interrupted"]), (1, [])])
async def test_a_run_that_a_shutdown_cuts_short_is_told_of_unless_it_is_tried_again(
    store, clock, retries, told
):
    async with open_scheduler(store, taking(clock, "10m"), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(at()), "Check", session="chat", retries=retries))
        await clock.advance("1m")
    async with open_scheduler(store, clock=clock) as scheduler:
        assert sorted(entry.cause for entry in await scheduler.inbox.list()) == told


@pytest.mark.parametrize(
    ("scope", "whose"), [("store", (None, None, {})), ("owner:team", ("team", "chat", {"a": 1}))]
)
@pytest.mark.parametrize("end", ["raised", "midnight"])
async def test_a_ceilings_alert_is_for_whoever_it_belongs_to_and_closes_with_it(clock, scope, whose, end):
    async with open_scheduler(":memory:", failing(clock, lambda: None), clock=clock) as scheduler:
        await scheduler.budgets.set(scope, daily=Budget(usd=0.5))
        await scheduler.add(Schedule(Every("7h"), "Check", session="chat", owner="team", metadata={"a": 1}))
        await clock.advance("22h")
        [alert] = await scheduler.inbox.list("alert")
        assert (alert.owner, alert.session, alert.metadata) == whose
        await (scheduler.budgets.set(scope, daily=Budget(usd=9)) if end == "raised" else clock.advance("3h"))
        assert await alerts(scheduler) == []


async def test_an_alert_of_a_long_wait_closes_when_nothing_waits(clock):
    async with open_scheduler(":memory:", taking(clock, "15m"), clock=clock) as scheduler:
        await scheduler.add_many([Schedule(Once(at()), "Check", session="chat")] * 2)
        await clock.advance("14m")
        assert await alerts(scheduler) == ["waiting"]
        await clock.advance("20m")
        assert await alerts(scheduler) == []
