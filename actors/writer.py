"""The only writer. Work goes into transactions off the event loop, the scheduler's own before the host's."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import anyio

from ..kernel.errors import CommitUnknown, StoreError, StoreUnavailable, TryAgain, WakefulError
from ..kernel.model.snapshots import Event
from ..kernel.ports import Reads
from ..kernel.state import notes
from ..kernel.time.units import MINUTE, SECOND
from .clock import Bell
from .host import Host, log, log_alerts
from .jobs import Batch, Job, carry_out
from .transactions import clock_jumps, keyed, queries, signals
from .transactions.lag import expect_lag
from .transactions.work import SeriesFault, UnitOfWork

T = TypeVar("T")

_MOST_JOBS = 500  # in one transaction
_CALM_AFTER = 3  # undisturbed transactions in a row, after which the next is likely to be so too

# Set while the calling code carries out a request that has an idempotency key.
keyed_attempt: ContextVar[keyed.Attempt | None] = ContextVar("wakeful_keyed_attempt", default=None)


class Writer:
    """Runs one write transaction at a time, and reads beside it.

    A tick or a lease renewal has a transaction to itself, and goes next. The host's calls share one, which is bounded
    in time, so that however many of them wait, firing goes on.
    """

    def __init__(self, host: Host) -> None:
        self.host = host
        self.id = os.urandom(6).hex()
        self.problem: str | None = None  # while the store is failing
        self.account_problem: str | None = None  # while the store's own account cannot be read
        self.on_commit: Callable[[UnitOfWork], None] = lambda work: None
        self.on_health: Callable[[Event], None] = lambda event: None
        self.observed: Callable[[], bool] = lambda: False
        self._urgent: deque[Job] = deque()
        self._ordinary: deque[Job] = deque()
        self._taken: list[Job] = []
        self._bell = Bell()
        self._closed = False
        self._writing, self._reading = anyio.CapacityLimiter(1), anyio.CapacityLimiter(4)
        self._serial = itertools.count()
        self._last: UnitOfWork | None = None
        self._commits = 0
        self._undisturbed = 0  # transactions in a row
        self._clock_seen = 0

    async def write(
        self,
        do: Callable[[UnitOfWork], T],
        *,
        urgent: bool = False,
        reads: Callable[[UnitOfWork | None], Reads] | None = None,
    ) -> T:
        """Returns once what `do` did is durable. If it raises, none of it was."""
        if (attempt := keyed_attempt.get()) is not None:
            do = partial(keyed.once, attempt=attempt, do=do)
        job = self.submit(do, urgent=urgent)
        job.reads = reads
        await job.done.wait()
        if job.error is not None:
            raise job.error
        result: T = job.result
        return result

    def submit(self, do: Callable[[UnitOfWork], Any], *, urgent: bool = False) -> Job:
        """`write`, for a caller that cannot wait."""
        self._check_open()
        (self._urgent if urgent else self._ordinary).append(job := Job(do))
        self._bell.ring()
        return job

    async def read(self, do: Callable[[UnitOfWork], T]) -> T:
        """Runs beside the writer, on a snapshot. Changes to its unit of work are thrown away."""
        self._check_open()
        return await self.host.clock.offload(partial(self._read, do), self._reading)

    async def ask(self, question: Callable[[], T]) -> T:
        """A call to the store outside a transaction."""
        self._check_open()
        try:
            return await self.host.clock.offload(question, self._writing)
        except StoreError as error:
            self._note_health(error)
            raise

    async def run(self) -> None:
        while True:
            while not self._urgent and not self._ordinary:
                await self.host.clock.wait(self._bell, None)
            queue, most = (self._urgent, 1) if self._urgent else (self._ordinary, _MOST_JOBS)
            self._taken = [queue.popleft() for _ in range(min(most, len(queue)))]
            await self._finish(Batch(self._taken))
            queue.extendleft(job for job in reversed(self._taken) if not job.done.is_set())
            self._taken = []

    def close(self) -> None:
        self._closed = True
        _fail(self._taken, CommitUnknown("The scheduler closed before the store confirmed this change."))
        self._fail_waiting(WakefulError("The scheduler closed before this change was made."))

    def _check_open(self) -> None:
        if self._closed:
            raise WakefulError("The scheduler is closed. Use it inside its `async with` block.")

    async def _finish(self, batch: Batch) -> None:
        """Commits the first of a batch's jobs, or fails at least one."""
        while True:
            try:
                return self._announce(batch, await self._commit(batch))
            except StoreError as error:
                self._note_health(error)
                return _fail(batch.jobs, error)
            except Exception as error:
                if isinstance(error, SeriesFault) and (error.n, error.step) not in batch.faults:
                    log.error("A rule failed on one series, which is left out", exc_info=error.__cause__)
                    batch.faults[error.n, error.step] = type(error.__cause__).__name__
                elif not batch.narrow():
                    return _fail(batch.jobs[:1], error)

    def _announce(self, batch: Batch, work: UnitOfWork) -> None:
        if self.problem and (work.wrote or self.host.agents):
            self._note_health(None)
        if (damage := work.accounts.store_damage()) is not None:
            self.account_problem = queries.store_damage(damage) if damage else None
        for job in batch.jobs[: batch.finished]:
            job.done.set()
        log_alerts(work.alerts.texts)
        self.on_commit(work)

    async def _commit(self, batch: Batch) -> UnitOfWork:
        attempt = 0
        while True:
            try:
                return await self.host.clock.offload(
                    partial(self._transact, batch, self.observed()), self._writing
                )
            except TryAgain:
                if (attempt := attempt + 1) == 3:
                    raise
            except CommitUnknown as error:
                if batch.work is not None and (not batch.work.wrote or await self._was_applied(error)):
                    return batch.work
                if (attempt := attempt + 1) == 3:
                    raise StoreUnavailable(str(error)) from error

    async def _was_applied(self, error: StoreError) -> bool:
        """Looks up the commit that went unanswered. Nothing else is written until that is known."""
        for attempt in itertools.count():
            try:
                return await self.ask(self._last_commit) == self._commits
            except StoreError as failure:
                self._fail_waiting(StoreUnavailable(str(failure)))
                await self.host.clock.wait(Bell(), min(SECOND, SECOND // 20 << min(attempt, 5)))
        raise error

    def _last_commit(self) -> int | None:
        """In a write transaction, which cannot overtake a commit that is still on its way."""
        with self.host.store.transaction(self.host.clock.micros(), write=True) as tx:
            note = UnitOfWork(tx, self.host.settings).notes.get(notes.BATCH, self.id)
            return note.value if note else None

    def _transact(self, batch: Batch, observed: bool) -> UnitOfWork:
        clock = self.host.clock
        last, self._last = self._last, None  # kept only if this commits
        batch.work, batch.finished = None, 0
        first = batch.jobs[0].reads
        calm = last is not None and self._undisturbed >= _CALM_AFTER
        reads = first(last if calm else None) if first else expect_lag
        with self.host.store.transaction(clock.micros(), write=True, reads=reads) as tx:
            work = UnitOfWork(
                tx,
                self.host.settings,
                earlier=last if tx.undisturbed else None,
                serial=self._serial,
                monotonic=clock.monotonic,
                observed=observed,
                is_alive=self.host.store.is_alive,
            )
            work.faults, work.calm = batch.faults, calm and tx.undisturbed
            self._undisturbed = self._undisturbed + 1 if tx.undisturbed else 0
            if not (first and last and tx.undisturbed):
                work.lag.catch_up()
            for jobs in batch.steps():
                carry_out(jobs, work)
                work.flush()
                if work.signals.unspread:
                    signals.spread(work)
                work.needs_tick |= work.signals.unfinished
                batch.finished += len(jobs)
                if work.out_of_time():
                    break
            if looked := abs(work.now - self._clock_seen) > MINUTE:
                clock_jumps.watch(work)
                work.flush()
            if work.wrote:
                self._commits += 1
                work.changes.notes.append(notes.BATCH.row(self.id, work.now, self._commits))
                tx.apply(work.changes)
            committed = work.prepare_commit()
            batch.work = work
        committed()
        if looked and work.wrote:
            self._clock_seen = work.now
        self._last = work
        return work

    def _read(self, do: Callable[[UnitOfWork], T]) -> T:
        with self.host.store.transaction(self.host.clock.micros(), write=False, reads=expect_lag) as tx:
            return do(UnitOfWork(tx, self.host.settings, is_alive=self.host.store.is_alive))

    def _fail_waiting(self, error: Exception) -> None:
        for queue in (self._urgent, self._ordinary):
            _fail(queue, error)
            queue.clear()

    def _note_health(self, error: StoreError | None) -> None:
        was, self.problem = self.problem, None if error is None else str(error)
        if error is None:
            log.warning("The store %s works again.", self.host.store.name)
            self.on_health(Event("store_recovered", self.host.clock.now()))
        elif was is None:
            log.error("%s Nothing fires until the store is back.", error)
            self.on_health(Event("store_failed", self.host.clock.now(), detail=self.problem))


def _fail(jobs: Sequence[Job], error: Exception) -> None:
    for job in jobs:
        if not job.done.is_set():
            job.error = error
            job.done.set()
