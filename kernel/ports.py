"""What wakeful needs from the outside.

A store keeps five tables of plain rows and holds no policy. Its calls are synchronous and are made
off the event loop. Times are microseconds since 1970, absent text is empty, and `n` is the number
that the store gave a series. `wakeful.testing.StoreContract` checks an implementation.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from typing import Any, Protocol

from attrs import Factory, astuple, define

from .values import Entry, Outcome
from .wake import Wake

# Each table's columns, key first. Rows are plain sequences in this order.
COLUMNS = {
    "schedules": (
        *("n", "id", "status", "created_at", "lineage", "name", "owner", "mission", "session", "prompt"),
        *("metadata", "rules", "anchor", "finished_at", "boot"),
    ),
    "progress": ("n", "priority", "wake_at", "node", "turn", "gate", "state"),
    "runs": ("n", "ordinal", "at", "body"),
    "inbox": ("id", "kind", "session", "n", "ordinal", "at", "ready_at", "body"),
    "notes": ("key", "at", "body"),
}

Row = Sequence[Any]

# A series as it is read: its schedules row up to `anchor`, then these columns of its progress row.
SERIES_COLUMNS = (*COLUMNS["schedules"][:13], "priority", "wake_at", "node", "turn", "gate", "state")


@define
class Changes:
    """Rows to put, replacing any with the same key, and then rows to drop. No key is put twice."""

    schedules: list[Row] = Factory(list)
    progress: list[Row] = Factory(list)
    runs: list[Row] = Factory(list)
    inbox: list[Row] = Factory(list)
    notes: list[Row] = Factory(list)
    trim_runs: list[Row] = Factory(list)  # (n, ordinal): that series' runs up to that ordinal
    trim_reports: list[Row] = Factory(list)  # the same, for inbox entries of kind `report`
    drop_runs: list[Row] = Factory(list)  # (n, ordinal)
    drop_series: list[int] = Factory(list)  # with its progress and runs
    drop_inbox: list[str] = Factory(list)
    drop_notes: list[str] = Factory(list)

    def __bool__(self) -> bool:
        return any(astuple(self, recurse=False))


@define(kw_only=True)
class Filter:
    """Which series to read. Every condition that is set must hold."""

    statuses: Sequence[str] = ()
    id: str | None = None
    name: str | None = None
    owner: str | None = None
    mission: str | None = None
    search: str | None = None  # part of the id, name, session or prompt, in any ASCII case
    boot: bool = False
    finished_before: int | None = None


class Transaction(Protocol):
    """One transaction. It reads its own writes.

    On a shared store, a write transaction locks each series that it reads. `series`, `by_id` and
    `find` wait for a lock; the other reads pass over locked rows. Everything that is not one series'
    own (notes, turns, names, the inbox) is guarded by `lock`, which callers take after the reads
    that wait, so transactions do not deadlock.
    """

    now: int  # the time given to `Store.transaction`, or the store's own
    store_now: int  # the clock on which node leases run
    undisturbed: bool  # nobody else has written since this store object's last write transaction

    def lock(self) -> bool:
        """Excludes other nodes until the commit. True if they were not excluded until now."""

    def apply(self, changes: Changes) -> None: ...

    def allocate(self, count: int) -> Sequence[int]:
        """Rising numbers for new series, which no stored series has or has had."""

    def last_batch(self, key: str) -> str | None:
        """The body of this note, once any transaction that wrote it has ended."""

    def series(self, numbers: Sequence[int]) -> Sequence[Row]: ...

    def by_id(self, ids: Sequence[str]) -> Sequence[Row]: ...

    def by_name(self, names: Sequence[tuple[str, str]]) -> Sequence[Row]:
        """Every series with one of these (name, owner) pairs. It waits for locks."""

    def find(self, where: Filter, after: int, limit: int, *, wait: bool = True) -> Sequence[Row]:
        """By rising `n`, from past `after`; or with `finished_before`, earliest finished first."""

    def count(self, where: Filter, limit: int) -> int: ...

    def due(self, now: int, limit: int) -> Sequence[Row]:
        """Series with no gate and `wake_at <= now`: by priority (0 to 2), then `wake_at`."""

    def upcoming(self, limit: int) -> Sequence[Row]:
        """Series with no gate, by `wake_at` alone."""

    def next_wake(self) -> int | None:
        """The least `wake_at` of a series with no gate."""

    def count_due(self, start: int, end: int, limit: int) -> int:
        """Series with no gate and `start <= wake_at < end`, counted up to `limit`."""

    def gates(self) -> Sequence[str]:
        """Each gate at which a series waits."""

    def waiting(self, gates: Sequence[str], limit: int) -> Sequence[Row]:
        """The first `limit` series at each gate, by priority and then `wake_at`."""

    def leases(self) -> dict[str, int]:
        """How many series name each node."""

    def leased(self, node: str, limit: int) -> Sequence[Row]: ...

    def turns(self, sessions: Sequence[str], *, running: bool = False) -> Sequence[str]:
        """Those of `sessions` that are some series' `turn`; with `running`, of one that has a node."""

    def runs(self, n: int, before: int | None, limit: int) -> Sequence[Row]:
        """One series' runs by falling ordinal, from below `before`."""

    def all_runs(self, before: Row | None, limit: int) -> Sequence[Row]:
        """Runs by falling (at, n, ordinal), from below `before`, each followed by its series' id and name."""

    def old_runs(self, before: int, limit: int) -> Sequence[Row]:
        """(n, ordinal) of runs with `at < before`."""

    def entries(
        self,
        kinds: Sequence[str],
        *,
        session: str | None = None,
        after: str | None = None,
        newest_first: bool = False,
        limit: int,
    ) -> Sequence[Row]:
        """Inbox rows by id."""

    def entry(self, entry_id: str) -> Row | None: ...

    def ready_entries(self, kind: str, limit: int) -> Sequence[Row]:
        """Inbox rows of one kind by `ready_at`."""

    def count_entries(self, kind: str, limit: int) -> int: ...

    def notes(self, keys: Sequence[str]) -> Sequence[Row]: ...

    def notes_under(self, prefix: str, after: str = "", limit: int = 1000) -> Sequence[Row]:
        """Notes whose key starts with `prefix` and is past `after`, by key."""

    def old_notes(self, prefixes: Sequence[str], before: int, limit: int) -> Sequence[str]:
        """Keys of notes under any of `prefixes` with `at < before`."""

    def scan(self, table: str, after: Row | None, limit: int) -> Sequence[Row]:
        """A table's rows as they were put, by key, from past the row `after`."""


