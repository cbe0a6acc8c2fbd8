"""A transaction on PostgreSQL. It waits for the server only when it needs an answer that it does not have."""

from collections.abc import Callable, Sequence
from typing import Any

from ....kernel.errors import CommitUnknown, TryAgain
from ....kernel.ports import Changes, Outlook, Reads
from ....kernel.state import notes
from ....kernel.state.rows import NoteRow, Row
from ..sql_series import OUTLOOK, outlook_of
from .beginning import Begun
from .dialect import Known, PostgresSql
from .link import Answer, Statement, bind
from .links import ANSWER_WAIT, log
from .statistics import Statistics

# A long transaction must neither look idle, nor leave all its work to the commit.
MOST_UNANSWERED_BYTES = 1 << 20
MOST_UNANSWERED = 64

_NEXT_NUMBER = "last_value + is_called::int"
_ALLOCATING = f"SELECT {_NEXT_NUMBER} FROM series_numbers"


class _Rehearsal(PostgresSql):
    """Notes the statements that some reads would send, and answers each with no rows."""

    def __init__(self, known: Known) -> None:
        self.now = self.store_now = 0
        self.known = known.copy()
        self.statements: dict[Statement, None] = {}

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Sequence[Row]:
        self.statements[bind(sql, parameters)] = None
        return ()

    def allocate(self, count: int) -> Sequence[int]:
        self.query(_ALLOCATING)
        return ()


def statements_of(reads: Reads, known: Known | None = None) -> list[Statement]:
    reads(rehearsal := _Rehearsal(known or Known()))
    return list(rehearsal.statements)


class PostgresTransaction(PostgresSql):
    def __init__(self, begun: Begun, statistics: Statistics, *, undisturbed: bool = False) -> None:
        self.now, self.store_now = begun.now, begun.store_now
        self.undisturbed = undisturbed
        self.known = Known()
        self.wrote = False  # which lines are ready does not count, since that is worked out again
        self._link = begun.link
        self._statistics = statistics
        self._patience = begun.limits.statement + ANSWER_WAIT
        self._expected = begun.expected  # answers that hold until something is written
        self._unanswered = self._unanswered_bytes = 0
        self._next_number = 0  # until it has been read
        self._concerns_timers = self._ticked = False

    @property
    def is_news(self) -> bool:
        """Whether to wake the other nodes. A tick is not news: each would set off one on every node."""
        return self._concerns_timers and not self._ticked

    def expect(self, reads: Reads) -> None:
        wanted = (each for each in statements_of(reads, self.known) if each not in self._expected)
        self._expected |= {statement: self._link.add(statement) for statement in wanted}
        reads(self)  # so that each row is known by its key

    def together(self, *queries: tuple[str, Sequence[Any]]) -> list[Sequence[Row]]:
        return [self._rows_of(answer) for answer in [self._ask(*each) for each in queries]]

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Sequence[Row]:
        return self._rows_of(self._ask(sql, parameters, routine=False))

    def _ask(self, sql: str, parameters: Sequence[Any], *, routine: bool = True) -> Answer:
        return self._expected.get(statement := bind(sql, parameters)) or self._link.add(
            statement, routine=routine
        )

    def _rows_of(self, answer: Answer) -> Sequence[Row]:
        if not answer.has_come:
            self._wait()
        return answer.rows()

    def _wait(self) -> None:
        self._unanswered = self._unanswered_bytes = 0
        self._link.wait(self._patience)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self._expected, self.known = {}, Known()
        self._link.add(statement := bind(sql, parameters))
        self._unanswered += 1
        self._unanswered_bytes += sum(len(value) for value in statement.values if value)
        if self._unanswered_bytes > MOST_UNANSWERED_BYTES or self._unanswered >= MOST_UNANSWERED:
            self._wait()

    def commit(self) -> None:
        self.execute("UPDATE wakeful_store SET commits = commits + 1")
        try:
            self.query("COMMIT")
        except TryAgain as error:
            if not self._link.lost:
                raise
            log.warning("%s A commit was on its way, and may have been applied.", error)
            raise CommitUnknown(f"{error} A commit was on its way.") from None

    def allocate(self, count: int) -> Sequence[int]:
        """The sequence is only a high-water mark, which `put` raises."""
        first = self._next_number or self.query(_ALLOCATING)[0][0]
        self._next_number = first + count
        return range(first, first + count)

    def apply(self, changes: Changes) -> None:
        """The server starts on these at once, while the caller goes on."""
        super().apply(changes)
        self._statistics.keep_up(self, changes)
        self._link.send(self._patience)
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

    def last_outlook(self, known: Outlook | None) -> Callable[[], Outlook]:
        self._ticked = True
        if known is not None or not self.wrote:
            return super().last_outlook(known)
        answer = self._ask(OUTLOOK, ())
        return lambda: outlook_of(answer.rows())
