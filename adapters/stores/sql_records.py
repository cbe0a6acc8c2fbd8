"""The shared queries for the tables that are apart from series, queues and runs."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from ...kernel.state.rows import TABLES, AccountRow, EntryRow, EventRow, NoteRow, SignalRow, TurnRow
from .sql_base import LAST, SqlBase, typed


def _only(**columns: str | None) -> tuple[str, list[str]]:
    """Further conditions, on the columns that are given. The `<> ''` lets a partial index serve."""
    given = {column: value for column, value in columns.items() if value is not None}
    return "".join(f" AND {column} <> '' AND {column} = ?" for column in given), list(given.values())


class SqlRecords(SqlBase):
    def _rows(self, table: str, condition: str, parameters: Sequence[Any]) -> list[Any]:
        columns = ", ".join(TABLES[table].columns)
        return typed(
            TABLES[table].row, self.query(f"SELECT {columns} FROM {table} WHERE {condition}", parameters)
        )

    def _count(self, source: str, parameters: Sequence[Any], limit: int) -> int:
        return int(
            self.query(f"SELECT count(*) FROM (SELECT 1 FROM {source} LIMIT ?) t", [*parameters, limit])[0][0]
        )

    def _by_key(self, table: str, keys: Sequence[object], condition: str = "true") -> list[Any]:
        columns, key = ", ".join(TABLES[table].columns), TABLES[table].key[0]
        found = (
            self.select(
                TABLES[table].row, columns, f"FROM {table} WHERE {key} {among} AND {condition}", batch
            )
            for among, batch in self.key_batches(keys)
        )
        return list(chain.from_iterable(found))

    def _under(self, table: str, prefix: str, after: str, limit: int, condition: str = "true") -> list[Any]:
        key = TABLES[table].key[0]
        within = (
            f"{key} {'>' if after >= prefix else '>='} ? AND {key} < ? AND {condition} ORDER BY {key} LIMIT ?"
        )
        return self._rows(table, within, (max(prefix, after), prefix + LAST, limit))

    # Accounts

    def accounts(self, scopes: Sequence[str]) -> Sequence[AccountRow]:
        return self._by_key("accounts", scopes, "node = ''")

    def accounts_under(self, prefix: str, after: str, limit: int) -> Sequence[AccountRow]:
        return self._under("accounts", prefix, after, limit, "node = ''")

    # Transcripts

    def transcript(self, session: str, before: int | None, limit: int) -> Sequence[TurnRow]:
        condition = "session = ? AND position < ? ORDER BY position DESC LIMIT ?"
        return self._rows("transcripts", condition, (session, 2**62 if before is None else before, limit))

    def last_turn(self) -> int:
        sql = "SELECT position FROM transcripts WHERE position > 0 ORDER BY position DESC LIMIT 1"
        return next((int(position) for (position,) in self.query(sql)), 0)

    # Signals

    def signals(self, positions: Sequence[int]) -> Sequence[SignalRow]:
        return sorted(self._by_key("signals", positions), key=attrgetter("position"))

    def _positions(self, condition: str, parameters: Sequence[Any]) -> list[int]:
        return [
            position
            for (position,) in self.query(f"SELECT position FROM signals WHERE {condition}", parameters)
        ]

    def signal_positions(self, name: str, owner: str, after: int, last: int, limit: int) -> Sequence[int]:
        within = "owner = ? AND name = ? AND position > ? AND position <= ? ORDER BY position DESC LIMIT ?"
        return self._positions(within, (owner, name, after, last, limit))

    def has_signal(self, name: str, owner: str, signal_id: str) -> bool:
        return bool(
            self._positions("id <> '' AND id = ? AND owner = ? AND name = ?", (signal_id, owner, name))
        )

    def old_signals(self, before: int, limit: int, *, owner: str | None = None) -> Sequence[int]:
        theirs, given = _only(owner=owner)
        return self._positions(
            f"{'at' if owner is None else 'at + 0'} < ?{theirs} LIMIT ?", (before, *given, limit)
        )

    # Inbox

    def entries(
        self,
        kinds: Sequence[str],
        *,
        session: str | None = None,
        owner: str | None = None,
        after: str | None = None,
        newest_first: bool = False,
        limit: int,
    ) -> Sequence[EntryRow]:
        compare, order, start = ("<", "DESC", after or LAST) if newest_first else (">", "ASC", after or "")
        narrowed, extra = _only(session=session, owner=owner)
        condition = f"kind = ? AND id {compare} ?{narrowed} ORDER BY id {order} LIMIT ?"
        rows = (row for kind in kinds for row in self._rows("inbox", condition, [kind, start, *extra, limit]))
        return sorted(rows, key=attrgetter("id"), reverse=newest_first)[:limit]

    def entry(self, entry_id: str) -> EntryRow | None:
        return next(iter(self._rows("inbox", "id = ?", [entry_id])), None)

    def ready_entries(self, kind: str, limit: int) -> Sequence[EntryRow]:
        return self._rows("inbox", "kind = ? ORDER BY ready_at, id LIMIT ?", (kind, limit))

    def count_entries(self, kind: str, limit: int) -> int:
        return self._count("inbox WHERE kind = ?", [kind], limit)

    # Events

    def events(self, after: int, limit: int, *, owner: str | None = None) -> Sequence[EventRow]:
        theirs, given = _only(owner=owner)
        tail = f"FROM events WHERE position > ?{theirs} ORDER BY position LIMIT ?"
        return self.select(EventRow, ", ".join(EventRow._fields), tail, [after, *given, limit])

    def last_event(self, start: int, end: int) -> int:
        outside = "position > 0 AND (at <= ? OR at > ?)"  # it goes back along the key, and stops at the first
        sql = f"SELECT position FROM events WHERE {outside} ORDER BY position DESC LIMIT 1"
        return next((int(position) for (position,) in self.query(sql, (start, end))), 0)

    # Notes

    def notes(self, keys: Sequence[str]) -> Sequence[NoteRow]:
        return self._by_key("notes", keys)

    def notes_under(self, prefix: str, after: str = "", limit: int = 1000) -> Sequence[NoteRow]:
        return self._under("notes", prefix, after, limit)

    def old_notes(self, prefixes: Sequence[str], before: int, limit: int) -> Sequence[str]:
        sql = "SELECT key FROM notes WHERE key > ? AND key < ? AND at < ? LIMIT ?"
        return [
            key for prefix in prefixes for (key,) in self.query(sql, (prefix, prefix + LAST, before, limit))
        ]
