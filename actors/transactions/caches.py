"""A unit of work's notes, accounts, queues and lanes. Each is read once; `flush` writes back what has changed."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from ...kernel.ports import Changes, Transaction
from ...kernel.rules import ledger, waiting
from ...kernel.state.accounts import OWNER, SERIES, STORE, Account, account_row, blank_body, read_account
from ...kernel.state.lanes import LaneState, stored_lane
from ...kernel.state.notes import LANE, Note, NoteKind
from ...kernel.state.rows import AccountRow, NoteRow, WaitRow
from ...kernel.state.series import SeriesState
from ...kernel.state.waits import Queue, read_queue, wait_row
from ...kernel.time.units import DAY
from .lag import Lag

T = TypeVar("T")

PAGE = 1000

_UNKNOWN = AccountRow("", "", 0, 0, "")  # as what is stored, it differs from any account
_BLANK_LANE = stored_lane(LaneState())
_STORED_LANE = NoteKind[dict[str, Any]](LANE.prefix, dict)


class Notes:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._rows: dict[str, NoteRow | None] = {}
        self._changed: set[str] = set()

    def fetch(self, kind: NoteKind[Any], subjects: Iterable[str]) -> None:
        """Reads ahead, in one query."""
        if keys := list({kind.prefix + subject for subject in subjects} - self._rows.keys()):
            self._rows |= dict.fromkeys(keys) | {row.key: row for row in self._tx.notes(keys)}

    def exists(self, kind: NoteKind[Any], subject: str = "") -> bool:
        """Whether there is such a note, even a damaged one."""
        if (key := kind.prefix + subject) not in self._rows:
            self.fetch(kind, [subject])
        return self._rows[key] is not None

    def get(self, kind: NoteKind[T], subject: str = "") -> Note[T] | None:
        row = self._rows[kind.prefix + subject] if self.exists(kind, subject) else None
        return row and kind.read(row)

    def each(self, kind: NoteKind[T]) -> Iterator[Note[T]]:
        """All of a kind, as of the last flush."""
        after = ""
        while rows := self._tx.notes_under(kind.prefix, after, PAGE):
            yield from filter(None, map(kind.read, rows))
            if len(rows) < PAGE:
                return
            after = rows[-1].key

    def put(self, kind: NoteKind[T], subject: str, value: T, at: int | None = None) -> None:
        row = kind.row(subject, self._tx.now if at is None else at, value)
        self._rows[row.key] = row
        self._changed.add(row.key)

    def drop(self, kind: NoteKind[Any], subject: str = "") -> None:
        self._rows[key := kind.prefix + subject] = None
        self._changed.add(key)

    def flush(self, changes: Changes) -> None:
        for key in self._changed:
            if (row := self._rows[key]) is None:
                changes.drop_notes.append(key)
            else:
                changes.notes.append(row)
        self._changed.clear()


class Accounts:
    """Every account comes out on the present day. Get one again after a flush before changing it."""

    def __init__(self, tx: Transaction, lag: Lag, earlier: "Accounts | None" = None) -> None:
        """`earlier` are those of the transaction before, if nobody has written since."""
        self._tx, self._lag = tx, lag
        self._loaded: dict[str, Account] = {}
        self._stored: dict[str, AccountRow] = {}
        self._in_use: dict[str, Account] = {}
        self._stepped: dict[str, Account] = {}  # only their ledgers have changed, so their rows may lag
        self._dropped: list[str] = []
        self._today = tx.now // DAY
        same_day = earlier is not None and earlier._today == self._today
        self._earlier = (earlier._loaded, earlier._stored) if earlier and same_day else ({}, {})

    def fetch(self, scopes: Iterable[str]) -> None:
        """Reads ahead, in one query."""
        wanted, (loaded, stored) = set(scopes) - self._loaded.keys(), self._earlier
        for scope in wanted & loaded.keys():
            self._loaded[scope], self._stored[scope] = loaded[scope], stored[scope]
        if missing := list(wanted - loaded.keys()):
            rows, now = (
                {row.scope: self._lag.account_row(row) for row in self._tx.accounts(missing)},
                self._tx.now,
            )
            for scope in missing:
                account = self._loaded[scope] = read_account(scope, row := rows.get(scope))
                if row is None:
                    account.ledger.day, row = (
                        self._today,
                        AccountRow(scope, "", 0, now, blank_body(self._today)),
                    )
                elif account.ledger.day != self._today:
                    ledger.start_day(account, now)
                    if scope == STORE:  # it is read for much, and a new day alone is not worth a write
                        row = account_row(account, now)
                self._stored[scope] = row

    def lacking(self, scopes: set[str]) -> set[str]:
        """Those that the next transaction would have to read."""
        return scopes - self._loaded.keys()

    def get(self, scope: str) -> Account:
        return self._in_use.get(scope) or self._take(scope, self._in_use)

    def _take(self, scope: str, into: dict[str, Account]) -> Account:
        if scope not in self._loaded:
            self.fetch([scope])
        account = into[scope] = self._loaded[scope]
        return account

    def drop(self, scope: str) -> None:
        for cache in (self._loaded, self._stored, self._in_use, self._stepped, *self._earlier):
            cache.pop(scope, None)
        self._lag.end_for_account(scope)
        self._dropped.append(scope)

    def start_afresh(self, scope: str) -> Account:
        account = self._loaded[scope] = self._in_use[scope] = read_account(scope, None)
        ledger.start_day(account, self._tx.now)
        self._stored[scope] = _UNKNOWN
        return account

    def own(self, series: SeriesState) -> Account:
        if series.ledger is None:
            return self.get(SERIES + series.id)
        if (account := series.account) is None or account.ceilings is not series.spec.ceilings:
            account = series.account = Account(SERIES + series.id, series.ledger, series.spec.ceilings)
        if series.ledger.day != self._today:
            ledger.start_day(account, self._tx.now)
        return account

    def drawn_on(
        self, series: SeriesState | None, scopes: list[str] | None, *, may_lag: bool = False
    ) -> list[Account]:
        """Every account that a run draws on, from its series' own to the store's."""
        used = self._stepped if may_lag else self._in_use
        store = used.get(STORE) or self._take(STORE, used)
        if series is not None and scopes is None:
            return [self.own(series), store]
        accounts = [] if series is None else [self.own(series)]
        for scope in scopes or ():
            account = used.get(scope) or self._take(scope, used)
            if scope.startswith(OWNER):
                account = account.with_defaults(store, by_agent=series is None or bool(series.lineage))
            accounts.append(account)
        accounts.append(store)
        return accounts

    def serve(self, owner: str) -> None:
        """Notes that an owner has had a turn, for a run that draws on these accounts."""
        store, own = self._in_use[STORE], self._in_use.get(OWNER + owner) or self.get(OWNER + owner)
        own.served = store.served = store.served + 1

    def last_turn(self, owner: str) -> int:
        """For an owner whose account has been fetched."""
        return self._loaded[OWNER + owner].served

    def store_damage(self) -> str | None:
        """What is wrong with the store's own account: empty if nothing is, and None if it was not read."""
        return self._loaded[STORE].damage if STORE in self._loaded else None

    def flush(self, changes: Changes) -> None:
        for scope in self._stepped.keys() - self._in_use.keys():
            if not (account := self._stepped[scope]).damage:
                self._lag.take_account(account)
                self._stored[scope] = _UNKNOWN
        self._stepped.clear()
        for scope, account in self._in_use.items():
            row, stored = account_row(account, self._tx.now), self._stored[scope]
            lagged = self._lag.end_for_account(scope)
            if not account.damage and (lagged or row.body != stored.body or row.served != stored.served):
                self._stored[scope] = row
                changes.accounts.append(row)
        changes.drop_accounts += self._dropped
        self._dropped.clear()
        self._in_use.clear()


