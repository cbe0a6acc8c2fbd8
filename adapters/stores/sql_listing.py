"""A page of series, for any words, filter and order.

No one index serves them all. So a listing goes in rounds, each larger than the last. A round first asks whether
one of the conditions leaves so few series that they can simply be sorted, and otherwise takes the next stretch of an
index that is in the order wanted. Its work is thus near that of the better of the two ways, and needs no statistics.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, count
from typing import NamedTuple

from ...kernel.ports import Filter, Listing
from ...kernel.state.positions import NEVER, UNNAMED, SeriesOrder, SeriesPosition, numbered, position_of
from ...kernel.state.rows import SeriesRow
from ...kernel.state.series import ACTIVE, VISIBLE
from ...kernel.state.waits import FIRST_CAUSE
from ...kernel.state.words import Search
from .schema import FOR_A_CAUSE
from .sql_series import LANE_PARTS, SqlSeries, conditions_of
from .word_index import Matches

GROWTH = 4  # from one round to the next
ALL_MATCHES_FROM = 2000  # the size of round from which a search is taken for one with few matches
MOST_SORTED = 20_000  # waiting series; more than these are found sooner by going through all

_BY_AGE = (SeriesOrder.OLDEST, SeriesOrder.NEWEST)
_TIMED = f"s.status || '' = '{ACTIVE}' AND p.wake_at < {NEVER}"
_KEYS = {  # as `position_of` has them
    SeriesOrder.OLDEST: "s.n + 0",
    SeriesOrder.NEWEST: "-s.n",
    SeriesOrder.NAME: f"CASE s.name WHEN '' THEN '{UNNAMED}' ELSE lower(s.name) END",
    SeriesOrder.NEXT: f"CASE WHEN {_TIMED} THEN p.wake_at ELSE {NEVER} END",
}
_WAITING = (
    "p.failing + 0 = 0 AND p.node || '' = '' "
    f"AND p.wake_at + 0 <= CASE WHEN p.waits_for < '{FIRST_CAUSE}' THEN ? ELSE {NEVER} END"
)
_INACTIVE = Filter(statuses=[status for status in VISIBLE if status != ACTIVE])

# Gives the numbers of the series that meet one condition: past a number, how many, and whether falling.
_Source = Callable[[int, int, bool], list[int]]


class _Stretch(NamedTuple):
    """Series' numbers, among which is every one that is wanted up to `end`. The last stretch has no end."""

    numbers: list[int]
    end: SeriesPosition | None = None


def _past(column: str, falling: bool) -> str:
    return f"{column} {'<' if falling else '>'} ? ORDER BY {column} {'DESC' if falling else 'ASC'} LIMIT ?"


def _untimed(numbers: Iterable[int], size: int) -> _Stretch:
    """Of the series that have no next run."""
    first = sorted(numbers)[:size]
    return _Stretch(first, SeriesPosition(NEVER, first[-1]) if len(first) == size else None)


