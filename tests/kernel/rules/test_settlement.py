import pytest

from tests.kernel.rules.making import DUE, account, accounts_of, series_of, started
from wakeful import Budget, Once
from wakeful.kernel.model.budget import NANOS, Usage
from wakeful.kernel.model.wake import Step
from wakeful.kernel.rules import overlap, spending
from wakeful.kernel.rules.overlap import Overlap
from wakeful.kernel.rules.results import Ending, Settlement
from wakeful.kernel.rules.settlement import settle
from wakeful.kernel.settings import Settings
from wakeful.kernel.state import lease
from wakeful.kernel.time.units import HOUR, SECOND, to_datetime

SETTINGS = Settings(has_sessions=True)


def ended(series, ending, *, steps=(), now=DUE, took=SECOND):
    accounts = accounts_of(series, account(daily=Budget(usd=5)))
    run = started(series, accounts, now, SETTINGS)
    for step in steps:
        spending.spend(series, run, step, accounts, SETTINGS, live=True)
    return settle(series, ending, accounts, SETTINGS, now + took), accounts[-1].ledger


def test_a_spawned_reply_is_recorded_and_reported_and_its_one_shot_completes():
    series = series_of(Once(to_datetime(DUE)), session="chat", target="spawn")
    result, _ = ended(series, Ending("ok", reply="news", called=True))
    assert [(notice.kind, notice.text, notice.session) for notice in result.notices] == [
        ("report", "news", "chat")
    ]
    assert ([run.outcome for run in result.ended], series.status, series.lease) == (["ok"], "completed", None)


@pytest.mark.parametrize(
    ("ending", "steps", "usd", "estimated"),
    [
        (Ending("ok", called=True), [Step(NANOS // 4, None)], 0.25, False),
        (Ending("ok", called=True), [], 1, True),
        (Ending("ok", called=True), [Step(None, 1000)], 0.005, True),
        (Ending("crashed", called=True), [Step(NANOS // 4, None)], 1, True),
        (Ending("failed", called=True, spent_nothing=True), [], 0, False),
        (Ending("failed"), [], 0, False),
    ],
)
def test_the_charge_follows_the_evidence_and_the_reservation_is_given_back(ending, steps, usd, estimated):
    result, ledger = ended(series_of(run_budget=Budget(usd=1)), ending, steps=steps)
    [run] = result.ended
    assert (run.usd / NANOS, ledger.total.usd / NANOS, run.estimated, ledger.reserved) == (
        usd,
        usd,
        estimated,
        Usage(),
    )


def test_a_ledger_that_is_full_stops_the_run_and_takes_no_more():
    series = series_of()
    accounts = accounts_of(series)
    accounts[-1].ledger.tokens = 2**62
    result = spending.spend(series, started(series, accounts), Step(0, 1), accounts, SETTINGS, live=True)
    assert "ledger can hold" in result.stop and accounts[-1].ledger.tokens == 2**62


def test_only_the_last_attempt_counts_as_a_failure_and_a_streak_alerts_once():
    series, causes, now = series_of(retries=1), [], DUE
    for outcome in ["failed"] * 4 + ["ok"]:
        result, _ = ended(series, Ending(outcome, "no", called=True), now=now)
        causes.append([notice.cause for notice in result.notices])
        now = series.wake_at()
    assert causes == [[], ["failing"], [], [], ["recovered"]]


@pytest.mark.parametrize(
    ("ending", "state", "node", "verdict"),
    [
        (Ending("timed_out", resisting=True), lease.RESISTING, "node", Overlap.ALIVE),
        (Ending("ok", child="worker"), lease.DETACHED, "", Overlap.ASK),
        (Ending("crashed"), lease.DETACHED, "", Overlap.ASK),
    ],
)
def test_a_lease_that_outlasts_its_run_holds_the_series_until_it_goes_stale(ending, state, node, verdict):
    series = series_of()
    ended(series, ending)
    assert (series.lease_state, series.node) == (state, node)
    assert overlap.check(series, DUE + HOUR, Settlement()) is verdict
    assert overlap.check(series, DUE + 3 * HOUR, Settlement()) is Overlap.NONE and series.lease is None


def test_a_change_of_lease_that_is_not_in_the_table_is_refused():
    with pytest.raises(ValueError, match="cannot go from"):
        series_of().move_lease(lease.RESISTING)


def test_what_fell_due_during_a_run_is_skipped_on_record():
    series = series_of()
    result, _ = ended(series, Ending("ok"), took=2 * HOUR + SECOND)
    assert [(run.outcome, run.count) for run in result.ended] == [("skipped", 2), ("ok", 1)]
    assert series.due == DUE + 3 * HOUR
