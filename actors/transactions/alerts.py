"""Alerts that last. Each has a topic, by which it is closed when its cause ends or a newer one takes its place."""

from ...kernel.ports import Changes, Transaction
from ...kernel.state import notes
from ...kernel.state.entries import ACKED, body_of
from ...kernel.state.notes import OpenAlert
from .caches import Notes


class Alerts:
    def __init__(self, tx: Transaction, stored: Notes) -> None:
        self.texts: list[str] = []  # of those that were raised, for the log
        self._tx = tx
        self._notes = stored
        self._changes: list[tuple[str, OpenAlert | None]] = []

    def open(self, topic: str, alert: OpenAlert) -> None:
        self._changes.append((topic, alert))

    def close(self, topic: str) -> None:
        self._changes.append((topic, None))

    def flush(self, changes: Changes) -> None:
        """One that still waits for a receiver is sent all the same, since someone must hear of it."""
        if not self._changes:
            return
        self._notes.fetch(notes.ALERT, (topic for topic, _ in self._changes))
        for topic, alert in self._changes:
            if (open_now := self._notes.get(notes.ALERT, topic)) is not None:
                if (row := self._tx.entry(open_now.value.entry)) is None:
                    changes.drop_inbox.append(ACKED + open_now.value.entry)  # so that it is not restored
                elif not body_of(row).to:
                    changes.drop_inbox.append(row.id)
                self._notes.drop(notes.ALERT, topic)
            if alert is not None:
                self._notes.put(notes.ALERT, topic, alert)
        self._changes.clear()
