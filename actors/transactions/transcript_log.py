"""What one transaction adds to the transcripts that the store keeps, and which of their sessions are live."""

from ...kernel.ports import Changes, Transaction
from ...kernel.state import notes
from ...kernel.state.notes import LiveSession
from ...kernel.state.rows import Row
from ...kernel.state.transcripts import StoredTurn, hosts_key, turn_body
from .caches import Notes

_ALL = 10**9


class TranscriptLog:
    def __init__(self, tx: Transaction, notes_: Notes, earlier: "TranscriptLog | None") -> None:
        """`earlier` is that of the transaction before, if nobody has written since."""
        self._tx, self._notes = tx, notes_
        self._last: int | None = earlier._last if earlier else None
        self._rows: list[Row] = []

    def add(self, session: str, turn: StoredTurn, at: int, n: int = 0, ordinal: int = 0) -> None:
        """With `n` and `ordinal`, it is kept for as long as that run is.

        Positions follow the clock where they can, so that those of two stores do not meet in an import.
        """
        last = self._tx.last_turn() if self._last is None else self._last
        self._last = position = last + 1 if last >= self._tx.now else self._tx.now
        self._rows.append((position, session, n, ordinal, at, turn_body(turn)))

    def keep_for_good(self, session: str) -> None:
        """For a spawned session that has become a conversation. Its rows no longer go with their run."""
        for key in (session, hosts_key(session)):
            if any(row.n for row in self._tx.transcript(key, None, 1)):
                rows = self._tx.transcript(key, None, _ALL)
                self._rows += [row._replace(n=0, ordinal=0) for row in rows if row.n]

    def keep_open(self, session: str, by: LiveSession) -> None:
        self._notes.put(notes.LIVE_SESSION, session, by)
        self._notes.drop(notes.CLOSED_SESSION, session)

    def close(self, session: str) -> None:
        self.unmark(session)
        self._notes.put(notes.CLOSED_SESSION, session, None)

    def unmark(self, session: str) -> None:
        self._notes.drop(notes.LIVE_SESSION, session)
        self._notes.drop(notes.CLOSED_SESSION, session)

    def flush(self, changes: Changes) -> None:
        if self._rows:
            changes.transcripts += self._rows
            self._rows = []