class SqlListing(SqlSeries):
    def listing(self, asked: Listing, after: SeriesPosition | None, limit: int) -> Sequence[SeriesRow]:
        search = Search(asked.search) if asked.search else None
        matches = Matches(self, search) if search else None
        found: list[SeriesRow] = []
        for stretch in self._stretches(asked, matches, after, max(limit, 1)):
            more = bool(stretch.numbers)
            while more and len(found) < limit:
                rows = self._first_of(stretch, asked, after, limit)
                found += [row for row in rows if search is None or search.finds(row)]
                after, more = position_of(rows[-1], asked.order) if rows else after, len(rows) == limit
            if len(found) >= limit:
                break
        return found[:limit]

    def count_failing(self, limit: int) -> int:
        return self._count("states WHERE failing = 1", (), limit)

    def _stretches(
        self, asked: Listing, matches: Matches | None, after: SeriesPosition | None, limit: int
    ) -> Iterator[_Stretch]:
        among = matches.among if matches else list[int]
        sources = self._sources(asked)
        walk: Callable[[SeriesPosition | None, int], _Stretch]
        if asked.order in _BY_AGE:
            source = sources.pop(0) if sources else partial(self._numbers, asked.where)
            walk = partial(self._by_age, source, asked.order, matches)
        else:
            walk = self._by_name if asked.order is SeriesOrder.NAME else partial(self._by_next, asked.where)
        for size in (limit * GROWTH**number for number in count()):
            for source in sources:
                if len(few := source(0, size, False)) < size:
                    yield _Stretch(among(few))
                    return
            if matches and size >= ALL_MATCHES_FROM and (every := matches.all(size // 2)) is not None:
                yield _Stretch(every)
                return
            numbers, after = walk(after, size)
            yield _Stretch(among(numbers), after)
            if after is None:
                return

    def _first_of(
        self, stretch: _Stretch, asked: Listing, after: SeriesPosition | None, limit: int
    ) -> list[SeriesRow]:
        """The first in it that meet every condition, the search apart."""
        source, given = self.listed(stretch.numbers)
        source += f" v {self.joined('schedules', 's', 's.n = v.n')}"
        if asked.failing or asked.waiting_at is not None or asked.order is SeriesOrder.NEXT:
            source += f" {self.joined('states', 'p', 'p.n = v.n')}"
        conditions, parameters = conditions_of(asked.where, indexed=False)
        key = _KEYS[asked.order]
        if asked.failing:
            conditions += " AND p.failing + 0 = 1"
        if asked.waiting_at is not None:
            conditions += f" AND {_WAITING}"
            parameters.append(asked.waiting_at)
        for compare, bound in ((">", after), ("<=", stretch.end)):
            if bound is not None:
                conditions += f" AND ({key}, s.n + 0) {compare} (?, ?)"
                parameters += bound
        sql = f"SELECT s.n FROM {source} WHERE {conditions} ORDER BY {key}, s.n + 0 LIMIT ?"
        chosen = self.numbers(sql, [given, *parameters, limit])
        return sorted(self.series(chosen), key=partial(position_of, order=asked.order))

    # The series that meet one condition

    def _sources(self, asked: Listing) -> list[_Source]:
        sources: list[_Source] = []
        if asked.failing:
            sources.append(self._failing)
        if asked.waiting_at is not None:
            sources.append(partial(self._waiting, asked.waiting_at))
        if asked.where != Filter():
            sources.append(partial(self._numbers, asked.where))
        return sources

    def _numbers(self, where: Filter, after: int, limit: int, falling: bool) -> list[int]:
        span = (0, after) if falling else (after, NEVER)
        queries = self._finding(where, span, limit, falling)
        found = (self.numbers(f"SELECT s.n FROM schedules s WHERE {tail}", given) for tail, given in queries)
        return sorted(chain.from_iterable(found), reverse=falling)[:limit]

    def _failing(self, after: int, limit: int, falling: bool) -> list[int]:
        return self.numbers(
            f"SELECT n FROM states WHERE failing = 1 AND {_past('n', falling)}", (after, limit)
        )

    def _waiting(self, due_at: int, after: int, limit: int, falling: bool) -> list[int]:
        due = " UNION ALL ".join(f"SELECT n FROM states WHERE {part} AND wake_at <= ?" for part in LANE_PARTS)
        few = self.numbers(
            f"SELECT n FROM states WHERE {FOR_A_CAUSE} ORDER BY wake_at LIMIT ?", [MOST_SORTED]
        )
        for queue, first in self.outlook().wakes.items():
            if first <= due_at:
                few += self.numbers(
                    f"{due} LIMIT ?", [*(queue, due_at) * len(LANE_PARTS), MOST_SORTED - len(few)]
                )
        if len(few) < MOST_SORTED:
            return sorted((n for n in few if (n < after if falling else n > after)), reverse=falling)[:limit]
        sql = f"SELECT n FROM states p WHERE {_WAITING} AND {_past('n', falling)}"
        return self.numbers(sql, (due_at, after, limit))

    # The next stretch of each order

    def _by_age(
        self,
        source: _Source,
        order: SeriesOrder,
        matches: Matches | None,
        after: SeriesPosition | None,
        size: int,
    ) -> _Stretch:
        falling = order is SeriesOrder.NEWEST
        start = after.n if after else NEVER if falling else 0
        numbers = source(matches.first_past(start, falling=falling) if matches else start, size, falling)
        return _Stretch(numbers, numbered(numbers[-1], order) if len(numbers) == size else None)

    def _by_name(self, after: SeriesPosition | None, size: int) -> _Stretch:
        name, (key, n) = self.folded_name, after or ("", NEVER)
        select, tied = "SELECT n FROM schedules WHERE", f"{name} = ? AND n > ? ORDER BY {name}, n LIMIT ?"
        numbers: list[int] = []
        if key != UNNAMED:
            numbers += self.numbers(f"{select} {tied}", (key, n, size))
            numbers += self.numbers(
                f"{select} {name} > ? ORDER BY {name}, n LIMIT ?", (key, size - len(numbers))
            )
        numbers += self.numbers(f"{select} {tied}", ("", n if key == UNNAMED else 0, size - len(numbers)))
        if len(numbers) < size:
            return _Stretch(numbers)
        [(last,)] = self.query(f"SELECT {_KEYS[SeriesOrder.NAME]} FROM schedules s WHERE n = ?", numbers[-1:])
        return _Stretch(numbers, SeriesPosition(last, numbers[-1]))

    def _by_next(self, where: Filter, after: SeriesPosition | None, size: int) -> _Stretch:
        """No index has all series by time, since each fire would pay for it. Those of the queues are merged."""
        key, n = after or (-NEVER, 0)
        if where.statuses and ACTIVE not in where.statuses:
            return _untimed(self._numbers(where, n if key == NEVER else 0, size, False), size)
        if key == NEVER:
            idle = (
                f"SELECT n FROM states WHERE NOT coalesce(wake_at < {NEVER}, false) AND {_past('n', False)}"
            )
            return _untimed({*self.numbers(idle, (n, size)), *self._numbers(_INACTIVE, n, size, False)}, size)
        found = self._soonest([FOR_A_CAUSE], (), SeriesPosition(key, n), size)
        for queue in self.outlook().wakes:
            found += self._soonest(LANE_PARTS, (queue,), SeriesPosition(key, n), size)
        found = sorted(found)[:size]
        end = found[-1] if len(found) == size else SeriesPosition(NEVER, 0)
        return _Stretch([each.n for each in found], end)

    def _soonest(
        self, parts: Sequence[str], given: Sequence[str], after: SeriesPosition, size: int
    ) -> list[SeriesPosition]:
        """Each of `parts` is a condition that takes the values `given`."""
        firsts = " UNION ALL ".join(
            f"SELECT * FROM (SELECT wake_at, n FROM states WHERE {part} AND {later} "
            f"ORDER BY wake_at, n LIMIT {size:d}) t"
            for part in parts
            for later in ("wake_at = ? AND n > ?", f"wake_at > ? AND wake_at < {NEVER}")
        )
        parameters = [*given, *after, *given, after.key] * len(parts)
        tail = f"FROM ({firsts}) u ORDER BY wake_at, n LIMIT {size:d}"
        return self.select(SeriesPosition, "wake_at, n", tail, parameters)
