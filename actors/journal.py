"""The only writer. Whatever is waiting goes into one transaction, off the event loop."""

import itertools
import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import anyio
from attrs import Factory, define

from ..kernel.errors import CommitUnknown, StoreError, StoreUnavailable, TryAgain, WakefulError
from ..kernel.ports import Changes
from ..kernel.record import Record
from ..kernel.times import MINUTE, SECOND
from ..kernel.values import Event
from .books import chores
from .books.books import Books
from .clock import Bell
from .events import Hub
from .host import Host, log, log_alerts

T = TypeVar("T")

_MOST_JOBS = 500


@define(eq=False)
class _Job:
    work: Callable[[Books], Any]
    done: anyio.Event = Factory(anyio.Event)
    result: Any = None
    error: Exception | None = None


class Journal:
    def __init__(self, host: Host, hub: Hub) -> None:
        self.host = host
        self.id = os.urandom(6).hex()
        self.problem: str | None = None  # while the store is failing
        self.on_commit: Callable[[Books], None] = lambda books: None
        self._hub = hub
        self._jobs: list[_Job] = []
        self._taken: list[_Job] = []
        self._bell = Bell()
        self._closed = False
        self._writer, self._readers = anyio.CapacityLimiter(1), anyio.CapacityLimiter(4)
        self._serial = itertools.count()
        self._leased: dict[int, Record] = {}
        self._books: Books | None = None
        self._batch = 0
        self._clock_seen = 0

    async def write(self, work: Callable[[Books], T]) -> T:
        """Returns once `work` is durable. If it raises, none of it was."""
        self._check_open()
        self._jobs.append(job := _Job(work))
        self._bell.ring()
        await job.done.wait()
        if job.error is not None:
            raise job.error
        result: T = job.result
        return result

    async def read(self, work: Callable[[Books], T]) -> T:
        """Runs beside the writer, on a snapshot. Changes to its books are thrown away."""
        self._check_open()
        return await self.host.clock.offload(partial(self._read, work), self._readers)

    async def ask(self, question: Callable[[], T]) -> T:
        """A call to the store outside a transaction."""
        self._check_open()
        try:
            return await self.host.clock.offload(question, self._writer)
        except StoreError as error:
            self._note_health(error)
            raise

    async def run(self) -> None:
        while True:
            while not self._jobs:
                await self.host.clock.wait(self._bell, None)
            # On a shared store each job has its own transaction, which keeps the order of locks.
            size = 1 if self.host.store.shared else _MOST_JOBS
            self._taken, self._jobs = self._jobs[:size], self._jobs[size:]
            await self._finish(self._taken)

    def close(self) -> None:
        self._closed = True
        self._fail(self._taken, CommitUnknown("The scheduler closed before the store confirmed this change."))
        self._fail(self._jobs, WakefulError("The scheduler closed before this change was made."))

    def _check_open(self) -> None:
        if self._closed:
            raise WakefulError("The scheduler is closed. Use it inside its `async with` block.")

    async def _finish(self, jobs: list[_Job]) -> None:
        try:
            books = await self._commit(jobs)
        except StoreError as error:
            self._note_health(error)
            self._fail(jobs, error)
        except Exception as error:
            if len(jobs) == 1:
                self._fail(jobs, error)
            else:  # one job's bad input must not undo the others
                for job in jobs:
                    await self._finish([job])
        else:
            if self.problem and (books.wrote or self.host.agent is not None):
                self._note_health(None)
            for job in jobs:
                job.done.set()
            log_alerts(books.alerts)
            if books.events:
                self._hub.publish(books.events)
            self.on_commit(books)

    async def _commit(self, jobs: list[_Job]) -> Books:
        attempt = 0
        while True:
            try:
                return await self.host.clock.offload(
                    partial(self._transact, jobs, self._hub.watched()), self._writer
                )
            except TryAgain:
                if (attempt := attempt + 1) == 3:
                    raise
            except CommitUnknown as error:
                if self._books is not None and (not self._books.wrote or await self._was_applied(error)):
                    return self._books
                if (attempt := attempt + 1) == 3:
                    raise StoreUnavailable(str(error)) from error

    async def _was_applied(self, error: StoreError) -> bool:
        """Looks up the batch whose commit went unanswered. Nothing else is written until that is known."""
        for attempt in itertools.count():
            try:
                return await self.ask(self._last_batch) == str(self._batch)
            except StoreError as failure:
                self._fail(self._jobs, StoreUnavailable(str(failure)))
                await self.host.clock.wait(Bell(), min(SECOND, SECOND // 20 << min(attempt, 5)))
        raise error

    def _last_batch(self) -> str | None:
        with self.host.store.transaction(self.host.clock.micros(), write=True) as tx:
            return tx.last_batch(chores.BATCH + self.id)

    def _transact(self, jobs: list[_Job], watched: bool) -> Books:
        leased, self._leased, self._books = self._leased, {}, None  # kept only if this commits
        with self.host.store.transaction(self.host.clock.micros(), write=True) as tx:
            known = leased if tx.undisturbed else {}
            books = Books(
                tx, self.host.settings, known, self._serial, self.host.clock.monotonic(), watched=watched
            )
            for job in jobs:
                job.result = job.work(books)
                books.flush()
            if looked := abs(books.now - self._clock_seen) > MINUTE:
                chores.watch_clock(books)
                books.flush()
            if books.wrote:
                self._batch += 1
                tx.apply(Changes(notes=[(chores.BATCH + self.id, books.now, str(self._batch))]))
            self._books = books
        if looked and books.wrote:
            self._clock_seen = books.now
        books.forget_idle()
        self._leased = books.records
        return books

    def _read(self, work: Callable[[Books], T]) -> T:
        with self.host.store.transaction(self.host.clock.micros(), write=False) as tx:
            return work(Books(tx, self.host.settings, {}, itertools.count(), self.host.clock.monotonic()))

    def _fail(self, jobs: list[_Job], error: Exception) -> None:
        for job in jobs:
            if not job.done.is_set():
                job.error = error
                job.done.set()
        jobs.clear()

    def _note_health(self, error: StoreError | None) -> None:
        was, self.problem = self.problem, None if error is None else str(error)
        if error is None:
            log.warning("The store %s works again.", self.host.store.name)
            self._hub.publish([Event("store_recovered", self.host.clock.now())])
        elif was is None:
            log.error("%s Nothing fires until the store is back.", error)
            self._hub.publish([Event("store_failed", self.host.clock.now(), detail=self.problem)])
