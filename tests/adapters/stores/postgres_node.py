"""A node process: `postgres_node.py URL FILE LOOP`. It appends each key that it is woken with to FILE."""

import logging
import os
import signal
import sys

import anyio

from wakeful import open_scheduler


async def main(url, path):
    starts = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    async def agent(wake):
        os.write(starts, f"{wake.key}\n".encode())
        await anyio.sleep(0.5)
        await wake.spend(usd=0.001)

    with anyio.open_signal_receiver(signal.SIGTERM) as signals:
        async with open_scheduler(url, agent, max_concurrent_runs=200):
            await anext(signals)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    anyio.run(main, *sys.argv[1:3], backend=sys.argv[3])
