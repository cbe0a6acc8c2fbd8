"""The shared SQL on PostgreSQL: row locks, and batches sent as one value.

A series' lock is the lock on its `progress` row. Whatever gives no answer (a write, `lock`) waits in
`unsent` and travels with the next read or with the commit.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from ....kernel import codec
from ....kernel.ports import COLUMNS, Changes, Row
from ..sql import KEYS, SCHEMA, SERIES, SqlTransaction
from .link import Link

MOST_ROWS = 128  # to a statement, so that the longest prompts and replies still fit in one jsonb
MOST_UNSENT = 1 << 20  # characters; a long transaction must neither pile up nor look idle

_NUMBERS = set(re.findall(r"(\w+) (?:BIGINT|INTEGER)", SCHEMA))  # columns


def _each(table: str, condition: str, columns: str = "*") -> str:
    """Joins by an index look-up for each row so far. `OFFSET 0` leaves stale statistics no other plan."""
    return f"CROSS JOIN LATERAL (SELECT {columns} FROM {table} WHERE {condition} OFFSET 0)"


_READ_CHOSEN = (
    f"SELECT {SERIES} FROM unnest(current_setting('wakeful.chosen')::bigint[]) c "
    f"{_each('progress', 'n = c')} p {_each('schedules', 'n = c')} s"
)


@cache
def _upsert(table: str) -> str:
    columns, key = COLUMNS[table], KEYS[table]
    values = (f"(r->>{i}){'::bigint' if name in _NUMBERS else ''}" for i, name in enumerate(columns))
    updates = (f"{name} = excluded.{name}" for name in columns[len(key) :])
    return (
        f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(values)} FROM jsonb_array_elements(?) r "
        f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {', '.join(updates)}"
    )


def _array(numbers: Sequence[int]) -> str:
    return f"'{{{','.join(map('{:d}'.format, numbers))}}}'::bigint[]"


class PostgresTransaction(SqlTransaction):
    like = "ILIKE"  # which folds ASCII alone, in the C collation
    undisturbed = False  # another node may write at any moment, so nothing unlocked can be trusted

    def __init__(
        self, link: Link, now: int, store_now: int, *, lock_key: int | None, patience: float
    ) -> None:
        """Without a `lock_key` it reads a snapshot and locks nothing."""
        self.now, self.store_now = now, store_now
        self.unsent: list[str] = []
        self.wrote = False
        self._link = link
        self._lock_key = lock_key
        self._patience = patience
        self._locked = self._changed_series = self._ticked = False

    @property
    def is_news(self) -> bool:
        """Whether to wake the other nodes. A tick is not news: each would set off one on every node."""
        return self._changed_series and not self._ticked

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Sequence[Row]:
        statements, self.unsent = [*self.unsent, self._link.bind(sql, parameters)], []
        return self._link.run(statements, self._patience)

    def _later(self, sql: str, *parameters: Any) -> None:
        self.unsent.append(self._link.bind(sql, parameters))

    def lock(self) -> bool:
        if self._locked or self._lock_key is None:
            return False
        self._later("SELECT pg_advisory_xact_lock(?)", self._lock_key)
        self._locked = True
        return True

    def allocate(self, count: int) -> Sequence[int]:
        return [
            n for (n,) in self.query("SELECT nextval('series_numbers') FROM generate_series(1, ?)", [count])
        ]

    # Writing

    def apply(self, changes: Changes) -> None:
        super().apply(changes)
        self.wrote |= bool(changes)
        self._changed_series |= bool(changes.progress or changes.schedules)

    def put(self, table: str, rows: Sequence[Row]) -> None:
        for start in range(0, len(rows), MOST_ROWS):
            self._later(_upsert(table), codec.dumps(rows[start : start + MOST_ROWS]))
            if sum(map(len, self.unsent)) > MOST_UNSENT:
                self.query("")
        if table == "schedules":  # an import brings its own numbers
            highest = max(row[0] for row in rows)
            self._later(
                "SELECT setval('series_numbers', ?) FROM series_numbers WHERE last_value + is_called::int <= ?",
                highest,
                highest,
            )

    def _drop_pairs(self, table: str, compare: str, pairs: Sequence[Row], condition: str = "") -> None:
        if pairs:
            numbers, ordinals = zip(*pairs, strict=True)
            match = f"t.n = v.n AND t.ordinal {compare} v.ordinal {condition}"
            self._later(
                f"DELETE FROM {table} WHERE ctid = ANY(ARRAY(SELECT found.ctid "
                f"FROM unnest({_array(numbers)}, {_array(ordinals)}) v(n, ordinal) "
                f"{_each(f'{table} t', match, 'ctid')} found))"
            )

    def _drop(self, table: str, keys: Sequence[Any]) -> None:
        if keys:
            listed = ", ".join(map(self._link.quote, keys))
            self.unsent.append(f"DELETE FROM {table} WHERE {KEYS[table][0]} IN ({listed})")

    # Series

    def _locking(self, rows: str, *, wait: bool) -> str:
        return "" if self._lock_key is None else f"FOR UPDATE OF {rows}{'' if wait else ' SKIP LOCKED'}"

    def series_rows(self, tail: str, parameters: Sequence[Any], *, wait: bool) -> Sequence[Row]:
        """Locks both rows, because READ COMMITTED refreshes and rechecks only the rows that it locks."""
        return self.query(f"SELECT {SERIES} {tail} {self._locking('p, s', wait=wait)}", parameters)

    def _chosen(self, tail: str, *parameters: Any, wait: bool) -> Sequence[Row]:
        """The way of a tick, which must not dirty the page that holds the prompt by locking it.

        One statement locks the `progress` rows. A second, whose snapshot is therefore late enough, reads both.
        """
        choice = f"SELECT n FROM progress {tail} {self._locking('progress', wait=wait)}"
        self._later(f"SELECT set_config('wakeful.chosen', ARRAY({choice})::text, true) IS NULL", *parameters)
        return self.query(_READ_CHOSEN)

    def series(self, numbers: Sequence[int]) -> Sequence[Row]:
        return self._chosen(f"WHERE n = ANY({_array(numbers)}) ORDER BY n", wait=True)

    def due(self, now: int, limit: int) -> Sequence[Row]:
        return self._chosen(
            "WHERE priority IN (0, 1, 2) AND wake_at <= ? AND gate = '' ORDER BY priority, wake_at LIMIT ?",
            now,
            limit,
            wait=False,
        )

    def waiting(self, gates: Sequence[str], limit: int) -> Sequence[Row]:
        if not gates:
            return []
        heads = (
            "SELECT head.n FROM jsonb_array_elements_text(?) g CROSS JOIN LATERAL (SELECT n FROM progress "
            "WHERE gate <> '' AND gate = g ORDER BY priority, wake_at LIMIT ?) head"
        )
        tail = f"WHERE n = ANY(ARRAY({heads})) ORDER BY gate, priority, wake_at"
        return self._chosen(tail, codec.dumps(gates), limit, wait=False)

    def leased(self, node: str, limit: int) -> Sequence[Row]:
        return self._chosen("WHERE node <> '' AND node = ? LIMIT ?", node, limit, wait=False)

    def next_wake(self) -> int | None:
        self._ticked = True  # only a tick asks this and writes
        return super().next_wake()
