"""Reading queues in their order, joining them, and calling from those that have opened. See `rules.waiting`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

from ...kernel.ports import Transaction
from ...kernel.rules import waiting
from ...kernel.rules.waiting import Line, Wait
from ...kernel.state.accounts import OWNER
from ...kernel.state.rows import LineRow, SeriesRow
from ...kernel.state.series import SeriesState
from ...kernel.state.waits import Queue
from . import damage
from .work import UnitOfWork

MOST_CALLED = 512  # in one tick

_LEAST_LINES = 16
_line_of = attrgetter("waits_for", "owner", "priority")
_turn = attrgetter("served", "first_at")
_place = attrgetter("wake_at", "n")


def fronts(work: UnitOfWork, causes: Sequence[str], size: int) -> dict[str, list[Line]]:
    """For each queue, enough of its lines to find the first `size` series that are due."""
    by_depth: dict[int, list[LineRow]] = defaultdict(list)
    for alike in _first_lines(work, causes, size):
        by_depth[-(-size // len(alike))] += alike
    found: dict[str, list[Line]] = {cause: [] for cause in causes}
    for depth, group in by_depth.items():
        heads: dict[tuple[str, str, int], list[SeriesRow]] = defaultdict(list)
        rows = list(work.tx.heads(group, work.now, depth))
        if depth > 1:
            rows.sort(key=_place)
        if len(group) == 1:
            heads[_line_of(group[0])] = rows
        else:
            for row in rows:
                heads[_line_of(row)].append(row)
        for line in group:
            if rows := heads[_line_of(line)]:
                found[line.waits_for].append(Line(line, rows, whole=len(rows) < depth))
            else:  # its series were changed from outside
                work.refresh_line(*_line_of(line))
    return found


def expect_front(tx: Transaction, queue: str, size: int) -> None:
    """The first read of `fronts`, for `Transaction.expect`."""
    tx.lines([queue], tx.now, max(size, _LEAST_LINES))


def _first_lines(work: UnitOfWork, causes: Sequence[str], size: int) -> list[list[LineRow]]:
    """For each queue and priority, the `size` lines whose owners were least recently served.

    A line has its owner's turn as of its own last change, so more are read, and those that are out of date put right.
    """
    lines = work.tx.lines(causes, work.now, max(size, _LEAST_LINES))
    if len(lines) < 2:
        return [list(lines)] * len(lines)
    work.accounts.fetch(OWNER + line.owner for line in lines)
    alike: dict[tuple[str, int], list[LineRow]] = defaultdict(list)
    for line in lines:
        if (served := work.accounts.last_turn(line.owner)) > line.served:
            work.refresh_line(*_line_of(line))
            line = line._replace(served=served)
        alike[line.waits_for, line.priority].append(line)
    return [sorted(each, key=_turn)[:size] for each in alike.values()]


def join(work: UnitOfWork, series: SeriesState, wait: Wait) -> None:
    queue, alert = waiting.join(series, wait, work.queues.get(wait.cause), work.now)
    work.queues.put(queue)
    if alert is not None:
        work.post(alert, None if alert is wait.first_alert else series)


def serve(work: UnitOfWork) -> list[SeriesState]:
    """For each queue whose time has come: raises its alert, or drops it if it is empty. Returns those it calls."""
    by_width: dict[int, list[Queue]] = defaultdict(list)
    room, called = MOST_CALLED, list[SeriesState]()
    for queue in filter(None, map(work.queues.adopt, work.tx.due_waits(work.now, MOST_CALLED))):
        if queue.alert_at is not None and queue.alert_at <= work.now:
            _check_long_wait(work, queue)
        if width := waiting.take_opening(queue, work.now):
            by_width[width].append(queue)
            if (room := room - width) <= 0:
                break
    for width, queues in by_width.items():
        lines = fronts(work, [queue.cause for queue in queues], width)
        for queue in queues:
            called += _call(work, queue, lines[queue.cause], width)
    return called


def _check_long_wait(work: UnitOfWork, queue: Queue) -> None:
    if (oldest := work.tx.first_wake(queue.cause)) is None:
        waiting.open_queue(queue)
    elif alert := waiting.long_wait_alert(queue, oldest, work.now):
        work.post(alert)


def _call(work: UnitOfWork, queue: Queue, lines: list[Line], width: int) -> Iterator[SeriesState]:
    if not lines:
        if (first := work.tx.first_wake(queue.cause)) is None:
            work.queues.drop(queue.cause)
            if queue.alert_at is None:
                work.alerts.close(queue.cause)
        else:  # the clock has gone back
            queue.opens_at = max(first, work.now + 1)
    order = waiting.in_turn(lines, width, queue.turns, waiting.passed_over_by(queue.since, work.now))
    for row in order.series:
        if series := work.adopt(row):
            waiting.call(series, queue, favoured=row.n in order.favoured)
            work.save(series)
            yield series
        else:
            damage.set_aside(work, row)
