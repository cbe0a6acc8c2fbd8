"""The shared queries for runs and their logs."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from attrs import evolve

from ...kernel.ports import RunFilter
from ...kernel.state.positions import RunOrder
from ...kernel.state.rows import OPENING, LogRow, NamedRunRow, RunKey, RunPosition, RunRow
from ...kernel.state.runs import SUCCESSES
from ...kernel.state.waits import NO_AGENT
from .schema import NAMED_LANE, PAID, UNSUCCESSFUL
from .sql_base import marks, typed
from .sql_records import SqlRecords

MOST_SORTED = 20_000  # runs that are read and sorted, where no index has them in order

_COLUMNS = ", ".join(f"r.{column}" for column in RunRow._fields)
_SERIES = f"s.id, s.name, s.owner, CASE s.name WHEN '' THEN substr(s.prompt, 1, {OPENING}) ELSE '' END"
_TOP = RunPosition(2**62, 0, 0, 2**62)
_NEWEST = ("at", "n", "ordinal")
_DEAREST = ("usd", *_NEWEST)

# The ways to a filter's runs. All but the first give them in the order of an index.
_BY_SERIES, _BY_OUTCOME, _BY_LANE, _BY_TIME, _BY_COST = "series", "outcome", "lane", "time", "cost"


def _conditions(where: RunFilter, way: str) -> tuple[str, list[Any]]:
    """A `+ 0` or `|| ''` keeps the planner off each index but that of `way`."""
    at = "r.at + 0" if way in (_BY_SERIES, _BY_COST) else "r.at"
    conditions, parameters = [f"{at} >= ? AND {at} <= ?"], list[Any]((where.start, where.end))
    guard = "" if _indexed_way(where) == _BY_TIME else " || ''"
    if where.outcomes:
        outcome = f"{UNSUCCESSFUL} AND outcome" if way == _BY_OUTCOME else f"outcome{guard}"
        conditions.append(f"{outcome} IN ({marks(len(where.outcomes))})")
        parameters += where.outcomes
    for column, value in (
        (f"{NAMED_LANE} AND lane" if way == _BY_LANE else f"lane{guard}", where.lane),
        ("s.n", where.n),
        ("s.owner <> '' AND s.owner", where.owner),
    ):
        if value is not None:
            conditions.append(f"{column} = ?")
            parameters.append(value)
    return " AND ".join(conditions), parameters


def _indexed_way(where: RunFilter) -> str:
    if where.outcomes and SUCCESSES.isdisjoint(where.outcomes):
        return _BY_OUTCOME
    return _BY_LANE if where.lane and where.lane != NO_AGENT else _BY_TIME


def _parts(where: RunFilter, way: str) -> Iterator[RunFilter]:
    """The index of outcomes is in order only within one."""
    if way == _BY_OUTCOME:
        return (evolve(where, outcomes=[outcome]) for outcome in set(where.outcomes))
    return iter([where])


class SqlRuns(SqlRecords):
    def runs(self, n: int, before: int | None, limit: int) -> Sequence[RunRow]:
        below = 2**62 if before is None else before
        return self._rows("runs", "n = ? AND ordinal < ? ORDER BY ordinal DESC LIMIT ?", (n, below, limit))

    def all_runs(
        self, where: RunFilter, before: RunPosition | None, limit: int, *, order: RunOrder = RunOrder.NEWEST
    ) -> Sequence[NamedRunRow]:
        way, before = _BY_SERIES if self._has_few_series(where) else _indexed_way(where), before or _TOP
        if order is RunOrder.NEWEST:
            return self._falling(where, way, _NEWEST, before, limit)
        if way == _BY_SERIES or self._has_few(where, way):
            return self._falling(where, way, _DEAREST, before, limit)
        found = self._falling(where, _BY_COST, _DEAREST, before, limit, PAID)
        if len(found) < limit:
            start = _TOP if before.usd else before
            found += self._falling(where, way, _NEWEST, start, limit - len(found), "usd + 0 = 0")
        return found

    def _has_few_series(self, where: RunFilter) -> bool:
        """An owner's runs are found through its series, which spares each fire an index of runs by owner."""
        if where.n is not None or where.owner is None:
            return where.n is not None
        theirs = f"{self._source(_BY_SERIES)} WHERE s.owner <> '' AND s.owner = ?"
        return self._count(theirs, [where.owner], MOST_SORTED) < MOST_SORTED

    def _has_few(self, where: RunFilter, way: str) -> bool:
        """Whether that way's index has few runs to go through."""
        outcomes, lane = where.outcomes if way == _BY_OUTCOME else (), where.lane if way == _BY_LANE else None
        indexed = RunFilter(start=where.start, end=where.end, outcomes=outcomes, lane=lane)
        if indexed == RunFilter():
            return False
        conditions, parameters = _conditions(indexed, way)
        return self._count(f"runs r WHERE {conditions}", parameters, MOST_SORTED) < MOST_SORTED

    def _source(self, way: str) -> str:
        if way == _BY_SERIES:
            return f"schedules s {self.joined('runs', 'r', 'r.n = s.n')}"
        return f"runs r {self.joined('schedules', 's', 's.n = r.n')}"

    def _falling(
        self,
        where: RunFilter,
        way: str,
        by: Sequence[str],
        before: RunPosition,
        limit: int,
        only: str = "true",
    ) -> list[NamedRunRow]:
        in_order = way != _BY_SERIES and (way == _BY_COST) == (by == _DEAREST)
        columns = [f"r.{column}" if in_order else f"r.{column} + 0" for column in by]
        key = attrgetter(*by)
        if by == _NEWEST:  # SQLite starts from one upper bound, and either of these may be it
            before = min(before, RunPosition(where.end + 1, 0, 0))
            where = evolve(where, end=min(where.end, before.at))
        found: list[NamedRunRow] = []
        for part in _parts(where, way):
            conditions, parameters = _conditions(part, way)
            sql = (
                f"SELECT {_COLUMNS}, {_SERIES} FROM {self._source(way)} WHERE s.status <> 'destroyed' AND {only} "
                f"AND ({', '.join(columns)}) < ({marks(len(by))}) AND {conditions} "
                f"ORDER BY {' DESC, '.join(columns)} DESC LIMIT ?"
            )
            found += typed(NamedRunRow, self.query(sql, [*key(before), *parameters, limit]))
        return sorted(found, key=key, reverse=True)[:limit]

    def old_runs(self, before: int, limit: int) -> Sequence[RunKey]:
        return typed(
            RunKey,
            self.query("SELECT n, ordinal FROM runs WHERE at < ? ORDER BY at LIMIT ?", (before, limit)),
        )

    def logs(self, n: int, ordinal: int, first: int) -> Sequence[LogRow]:
        return self._rows("logs", "n = ? AND ordinal = ? AND part >= ? ORDER BY part", (n, ordinal, first))
