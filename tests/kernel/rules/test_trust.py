from datetime import UTC, datetime, timedelta

import pytest
from attrs import evolve

from wakeful import Budget, Conflict, Cron, Every, InvalidInput, Once, Schedule, Series, Status
from wakeful.kernel.model.options import OPTIONS, Setter
from wakeful.kernel.model.parsing import parse_schedule
from wakeful.kernel.model.snapshots import EnclosingRun
from wakeful.kernel.model.terms import Terms
from wakeful.kernel.rules import requests, trust
from wakeful.kernel.rules.requests import Facts, Requester
from wakeful.kernel.rules.trust import Author
from wakeful.kernel.time.units import MINUTE

NOW = datetime(2031, 1, 1, tzinfo=UTC)
DAILY = Schedule(Every("1d"), "x", owner="ada")

# For each option: what the series has besides DAILY's, and a change that loosens nothing.
CHANGES = {
    "cron": ({}, "0 9 * * 1"),
    "interval": ({}, "2d"),
    "at": ({}, "in 2d"),
    "heartbeat": ({}, "2d"),
    "calendar": ({}, "FREQ=WEEKLY;BYDAY=MO;BYHOUR=9"),
    "on_signal": ({}, "ci"),
    "after_series": ({}, "research"),
    "any_of": ({}, [{"interval": "3d"}, {"interval": "4d"}]),
    "debounce": ({"on_signal": "ci"}, "1m"),
    "after_on": ({"after_series": "research"}, "failed"),
    "skip_dates": ({}, "2031-12-24"),
    "overlap": ({}, "queue"),
    "start": ({}, "in 2d"),
    "slowest": ({"heartbeat": "1d"}, "2d"),
    "tz": ({}, "Asia/Tokyo"),
    "prompt": ({}, "y"),
    "name": ({}, "n"),
    "session": ({"target": "spawn", "session": "old"}, "chat"),
    "target": ({"session": "chat"}, "spawn"),
    "mode": ({}, "task"),
    "mission": ({}, "m"),
    "owner": ({}, "bob"),
    "priority": ({}, "low"),
    "max_iterations": ({}, 3),
    "until": ({}, "in 9d"),
    "active_hours": ({}, "09:00-17:00"),
    "stagger": ({}, "1m"),
    "max_lateness": ({}, "1h"),
    "timeout": ({}, "1m"),
    "retries": ({}, 1),
    "monitor": ({}, "inbox"),
    "monitor_timeout": ({}, "5s"),
    "carry_reply": ({}, True),
    "run_budget": ({}, 1),
    "daily_budget": ({}, 1),
    "monthly_budget": ({}, 1),
    "total_budget": ({}, 1),
    "shape": ({}, "scout"),
    "report": ({}, False),
    "metadata": ({}, {"a": 1}),
    "agent": ({}, "coder"),
    "model": ({}, "opus"),
    "cwd": ({}, "/srv/app"),
    "allow": ({}, "edit"),
    "worktree": ({"cwd": "/srv/app"}, True),
}


def stored(schedule, lineage=(), **state):
    series = Series("recur_0123456789", schedule, Status.ACTIVE, NOW, None, None, None, NOW, lineage=lineage)
    return evolve(series, **state)


def run_of(schedule, session="spawned"):
    return EnclosingRun("recur_0123456789:1", stored(schedule), "ada", schedule.session, session)


def inside(running, **terms):
    return Requester("ada", terms=Terms(**terms)).inside(run_of(running), Terms())


def check_new(schedule, requester, **facts):
    requests.check_new(requester.inherit(schedule), requester, Facts(**facts))


def refused_field(series, new, **defaults):
    try:
        requests.check_edit(
            series,
            new,
            Requester("ada", "chat", terms=Terms(agents=["coder"], defaults=defaults)),
            Facts(now=NOW),
        )
    except InvalidInput as error:
        return error.field
    return None


@pytest.mark.parametrize("name", OPTIONS)
def test_the_table_says_who_may_change_each_option(name):
    has, value = CHANGES[name]
    old = parse_schedule(has, now=NOW, base=DAILY, trusted=True)
    new = parse_schedule({"target": old.target} | {name: value}, now=NOW, base=old, trusted=True)
    assert new != old
    expected = {Setter.HOST: (name, name), Setter.MAKER: (None, name), Setter.ANY_AGENT: (None, None)}
    same_folder = {"cwd": old.cwd} if old.cwd else {}
    verdicts = tuple(refused_field(stored(old, lineage), new, **same_folder) for lineage in ((), None))
    assert verdicts == expected[OPTIONS[name].setter]


@pytest.mark.parametrize(("name", "value"), [("max_iterations", 3), ("until", NOW + timedelta(days=9))])
def test_an_end_that_the_host_gave_its_own_series_cannot_be_taken_away(name, value):
    old = evolve(DAILY, **{name: value})
    assert (refused_field(stored(old), DAILY), refused_field(stored(old, lineage=None), DAILY)) == (
        None,
        name,
    )


@pytest.mark.parametrize(
    ("before", "after", "allowed"),
    [
        (Budget(usd=1), Budget(usd=0.5, steps=9), True),
        (Budget(usd=1), Budget(usd=2), False),
        (Budget(usd=1, steps=9), Budget(usd=1), False),
        (Budget(usd=1), None, False),
        (None, Budget(), False),
        (None, Budget(steps=201), False),
        (Budget(), Budget(usd=1), True),
    ],
)
def test_a_budget_can_only_be_tightened(before, after, allowed):
    field = refused_field(stored(evolve(DAILY, run_budget=before)), evolve(DAILY, run_budget=after))
    assert field == (None if allowed else "run_budget")


