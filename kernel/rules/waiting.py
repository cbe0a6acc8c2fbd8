"""The one way to wait.

A series that cannot start joins the queue for its cause, and costs nothing there. When the cause may have ended, the
queue is *opened*, and the first in it are *called*: they go back to the queue of their lane, to be admitted like any
other. One that is turned back rejoins in its old place. One that leaves, for whatever reason, opens the queue again.

Every queue is served in the same order, that of `in_turn`.
"""

from collections.abc import Container, Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import islice
from typing import NamedTuple

from attrs import define, field

from ..model.snapshots import EntryKind
from ..state.entries import Notice
from ..state.rows import LineRow, SeriesRow
from ..state.series import MIDDLE_TIER, TIERS, SeriesState
from ..state.spec import LEVELS
from ..state.waits import Queue
from ..time.units import MINUTE, duration_text

LONG_WAIT = 10 * MINUTE
FAVOUR_EVERY = 10  # one turn in so many is for a series that priority has held back for a LONG_WAIT
MAX_WIDTH = 256

_AT_ONCE = 0  # as `opens_at`: an event has opened the queue, as opposed to the clock


class Wait(NamedTuple):
    cause: str
    reason: str
    until: int | None = None  # when the cause ends by itself
    alert: Notice | None = None
    told: bool = False  # the cause has alerts of its own, so a long wait raises none
    first_alert: Notice | None = (
        None  # raised if nobody waits for this cause yet, in place of the one for a long wait
    )
    has_room: bool = False  # only those who queue are in the way
    # The causes that the series would meet after this one. It gives up its turn in those, and keeps it in the ones
    # before, or a whole queue would follow it from one to the next at every run. None gives up all.
    later: Sequence[str] | None = None


