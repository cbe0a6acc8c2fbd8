"""Run with the last release's code: writes a store, fires it up to now on a virtual clock, and dies in a run.

It reads its series from stdin, and prints its agent's testimony and what the store holds.
"""

import json
import os
import sys
from datetime import UTC, datetime, timedelta

import anyio

import wakeful
from wakeful import Budget, Cron, Every, Once, Result, Schedule, Wake, open_scheduler
from wakeful.testing import VirtualClock

from .contents import contents
from .evidence import SECOND, STEP_COST, Spec

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def schedule_of(spec: Spec) -> Schedule:
    start = EPOCH + spec.start * MICROSECOND
    trigger = (
        Cron(spec.cron, spec.tz)
        if spec.cron
        else Every(spec.period / SECOND, start)
        if spec.period
        else Once(start)
    )
    return Schedule(
        trigger,
        "Look over the queue, and say what has changed since the last time.",
        name=spec.name,
        session=spec.session or None,
        owner=spec.owner or None,
        metadata={"behaviour": spec.behaviour, "work": spec.work / SECOND},
    )


async def write(store: str, began: int, ended: int, history_runs: int, specs: list[Spec]) -> None:
    def say(kind: str, wake: Wake, *detail: object) -> None:
        testimony.append([kind, clock.micros(), os.getpid(), wake.name, wake.key, wake.attempt, *detail])

    async def agent(wake: Wake) -> Result | None:
        say("began", wake, (wake.due_at - EPOCH) // MICROSECOND, [], False, "")
        behaviour = wake.metadata["behaviour"]
        if behaviour == "works":
            await clock.sleep(wake.metadata["work"])
        elif behaviour == "spends":
            say("asked", wake)
            await wake.spend(usd=STEP_COST / 1e6, tokens=100)
            say("booked", wake)
        say("answered", wake)
        return Result.report("Three items are waiting.") if behaviour == "reports" else None

    clock, testimony = VirtualClock(EPOCH + began * MICROSECOND, patience=30), []
    options = {"history_runs": history_runs, "daily_budget": Budget(), "max_unmetered_calls": None}
    async with open_scheduler(store, agent, clock=clock, **options) as scheduler:
        await scheduler.add_many(map(schedule_of, specs))
        for owner in {spec.owner for spec in specs[:20]} - {""}:
            await scheduler.budgets.set(f"owner:{owner}", daily=Budget(usd=1000))
        await clock.advance_to(EPOCH + ended * MICROSECOND)
        answer = {"code": wakeful.__file__, "testimony": testimony, "contents": await contents(scheduler)}
        print(json.dumps(answer), flush=True)
        os._exit(0)


if __name__ == "__main__":
    *arguments, rows = json.load(sys.stdin)
    anyio.run(write, *arguments, [Spec(*row) for row in rows])
