"""Putting occurrences on record, and what a final outcome does to its series."""

from ..state.runs import CANCELLED, FAILURES, LETTERS, OVER_BUDGET, SILENT, SKIPPED, SUCCESSES, RunState
from ..state.series import ACTIVE, Fold, SeriesState
from ..time.timetables import MAX_COUNT, Span
from ..time.units import HOUR, MINUTE
from . import chains, telling, timing
from .results import Ending, Settlement

RECENT = 20
FAILURES_BEFORE_BACKOFF = 3


def place(series: SeriesState, run: RunState) -> None:
    """Gives a run the next place in its series' history, unless an earlier attempt has one."""
    if not run.ordinal:
        run.ordinal = series.ordinal = series.ordinal + 1


def occurrence_of(series: SeriesState, span: Span) -> RunState:
    """The one occurrence that stands for all that are due."""
    assert series.due is not None
    return RunState(series.seq + 1, span.last, series.due, span.last, span.size)


def skip(series: SeriesState, run: RunState, reason: str, now: int, out: Settlement) -> None:
    """Records an occurrence that will not start, or will not be tried again.

    If an earlier attempt went wrong, that is its outcome, and it counts as it would have without retries.
    """
    if run.failure is not None:
        run.outcome, first = run.failure
        run.reason = f"{first} (not tried again: {reason})"
        conclude(series, run, now, out)
        # One that was cancelled had a retry only if a shutdown had cut it short.
        chains.pass_on(series, run, out, Ending(run.outcome, cut_short=run.outcome == CANCELLED))
        return
    run.outcome, run.reason = SKIPPED, reason
    run.started = run.ended = now
    if run.ordinal:
        conclude(series, run, now, out)
    else:
        run.usd = 0
        conclude_folded(series, run, now, out)


def skip_span(series: SeriesState, span: Span, reason: str, now: int, out: Settlement) -> None:
    run = occurrence_of(series, span)
    series.seq = run.seq
    timing.set_due(series, span.following)
    skip(series, run, reason, now, out)


def can_absorb(series: SeriesState, run: RunState) -> bool:
    """Whether a retried occurrence may stand for the next ones. Nothing may lie between them."""
    return run.seq == series.seq and not run.manual and not run.sealed


def absorb(series: SeriesState, run: RunState, span: Span, following: int | None, out: Settlement) -> None:
    run.last_due, run.count = span.last, min(run.count + span.size, MAX_COUNT)
    timing.set_due(series, following)
    out.amended = run


def account_for_due(series: SeriesState, reason: str, now: int, out: Settlement) -> None:
    """Before a command takes a series' next time away: puts on record whatever has fallen due.

    Nothing falls due while a series is paused, except a one-shot.
    """
    counts = series.status == ACTIVE or series.spec.once
    if counts and series.due is not None and series.due <= now and not series.spec.unknown:
        span = timing.fallen_due(series, now)
        if series.retry is not None and can_absorb(series, series.retry):
            absorb(series, series.retry, span, span.following, out)
        else:
            skip_span(series, span, reason, now, out)
    series.fold = None
    for run in (series.lease, series.retry):
        if run is not None:
            run.sealed = True


def conclude_folded(series: SeriesState, run: RunState, now: int, out: Settlement) -> None:
    """`conclude`, for a run that did no work. It joins the record before it if that has the same reason."""
    fold = series.fold
    previous = series.ordinal - bool(run.ordinal)
    timed = not (run.manual or run.source)
    if fold is not None and fold.ordinal == previous and fold.reason == run.reason and timed:
        run.ordinal = series.ordinal = previous
        run.first_due, run.count = fold.first_due, fold.size + run.count
        series.recent = series.recent[:-1]
    place(series, run)
    series.fold = (
        None if run.manual or run.sealed else Fold(run.ordinal, run.reason, run.first_due, run.count)
    )
    conclude(series, run, now, out)


def conclude(series: SeriesState, run: RunState, now: int, out: Settlement) -> None:
    """Records a final outcome, with what follows from it: alerts, the back-off and a heartbeat's pace."""
    out.ended += (run,)
    series.recent = series.recent[1 - RECENT :] + LETTERS[run.outcome]
    if run.outcome in SUCCESSES:
        series.failures = series.backoff_until = series.failing_since = 0
        series.lane_cause = series.failure = ""
        if series.spec.slowest:
            _set_pace(series, run, now)
        if series.alarm or series.told_at:
            telling.success(series, run, out)
    elif run.outcome in FAILURES:
        _note_failure(series, run, out)
        telling.no_answer(series, run, now, out)
    elif run.outcome == OVER_BUDGET:
        telling.no_answer(series, run, now, out)


def _note_failure(series: SeriesState, run: RunState, out: Settlement) -> None:
    series.failures += 1
    if series.failures >= FAILURES_BEFORE_BACKOFF and not run.manual:
        # Counted from the due time, so that neither stagger nor retries stretch it over the next occurrence.
        since, gap = (
            (run.started, MINUTE) if run.source else (run.last_due, timing.gap_after(series, run.last_due))
        )
        series.backoff_until = since + min(HOUR, gap << min(series.failures - 2, 20))
    telling.failure(series, run, out)


def _set_pace(series: SeriesState, run: RunState, now: int) -> None:
    period = series.spec.timetable.period
    old = series.pace or period
    new = min(2 * old, series.spec.slowest or 0) if run.outcome == SILENT else period
    series.pace = 0 if new == period else new
    if new != old and series.due is not None:
        timing.set_due(series, timing.following(series, max(run.started, now - new)))
