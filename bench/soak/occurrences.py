"""Walks a series' history beside the times that its trigger calls for. Each must be there, once."""

from collections.abc import Iterator
from datetime import UTC, datetime

from . import cron_times
from .evidence import SECOND, Edit, Entry, Evidence, Spec

ON_TIME = 5 * SECOND

Span = tuple[int, int]  # the earliest and the latest that a due time may be; equal when the rules fix it


def when(moment: int) -> str:
    return datetime.fromtimestamp(moment / SECOND, UTC).isoformat(timespec="milliseconds")


def unaccounted(evidence: Evidence, spec: Spec) -> Iterator[str]:
    standing, edits = evidence.standings[spec.name], evidence.edits.get(spec.name, [])
    entries = sorted(
        (e for e in evidence.history.get(spec.name, ()) if not e.manual), key=lambda e: e.first_due
    )
    pauses = _pauses(edits, evidence.ended)
    expected, fired = _first(spec, standing.created), 0
    for entry in entries:
        if not expected:
            yield f"{entry.key} is on record for {when(entry.first_due)}, after its last occurrence"
        elif not _among(entry.first_due, _after_pauses(spec, expected, pauses, evidence.patience)):
            yield f"{when(expected[0][0])} was next, but history goes on at {when(entry.first_due)}"
        yield from _miscounted(spec, entry, pauses)
        if entry.started < entry.due:
            yield f"{entry.key} started before it was due"
        if entry.attempt and entry.outcome != "skipped":
            if any(stop.ended < entry.started < go.began for stop, go in pauses):
                yield f"{entry.key} started while its series was paused or cancelled"
        fired += entry.attempt > 0
        expected = [] if 0 < spec.max_iterations <= fired else _following(spec, entry)

    expected = _after_pauses(spec, expected, pauses, evidence.patience)
    stopped = pauses[-1][0].began if standing.status in ("paused", "archived") and pauses else evidence.ended
    if expected and max(latest for _, latest in expected) + spec.stagger < stopped - evidence.patience:
        yield f"{when(expected[0][0])} fell due and has no record"
    elif standing.status == "completed" and expected:
        yield f"it is completed, though {when(expected[0][0])} has no record"
    elif standing.status == "active" and expected and not _may_retry(spec, entries):
        staggered = [(earliest, latest + spec.stagger) for earliest, latest in expected]
        asked = any(
            edit.verb == "run_now" and edit.began <= (standing.next_run or 0) <= edit.ended for edit in edits
        )
        if not asked and not _among(standing.next_run or 0, staggered):
            yield f"{when(expected[0][0])} is next, but the store says {when(standing.next_run or 0)}"


def _among(moment: int, spans: list[Span]) -> bool:
    return any(earliest <= moment <= latest for earliest, latest in spans)


def _may_retry(spec: Spec, entries: list[Entry]) -> bool:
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


def _next_on_grid(spec: Spec, grid: int, moment: int) -> int:
    if spec.cron:
        return cron_times.after(spec.cron, spec.tz, moment)
    return max(grid, moment + spec.period - (moment - grid) % spec.period)


def _grid_between(spec: Spec, grid: int, early: int, late: int) -> list[Span]:
    """What is next for a series that starts, or starts again, at some time from `early` to `late`."""
    times = [_next_on_grid(spec, grid, early)]
    while times[-1] <= late:
        times.append(_next_on_grid(spec, grid, times[-1]))
    return [(time, time) for time in times]


def _first(spec: Spec, created: int) -> list[Span]:
    if not spec.cron and not spec.period:
        return [(spec.start, spec.start)]
    return _grid_between(spec, spec.start, created - min(ON_TIME, spec.period // 2), created)


def _after_pauses(
    spec: Spec, expected: list[Span], pauses: list[tuple[Edit, Edit]], patience: int
) -> list[Span]:
    """A recurring series does not fire for a pause, nor for what was still waiting when that began."""
    for stop, go in pauses if spec.cron or spec.period else ():
        for earliest, latest in expected if go.verb == "resume" else ():
            if stop.began - patience - spec.stagger <= latest and earliest < go.ended:
                exact = earliest == latest
                later = (
                    _grid_between(spec, earliest, go.began, go.ended)
                    if exact
                    else [(go.began, go.ended + spec.period)]
                )
                expected = list(dict.fromkeys([*expected, *later]))
    return expected


def _retried(entry: Entry) -> bool:
    """Then `started` is not the first attempt's, and any attempt may have re-anchored an interval."""
    return entry.attempt > 1 or (entry.attempt == 1 and entry.outcome == "skipped")


def _following(spec: Spec, entry: Entry) -> list[Span]:
    if spec.cron:
        return [(cron_times.after(spec.cron, spec.tz, entry.last_due),) * 2]
    if not spec.period:
        return []
    on_grid, anchored = entry.last_due + spec.period, entry.started + spec.period
    if _retried(entry):
        return [(on_grid, max(on_grid, anchored))]
    late = entry.attempt and entry.started - entry.last_due >= min(ON_TIME, spec.period // 2)
    return [(anchored, anchored) if late else (on_grid, on_grid)]


def _miscounted(spec: Spec, entry: Entry, pauses: list[tuple[Edit, Edit]]) -> Iterator[str]:
    count, moment = 1, entry.first_due
    while moment < entry.last_due and (spec.cron or spec.period):
        count, moment = count + 1, _next_on_grid(spec, entry.first_due, moment)
    paused = any(entry.first_due < go.ended and stop.began < entry.last_due for stop, go in pauses)
    anchored = spec.period and _retried(entry)
    if entry.count > count or (entry.count < count and not paused and not anchored):
        yield f"{entry.key} stands for {entry.count} occurrences, but its span holds {count}"
    elif moment != entry.last_due and not anchored:
        yield f"{entry.key} ends at {when(entry.last_due)}, which is not one of its times"
