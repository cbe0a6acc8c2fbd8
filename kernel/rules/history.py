"""Putting occurrences on record, and what a final outcome does to its series."""

import zlib

from ..model.snapshots import EntryKind
from ..state.entries import Notice
from ..state.runs import CRASHED, FAILURES, LETTERS, OK, SILENT, SKIPPED, SUCCESSES, RunState
from ..state.series import ACTIVE, Fold, SeriesState
from ..time.timetables import MAX_COUNT, Span
from ..time.units import HOUR
from . import timing
from .results import Settlement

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
    if fold is not None and fold.ordinal == previous and fold.reason == run.reason and not run.manual:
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
        series.failures = series.backoff_until = 0
        if series.spec.slowest:
            _set_pace(series, run, now)
        if series.alarm:
            if series.alarm == "failing":
                out.alert(series, "recovered", f"{series.label()} works again.", run)
            series.alarm = ""
    elif run.outcome in FAILURES:
        _note_failure(series, run, out)


def _note_failure(series: SeriesState, run: RunState, out: Settlement) -> None:
    series.failures += 1
    if series.failures >= FAILURES_BEFORE_BACKOFF and not run.manual:
        # Counted from the due time, so that neither stagger nor retries stretch it over the next occurrence.
        pause = timing.gap_after(series, run.last_due) << min(series.failures - 2, 20)
        series.backoff_until = run.last_due + min(HOUR, pause)
    if run.outcome == CRASHED:
        if series.alarm != "crashed":
            series.alarm = series.alarm if series.alarm == "failing" else "crashed"
            out.alert(series, "crashed", f"{series.label()} crashed: {run.reason}.", run)
    elif series.alarm != "failing":
        series.alarm = "failing"
        out.alert(series, "failing", f"{series.label()} is failing: {run.reason}", run)


def _set_pace(series: SeriesState, run: RunState, now: int) -> None:
    period = series.spec.timetable.period
    old = series.pace or period
    new = min(2 * old, series.spec.slowest or 0) if run.outcome == SILENT else period
    series.pace = 0 if new == period else new
    if new != old and series.due is not None:
        timing.set_due(series, timing.following(series, max(run.started, now - new)))


def report(series: SeriesState, run: RunState, remarks: str | None, *, asked: bool, out: Settlement) -> None:
    """Posts a reply, unless it was said in a session where its reader will find it. Its remarks were not."""
    if run.reply and run.outcome == OK:
        series.last_reply = run.reply if series.spec.carry_reply else None
        if asked or remarks or series.spec.at_boot or not run.resumed:
            _post_report(series, run, f"{run.reply}\n\n{remarks}" if remarks else run.reply, out)


def report_remarks(series: SeriesState, run: RunState, remarks: str | None, out: Settlement) -> None:
    """The remarks of a run that has no reply to report are a report of their own, unless the last run had the same."""
    before, series.told_remarks = series.told_remarks, f"{zlib.crc32(remarks.encode()):x}" if remarks else ""
    if remarks and series.told_remarks != before and not (run.reply and run.outcome == OK):
        _post_report(series, run, remarks, out)


def _post_report(series: SeriesState, run: RunState, text: str, out: Settlement) -> None:
    series.has_reported = True
    session = "" if run.resumed else series.session
    out.add(Notice(EntryKind.REPORT, text, None, series.key(run), session, run.ordinal))
