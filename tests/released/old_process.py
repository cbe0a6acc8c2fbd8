"""A host for the released code to run. Usage: old_process.py STORE fire|manage

It answers each order on its input with a line of JSON, and stops in good order when the input ends.
"""

import json
import sys
from contextlib import AsyncExitStack

import anyio

import wakeful
from tests.released.observing import RESTART, firing
from wakeful import Budget, Cron, Schedule, StoreError, open_scheduler
from wakeful.testing import VirtualClock


def say(**answer):
    print(json.dumps(answer), flush=True)


def orders(scheduler, wakes, entry):
    async def advance():
        wakes.clear()
        await scheduler.clock.advance("2h")
        return [wake.key for wake in wakes]

    async def add():
        return (await scheduler.add(Schedule(Cron("0 * * * *"), "Tick", name="hourly"))).id

    async def turn():
        async with scheduler.turn("other"):
            pass

    return {
        "advance": advance,
        "add": add,
        "turn": turn,
        "pause": lambda: scheduler.pause("office"),
        "destroy": lambda: scheduler.destroy("office"),
        "run_now": lambda: scheduler.run_now("office"),
        "set a ceiling": lambda: scheduler.budgets.set("owner:new", daily=Budget(usd=1)),
        "claim": lambda: scheduler.inbox.claim("task"),
        "ack": lambda: scheduler.inbox.ack(entry),
    }


async def main(store, role):
    clock, wakes = VirtualClock(RESTART, patience=30), []

    async def agent(wake):
        wakes.append(wake)

    async with AsyncExitStack() as stack:
        try:
            opening = firing(store, agent, clock) if role == "fire" else open_scheduler(store, clock=clock)
            scheduler = await stack.enter_async_context(opening)
        except StoreError as error:
            return say(code=wakeful.__file__, error=str(error))
        known = orders(scheduler, wakes, *await scheduler.inbox.list(limit=1))
        say(code=wakeful.__file__, role=scheduler.role)
        while order := (await anyio.to_thread.run_sync(sys.stdin.readline)).strip():
            try:
                result = await known[order]()
            except StoreError as error:
                say(error=str(error))
            else:
                say(result=result if order in ("advance", "add") else None, problem=scheduler.problem)


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
