"""One transaction's working copies, and the rows that they turn into."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ...kernel import codec, ledger
from ...kernel.errors import StoreError
from ...kernel.ledger import Account
from ...kernel.ports import Changes, Row, Transaction
from ...kernel.record import (
    BROKEN,
    COMPLETED,
    DESTROYED,
    Occurrence,
    Record,
    progress_row,
    read_record,
    run_row,
    schedule_row,
)
from ...kernel.settings import Settings
from ...kernel.showing import DAMAGE, damage_in, entry_of, run_of
from ...kernel.times import DAY, to_datetime
from ...kernel.values import EntryKind, Event

ACCOUNT = "account:"
TALLY = "tally"


class Poisoned(Exception):
    """A series decodes, but the rules fail on it. The transaction is redone with it set aside."""

    def __init__(self, n: int) -> None:
        self.n = n


class Books:
    def __init__(
        self,
        tx: Transaction,
        settings: Settings,
        records: dict[int, Record],
        serial: Iterator[int],
        monotonic: int,
        *,
        watched: bool = False,
    ) -> None:
        self.tx = tx
        self.now = tx.now
        self.monotonic = monotonic
        self.settings = settings
        self.records = records  # may arrive holding the leased records of earlier transactions
        self.changes = Changes()
        self.backlog: dict[EntryKind, int] = {}  # entries that wait, once counted

        # What the journal acts on after the commit.
        self.wrote = False
        self.events: list[Event] | None = [] if watched else None
        self.alerts: list[str] = []
        self.posted = False
        self.stirred = False  # the timer should look again
        self.earliest: int | None = None  # or at least by this time

        self.dropped: set[int] = set()
        self._today = tx.now // DAY
        self._seen: list[int] = []
        self._dirty: dict[int, Record] = {}
        self._redefined: set[int] = set()
        self._runs: dict[tuple[int, int], Occurrence] = {}
        self._notes: dict[str, tuple[int, Any] | None] = {}
        self._fetched: dict[str, Row | None] = {}
        self._accounts: dict[str, Account] = {}
        self._stored_accounts: dict[str, str] = {}
        self._tally: Counter[str] = Counter()
        self._serial = serial  # orders the inbox entries of one instant

    # Series

    def adopt(self, row: Row) -> Record | None:
        """The working copy of a row, or None if it is damaged."""
        record = self.records.get(row[0])
        if record is None and row[2] != BROKEN:
            try:
                record = self.records[row[0]] = read_record(row)
            except DAMAGE:
                return None
            self._seen.append(row[0])
        return record

    def load(self, numbers: Iterable[int]) -> None:
        if missing := [n for n in numbers if n not in self.records]:
            for row in self.tx.series(sorted(set(missing))):
                self.adopt(row)

    def save(self, record: Record) -> None:
        if record.status == DESTROYED and not record.node:
            self.drop(record.n, record.stored_status)
        else:
            self._dirty[record.n] = record

    def save_definition(self, record: Record) -> None:
        self._dirty[record.n] = record
        self._redefined.add(record.n)

    def drop(self, n: int, stored_status: str) -> None:
        self._dirty.pop(n, None)
        self.records.pop(n, None)
        self._tally[stored_status] -= 1
        self.dropped.add(n)
        self.changes.drop_series.append(n)

    def set_aside(self, row: Row) -> None:
        """Takes a damaged series off the timer, keeps its rows as they are, and says so."""
        self.records.pop(row[0], None)
        self.changes.schedules.append((row[0], row[1], BROKEN, *row[3:13], None, 0))
        self.changes.progress.append((row[0], 1, None, "", "", "", row[18]))
        if row[2] != BROKEN:
            self._tally.update({row[2]: -1, BROKEN: 1})
            text = f"Series {row[1]} is set aside, because {damage_in(row)}. Declare it again, or destroy it."
            self.alert(None, "broken", text, series_id=row[1])

    # History

    def next_ordinal(self, record: Record) -> int:
        """Makes room for one more record in a series' history."""
        record.rows += 1
        if (oldest := record.rows - self.settings.history_runs) > 0 and self.settings.fires:
            self.changes.trim_runs.append((record.n, oldest))
            if record.reports and not self.settings.collects_reports:
                self.changes.trim_reports.append((record.n, oldest))
        return record.rows

    def put_run(self, n: int, run: Occurrence) -> None:
        self._runs[n, run.ordinal] = run

    # Notes

    def note(self, key: str) -> tuple[int, Any] | None:
        if key in self._notes:
            return self._notes[key]
        if key not in self._fetched:
            self.fetch_notes([key])
        row = self._fetched.pop(key)
        return None if row is None else (row[1], read_note(key, row[2]))

    def fetch_notes(self, keys: Iterable[str]) -> None:
        """Reads ahead, in one query, notes that are each about to be read once."""
        self.tx.lock()
        wanted = dict.fromkeys(keys)
        self._fetched |= wanted | {row[0]: row for row in self.tx.notes(list(wanted))}

    def fetch_accounts(self, scopes: Iterable[str]) -> None:
        if keys := [ACCOUNT + scope for scope in scopes if scope not in self._accounts]:
            self.fetch_notes(keys)

    def put_note(self, key: str, body: Any, at: int | None = None) -> None:
        self.tx.lock()
        self._notes[key] = self.now if at is None else at, body

    def drop_note(self, key: str) -> None:
        self.tx.lock()
        self._notes[key] = None

    # Accounts

    def account(self, scope: str) -> Account:
        """A shared account, on today's page."""
        account = self._accounts.get(scope)
        if account is None:
            _, stored = self.note(ACCOUNT + scope) or (0, {})
            account = self._accounts[scope] = Account(scope, **stored)
            if scope == ledger.STORE and account.past is None:
                account.past = []
            self.limit(account)
            ledger.turn_page(account, self.now)
            self._stored_accounts[scope] = _account_text(account)
        return account

    def limit(self, account: Account) -> None:
        default = ledger.STORE_DAILY if account.scope == ledger.STORE else None
        account.ceilings = ledger.ceilings(account.daily or default, account.total)

    def own_account(self, record: Record) -> Account:
        if record.book is None:
            return self.account(f"series:{record.id}")
        account = Account(f"series:{record.id}", record.book, record.rules.ceilings)
        if record.book[ledger.DATE] != self._today:
            ledger.turn_page(account, self.now)
        return account

    def accounts(self, record: Record | None, scopes: list[str] | None) -> list[Account]:
        """Every account that a run draws on, narrowest first."""
        store = self._accounts.get(ledger.STORE) or self.account(ledger.STORE)
        if record is not None and scopes is None:
            return [self.own_account(record), store]
        accounts = [] if record is None else [self.own_account(record)]
        for scope in scopes or ():
            account = self.account(scope)
            if account.daily is None and scope.startswith("owner:") and (record is None or record.lineage):
                account = Account(
                    scope, account.book, ledger.ceilings(ledger.AGENT_OWNER_DAILY, account.total)
                )
            accounts.append(account)
        return [*accounts, store]

    # Inbox and events

    def post(self, kind: EntryKind, record: Record | None, session: str, ordinal: int, **body: Any) -> str:
        entry_id = f"msg_{self.now:014x}{next(self._serial) % 2**20:05x}{os.urandom(4).hex()}"
        if record is not None:
            body.update(series_id=record.id, name=record.name or None)
            if record.metadata:
                body["metadata"] = codec.loads(record.metadata)
        row = (
            entry_id,
            kind.value,
            session,
            record.n if record else 0,
            ordinal,
            self.now,
            self.now,
            codec.dumps(body),
        )
        self.changes.inbox.append(row)
        self.posted = True
        if self.events is not None:
            self.events.append(
                Event("posted", to_datetime(self.now), body.get("series_id"), entry=entry_of(row))
            )
        return entry_id

    def alert(self, record: Record | None, cause: str, text: str, **body: Any) -> None:
        self.post(
            EntryKind.ALERT, record, record.session if record else "", 0, text=text, cause=cause, **body
        )
        self.alerts.append(text)

    def tell(self, kind: str, record: Record, run: Occurrence | None = None) -> None:
        if self.events is not None:
            shown = run_of(record.n, record.id, record.name, run) if run else None
            self.events.append(Event(kind, to_datetime(self.now), record.id, shown))

    # Writing

    def flush(self) -> None:
        """Hands the changes so far to the transaction, so that its reads see them."""
        changes = self.changes
        for n, record in self._dirty.items():
            try:
                changes.progress.append(progress_row(record))
            except DAMAGE as error:
                raise Poisoned(n) from error
            if record.status != record.stored_status:
                self._tally[record.stored_status] -= 1
                self._tally[record.status] += 1
                record.stored_status = record.status
                self._redefined.add(n)
                if record.status == COMPLETED:
                    self.tell("completed", record)
            if n in self._redefined:
                changes.schedules.append(schedule_row(record))
        self._seen += self._dirty
        changes.runs += [run_row(n, run) for (n, _), run in self._runs.items()]
        if self._tally:
            _, tally = self.note(TALLY) or (0, {})
            self._tally.update(tally)
            self.put_note(TALLY, {status: count for status, count in self._tally.items() if status})
        for scope, account in self._accounts.items():
            if (text := _account_text(account)) != self._stored_accounts[scope]:
                self._stored_accounts[scope] = text
                changes.notes.append((ACCOUNT + scope, self.now, text))
        for key, note in self._notes.items():
            if note is None:
                changes.drop_notes.append(key)
            else:
                changes.notes.append((key, note[0], codec.dumps(note[1])))
        for pending in (self._dirty, self._redefined, self._runs, self._tally, self._notes):
            pending.clear()
        if changes:
            self.tx.apply(changes)
            self.changes, self.wrote = Changes(), True

    def forget_idle(self) -> None:
        """Keeps only leased records for the next transaction, which will be settling them."""
        records = self.records
        for n in self._seen:
            if n in records and not records[n].node:
                del records[n]


def read_note(key: str, body: str) -> Any:
    try:
        return codec.loads(body)
    except ValueError as error:
        raise StoreError(
            f"The store's note {key!r} is damaged ({error}). Restore it from a backup."
        ) from None


def _account_text(account: Account) -> str:
    return codec.dumps(
        {"book": account.book, "daily": account.daily, "total": account.total, "past": account.past}
    )
