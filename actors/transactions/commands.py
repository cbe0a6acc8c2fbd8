"""Pausing, resuming, cancelling, destroying and running a series."""

from collections.abc import Callable

from ...kernel.checks import text
from ...kernel.model.snapshots import Run, Series
from ...kernel.ports import Filter
from ...kernel.rules import lifecycle
from ...kernel.rules.results import Settlement
from ...kernel.rules.telling import trouble_topic
from ...kernel.rules.trust import HOST, Author
from ...kernel.state import notes
from ...kernel.state.entries import sent_ids
from ...kernel.state.runs import RunState
from ...kernel.state.series import UNFINISHED, SeriesState
from ...kernel.state.showing_runs import origin_of, run_of
from . import damage
from .lookup import Reference, look_up, look_up_run, readable
from .queries import show, show_rows
from .run_queries import find_run
from .work import UnitOfWork

Command = Callable[[UnitOfWork, SeriesState, Author], None]

MAX_CONTEXT = 32 * 1024

_PAGE = 500
_EVERY_ORDINAL = 2**62


def pause(work: UnitOfWork, series: SeriesState, author: Author = HOST) -> None:
    _save(work, series, "paused", lifecycle.pause(series, work.now))


def resume(work: UnitOfWork, series: SeriesState, author: Author = HOST) -> None:
    _save(work, series, "resumed", lifecycle.resume(series, work.now))


def cancel(work: UnitOfWork, series: SeriesState, author: Author = HOST) -> None:
    """A run that cancels its own series is left to finish, since it has yet to give its answer."""
    result = lifecycle.cancel(series, work.now)
    if series.lease is None or series.key(series.lease) != author.run_key:
        interrupt(work, series)
    if series.alarm:
        work.alerts.close(trouble_topic(series.id))
    _save(work, series, "cancelled", result)


def interrupt(work: UnitOfWork, series: SeriesState, why: str = "its series was cancelled") -> None:
    """Asks the node on which the series' run is alive to stop it."""
    if series.node and series.lease is not None:
        work.notes.put(notes.STOP, f"{series.node}:{series.key(series.lease)}", why)


def _save(work: UnitOfWork, series: SeriesState, event: str, result: Settlement | None = None) -> None:
    work.save(series, result)
    work.tell(event, series)
    work.needs_tick = True


def apply(work: UnitOfWork, command: Command, reference: Reference) -> Series:
    series = readable(work, look_up(work, reference))
    command(work, series, reference.author)
    return show(work, series)


def apply_to_mission(
    work: UnitOfWork, command: Command, mission: str, author: Author, after: int
) -> tuple[list[Series], int | None]:
    """One page of a mission's unfinished series, and where the next page starts."""
    rows = work.tx.find(Filter(mission=mission, statuses=UNFINISHED), after, _PAGE)
    for series in filter(None, map(work.checked, rows)):
        command(work, series, author)
    return show_rows(work, rows), rows[-1].n if rows else None


def destroy(work: UnitOfWork, reference: Reference) -> None:
    """A series with a live run stays, hidden, until the run is settled, so its spend is not lost."""
    row = look_up(work, reference)
    work.changes.trim_reports.append((row.n, _EVERY_ORDINAL))
    work.changes.drop_inbox += sent_ids(row.id)
    work.alerts.close(trouble_topic(row.id))
    work.notes.drop(notes.TERMS, row.id)
    if (series := work.checked(row)) is None:
        return damage.discard(work, row)
    lifecycle.destroy(series, work.now)
    if series.followed:
        damage.tell_followers(work, row)
    interrupt(work, series)
    work.changes.trim_runs.append((series.n, series.ordinal))
    work.changes.trim_logs.append((series.n, series.ordinal))
    _save(work, series, "destroyed")


def stop(work: UnitOfWork, reference: Reference) -> Run | None:
    """Interrupts the run that `reference` means, or ends it at once if it waits to be tried again or to start.

    Returns that run as it now is. A series means the run that it has under way, and gives None if it has none.
    """
    row, seq = look_up_run(work, reference)
    series = readable(work, row)
    running, asked = series.running(), (series.queued or []) if seq is not None else []
    runs: list[RunState] = [
        each for each in (running, series.retry, *asked) if each and seq in (None, each.seq)
    ]
    if not runs:
        return None if seq is None else find_run(work, reference)
    run = runs[0]
    if run is running:
        interrupt(work, series, lifecycle.STOPPED)
    else:
        work.save(series, lifecycle.stop_waiting(series, run, work.now))
    work.needs_tick = True
    return run_of(origin_of(series), run)


def run_now(work: UnitOfWork, reference: Reference, context: str | None) -> str:
    context = text("context", context, MAX_CONTEXT) if context else None
    series = readable(work, look_up(work, reference))
    key = series.key(lifecycle.ask_to_run(series, context, work.now))
    work.save(series)
    work.needs_tick = True
    return key