class Lanes:
    """There are few, so all are read together. One may be changed at any time, even after a flush."""

    def __init__(self, notes: Notes, earlier: "Lanes | None" = None) -> None:
        self.hosted: list[str] | None = None  # see `lanes.hosted`
        self.nodes_read = False
        self._notes = notes
        self._loaded: dict[str, LaneState] | None = earlier._loaded if earlier else None
        self._stored: dict[str, dict[str, Any]] = earlier._stored if earlier else {}
        self._in_use: dict[str, LaneState] = {}

    def all(self) -> dict[str, LaneState]:
        if self._loaded is None:
            self._loaded = {note.subject: note.value for note in self._notes.each(LANE)}
            self._stored = {queue: stored_lane(lane) for queue, lane in self._loaded.items()}
        self._in_use = self._loaded
        return self._loaded

    def get(self, queue: str) -> LaneState:
        lane = self._in_use.get(queue) or self.own(queue)
        return lane if lane.terms.same_as is None else self.own(lane.terms.same_as)

    def own(self, queue: str) -> LaneState:
        """Even if it is only another name for a lane."""
        return self.all().setdefault(queue, LaneState())

    def home(self, queue: str) -> str:
        """The queue whose name its lane goes by."""
        same_as = self.own(queue).terms.same_as
        return queue if same_as is None else same_as

    def flush(self, changes: Changes) -> None:
        """It comes before that of the notes."""
        for queue, lane in self._in_use.items():
            if (stored := stored_lane(lane)) != self._stored.get(queue, _BLANK_LANE):
                self._stored[queue] = stored
                self._notes.put(_STORED_LANE, queue, stored)


