"""A burst that is killed halfway, and the process after it. Each call's effect is a line in the file `effects`."""

import os
import signal
import time
from collections import Counter
from itertools import count as counter
from pathlib import Path

import anyio

from ..contenders import Contender
from ..worker import finish


async def until_killed(contender: Contender, count: int, effects: str) -> None:
    file, calls = os.open(effects, os.O_WRONLY | os.O_APPEND | os.O_CREAT), counter(1)

    def job(index: int) -> None:
        os.write(file, b"%d\n" % index)
        if next(calls) == count // 2 + count // 60:  # not a round number, which might end a batch
            os.kill(os.getpid(), signal.SIGKILL)

    await contender.arm()
    async with contender.firing(job):
        await anyio.sleep(120)


async def afterwards(
    contender: Contender, count: int, effects: str, *, quiet: float, ignores_repeats: bool
) -> None:
    """Runs until nothing has been called for `quiet` seconds."""
    landed = Counter(map(int, Path(effects).read_text().split()))

    def job(index: int) -> None:
        nonlocal last
        last = time.time()
        landed[index] += not (ignores_repeats and landed[index])

    last = time.time()
    async with contender.firing(job):
        last = time.time()
        while time.time() < last + quiet:
            await anyio.sleep(0.1)
        missing, recorded = set(range(count)) - set(landed), await contender.on_record()
        repeated = sum(times > 1 for times in landed.values())
        finish({"repeated": repeated, "lost": len(missing - recorded), "recorded": len(missing & recorded)})
