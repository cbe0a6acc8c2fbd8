"""Copies a store into memory, and takes it from one due time to the next."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import cast

import anyio.from_thread
from attrs import evolve

from ...actors.transactions import settle, signals, steps
from ...actors.transactions.claim import MAX_BATCH
from ...actors.transactions.messages import Claim
from ...actors.transactions.signal_log import Signals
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
from ...kernel.state import lease, notes
from ...kernel.state.accounts import MISSION, OWNER, SERIES, STORE
from ...kernel.state.runs import HEARD, LETTERS, OK, SKIPPED, RunState
from ...kernel.state.series import ACTIVE, COMPLETED, Cost, SeriesState
from ...kernel.state.spec import schedule_of
from ...kernel.time.units import DAY, HOUR, SECOND, maybe_datetime, to_datetime
from ..display.views import describe
from .memory import Memory
from .short_cuts import count_clear_runs, count_skips
from .size import MAX_SERIES, check_size
from .tally import Peak, Tally, bound, caps_of, spends, step_of, together
from .values import SeriesSimulation, Simulation
from .wakes import Arrivals, Chains, copy_signals, extra_runs, runs_left, signal_names

_PAGE = 2000
_BACKFILLS_WITHIN = 2 * HOUR  # one that has been put off looks again each hour
_NODE = "simulation"


class _Counting(UnitOfWork):
    """Counts what would go to history, and keeps none of it. Inbox entries are as if taken at once."""

    on_record: Callable[[SeriesState, RunState, int], None] | None = None
    stopped: list[int]  # the series that a limit has just skipped

    def save(self, series: SeriesState, settlement: Settlement | None = None) -> None:
        """A run ends before the next tick, so its start is written only if others wait for its session."""
        if series.turn or not series.node or (settlement and settlement.ended):
            super().save(series, settlement)
        if settlement and settlement.used_up and settlement.ended and settlement.ended[-1].outcome == SKIPPED:
            self.stopped.append(series.n)

    def record(self, series: SeriesState, run: RunState) -> None:
        if self.on_record is not None:
            self.on_record(series, run, self.now)

    def post(self, *_: object, **__: object) -> None:
        pass


class Play:
    """One simulation. It stands in for the timer and the series actors, and calls the real transactions."""

    def __init__(
        self,
        start: int,
        days: float,
        settings: Settings,
        assumed: int | None,
        signals_per_day: Mapping[str, float],
    ) -> None:
        self.start, self.days, self.end = start, days, start + round(days * DAY)
        self.settings = settings
        self.assumed = assumed
        self.signals_per_day = signals_per_day
        self.series: dict[int, SeriesState] = {}
        self.tallies: dict[int, Tally] = {}
        self.peak = Peak()
        self.occurrences = 0

    def run(self, source: Store | None, progress: Callable[[int], object]) -> Simulation:
        copied = Changes() if source is None else self._read(source)
        heard = {name for series in self.series.values() for name in signal_names(series)}
        rates = {name: count for name, count in self.signals_per_day.items() if name in heard}
        chains = Chains(self.series.values(), rates)
        check_size(self.series.values(), chains, self.start, self.days)
        memory = cast(Transaction, Memory(self.start, self.settings.lanes))
        self._set_up(memory, copied)
        self._play(memory, Arrivals(rates, self.start), progress)
        return self._result(chains)

    def _work(self, tx: Transaction) -> _Counting:
        work = _Counting(tx, self.settings)
        work.series, work.stopped = self.series, []
        return work

    def _read(self, source: Store) -> Changes:
        """Takes the series that are active, running or being backfilled. Returns the other rows that they need."""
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
                for queue in tx.outlook().wakes:  # one that has completed may have a backfill
                    soon = tx.count_due(queue, 0, self.start + _BACKFILLS_WITHIN, MAX_SERIES)
                    for row in tx.upcoming(queue, soon):
                        if row.status == COMPLETED:
                            work.checked(row)
                queues = {series.spec.lane for series in self.series.values()}
                lanes = {queue: LaneTerms(free=work.lanes.get(queue).terms.free) for queue in queues}
                self.settings, scopes = evolve(self.settings, lanes=lanes), {STORE, OWNER}
                for series in self.series.values():
                    scopes.update(series.scopes() or (), [SERIES + series.id] * (series.ledger is None))
                    if series.lease is not None:
                        scopes.update(series.lease.scopes or ())
                copied = Changes(accounts=list(map(work.lag.account_row, tx.accounts(list(scopes)))))
                copy_signals(tx, self.series.values(), copied)
                return copied

    def _set_up(self, tx: Transaction, copied: Changes) -> None:
        tx.apply(copied)
        work, caps = self._work(tx), {}
        for series in self.series.values():
            drawn_on = work.accounts.drawn_on(series, series.scopes())
            for account in drawn_on[1:]:
                if (account.scope, account.ceilings) not in caps:
                    caps[account.scope, account.ceilings] = caps_of(account)
            bounds = {a.scope: caps.get((a.scope, a.ceilings)) or caps_of(a) for a in drawn_on if a.ceilings}
            cost, known = self._cost(series)
            self.tallies[series.n] = Tally(
                series,
                cost,
                known,
                runs_left(series),
                series.wake_at(),
                bounds,
                Peak(),
                extra_runs(series),
                self.start // DAY,
            )
        for series in list(self.series.values()):
            if series.running():  # it ends now, and frees what it has reserved
                settle.close(work, series, Ending(OK, called=series.spec.calls_agent))
            elif series.lease is not None:
                series.move_lease(lease.FREE)
            if series.n not in work.dropped:
                waiting.leave(series)  # queues are not copied, and it joins one again if it has to
                series.last_cost, series.stored, series.listed = self.tallies[series.n].cost, None, ()
                work.save(series)
        work.flush()

    def _cost(self, series: SeriesState) -> tuple[Cost | None, bool]:
        """What each run is taken to report, and whether that is known."""
        if not series.spec.calls_agent or spending.is_free(series, self.settings):
            return series.last_cost, True
        usd, tokens, count = series.last_cost or Cost(None, None, 1)
        usd = self.assumed if usd is None else usd
        if usd is not None:
            return Cost(usd, tokens, count), True
        unmetered = LETTERS[OK] in series.recent  # it has run, and its agent named no price
        return None if unmetered else Cost(0, tokens, count), False

    def _play(self, tx: Transaction, arrivals: Arrivals, progress: Callable[[int], object]) -> None:
        now, work, done, carried = self.start, None, 0, Carried(first=False)
        counted: int | None = None
        listening = spreading = any(series.feeds or series.followed for series in self.series.values())
        while now <= self.end:
            anyio.from_thread.check_cancelled()
            tx.now = now
            if work is None or now // DAY != work.now // DAY:  # accounts start a new day when they are loaded
                work = self._work(tx)
                work.on_record = self._count
                work.accounts.get(STORE).ledger.past = None  # or every flush would encode it
                counted = self._take_short_cut(work, counted)
                if done < (done := (now - self.start) // DAY):
                    progress(done)
            work.now, work.wrote = now, False
            if listening:
                work.signals = Signals(work.notes, now)
                for name in arrivals.take(now):
                    signals.send(work, name)
            ticked = tick(work, Ticker(_NODE, MAX_BATCH, now - self.start, carried, spreading), ())
            for claim, _ in ticked.claims:
                self._perform(work, claim)
            while work.stopped:
                self.occurrences += count_skips(work, self.tallies[work.stopped.pop()], self._day_ends(now))
            work.flush()
            outlook, carried = work.outlook(), ticked.carried
            if spreading := listening and bool(tx.notes_under(notes.SPREADING.prefix, limit=1)):
                continue
            times = *outlook.wakes.values(), outlook.expires_at, outlook.look_at, arrivals.next_at()
            if (soonest := min((at for at in times if at is not None), default=self.end + 1)) > now:
                now = soonest
            elif not ticked.moved:  # something is due and does not move, which must not stop time
                now += SECOND
        progress(math.ceil(self.days))

    def _take_short_cut(self, work: UnitOfWork, before: int | None) -> int:
        """It looks at every series, so it is tried only while days have as many occurrences. Returns those so far."""
        counted = self.occurrences
        if before is None or counted - before >= len(self.tallies):
            self.occurrences += count_clear_runs(
                work, self.tallies.values(), self._day_ends(work.now), self.peak
            )
        return counted

    def _day_ends(self, now: int) -> int:
        return min((now // DAY + 1) * DAY - 1, self.end)

    def _perform(self, work: UnitOfWork, claim: Claim) -> None:
        tally = self.tallies[claim.n]
        series, cost = tally.series, tally.cost
        if cost is not None:
            assert series.lease is not None and series.lease.reserved is not None
            used = step_of(cost, series.lease.reserved)
            steps.spend(work, claim, Step(used.usd, used.tokens))
            if used.steps > 1:
                ledger.charge(work.accounts.drawn_on(series, claim.scopes), Usage(steps=used.steps - 1))
            tally.spent += used.usd
        settle.settle(work, claim, Ending(OK, called=series.spec.calls_agent))
        series.last_cost = cost

    def _count(self, series: SeriesState, run: RunState, now: int) -> None:
        tally = self.tallies[series.n]
        self.occurrences += 1
        tally.heard += run.source in HEARD
        if run.outcome == SKIPPED:
            tally.count_skip(now, run.reason)
        else:
            tally.count_runs([now], self.peak)

    def _result(self, chains: Chains) -> Simulation:
        def unprompted(series: SeriesState) -> int:
            tally = self.tallies[series.n]
            return tally.runs + tally.skips - tally.heard + tally.extra

        woken, left_out = chains.most_runs(self.days, unprompted, unknown=math.inf), chains.left_out()
        tallies = [
            tally
            for tally in self.tallies.values()
            if tally.first is not None or tally.series.id in chains.listening
        ]
        series = []
        for tally in tallies:
            free, series_id = spending.is_free(tally.series, self.settings), tally.series.id
            most = woken[series_id] if series_id in chains.listening else None
            bound(tally, self.start, self.end, free=free, woken=most)
            series.append(_shown(tally, left_out.get(series_id, ()), free=free))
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
            tuple(series),
            tuple(sorted({name for each in series for name in each.signals_left_out})),
        )


def _dollars(amount: float) -> float | None:
    return None if amount == math.inf else amount / NANOS


def _shown(tally: Tally, left_out: tuple[str, ...], *, free: bool) -> SeriesSimulation:
    series = tally.series
    known = (tally.known or not tally.runs) and not (left_out and spends(tally, free=free))
    return SeriesSimulation(
        series.id,
        series.name or None,
        describe(schedule_of(series.definition())),
        tally.runs,
        tally.skips,
        tally.skip_reason,
        tally.peak.runs,
        tally.spent / NANOS if known else None,
        _dollars(tally.worst),
        left_out,
    )
