"""A host on trio that is sent SIGINT while the code that its argument names is running."""

import os
import signal
import sys
from datetime import UTC, datetime

import trio

from wakeful import Every, Once, Schedule, open_scheduler

store, where = sys.argv[1:]


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)
    for _ in range(1000):  # the handler runs in here
        pass


async def child():
    ctrl_c()


async def agent(wake):
    if where == "load":
        await wake.spend(usd=0)
        return None
    if where == "agent":
        ctrl_c()
    elif where == "child":
        async with trio.open_nursery() as nursery:
            nursery.start_soon(child)
    elif where == "stuck":
        while True:
            ctrl_c()
    await trio.lowlevel.checkpoint()
    return "finished"


def observer(event):
    if where == "observer" and event.kind == "started":
        ctrl_c()
    if where == "load" and event.kind == "ended" and event.run.key.endswith(":1"):
        print(flush=True)


async def main():
    before = signal.getsignal(signal.SIGINT)
    try:
        async with open_scheduler(store, agent) as scheduler:
            scheduler.observe(observer)
            trigger = Every("1s") if where == "load" else Once(datetime.now(UTC))
            await scheduler.add_many([Schedule(trigger, "x")] * (2000 if where == "load" else 1))
            await trio.sleep_forever()
    finally:
        assert signal.getsignal(signal.SIGINT) is before


try:
    trio.run(main)
except KeyboardInterrupt:
    sys.exit(130)
