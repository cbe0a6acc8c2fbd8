"""An agent that remembers its wakes, a store that fails, and short ways to ask about history."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import anyio

from wakeful import StoreUnavailable
from wakeful.adapters.stores import store_at
from wakeful.kernel.errors import CommitUnknown

START = datetime(2031, 1, 1, tzinfo=UTC)


def at(**span):
    return START + timedelta(**span)


class Recorder:
    """Answers with `behaviour(wake)`, or with nothing. Its calls are free unless the behaviour spends."""

    def __init__(self, clock, behaviour=None):
        self.clock, self.behaviour = clock, behaviour
        self.wakes, self.times = [], []
        self.running = self.most = 0

    async def __call__(self, wake):
        self.wakes.append(wake)
        self.times.append(self.clock.now())
        self.running += 1
        self.most = max(self.most, self.running)
        try:
            return await self.behaviour(wake) if self.behaviour else None
        finally:
            self.running -= 1

    def of(self, name):
        return [wake for wake in self.wakes if wake.name == name]

    def seconds(self):
        return [(time - START).total_seconds() for time in self.times]


def taking(clock, span, reply=None):
    async def behaviour(wake):
        await clock.sleep(span)
        return reply

    return Recorder(clock, behaviour)


def replying(clock, reply):
    async def behaviour(wake):
        return reply

    return Recorder(clock, behaviour)


async def resist(clock, span):
    with anyio.CancelScope(shield=True):
        await clock.sleep(span)


async def outcomes(scheduler, series=None):
    """Oldest first."""
    return [run.outcome for run in reversed(await scheduler.runs(series))]


async def alerts(scheduler):
    return [entry.cause for entry in await scheduler.inbox.list("alert")]


def raised(scheduler):
    """A list that gains each alert from now on, even one that later closes."""
    found = []
    scheduler.observe(lambda event: event.entry and event.entry.kind == "alert" and found.append(event.entry))
    return found


class Counting:
    """A real store that counts its commits, and the rows that they put."""

    def __init__(self, store):
        self.store, self.commits, self.rows = store_at(store, real_time=False), 0, 0

    def __getattr__(self, name):
        return getattr(self.store, name)

    @contextmanager
    def transaction(self, now, *, write, reads=None):
        with self.store.transaction(now, write=write, reads=reads) as tx:
            apply, applied = tx.apply, []
            tx.apply = lambda changes: (
                applied.append(len(changes.states) + len(changes.waits)) or apply(changes)
            )
            yield tx
        self.commits, self.rows = self.commits + bool(applied), self.rows + sum(applied)


class Unreliable:
    """A real store behind a line that can go down, or drop a commit or its answer."""

    def __init__(self, store):
        self.store, self.down, self.lose = store, False, []

    def __getattr__(self, name):
        return getattr(self.store, name)

    @contextmanager
    def transaction(self, now, *, write, reads=None):
        if self.down:
            raise StoreUnavailable("The store is away.")
        loss = self.lose.pop(0) if write and self.lose else None
        with self.store.transaction(now, write=write, reads=reads) as tx:
            yield tx
            if loss == "commit":
                raise CommitUnknown("The commit was lost.")
        if loss == "answer":
            raise CommitUnknown("The answer was lost.")
