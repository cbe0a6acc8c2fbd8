"""A unit of work's signals: adding to their log, and keeping the notes by which they find their series."""

from collections import deque
from collections.abc import Collection

from ...kernel import codec
from ...kernel.ports import Changes
from ...kernel.state import notes
from ...kernel.state.notes import Spreading
from ...kernel.state.rows import SignalRow
from ...kernel.state.runs import SUCCESSES, RunState
from ...kernel.state.series import UNFINISHED, SeriesState
from ...kernel.state.signals import Link, link_name
from .caches import Notes


class Signals:
    """What is added here is durable with the transaction. `signals.spread` then takes it to the series."""

    def __init__(self, notes: Notes, now: int) -> None:
        self.unspread: deque[Spreading] = deque()
        self.unfinished = False  # some are left for a later tick to spread
        self._notes = notes
        self._now = now
        self._rows: list[SignalRow] = []

    def next_position(self) -> int:
        """Past every one given out. It follows the clock, so that the logs of two stores can be joined."""
        last = self._notes.get(notes.LAST_SIGNAL)
        self._notes.put(notes.LAST_SIGNAL, "", position := max(last.value + 1 if last else 0, self._now))
        return position

    def add(
        self, name: str, owner: str, body: str, signal_id: str = "", *, more_to_come: bool = False
    ) -> None:
        self._rows.append(row := SignalRow(self.next_position(), name, owner, signal_id, self._now, body))
        self._spread(Spreading(row.position, name, owner, self._now, more_to_come=more_to_come))

    def add_link(self, series: SeriesState, result: str, run: RunState) -> None:
        text = run.reply if run.outcome in SUCCESSES else run.reason
        link = Link(series.name or series.id, series.key(run), run.outcome, text)
        self.add(
            link_name(series.id, result),
            series.owner,
            codec.dumps_rows(link),
            more_to_come=series.status in UNFINISHED,
        )

    def add_end(self, series_id: str, why: str) -> None:
        """For a series with followers that will not run again."""
        self._spread(Spreading(self.next_position(), link_name(series_id), "", self._now, ended=why))

    def _spread(self, spreading: Spreading) -> None:
        self._notes.put(notes.SPREADING, spreading.subject(), spreading)
        self.unspread.append(spreading)

    def list_feeds(self, series: SeriesState) -> None:
        """Makes its notes match its feeds."""
        subjects = series.subjects()
        self.unlist([each for each in series.listed if each not in subjects])
        for subject in subjects:
            if subject not in series.listed:
                self._notes.put(notes.LISTENER, subject, None)
        series.listed = subjects

    def unlist(self, subjects: Collection[str]) -> None:
        for subject in subjects:
            self._notes.drop(notes.LISTENER, subject)

    def flush(self, changes: Changes) -> None:
        changes.signals += self._rows
        self._rows.clear()
