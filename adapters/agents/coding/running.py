"""One start of a program: its process, and what is done with each piece of news from it."""

import math
import shlex
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectSendStream

from ....actors.context import current_run
from ....actors.host import log
from ....kernel import codec
from ....kernel.errors import OverBudget, shown
from ....kernel.model.wake import Wake
from ...process.children import Child
from ..answers import json_value
from ..steps import log_output, log_tool
from . import news
from .metering import Meter
from .turn import Start, Turn

POLL = 0.02  # seconds, as is the next
EXIT_GRACE = 10.0  # for a program that has replied to save its conversation and leave
MAX_LINE = 64 << 20
MOST_DENIALS = 5
TOOLS_WITHOUT_A_CALL = (
    20  # after this many, each counts as a step, so that steps bound what is not understood
)

_NOT_UNDERSTOOD = (LookupError, TypeError, ValueError, AttributeError)


class Running:
    """Reads a program to its end. After an interrupt too, since its last words say what it has spent."""

    def __init__(self, turn: Turn, wake: Wake, meter: Meter) -> None:
        self.meter = meter
        self.child: Child
        self.reply: str | None = None
        self.trouble: news.Trouble | None = None
        self.conversation: str | None = None
        self.denied: dict[news.Denied, None] = {}
        self._turn, self._wake = turn, wake
        self._stderr: deque[str] = deque(maxlen=1000)  # lines that are not yet read
        self._tools = 0
        self._last_words: str | None = None
        self._misread: str | None = None  # output that its reader failed on
        self._unknown: str | None = None  # output of a kind that its reader does not know
        self._leave_by = math.inf
        self._input: MemoryObjectSendStream[bytes]

    def worked(self) -> bool:
        """Whether its conversation has gained anything."""
        return bool(self._tools) or self.reply is not None

    def answer(self) -> str | None:
        return None if self.trouble else self.reply

    def doubt(self) -> str | None:
        """Why it may have cost more than was booked."""
        if self._misread is not None:
            return self._misread
        worked = self.worked() or self.child.returncode == 0
        if self.meter.calls or not (worked or self._unknown) or (self.trouble and not self._tools):
            return None
        return self._unknown or "it told of no model call"

    async def run(self, start: Start, open_child: Callable[..., AbstractAsyncContextManager[Child]]) -> None:
        """It returns after an interrupt too, so that the caller can account for it."""
        command, followed = [*self._turn.job.command, *start.arguments], False
        try:
            async with open_child(
                command, self._wake, on_stderr=self._on_stderr, stop_signal=start.stop_signal
            ) as self.child:
                await self._follow(self.child, start)
                followed = True
        except anyio.get_cancelled_exc_class():
            if not followed or anyio.current_effective_deadline() != -math.inf:
                raise

    def _on_stderr(self, line: str) -> None:
        self._wake.log(line)
        self._stderr.append(line)

    async def _follow(self, child: Child, start: Start) -> None:
        self._input, unsent = anyio.create_memory_object_stream[bytes](math.inf)
        with anyio.CancelScope(shield=True), self._input, unsent:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._write, unsent)
                if isinstance(start.input, str):
                    self._input.send_nowait(start.input.encode(errors="replace"))
                    self._input.close()
                else:
                    for message in start.input:
                        self._send(message)
                await self._read(BufferedByteReceiveStream(child.stdout))
                status = await child.wait()
                await self._look_around()
                if _stopping() and self.reply is None:
                    self.reply = self._last_words
                if not child.stopped:
                    await self._hear(partial(self._turn.ended, status))
                tasks.cancel_scope.cancel()

    async def _write(self, unsent: ObjectReceiveStream[bytes]) -> None:
        with suppress(anyio.BrokenResourceError):  # its exit says why
            async for data in unsent:
                await self.child.stdin.send(data)
        self.child.stdin.finish()

    def _send(self, message: Mapping[str, Any]) -> None:
        with suppress(anyio.ClosedResourceError):
            self._input.send_nowait(codec.to_bytes(message) + b"\n")

    async def _read(self, lines: BufferedByteReceiveStream) -> None:
        look_at = 0.0
        while True:
            line = None
            try:
                with anyio.CancelScope(deadline=look_at):
                    line = await lines.receive_until(b"\n", MAX_LINE)
            except anyio.IncompleteRead:
                return await self._take(lines.buffer)
            except anyio.DelimiterNotFound:
                self._misread = f"it printed a line of over {MAX_LINE >> 20} MB"
                await lines.receive(len(lines.buffer))
            if line is not None:
                await self._take(line)
            if (now := anyio.current_time()) >= look_at:
                await self._look_around()
                look_at = anyio.current_time() + POLL
                if now > self._leave_by:
                    self.child.stop()

    async def _take(self, line: bytes) -> None:
        if isinstance(event := json_value(line), dict):
            await self._hear(partial(self._turn.read, event), event)
        elif text := line.decode(errors="replace").strip():
            await self._act(news.Unknown(text))

    async def _look_around(self) -> None:
        await self._hear(self._turn.poll, "its own files")
        while self._stderr:
            await self._hear(partial(self._turn.read_stderr, line := self._stderr.popleft()), line)

    async def _hear(self, reader: Callable[[], Iterable[news.News]], source: object = None) -> None:
        try:
            for each in reader():
                await self._act(each)
        except (*_NOT_UNDERSTOOD, OSError) as error:
            if self._misread is None:
                log.debug("Run %s: its program's output was not understood", self._wake.key, exc_info=True)
                self._misread = f"{type(error).__name__}: {error}, in {shown(source)}"
                log_output(self._wake, source)

    async def _act(self, item: news.News) -> None:
        wake = self._wake
        match item:
            case news.Called():
                await self._book(partial(self.meter.book, item))
            case news.Total():
                await self._book(partial(self.meter.reconcile, item))
            case news.Opened() if item.conversation != self.conversation:
                self.conversation = item.conversation
                wake.log(f"To open this conversation: {_by_hand(self._turn, item.conversation)}")
            case news.UsedTool():
                log_tool(wake, item.name, item.arguments)
                self._tools, self._last_words = self._tools + 1, None
                if self._tools > TOOLS_WITHOUT_A_CALL and not self.meter.calls:
                    await self._book(wake.spend)
            case news.ToolOutput():
                log_output(wake, item.text)
            case news.Said() if item.text.strip():
                wake.log(item.text.strip())
            case news.Denied() if len(self.denied) < MOST_DENIALS:
                self.denied[item] = None
            case news.Trouble() if self.trouble is None and not _stopping():
                self.trouble = item
                self.child.stop()
            case news.Replied():
                self.reply, self._leave_by = item.text, anyio.current_time() + EXIT_GRACE
                self._input.close()
            case news.LastWords():
                self._last_words = item.text
            case news.Send() if not _stopping():
                self._send(item.message)
            case news.Unknown():
                self._unknown = self._unknown or f"it printed {shown(item.event)}"
                log_output(wake, item.event)

    async def _book(self, book: Callable[[], Awaitable[None]]) -> None:
        """The program is frozen until the ledger has answered, so that it cannot run ahead of a slow store."""
        with self.child.paused(), suppress(OverBudget):
            await book()
            if _stopping():
                self.child.stop()


def _by_hand(turn: Turn, conversation: str) -> str:
    variables = "".join(f"{name}={shlex.quote(value)} " for name, value in turn.by_hand_env().items())
    command = shlex.join([*turn.job.command, *turn.by_hand(conversation)])
    return f"cd {shlex.quote(turn.job.cwd)} && {variables}{command}"


def _stopping() -> bool:
    """The run knows of a ceiling before the interrupt arrives."""
    return (run := current_run()) is not None and run.stopping
