"""What wakeful needs from the outside.

A store keeps the tables in `state.rows` and holds no policy. Its calls are synchronous and are made off the event
loop. `wakeful.testing.StoreContract` checks an implementation.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

from attrs import Factory, define, fields

from .model.snapshots import Entry, Outcome
from .model.wake import Wake
from .state.positions import RunOrder, SeriesOrder, SeriesPosition
from .state.rows import (
    AccountRow,
    EntryRow,
    EventRow,
    LineRow,
    LogRow,
    NamedRunRow,
    NoteRow,
    Row,
    RunKey,
    RunPosition,
    RunRow,
    SeriesRow,
    SignalRow,
    TurnRow,
    WaitRow,
)


@define
class Changes:
    """Rows to put, replacing any with the same key; then rows to drop; then lines to work out again.

    No key is put twice, though a line may be named twice.
    """

    schedules: list[Row] = Factory(list)
    states: list[Row] = Factory(list)
    waits: list[Row] = Factory(list)
    accounts: list[Row] = Factory(list)
    runs: list[Row] = Factory(list)
    logs: list[Row] = Factory(list)
    transcripts: list[Row] = Factory(list)
    signals: list[Row] = Factory(list)
    inbox: list[Row] = Factory(list)
    events: list[Row] = Factory(list)
    notes: list[Row] = Factory(list)
    same_words: list[int] = Factory(
        list
    )  # of `schedules`, those known to keep their id, name, session and prompt
    progress: list[Row] = Factory(list)  # `ProgressRow`s: new values for those columns of states that exist
    moves: list[Row] = Factory(list)  # `MoveRow`s, likewise
    trim_runs: list[Row] = Factory(list)  # `RunKey`s: that series' runs up to that ordinal
    # The same, for inbox entries of the kinds `report` and `acked-report`, by their own ordinal.
    trim_reports: list[Row] = Factory(list)
    trim_logs: list[Row] = Factory(list)  # and for logs and transcripts
    trim_events: list[int] = Factory(list)  # those up to this position
    drop_runs: list[Row] = Factory(list)  # `RunKey`s; with their logs and transcripts
    drop_logs: list[Row] = Factory(list)  # `LogKey`s
    drop_series: list[int] = Factory(list)  # with its state, runs, logs and transcripts
    drop_transcripts: list[str] = Factory(list)  # by session
    drop_waits: list[str] = Factory(list)
    drop_accounts: list[str] = Factory(list)  # by scope
    drop_signals: list[int] = Factory(list)
    drop_inbox: list[str] = Factory(list)
    drop_events: list[int] = Factory(list)
    drop_notes: list[str] = Factory(list)
    # The `LineKey` of each line that a series has joined, left or moved in. Its `first_at` becomes the least `wake_at`
    # in it, and its `served` that of the account `owner:OWNER`, or 0. A line that is empty is dropped.
    lines: list[Row] = Factory(list)

    def __bool__(self) -> bool:
        return any(_all_changes(self))


_all_changes = attrgetter(*(field.name for field in fields(Changes)))


@define(kw_only=True)
class Filter:
    """Which series to read. Every condition that is set must hold."""

    statuses: Sequence[str] = ()
    id: str | None = None
    name: str | None = None
    owner: str | None = None  # empty for those with none, which needs a `name`
    by_host: bool = False  # it has an owner and no lineage; needs a `name`
    mission: str | None = None
    boot: bool = False
    finished_before: int | None = None


@define(kw_only=True)
class Listing:
    """Which series a person wants to see, and in what order."""

    where: Filter = Factory(Filter)
    search: str | None = None  # only those that `words.Search` finds
    failing: bool = False
    # Only those that are not failing, have no node, and are in the queue of a cause or in their lane's since this time.
    waiting_at: int | None = None
    order: SeriesOrder = SeriesOrder.OLDEST


@define(kw_only=True)
class RunFilter:
    """Which runs to read. Every condition that is set must hold."""

    start: int = 0  # the least `at`
    end: int = 2**62  # and the greatest
    outcomes: Sequence[str] = ()
    owner: str | None = None
    lane: str | None = None  # its queue
    n: int | None = None


class Outlook(NamedTuple):
    """The earliest of each time that the timer must keep."""

    wakes: dict[str, int]  # the least `wake_at` in each queue of a lane that has a series: see `state.waits`
    expires_at: int | None
    look_at: int | None  # of any wait
    has_waits: bool


class Transaction(Protocol):
    """One transaction. It reads its own writes, and no other write transaction runs beside it on any handle.

    An `owner` or `session` argument that is None means any, and one that is empty finds nothing.
    """

    now: int  # the time given to `Store.transaction`, or the store's own
    store_now: int  # the clock on which node leases run
    undisturbed: bool  # nobody else has written since this store object's last write transaction

    def apply(self, changes: Changes) -> None: ...

    def expect(self, reads: "Reads") -> None:
        """Says what is about to be read, so that a distant store can fetch it in one round trip. Others ignore it."""

    def allocate(self, count: int) -> Sequence[int]:
        """Rising numbers for new series, which no stored series has or has had."""

    def scan(self, table: str, after: Row | None, limit: int) -> Sequence[Any]:
        """A table's rows as they were put, by key, from past the row `after`."""

    # Series

    def series(self, numbers: Sequence[int]) -> Sequence[SeriesRow]: ...

    def by_id(self, ids: Sequence[str]) -> Sequence[SeriesRow]: ...

    def by_name(self, names: Sequence[tuple[str, str]]) -> Sequence[SeriesRow]:
        """The series that hold these (name, owner) pairs: none that is archived or destroyed."""

    def find(
        self, where: Filter, after: int, limit: int, *, newest_first: bool = False
    ) -> Sequence[SeriesRow]:
        """Those with `n > after`, by `n`; or with `finished_before`, earliest finished first."""

    def count(self, where: Filter, limit: int) -> int: ...

    def listing(self, asked: Listing, after: SeriesPosition | None, limit: int) -> Sequence[SeriesRow]:
        """By `positions.position_of`, from past `after`."""

    def count_failing(self, limit: int) -> int: ...

    def leases(self) -> dict[str, int]:
        """How many series name each node."""

    def leased(self, node: str, limit: int) -> Sequence[SeriesRow]: ...

    def turns(self, sessions: Sequence[str], *, running: bool = False) -> dict[str, int]:
        """The series whose `turn` is each of `sessions`; with `running`, only series that have a node."""

    # Queues

    def outlook(self) -> Outlook: ...

    def last_outlook(self, known: Outlook | None) -> Callable[[], Outlook]:
        """`known`, or else `outlook`, to be had after the commit, with which it can travel. Only a tick asks for it."""

    def lines(self, queues: Sequence[str], now: int, limit: int) -> Sequence[LineRow]:
        """For each queue and priority, `limit` of the lines with `first_at <= now`: by `served`, then `first_at`.

        It needs a write transaction. If very many lines have just fallen due, it may see only the earliest of them.
        """

    def heads(self, lines: Sequence[LineRow], now: int, limit: int) -> Sequence[SeriesRow]:
        """From each line, the first `limit` series by `wake_at` and `n` that have `wake_at <= now`, in any order."""

    def expired(self, now: int, limit: int) -> Sequence[SeriesRow]:
        """Series with `expires_at <= now`, the earliest first."""

    def first_wake(self, queue: str) -> int | None:
        """The least `wake_at` in a queue."""

    def upcoming(self, queue: str, limit: int) -> Sequence[SeriesRow]:
        """The series in a lane's queue, by `wake_at` alone."""

    def count_due(self, queue: str, start: int, end: int, limit: int) -> int:
        """The series in a lane's queue with `start <= wake_at < end`, counted up to `limit`."""

    def waiting(self, limit: int) -> Sequence[SeriesRow]:
        """The series that have a `wake_at` and are in the queue of a cause, by that cause."""

    def count_waiting(self, prefix: str, limit: int) -> int:
        """Series whose `waits_for` starts with `prefix`, counted up to `limit`."""

    def waits(self, causes: Sequence[str]) -> Sequence[WaitRow]: ...

    def waits_under(self, prefix: str, after: str, limit: int) -> Sequence[WaitRow]:
        """Waits whose cause starts with `prefix` and is past `after`, by cause."""

    def due_waits(self, now: int, limit: int) -> Sequence[WaitRow]:
        """Waits with `look_at <= now`, the earliest first."""

    # Accounts

    def accounts(self, scopes: Sequence[str]) -> Sequence[AccountRow]:
        """The rows of these scopes that name no node."""

    def accounts_under(self, prefix: str, after: str, limit: int) -> Sequence[AccountRow]:
        """The same for the scopes that start with `prefix` and are past `after`, by scope."""

    # Runs

    def runs(self, n: int, before: int | None, limit: int) -> Sequence[RunRow]:
        """One series' runs by falling ordinal, from below `before`."""

    def all_runs(
        self, where: RunFilter, before: RunPosition | None, limit: int, *, order: RunOrder = RunOrder.NEWEST
    ) -> Sequence[NamedRunRow]:
        """Runs by falling position, from below `before`. Those of destroyed series are left out."""

    def old_runs(self, before: int, limit: int) -> Sequence[RunKey]:
        """Runs with `at < before`."""

    def logs(self, n: int, ordinal: int, first: int) -> Sequence[LogRow]:
        """The parts of one run's log, in order, from the part `first`."""

    # Transcripts

    def transcript(self, session: str, before: int | None, limit: int) -> Sequence[TurnRow]:
        """A session's turns by falling position, from below `before`."""

    def last_turn(self) -> int:
        """The highest position in any transcript, or 0."""

    # Signals

    def signals(self, positions: Sequence[int]) -> Sequence[SignalRow]:
        """By position."""

    def signal_positions(self, name: str, owner: str, after: int, last: int, limit: int) -> Sequence[int]:
        """Of those with `after < position <= last`, the highest first. An empty owner finds those that have none."""

    def has_signal(self, name: str, owner: str, signal_id: str) -> bool: ...

    def old_signals(self, before: int, limit: int, *, owner: str | None = None) -> Sequence[int]:
        """The positions of signals with `at < before`."""

    # Inbox

    def entries(
        self,
        kinds: Sequence[str],
        *,
        session: str | None = None,
        owner: str | None = None,
        after: str | None = None,
        newest_first: bool = False,
        limit: int,
    ) -> Sequence[EntryRow]:
        """By id."""

    def entry(self, entry_id: str) -> EntryRow | None: ...

    def ready_entries(self, kind: str, limit: int) -> Sequence[EntryRow]:
        """Those of one kind by `ready_at`."""

    def count_entries(self, kind: str, limit: int) -> int: ...

    # Events

    def events(self, after: int, limit: int, *, owner: str | None = None) -> Sequence[EventRow]:
        """By position, from past `after`."""

    def last_event(self, start: int, end: int) -> int:
        """The highest position of an event that is not in the span `start < at <= end`, or 0."""

    # Notes

    def notes(self, keys: Sequence[str]) -> Sequence[NoteRow]: ...

    def notes_under(self, prefix: str, after: str = "", limit: int = 1000) -> Sequence[NoteRow]:
        """Notes whose key starts with `prefix` and is past `after`, by key."""

    def old_notes(self, prefixes: Sequence[str], before: int, limit: int) -> Sequence[str]:
        """Keys of notes under any of `prefixes` with `at < before`."""


