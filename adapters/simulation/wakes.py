"""What wakes the series that listen: the signals that wait, those that the caller expects, and other series' runs."""

import math
from collections.abc import Callable, Iterable, Mapping
from graphlib import TopologicalSorter
from heapq import heapify, heapreplace
from typing import NamedTuple

from ...kernel.ports import Changes, Transaction
from ...kernel.rules.listening import MOST_WAITING
from ...kernel.state import notes
from ...kernel.state.rows import SignalRow
from ...kernel.state.series import SeriesState
from ...kernel.state.signals import FROM_OWNER, Feed
from ...kernel.time.units import DAY


def _open_feeds(series: SeriesState) -> list[Feed]:
    return [feed for feed in series.feeds or () if not feed.closed]


def signal_names(series: SeriesState) -> list[str]:
    return [feed.name for feed in _open_feeds(series) if feed.leader is None]


def copy_signals(tx: Transaction, everything: Iterable[SeriesState], into: Changes) -> None:
    """The signals that wait or are being spread, without their payloads, and the terms that give series a floor."""
    asked, terms = set(), []
    for series in everything:
        for feed in series.feeds or ():
            sources = (feed.name, ""), (feed.name, feed.owner), (FROM_OWNER + feed.name, feed.owner)
            asked |= {(*source, feed.taken_to, feed.newest) for source in sources if feed.waiting}
        if series.feeds and series.lineage:
            terms.append(notes.TERMS.prefix + series.id)
    found = {
        (position, name, owner)
        for name, owner, after, last in asked
        for position in tx.signal_positions(name, owner, after, last, MOST_WAITING + 1)
    }
    spreading = tx.notes_under(notes.SPREADING.prefix)
    for note in filter(None, map(notes.SPREADING.read, spreading)):
        found.add((note.value.position, note.value.name, note.value.owner))
    into.signals += [SignalRow(*each, "", tx.now, "null") for each in sorted(found)]
    into.notes += [*spreading, *tx.notes([notes.LAST_SIGNAL.prefix, *terms])]


class Arrivals:
    """The signals that the caller expects. Those of one name come evenly, the first after half a gap."""

    def __init__(self, per_day: Mapping[str, float], start: int) -> None:
        self._gaps = {name: DAY / count for name, count in per_day.items() if count}
        self._start = start
        self._next = [self._arrival(name, 0) for name in self._gaps]
        heapify(self._next)

    def _arrival(self, name: str, index: int) -> tuple[float, str, int]:
        return self._start + (index + 0.5) * self._gaps[name], name, index

    def next_at(self) -> int | None:
        return math.ceil(self._next[0][0]) if self._next else None

    def take(self, now: int) -> list[str]:
        """The names of those that have come by now."""
        names = []
        while self._next and self._next[0][0] <= now:
            _, name, index = self._next[0]
            heapreplace(self._next, self._arrival(name, index + 1))
            names.append(name)
        return names


class _Listener(NamedTuple):
    """What a series listened for at the start."""

    series: SeriesState
    signals: list[str]
    leaders: set[str]
    waiting: int
    most: float  # runs


class Chains:
    """The series that listen and those that they follow, as they stood at the start."""

    def __init__(self, everything: Iterable[SeriesState], per_day: Mapping[str, float]) -> None:
        by_id = {series.id: series for series in everything}
        leaders = {
            series.id: {leader for feed in _open_feeds(series) if (leader := feed.leader or "") in by_id}
            for series in by_id.values()
            if series.listens()
        }
        self.per_day = per_day
        self.listening = set(leaders)  # their ids
        self._leaders_first = [
            _listener(by_id[each], leaders.get(each, set()))
            for each in TopologicalSorter(leaders).static_order()
        ]

    def left_out(self) -> dict[str, tuple[str, ...]]:
        """By series id, the signals of no given rate that wake it or a series that leads to it."""
        found: dict[str, tuple[str, ...]] = {}
        for each in self._leaders_first:
            names = {name for name in each.signals if name not in self.per_day}
            found[each.series.id] = tuple(sorted(names.union(*(found[leader] for leader in each.leaders))))
        return found

    def most_runs(
        self, days: float, own: Callable[[SeriesState], float], *, unknown: float
    ) -> dict[str, float]:
        """By series id, its `own` runs and one for everything that could wake it.

        `unknown` is how many are counted for a signal of no given rate.
        """
        found, per_day = dict[str, float](), self.per_day
        for each in self._leaders_first:
            signals = sum(
                math.ceil(per_day[name] * days) if name in per_day else unknown for name in each.signals
            )
            links = sum(found[leader] for leader in each.leaders)
            found[each.series.id] = min(own(each.series) + each.waiting + signals + links, each.most)
        return found


def _listener(series: SeriesState, leaders: set[str]) -> _Listener:
    left, waiting = runs_left(series), sum(feed.waiting for feed in series.feeds or ())
    most = math.inf if left is None else left + extra_runs(series)
    return _Listener(series, signal_names(series), leaders, waiting, most)


def runs_left(series: SeriesState) -> int | None:
    most = 1 if series.spec.once else series.spec.max_iterations
    return None if most is None else max(most - series.iterations, 0)


def extra_runs(series: SeriesState) -> int:
    """Those that are in progress or were asked for, and so are no part of `runs_left`."""
    asked = len(series.queued or ()) + (len(series.backfill.dues) if series.backfill else 0)
    return asked + bool(series.running() or series.retry)
