"""Copies a store into memory, and takes it from one due time to the next."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import Any

import anyio.from_thread
import anyio.to_thread

from ...actors.books import settling
from ...actors.books.books import Books
from ...actors.transactions.claim import MAX_BATCH
from ...actors.transactions.inbox import claim
from ...actors.transactions.messages import Claim
from ...kernel.errors import InvalidInput
from ...kernel.model.budget import NANOS
from ...kernel.model.snapshots import EntryKind, Outcome
from ...kernel.ports import Changes, Filter, Store, Transaction
from ...kernel.record import Record
from ...kernel.rules import history, ledger
from ...kernel.rules.admission import Occurrence
from ...kernel.rules.results import Ending
from ...kernel.settings import Settings
from ...kernel.state.rows import Row
from ...kernel.state.runs import LETTERS
from ...kernel.state.series import ACTIVE
from ...kernel.state.spec import schedule_of
from ...kernel.state.waits import ACCOUNT
from ...kernel.time.units import DAY, maybe_datetime, to_datetime
from ..display.views import describe
from ..forecast import daily_runs
from ..stores import store_at
from .tally import Peak, Tally, bound, caps_of, together
from .values import SeriesSimulation, Simulation

MAX_SERIES = 250_000
MAX_OCCURRENCES = 5_000_000

_PAGE = 2000
_NODE = "simulation"


class _Books(Books):
    """Counts what would go to history and the inbox, and keeps none of it."""

    on_end: Callable[[Record, Occurrence, int], None] | None = None

    def crowded(self) -> bool:
        """Each flush looks at every account that has been loaded, so with many, fresh books are quicker."""
        return len(self._accounts) > 8

    def put_run(self, n: int, run: Occurrence) -> None:
        pass

    def post(self, kind: EntryKind, record: Record | None, session: str, ordinal: int, **body: Any) -> str:
        self.backlog.clear()  # as if the entry were taken at once
        return ""

    def tell(self, kind: str, record: Record, run: Occurrence | None = None) -> None:
        if kind == "ended" and run is not None and self.on_end is not None:
            self.on_end(record, run, self.now)


class Play:
    def __init__(self, start: int, days: float, settings: Settings, assumed: int | None) -> None:
        self.start, self.days, self.end = start, days, start + round(days * DAY)
        self.settings = settings
        self.assumed = assumed
        self.records: dict[int, Record] = {}
        self.tallies: dict[int, Tally] = {}
        self.peak = Peak()

    def run(self, source: Store | None, progress: Callable[[int], object]) -> Simulation:
        with closing(store_at(":memory:")) as copy:
            copy.open()
            with copy.transaction(self.start, write=True) as tx:
                notes = [] if source is None else self._read(source)
                self._check_size()
                self._set_up(tx, notes)
                self._play(tx, progress)
        return self._result()

    def _books(self, tx: Transaction, now: int) -> _Books:
        tx.now = now
        return _Books(tx, self.settings, self.records, itertools.count(), 0, watched=True)

    def _read(self, source: Store) -> list[Row]:
        """Takes the active and the running series, and returns the accounts that they draw on."""
        with closing(source):
            source.open()
            with source.transaction(self.start, write=False) as tx:
                active, books, after = Filter(statuses=[ACTIVE]), self._books(tx, tx.now), 0
                if tx.count(active, MAX_SERIES + 1) > MAX_SERIES:
                    raise InvalidInput(
                        "store",
                        f"it has over {MAX_SERIES:,} active series, which is the most that can be simulated. "
                        "Simulate a store with a sample of them.",
                    )
                while rows := tx.find(active, after, _PAGE):
                    after = rows[-1][0]
                    for row in rows:
                        books.adopt(row)
                for row in (row for node in tx.leases() for row in tx.leased(node, MAX_SERIES)):
                    books.adopt(row)
                scopes = {ledger.STORE}
                for record in self.records.values():
                    scopes.update(record.scopes() or (), [f"series:{record.id}"] * (record.book is None))
                return list(tx.notes([ACCOUNT + scope for scope in scopes]))

    def _check_size(self) -> None:
        def occurrences(days: float) -> float:
            return sum(
                count * min(rate * min(days, lasts) + 1, left) for (rate, lasts, left), count in kinds.items()
            )

        kinds: Counter[tuple[float, float, float]] = Counter()
        for record in self.records.values():
            until, left = record.rules.until, _left(record)
            lasts = math.inf if until is None else max(until - self.start, 0) / DAY
            kinds[daily_runs(record.rules)[0], lasts, math.inf if left is None else left] += 1
        if (total := occurrences(self.days)) > MAX_OCCURRENCES:
            fits = 0.99 * self.days * MAX_OCCURRENCES / total
            while occurrences(fits) > MAX_OCCURRENCES:
                fits *= 0.8
            unit = 10 ** min(math.floor(math.log10(fits)), 0)
            raise InvalidInput(
                "days",
                f"{self.days:g} days hold about {total:,.0f} occurrences, and the limit is {MAX_OCCURRENCES:,}. "
                f"Simulate fewer days: {fits // unit * unit:g} would fit.",
            )

    def _set_up(self, tx: Transaction, notes: list[Row]) -> None:
        tx.apply(Changes(notes=notes))
        books, caps = self._books(tx, self.start), {}
        for record in list(self.records.values()):
            shared = books.accounts(record, record.scopes())
            for account in shared[1:]:
                if (account.scope, account.ceilings) not in caps:
                    caps[account.scope, account.ceilings] = caps_of(account)
            bounds = {a.scope: caps.get((a.scope, a.ceilings)) or caps_of(a) for a in shared if a.ceilings}
            cost, known = self._cost(record)
            first = record.wake_at()
            self.tallies[record.n] = Tally(record, cost, known, _left(record), first, bounds, Peak())
        for record in list(self.records.values()):
            if record.lease is not None and record.running():  # it ends now, and frees what it has reserved
                settling.close(
                    books, record, record.lease, Ending(Outcome.OK, called=record.rules.calls_agent)
                )
            history.release(record)
            record.estimate = self.tallies[record.n].cost
            books.save_definition(record)
        books.flush()

    def _cost(self, record: Record) -> tuple[list[int | None] | None, bool]:
        usd, tokens, steps = record.estimate or (None, None, 1)
        usd = self.assumed if usd is None else usd
        if usd is not None or not record.rules.calls_agent:
            return [usd, tokens, steps], True
        unmetered = LETTERS[Outcome.OK] in record.recent  # it has run, and its agent named no price
        return None if unmetered else [0, tokens, steps], False

    def _play(self, tx: Transaction, progress: Callable[[int], object]) -> None:
        now: int | None = self.start
        books, day, done = None, None, 0
        while now is not None and now <= self.end:
            anyio.from_thread.check_cancelled()
            if books is None or now // DAY != day or books.crowded():  # loading turns an account's page
                books, day = self._books(tx, now), now // DAY
                books.on_end = self._count
                if done < (done := (now - self.start) // DAY):
                    progress(done)
            books.now = now
            round_ = claim(books, _NODE, MAX_BATCH, tx.due(now, MAX_BATCH))
            for claimed, _ in round_.claims:
                self._perform(books, claimed)
            books.flush()
            if round_.again != now and not (round_.claims and tx.gates()):
                now = None if (wake_at := tx.next_wake()) is None else max(wake_at, now)
        progress(math.ceil(self.days))

    def _perform(self, books: Books, claimed: Claim) -> None:
        tally = self.tallies[claimed.n]
        record, cost = tally.record, tally.cost
        if cost is not None and record.rules.calls_agent:
            assert record.lease is not None and record.lease.reserved is not None
            # A run is stopped at a ceiling, so it uses no more than it could reserve.
            usd, tokens, steps = (
                min(want or 0, held) for want, held in zip(cost, record.lease.reserved, strict=False)
            )
            settling.spend(books, claimed, (usd, tokens))
            if steps > 1:
                ledger.charge(books.accounts(record, claimed.scopes), 0, 0, steps - 1)
            tally.spent += usd
        settling.settle(books, claimed, Ending(Outcome.OK, called=record.rules.calls_agent))
        record.estimate = cost

    def _count(self, record: Record, run: Occurrence, now: int) -> None:
        tally = self.tallies[record.n]
        tally.days |= 1 << (now // DAY - self.start // DAY)
        if run.outcome is Outcome.SKIPPED:
            tally.skips += 1
            tally.skip_reason = tally.skip_reason or run.reason
        else:
            tally.runs += 1
            tally.peak.count(now)
            self.peak.count(now)

    def _result(self) -> Simulation:
        tallies = [tally for tally in self.tallies.values() if tally.first is not None]
        for tally in tallies:
            bound(tally, self.start, self.end)
        series = tuple(map(_shown, tallies))
        unknown = sum(each.expected_usd is None for each in series)
        known = sum(tally.spent for tally in tallies) / NANOS
        return Simulation(
            self.days,
            to_datetime(self.start),
            to_datetime(self.end),
            sum(each.runs for each in series),
            sum(each.skips for each in series),
            maybe_datetime(self.peak.minute),
            self.peak.runs,
            None if unknown else known,
            known,
            unknown,
            _dollars(
                min(together(tallies, kind) for kind in (ledger.STORE, "owner:", "mission:", "series:"))
            ),
            series,
        )


def _left(record: Record) -> int | None:
    most = 1 if record.rules.once else record.rules.max_iterations
    return None if most is None else max(most - record.iterations, 0)


def _dollars(amount: float) -> float | None:
    return None if amount == math.inf else amount / NANOS


def _shown(tally: Tally) -> SeriesSimulation:
    record = tally.record
    return SeriesSimulation(
        record.id,
        record.name or None,
        describe(schedule_of(record.definition())),
        tally.runs,
        tally.skips,
        tally.skip_reason,
        tally.peak.runs,
        tally.spent / NANOS if tally.known or not tally.runs else None,
        _dollars(tally.worst),
    )
