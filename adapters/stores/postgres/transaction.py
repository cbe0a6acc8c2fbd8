"""The shared SQL on PostgreSQL. Rows and keys go as one value, and writes travel with the next read or the commit."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from ....kernel.errors import CommitUnknown, TryAgain
from ....kernel.ports import Changes, Outlook
from ....kernel.state import notes
from ....kernel.state.rows import NoteRow, Row
from ..sql import SqlTransaction
from .beginning import Begun
from .link import Statement
from .links import ANSWER_WAIT, log
from .schema import TYPES
from .statistics import Statistics

MOST_ROWS = 256  # to a statement, so that the longest prompts and replies still fit in one jsonb

# A long transaction must neither look idle, nor leave all its work to the commit.
MOST_UNSENT_BYTES = 1 << 20
MOST_UNSENT = 64

_NEXT_NUMBER = "last_value + is_called::int"


@cache
def _unpacking(texts: tuple[bool, ...]) -> str:
    """The rows of a JSON parameter, with the columns named as those of `VALUES` are. What is not text is a number."""
    columns = (f"(j->>{i}){'' if text else '::bigint'} AS column{i + 1}" for i, text in enumerate(texts))
    return f"SELECT {', '.join(columns)} FROM jsonb_array_elements(?) j"


class PostgresTransaction(SqlTransaction):
    row_id = "ctid"
    folded_name = TYPES["folded_name"]
    unpacked = "SELECT jsonb_array_elements_text(?::jsonb)::bigint AS n"
    among = "= ANY(ARRAY({}))"
    # `OFFSET 0` leaves the planner no other way to join, whatever its statistics say.
    join = "CROSS JOIN LATERAL (SELECT ctid, * FROM {table} {alias} WHERE {condition} OFFSET 0) {alias}"

    def __init__(self, begun: Begun, now: int, statistics: Statistics, *, undisturbed: bool = False) -> None:
        self.now, self.store_now = now, begun.store_now
        self.undisturbed = undisturbed
        self.wrote = False  # which lines are ready does not count, since that is worked out again
        self._link = begun.link
        self._statistics = statistics
        self._patience = begun.limits.statement + ANSWER_WAIT
        self._unsent: list[Statement] = []
        self._unsent_bytes = 0
        self._next_number = 0  # until it has been read
        self._concerns_timers = self._ticked = False

    @property
    def is_news(self) -> bool:
        """Whether to wake the other nodes. A tick is not news: each would set off one on every node."""
        return self._concerns_timers and not self._ticked

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Sequence[Row]:
        self._unsent.append(self._link.bind(sql, parameters))
        return self._send()

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self._unsent.append(statement := self._link.bind(sql, parameters))
        self._unsent_bytes += sum(len(value) for value in statement.values if value)
        if self._unsent_bytes > MOST_UNSENT_BYTES or len(self._unsent) >= MOST_UNSENT:
            self._send()

    def _send(self) -> Sequence[Row]:
        statements, self._unsent, self._unsent_bytes = self._unsent, [], 0
        return self._link.run(statements, self._patience)

    def commit(self) -> None:
        self.execute("UPDATE wakeful_store SET commits = commits + 1")
        try:
            self.query("COMMIT")
        except TryAgain as error:
            if not self._link.lost:
                raise
            log.warning("%s A commit was on its way, and may have been applied.", error)
            raise CommitUnknown(f"{error} A commit was on its way.") from None

    def row_batches(self, rows: Sequence[Row]) -> Iterator[tuple[str, list[Any]]]:
        for start in range(0, len(rows), MOST_ROWS):
            batch = rows[start : start + MOST_ROWS]
            yield _unpacking(tuple(isinstance(value, str) for value in batch[0])), [batch]

    def key_batches(self, keys: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
        if keys:
            cast = "" if isinstance(keys[0], str) else "::bigint"
            yield self.among.format(f"SELECT jsonb_array_elements_text(?){cast}"), [keys]

    def allocate(self, count: int) -> Sequence[int]:
        """The sequence is only a high-water mark, which `put` raises."""
        first = self._next_number or self.query(f"SELECT {_NEXT_NUMBER} FROM series_numbers")[0][0]
        self._next_number = first + count
        return range(first, first + count)

    def apply(self, changes: Changes) -> None:
        super().apply(changes)
        self._statistics.keep_up(self, changes)
        self.wrote |= bool(changes)
        self._concerns_timers |= bool(
            changes.states or changes.progress or changes.moves or changes.waits
        ) or any(NoteRow(*row).key.startswith((notes.REQUESTS, notes.LANE.prefix)) for row in changes.notes)

    def put(self, table: str, rows: Sequence[Row], kept: tuple[str, ...] = ()) -> None:
        super().put(table, rows, kept)
        if table == "schedules" and rows and not kept:
            highest = max(row[0] for row in rows)
            if self._next_number:  # an import brings its own numbers
                self._next_number = max(self._next_number, highest + 1)
            self.execute(
                f"SELECT setval('series_numbers', ?) FROM series_numbers WHERE {_NEXT_NUMBER} <= ?",
                (highest, highest),
            )

    def outlook(self) -> Outlook:
        self._ticked = True  # little but a tick asks this and writes
        return super().outlook()