def join(series: SeriesState, wait: Wait, queue: Queue | None, now: int) -> tuple[Queue, Notice | None]:
    """Puts a series in its cause's queue. Returns that queue, which is new if there was none, and any alert."""
    alert = wait.alert
    if queue is None:
        alert = alert or wait.first_alert
        queue = Queue(wait.cause, now, wait.reason, alert_at=None if wait.told or alert else now + LONG_WAIT)
    if wait.cause in (series.called_for or ()):
        queue.width = max(queue.width // 2, 1)
    elif wait.has_room:  # it may be the first in order
        open_queue(queue)
    if wait.until is not None and queue.opens_at != _AT_ONCE:
        queue.opens_at = min(wait.until, queue.opens_at or wait.until)
    _give_up_turns(series, wait)
    series.waits_for, series.wait_reason = wait.cause, wait.reason
    if not series.node:
        series.turn = ""
    return queue, alert


def _give_up_turns(series: SeriesState, wait: Wait) -> None:
    """In the other queues that it was called from. See `Wait.later`."""
    others = [
        cause for cause in (*(series.called_for or ()), series.waits_for) if cause and cause != wait.cause
    ]
    kept = [] if wait.later is None else [cause for cause in others if cause not in wait.later]
    series.opens = [*(series.opens or ()), *(cause for cause in others if cause not in kept)]
    series.called_for = kept or None


def leave(series: SeriesState) -> None:
    """Ends all its waiting, so that it is looked at afresh and holds nobody up."""
    causes = (*(series.opens or ()), *(series.called_for or ()), series.waits_for)
    series.opens = [cause for cause in causes if cause]
    series.waits_for = series.wait_reason = ""
    series.called_for, series.favoured = None, False
    if not series.node:
        series.turn = ""


def open_queue(queue: Queue, *, widen: bool = False) -> None:
    """A queue that has moved is `widen`ed, so that it soon drains if there is room for all."""
    queue.opens_at = _AT_ONCE
    if widen:
        queue.width = min(2 * queue.width, MAX_WIDTH)


def open_wide(queue: Queue) -> None:
    """For a cause that has ended for everyone at once."""
    queue.opens_at, queue.width = _AT_ONCE, MAX_WIDTH


def take_opening(queue: Queue, now: int) -> int:
    """How many to call from a queue now. It is then closed until the next opening."""
    if queue.opens_at is None or queue.opens_at > now:
        return 0
    if queue.opens_at != _AT_ONCE:
        queue.width = MAX_WIDTH
    queue.opens_at = None
    return queue.width


def call(series: SeriesState, queue: Queue, *, favoured: bool) -> None:
    queue.turns += 1
    series.waits_for = series.wait_reason = ""
    series.called_for = [*(series.called_for or ()), queue.cause]
    series.favoured |= favoured


def long_wait_alert(queue: Queue, oldest: int, now: int) -> Notice | None:
    """At a queue's `alert_at`. `oldest` is when the first of those in it fell due."""
    if oldest + LONG_WAIT > now:
        queue.alert_at = oldest + LONG_WAIT
        return None
    queue.alert_at = None
    return waiting_alert(queue.reason, queue.cause)


def waiting_alert(reason: str, topic: str) -> Notice:
    text = f"Runs have waited for over {duration_text(LONG_WAIT)}: {reason}."
    return Notice(EntryKind.ALERT, text, "waiting", topic=topic)


@define(eq=False)
class Line:
    """The front of one line, as far as it was read."""

    row: LineRow
    series: Sequence[SeriesRow]  # those that are due, in order
    whole: bool  # no more of them are due
    taken: int = 0
    level: int = field(init=False)  # of priority

    def __attrs_post_init__(self) -> None:
        self.level = self.row.priority % LEVELS

    def due(self) -> int:
        return self.series[self.taken if self.taken < len(self.series) else -1].wake_at or 0


class Order(NamedTuple):
    series: Sequence[SeriesRow]
    favoured: Container[int] = ()  # the numbers of those that go ahead of their priority


def in_turn(lines: Sequence[Line], size: int, turns: int, passed_over_by: int | None) -> Order:
    """The next `size` series to be served from one queue.

    They go by the priority that the host set, then owners in turn with the least recently served first, then
    priority, then due time. There are fewer if the next would be a series that was not read.

    `turns` counts those served before. Each FAVOUR_EVERYth goes to the longest waiter of a lower priority, if one fell
    due by `passed_over_by`. While the next in order did so too, every other turn goes to a one-shot, unless the
    host set the priority of either: a reminder is for its minute, and would otherwise wait out a whole backlog.
    """
    if len(lines) == 1:
        return Order(lines[0].series[:size])
    picks = list(islice(_merged(lines, turns, passed_over_by), size))
    return Order([row for row, _ in picks], {row.n for row, favoured in picks if favoured})


def _merged(
    lines: Sequence[Line], turns: int, passed_over_by: int | None
) -> Iterator[tuple[SeriesRow, bool]]:
    served: dict[str, int] = {}
    for line in lines:
        served[line.row.owner] = max(line.row.served, served.get(line.row.owner, 0))
    latest = max(served.values(), default=0)

    def place(index: int) -> tuple[int, ...]:
        line = lines[index]
        return TIERS[level := line.level], served[line.row.owner], level, line.due(), index

    heap = [place(index) for index in range(len(lines))]
    one_shots = _one_shots(lines, list(heap))
    heapify(heap)
    while heap:
        _, last_turn, _, _, index = heappop(heap)
        line = lines[index]
        if line.whole and line.taken == len(line.series):
            continue
        if last_turn == served[line.row.owner]:  # or else its owner has had a turn since
            if line.taken == len(line.series):
                return
            turns += 1
            favoured = None if turns % FAVOUR_EVERY else _passed_over(lines, line, passed_over_by)
            if turns % 2 and passed_over_by is not None and line.due() <= passed_over_by:
                if line.row.priority < LEVELS and TIERS[line.level] == MIDDLE_TIER:
                    line = next(one_shots, line)
            line = favoured or line
            served[line.row.owner] = latest = latest + 1
            line.taken += 1
            yield line.series[line.taken - 1], favoured is not None
        heappush(heap, place(index))


def _one_shots(lines: Sequence[Line], places: list[tuple[int, ...]]) -> Iterator[Line]:
    """Their lines in the middle tier, in turn, for as long as any has a series left."""
    ordered = (lines[index] for tier, *_, index in sorted(places) if tier == MIDDLE_TIER)
    left = [line for line in ordered if line.row.priority >= LEVELS]
    while left := [line for line in left if line.taken < len(line.series)]:
        yield from (line for line in left if line.taken < len(line.series))


def _passed_over(lines: Sequence[Line], first: Line, due_by: int | None) -> Line | None:
    lower = (line for line in lines if line.level > first.level and line.taken < len(line.series))
    oldest = min(lower, key=Line.due, default=None)
    return oldest if oldest and due_by is not None and oldest.due() <= min(due_by, first.due()) else None


def passed_over_by(since: int, now: int) -> int | None:
    """For `in_turn`, in a queue that has been served `since` then."""
    return now - LONG_WAIT if since <= now - LONG_WAIT else None


def rewind(queue: Queue, now: int) -> None:
    """After a large step back of the clock."""
    open_queue(queue)
    queue.since = min(queue.since, now)
    queue.alert_at = queue.alert_at and min(queue.alert_at, now + LONG_WAIT)
