"""Runs asyncio-only libraries for a host on asyncio or trio.

The work gets a plain asyncio task: on the host's own loop under asyncio, and on a loop in a thread under
trio. Either way it is cancelled as such libraries expect, once and not at every await. Meanwhile the
host's task waits for it and runs what it sends back through `on_host`.
"""

import asyncio
import math
import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple, TypeVar

import anyio
import anyio.lowlevel
import anyio.to_thread

from ...actors.clock import Bell, Clock
from ...kernel.errors import AgentFailed, RunEnded
from ...kernel.time.units import SECOND

T = TypeVar("T")

FINISH_GRACE = 2.0  # seconds in which a reply that was paid for may still come out
CANCEL_AGAIN = 2.0  # seconds after which work that swallowed its cancellation gets another
CLOSE_GRACE = 5.0

_crossing: ContextVar["_Crossing | None"] = ContextVar("wakeful_crossing", default=None)


async def on_host(call: Callable[[], Awaitable[T]], *, finishing: bool = False) -> T:
    """Runs `call` to its end on the host's loop, from bridged work. Anywhere else it just awaits it.

    With `finishing`, an interrupt that comes during the call leaves the work a moment to return.
    """
    crossing = _crossing.get()
    if crossing is None or crossing.outlived():
        return await call()
    answer: Future[T] = Future()
    answer.set_running_or_notify_cancel()  # so that a spend is booked even if its sender is cancelled
    crossing.post(crossing.accept, (call, finishing, answer))
    return await asyncio.wrap_future(answer)


def tell_host(call: Callable[[], object]) -> None:
    """Has `call` made on the host's loop, in turn with `on_host`, and does not wait. Any thread of the work may ask."""

    async def job() -> None:
        call()

    if (crossing := _crossing.get()) is not None and not crossing.ended:
        crossing.post(crossing.accept, (job, False, Future()))


def alarm(clock: Clock, seconds: float) -> Future[None]:
    """Is done after `seconds` on the host's clock, or once the bridged work that asks is told to stop."""
    crossing = _crossing.get()
    assert crossing is not None
    done: Future[None] = Future()
    done.set_running_or_notify_cancel()
    crossing.post(crossing.set_alarm, _Alarm(clock, clock.monotonic() + round(seconds * SECOND), done))
    return done


def interrupted() -> bool:
    """Whether the bridged work that asks has been told to stop."""
    crossing = _crossing.get()
    return crossing is not None and crossing.interrupted


class Bridge:
    """Under trio all calls share one loop, because a library's connections belong to the loop that made them."""

    def __init__(self) -> None:
        self._side: _SideLoop | None = None
        self._calls = 0

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Awaits `work()` on asyncio, with the caller's context variables. It has ended when this does."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        context = copy_context()
        token: Any = anyio.lowlevel.current_token().native_token
        if isinstance(token, asyncio.AbstractEventLoop):
            crossing = _Crossing(token, token.call_soon_threadsafe, on_hosts_loop=True)
        else:
            import sniffio

            if self._side is None:
                self._side = _SideLoop()
                weakref.finalize(self, self._side.stop)
            crossing = _Crossing(self._side.loop, token.run_sync_soon, on_hosts_loop=False)
            context.run(sniffio.current_async_library_cvar.set, "asyncio")
        context.run(_crossing.set, crossing)
        crossing.loop.call_soon_threadsafe(crossing.start, work, context=context)
        self._calls += 1
        try:
            result: T = await crossing.attend()
        finally:
            self._calls -= 1
        return result

    async def aclose(self) -> None:
        """Ends the thread, unless a call is using it. A later call starts another."""
        if self._side is not None and not self._calls:
            side, self._side = self._side, None
            side.stop()
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(side.thread.join, CLOSE_GRACE)


_Job = tuple[Callable[[], Awaitable[Any]], bool, Future[Any]]


class _Alarm(NamedTuple):
    clock: Clock
    due: int
    done: Future[None]


