"""An agent that remembers its wakes, and short ways to ask about history."""

from datetime import UTC, datetime, timedelta

import anyio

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
