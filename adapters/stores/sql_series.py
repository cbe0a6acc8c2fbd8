"""The shared queries for series and their queues."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from attrs import evolve

from ...kernel.ports import Filter, Outlook
from ...kernel.state.rows import (
    TABLES,
    LineRow,
    Row,
    ScheduleRow,
    SeriesRow,
    WaitRow,
)
from ...kernel.state.series import NAMED, RANKS, VISIBLE
from ...kernel.state.waits import FIRST_CAUSE
from .sql_base import IN_LINE, LAST, first, marks
from .sql_runs import SqlRuns

SERIES = ", ".join(f"{'s' if name in ScheduleRow._fields else 'p'}.{name}" for name in SeriesRow._fields)
MOST_MADE_READY = 20_000  # lines in one call, which bounds a tick when a million owners fall due at once

_OWNED = f"waits_for = ? AND waits_for < '{FIRST_CAUSE}' AND owner <> '' AND wake_at IS NOT NULL"
_UNOWNED = "waits_for = ? AND owner = '' AND wake_at IS NOT NULL"
# Conditions that together cover a lane's queue. For each, an index has the series by `wake_at`.
LANE_PARTS = (_OWNED, *(f"{_UNOWNED} AND priority = {rank}" for rank in RANKS))
EACH_RANK = "VALUES " + ", ".join(f"({rank})" for rank in RANKS)
_NAMED = ", ".join(f"'{status}'" for status in NAMED)


def _first_wakes(queue: str) -> str:
    return ", ".join(
        first("lines", "first_at", f"waits_for = {queue} AND ready = {ready}") for ready in (0, 1)
    )


def _lane_after(condition: str) -> str:
    return first("lines", "waits_for", f"waits_for < '{FIRST_CAUSE}' AND {condition}")


# It steps through the index from one lane to the next, and ends with a row that has no lane.
OUTLOOK = (
    f"WITH RECURSIVE q(lane) AS (SELECT {_lane_after('true')} "
    f"UNION ALL SELECT {_lane_after('waits_for > q.lane')} FROM q WHERE q.lane IS NOT NULL) "
    f"SELECT q.lane, {_first_wakes('q.lane')}, {first('states', 'expires_at', 'true')}, "
    f"{first('waits', 'look_at', 'true')}, {first('waits', 'cause', 'true')} FROM q"
)


def _least(*times: object) -> int | None:
    """SQLite lets a damaged row hold any type, and such a time never comes."""
    return min((time for time in times if isinstance(time, int)), default=None)


def outlook_of(rows: Sequence[Row]) -> Outlook:
    wakes = {lane: at for lane, timed, ready, *_ in rows if (at := _least(timed, ready)) is not None}
    *_, expires_at, look_at, cause = rows[0] if rows else (None, None, None)
    return Outlook(wakes, _least(expires_at), _least(look_at), cause is not None)


def _by_status(where: Filter) -> bool:
    """Whether the best index for this filter has the status in it, and is in order only within one."""
    if where.name:
        return where.by_host or where.owner is not None
    return not (where.id or where.boot or where.finished_before or (where.mission and not where.owner))


def conditions_of(where: Filter, *, indexed: bool = True) -> tuple[str, list[Any]]:
    """On `schedules s`. A `|| ''` keeps the planner off a column's indexes."""
    conditions: list[str] = []
    parameters: list[Any] = []
    for name in ("id", "name", "owner", "mission"):
        if (value := getattr(where, name)) is not None:
            column = f"s.{name}" if indexed else f"s.{name} || ''"
            conditions.append(f"{column} <> '' AND {column} = ?" if value else f"{column} = ?")
            parameters.append(value)
    if where.by_host:
        conditions.append("s.owner <> '' AND s.lineage = ''")
    if where.boot:
        conditions.append("s.boot = 1")
    if where.finished_before is not None:
        conditions.append("s.finished_at < ?")
        parameters.append(where.finished_before)
    if where.statuses:
        status = "s.status" if indexed and _by_status(where) else "s.status || ''"
        conditions.append(f"{status} IN ({marks(len(where.statuses))})")
        parameters += where.statuses
    else:
        conditions.append("s.status <> 'destroyed'")
    return " AND ".join(conditions), parameters


