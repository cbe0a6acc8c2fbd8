"""The schema and queries that SQLite and PostgreSQL share. Parameters are written `?`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

from attrs import evolve

from ...kernel.ports import COLUMNS, SERIES_COLUMNS, Changes, Filter, Row
from ...kernel.record import VISIBLE

T = TypeVar("T")

FORMAT = 1

# A series has two rows, so that a fire rewrites a short one however long the prompt is.
# `{key}` is the dialect's type for a series' number, and `{text}` compares byte by byte.
SCHEMA = """
CREATE TABLE schedules (
    n {new_key}, id {text} NOT NULL UNIQUE, status {text} NOT NULL, created_at BIGINT NOT NULL,
    lineage {text} NOT NULL, name {text} NOT NULL, owner {text} NOT NULL, mission {text} NOT NULL,
    session {text} NOT NULL, prompt {text} NOT NULL, metadata {text} NOT NULL, rules {text} NOT NULL,
    anchor BIGINT, finished_at BIGINT, boot INTEGER NOT NULL
);
CREATE INDEX schedules_status ON schedules (status, n);
CREATE INDEX schedules_name ON schedules (name, owner) WHERE name <> '';
CREATE INDEX schedules_owner ON schedules (owner, status, n) WHERE owner <> '';
CREATE INDEX schedules_mission ON schedules (mission, n) WHERE mission <> '';
CREATE INDEX schedules_finished ON schedules (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX schedules_boot ON schedules (n) WHERE boot = 1;
CREATE TABLE progress (
    n {key}, priority INTEGER NOT NULL, wake_at BIGINT, node {text} NOT NULL, turn {text} NOT NULL,
    gate {text} NOT NULL, state {text} NOT NULL
);
CREATE INDEX progress_due ON progress (priority, wake_at) WHERE wake_at IS NOT NULL AND gate = '';
CREATE INDEX progress_gate ON progress (gate, priority, wake_at) WHERE gate <> '';
CREATE INDEX progress_node ON progress (node) WHERE node <> '';
CREATE INDEX progress_turn ON progress (turn) WHERE turn <> '';
CREATE TABLE runs (
    n BIGINT NOT NULL, ordinal BIGINT NOT NULL, at BIGINT NOT NULL, body {text} NOT NULL,
    PRIMARY KEY (n, ordinal)
);
CREATE INDEX runs_at ON runs (at, n, ordinal);
CREATE TABLE inbox (
    id {text} PRIMARY KEY, kind {text} NOT NULL, session {text} NOT NULL, n BIGINT NOT NULL,
    ordinal BIGINT NOT NULL, at BIGINT NOT NULL, ready_at BIGINT NOT NULL, body {text} NOT NULL
);
CREATE INDEX inbox_kind ON inbox (kind, id);
CREATE INDEX inbox_ready ON inbox (kind, ready_at, id);
CREATE INDEX inbox_session ON inbox (session, kind, id) WHERE session <> '';
CREATE INDEX inbox_report ON inbox (n, ordinal) WHERE kind = 'report';
CREATE TABLE notes (key {text} PRIMARY KEY, at BIGINT NOT NULL, body {text} NOT NULL)
"""

KEYS = {
    "schedules": ("n",),
    "progress": ("n",),
    "runs": ("n", "ordinal"),
    "inbox": ("id",),
    "notes": ("key",),
}
SERIES = ", ".join(f"{'s' if name in COLUMNS['schedules'] else 'p'}.{name}" for name in SERIES_COLUMNS)

_FROM_PROGRESS = "FROM progress p CROSS JOIN schedules s WHERE s.n = p.n"  # CROSS JOIN fixes SQLite's order
_FROM_SCHEDULES = "FROM schedules s CROSS JOIN progress p WHERE s.n = p.n"
_TIMED = "wake_at IS NOT NULL AND gate = ''"
_PRIORITIES = (0, 1, 2)
_FIRST_WAKES = "SELECT " + ", ".join(  # not min(), for which PostgreSQL may read the whole index
    f"(SELECT wake_at FROM progress WHERE priority = {p} AND {_TIMED} ORDER BY wake_at LIMIT 1)"
    for p in _PRIORITIES
)
_KEY = itemgetter(0)
_LAST = "\U0010ffff"
_INBOX = ", ".join(COLUMNS["inbox"])


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Slices of a few fixed sizes, so that the statements made for them stay in the driver's cache."""
    start = 0
    while left := len(items) - start:
        size = 100 if left >= 100 else left if left < 10 else left // 10 * 10
        yield items[start : start + size]
        start += size


def _by_status(where: Filter) -> bool:
    """Whether the best index for this filter has the status in it."""
    return not (
        where.id or where.name or where.boot or where.finished_before or (where.mission and not where.owner)
    )


def marks(count: int) -> str:
    return ", ".join("?" * count)


def _values(count: int, width: int) -> str:
    return "VALUES " + ", ".join([f"({marks(width)})"] * count)


@lru_cache(maxsize=256)
def _upsert(table: str, count: int) -> str:
    columns, key = COLUMNS[table], KEYS[table]
    updates = ", ".join(f"{column} = excluded.{column}" for column in columns[len(key) :])
    return (
        f"INSERT INTO {table} ({', '.join(columns)}) {_values(count, len(columns))} "
        f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {updates}"
    )


class SqlTransaction(ABC):
    """`ports.Transaction`, less what depends on the database.

    Rows go in and out many to a statement. Python gives up the GIL around each call into the database,
    and beside a busy event loop getting it back takes milliseconds.
    """

    now: int
    store_now: int
    undisturbed: bool
    row_id = "rowid"
    like = "LIKE"  # must ignore ASCII case

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Sequence[Row]: ...

    @abstractmethod
    def series_rows(self, tail: str, parameters: Sequence[Any], *, wait: bool) -> Sequence[Row]:
        """`SELECT {SERIES} {tail}`, locking the rows if the database needs that."""

    @abstractmethod
    def lock(self) -> bool: ...

    @abstractmethod
    def allocate(self, count: int) -> Sequence[int]: ...

    def apply(self, changes: Changes) -> None:
        for table in COLUMNS:
            if rows := getattr(changes, table):
                self.put(table, rows)
        self._drop_pairs("runs", "<=", changes.trim_runs)
        self._drop_pairs("runs", "=", changes.drop_runs)
        self._drop_pairs("inbox", "<=", changes.trim_reports, "AND t.kind = 'report'")
        for table in ("schedules", "progress", "runs"):
            self._drop(table, changes.drop_series)
        self._drop("inbox", changes.drop_inbox)
        self._drop("notes", changes.drop_notes)

    def put(self, table: str, rows: Sequence[Row]) -> None:
        for batch in batches(rows):
            self.query(_upsert(table, len(batch)), list(chain.from_iterable(batch)))

    def _drop(self, table: str, keys: Sequence[Any]) -> None:
        for batch in batches(keys) if keys else ():
            self.query(f"DELETE FROM {table} WHERE {KEYS[table][0]} IN ({marks(len(batch))})", batch)

    def _drop_pairs(self, table: str, compare: str, pairs: Sequence[Row], condition: str = "") -> None:
        for batch in batches(pairs) if pairs else ():
            self.query(
                f"DELETE FROM {table} WHERE {self.row_id} IN (SELECT t.{self.row_id} "
                f"FROM ({_values(len(batch), 2)}) v CROSS JOIN {table} t "
                f"WHERE t.n = v.column1 AND t.ordinal {compare} v.column2 {condition})",
                list(chain.from_iterable(batch)),
            )

    def last_batch(self, key: str) -> str | None:
        return next((row[2] for row in self.notes([key])), None)

    # Series

    def _series_in(self, condition: str, values: Sequence[Any]) -> Sequence[Row]:
        tail = f"{_FROM_SCHEDULES} AND {condition} IN ({{}}) ORDER BY s.n"
        return [
            row
            for batch in batches(values)
            for row in self.series_rows(tail.format(marks(len(batch))), batch, wait=True)
        ]

    def series(self, numbers: Sequence[int]) -> Sequence[Row]:
        return self._series_in("s.n", numbers)

    def by_id(self, ids: Sequence[str]) -> Sequence[Row]:
        return self._series_in("s.id", ids)

    def by_name(self, names: Sequence[tuple[str, str]]) -> Sequence[Row]:
        rows: list[Row] = []
        for batch in batches(list(dict.fromkeys(names))):
            rows += self.series_rows(
                f"FROM ({_values(len(batch), 2)}) v CROSS JOIN schedules s CROSS JOIN progress p "
                "WHERE s.name <> '' AND s.name = v.column1 AND s.owner = v.column2 AND p.n = s.n",
                list(chain.from_iterable(batch)),
                wait=True,
            )
        return rows

    def _conditions(self, where: Filter) -> tuple[list[str], list[Any]]:
        conditions: list[str] = []
        parameters: list[Any] = []
        for column in ("id", "name", "owner", "mission"):
            if (value := getattr(where, column)) is not None:
                conditions.append(f"s.{column} <> '' AND s.{column} = ?")
                parameters.append(value)
        if where.boot:
            conditions.append("s.boot = 1")
        if where.finished_before is not None:
            conditions.append("s.finished_at < ?")
            parameters.append(where.finished_before)
        if where.statuses:  # beside a narrower condition, the `||` keeps the planner off the status index
            status = "s.status" if _by_status(where) else "s.status || ''"
            conditions.append(f"{status} IN ({marks(len(where.statuses))})")
            parameters += where.statuses
        else:
            conditions.append("s.status <> 'destroyed'")
        if where.search:
            pattern = "%" + where.search.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"
            columns = ("id", "name", "session", "prompt")
            conditions.append("(" + " OR ".join(f"s.{c} {self.like} ? ESCAPE '!'" for c in columns) + ")")
            parameters += [pattern] * len(columns)
        return conditions, parameters

    def find(self, where: Filter, after: int, limit: int, *, wait: bool = True) -> Sequence[Row]:
        statuses = set(where.statuses or (VISIBLE if where.owner else ()))
        if len(statuses) > 1 and _by_status(where):  # the index is in order only within one status
            parts = (evolve(where, statuses=[status]) for status in statuses)
            return sorted(
                (row for part in parts for row in self.find(part, after, limit, wait=wait)), key=_KEY
            )[:limit]
        conditions, parameters = self._conditions(where)
        n = (
            "s.n + 0" if where.name or where.finished_before else "s.n"
        )  # `+ 0`: not by way of the primary key
        order = n if where.finished_before is None else "s.finished_at"
        tail = f"{_FROM_SCHEDULES} AND {' AND '.join(conditions)} AND {n} > ? ORDER BY {order} LIMIT ?"
        return self.series_rows(tail, [*parameters, after, limit], wait=wait)

    def count(self, where: Filter, limit: int) -> int:
        conditions, parameters = self._conditions(where)
        return self._count(f"schedules s WHERE {' AND '.join(conditions)}", parameters, limit)

    def _count(self, source: str, parameters: Sequence[Any], limit: int) -> int:
        return int(
            self.query(f"SELECT count(*) FROM (SELECT 1 FROM {source} LIMIT ?) t", [*parameters, limit])[0][0]
        )

    def due(self, now: int, limit: int) -> Sequence[Row]:
        return self.series_rows(
            f"{_FROM_PROGRESS} AND priority IN {_PRIORITIES} AND wake_at <= ? AND gate = '' "
            "ORDER BY priority, wake_at LIMIT ?",
            (now, limit),
            wait=False,
        )

    def upcoming(self, limit: int) -> Sequence[Row]:
        tail = f"{_FROM_PROGRESS} AND priority = ? AND {_TIMED} ORDER BY wake_at LIMIT ?"
        rows = (
            row for priority in _PRIORITIES for row in self.series_rows(tail, (priority, limit), wait=False)
        )
        return sorted(rows, key=lambda row: row[14])[:limit]

    def next_wake(self) -> int | None:
        times = self.query(_FIRST_WAKES)[0]
        return min((time for time in times if isinstance(time, int)), default=None)

    def count_due(self, start: int, end: int, limit: int) -> int:
        source = f"progress WHERE priority IN {_PRIORITIES} AND gate = '' AND wake_at >= ? AND wake_at < ?"
        return self._count(source, (start, end), limit)

    def gates(self) -> Sequence[str]:
        """Hops from each gate to the next in the index, however many series wait at one."""
        first = "SELECT p.gate FROM progress p WHERE p.gate <> '' {} ORDER BY p.gate LIMIT 1"
        rows = self.query(
            f"WITH RECURSIVE hop(gate) AS (SELECT ({first.format('')}) UNION ALL "
            f"SELECT ({first.format('AND p.gate > hop.gate')}) FROM hop WHERE hop.gate IS NOT NULL) "
            "SELECT gate FROM hop WHERE gate IS NOT NULL"
        )
        return [row[0] for row in rows]

    def waiting(self, gates: Sequence[str], limit: int) -> Sequence[Row]:
        head = "SELECT w.n FROM progress w WHERE w.gate <> '' AND w.gate = {} ORDER BY w.priority, w.wake_at LIMIT {}"
        rows: list[Row] = []
        for batch in batches(gates) if limit == 1 else ([gate] for gate in gates):
            if limit == 1:
                firsts, parameters = (
                    f"SELECT ({head.format('v.column1', 1)}) FROM ({_values(len(batch), 1)}) v",
                    batch,
                )
            else:
                firsts, parameters = head.format("?", "?"), [*batch, limit]  # type: ignore[list-item]
            rows += self.series_rows(f"{_FROM_PROGRESS} AND p.n IN ({firsts})", parameters, wait=False)
        return rows

    def leases(self) -> dict[str, int]:
        return {
            row[0]: row[1]
            for row in self.query("SELECT node, count(*) FROM progress WHERE node <> '' GROUP BY node")
        }

    def leased(self, node: str, limit: int) -> Sequence[Row]:
        return self.series_rows(
            f"{_FROM_PROGRESS} AND node <> '' AND node = ? LIMIT ?", (node, limit), wait=False
        )

    def _select_in(self, select: str, values: Sequence[Any]) -> list[Row]:
        return [
            row
            for batch in batches(values)
            for row in self.query(f"{select} IN ({marks(len(batch))})", batch)
        ]

    def turns(self, sessions: Sequence[str], *, running: bool = False) -> Sequence[str]:
        condition = "turn <> '' AND node || '' <> ''" if running else "turn <> ''"
        return [
            row[0]
            for row in self._select_in(f"SELECT turn FROM progress WHERE {condition} AND turn", sessions)
        ]

    # Runs

    def runs(self, n: int, before: int | None, limit: int) -> Sequence[Row]:
        return self.query(
            "SELECT n, ordinal, at, body FROM runs WHERE n = ? AND ordinal < ? ORDER BY ordinal DESC LIMIT ?",
            (n, 2**62 if before is None else before, limit),
        )

    def all_runs(self, before: Row | None, limit: int) -> Sequence[Row]:
        return self.query(
            "SELECT r.n, r.ordinal, r.at, r.body, s.id, s.name FROM runs r CROSS JOIN schedules s "
            "WHERE s.n = r.n AND s.status <> 'destroyed' AND (r.at, r.n, r.ordinal) < (?, ?, ?) "
            "ORDER BY r.at DESC, r.n DESC, r.ordinal DESC LIMIT ?",
            (*(before or (2**62, 0, 0)), limit),
        )

    def old_runs(self, before: int, limit: int) -> Sequence[Row]:
        return self.query("SELECT n, ordinal FROM runs WHERE at < ? ORDER BY at LIMIT ?", (before, limit))

    # Inbox

    def entries(
        self,
        kinds: Sequence[str],
        *,
        session: str | None = None,
        after: str | None = None,
        newest_first: bool = False,
        limit: int,
    ) -> Sequence[Row]:
        compare, order, start = ("<", "DESC", after or _LAST) if newest_first else (">", "ASC", after or "")
        condition, extra = ("", []) if session is None else ("AND session <> '' AND session = ?", [session])
        sql = f"SELECT {_INBOX} FROM inbox WHERE kind = ? AND id {compare} ? {condition} ORDER BY id {order} LIMIT ?"
        rows = (row for kind in kinds for row in self.query(sql, [kind, start, *extra, limit]))
        return sorted(rows, key=_KEY, reverse=newest_first)[:limit]

    def entry(self, entry_id: str) -> Row | None:
        return next(iter(self.query(f"SELECT {_INBOX} FROM inbox WHERE id = ?", [entry_id])), None)

    def ready_entries(self, kind: str, limit: int) -> Sequence[Row]:
        return self.query(
            f"SELECT {_INBOX} FROM inbox WHERE kind = ? ORDER BY ready_at, id LIMIT ?", (kind, limit)
        )

    def count_entries(self, kind: str, limit: int) -> int:
        return self._count("inbox WHERE kind = ?", [kind], limit)

    # Notes

    def notes(self, keys: Sequence[str]) -> Sequence[Row]:
        return self._select_in("SELECT key, at, body FROM notes WHERE key", keys)

    def notes_under(self, prefix: str, after: str = "", limit: int = 1000) -> Sequence[Row]:
        return self.query(
            "SELECT key, at, body FROM notes WHERE key > ? AND key < ? ORDER BY key LIMIT ?",
            (max(prefix, after), prefix + _LAST, limit),
        )

    def old_notes(self, prefixes: Sequence[str], before: int, limit: int) -> Sequence[str]:
        sql = "SELECT key FROM notes WHERE key > ? AND key < ? AND at < ? LIMIT ?"
        return [
            row[0] for prefix in prefixes for row in self.query(sql, (prefix, prefix + _LAST, before, limit))
        ]

    def scan(self, table: str, after: Row | None, limit: int) -> Sequence[Row]:
        key = KEYS[table]
        condition = f"WHERE ({', '.join(key)}) > ({marks(len(key))})" if after else ""
        return self.query(
            f"SELECT {', '.join(COLUMNS[table])} FROM {table} {condition} ORDER BY {', '.join(key)} LIMIT ?",
            [*(after or ())[: len(key)], limit],
        )
