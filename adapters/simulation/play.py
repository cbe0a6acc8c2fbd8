"""Copies a store into memory, and takes it from one due time to the next."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import cast

import anyio.from_thread
from attrs import evolve

from ...actors.transactions import settle
from ...actors.transactions.claim import MAX_BATCH
from ...actors.transactions.messages import Claim
from ...actors.transactions.tick import Carried, Ticker, tick
from ...actors.transactions.work import UnitOfWork
from ...kernel.errors import InvalidInput
from ...kernel.model.budget import NANOS, Usage
from ...kernel.model.lane import LaneTerms
from ...kernel.model.wake import Step
from ...kernel.ports import Changes, Filter, Store, Transaction
from ...kernel.rules import ledger, spending, waiting
from ...kernel.rules.results import Ending, Settlement
from ...kernel.settings import Settings
from ...kernel.state import lease
from ...kernel.state.accounts import MISSION, OWNER, SERIES, STORE
from ...kernel.state.rows import AccountRow
from ...kernel.state.runs import LETTERS, OK, SKIPPED, RunState
from ...kernel.state.series import ACTIVE, Cost, SeriesState
from ...kernel.state.spec import schedule_of
from ...kernel.time.units import DAY, SECOND, maybe_datetime, to_datetime
from ..display.views import describe
from .memory import Memory
from .tally import Peak, Tally, bound, caps_of, together
from .values import SeriesSimulation, Simulation

MAX_SERIES = 250_000
MAX_OCCURRENCES = 5_000_000

_PAGE = 2000
_NODE = "simulation"


class _Counting(UnitOfWork):
    """Counts what would go to history, and keeps none of it. Inbox entries are as if taken at once."""

    on_record: Callable[[SeriesState, RunState, int], None] | None = None

    def save(self, series: SeriesState, settlement: Settlement | None = None) -> None:
        """A run ends before the next tick, so its start is written only if others wait for its session."""
        if series.turn or not series.node or (settlement and settlement.ended):
            super().save(series, settlement)

    def record(self, series: SeriesState, run: RunState) -> None:
        if self.on_record is not None:
            self.on_record(series, run, self.now)

    def post(self, *_: object, **__: object) -> None:
        pass


class Play:
    """One simulation. It stands in for the timer and the series actors, and calls the real transactions."""

    def __init__(self, start: int, days: float, settings: Settings, assumed: int | None) -> None:
        self.start, self.days, self.end = start, days, start + round(days * DAY)
        self.settings = settings
        self.assumed = assumed
        self.series: dict[int, SeriesState] = {}
        self.tallies: dict[int, Tally] = {}
        self.peak = Peak()

    def run(self, source: Store | None, progress: Callable[[int], object]) -> Simulation:
        accounts = [] if source is None else self._read(source)
        self._check_size()
        memory = cast(Transaction, Memory(self.start, self.settings.lanes))
        self._set_up(memory, accounts)
        self._play(memory, progress)
        return self._result()

    def _work(self, tx: Transaction) -> _Counting:
        work = _Counting(tx, self.settings)
        work.series = self.series
        return work

    def _read(self, source: Store) -> list[AccountRow]:
        """Takes the active and the running series, and returns the accounts that they draw on."""
        with closing(source):
            source.open()
            with source.transaction(self.start, write=False) as tx:
                active, work, after = Filter(statuses=[ACTIVE]), self._work(tx), 0
                if tx.count(active, MAX_SERIES + 1) > MAX_SERIES:
                    raise InvalidInput(
                        "store",
                        f"it has over {MAX_SERIES:,} active series, which is the most that can be simulated. "
                        "Simulate a store with a sample of them.",
                    )
                while rows := tx.find(active, after, _PAGE):
                    after = rows[-1].n
                    for row in rows:
                        work.checked(row)
                for row in (row for node in tx.leases() for row in tx.leased(node, MAX_SERIES)):
                    work.checked(row)
                queues = {series.spec.lane for series in self.series.values()}
                lanes = {queue: LaneTerms(free=work.lanes.get(queue).terms.free) for queue in queues}
                self.settings, scopes = evolve(self.settings, lanes=lanes), {STORE, OWNER}
                for series in self.series.values():
                    scopes.update(series.scopes() or (), [SERIES + series.id] * (series.ledger is None))
                    if series.lease is not None:
                        scopes.update(series.lease.scopes or ())
                return list(tx.accounts(list(scopes)))

    def _check_size(self) -> None:
        def occurrences(days: float) -> float:
            return sum(
                count * min(rate * min(days, lasts) + 1, left) for (rate, lasts, left), count in kinds.items()
            )

        kinds: Counter[tuple[float, float, float]] = Counter()
        for series in self.series.values():
            spec, left = series.spec, _left(series)
            lasts = math.inf if spec.until is None else max(spec.until - self.start, 0) / DAY
            kinds[spec.trigger.rate(spec.hours).average, lasts, math.inf if left is None else left] += 1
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

    def _set_up(self, tx: Transaction, accounts: list[AccountRow]) -> None:
        tx.apply(Changes(accounts=list(accounts)))
        work, caps = self._work(tx), {}
        for series in self.series.values():
            drawn_on = work.accounts.drawn_on(series, series.scopes())
            for account in drawn_on[1:]:
                if (account.scope, account.ceilings) not in caps:
                    caps[account.scope, account.ceilings] = caps_of(account)
            bounds = {a.scope: caps.get((a.scope, a.ceilings)) or caps_of(a) for a in drawn_on if a.ceilings}
            cost, known = self._cost(series)
            self.tallies[series.n] = Tally(
                series, cost, known, _left(series), series.wake_at(), bounds, Peak()
            )
        for series in list(self.series.values()):
            if series.running():  # it ends now, and frees what it has reserved
                settle.close(work, series, Ending(OK, called=series.spec.calls_agent))
            elif series.lease is not None:
                series.move_lease(lease.FREE)
            if series.n not in work.dropped:
                waiting.leave(series)  # queues are not copied, and it joins one again if it has to
                series.last_cost, series.stored = self.tallies[series.n].cost, None
                work.save(series)
        work.flush()

    def _cost(self, series: SeriesState) -> tuple[Cost | None, bool]:
        """What each run is taken to report, and whether that is known."""
        if not series.spec.calls_agent or spending.is_free(series, self.settings):
            return series.last_cost, True
        usd, tokens, steps = series.last_cost or Cost(None, None, 1)
        usd = self.assumed if usd is None else usd
        if usd is not None:
            return Cost(usd, tokens, steps), True
        unmetered = LETTERS[OK] in series.recent  # it has run, and its agent named no price
        return None if unmetered else Cost(0, tokens, steps), False

    def _play(self, tx: Transaction, progress: Callable[[int], object]) -> None:
        now, work, done, carried = self.start, None, 0, Carried(first=False)
        while now <= self.end:
            anyio.from_thread.check_cancelled()
            tx.now = now
            if work is None or now // DAY != work.now // DAY:  # accounts start a new day when they are loaded
                work = self._work(tx)
                work.on_record = self._count
                work.accounts.get(STORE).ledger.past = None  # or every flush would encode it
                if done < (done := (now - self.start) // DAY):
                    progress(done)
            work.now, work.wrote = now, False
            ticked = tick(work, Ticker(_NODE, MAX_BATCH, now - self.start, carried), ())
            for claim, _ in ticked.claims:
                self._perform(work, claim)
            work.flush()
            outlook, carried = work.outlook(), ticked.carried
            times = [
                at for at in (*outlook.wakes.values(), outlook.expires_at, outlook.look_at) if at is not None
            ]
            if (soonest := min(times, default=self.end + 1)) > now:
                now = soonest
            elif not ticked.moved:  # something is due and does not move, which must not stop time
                now += SECOND
        progress(math.ceil(self.days))

    def _perform(self, work: UnitOfWork, claim: Claim) -> None:
        tally = self.tallies[claim.n]
        series, cost = tally.series, tally.cost
        if cost is not None:
            assert series.lease is not None and series.lease.reserved is not None
            held = series.lease.reserved
            # A run is stopped at a ceiling, so it uses no more than it could reserve.
            usd, steps = min(cost.usd or 0, held.usd), min(cost.steps, held.steps)
            settle.spend(work, claim, Step(usd, min(cost.tokens or 0, held.tokens)))
            if steps > 1:
                ledger.charge(work.accounts.drawn_on(series, claim.scopes), Usage(steps=steps - 1))
            tally.spent += usd
        settle.settle(work, claim, Ending(OK, called=series.spec.calls_agent))
        series.last_cost = cost

    def _count(self, series: SeriesState, run: RunState, now: int) -> None:
        tally = self.tallies[series.n]
        tally.days |= 1 << (now // DAY - self.start // DAY)
        if run.outcome == SKIPPED:
            tally.skips += 1
            tally.skip_reason = tally.skip_reason or run.reason
        else:
            tally.runs += 1
            tally.peak.count(now)
            self.peak.count(now)

    def _result(self) -> Simulation:
        tallies = [tally for tally in self.tallies.values() if tally.first is not None]
        for tally in tallies:
            bound(tally, self.start, self.end, free=spending.is_free(tally.series, self.settings))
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
            _dollars(min(together(tallies, kind) for kind in (STORE, OWNER, MISSION, SERIES))),
            series,
        )


def _left(series: SeriesState) -> int | None:
    most = 1 if series.spec.once else series.spec.max_iterations
    return None if most is None else max(most - series.iterations, 0)


def _dollars(amount: float) -> float | None:
    return None if amount == math.inf else amount / NANOS


def _shown(tally: Tally) -> SeriesSimulation:
    series = tally.series
    return SeriesSimulation(
        series.id,
        series.name or None,
        describe(schedule_of(series.definition())),
        tally.runs,
        tally.skips,
        tally.skip_reason,
        tally.peak.runs,
        tally.spent / NANOS if tally.known or not tally.runs else None,
        _dollars(tally.worst),
    )
