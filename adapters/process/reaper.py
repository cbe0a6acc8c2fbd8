"""The scheduler's side of a child's keeper, which `keeper` describes."""

import marshal
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from . import keeper
from .pipes import Input, Output

TERM_GRACE = 2.0  # leaves time to save the outcome within the scheduler's grace for an interrupt

# Imported, because a script would be compiled each time. The command line does not name wakeful, so
# `pkill -9 -f wakeful` leaves the keeper to do its work.
_KEEPER = (
    "-BIS",
    "-c",
    "import os, sys; sys.path.append(os.environ['KEEPER_IN']); import keeper; keeper.main()",
)


class Reaper:
    """Starts one program, and sees that nothing is left of it."""

    def __init__(self, stdin: Input, stdout: Output, stderr: Output, scratch: str | None) -> None:
        self.pid = 0
        self.status: int | None = None
        self.stopped = False  # the program was ended from here, and did not exit by itself
        self._orders, self._reports = Input(), Output()
        self._lines = BufferedByteReceiveStream(self._reports)
        try:
            self._keeper = subprocess.Popen(
                [os.path.realpath(sys.executable), *_KEEPER, str(stdin.theirs), str(stdout.theirs)],
                stdin=self._orders.theirs,
                stdout=self._reports.theirs,
                stderr=stderr.theirs,
                pass_fds=(stdin.theirs, stdout.theirs),
                env={
                    **os.environ,
                    "KEEPER_IN": os.path.dirname(keeper.__file__),
                    "WAKEFUL_SCRATCH": scratch or "",
                },
                start_new_session=True,
            )
        except OSError:
            self._close_pipes()
            if scratch:
                os.rmdir(scratch)
            raise
        for pipe in (self._orders, self._reports, stdin, stdout, stderr):
            pipe.handed_over()

    async def start(
        self,
        arguments: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None,
        *,
        fenced: bool,
        stop_signal: int,
    ) -> None:
        """Raises the `OSError` that kept the program from starting."""
        plan = marshal.dumps(
            {
                "arguments": [os.fsencode(argument) for argument in arguments],
                "env": {os.fsencode(name): os.fsencode(value) for name, value in env.items()},
                "cwd": cwd and os.fsencode(cwd),
                "fenced": fenced,
                "stop_signal": int(stop_signal),
                "grace": TERM_GRACE,
            }
        )
        with suppress(anyio.BrokenResourceError):
            await self._orders.send(len(plan).to_bytes(8) + plan)
        match await self._next_report():
            case "started", pid:
                self.pid = pid
            case "refused", number:
                raise OSError(number, os.strerror(number))
            case _:
                raise OSError(0, f"{sys.executable}, which starts each command, ended before it did so")

    async def exited(self) -> None:
        """Returns when the program itself has. What it started may still be running."""
        if self.status is not None:
            return
        match await self._next_report():
            case word, status:
                self.status, self.stopped = status, word == "stopped"
            case None:  # the keeper was killed, and the program's group is all that can still be found
                self.signal(signal.SIGKILL)
                self.status = -signal.SIGKILL

    async def end_all(self) -> None:
        self._orders.send_now(keeper.STOP)
        await self.exited()
        await self._next_report()

    def signal(self, number: int) -> None:
        """To the program's group, unless the program has exited."""
        if self.pid and self.status is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)
        if self.status is None:
            self._orders.send_now(keeper.THAW)

    async def release(self) -> None:
        self._orders.send_now(keeper.RELEASE)
        self._orders.finish()
        try:
            while await self._next_report():
                pass
        finally:
            self._close_pipes()
        pause = 0.0002
        while self._keeper.poll() is None:
            await anyio.sleep(pause := min(2 * pause, 0.1))

    async def _next_report(self) -> tuple[str, int] | None:
        """None once the keeper has gone."""
        try:
            word, number = (await self._lines.receive_until(b"\n", 64)).split()
        except anyio.IncompleteRead:
            return None
        return word.decode(), int(number)

    def _close_pipes(self) -> None:
        self._orders.finish()
        self._reports.finish()


@asynccontextmanager
async def open_reaper(
    stdin: Input, stdout: Output, stderr: Output, scratch: str | None
) -> AsyncIterator[Reaper]:
    """On exit, or at this process's death, all that it started is ended and the folder `scratch` removed."""
    reaper = Reaper(stdin, stdout, stderr, scratch)
    try:
        yield reaper
    finally:
        with anyio.CancelScope(shield=True):
            await reaper.release()
