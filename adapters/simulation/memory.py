"""The part of `ports.Transaction` that a tick uses, in plain Python.

A simulation ticks once for each due time, and on SQLite that takes two to three times as long. This is short because
time only goes forward, nothing is rolled back, and the unit of work holds every series.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from itertools import islice, takewhile
from operator import attrgetter

from ...kernel.ports import Changes, Outlook
from ...kernel.rules.listening import MOST_WAITING
from ...kernel.state import notes
from ...kernel.state.accounts import OWNER
from ...kernel.state.rows import (
    AccountRow,
    LineRow,
    MoveRow,
    NoteRow,
    ProgressRow,
    ScheduleRow,
    SeriesRow,
    SignalRow,
    StateRow,
    WaitRow,
)

_MOST_LINES = 1024  # that are compared in one call, when very many owners are due at once

_KEPT_NOTES = (notes.LISTENER.prefix, notes.SPREADING.prefix, notes.LAST_SIGNAL.prefix, notes.TERMS.prefix)

_Place = tuple[int, int]  # a time, and a series' number

_from_schedule = attrgetter(*(name for name in SeriesRow._fields if name in ScheduleRow._fields))
_from_state = attrgetter(*(name for name in SeriesRow._fields if name not in ScheduleRow._fields))
_in_turn = attrgetter("served", "first_at")
_new = tuple.__new__


class Memory:
    """It keeps series, accounts, queues and what signals need. History, the inbox and payloads are thrown away."""

    undisturbed = True

    def __init__(self, now: int, lanes: Iterable[str]) -> None:
        self.now = now
        self._lanes = list(lanes)
        self._schedules: dict[int, ScheduleRow] = {}
        self._states: dict[int, StateRow] = {}
        self._accounts: dict[str, AccountRow] = {}
        self._waits: dict[str, WaitRow] = {}
        self._turns: dict[str, int] = {}
        self._numbers: dict[str, int] = {}  # by id
        self._notes: dict[str, NoteRow] = {}
        self._note_keys: list[str] = []  # in order
        self._signals: dict[tuple[str, str], list[int]] = defaultdict(list)  # positions, by name and owner
        # Heaps, in which an entry that is out of date stays until it comes to the top.
        self._coming: dict[str, list[_Place]] = defaultdict(list)  # by queue
        self._expiring: list[_Place] = []
        self._looks: list[tuple[int, str]] = []
        # A series moves here from `_coming` once it is due. By queue, then priority, then owner.
        self._due: dict[str, dict[int, dict[str, deque[_Place]]]] = defaultdict(dict)
        self._in_line: set[int] = set()

    def apply(self, changes: Changes) -> None:
        for row in changes.schedules:
            schedule = _new(ScheduleRow, row)
            self._schedules[schedule.n], self._numbers[schedule.id] = schedule, schedule.n
        for row in changes.states:
            self._put(_new(StateRow, row))
        for row in changes.progress:  # of these columns, a tick reads only the turn from a row
            progress = _new(ProgressRow, row)
            if (state := self._states[progress.n]).turn != progress.turn:
                self._put(state._replace(turn=progress.turn))
        for row in changes.moves:
            n, node, turn, ledger, state_text, wake_at = _new(MoveRow, row)
            old = self._states[n]
            line = old.waits_for, old.owner, old.priority
            self._put(StateRow(n, *line, wake_at, old.expires_at, node, turn, ledger, state_text))
        for row in changes.accounts:
            account = _new(AccountRow, row)
            self._accounts[account.scope] = account
        for row in changes.waits:
            wait = _new(WaitRow, row)
            self._waits[wait.cause] = wait
            if wait.look_at is not None:
                heappush(self._looks, (wait.look_at, wait.cause))
        for cause in changes.drop_waits:
            del self._waits[cause]
        for row in changes.signals:
            signal = _new(SignalRow, row)
            (positions := self._signals[signal.name, signal.owner]).append(signal.position)
            if len(positions) > 4 * MOST_WAITING:
                del positions[:MOST_WAITING]
        if changes.notes or changes.drop_notes:
            self._keep_notes(changes)

    def _keep_notes(self, changes: Changes) -> None:
        rows = {
            note.key: note for note in map(NoteRow._make, changes.notes) if note.key.startswith(_KEPT_NOTES)
        }
        for key in sorted(rows.keys() - self._notes.keys()):
            insort(self._note_keys, key)
        self._notes |= rows
        for key in changes.drop_notes:
            if self._notes.pop(key, None):
                del self._note_keys[bisect_left(self._note_keys, key)]

    def _put(self, state: StateRow) -> None:
        n = state.n
        old, self._states[n] = self._states.get(n), state
        if old is not None and old.turn and self._turns.get(old.turn) == n:
            del self._turns[old.turn]
        if state.turn:
            self._turns[state.turn] = n
        listed = old is not None and old.wake_at == state.wake_at and old.waits_for == state.waits_for
        if old is not None and n in self._in_line:
            self._leave_line(old)
            listed = False
        if state.wake_at is not None and not listed:
            heappush(self._coming[state.waits_for], (state.wake_at, n))
        if state.expires_at is not None:
            heappush(self._expiring, (state.expires_at, n))

    def _leave_line(self, state: StateRow) -> None:
        self._in_line.remove(state.n)
        lines = self._due[state.waits_for][state.priority]
        lines[state.owner].remove((state.wake_at or 0, state.n))
        if not lines[state.owner]:
            del lines[state.owner]

    def _series(self, n: int) -> SeriesRow:
        return _new(SeriesRow, _from_schedule(self._schedules[n]) + _from_state(self._states[n]))

    def _next_coming(self, queue: str) -> int | None:
        coming = self._coming[queue]
        while coming:
            at, n = coming[0]
            state = self._states[n]
            if state.wake_at == at and state.waits_for == queue and n not in self._in_line:
                return at
            heappop(coming)
        return None

    def _next_expiry(self) -> int | None:
        while self._expiring:
            at, n = self._expiring[0]
            if self._states[n].expires_at == at:
                return at
            heappop(self._expiring)
        return None

    def _next_look(self) -> int | None:
        while self._looks:
            at, cause = self._looks[0]
            if cause in self._waits and self._waits[cause].look_at == at:
                return at
            heappop(self._looks)
        return None

    def outlook(self) -> Outlook:
        firsts = ((queue, self.first_wake(queue)) for queue in self._lanes)
        wakes = {queue: at for queue, at in firsts if at is not None}
        return _new(Outlook, (wakes, self._next_expiry(), self._next_look(), bool(self._waits)))

    def first_wake(self, queue: str) -> int | None:
        first = self._next_coming(queue)
        for lines in self._due[queue].values() if self._in_line else ():
            for line in islice(lines.values(), _MOST_LINES):
                at, _ = line[0]
                first = at if first is None else min(at, first)
        return first

    def lines(self, queues: Sequence[str], now: int, limit: int) -> Sequence[LineRow]:
        found = []
        for queue in queues:
            self._line_up(queue, now)
            for priority, lines in self._due[queue].items():
                rows = [
                    LineRow(queue, owner, priority, line[0][0], self._served(owner))
                    for owner, line in islice(lines.items(), _MOST_LINES)
                ]
                found += rows if len(rows) <= limit else sorted(rows, key=_in_turn)[:limit]
        return found

    def _line_up(self, queue: str, now: int) -> None:
        while (at := self._next_coming(queue)) is not None and at <= now:
            _, n = place = heappop(self._coming[queue])
            state = self._states[n]
            lines = self._due[queue].setdefault(state.priority, {})
            if (line := lines.get(state.owner)) is None:
                lines[state.owner] = deque([place])
            elif line[-1] < place:
                line.append(place)
            else:
                insort(line, place)
            self._in_line.add(n)

    def _served(self, owner: str) -> int:
        account = self._accounts.get(OWNER + owner)
        return account.served if account else 0

    def heads(self, lines: Sequence[LineRow], now: int, limit: int) -> Sequence[SeriesRow]:
        return [
            self._series(n)
            for line in lines
            for _, n in islice(self._due[line.waits_for][line.priority][line.owner], limit)
        ]

    def expired(self, now: int, limit: int) -> Sequence[SeriesRow]:
        """Each is handed out once, since the tick then moves its time on."""
        found: dict[int, SeriesRow] = {}
        while len(found) < limit and (at := self._next_expiry()) is not None and at <= now:
            _, n = heappop(self._expiring)
            found[n] = self._series(n)
        return list(found.values())

    def due_waits(self, now: int, limit: int) -> Sequence[WaitRow]:
        found: dict[str, int] = {}
        while len(found) < limit and (at := self._next_look()) is not None and at <= now:
            _, cause = heappop(self._looks)
            found[cause] = at
        for cause, at in found.items():  # the tick may have no room for all of them
            heappush(self._looks, (at, cause))
        return [self._waits[cause] for cause in found]

    def waits(self, causes: Sequence[str]) -> Sequence[WaitRow]:
        return [self._waits[cause] for cause in causes if cause in self._waits]

    def accounts(self, scopes: Sequence[str]) -> Sequence[AccountRow]:
        return [self._accounts[scope] for scope in scopes if scope in self._accounts]

    def turns(self, sessions: Sequence[str]) -> dict[str, int]:
        return {session: self._turns[session] for session in sessions if session in self._turns}

    def notes(self, keys: Sequence[str]) -> Sequence[NoteRow]:
        return [self._notes[key] for key in keys if key in self._notes]

    def notes_under(self, prefix: str, after: str = "", limit: int = 1000) -> Sequence[NoteRow]:
        keys = self._note_keys
        first = max(bisect_left(keys, prefix), bisect_right(keys, after))
        return self.notes(list(takewhile(lambda key: key.startswith(prefix), keys[first : first + limit])))

    def by_id(self, ids: Sequence[str]) -> Sequence[SeriesRow]:
        return [self._series(self._numbers[each]) for each in ids if each in self._numbers]

    def signal_positions(self, name: str, owner: str, after: int, last: int, limit: int) -> Sequence[int]:
        positions = self._signals.get((name, owner), [])
        return positions[bisect_right(positions, after) : bisect_right(positions, last)][: -limit - 1 : -1]

    def signals(self, positions: Sequence[int]) -> Sequence[SignalRow]:
        return [SignalRow(position, "", "", "", self.now, "null") for position in positions]

    def count(self, where: object, limit: int) -> int:
        return 0

    def count_entries(self, kind: str, limit: int) -> int:
        return 0
