"""Putting the rows of an export into a store, which may have series, ceilings and queues of its own."""

from collections import defaultdict

from ...actors.transactions import declare
from ...actors.transactions.work import UnitOfWork
from ...kernel.errors import Conflict, shown
from ...kernel.model.budget import Usage
from ...kernel.ports import Store, Transaction
from ...kernel.rules import waiting
from ...kernel.settings import Settings
from ...kernel.state import notes
from ...kernel.state.accounts import Account, account_row, read_account
from ...kernel.state.rows import TABLES, AccountRow, EntryRow, LineKey, NoteRow, SignalRow, TurnRow, WaitRow
from ...kernel.state.series import NAMED
from ...kernel.state.waits import read_queue
from .layout import LOCAL_NOTES, OF_A_SERIES, TABLES_OF, ExportRow, Values, table_row

_TARGET_KEEPS = (notes.CLOCK.prefix, notes.UPTIME.prefix)  # if it has them


class Import:
    """Puts pages of an export into a transaction, under the target's own series numbers."""

    def __init__(self, tx: Transaction, store: Store) -> None:
        self._tx = tx
        self._store = store
        self._n = 0  # of the series that the next runs and logs belong to
        self._has_leases = False

    def take(self, page: list[ExportRow]) -> None:
        work = UnitOfWork(self._tx, Settings())
        work.lag.catch_up()
        by_kind: dict[str, list[Values]] = defaultdict(list)
        for kind, values in page:
            by_kind[kind].append(values)
        self._check_free(by_kind["series"])
        self._take_series(work, page, len(by_kind["series"]))
        self._take_accounts(work, [table_row(AccountRow, values) for values in by_kind["account"]])
        work.changes.signals += [table_row(SignalRow, values) for values in by_kind["signal"]]
        work.flush()
        _take_waits(work, [table_row(WaitRow, values) for values in by_kind["wait"]])
        _take_turns(work, by_kind["turn"])
        _take_entries(work, by_kind["entry"])
        _take_notes(work, [table_row(NoteRow, values) for values in by_kind["note"]])
        work.flush()

    def finish(self, checksum: str | None) -> None:
        """`checksum` is given for an export that must not come in twice, even if it has no series."""
        if self._has_leases and not self._store.shared and self._store.has_leader():
            raise Conflict(
                f"The export has runs in progress, which a scheduler closes when it starts, and one is already "
                f"running on {self._store.name}. Nothing was imported. Stop it, import, and start it again."
            )
        work = UnitOfWork(self._tx, Settings())
        if checksum is not None:
            if work.notes.exists(notes.IMPORTED, checksum):
                raise self._clash("this export")
            work.notes.put(notes.IMPORTED, checksum, None)
        work.notes.drop(notes.TALLY)  # so that the series are counted afresh
        work.notes.put(notes.TALLY, "", {status: count for status, count in work.tally().items() if count})
        work.flush()

    def _clash(self, what: str) -> Conflict:
        return Conflict(
            f"{self._store.name} already has {what}. Nothing was imported. Import into a new store."
        )

    def _check_free(self, series: list[Values]) -> None:
        for row in self._tx.by_id([values["id"] for values in series]):
            raise self._clash(f"the series {shown(row.id)}")
        names = [(each["name"], each["owner"]) for each in series if each["name"] and each["status"] in NAMED]
        for row in self._tx.by_name(names):
            raise self._clash(f"a series named {shown(row.name)}")

    def _take_series(self, work: UnitOfWork, page: list[ExportRow], count: int) -> None:
        numbers = iter(self._tx.allocate(count) if count else ())
        for kind, values in page:
            if kind == "series":
                self._n = next(numbers)
                self._has_leases |= bool(values["node"])
                if values["wake_at"] is not None:
                    work.refresh_line(*table_row(LineKey, values))
            if kind == "series" or kind in OF_A_SERIES:
                for table in TABLES_OF[kind]:
                    getattr(work.changes, table).append(table_row(TABLES[table].row, values, self._n))

    def _take_accounts(self, work: UnitOfWork, rows: list[AccountRow]) -> None:
        held = {(row.scope, row.node): row for row in self._tx.accounts([row.scope for row in rows])}
        for row in rows:
            if (ours := held.get((row.scope, row.node))) is None:
                work.changes.accounts.append(row)
            else:
                joined = self._joined(read_account(row.scope, ours), read_account(row.scope, row))
                work.changes.accounts.append(account_row(joined, max(ours.at, row.at)))
                declare.open_ceiling_queues(work, joined)

    def _joined(self, ours: Account, theirs: Account) -> Account:
        """Ceilings that the target has set stay. Two ledgers are never added: one may include the other."""
        if ours.damage or theirs.damage:
            whose = "its own" if ours.damage else "the export's"
            raise self._clash(f"the account {shown(ours.scope)}, and {whose} cannot be read")
        if _has_spend(ours) and _has_spend(theirs):
            raise self._clash(f"spend of its own in the ledger of {shown(ours.scope)}")
        return Account(
            ours.scope,
            ours.ledger if _has_spend(ours) else theirs.ledger,
            limits=(theirs.limits or {}) | (ours.limits or {}),
            served=max(ours.served, theirs.served),  # which keeps the store's count past every owner's turn
            for_owners=(theirs.for_owners or {}) | (ours.for_owners or {}),
            other=(theirs.other or {}) | (ours.other or {}),
        )


def _has_spend(account: Account) -> bool:
    return account.ledger.total != Usage() or account.ledger.reserved != Usage()


def _take_waits(work: UnitOfWork, rows: list[WaitRow]) -> None:
    """Each queue arrives open, since its cause may not hold here and then nothing would ever open it."""
    work.queues.fetch(row.cause for row in rows)
    for row in rows:
        waiting.open_wide(queue := work.queues.get(row.cause) or read_queue(row))
        work.queues.put(queue)


def _take_turns(work: UnitOfWork, turns: list[Values]) -> None:
    """They come after all that the target has, so that none takes the position of another."""
    if turns:
        numbers = {row.id: row.n for row in work.tx.by_id(list({values["series"] for values in turns}))}
        position = work.tx.last_turn()
        for values in turns:
            position = max(values["position"], position + 1)
            n = numbers.get(values["series"], 0)
            work.changes.transcripts.append(table_row(TurnRow, values | {"position": position}, n))


def _take_entries(work: UnitOfWork, entries: list[Values]) -> None:
    series = {row.id: row for row in work.tx.by_id(list({values["series"] for values in entries}))}
    for values in entries:
        entry = table_row(EntryRow, values)
        if row := series.get(values["series"]):
            entry = entry._replace(n=row.n, owner=row.owner)
        work.changes.inbox.append(entry)


def _take_notes(work: UnitOfWork, rows: list[NoteRow]) -> None:
    rows = list({row.key: row for row in rows}.values())  # series of format 1 repeat those of their sessions
    held = {row.key for row in work.tx.notes([row.key for row in rows if row.key in _TARGET_KEEPS])}
    ours = work.notes.get(notes.LAST_SIGNAL)
    for theirs in filter(
        None, (notes.LAST_SIGNAL.read(row) for row in rows if row.key == notes.LAST_SIGNAL.prefix)
    ):
        if ours is not None and ours.value > theirs.value:
            held.add(notes.LAST_SIGNAL.prefix)
    work.changes.notes += [row for row in rows if row.key not in held and not row.key.startswith(LOCAL_NOTES)]
