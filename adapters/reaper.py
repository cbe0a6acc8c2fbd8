"""Ends a child's process group, even when the scheduler is killed first.

Beside each child waits a watcher that reads a pipe from the scheduler. The kernel closes that pipe
however the scheduler dies, and the watcher then does what the scheduler would have done. It is a fixed
shell script, because a hundred idle shells cost less than ten Python interpreters.
"""

import os
import signal
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import anyio.to_thread
from anyio.abc import Process

from .pids import only_zombies_in
from .pipes import Input

TERM_GRACE = 2.0  # leaves time to save the outcome within the scheduler's grace for an interrupt

_WATCHER = """
trap '' HUP INT TERM
if read -r group && ! read -r ended; then
    kill -s TERM -- "-$group" && sleep 1 && kill -s KILL -- "-$group"
fi
if [ -n "$1" ]; then
    chmod -R u+rwx "$1"
    rm -rf "$1"
fi
"""


class Reaper:
    def __init__(self, pipe: Input) -> None:
        self._pipe = pipe
        self._leader: Process

    async def watch(self, leader: Process) -> None:
        self._leader = leader
        await self._tell(str(leader.pid))

    async def end_group(self) -> int:
        """TERM, and KILL for whatever is left after the grace. Returns the leader's exit status."""
        leader = self._leader
        if self._signal(signal.SIGTERM):
            self._signal(signal.SIGCONT)
            with anyio.move_on_after(TERM_GRACE):
                await leader.wait()
                pause = 0.005
                while self._signal(0) and not await anyio.to_thread.run_sync(only_zombies_in, leader.pid):
                    await anyio.sleep(pause := min(2 * pause, 0.2))
            self._signal(signal.SIGKILL)
        await self._tell("ended")
        status = await leader.wait()
        with suppress(ChildProcessError):  # as a container's first process, we inherit the group's orphans
            while os.waitpid(-leader.pid, os.WNOHANG)[0]:
                pass
        return status

    def _signal(self, number: int) -> bool:
        try:
            os.killpg(self._leader.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    async def _tell(self, line: str) -> None:
        with suppress(anyio.BrokenResourceError):
            await self._pipe.send(f"{line}\n".encode())


@asynccontextmanager
async def open_reaper(scratch: str = "") -> AsyncIterator[Reaper]:
    """On exit, or at this process's death, the watched group is ended and the folder `scratch` removed."""
    pipe, watcher = Input(), None
    try:
        with anyio.CancelScope(shield=True):
            watcher = await anyio.open_process(
                ["/bin/sh", "-c", _WATCHER, "wakeful-reaper", scratch],
                stdin=pipe.theirs,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": f"{os.defpath}{os.pathsep}{os.environ.get('PATH', '')}"},
                start_new_session=True,
            )
        pipe.handed_over()
        yield Reaper(pipe)
    finally:
        pipe.finish()
        if watcher is not None:
            with anyio.CancelScope(shield=True):
                await watcher.aclose()
        elif scratch:
            os.rmdir(scratch)