class Store(Protocol):
    """Any method may be called from any thread, and raises only `StoreError` and its subclasses."""

    name: str  # for messages; never holds a password
    shared: bool  # every node fires, as opposed to the one that holds the tick lock

    def open(self) -> None:
        """Creates the store, or checks its format and leaves it untouched if that is wrong."""

    def close(self) -> None: ...

    def transaction(self, now: int, *, write: bool) -> AbstractContextManager[Transaction]:
        """Commits durably on exit, or rolls back on an exception. A failed commit is `CommitUnknown`.

        A store object runs one write transaction at a time, and any number of reads beside it.
        """

    def changed(self) -> bool:
        """Whether someone else may have written since this was last asked. It must be cheap."""

    def lead(self) -> bool:
        """Tries to take the tick lock, which is kept until `close`. Always true on a shared store."""

    def has_leader(self) -> bool:
        """Whether any process holds the tick lock."""


class SessionState(StrEnum):
    LIVE = "live"
    CLOSED = "closed"
    CRASHED = "crashed"
    GONE = "gone"


class SessionStore(Protocol):
    """Knows the host's conversations. `wakeful.testing.SessionContract` checks an implementation."""

    async def begin(self, wake: Wake) -> str | None:
        """Opens `wake.session`, creating it if need be, and starts the wake's turn in it.

        Raises `SessionBusy` during someone else's turn. A store that names spawned sessions itself
        returns the name.
        """

    async def end(self, wake: Wake, outcome: Outcome, reply: str | None, *, detached: bool) -> None:
        """Ends the turn, however it went. A spawned session is closed unless it is `detached`."""

    async def state(self, session: str) -> SessionState: ...


Monitor = Callable[[Wake], Awaitable[str | None] | str | None]
CommandRunner = Callable[[Sequence[str], Wake], Awaitable[str]]
Receiver = Callable[[Entry], Awaitable[object] | None]
