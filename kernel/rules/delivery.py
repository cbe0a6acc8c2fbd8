"""Which entries one receiver is sent next.

Entries wait in lines, one for each series, and only the first of a line is ever out. A line whose first entry failed
waits by itself. When the receiver says that it is down, or several lines fail with no success between, it is sent one
entry at a time with growing pauses, until one gets through.
"""

from collections import deque
from heapq import heapify, heappop, heappush

from attrs import Factory, define

from ..time.units import HOUR, MINUTE, SECOND

FIRST_WAIT = 5 * SECOND
LONGEST_PAUSE = 10 * MINUTE  # of a receiver that is down
LONGEST_WAIT = HOUR  # of one line
LINES_TO_BE_DOWN = 3
STRIKES = 24  # failures of one entry, each after others had got through, at which it is given up: about a day


def _wait(times: int, longest: int) -> int:
    return min(longest, FIRST_WAIT << min(times, 20))


@define
class _Pause:
    until: int = 0
    times: int = 0

    def extend(self, now: int) -> None:
        self.until, self.times = now + _wait(self.times, LONGEST_PAUSE), self.times + 1


@define(eq=False)
class _Line:
    ids: deque[str] = Factory(deque)
    failures: int = 0  # of its first entry, as are the next two
    strikes: int = 0
    successes_then: int = 0  # the receiver's, at its last failure


class Backlog:
    """The ids of the entries that wait for one receiver. It is rebuilt from the inbox whenever a node takes over."""

    def __init__(self, at_once: int) -> None:
        self.known: set[str] = set()
        self.down = False
        self._lines: dict[str, _Line] = {}
        self._untried: deque[str] = deque()  # lines that are free to go
        self._held: list[tuple[int, str]] = []  # a heap of those that are to be tried again, by when
        self._failed: set[str] = set()  # since the last success
        self._successes = 0
        self._most = self._width = at_once
        # Each has its own, so that a few entries that always fail cannot keep new ones waiting long.
        self._pause_for_untried, self._pause_for_held = _Pause(), _Pause()

    def add(self, line: str, entry_id: str) -> None:
        if entry_id not in self.known:
            self.known.add(entry_id)
            if line not in self._lines:
                self._lines[line] = _Line()
                self._untried.append(line)
            self._lines[line].ids.append(entry_id)

    def take(self, now: int, busy: int) -> list[tuple[str, str]]:
        """Lines and their first entries, to be sent now. Each must be given back to a method below."""
        lines: list[str] = []
        if self.down:
            if self._untried and self._pause_for_untried.until <= now:
                self._pause_for_untried.extend(now)
                lines.append(self._untried.popleft())
            elif self._held and max(self._held[0][0], self._pause_for_held.until) <= now:
                self._pause_for_held.extend(now)
                lines.append(heappop(self._held)[1])
        else:
            while len(lines) + busy < self._width and self._held and self._held[0][0] <= now:
                lines.append(heappop(self._held)[1])
            while len(lines) + busy < self._width and self._untried:
                lines.append(self._untried.popleft())
        return [(line, self._lines[line].ids[0]) for line in lines]

    def next_at(self) -> int | None:
        """When there is next something to take, given room."""
        times = [self._pause_for_untried.until] if self._untried else []
        return min([*times, *(max(at, self._pause_for_held.until) for at, _ in self._held[:1])], default=None)

    def done(self, line: str) -> None:
        """Its first entry needs no more sending."""
        ids = self._lines.pop(line).ids
        self.known.remove(ids.popleft())
        if ids:
            self._lines[line] = _Line(ids)
            self._untried.append(line)

    def gone(self, line: str, now: int) -> None:
        """Someone else has taken its first entry. That was no try of the receiver, so it earns no pause."""
        self.done(line)
        for pause in (self._pause_for_untried, self._pause_for_held):
            pause.until = min(pause.until, now)

    def hold(self, line: str, until: int) -> None:
        heappush(self._held, (until, line))

    def succeeded(self, now: int) -> None:
        """The receiver works, so what failed since it last did need not wait. It is eased back to its full rate."""
        if self._failed:
            self._held = [(min(at, now) if line in self._failed else at, line) for at, line in self._held]
            heapify(self._held)
        self._successes += 1
        self._width = min(self._width + 1, self._most)
        self._failed, self.down = set(), False
        self._pause_for_untried, self._pause_for_held = _Pause(), _Pause()

    def is_suspect(self, line: str) -> bool:
        """Whether its first entry has failed while others got through, so that its failures say nothing of them."""
        return self._lines[line].strikes > 0

    def failed(self, line: str, now: int) -> bool:
        """For a failure whose cause is not known. Says whether the entry is to be given up, with `done`."""
        state = self._lines[line]
        state.strikes += state.failures > 0 and self._successes > state.successes_then
        if state.strikes >= STRIKES:
            return True
        self.hold(line, now + _wait(state.failures, LONGEST_WAIT))
        state.failures, state.successes_then = state.failures + 1, self._successes
        if not state.strikes:
            self._failed.add(line)
            if len(self._failed) >= LINES_TO_BE_DOWN:
                self._go_down(now)
        return False

    def refused(self, line: str, now: int, wait: int) -> None:
        """The receiver has said that it takes nothing for this long."""
        self._go_down(now)
        self.hold(line, now)
        for pause in (self._pause_for_untried, self._pause_for_held):
            pause.until = max(pause.until, now + wait)

    def _go_down(self, now: int) -> None:
        if not self.down:
            self.down, self._width = True, 1
            self._pause_for_untried.extend(now)
            self._pause_for_held.extend(now)