# Calls a transaction's reads and drops their results, so none depends on another. A store may call it many times.
Reads = Callable[[Transaction], object]


class Store(Protocol):
    """Any method may be called from any thread, and raises only `StoreError` and its subclasses."""

    name: str  # for messages; never holds a password
    shared: bool  # every node fires, as opposed to the one that holds the tick lock

    def open(self) -> None:
        """Creates the store, or checks its format and leaves it untouched.

        An older format is migrated by the first write, or by taking the tick lock.
        """

    def close(self) -> None: ...

    def transaction(
        self, now: int, *, write: bool, reads: Reads | None = None
    ) -> AbstractContextManager[Transaction]:
        """Commits durably on exit, or rolls back on an exception. A failed commit is `CommitUnknown`.

        Write transactions run one at a time, and any number of reads beside them.
        `reads` are as for `Transaction.expect`.
        """

    def changed(self) -> bool:
        """Whether someone else may have written since this was last asked. It must be cheap."""

    def lead(self) -> str | None:
        """Tries to take the tick lock, which is kept until `resign` or `close`.

        Returns a name for that lock, which changes if its file is replaced; or None if another process holds it.
        A shared store has no such lock, and always returns the same name.
        """

    def resign(self) -> None:
        """Lets go of the tick lock."""

    def has_leader(self) -> bool:
        """Whether any process holds the tick lock."""

    def mark_alive(self, node: str) -> None:
        """Takes a lock that ends with `close` or with this process, for a node that is about to resign and drain.

        A shared store does nothing, since its nodes have leases.
        """

    def is_alive(self, node: str) -> bool:
        """Whether any process holds that lock."""

    def scrub(self) -> None:
        """Leaves nothing that has been deleted in the store's files, or as little as the database allows.

        Other writers may have to wait for it, and must not fail for that. If it raises, it can be called again.
        """


class SessionState(StrEnum):
    LIVE = "live"
    CLOSED = "closed"
    CRASHED = "crashed"
    GONE = "gone"


class SessionStates(Protocol):
    async def state(self, session: str) -> SessionState: ...


class SessionStore(SessionStates, Protocol):
    """Knows the host's conversations. `wakeful.testing.SessionContract` checks an implementation.

    One that keeps files may name their `folder`, which is then hidden from scouts.
    """

    async def begin(self, wake: Wake) -> str | None:
        """Opens `wake.session`, creating it if need be, and starts the wake's turn in it.

        Raises `SessionBusy` during someone else's turn. A store that names spawned sessions itself
        returns the name.
        """

    async def end(self, wake: Wake, outcome: Outcome, reply: str | None, *, detached: bool) -> None:
        """Ends the turn, however it went. A spawned session is closed unless it is `detached`."""


Monitor = Callable[[Wake], Awaitable[str | None] | str | None]
CommandRunner = Callable[[Sequence[str], Wake], Awaitable[str]]
Receiver = Callable[[Entry], Awaitable[object] | None]
