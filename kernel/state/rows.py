"""The store's tables. Each class is one table's row, with its key first.

Times are microseconds since 1970, absent text is empty, and `n` is the number that the store gave a series.
Rows are read as these classes, and may be written as any sequence in the same order.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

Row = Sequence[Any]

OPENING = 200  # characters of a prompt that a title is made from


class ScheduleRow(NamedTuple):
    """What was asked for. A fire reads it and does not write it."""

    n: int
    id: str
    status: str
    created_at: int
    lineage: str
    name: str
    owner: str
    mission: str
    session: str
    prompt: str
    metadata: str
    rules: str  # the `Spec`
    anchor: int | None
    finished_at: int | None  # None if it never expires
    boot: int  # 1 if it fires when a scheduler starts


class StateRow(NamedTuple):
    """How far a series has got. `state` is the truth, and the other columns are there to be indexed."""

    n: int
    waits_for: str  # the queue that it is in: see `waits`
    owner: str
    priority: int  # its rank: see `series.RANKS`
    wake_at: int | None  # None if it is in no queue
    expires_at: int | None  # when `max_lateness` runs out
    node: str  # where its call is alive
    turn: str  # the session that it holds
    ledger: str  # apart from `state`, so that damage to one spares the other
    state: str
    failing: int = 0  # 1 if `SeriesState.is_failing`


class ProgressRow(NamedTuple):
    """The part of a `StateRow` that changes while a series keeps its place in its queue."""

    n: int
    node: str
    turn: str
    ledger: str
    state: str


class MoveRow(NamedTuple):
    """The same, for a series that only moves within its line, as it does at each fire."""

    n: int
    node: str
    turn: str
    ledger: str
    state: str
    wake_at: int


class SeriesRow(NamedTuple):
    """A series as it is read: its two rows, joined."""

    n: int
    id: str
    status: str
    created_at: int
    lineage: str
    name: str
    owner: str
    mission: str
    session: str
    prompt: str
    metadata: str
    rules: str
    anchor: int | None
    waits_for: str
    priority: int
    wake_at: int | None
    node: str
    turn: str
    ledger: str
    state: str


class LineKey(NamedTuple):
    """A line is the series of one owner and priority in one queue, by `wake_at`."""

    waits_for: str
    owner: str
    priority: int


class LineRow(NamedTuple):
    """The store works these out from the states and accounts. See `Changes.lines`."""

    waits_for: str
    owner: str
    priority: int
    first_at: int  # the least `wake_at` in it
    served: int  # its owner's last turn, as of the line's last change


class WaitRow(NamedTuple):
    cause: str
    look_at: int | None
    body: str


class AccountRow(NamedTuple):
    scope: str
    node: str  # empty for the account itself; else the node that this part of it is granted to
    served: int  # the number of the last start that drew on it
    at: int
    body: str


class RunRow(NamedTuple):
    """`body` is the truth, and the columns after it are there to be indexed."""

    n: int
    ordinal: int  # its place in the series' history
    at: int
    body: str
    outcome: str = "ok"
    usd: int = 0  # 0 also if it is unknown
    lane: str = ""  # its queue: see `waits`


class NamedRunRow(NamedTuple):
    """A run, with what it shows of its series."""

    n: int
    ordinal: int
    at: int
    body: str
    outcome: str
    usd: int
    lane: str
    series_id: str
    name: str
    owner: str
    opening: str  # if it has no name, at least the first `OPENING` characters of its prompt


class RunKey(NamedTuple):
    n: int
    ordinal: int


class RunPosition(NamedTuple):
    """A run's place in the history of the whole store."""

    at: int
    n: int
    ordinal: int
    usd: int = 0  # which comes before the rest in the order of cost


class LogRow(NamedTuple):
    """A part of a run's log."""

    n: int
    ordinal: int
    part: int
    at: int
    body: str


class LogKey(NamedTuple):
    n: int
    ordinal: int
    part: int


class TurnRow(NamedTuple):
    """See `transcripts`."""

    position: int
    session: str
    n: int  # with `ordinal`, the run that it is kept as long as; or 0 if it is kept for good
    ordinal: int
    at: int
    body: str


class SignalRow(NamedTuple):
    """See `signals`."""

    position: int
    name: str
    owner: str
    id: str
    at: int
    body: str


class EntryRow(NamedTuple):
    id: str
    kind: str
    session: str
    n: int  # 0 if it is about no series
    ordinal: int
    at: int
    ready_at: int
    body: str
    owner: str


class EventRow(NamedTuple):
    """See `events`."""

    position: int
    at: int
    owner: str
    body: str


class NoteRow(NamedTuple):
    """See `notes` for the kinds."""

    key: str
    at: int
    value: str


class Table(NamedTuple):
    row: Any  # its class above
    key_size: int

    @property
    def columns(self) -> tuple[str, ...]:
        columns: tuple[str, ...] = self.row._fields
        return columns

    @property
    def key(self) -> tuple[str, ...]:
        return self.columns[: self.key_size]


# The tables that rows are put into. `lines` and `words` are not, since the store derives them.
TABLES = {
    "schedules": Table(ScheduleRow, 1),
    "states": Table(StateRow, 1),
    "waits": Table(WaitRow, 1),
    "accounts": Table(AccountRow, 2),
    "runs": Table(RunRow, 2),
    "logs": Table(LogRow, 3),
    "transcripts": Table(TurnRow, 1),
    "signals": Table(SignalRow, 1),
    "inbox": Table(EntryRow, 1),
    "events": Table(EventRow, 1),
    "notes": Table(NoteRow, 1),
}

# What reading a damaged row raises.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError)
