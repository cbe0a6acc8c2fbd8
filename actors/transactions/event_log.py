"""The events of one transaction: for this process's observers, and for the store once anyone has asked it for them."""

import os

from ...kernel.model.snapshots import EntryKind, Event
from ...kernel.ports import Changes, Transaction
from ...kernel.state import events, notes
from ...kernel.state.notes import EventLog
from ...kernel.state.rows import EntryRow, EventRow
from ...kernel.state.runs import RunState
from ...kernel.state.series import SeriesState
from ...kernel.state.showing_runs import origin_of, run_of
from ...kernel.time.units import to_datetime
from .caches import Notes

_TRIMS = 256  # while all that is kept is replaced once, so that few commits have to trim


class Events:
    def __init__(self, tx: Transaction, notes_: Notes, earlier: "Events | None", *, observed: bool) -> None:
        """`earlier` are those of the transaction before, if nobody has written since."""
        self.observed: list[Event] | None = [] if observed else None
        self.rows: list[EventRow] = []
        self._tx, self._notes = tx, notes_
        self._known: bool = earlier is not None and earlier._known
        self._log: EventLog | None = earlier._log if earlier else None
        self._flushed = 0  # of the rows

    def log(self) -> EventLog | None:
        """As of the last flush, or None if the store keeps no events."""
        if not self._known:
            note = self._notes.get(notes.EVENTS)
            self._log, self._known = note.value if note else None, True
        return self._log

    def start_keeping(self) -> EventLog:
        if (log := self.log()) is None:
            head = self._tx.last_event(2**62, 2**62)  # not 0 if the note was damaged
            self._put(log := EventLog(os.urandom(4).hex(), head, head))
        return log

    def tell(self, kind: str, series: SeriesState, run: RunState | None = None) -> None:
        if self.observed is not None:
            shown = run_of(origin_of(series), run) if run else None
            at = to_datetime(self._tx.now)
            self.observed.append(Event(kind, at, series.id, shown, owner=series.owner or None))
        if log := self._log if self._known else self.log():
            self._keep(log, series.owner, events.series_body(kind, series, run))

    def posted(self, entry: EntryRow) -> None:
        if self.observed is not None:
            self.observed.append(events.posted_event(entry))
        if log := self.log():
            owner = entry.owner or (events.ALERTS if entry.kind == EntryKind.ALERT else "")
            self._keep(log, owner, events.posted_body(entry))

    def _keep(self, log: EventLog, owner: str, body: str) -> None:
        start = self.rows[-1].position if self.rows else log.head
        self.rows.append(EventRow(start + len(body), self._tx.now, owner, body))

    def drop_to(self, position: int, changes: Changes) -> None:
        if (log := self.log()) and position > log.dropped_to:
            self._put(log._replace(dropped_to=position))
            changes.trim_events.append(position)

    def flush(self, changes: Changes) -> None:
        if (log := self._log) and len(self.rows) > self._flushed:
            changes.events += self.rows[self._flushed :]
            self._flushed, head = len(self.rows), self.rows[-1].position
            self._put(log._replace(head=head))
            if head - log.dropped_to > events.KEPT + events.KEPT // _TRIMS:
                self.drop_to(head - events.KEPT, changes)

    def _put(self, log: EventLog) -> None:
        self._log = log
        self._notes.put(notes.EVENTS, "", log)
