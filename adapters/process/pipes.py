"""Pipes to and from a child process that can be ended from this side.

The end of a pipe says nothing about the end of a child: a grandchild may hold it open for good. So
whoever sees the child end calls `finish`, and what was written until then is all there is.
"""

import os
from collections.abc import Callable
from contextlib import suppress

import anyio
import anyio.lowlevel
from anyio.abc import ByteReceiveStream, ByteSendStream

_CAPACITY = 1 << 20  # the most that a pipe holds
LINE_KEPT = 4096  # bytes


class _End:
    def __init__(self, ours: int, theirs: int) -> None:
        os.set_blocking(ours, False)
        self._fd = ours
        self.theirs = theirs

    def handed_over(self) -> None:
        if self.theirs >= 0:
            os.close(self.theirs)
            self.theirs = -1

    def finish(self) -> None:
        self.handed_over()
        if self._fd >= 0:
            anyio.notify_closing(self._fd)
            os.close(self._fd)
            self._fd = -1

    async def aclose(self) -> None:
        self.finish()


class Input(_End, ByteSendStream):
    def __init__(self) -> None:
        theirs, ours = os.pipe()
        super().__init__(ours, theirs)

    def send_now(self, item: bytes) -> None:
        """For a few bytes, which are dropped if the other side has gone or does not read."""
        if self._fd >= 0:
            with suppress(BlockingIOError, BrokenPipeError):
                os.write(self._fd, item)

    async def send(self, item: bytes) -> None:
        """Raises `anyio.BrokenResourceError` once the child no longer reads."""
        await anyio.lowlevel.checkpoint()
        rest = memoryview(item)
        while rest:
            if self._fd < 0:
                raise anyio.BrokenResourceError
            try:
                rest = rest[os.write(self._fd, rest) :]
            except BlockingIOError:
                with suppress(anyio.ClosedResourceError):
                    await anyio.wait_writable(self._fd)
            except BrokenPipeError:
                raise anyio.BrokenResourceError from None


class Output(_End, ByteReceiveStream):
    def __init__(self) -> None:
        super().__init__(*os.pipe())
        self._rest = b""

    def finish(self) -> None:
        if self._fd >= 0:
            with suppress(BlockingIOError):
                self._rest = os.read(self._fd, _CAPACITY)
        super().finish()

    async def receive(self, max_bytes: int = 65536) -> bytes:
        await anyio.lowlevel.checkpoint()
        while self._fd >= 0:
            try:
                if chunk := os.read(self._fd, max_bytes):
                    return chunk
                raise anyio.EndOfStream
            except BlockingIOError:
                with suppress(anyio.ClosedResourceError):
                    await anyio.wait_readable(self._fd)
        if not self._rest:
            raise anyio.EndOfStream
        chunk, self._rest = self._rest[:max_bytes], self._rest[max_bytes:]
        return chunk


class Lines:
    """Hands each line that is not blank to `take`, as text. Only the start of a long line is kept."""

    def __init__(self, take: Callable[[str], object]) -> None:
        self._take = take
        self._unfinished = b""

    def feed(self, chunk: bytes) -> None:
        *whole, rest = (self._unfinished + chunk).replace(b"\r", b"\n").split(b"\n")
        self._unfinished = rest[:LINE_KEPT]
        for line in whole:
            if line.strip():
                self._take(line[:LINE_KEPT].decode(errors="replace").rstrip())
