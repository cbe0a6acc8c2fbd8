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

from .pids import only_zombies_in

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


Process = subprocess.Popen[bytes]


async def exit_of(process: Process) -> int:
    """Waits without a thread: on a pidfd where there are such, and otherwise by looking."""
    if process.poll() is None:
        with suppress(AttributeError, OSError):
            fd = os.pidfd_open(process.pid)
            try:
                await anyio.wait_readable(fd)
            finally:
                anyio.notify_closing(fd)
                os.close(fd)
    pause = 0.001
    while (status := process.poll()) is None:
        await anyio.sleep(pause := min(2 * pause, 0.1))
    return status


class Reaper:
    def __init__(self, watcher: Process) -> None:
        self._watcher = watcher
        self._leader: Process

    def watch(self, leader: Process) -> None:
        """Call it with no await since the start, so that no cancellation can leave a group unwatched."""
        self._leader = leader
        self._tell(str(leader.pid))

    async def end_group(self) -> int:
        """TERM, and KILL for whatever is left after the grace. Returns the leader's exit status."""
        leader = self._leader
        if self._signal(signal.SIGTERM):
            self._signal(signal.SIGCONT)
            with anyio.move_on_after(TERM_GRACE):
                await exit_of(leader)
                pause = 0.005
                while self._signal(0) and not await anyio.to_thread.run_sync(only_zombies_in, leader.pid):
                    await anyio.sleep(pause := min(2 * pause, 0.2))
            self._signal(signal.SIGKILL)
        self._tell("ended")
        status = await exit_of(leader)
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

    def _tell(self, line: str) -> None:
        assert self._watcher.stdin is not None
        with suppress(BrokenPipeError):
            self._watcher.stdin.write(f"{line}\n".encode())


@asynccontextmanager
async def open_reaper(scratch: str = "") -> AsyncIterator[Reaper]:
    """On exit, or at this process's death, the watched group is ended and the folder `scratch` removed."""
    try:
        watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHER, "wakeful-reaper", scratch],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": f"{os.defpath}{os.pathsep}{os.environ.get('PATH', '')}"},
            start_new_session=True,
        )
    except OSError:
        if scratch:
            os.rmdir(scratch)
        raise
    assert watcher.stdin is not None
    try:
        yield Reaper(watcher)
    finally:
        watcher.stdin.close()
        with anyio.CancelScope(shield=True):
            await exit_of(watcher)
