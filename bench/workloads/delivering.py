"""Carrying reports to a receiver. Only wakeful has them."""

import itertools
import time
from datetime import UTC, datetime

import anyio

from wakeful import Entry, Once, Schedule, Wake, open_scheduler

from ..contenders import PROMPT, Contender
from ..worker import finish

HANGS_EVERY = 100


async def with_hangs(contender: Contender, count: int) -> None:
    async def agent(wake: Wake) -> str:
        return "r" * 800

    async def receiver(entry: Entry) -> None:
        if entry.id in hung or next(sends) % HANGS_EVERY == 0:
            hung.add(entry.id)
            await anyio.sleep_forever()
        await anyio.sleep(0.05)
        sent.add(entry.id)

    sends, hung, sent = itertools.count(1), set(), set()
    async with open_scheduler(contender.where) as manager:
        await manager.add_many([Schedule(Once(datetime.now(UTC)), PROMPT)] * count)
    began = time.perf_counter()
    async with open_scheduler(contender.where, agent, notify=receiver) as scheduler:
        while len(sent) + len(hung) < count or (await scheduler.status()).inbox["report"] > len(hung):
            await anyio.sleep(0.01)
        finish({"delivered_in": time.perf_counter() - began})
