import pytest

from tests.kernel.rules.making import DUE, T0, account, accounts_of, decide, series_of, started
from wakeful import Budget, Cron, EntryKind, Once
from wakeful.kernel.model.budget import NANOS, Usage
from wakeful.kernel.rules import admission, deadlines, lifecycle
from wakeful.kernel.rules.admission import Post, Skip, Start
from wakeful.kernel.rules.obstacles import Conditions
from wakeful.kernel.rules.results import Settlement
from wakeful.kernel.rules.waiting import Wait
from wakeful.kernel.settings import Settings
from wakeful.kernel.time.units import DAY, HOUR, MINUTE, to_datetime

ONCE = Once(to_datetime(DUE))


def store(spent=0, reserved=0):
    made = account(daily=Budget(usd=2))
    made.ledger.usd, made.ledger.held_usd = spent * NANOS, reserved * NANOS
    return made


def test_a_due_series_starts_with_its_session_and_its_run_budget():
    series = series_of(session="chat", run_budget=Budget(usd=1))
    assert decide(series)[1] == Start("chat", Usage(usd=NANOS, runs=1))
    accounts = accounts_of(series, store())
    run = started(series, accounts)
    assert (run.attempt, series.running(), series.turn, series.due) == (1, run, "chat", DUE + HOUR)
    assert [each.ledger.reserved for each in accounts] == [Usage(usd=NANOS, runs=1)] * 2


def test_nothing_is_due_early_or_while_paused():
    series = series_of()
    assert admission.next_occurrence(series, Conditions(DUE - 1, Settings()), Settlement()) is None
    lifecycle.pause(series, T0)
    assert admission.next_occurrence(series, Conditions(DUE, Settings()), Settlement()) is None


def test_one_occurrence_stands_for_all_that_were_missed():
    run = decide(series_of(), now=DUE + 5 * HOUR + MINUTE)[0].run
    assert (run.first_due, run.due, run.count) == (DUE, DUE + 5 * HOUR, 6)


@pytest.mark.parametrize(("waiting", "kind"), [(1, Post), (2, Skip)])
def test_a_task_is_posted_while_the_inbox_has_room(waiting, kind):
    settings = Settings(max_waiting_entries=2)
    assert (
        type(decide(series_of(mode="task"), settings=settings, entries={EntryKind.TASK: waiting})[1]) is kind
    )


def test_booked_spend_skips_a_recurring_series_and_holds_a_one_shot_until_tomorrow():
    series, once, full = series_of(), series_of(ONCE), store(spent=2)
    skip, wait = (decide(each, accounts_of(each, full))[1] for each in (series, once))
    assert (type(skip), skip.alert.cause) == (Skip, "ceiling")
    assert (type(wait), wait.until, wait.alert, wait.reason) == (Wait, T0 + DAY, None, skip.reason)


@pytest.mark.parametrize(
    ("conditions", "reserved", "cause", "has_room"),
    [
        ({"turns": {"chat": 2}}, 2, "session:chat", False),
        ({"host_turns": {"chat": DUE + 1}}, 0, "session:chat", False),
        ({"queues": {"session:chat"}}, 0, "session:chat", True),
        ({}, 2, "reserved:store", False),
        ({"queues": {"reserved:store"}}, 0, "reserved:store", True),
    ],
)
def test_it_waits_for_its_session_first_and_behind_those_who_already_wait(
    conditions, reserved, cause, has_room
):
    series = series_of(session="chat", run_budget=Budget(usd=1))
    wait = decide(series, accounts_of(series, store(reserved=reserved)), **conditions)[1]
    assert (wait.cause, wait.has_room) == (cause, has_room)


@pytest.mark.parametrize(("stalled", "kind"), [(set(), Start), ({"session:chat"}, Wait)])
def test_one_that_was_called_passes_the_queue_unless_the_one_before_it_was_turned_back(stalled, kind):
    series = series_of(session="chat")
    series.called_for = ["session:chat"]
    assert type(decide(series, queues={"session:chat"}, stalled=stalled)[1]) is kind


def test_a_spent_ceiling_is_seen_before_a_busy_session():
    series = series_of(ONCE, session="chat")
    assert decide(series, accounts_of(series, store(spent=2)), turns={"chat": 2})[1].cause.startswith(
        "ceiling:store"
    )


@pytest.mark.parametrize(
    ("options", "late", "reason"),
    [
        ({"max_lateness": "5m"}, 6 * MINUTE, "max_lateness"),
        ({"active_hours": "01:00-01:30"}, 40 * MINUTE, "active hours"),
    ],
)
def test_what_is_too_late_is_skipped_unless_someone_asked_for_it(options, late, reason):
    series = series_of(Cron("0 1 * * *"), **options)
    assert reason in decide(series, now=DUE + late)[1].reason
    lifecycle.ask_to_run(series, None, T0)
    assert type(decide(series, now=DUE + late)[1]) is Start


def test_expiry_skips_what_is_late_and_looks_again_at_what_a_newer_occurrence_has_saved():
    daily, often = series_of(Cron("0 1 * * *"), max_lateness="90m"), series_of(max_lateness="90m")
    assert daily.expires_at() == often.expires_at() == DUE + 90 * MINUTE + 1
    conditions = Conditions(daily.expires_at(), Settings())
    assert [run.outcome for run in deadlines.meet(daily, conditions, (), held=False).ended] == ["skipped"]
    assert (deadlines.meet(often, conditions, (), held=False).ended, often.expires_at()) == (
        (),
        DUE + 150 * MINUTE + 1,
    )
