"""The events that a store keeps, once someone has asked for them. `notes.EventLog` says how far they reach.

An event's position is the length of all events so far, its own included. So one number both orders them and bounds the
room that they take. An event holds a copy of its run or entry, which may be gone by the time it is read.
"""

import re
from typing import NamedTuple

from .. import codec
from ..errors import InvalidInput, shown
from ..model.snapshots import Event
from ..time.units import to_datetime
from .entries import entry_of
from .rows import DAMAGE, EntryRow, EventRow
from .runs import RunState, history_fields
from .series import SeriesState
from .showing_runs import Origin, run_of, title_of

KEPT = 64 * 2**20  # characters
ALERTS = "\t"  # in the place of the owner of an alert that has none, so that a purge finds it. No name holds a tab.


class Cursor(NamedTuple):
    log: str  # tells one store's positions from another's
    position: int

    def __str__(self) -> str:
        return f"{self.log}_{self.position}"


def read_cursor(text: object) -> Cursor:
    if not isinstance(text, str) or not (found := re.fullmatch("([0-9a-f]{8})_([0-9]{1,18})", text)):
        raise InvalidInput("after", f"{shown(text)} is not a cursor. Use an event's or a stream's `cursor`.")
    return Cursor(found[1], int(found[2]))


def series_body(kind: str, series: SeriesState, run: RunState | None) -> str:
    told: tuple[object, ...] = ()
    if run is not None:
        title = "" if series.name else title_of("", series.prompt)
        told = (series.n, series.name, series.spec.lane, title, history_fields(run))
    return codec.to_bytes((kind, series.id, *told)).decode()


def posted_body(entry: EntryRow) -> str:
    return codec.dumps_rows(("posted", entry))


def posted_event(row: EntryRow, cursor: str | None = None) -> Event:
    entry = entry_of(row)
    return Event("posted", entry.created_at, entry.series_id, entry=entry, owner=entry.owner, cursor=cursor)


def event_of(row: EventRow, log: str) -> Event:
    """A damaged one counts as dropped."""
    cursor = str(Cursor(log, row.position))
    try:
        kind, subject, *told = codec.loads(row.body)
        if kind == "posted":
            return posted_event(EntryRow(*subject), cursor)
        run = None
        if told:
            n, name, lane, title, fields = told
            run = run_of(Origin(n, subject, name, row.owner, lane, name or title), RunState(*fields))
        return Event(kind, to_datetime(row.at), subject, run, owner=row.owner or None, cursor=cursor)
    except DAMAGE:
        return Event("lagged", to_datetime(0), detail="an event could not be read", cursor=cursor)