class Queues:
    """As a container, it holds the causes for which a queue exists."""

    def __init__(self, tx: Transaction) -> None:
        self.may_exist = True  # false spares every look-up
        self.changed = False
        self._tx = tx
        self._loaded: dict[str, Queue | None] = {}
        self._stored: dict[str, WaitRow | None] = {}
        self._in_use: set[str] = set()
        self._to_open: dict[str, bool] = {}

    def __bool__(self) -> bool:
        return self.may_exist

    def __contains__(self, cause: object) -> bool:
        return self.get(str(cause)) is not None

    def fetch(self, causes: Iterable[str]) -> None:
        """Reads ahead, in one query."""
        if missing := list(set(causes) - self._loaded.keys()):
            self._loaded |= dict.fromkeys(missing)
            self._stored |= dict.fromkeys(missing)
            for row in self._tx.waits(missing) if self.may_exist else ():
                self._loaded[row.cause], self._stored[row.cause] = read_queue(row), row

    def adopt(self, row: WaitRow) -> Queue | None:
        if row.cause not in self._loaded:
            self._loaded[row.cause], self._stored[row.cause] = read_queue(row), row
        return self.get(row.cause)

    def get(self, cause: str) -> Queue | None:
        if cause not in self._loaded:
            self.fetch([cause])
        if (queue := self._loaded[cause]) is not None:
            self._in_use.add(cause)
        return queue

    def under(self, prefix: str) -> Iterator[Queue]:
        """Those whose cause starts with `prefix`, as of the last flush."""
        after = ""
        while rows := self._tx.waits_under(prefix, after, PAGE):
            yield from filter(None, map(self.adopt, rows))
            after = rows[-1].cause

    def put(self, queue: Queue) -> None:
        self._loaded[queue.cause], self.may_exist = queue, True
        self._in_use.add(queue.cause)

    def drop(self, cause: str) -> None:
        self._loaded[cause] = None
        self._in_use.add(cause)

    def open(self, cause: str, *, widen: bool = False) -> None:
        """Opens the cause's queue at the next flush, if it has one by then."""
        self._to_open[cause] = widen or self._to_open.get(cause, False)

    def flush(self, changes: Changes) -> None:
        if self._to_open and self.may_exist:
            self.fetch(self._to_open)
            for cause, widen in self._to_open.items():
                if (queue := self.get(cause)) is not None:
                    waiting.open_queue(queue, widen=widen)
        for cause in self._in_use:
            row = wait_row(queue) if (queue := self._loaded[cause]) else None
            if row != self._stored[cause]:
                self._stored[cause], self.changed = row, True
                if row is None:
                    changes.drop_waits.append(cause)
                else:
                    changes.waits.append(row)
        self._to_open.clear()
        self._in_use.clear()