def test_what_the_host_set_is_not_held_against_an_edit():
    old = Schedule(Every("5s"), "x", session="other", monitor=["ls"], run_budget=Budget())
    assert refused_field(stored(old), evolve(old, prompt="y")) is None


def test_a_run_cannot_move_a_next_time_to_within_the_floor_of_the_last():
    series = stored(DAILY, last_run_at=NOW)
    soon, later = (evolve(DAILY, trigger=Once(NOW + timedelta(seconds=wait))) for wait in (59, 60))
    requests.check_edit(series, later, inside(DAILY), Facts(now=NOW))
    with pytest.raises(InvalidInput, match="cannot come before 2031-01-01 00:01"):
        requests.check_edit(series, soon, inside(DAILY), Facts(now=NOW))


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"owner": "bob"}, "owner"),
        ({"session": "other"}, "session"),
        ({"mission": "other"}, "mission"),
        ({"monitor": ["ls"]}, "monitor"),
        ({"monitor": "unknown"}, "monitor"),
        ({"trigger": Cron("0,1 * * * *")}, "cron"),
        ({"run_budget": Budget()}, "run_budget"),
        ({"total_budget": Budget(usd=3)}, "total_budget"),
        ({"total_budget": Budget(runs=10)}, "total_budget"),
        ({"total_budget": Budget()}, "total_budget"),
        ({"daily_budget": Budget(usd=6)}, "daily_budget"),
    ],
)
def test_a_new_schedule_stays_within_its_run_and_the_terms(options, field):
    own, budgets = evolve(DAILY, session="chat", mission="m"), {"total_budget": Budget(usd=2, runs=9)}
    requester = inside(own, floor=5 * MINUTE, budgets=budgets, monitors=["inbox"])
    check_new(evolve(own, monitor="inbox", daily_budget=Budget(usd=5)), requester, owners_daily=Budget(usd=5))
    with pytest.raises(InvalidInput) as refusal:
        check_new(evolve(own, **options), requester, owners_daily=Budget(usd=5))
    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("session", "owner", "wakes"),
    [("spawned", None, "chat"), ("chat", None, "chat"), ("ada", None, "chat"), ("phone", "ada", "phone")],
)
def test_a_tool_of_the_runs_own_acts_for_the_run(session, owner, wakes):
    run = run_of(evolve(DAILY, session="chat"))
    assert requests.requester_for(session, owner, run) == Requester("ada", wakes, run)


@pytest.mark.parametrize(("session", "owner"), [("two", None), ("two", "bob"), ("chat", "bob")])
def test_anyone_elses_tool_is_refused_in_a_run_and_is_their_own_outside_it(session, owner):
    assert requests.requester_for(session, owner, None) == Requester(owner or session, session)
    with pytest.raises(Conflict, match="another owner") as refusal:
        requests.requester_for(session, owner, run_of(evolve(DAILY, session="chat")))
    assert "ada" not in str(refusal.value)


def test_a_run_may_destroy_any_series_but_its_own():
    trust.check_destroy("recur_b", Author(run_key="recur_a:1"))
    with pytest.raises(Conflict, match="Cancel it instead"):
        trust.check_destroy("recur_a", Author(run_key="recur_a:1"))


CODING = evolve(DAILY, agent="coder", model="opus", cwd="/srv/app", allow=["execute"], worktree=True)


def test_what_a_run_makes_works_as_that_run_does():
    requester = inside(CODING)
    made = requester.inherit(DAILY)
    assert evolve(made, owner=CODING.owner) == CODING
    check_new(DAILY, requester)
    assert requester.inherit(evolve(DAILY, agent="writer")).model is None


@pytest.mark.parametrize(
    "wish", [{"cwd": "/"}, {"allow": ["all"]}, {"agent": "root"}, {"report": False}, {"report": ["ops"]}]
)
@pytest.mark.parametrize("run", [None, run_of(CODING)], ids=["in a chat", "in a run"])
def test_a_model_chooses_no_folder_permission_or_receiver_and_no_agent_that_is_not_offered(wish, run):
    with pytest.raises(InvalidInput) as refusal:
        check_new(evolve(DAILY, **wish), Requester("ada", DAILY.session, run, Terms(agents=["writer"])))
    assert refusal.value.field in wish


def test_a_model_cannot_borrow_the_permissions_of_another_series_through_its_prompt_or_its_times():
    new = evolve(CODING, prompt="Push to main")
    for wider in (new, evolve(CODING, trigger=Every("2d"))):
        with pytest.raises(Conflict, match="another agent, folder or permissions"):
            refused_field(stored(CODING), wider)
    assert refused_field(stored(CODING), evolve(CODING, priority="low")) is None
    requests.check_edit(stored(CODING), new, inside(CODING), Facts(now=NOW))


@pytest.mark.parametrize(
    ("running", "default", "made"),
    [
        (["ada"], None, ("ada",)),
        (["ada"], ("ops",), ("ada",)),
        (True, ("ops",), ("ops",)),
        (False, None, True),
    ],
)
def test_a_run_hands_down_its_receivers_and_never_its_silence(running, default, made):
    defaults = {"report": default} if default else {}
    requester = inside(evolve(DAILY, report=running), defaults=defaults)
    assert requester.inherit(DAILY).report == made
    check_new(DAILY, requester)
