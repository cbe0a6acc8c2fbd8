"""A receiver that is a program."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack

from ...kernel import codec
from ...kernel.errors import AgentFailed, Undeliverable
from ...kernel.model.snapshots import Entry
from ...kernel.model.wake import RetryLater
from ..display.views import view
from ..process.children import STDERR_KEPT, argument_list, open_child
from ..process.fence import StrPath
from ..process.posix import require_processes

_BAD_ENTRY = 65  # EX_DATAERR of sysexits.h, as sendmail uses it
_DOWN = (69, 75, 126, 127)  # EX_UNAVAILABLE, EX_TEMPFAIL, and a shell's for a program that it cannot run


class CommandReceiver:
    """Runs `command` with the entry on stdin, as one line of JSON. Exit status 0 acknowledges it."""

    def __init__(self, command: Sequence[StrPath], *, env: Mapping[str, str] | None = None) -> None:
        require_processes()
        self.command = argument_list(command)
        self._env = dict(env or {})

    async def __call__(self, entry: Entry) -> None:
        said = b""
        async with AsyncExitStack() as stack:
            try:
                child = await stack.enter_async_context(open_child(self.command, env=self._env))
            except AgentFailed as not_started:
                raise RetryLater(0, str(not_started)) from None
            child.feed(f"{codec.dumps(view(entry))}\n".encode())
            async for chunk in child.stdout:
                said = (said + chunk)[-STDERR_KEPT:]
            if status := await child.wait():
                failure = child.failure(said.decode(errors="replace"))
                if status in _DOWN:
                    raise RetryLater(0, str(failure))
                raise Undeliverable(str(failure)) if status == _BAD_ENTRY else failure
