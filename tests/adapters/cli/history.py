"""Gives a store a past, for commands to read."""

from datetime import UTC, datetime, timedelta

import anyio

from wakeful import open_scheduler
from wakeful.actors.virtual_clock import VirtualClock


async def spends_a_dime(wake):
    await wake.spend(usd=0.10, tokens=100)
    return f"did {wake.text}"


def play(store, schedules, *, minutes=0, agent=spends_a_dime):
    """Adds the schedules and runs them for the `minutes` that lead up to now."""

    async def run():
        clock = VirtualClock(datetime.now(UTC) - timedelta(minutes=minutes))
        async with open_scheduler(store, agent if minutes else None, clock=clock) as scheduler:
            added = await scheduler.add_many(schedules)
            if minutes:
                await clock.advance(minutes * 60)
            return added

    return anyio.run(run)
