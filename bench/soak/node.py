"""One scheduler process of a real-time soak. It testifies on stdout, and stops when stdin closes."""

import json
import logging
import os
import sys
import time

import anyio

from wakeful import Event

from .agent import Witness


def say(kind: str, *detail: object) -> None:
    """One write to a pipe, so that the line is whole and outlives a kill."""
    os.write(1, json.dumps([kind, time.time_ns() // 1000, os.getpid(), *detail]).encode() + b"\n")


def observe(event: Event) -> None:
    if event.kind == "store_failed":
        say(event.kind)


async def fire(store: str, history_runs: int, history_age: float) -> None:
    witness = Witness(say, anyio.sleep)
    history = {"history_runs": history_runs, "history_age": history_age}
    async with witness.open(store, shutdown_grace=1, interrupt_grace=2, **history) as scheduler:
        scheduler.observe(observe)
        while True:
            witness.sample(scheduler)
            with anyio.move_on_after(1):
                await anyio.wait_readable(0)
                return


if __name__ == "__main__":
    logging.basicConfig(level=logging.ERROR, format="%(asctime)s %(process)d %(message)s")
    anyio.run(fire, sys.argv[1], int(sys.argv[3]), float(sys.argv[4]), backend=sys.argv[2])
