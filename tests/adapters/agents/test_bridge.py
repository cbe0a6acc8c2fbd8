import asyncio
import threading
from contextvars import ContextVar

import anyio
import pytest
import sniffio

from wakeful import AgentFailed
from wakeful.adapters.agents.bridge import Bridge, on_host


@pytest.fixture
async def bridge():
    yield (bridge := Bridge())
    await bridge.aclose()


async def library():
    return sniffio.current_async_library()


async def test_work_runs_on_asyncio_with_the_callers_context_and_can_call_back(bridge, anyio_backend):
    user = ContextVar("user")
    user.set("ada")

    async def work():
        return user.get(), await library(), await on_host(library)

    assert await bridge.run(work) == ("ada", "asyncio", anyio_backend)


async def test_calls_share_one_loop_whose_thread_ends_with_the_bridge(bridge):
    async def where():
        return asyncio.get_running_loop(), threading.current_thread()

    first = await bridge.run(where)
    assert await bridge.run(where) == first
    await bridge.aclose()
    assert first[1] is threading.current_thread() or not first[1].is_alive()


async def test_cancellation_is_forwarded_and_cleanup_can_await(bridge):
    steps = []

    async def cancel():
        scope.cancel()

    async def work():
        try:
            await on_host(cancel)
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            steps.append(await on_host(library))

    with anyio.CancelScope() as scope:
        await bridge.run(work)
    assert scope.cancelled_caught and steps == [await library()]


@pytest.mark.parametrize(
    ("raised", "seen"),
    [(KeyError, KeyError), (SystemExit, SystemExit), (asyncio.CancelledError, AgentFailed)],
)
async def test_whatever_the_work_raises_reaches_the_caller_and_spares_the_loop(bridge, raised, seen):
    async def work():
        raise raised

    with pytest.raises(seen):
        await bridge.run(work)
    assert await bridge.run(library) == "asyncio"


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_task_that_the_work_left_behind_can_still_reach_the_host(bridge, anyio_backend):
    later = asyncio.Event()

    async def worker():
        await later.wait()
        return await on_host(library)

    async def work():
        return asyncio.create_task(worker())

    task = await bridge.run(work)
    later.set()
    assert await task == "asyncio"
