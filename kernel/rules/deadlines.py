"""What happens to a series at its `expires_at`, wherever it waits and whether or not a slot is free."""

from collections.abc import Sequence

from ..model.budget import Limits
from ..state.accounts import Account
from ..state.runs import RunState
from ..state.series import ACTIVE, SeriesState
from . import admission, backfills, ledger, listening, overlap
from .admission import Occurrence
from .obstacles import Conditions
from .results import Settlement


def meet(
    series: SeriesState, conditions: Conditions, accounts: Sequence[Account], *, held: bool
) -> Settlement:
    """`held` is whether its lane would start nothing even with room."""
    out, now = Settlement(), conditions.now

    def passed(at: int | None) -> bool:
        return at is not None and at <= now and series.status == ACTIVE and not series.spec.unknown

    if passed(series.late_at()):
        _skip_if_late(series, conditions, out)
    if passed(series.signals_late_at()):
        admission.skip(series, Occurrence(listening.occurrence(series)), admission.too_late(series), now, out)
    if passed(series.replaces_at()):
        _replace(series, conditions, accounts, out, held=held)
    if passed(series.lapses_at()):
        listening.lapse(series, now, out)
    backfills.give_way(series, now)
    return out


def _skip_if_late(series: SeriesState, conditions: Conditions, out: Settlement) -> None:
    now = conditions.now
    if series.retry is not None:
        admission.catch_up_retry(series, series.retry, conditions, out)
    occurrence = admission.due_occurrence(series, now) if series.retry is None else Occurrence(series.retry)
    if (left := admission.time_left(series, occurrence.run, now) or 0) < 0:
        admission.skip(series, occurrence, admission.too_late(series), now, out)
    else:
        series.in_time_until = now + left + 1


def _replace(
    series: SeriesState, conditions: Conditions, accounts: Sequence[Account], out: Settlement, *, held: bool
) -> None:
    """A run that has been paid for is not given up for one that could not start. That one waits instead."""
    assert series.lease is not None
    series.lease.overtaken = True
    accounts, want, _ = admission.needs(series, RunState(0, 0, 0, 0), accounts, conditions.settings)
    want.runs += 1  # the run in progress is counted when it ends
    shortage = ledger.fit(accounts, want, (series.spec.run_budget or Limits())._replace(runs=want.runs))
    closed = series.spec.hours is not None and not series.spec.hours.include(conditions.now)
    if not (held or closed or (shortage and shortage.spent)):
        out.stop = overlap.REPLACED
