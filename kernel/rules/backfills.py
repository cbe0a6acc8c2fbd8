"""Making up for past occurrences: which ones, and how they keep out of the way of live work."""

from bisect import bisect_left
from collections.abc import Container, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..errors import InvalidInput
from ..model.budget import DAILY, Usage
from ..settings import Settings
from ..state.accounts import Account
from ..state.runs import BACKFILL, FAILURES, OVER_BUDGET, SILENT, SUCCESSES, RunState
from ..state.series import ACTIVE, Backfilling, SeriesState
from ..time.units import DAY, HOUR, local_text
from . import ledger
from .ledger import Shortage
from .results import Settlement

MOST_OCCURRENCES = 1000  # in one span, and waiting for one series
FAILURES_BEFORE_STOP = 3


class Choice(NamedTuple):
    dues: list[int]
    succeeded: int
    underway: int
    unknown: int


def occurrences(series: SeriesState, start: int, end: int, now: int) -> list[int]:
    """Those in the span that are past, less any that the series has yet to deal with by itself."""
    timetable, anchor = series.spec.timetable, series.grid()
    end = min(end, now, series.due - 1 if series.status == ACTIVE and series.due is not None else now)
    if anchor is not None:
        due = timetable.first(start - 1, anchor)
    else:
        due = timetable.resume(start - 1, series.due or series.created_at, None)
    found: list[int] = []
    while due is not None and due <= end:
        if len(found) == MOST_OCCURRENCES:
            raise InvalidInput(
                "end",
                f"the span has over {MOST_OCCURRENCES:,} occurrences. "
                f"End it by {local_text(found[-1], series.spec.tz)}, and ask for the rest afterwards.",
            )
        if due >= start:
            found.append(due)
        due = timetable.after(due, anchor)
    return found


def choose(
    series: SeriesState, dues: Sequence[int], runs: Sequence[RunState], now: int, *, redo: bool
) -> Choice:
    """`runs` are all of its history. A run that is not on record may have succeeded, so it is not repeated unasked."""
    timed = [run for run in runs if run.source == BACKFILL or not (run.manual or run.source)]
    live = [
        run for run in (series.running(), series.retry) if run and (run.source == BACKFILL or not run.manual)
    ]
    reach = _reach(series, dues)

    def matched(moments: Sequence[int]) -> Container[int]:
        near = ((_nearest(dues, moment, reach), moment) for moment in moments)
        return {
            due
            for due, moment in near
            if due is not None and (due == moment or not _is_occurrence(series, moment))
        }

    waiting = series.backfill.dues if series.backfill else []
    underway = matched([*waiting, *(run.due for run in live if run.source in ("", BACKFILL))])
    good = [run for run in timed if run.outcome in SUCCESSES]
    folded = [run for run in good if run.outcome == SILENT and run.session is None]  # each check was made
    succeeded, on_record = matched([run.due for run in good]), matched([run.due for run in timed])
    forgotten = _forgotten(series, runs, timed, now)
    choice = Choice([], 0, 0, 0)
    for due in dues:
        if due in underway:
            choice = choice._replace(underway=choice.underway + 1)
        elif redo:
            choice.dues.append(due)
        elif due in succeeded or any(run.first_due <= due <= run.last_due for run in folded):
            choice = choice._replace(succeeded=choice.succeeded + 1)
        elif due not in on_record and any(first <= due <= last for first, last in forgotten):
            choice = choice._replace(unknown=choice.unknown + 1)
        else:
            choice.dues.append(due)
    return choice


def _reach(series: SeriesState, dues: Sequence[int]) -> int:
    """How far a run's due time may be from the occurrence that it was for, as after a change of its time of day."""
    following = series.spec.timetable.after(dues[-1], series.grid()) if dues else None
    gaps = (later - earlier for earlier, later in pairwise([*dues, *filter(None, [following])]))
    return min(DAY, min(gaps, default=DAY)) // 2


def _is_occurrence(series: SeriesState, moment: int) -> bool:
    return series.spec.timetable.resume(moment - 1, series.due or series.created_at, series.grid()) == moment


def _nearest(dues: Sequence[int], moment: int, reach: int) -> int | None:
    index = bisect_left(dues, moment - reach + 1)
    return dues[index] if index < len(dues) and dues[index] <= moment + reach else None


