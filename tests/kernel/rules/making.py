"""Series, accounts and runs for testing the rules, with no store."""

from datetime import UTC, datetime

from wakeful import Every, Schedule
from wakeful.kernel.model.budget import ceilings_of, limits_of
from wakeful.kernel.rules import admission, ledger, lifecycle
from wakeful.kernel.rules.admission import Start
from wakeful.kernel.rules.obstacles import Conditions
from wakeful.kernel.rules.results import Settlement
from wakeful.kernel.settings import Settings
from wakeful.kernel.state.accounts import Account
from wakeful.kernel.state.spec import definition_of
from wakeful.kernel.time.units import HOUR, to_micros

T0 = to_micros(datetime(2031, 1, 1, tzinfo=UTC))
DUE = T0 + HOUR


def series_of(trigger=None, **options):
    """Made at T0, and hourly unless it is given a trigger."""
    return lifecycle.create(1, "recur_1", definition_of(Schedule(trigger or Every("1h"), "x", **options)), T0)


def account(scope="store", now=DUE, **budgets):
    made = Account(scope, ceilings=ceilings_of({window: limits_of(each) for window, each in budgets.items()}))
    ledger.start_day(made, now)
    return made


def accounts_of(series, *shared):
    return [Account("series:recur_1", series.ledger, series.spec.ceilings), *(shared or [account()])]


def decide(series, accounts=None, now=DUE, settings=None, **conditions):
    conditions = Conditions(now, settings or Settings(), **conditions)
    occurrence = admission.next_occurrence(series, conditions, Settlement())
    return (
        occurrence,
        admission.admit(series, occurrence, accounts or accounts_of(series), conditions),
        conditions,
    )


def started(series, accounts=None, now=DUE, settings=None):
    accounts = accounts or accounts_of(series)
    occurrence, decision, conditions = decide(series, accounts, now, settings)
    assert type(decision) is Start
    return admission.start(series, occurrence, decision, accounts, conditions, "node")
