"""Filling a store. None of this is timed."""

import time

from ..contenders import DAY, Contender, Plan
from ..zones import ZONES


async def due(contender: Contender, count: int, *, stride: int = 1, crons: bool = False) -> None:
    """Makes every `stride`th series due. Crons are 1,000 daily times, spread over 50 zones."""
    now, indexes = time.time(), range(0, count * stride, stride)
    if crons:
        times = [(f"{i * 7 % 60} {i * 7 % 1440 // 60} * * *", ZONES[i % len(ZONES)]) for i in range(1000)]
        await contender.seed([Plan(i, now - DAY, DAY, *times[i % 1000]) for i in indexes])
    else:
        await contender.seed([Plan(i, now - 1) for i in indexes])


async def parked(contender: Contender, count: int) -> None:
    """Series that are not due for a week."""
    later = time.time() + 7 * DAY
    for start in range(0, count, 50_000):
        await contender.seed([Plan(i, later + i % DAY) for i in range(start, min(start + 50_000, count))])
