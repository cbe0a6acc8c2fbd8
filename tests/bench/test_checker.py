"""The checker can fail: each test plants one fault in the evidence of a clean soak."""

import copy
import subprocess
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

from bench.soak import cron_times
from bench.soak.__main__ import gather, parse
from bench.soak.checker import check
from bench.soak.evidence import DAY, LANES, MEGABYTE, MINUTE, SECOND, Edit, Fault, Hold, Sample
from bench.soak.mix import to_micros


@pytest.fixture(scope="module")
def clean():
    evidence = gather(parse(["--virtual", "--duration=12d", "--series=200", "--no-mount", "--no-plot"]))
    assert broken(evidence) == set()
    return evidence


@pytest.fixture
def evidence(clean):
    return copy.deepcopy(clean)


def broken(evidence):
    return {promise for promise, faults in check(evidence).items() if faults}


def plain_series(evidence, trigger="cron"):
    return next(
        name
        for name, spec in evidence.specs.items()
        if getattr(spec, trigger)
        and spec.behaviour == "answers"
        and not (spec.max_iterations or spec.listens)
        and len(evidence.calls[name]) == len(evidence.history[name]) >= 5
        and {edit.verb for edit in evidence.edits[name]} <= {"add", "update"}
    )


@pytest.mark.parametrize("change", [{}, {"attempt": 2}, {"key": "recur_0:99"}])
def test_a_double_fire_is_found(evidence, change):
    calls = evidence.calls[plain_series(evidence)]
    calls.append(replace(calls[2], **change))

    assert "No occurrence starts twice" in broken(evidence)


@pytest.mark.parametrize("trigger", ["cron", "period"])
@pytest.mark.parametrize("place", [0, 2, -1])
def test_an_occurrence_that_neither_agent_nor_history_has_is_found(evidence, trigger, place):
    name = plain_series(evidence, trigger)
    del evidence.calls[name][place], evidence.history[name][place]

    assert broken(evidence) == {"Every occurrence is on record"}


HEARD = "Each signal, and each end of a followed run, is in one run or on record"
BACKFILLED = "A backfill runs what it promised, and repeats no success"


def listener(evidence, kind):
    return next(
        name
        for name, spec in evidence.specs.items()
        if getattr(spec, kind)
        and not spec.cron
        and len(evidence.calls[name]) == len(evidence.history[name]) >= 3
        and all(call.signals for call in evidence.calls[name])
    )


@pytest.mark.parametrize("kind", ["signal", "leader"])
def test_a_signal_or_a_link_that_is_lost_is_found(evidence, kind):
    name = listener(evidence, kind)
    del evidence.calls[name][1], evidence.history[name][1]

    assert HEARD in broken(evidence)


@pytest.mark.parametrize("kind", ["signal", "leader"])
@pytest.mark.parametrize("stranger", [False, True])
def test_a_signal_or_a_link_that_is_repeated_or_is_anothers_is_found(evidence, kind, stranger):
    first, second, *_ = evidence.calls[listener(evidence, kind)]
    second.signals = ("signal-0" if stranger else first.signals[0], *second.signals[1:])

    assert broken(evidence) == {HEARD}


def test_a_backfill_that_repeats_a_success_or_drops_a_run_is_found(evidence):
    name = plain_series(evidence)
    history, done = evidence.history[name], evidence.history[name][0]
    evidence.edits[name].append(Edit("backfill", done.ended + 1, done.ended + 1, dues=(done.due,)))
    assert broken(evidence) == {BACKFILLED}

    history.append(done._replace(key="recur_0:99", source="backfill", manual=True, started=done.ended + 2))
    assert "repeats" in check(evidence)[BACKFILLED][0]


def test_a_record_of_a_run_that_the_agent_never_saw_is_found(evidence):
    del evidence.calls[plain_series(evidence)][2]

    assert broken(evidence) == {"History agrees with the agent"}


def test_an_overlap_is_found(evidence):
    calls = evidence.calls[plain_series(evidence)]
    calls[2].ended = calls[3].began + SECOND

    assert broken(evidence) == {"No series or session overlaps itself"}


def test_a_ledger_that_is_out_by_a_millionth_is_found(evidence):
    evidence.spent += 1

    assert broken(evidence) == {"The ledger adds up"}


def test_spend_that_is_booked_to_the_wrong_owner_is_found(evidence):
    evidence.owners_spent["user-0"] -= 1
    evidence.owners_spent["user-1"] = evidence.owners_spent.get("user-1", 0) + 1

    assert broken(evidence) == {"The ledger adds up"}


CRASHED = "A run is on record as crashed only if its process was struck"
LANED = "Each lane keeps to its series, its limit, its rate and its holds"


