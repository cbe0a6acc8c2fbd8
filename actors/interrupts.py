"""Makes Ctrl-C an orderly shutdown under trio, as it is under asyncio.

Trio raises KeyboardInterrupt in whatever code is running. In an agent that would fail only its run, and in one of our
tasks it would break off the bookkeeping. So when the signal finds a task of the scheduler's, or one that a run
started, it goes to trio's main task instead, and the host leaves `open_scheduler` in the usual way.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import trio

from .context import started_in


class _Handler:
    """Stands in front of trio's handler for SIGINT. The schedulers that are open at one time share it."""

    def __init__(self, trios: Callable[[int, FrameType | None], object]) -> None:
        self._trios = trios
        self.roots: set[trio.lowlevel.Task] = set()
        self._token = trio.lowlevel.current_trio_token()
        self._unanswered = False  # the event loop has not turned since the last signal

    def __call__(self, number: int, frame: FrameType | None) -> None:
        in_run = started_in.get() is not None
        stuck, self._unanswered = in_run and self._unanswered, True
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(setattr, self, "_unanswered", False)
        # With no frame, trio takes the running code to be protected. A second Ctrl-C breaks into a stuck agent.
        self._trios(number, None if (in_run or self._under_a_root()) and not stuck else frame)

    def step_aside_if_unused(self) -> None:
        in_front = signal.getsignal(signal.SIGINT) is self
        if in_front and not self.roots:
            signal.signal(signal.SIGINT, self._trios)

    def _under_a_root(self) -> bool:
        with suppress(RuntimeError):  # no task is running
            task = trio.lowlevel.current_task()
            while task not in self.roots and task.parent_nursery is not None:
                task = task.parent_nursery.parent_task
            return task in self.roots
        return False


def _installed() -> _Handler | None:
    if threading.current_thread() is not threading.main_thread():
        return None
    handler = signal.getsignal(signal.SIGINT)
    if callable(handler) and getattr(handler, "__module__", "").startswith("trio."):
        signal.signal(signal.SIGINT, handler := _Handler(handler))
    return handler if isinstance(handler, _Handler) else None


@contextmanager
def ctrl_c_goes_to_main_task() -> Iterator[None]:
    """For the calling task and all those below it. A handler of the host's own is left alone."""
    handler = _installed()
    if handler is None:
        yield
        return
    handler.roots.add(root := trio.lowlevel.current_task())
    try:
        yield
    finally:
        handler.roots.remove(root)
        handler.step_aside_if_unused()
