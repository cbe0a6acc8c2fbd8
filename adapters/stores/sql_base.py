"""What the shared queries are made of: the hooks for a dialect, rows in batches, and writing."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, TypeVar

from ...kernel import codec
from ...kernel.ports import Changes
from ...kernel.state.accounts import OWNER
from ...kernel.state.rows import TABLES, MoveRow, ProgressRow, Row

T = TypeVar("T")
R = TypeVar("R", bound=tuple[Any, ...])


def first(table: str, column: str, condition: str) -> str:
    """The least value. It is not `min()`, for which PostgreSQL may read the whole index."""
    return (
        f"(SELECT {column} FROM {table} WHERE {condition} AND {column} IS NOT NULL ORDER BY {column} LIMIT 1)"
    )


LAST = "\U0010ffff"
_WORDING = ("id", "name", "session", "prompt")
IN_LINE = "h.waits_for = v.column1 AND h.owner = v.column2 AND h.priority = v.column3"


def marks(count: int) -> str:
    return ", ".join("?" * count)


@lru_cache(maxsize=256)
def values(count: int, width: int) -> str:
    return "VALUES " + ", ".join([f"({marks(width)})"] * count)


@lru_cache(maxsize=256)
def upsert(table: str, source: str, kept: tuple[str, ...] = ()) -> str:
    """A row that is there already keeps the columns in `kept`."""
    columns, key = TABLES[table].columns, TABLES[table].key
    updates = ", ".join(
        f"{column} = excluded.{column}" for column in columns[len(key) :] if column not in kept
    )
    return f"INSERT INTO {table} ({', '.join(columns)}) {source} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {updates}"


@lru_cache(maxsize=64)
def _update_states(columns: tuple[str, ...], source: str) -> str:
    """An insert that always conflicts, which updates many rows in one statement in any SQLite."""
    return (
        f"INSERT INTO states ({', '.join(columns)}, waits_for, owner, priority) "
        f"SELECT v.*, '', '', 0 FROM ({source}) v "
        f"WHERE true ON CONFLICT (n) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns[1:])}"
    )


def typed(kind: type[R], rows: Sequence[Row]) -> list[R]:
    return list(map(tuple.__new__, repeat(kind), rows))


class SqlBase(ABC):
    """The hooks that a database fills in, and `apply`.

    Rows go in and out many to a statement. Python gives up the GIL around each call into the database, and beside a
    busy event loop getting it back takes milliseconds.
    """

    now: int
    store_now: int
    undisturbed: bool
    most_parameters = 999  # in one statement
    row_id = "rowid"
    folded_name: str  # as `schedules_by_name` has it
    unpacked = "SELECT value AS n FROM json_each(?)"  # the numbers in a JSON array
    among = "IN ({})"  # compares with a subquery that is run for each outer row, and then by index
    join = "CROSS JOIN {table} {alias} ON {condition}"  # looks rows up for each row so far, never the reverse

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Sequence[Row]: ...

    @abstractmethod
    def allocate(self, count: int) -> Sequence[int]: ...

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        """A statement that gives no rows. It may be held back until the next query or the commit."""
        self.query(sql, parameters)

    def select(self, kind: type[R], columns: str, tail: str, parameters: Sequence[Any]) -> list[R]:
        """`SELECT {columns} {tail}`, as rows of this class. It is for the reads of a tick, which may be made faster."""
        return typed(kind, self.query(f"SELECT {columns} {tail}", parameters))

    def numbers(self, sql: str, parameters: Sequence[Any]) -> list[int]:
        """The one column, `n`, of a query that may give very many rows."""
        return [n for (n,) in self.query(sql, parameters)]

    def listed(self, numbers: Sequence[int]) -> tuple[str, str]:
        """Any count of numbers as a table with the column `n`, and its one parameter."""
        return f"({self.unpacked})", codec.dumps(numbers)

    def joined(self, table: str, alias: str, condition: str) -> str:
        return self.join.format(table=table, alias=alias, condition=condition)

    def _batches(self, items: Sequence[T], width: int = 1) -> Iterator[Sequence[T]]:
        """Slices of a few fixed sizes, so that the statements made for them stay in the driver's cache."""
        start, most = 0, min(100, (self.most_parameters - 9) // width)
        while left := min(len(items) - start, most):
            size = left if left < 10 else left // 10 * 10
            yield items[start : start + size]
            start += size

    def row_batches(self, rows: Sequence[Row]) -> Iterator[tuple[str, list[Any]]]:
        """Rows as `VALUES` clauses, each with its parameters."""
        for batch in self._batches(rows, len(rows[0])) if rows else ():
            yield values(len(batch), len(batch[0])), list(chain.from_iterable(batch))

    def key_batches(self, keys: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
        """Values as `IN` clauses, each with its parameters."""
        for batch in self._batches(keys):
            yield f"IN ({marks(len(batch))})", batch

    # Writing

    def apply(self, changes: Changes) -> None:
        for table in TABLES:
            if rows := getattr(changes, table):
                if table == "schedules":
                    rows, same = self._by_wording(changes)
                    self.put(table, same, _WORDING)
                self.put(table, rows)
        for columns, rows in ((ProgressRow._fields, changes.progress), (MoveRow._fields, changes.moves)):
            for source, parameters in self.row_batches(rows):
                self.execute(_update_states(columns, source), parameters)
        for table, pairs, condition in (
            ("runs", changes.trim_runs, "t.ordinal <= v.column2"),
            ("runs", changes.drop_runs, "t.ordinal = v.column2"),
            ("logs", changes.trim_logs, "t.ordinal <= v.column2"),
            ("logs", changes.drop_runs, "t.ordinal = v.column2"),
            ("transcripts", changes.trim_logs, "t.n > 0 AND t.ordinal <= v.column2"),
            ("transcripts", changes.drop_runs, "t.n > 0 AND t.ordinal = v.column2"),
            ("logs", changes.drop_logs, "t.ordinal = v.column2 AND t.part = v.column3"),
            (
                "inbox",
                changes.trim_reports,
                "t.ordinal <= v.column2 AND t.kind IN ('report', 'acked-report')",
            ),
        ):
            if pairs:
                self._drop_by_series(table, pairs, condition)
        for tables, keys in (
            (("schedules", "states", "runs", "logs"), changes.drop_series),
            (("waits",), changes.drop_waits),
            (("accounts",), changes.drop_accounts),
            (("signals",), changes.drop_signals),
            (("inbox",), changes.drop_inbox),
            (("events",), changes.drop_events),
            (("notes",), changes.drop_notes),
        ):
            for table in tables if keys else ():
                for among, batch in self.key_batches(keys):
                    self.execute(f"DELETE FROM {table} WHERE {TABLES[table].key[0]} {among}", batch)
        for column, keys in (("n > 0 AND n", changes.drop_series), ("session", changes.drop_transcripts)):
            for among, batch in self.key_batches(keys):
                self.execute(f"DELETE FROM transcripts WHERE {column} {among}", batch)
        if changes.trim_events:
            self.execute("DELETE FROM events WHERE position <= ?", [max(changes.trim_events)])
        if changes.lines:
            self._work_out_lines(list(set(map(tuple, changes.lines))))

    def _by_wording(self, changes: Changes) -> tuple[list[Row], list[Row]]:
        """The schedules whose words may be new, and the rest."""
        same = set(changes.same_words)
        return [row for row in changes.schedules if row[0] not in same], [
            row for row in changes.schedules if row[0] in same
        ]

    def put(self, table: str, rows: Sequence[Row], kept: tuple[str, ...] = ()) -> None:
        for source, parameters in self.row_batches(rows):
            self.execute(upsert(table, source, kept), parameters)

    def _drop_by_series(self, table: str, pairs: Sequence[Row], condition: str) -> None:
        matches = self.among.format(
            f"SELECT t.{self.row_id} FROM {table} t WHERE t.n = v.column1 AND {condition}"
        )
        joined = self.joined(table, "d", f"d.{self.row_id} {matches}")
        for source, parameters in self.row_batches(pairs):
            found = f"SELECT d.{self.row_id} FROM ({source}) v {joined}"
            self.execute(f"DELETE FROM {table} WHERE {self.row_id} {self.among.format(found)}", parameters)

    def _work_out_lines(self, keys: Sequence[Row]) -> None:
        served = f"(SELECT served FROM accounts WHERE scope = '{OWNER}' || v.column2 AND node = '')"
        for source, parameters in self.row_batches(keys):
            self.execute(
                "INSERT INTO lines (waits_for, owner, priority, first_at, served, ready) "
                f"SELECT v.column1, v.column2, v.column3, {first('states h', 'wake_at', IN_LINE)}, "
                f"coalesce({served}, 0), 0 FROM ({source}) v WHERE true ON CONFLICT (waits_for, owner, priority) "
                "DO UPDATE SET first_at = excluded.first_at, served = excluded.served, "
                "ready = CASE WHEN excluded.first_at <= ? THEN 1 ELSE 0 END",
                [*parameters, self.now],
            )
        self.execute("DELETE FROM lines WHERE first_at IS NULL")