@pytest.mark.parametrize(
    ("kind", "seconds", "other_process", "excused"),
    [
        ("rolling restart", 20, False, False),
        ("freeze", 2, False, False),
        ("kill", 1, True, False),
        ("kill", 1, False, True),
        ("freeze", 20, False, True),
    ],
)
def test_a_crash_on_record_needs_a_fault_that_explains_it(evidence, kind, seconds, other_process, excused):
    name = plain_series(evidence)
    call, history = evidence.calls[name][2], evidence.history[name]
    history[2] = history[2]._replace(outcome="crashed", reason="its process died")
    node = -1 if other_process else call.node
    evidence.faults = [Fault(kind, call.began, call.began + seconds * SECOND, node)]

    assert any(call.key in fault for fault in check(evidence)[CRASHED]) != excused


def moved_to(lane, evidence, count):
    """The first call of each of `count` series, which are now that lane's."""
    names = [
        name for name, spec in evidence.specs.items() if spec.behaviour == "answers" and evidence.calls[name]
    ]
    for name in names[:count]:
        evidence.specs[name] = evidence.specs[name]._replace(lane=lane)
        for call in evidence.calls[name]:
            call.lane = lane
    return names[:count]


def test_a_lane_past_its_limit_is_found(evidence):
    for name in moved_to("narrow", evidence, LANES["narrow"].limit + 1):
        call = evidence.calls[name][0]
        call.began, call.ended = evidence.began, evidence.began + SECOND

    assert any("beside 3 others" in fault for fault in check(evidence)[LANED])


def test_a_lane_past_its_rate_is_found(evidence):
    for name in moved_to("paced", evidence, LANES["paced"].a_second + 1):
        evidence.history[name] = [entry._replace(started=evidence.began) for entry in evidence.history[name]]

    assert any("more than 3 runs started" in fault for fault in check(evidence)[LANED])


def test_a_run_in_a_held_lane_is_found(evidence):
    name = plain_series(evidence)
    started = evidence.history[name][0].started
    evidence.holds.append(Hold(evidence.specs[name].lane, started - 1, started + 1))

    assert broken(evidence) == {LANED}


def test_a_run_at_another_lanes_agent_is_found(evidence):
    evidence.calls[plain_series(evidence)][0].lane = "another"

    assert broken(evidence) == {LANED}


@pytest.mark.parametrize("after", [{}, {"run a:1": "ok, 0.002"}])
def test_what_a_migration_loses_or_changes_is_found(evidence, after):
    evidence.before_migration, evidence.after_migration = {"run a:1": "ok, 0.001"}, after

    assert broken(evidence) == {"The migration from format 1 loses nothing"}


@pytest.mark.parametrize("journal", [False, True])
@pytest.mark.parametrize("grows", [False, True])
def test_a_store_that_keeps_growing_is_found(evidence, journal, grows):
    evidence.history_age, evidence.oldest_kept, evidence.is_journal = 3 * DAY, {}, journal
    span = evidence.ended - evidence.began
    evidence.sizes = [
        (evidence.began + span * i // 400, MEGABYTE + 5000 * i * grows + 100_000 * (i % 50) * journal)
        for i in range(400)
    ]

    assert broken(evidence) == ({"The store's size levels off"} if grows else set())


def test_a_report_past_its_age_is_found(evidence):
    evidence.history_age, evidence.faults[:] = 3 * DAY, [f._replace(ended=f.began) for f in evidence.faults]
    evidence.oldest_kept = {"report": evidence.began}

    assert "a report from" in check(evidence)["The store stays within its retention"][0]


def test_history_past_its_retention_is_found(evidence):
    evidence.most_runs_kept = 101

    assert broken(evidence) == {"The store stays within its retention"}


@pytest.mark.parametrize("leak", [(2**20, 0, 0), (0, 1, 0), (0, 0, 10)])
def test_a_leak_is_found(evidence, leak):
    evidence.samples = [
        Sample(i * MINUTE, 1, "ticker", *(100 + i * rate for rate in leak)) for i in range(40)
    ]

    assert broken(evidence) == {"Memory, descriptors and tasks stay flat"}


def test_the_checker_imports_nothing_of_the_scheduler():
    code = "import sys, bench.soak.checker; assert not {'wakeful', 'croniter'} & set(sys.modules)"

    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize(
    ("expr", "after", "expected"),
    [
        ("30 2 * * *", "2031-03-09T00:00-05:00", "2031-03-09T03:00-04:00"),  # the end of the gap
        ("*/30 2 * * *", "2031-03-09T00:00-05:00", "2031-03-10T02:00-04:00"),
        ("30 1 * * *", "2031-11-02T01:30-04:00", "2031-11-03T01:30-05:00"),  # once in the fold
        ("*/30 1 * * *", "2031-11-02T01:30-04:00", "2031-11-02T01:00-05:00"),
        ("0 9 15 * 0", "2031-01-01T00:00-05:00", "2031-01-05T09:00-05:00"),  # either day
        ("0 9 */2 * 6", "2031-01-01T00:00-05:00", "2031-01-11T09:00-05:00"),  # both
    ],
)
def test_its_own_cron_times_follow_debian(expr, after, expected):
    start, end = (to_micros(datetime.fromisoformat(text)) for text in (after, expected))

    assert cron_times.after(expr, "America/New_York", start) == end
