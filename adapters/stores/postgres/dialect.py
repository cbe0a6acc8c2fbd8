"""The shared SQL as PostgreSQL takes it. Rows and keys go as one value, and what has been read is not read again.

A round trip costs more than a query does. So the front of a lane is read together with what its admission will ask.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, Self

from attrs import Factory, define

from ....kernel.state import notes
from ....kernel.state.accounts import OWNER
from ....kernel.state.rows import AccountRow, LineKey, LineRow, NoteRow, Row, SeriesRow
from ....kernel.state.waits import FIRST_CAUSE
from ..sql import SqlTransaction, typed
from ..sql_series import EACH_RANK, MOST_MADE_READY, SERIES
from .beginning import NOW_SETTING
from .schema import TYPES

MOST_ROWS = 256  # to a statement, so that the longest prompts and replies still fit in one jsonb

_NOW = f"(SELECT current_setting('{NOW_SETTING}')::bigint)"

_MAKE_READY = (
    "UPDATE lines SET ready = 1 WHERE ctid = ANY(ARRAY(SELECT ctid FROM lines "
    f"WHERE waits_for = ? AND ready = 0 AND first_at <= {_NOW} ORDER BY first_at LIMIT {MOST_MADE_READY}))"
)
_LINES = (
    f"SELECT l.*, (? - 1) / count(*) OVER (PARTITION BY l.priority) + 1 AS depth FROM ({EACH_RANK}) r "
    f"CROSS JOIN LATERAL (SELECT {', '.join(LineRow._fields)} FROM lines WHERE ready = 1 AND waits_for = ? "
    f"AND priority = r.column1 AND first_at + 0 <= {_NOW} ORDER BY served, first_at LIMIT ?) l"
)
_LINES_AND_ACCOUNTS = (
    f"SELECT l.*, a.* FROM ({_LINES}) l LEFT JOIN LATERAL (SELECT {', '.join(AccountRow._fields)} FROM accounts "
    f"WHERE scope = '{OWNER}' || l.owner AND node = '' OFFSET 0) a ON true"
)
_HEADS_AND_TURNS = (
    f"SELECT {SERIES}, t.n, h.at, h.value FROM ({_LINES}) l "
    "CROSS JOIN LATERAL (SELECT * FROM states WHERE waits_for = l.waits_for AND owner = l.owner "
    f"AND priority = l.priority AND wake_at <= {_NOW} ORDER BY wake_at, n LIMIT l.depth) p "
    "CROSS JOIN LATERAL (SELECT * FROM schedules WHERE n = p.n OFFSET 0) s "
    "LEFT JOIN LATERAL (SELECT n FROM states WHERE s.session <> '' "
    "AND turn <> '' AND turn = s.session LIMIT 1) t ON true "
    "LEFT JOIN LATERAL (SELECT at, value FROM notes WHERE s.session <> '' "
    f"AND key = '{notes.HOST_TURN.prefix}' || s.session OFFSET 0) h ON true"
)
_line_of: Callable[[LineRow | SeriesRow], Any] = attrgetter(*LineKey._fields)
_LINE_WIDTH, _SERIES_WIDTH = len(LineRow._fields), len(SeriesRow._fields)


@cache
def _unpacking(texts: tuple[bool, ...]) -> str:
    """The rows of a JSON parameter, with the columns named as those of `VALUES` are. What is not text is a number."""
    columns = (f"(j->>{i}){'' if text else '::bigint'} AS column{i + 1}" for i, text in enumerate(texts))
    return f"SELECT {', '.join(columns)} FROM jsonb_array_elements(?) j"


@define
class Known:
    """What a transaction has read since it last wrote. None stands for a row that is not there."""

    rows: dict[str, dict[Any, Any]] = Factory(lambda: defaultdict(dict))  # by table and key
    turns: dict[str, int | None] = Factory(dict)
    lines: dict[tuple[str, int], list[LineRow]] = Factory(dict)  # by queue and limit
    depths: dict[LineKey, int] = Factory(dict)  # how far each line has been read
    heads: dict[LineKey, list[SeriesRow]] = Factory(dict)

    def copy(self) -> Self:
        rows = defaultdict(dict, {table: dict(each) for table, each in self.rows.items()})
        return type(self)(rows, dict(self.turns), dict(self.lines), dict(self.depths), dict(self.heads))


class PostgresSql(SqlTransaction):
    row_id = "ctid"
    folded_name = TYPES["folded_name"]
    unpacked = "SELECT jsonb_array_elements_text(?::jsonb)::bigint AS n"
    among = "= ANY(ARRAY({}))"
    # `OFFSET 0` leaves the planner no other way to join, whatever its statistics say.
    join = "CROSS JOIN LATERAL (SELECT ctid, * FROM {table} {alias} WHERE {condition} OFFSET 0) {alias}"

    known: Known

    def together(self, *queries: tuple[str, Sequence[Any]]) -> list[Sequence[Row]]:
        return [self.query(*each) for each in queries]

    def row_batches(self, rows: Sequence[Row]) -> Iterator[tuple[str, list[Any]]]:
        for start in range(0, len(rows), MOST_ROWS):
            batch = rows[start : start + MOST_ROWS]
            yield _unpacking(tuple(isinstance(value, str) for value in batch[0])), [batch]

    def key_batches(self, keys: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
        if keys:
            cast = "" if isinstance(keys[0], str) else "::bigint"
            yield self.among.format(f"SELECT jsonb_array_elements_text(?){cast}"), [keys]

    def _by_key(self, table: str, keys: Sequence[Any], condition: str = "true") -> list[Any]:
        def read(missing: list[Any]) -> dict[Any, Any]:
            return {row[0]: row for row in SqlTransaction._by_key(self, table, missing, condition)}

        return list(_through(self.known.rows[table], keys, read).values())

    def turns(self, sessions: Sequence[str], *, running: bool = False) -> dict[str, int]:
        if running:
            return super().turns(sessions, running=True)
        return _through(self.known.turns, sessions, super().turns)

    def lines(self, queues: Sequence[str], now: int, limit: int) -> Sequence[LineRow]:
        if len(queues) != 1 or queues[0] >= FIRST_CAUSE or now != self.now:
            return super().lines(queues, now, limit)
        if (key := (queues[0], limit)) not in self.known.lines:
            self.known.lines[key] = self._read_front(*key)
        return self.known.lines[key]

    def _read_front(self, queue: str, limit: int) -> list[LineRow]:
        given, known = (limit, queue, limit), self.known
        _, lines, heads = self.together(
            (_MAKE_READY, [queue]), (_LINES_AND_ACCOUNTS, given), (_HEADS_AND_TURNS, given)
        )
        found = typed(LineRow, [row[:_LINE_WIDTH] for row in lines])
        for line, row in zip(found, lines, strict=True):
            depth, scope, *account = row[_LINE_WIDTH:]
            known.depths[_line_of(line)], known.heads[_line_of(line)] = depth, []
            known.rows["accounts"][OWNER + line.owner] = scope and AccountRow(scope, *account)
        for series, row in zip(typed(SeriesRow, [row[:_SERIES_WIDTH] for row in heads]), heads, strict=True):
            known.heads.setdefault(_line_of(series), []).append(series)
            if series.session:
                key = notes.HOST_TURN.prefix + series.session
                known.turns[series.session], at, value = row[_SERIES_WIDTH:]
                known.rows["notes"][key] = None if at is None else NoteRow(key, at, value)
        return found

    def heads(self, lines: Sequence[LineRow], now: int, limit: int) -> Sequence[SeriesRow]:
        known, keys = self.known, list(map(_line_of, lines))
        if now != self.now or any(known.depths.get(key, 0) < limit for key in keys):
            return super().heads(lines, now, limit)
        return [row for key in keys for row in known.heads[key][:limit]]


def _through(
    known: dict[Any, Any], keys: Sequence[Any], read: Callable[[list[Any]], dict[Any, Any]]
) -> dict[Any, Any]:
    """What there is for these keys. It reads those that are not yet known."""
    if missing := sorted(set(keys) - known.keys()):
        known |= dict.fromkeys(missing) | read(missing)
    return {key: value for key in keys if (value := known[key]) is not None}
