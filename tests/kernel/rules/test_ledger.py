import pytest

from tests.kernel.rules.making import T0, account
from wakeful import Budget
from wakeful.kernel import codec
from wakeful.kernel.model.budget import DAILY, MONTHLY, TOTAL, Limits, Usage
from wakeful.kernel.rules import ledger
from wakeful.kernel.state.accounts import checked_ledger, stored_ledger
from wakeful.kernel.time.units import DAY


def spent_on(days, made):
    for day in days:
        ledger.start_day(made, T0 + day * DAY)
        ledger.charge([made], Usage(tokens=1))
    return [made.ledger.spent(window).tokens for window in (DAILY, MONTHLY, TOTAL)]


@pytest.mark.parametrize(
    ("days", "spent"),
    [([0, 0, 1], [1, 3, 3]), ([29, 30, 31, 31], [2, 2, 4]), ([5, 5, 400, 5], [3, 3, 4]), ([6, 5], [2, 2, 2])],
)
def test_each_window_adds_up_its_own_period_through_jumps_of_the_clock(days, spent):
    made = account("owner:ann", T0)
    assert spent_on(days, made) == spent
    made.ledger = checked_ledger(codec.loads(codec.dumps(stored_ledger(made.ledger))))
    assert spent_on([], made) == spent


@pytest.mark.parametrize(("window", "lifts"), [("daily", 11), ("monthly", 31), ("total", None)])
def test_a_ceiling_is_a_window_a_dimension_and_a_limit(window, lifts):
    made = account(now=T0, **{window: Budget(tokens=2)})
    spent_on([10, 10], made)
    shortage = ledger.fit([made], Usage(runs=1), None)
    assert (shortage, shortage.ceiling.window.end(T0 + 10 * DAY)) == (
        ledger.reached([made]),
        lifts and T0 + lifts * DAY,
    )
    ledger.start_day(made, T0 + (lifts or 999) * DAY)
    assert bool(ledger.fit([made], Usage(runs=1), None)) == (lifts is None)


def test_an_estimate_is_cut_to_what_is_left_and_a_run_budget_is_not():
    made, want = account(daily=Budget(tokens=5)), Usage(tokens=9, runs=1)
    assert ledger.fit([made], want, Limits(tokens=9)).spent
    assert (ledger.fit([made], want, None), want.tokens) == (None, 5)
    ledger.reserve([made], Usage(tokens=1))
    assert not ledger.fit([made], want, None).spent