class _Crossing:
    """One call. `start` and `_cancel` run on asyncio's side, and the rest on the host's."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, post: Callable[..., object], *, on_hosts_loop: bool
    ) -> None:
        self.loop = loop
        self.post = post
        self.interrupted = False
        self._jobs: deque[_Job] = deque()
        self._alarms: list[_Alarm] = []
        self._bell = Bell()
        self._sleep: anyio.CancelScope | None = None
        self._outcome: Future[Any] = Future()
        self.ended = False
        self._on_hosts_loop = on_hosts_loop

    def outlived(self) -> bool:
        """Whether the caller is a task that the work left behind on the host's loop, and so is now the host's."""
        return self.ended and self._on_hosts_loop and asyncio.get_running_loop() is self.loop

    def start(self, work: Callable[[], Awaitable[Any]]) -> None:
        async def guarded() -> None:
            try:
                self._outcome.set_result(await work())
            except asyncio.CancelledError:
                raise
            except BaseException as error:  # SystemExit would stop the loop
                self._outcome.set_exception(error)

        self._task = self.loop.create_task(guarded())
        self._task.add_done_callback(lambda _: self.post(self._end))

    def _cancel(self) -> None:
        self._task.cancel()

    def accept(self, job: _Job) -> None:
        if self.ended:
            job[2].set_exception(RunEnded("The turn that started this work has ended."))
        else:
            self._jobs.append(job)
            self._ring()

    def set_alarm(self, alarm: _Alarm) -> None:
        self._alarms.append(alarm)
        self._sound_alarms()
        self._ring()

    def _sound_alarms(self) -> None:
        for alarm in list(self._alarms):
            if self.interrupted or self.ended or alarm.due <= alarm.clock.monotonic():
                self._alarms.remove(alarm)
                alarm.done.set_result(None)

    def _end(self) -> None:
        self.ended = True
        self._sound_alarms()
        self._ring()

    def _ring(self) -> None:
        self._bell.ring()
        if self._sleep is not None:
            self._sleep.cancel()

    async def _idle(self) -> None:
        """Waits for a ring, or for the next alarm."""
        if not self._alarms:
            await self._bell.wait()
            self._bell.answer()
            return
        soonest = min(self._alarms, key=lambda alarm: alarm.due)
        with anyio.CancelScope() as self._sleep:
            await soonest.clock.sleep(max(soonest.due - soonest.clock.monotonic(), 0) / SECOND)
        self._sound_alarms()

    async def attend(self) -> Any:
        try:
            await self._serve()
        finally:
            with anyio.CancelScope(shield=True):
                while self._jobs or not self.ended:
                    self._interrupt()
                    with anyio.move_on_after(CANCEL_AGAIN):
                        await self._serve()
        if self._outcome.done():
            return self._outcome.result()
        await anyio.lowlevel.checkpoint_if_cancelled()
        raise AgentFailed("it was cancelled by its own code")

    def _interrupt(self) -> None:
        self.interrupted = True
        self.loop.call_soon_threadsafe(self._cancel)
        self._sound_alarms()

    async def _serve(self) -> None:
        """Returns when the work has ended, or is to be cancelled."""
        while self._jobs or not self.ended:
            if not self._jobs:
                await self._idle()
                continue
            call, finishing, answer = self._jobs.popleft()
            try:
                with anyio.CancelScope(shield=True):
                    value = await call()
            except BaseException as error:
                answer.set_exception(error if isinstance(error, Exception) else RunEnded("It was cancelled."))
                if isinstance(error, Exception):
                    continue
                raise
            if self.interrupted or anyio.current_effective_deadline() > -math.inf:
                answer.set_result(value)
                continue
            self.interrupted = True  # before the work can go on
            answer.set_result(value)
            if finishing:
                with anyio.move_on_after(FINISH_GRACE, shield=True):
                    await self._serve()
            return


class _SideLoop:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self.thread = threading.Thread(target=self._run, name="wakeful asyncio bridge", daemon=True)
        self.thread.start()

    def stop(self) -> None:
        with suppress(RuntimeError):  # it has stopped already
            self.loop.call_soon_threadsafe(self._stopping.set)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            while not self._stopping.is_set():
                with suppress(SystemExit):  # from a task of the library's; whoever awaits it gets it too
                    runner.run(self._stopping.wait())