class SqlSeries(SqlRuns):
    def _by_state(self, condition: str, parameters: Sequence[Any]) -> list[SeriesRow]:
        return self._series(
            f"FROM states p {self.joined('schedules', 's', 's.n = p.n')} WHERE {condition}", parameters
        )

    def _by_schedule(self, condition: str, parameters: Sequence[Any]) -> list[SeriesRow]:
        return self._series(
            f"FROM schedules s {self.joined('states', 'p', 'p.n = s.n')} WHERE {condition}", parameters
        )

    def _series(self, tail: str, parameters: Sequence[Any]) -> list[SeriesRow]:
        return self.select(SeriesRow, SERIES, tail, parameters)

    def scan(self, table: str, after: Row | None, limit: int) -> Sequence[Any]:
        key = TABLES[table].key
        condition = f"({', '.join(key)}) > ({marks(len(key))})" if after else "true"
        return self._rows(
            table, f"{condition} ORDER BY {', '.join(key)} LIMIT ?", [*(after or ())[: len(key)], limit]
        )

    # Series

    def _series_by(self, column: str, keys: Sequence[Any]) -> Sequence[SeriesRow]:
        found = (self._by_schedule(f"s.{column} {among}", batch) for among, batch in self.key_batches(keys))
        return sorted(chain.from_iterable(found), key=attrgetter("n"))

    def series(self, numbers: Sequence[int]) -> Sequence[SeriesRow]:
        return self._series_by("n", numbers)

    def by_id(self, ids: Sequence[str]) -> Sequence[SeriesRow]:
        return self._series_by("id", ids)

    def by_name(self, names: Sequence[tuple[str, str]]) -> Sequence[SeriesRow]:
        holders = (
            "SELECT n FROM schedules WHERE name <> '' AND name = v.column1 AND owner = v.column2 "
            f"AND status IN ({_NAMED})"
        )
        return self._for_each(list(dict.fromkeys(names)), holders)

    def _for_each(self, rows: Sequence[Row], numbers: str, *parameters: Any) -> list[SeriesRow]:
        """The series whose numbers a subquery gives for each of `rows`, which it knows as `v`."""
        states = self.joined("states", "p", f"p.n {self.among.format(numbers)}")
        joined = f"v {states} {self.joined('schedules', 's', 's.n = p.n')}"
        found = (
            self._series(f"FROM ({source}) {joined}", [*given, *parameters])
            for source, given in self.row_batches(rows)
        )
        return list(chain.from_iterable(found))

    def _finding(
        self, where: Filter, span: tuple[int, int], limit: int, newest_first: bool
    ) -> Iterator[tuple[str, list[Any]]]:
        """What follows `WHERE` in each query whose rows are to be merged. `span` leaves out both its numbers."""
        statuses = set(where.statuses or (VISIBLE if where.owner else ()))
        apart = len(statuses) > 1 and _by_status(where)
        loose = where.finished_before or (where.name and not _by_status(where))
        n = "s.n + 0" if loose else "s.n"  # the `+ 0` keeps the planner off the primary key
        order = "s.finished_at" if where.finished_before else f"{n} {'DESC' if newest_first else 'ASC'}"
        for part in [evolve(where, statuses=[status]) for status in statuses] if apart else [where]:
            conditions, parameters = conditions_of(part)
            yield (
                f"{conditions} AND {n} > ? AND {n} < ? ORDER BY {order} LIMIT ?",
                [*parameters, *span, limit],
            )

    def find(
        self, where: Filter, after: int, limit: int, *, newest_first: bool = False
    ) -> Sequence[SeriesRow]:
        queries = self._finding(where, (after, 2**62), limit, newest_first)
        rows = [row for tail, parameters in queries for row in self._by_schedule(tail, parameters)]
        return (
            rows if where.finished_before else sorted(rows, key=attrgetter("n"), reverse=newest_first)[:limit]
        )

    def count(self, where: Filter, limit: int) -> int:
        conditions, parameters = conditions_of(where)
        return self._count(f"schedules s WHERE {conditions}", parameters, limit)

    def leases(self) -> dict[str, int]:
        rows = self.query("SELECT node, count(*) FROM states WHERE node <> '' GROUP BY node")
        return {node: count for node, count in rows}  # noqa: C416  # rows may be lists, which mypy's dict() refuses

    def leased(self, node: str, limit: int) -> Sequence[SeriesRow]:
        return self._by_state("node <> '' AND node = ? LIMIT ?", (node, limit))

    def turns(self, sessions: Sequence[str], *, running: bool = False) -> dict[str, int]:
        condition = "turn <> '' AND node || '' <> ''" if running else "turn <> ''"
        return {
            turn: n
            for among, batch in self.key_batches(sessions)
            for turn, n in self.query(f"SELECT turn, n FROM states WHERE {condition} AND turn {among}", batch)
        }

    # Queues

    def outlook(self) -> Outlook:
        return outlook_of(self.query(OUTLOOK))

    def last_outlook(self, known: Outlook | None) -> Callable[[], Outlook]:
        found = known or self.outlook()
        return lambda: found

    def first_wake(self, queue: str) -> int | None:
        return _least(*self.query(f"SELECT {_first_wakes('?')}", (queue, queue))[0])

    def lines(self, queues: Sequence[str], now: int, limit: int) -> Sequence[LineRow]:
        row_id, found = self.row_id, []
        due = self.among.format(
            f"SELECT {row_id} FROM lines WHERE waits_for = v.column1 AND ready = 0 AND first_at <= ? "
            f"ORDER BY first_at LIMIT {MOST_MADE_READY}"
        )
        firsts = self.among.format(
            f"SELECT {row_id} FROM lines WHERE ready = 1 AND waits_for = v.column1 AND priority = r.column1 "
            "AND first_at + 0 <= ? ORDER BY served, first_at LIMIT ?"
        )
        columns = ", ".join(f"l.{column}" for column in LineRow._fields)
        for source, names in self.row_batches([(queue,) for queue in queues]):
            chosen = f"SELECT l.{row_id} FROM ({source}) v {self.joined('lines', 'l', f'l.{row_id} {due}')}"
            self.execute(
                f"UPDATE lines SET ready = 1 WHERE {row_id} {self.among.format(chosen)}", [*names, now]
            )
            tail = f"FROM ({source}) v CROSS JOIN ({EACH_RANK}) r {self.joined('lines', 'l', f'l.{row_id} {firsts}')}"
            found += self.select(LineRow, columns, tail, [*names, now, limit])
        return found

    def heads(self, lines: Sequence[LineRow], now: int, limit: int) -> Sequence[SeriesRow]:
        firsts = (
            f"SELECT h.n FROM states h WHERE {IN_LINE} AND h.wake_at <= ? ORDER BY h.wake_at, h.n LIMIT ?"
        )
        return self._for_each(
            [(line.waits_for, line.owner, line.priority) for line in lines], firsts, now, limit
        )

    def expired(self, now: int, limit: int) -> Sequence[SeriesRow]:
        return self._by_state("expires_at <= ? ORDER BY expires_at LIMIT ?", (now, limit))

    def upcoming(self, queue: str, limit: int) -> Sequence[SeriesRow]:
        firsts = " UNION ALL ".join(
            f"SELECT * FROM (SELECT n, wake_at FROM states WHERE {part} ORDER BY wake_at LIMIT {limit:d}) t"
            for part in LANE_PARTS
        )
        chosen = self.among.format(f"SELECT n FROM ({firsts}) u ORDER BY wake_at LIMIT {limit:d}")
        return self._by_state(f"p.n {chosen} ORDER BY p.wake_at + 0, p.n", [queue] * len(LANE_PARTS))

    def count_due(self, queue: str, start: int, end: int, limit: int) -> int:
        parts = (_OWNED, f"{_UNOWNED} AND priority IN {tuple(RANKS)}")
        due = " UNION ALL ".join(
            f"SELECT 1 FROM states WHERE {part} AND wake_at >= ? AND wake_at < ?" for part in parts
        )
        return self._count(f"({due}) u", (queue, start, end) * 2, limit)

    def waiting(self, limit: int) -> Sequence[SeriesRow]:
        firsts = (
            f"SELECT n FROM states WHERE waits_for >= '{FIRST_CAUSE}' AND wake_at IS NOT NULL "
            "ORDER BY waits_for LIMIT ?"
        )
        return self._by_state(f"p.n {self.among.format(firsts)} ORDER BY p.waits_for || '', p.n", (limit,))

    def count_waiting(self, prefix: str, limit: int) -> int:
        source = "states WHERE waits_for >= ? AND waits_for < ? AND wake_at IS NOT NULL"
        return self._count(source, (prefix, prefix + LAST), limit)

    def waits(self, causes: Sequence[str]) -> Sequence[WaitRow]:
        return self._by_key("waits", causes)

    def waits_under(self, prefix: str, after: str, limit: int) -> Sequence[WaitRow]:
        return self._under("waits", prefix, after, limit)

    def due_waits(self, now: int, limit: int) -> Sequence[WaitRow]:
        return self._rows("waits", "look_at <= ? ORDER BY look_at LIMIT ?", (now, limit))
