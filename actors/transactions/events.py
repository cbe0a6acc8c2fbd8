"""Reading and erasing the events that the store keeps."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

from ...kernel.model.snapshots import Entry
from ...kernel.state.events import ALERTS, Cursor, event_of
from ...kernel.state.rows import EventRow
from ...kernel.time.units import SECOND
from .work import UnitOfWork

PAGE = 500


class Opening(NamedTuple):
    start: Cursor  # of a stream that was given none
    head: Cursor


class Page(NamedTuple):
    start: Cursor  # it is not the one that was asked for if events have been dropped since that
    rows: Sequence[EventRow]
    more: bool


def open_streams(work: UnitOfWork, made_at: int) -> Opening:
    """Has the store keep events from now on. The streams start with any that came after `made_at`."""
    log = work.events.start_keeping()
    # An event from the future is an old one, after a step of the clock.
    start = max(work.tx.last_event(made_at, work.now + SECOND), log.dropped_to)
    return Opening(Cursor(log.id, start), Cursor(log.id, log.head))


def read(work: UnitOfWork, after: Cursor, owner: str | None = None, limit: int = PAGE) -> Page | None:
    """None if the store keeps no events, as after a backup has been restored."""
    if (log := work.events.log()) is None:
        return None
    position = min(max(after.position if after.log == log.id else 0, log.dropped_to), log.head)
    rows = work.tx.events(position, limit, owner=owner)
    return Page(Cursor(log.id, position), rows, len(rows) == limit)


def prune(work: UnitOfWork, before: int) -> None:
    """Drops a page of the oldest, as far as they have expired."""
    if (first := work.tx.events(0, 1)) and first[0].at < before:
        expired = takewhile(lambda row: row.at < before, work.tx.events(0, PAGE))
        work.events.drop_to(max(row.position for row in expired), work.changes)


def erase(work: UnitOfWork, owner: str) -> int:
    """Drops a page of an owner's events, and says how many. No stream is told that it has missed them."""
    work.flush()
    rows = work.tx.events(0, PAGE, owner=owner)
    work.changes.drop_events += [row.position for row in rows]
    return len(rows)


def erase_alerts(work: UnitOfWork, about: Callable[[Entry], bool], after: int) -> int | None:
    """The same for those alerts with no owner that `about` picks. Returns where the next page starts."""
    work.flush()
    rows = work.tx.events(after, PAGE, owner=ALERTS)
    for row in rows:
        if (entry := event_of(row, "").entry) is None or about(entry):
            work.changes.drop_events.append(row.position)
    return rows[-1].position if len(rows) == PAGE else None
