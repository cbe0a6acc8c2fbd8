"""The nursery that series actors run in.

It is the event loop's own, because anyio's task group adds about 12 µs to each task, which is a
quarter of what a whole fire costs. anyio's cancel scopes work inside either.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

Spawn = Callable[[Callable[[], Coroutine[Any, Any, None]], str], object]


def on_asyncio() -> bool:
    with suppress(RuntimeError):
        return asyncio.current_task() is not None
    return False


@asynccontextmanager
async def open_nursery() -> AsyncIterator[Spawn]:
    if on_asyncio():
        async with asyncio.TaskGroup() as group:
            yield lambda run, name: group.create_task(run(), name=name)
    else:
        import trio

        async with trio.open_nursery() as nursery:
            yield lambda run, name: nursery.start_soon(run, name=name)