def _forgotten(
    series: SeriesState, runs: Sequence[RunState], timed: Sequence[RunState], now: int
) -> list[tuple[int, int]]:
    """The spans in which it may have had runs that history has dropped."""
    kept = {run.ordinal for run in (*runs, series.running()) if run}
    if len(kept) >= series.ordinal:
        return []
    known_from = min((run.first_due for run in timed if not run.source), default=now + 1)
    spans = [(series.created_at, known_from - 1)]
    return [*spans, (min(series.backfilled), max(series.backfilled))] if series.backfilled else spans


def begin(series: SeriesState, dues: Sequence[int], now: int) -> None:
    """Joins any backfill that is under way."""
    merged = sorted({*dues, *(series.backfill.dues if series.backfill else ())})
    if len(merged) > MOST_OCCURRENCES:
        raise InvalidInput(
            "end",
            f"over {MOST_OCCURRENCES:,} runs would be waiting. Let the backfill that is under way finish first.",
        )
    if merged:
        series.backfill = Backfilling(merged, max(now, series.rested_at(now)))


def occurrence(series: SeriesState) -> RunState:
    assert series.backfill is not None
    due = series.backfill.dues[0]
    return RunState(0, due, due, due, manual=True, source=BACKFILL, asked=True)


def take(series: SeriesState, run: RunState) -> None:
    assert series.backfill is not None
    series.backfill = series.backfill._replace(dues=series.backfill.dues[1:], reason="")
    ends = [*(series.backfilled or ()), run.due]
    series.backfilled = [min(ends), max(ends)]


def lack_of_room(
    series: SeriesState, accounts: Sequence[Account], want: Usage, settings: Settings
) -> str | None:
    """It leaves half of each day's ceilings, so that it cannot cause live runs to be skipped."""
    for account in accounts:
        for ceiling in account.ceilings:
            left = account.ledger.left(ceiling) - getattr(want, ceiling.dimension)
            if ceiling.window is DAILY and 2 * left < ceiling.limit:
                name = ledger.ceiling_name(series, Shortage(account, ceiling, spent=True))
                return f"a backfill uses only the first half of {name}"
    cap = settings.max_unmetered_calls
    if cap is not None and 2 * accounts[0].ledger.unmetered >= cap > 0:
        return f"a backfill uses only the first half of a day's {cap} agent calls of unknown cost"
    return None


def too_tight(series: SeriesState, accounts: Sequence[Account], want: Usage) -> str | None:
    """A ceiling that would never have room."""
    for account in accounts:
        for ceiling in account.ceilings:
            if ceiling.window is DAILY and 2 * getattr(want, ceiling.dimension) > ceiling.limit:
                return ledger.ceiling_name(series, Shortage(account, ceiling, spent=True))
    return None


def put_off(series: SeriesState, reason: str, now: int, out: Settlement) -> None:
    """It looks again each hour. It joins no queue, since that would hold up the series' live runs too."""
    assert series.backfill is not None
    if series.backfill.reason != reason:
        text = (
            f"The backfill of {series.label()} waits, with {len(series.backfill.dues):,} runs left: {reason}."
        )
        out.alert(series, "waiting", text, topic=topic(series))
    series.backfill = series.backfill._replace(at=(now // HOUR + 1) * HOUR, reason=reason)


def topic(series: SeriesState) -> str:
    return f"backfill:{series.id}"


def give_way(series: SeriesState, now: int) -> None:
    """Once a live occurrence is due, the series takes its own place in the queue."""
    live_at = series.live_at()
    if series.backfill is not None and live_at is not None and series.backfill.at < live_at <= now:
        series.backfill = series.backfill._replace(at=live_at)


def after_run(series: SeriesState, run: RunState, now: int, out: Settlement) -> None:
    """For the end of any run of a series that has a backfill."""
    backfill = series.backfill
    assert backfill is not None
    failures = backfill.failures
    if run.source == BACKFILL and run is not series.retry:
        failures = failures + 1 if run.outcome in FAILURES or run.outcome == OVER_BUDGET else 0
    series.backfill = backfill._replace(at=max(backfill.at, now, series.rested_at(now)), failures=failures)
    if not backfill.dues:
        end(series, out)
    elif failures >= FAILURES_BEFORE_STOP:
        text = (
            f"The backfill of {series.label()} has stopped, with {len(backfill.dues):,} runs left, because "
            f"{failures} in a row failed: {run.reason}. Ask for it again once that is put right."
        )
        series.backfill = None
        out.alert(series, "failing", text, run, topic=topic(series))


def end(series: SeriesState, out: Settlement) -> None:
    if series.backfill is not None:
        series.backfill = None
        out.closes += (topic(series),)
