"""Who is told what about a series' runs: reports for its user, and alerts for the operator."""

import re
import zlib

from ..model.snapshots import EntryKind
from ..state.entries import FAILED_CAUSE, Notice
from ..state.runs import BACKFILL, CRASHED, OK, RunState
from ..state.series import SeriesState
from ..time.units import HOUR, MINUTE, local_text
from .redaction import redacted
from .results import Settlement

CAUSES_REMEMBERED = 8
TELL_AGAIN_AFTER = 20 * HOUR  # the same failure, to its user, so that a daily series tells of each
ATTEMPTS_WORTH_KNOWING = 3
LONG_POSTPONEMENT = 10 * MINUTE

# Ids, counts and times differ from one failure to the next. An HTTP status says which failure it is.
_INCIDENTAL = re.compile(r"\b(?![45]\d\d\b)\w*\d\w*")


def digest(text: str) -> str:
    return f"{zlib.crc32(text.encode()):x}"


def first_line(reason: str | None) -> str:
    return (reason or "")[:200].partition("\n")[0]


def cause_in(reason: str | None) -> str:
    """The same for failures that are alike."""
    return digest(_INCIDENTAL.sub("", (reason or "")[:1000].partition("\n")[0])[:200])


def trouble_topic(series_id: str) -> str:
    return f"trouble:{series_id}"


# Reports


def reply(series: SeriesState, run: RunState, remarks: str | None, *, asked: bool, out: Settlement) -> None:
    """`asked` is for a reply that the agent itself said to report."""
    if run.reply and run.outcome == OK:
        if run.source != BACKFILL:
            series.last_reply = run.reply if series.spec.carry_reply else None
        if asked or series.spec.report:
            text = f"{run.reply}\n\n{remarks}" if remarks else run.reply
            _report(series, run, text, out, in_session=run.resumed)


def remarks_alone(series: SeriesState, run: RunState, remarks: str | None, out: Settlement) -> None:
    """The remarks of a run that has no reply to report are a report of their own, unless the last run had the same."""
    before, series.told_remarks = series.told_remarks, digest(remarks) if remarks else ""
    if (
        remarks
        and series.told_remarks != before
        and series.spec.report
        and not (run.reply and run.outcome == OK)
    ):
        _report(series, run, remarks, out)


def no_answer(series: SeriesState, run: RunState, now: int, out: Settlement) -> None:
    """Tells the user that an occurrence has come to nothing. A series that has none has the operator's alert alone."""
    if not _has_reader(series):
        return
    cause = cause_in(run.reason)
    if run.manual or cause != series.told_cause or not 0 <= now - series.told_at < TELL_AGAIN_AFTER:
        series.told_cause, series.told_at = cause, now
        due = local_text(run.due, series.spec.tz)
        text = f"The run that was due at {due} gave no answer: {redacted(run.reason or run.outcome)}{_task(series)}"
        _report(series, run, text, out, cause=FAILED_CAUSE)


def will_not_run(series: SeriesState, reason: str, out: Settlement, *, alert: bool = True) -> None:
    """For a series that waited for something that is not coming. The operator hears of those that no user will."""
    text = f"{series.label()} has stopped waiting: {reason}."
    if _has_reader(series):
        series.reports += 1
        out.add(
            Notice(EntryKind.REPORT, text + _task(series), FAILED_CAUSE, None, series.session, series.reports)
        )
    if alert and not (series.lineage and _has_reader(series)):
        out.alert(series, "stranded", text)


def _has_reader(series: SeriesState) -> bool:
    return bool(series.spec.report and (series.owner or series.session or series.spec.receivers))


def _task(series: SeriesState) -> str:
    task = " ".join(series.prompt[:200].split()) + "..." * (len(series.prompt) > 200)
    return f"\n\nIts task: {task}" if task else ""


def _report(
    series: SeriesState,
    run: RunState,
    text: str,
    out: Settlement,
    *,
    in_session: bool = False,
    cause: str | None = None,
) -> None:
    series.reports += 1
    session = run.session if run.resumed and run.session else series.session
    out.add(Notice(EntryKind.REPORT, text, cause, series.key(run), session, series.reports, in_session))


# Alerts. A series has one open at a time for its trouble, and each new one takes the place of the last.


def failure(series: SeriesState, run: RunState, out: Settlement) -> None:
    """For a failed attempt that is final, or that has gone on for long enough to be worth knowing of."""
    if run.outcome == CRASHED:
        if series.alarm != "crashed":
            series.alarm = series.alarm if series.alarm == "failing" else "crashed"
            out.alert(series, "crashed", f"{series.label()} crashed: {run.reason}.", run)
    elif not run.in_outage:
        _raise_alarm(series, run, "failing", f"{series.label()} is failing: {run.reason}", out)


def retry_planned(series: SeriesState, run: RunState, at: int, *, failed: bool, out: Settlement) -> None:
    late = at - run.due >= LONG_POSTPONEMENT
    if failed and run.outcome != CRASHED and (late or run.tries >= ATTEMPTS_WORTH_KNOWING):
        failure(series, run, out)
    elif late and not failed and not run.in_outage:
        text = f"{series.label()} is postponed until {local_text(at, series.spec.tz)}: {run.reason}"
        _raise_alarm(series, run, "postponed", text, out)


def _raise_alarm(series: SeriesState, run: RunState, alarm: str, text: str, out: Settlement) -> None:
    cause, told = f"{alarm} {cause_in(run.reason)}", series.alarm_causes or []
    if cause not in told:
        series.alarm_causes = [*told[1 - CAUSES_REMEMBERED :], cause]
        out.alert(series, alarm, text, run, topic=trouble_topic(series.id))
    if alarm == "failing":
        series.alarm, series.alarm_reason = alarm, (run.reason or "")[:300]
    elif series.alarm != "failing":
        series.alarm = alarm


def success(series: SeriesState, run: RunState, out: Settlement) -> None:
    """For a series that was in trouble. Its alert may not have been read, so the all-clear says what it was."""
    if series.alarm == "failing":
        was = f" It had been failing: {series.alarm_reason}" if series.alarm_reason else ""
        out.alert(
            series, "recovered", f"{series.label()} works again.{was}", run, topic=trouble_topic(series.id)
        )
    elif series.alarm_causes:
        out.closes += (trouble_topic(series.id),)
    series.alarm = series.alarm_reason = series.told_cause = ""
    series.alarm_causes, series.told_at = None, 0


def cut_short(series: SeriesState, run: RunState, out: Settlement) -> None:
    out.alert(
        series, "interrupted", f"{series.label()} was cut short, and is not tried again: {run.reason}.", run
    )
