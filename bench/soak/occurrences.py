"""Walks a series' history beside the times that its trigger calls for. Each must be there, once."""

from collections.abc import Iterator
from datetime import UTC, date, datetime

from . import cron_times
from .evidence import SECOND, Edit, Entry, Evidence, Spec, Standing

ON_TIME = 5 * SECOND


def when(moment: int) -> str:
    return datetime.fromtimestamp(moment / SECOND, UTC).isoformat(timespec="milliseconds")


def unaccounted(evidence: Evidence, spec: Spec) -> Iterator[str]:
    standing, edits = evidence.standings[spec.name], evidence.edits.get(spec.name, [])
    history = evidence.history.get(spec.name, [])
    entries = sorted((e for e in history if not (e.manual or e.source)), key=lambda e: e.first_due)
    pauses = _pauses(edits, evidence.ended)
    expected, fired = _first(spec, standing.created), 0
    for entry in entries:
        if not expected:
            yield f"{entry.key} is on record for {when(entry.first_due)}, after its last occurrence"
        elif entry.first_due not in _after_pauses(spec, expected, pauses):
            yield f"{when(expected[0])} was next, but history goes on at {when(entry.first_due)}"
        yield from _miscounted(spec, entry, pauses)
        if entry.started < entry.due:
            yield f"{entry.key} started before it was due"
        if entry.attempt and entry.outcome != "skipped":
            if any(stop.ended < entry.started < go.began for stop, go in pauses):
                yield f"{entry.key} started while its series was paused or cancelled"
        fired += entry.attempt > 0
        over = 0 < spec.max_iterations <= fired or not (spec.cron or spec.period)
        expected = [] if over else [_next_on_grid(spec, entry.last_due)]

    expected = _after_pauses(spec, expected, pauses)
    stopped = pauses[-1][0].began if standing.status in ("paused", "archived") and pauses else evidence.ended
    if expected and max(expected) + spec.stagger < stopped - evidence.patience:
        yield f"{when(expected[0])} fell due and has no record"
    elif standing.status == "completed" and expected:
        yield f"it is completed, though {when(expected[0])} has no record"
    elif standing.status == "active" and expected and not _has_other_work(spec, standing, entries, history):
        asked = any(
            edit.verb == "run_now" and edit.began <= (standing.next_run or 0) <= edit.ended for edit in edits
        )
        if not asked and not any(0 <= (standing.next_run or 0) - due <= spec.stagger for due in expected):
            yield f"{when(expected[0])} is next, but the store says {when(standing.next_run or 0)}"


def _has_other_work(spec: Spec, standing: Standing, timed: list[Entry], history: list[Entry]) -> bool:
    """Its next run is then not the next of its times."""
    sourced = [entry for entry in history if entry.source]
    waiting = standing.signals_waiting or standing.backfill_left
    return bool(waiting) or may_retry(spec, timed) or may_retry(spec, sourced)


def may_retry(spec: Spec, entries: list[Entry]) -> bool:
    last = next((entry for entry in reversed(entries) if entry.attempt), None)
    return last is not None and (last.outcome == "skipped" or (last.outcome != "ok" and spec.retries > 0))


def _pauses(edits: list[Edit], end: int) -> list[tuple[Edit, Edit]]:
    """Each pause or cancel, with its resume. One that still holds gets a resume that never comes."""
    pauses, stop = [], None
    for edit in edits:
        if edit.verb in ("pause", "cancel"):
            stop = stop or edit
        elif edit.verb == "resume" and stop:
            pauses.append((stop, edit))
            stop = None
    return [*pauses, (stop, Edit("never", 2 * end, 2 * end))] if stop else pauses


def _next_on_grid(spec: Spec, moment: int) -> int:
    """Every interval in a soak has a start, so it keeps its grid."""
    if spec.cron:
        times = [cron_times.after(spec.cron, spec.tz, moment, lambda day: _in_interval(spec, day))]
        found = min(times + [cron_times.after(each, spec.tz, moment) for each in [spec.second_cron] if each])
    else:
        found = max(spec.start, moment + spec.period - (moment - spec.start) % spec.period)
    skipped = spec.skip_dates and str(cron_times.local_date(found, spec.tz)) in spec.skip_dates
    return _next_on_grid(spec, found) if skipped else found


def _in_interval(spec: Spec, day: date) -> bool:
    """Weeks begin on Mondays, as does the count of days."""
    first = cron_times.local_date(spec.start, spec.tz)
    units = (day.toordinal() - 1) // spec.unit - (first.toordinal() - 1) // spec.unit
    return units % spec.interval == 0


def _grid_between(spec: Spec, early: int, late: int) -> list[int]:
    """What may be next for a series that starts, or starts again, at some time from `early` to `late`."""
    times = [_next_on_grid(spec, early)]
    while times[-1] <= late:
        times.append(_next_on_grid(spec, times[-1]))
    return times


def _first(spec: Spec, created: int) -> list[int]:
    if not spec.cron and not spec.period:
        return [] if spec.listens else [spec.start]
    return _grid_between(spec, created - min(ON_TIME, spec.period // 2), created)


def _after_pauses(spec: Spec, expected: list[int], pauses: list[tuple[Edit, Edit]]) -> list[int]:
    """A recurring series does not fire for a pause. What was waiting when that began is on record."""
    for stop, go in pauses if spec.cron or spec.period else ():
        if go.verb == "resume" and any(stop.began - spec.stagger <= due < go.ended for due in expected):
            expected = list(dict.fromkeys([*expected, *_grid_between(spec, go.began, go.ended)]))
    return expected


def _miscounted(spec: Spec, entry: Entry, pauses: list[tuple[Edit, Edit]]) -> Iterator[str]:
    count, moment = 1, entry.first_due
    while moment < entry.last_due and (spec.cron or spec.period):
        count, moment = count + 1, _next_on_grid(spec, moment)
    paused = any(entry.first_due < go.ended and stop.began < entry.last_due for stop, go in pauses)
    if entry.count > count or (entry.count < count and not paused):
        yield f"{entry.key} stands for {entry.count} occurrences, but its span holds {count}"
    elif moment != entry.last_due:
        yield f"{entry.key} ends at {when(entry.last_due)}, which is not one of its times"
