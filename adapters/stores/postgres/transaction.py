"""The shared SQL on PostgreSQL: row locks, and batches sent as one value.

A series' lock is the lock on its `progress` row. Whatever gives no answer (a write, `lock`) waits in
`unsent` and travels with the next read or with the commit.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from ....kernel import codec
from ....kernel.errors import StoreUnavailable, TryAgain
from ....kernel.ports import Changes
from ....kernel.state.rows import Row
from ..migrations.format1 import COLUMNS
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

    @contextmanager
    def _locking(self, rows: str, *, wait: bool) -> Iterator[str]:
        """The locking clause for a read that is made inside the block.

        Whoever holds a series will want `lock` next. So to wait for one while holding `lock` is a deadlock,
        which would stall every node for the second that the server takes to find it.
        """
        if self._lock_key is None:
            yield ""
        elif not wait:
            yield f"FOR UPDATE OF {rows} SKIP LOCKED"
        elif not self._locked:
            yield f"FOR UPDATE OF {rows}"
        else:
            try:
                yield f"FOR UPDATE OF {rows} NOWAIT"
            except StoreUnavailable as error:
                raise TryAgain(str(error)) from None

    def series_rows(self, tail: str, parameters: Sequence[Any], *, wait: bool) -> Sequence[Row]:
        """Locks both rows, because READ COMMITTED refreshes and rechecks only the rows that it locks."""
        with self._locking("p, s", wait=wait) as clause:
            return self.query(f"SELECT {SERIES} {tail} {clause}", parameters)

    def _chosen(self, tail: str, *parameters: Any, wait: bool) -> Sequence[Row]:
        """Where only `progress` decides. It spares the page that holds the prompt, which a lock would dirty.

        One statement locks the `progress` rows. A second, whose snapshot is therefore late enough, reads both.
        """
        with self._locking("progress", wait=wait) as clause:
            choice = f"ARRAY(SELECT n FROM progress {tail} {clause})"
            self._later(f"SELECT set_config('wakeful.chosen', {choice}::text, true) IS NULL", *parameters)
            return self.query(_READ_CHOSEN)

    def series(self, numbers: Sequence[int]) -> Sequence[Row]:
        return self._chosen(f"WHERE n = ANY({_array(numbers)}) ORDER BY n", wait=True)

    def _matching(self, condition: str, keys: Sequence[Any]) -> Sequence[Row]:
        """Locks by rising number in whatever order the keys come, so that two callers cannot deadlock."""
        if not keys:
            return []
        numbers = f"SELECT s.n FROM jsonb_array_elements(?) k {_each('schedules', condition, 'n')} s"
        return self._chosen(f"WHERE n = ANY(ARRAY({numbers})) ORDER BY n", codec.dumps(keys), wait=True)

    def by_id(self, ids: Sequence[str]) -> Sequence[Row]:
        return self._matching("id = k->>0", [(each,) for each in ids])

    def by_name(self, names: Sequence[tuple[str, str]]) -> Sequence[Row]:
        wanted = set(names)  # a series may be renamed while its lock is waited for
        rows = self._matching("name <> '' AND name = k->>0 AND owner = k->>1", list(wanted))
        return [row for row in rows if (row[5], row[6]) in wanted]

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
