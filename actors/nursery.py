"""The nursery that series actors run in: it is not left until every task in it has ended.

It uses the event loop's own tasks, because anyio's task group adds about 12 µs to each, a quarter of
what a whole fire costs. anyio's cancel scopes work inside them all the same. Actors catch everything
and are stopped through their own scopes, so the nursery neither cancels nor collects errors.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

Run = Callable[[], Coroutine[Any, Any, None]]
Spawn = Callable[[Run, str], object]


def _on_asyncio() -> bool:
    with suppress(RuntimeError):
        return asyncio.current_task() is not None
    return False


class _AsyncioTasks:
    """Ended tasks are swept out in bulk, which is cheaper than a callback for each."""

    def __init__(self) -> None:
        self._create = asyncio.get_running_loop().create_task
        self._tasks: list[asyncio.Task[None]] = []
        self._sweep_at = 0

    def spawn(self, run: Run, name: str) -> None:
        if len(self._tasks) >= self._sweep_at:
            self._tasks = [task for task in self._tasks if not task.done()]
            self._sweep_at = 2 * len(self._tasks) + 16
        self._tasks.append(self._create(run(), name=name))

    async def join(self) -> None:
        while running := [task for task in self._tasks if not task.done()]:
            await asyncio.wait(running)


@asynccontextmanager
async def open_nursery() -> AsyncIterator[Spawn]:
    if _on_asyncio():
        tasks = _AsyncioTasks()
        try:
            yield tasks.spawn
        finally:
            await tasks.join()
    else:
        import trio

        from .interrupts import ctrl_c_goes_to_main_task

        with ctrl_c_goes_to_main_task():
            async with trio.open_nursery() as nursery:
                yield lambda run, name: nursery.start_soon(run, name=name)
