"""Child processes: started without a shell, each in its own session, and never left behind."""

import errno
import hashlib
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from ...actors.context import current_run
from ...kernel.errors import AgentFailed, InvalidInput, shown
from ...kernel.model.schedule import Shape
from ...kernel.model.wake import Wake
from . import environment
from .fence import Fence, StrPath, is_database
from .pipes import Input, Lines, Output
from .posix import require_processes
from .reaper import Reaper, open_reaper

STDERR_KEPT = 1200  # bytes; with its preamble it fits in a run's reason
MONITOR_OUTPUT_KEPT = 1 << 20

_STDERR_AT_ONCE = 4096  # bytes; a flood of short lines must not hold up the event loop


class Child:
    """A running command. Once it has exited, all that it started is ended and `stdout` ends too."""

    def __init__(self, name: str, on_stderr: Callable[[str], object]) -> None:
        self.name = name
        self.stdin = Input()
        self.stdout = Output()
        self.scratch: str | None = (
            None  # a scout's own folder, under the same path inside and outside the fence
        )
        self.returncode: int | None = None
        self.stopped = False  # it was ended from here, and did not exit by itself
        self._stderr = Output()
        self._stderr_end = b""
        self._stderr_lines = Lines(on_stderr)
        self._pauses = 0
        self._running = anyio.CancelScope()
        self._ended = anyio.Event()
        self._reaper: Reaper
        self._tasks: TaskGroup

    @property
    def pid(self) -> int:
        return self._reaper.pid

    @property
    def stderr(self) -> str:
        """The end of what it has written to stderr."""
        return self._stderr_end.decode(errors="replace").strip()

    def feed(self, data: bytes) -> None:
        """Writes `data` to stdin in the background, and closes it. The child need not read it."""
        self._tasks.start_soon(self._feed, data)

    async def wait(self) -> int:
        """The exit status, once all that it started has ended too."""
        await self._ended.wait()
        assert self.returncode is not None
        return self.returncode

    def stop(self) -> None:
        """Ends it as an interrupt does. `stdout` gives its last words, and `wait` says when it is over."""
        self._running.cancel()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Freezes the program and its group during the block. A frozen child can still be ended."""
        self._pauses += 1
        self._reaper.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._reaper.thaw()

    def failure(self, otherwise: str = "") -> AgentFailed:
        """How it ended, with the end of stderr or, if there is none, of `otherwise`."""
        if (status := self.returncode) is None:
            how = "stopped answering"
        elif status < 0:
            how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        else:
            how = f"exited with status {status}"
        said = self.stderr or otherwise.strip()[-STDERR_KEPT:]
        return AgentFailed(f"{self.name} {how}" + (f": {said}" if said else ""))

    async def _feed(self, data: bytes) -> None:
        with suppress(anyio.BrokenResourceError):
            await self.stdin.send(data)
        self.stdin.finish()

    async def _keep_stderr(self, drained: anyio.Event) -> None:
        try:
            # Shielded, since a child that is told to stop must not block on a full pipe.
            with anyio.CancelScope(shield=True), suppress(anyio.EndOfStream):
                while chunk := await self._stderr.receive(_STDERR_AT_ONCE):
                    self._stderr_end = (self._stderr_end + chunk)[-STDERR_KEPT:]
                    self._stderr_lines.feed(chunk)
            self._stderr_lines.feed(b"\n")
        finally:
            drained.set()

    async def _supervise(self) -> None:
        drained = anyio.Event()
        try:
            self._tasks.start_soon(self._keep_stderr, drained)
            with self._running:
                await self._reaper.exited()
        finally:
            with anyio.CancelScope(shield=True):
                try:
                    await self._reaper.end_all()
                    self.returncode, self.stopped = self._reaper.status, self._reaper.stopped
                finally:
                    self._close_pipes()
                await drained.wait()
                self._ended.set()

    def _close_pipes(self) -> None:
        for pipe in (self.stdin, self.stdout, self._stderr):
            pipe.finish()


@asynccontextmanager
async def open_child(
    command: Sequence[str],
    wake: Wake | None = None,
    *,
    env: Mapping[str, str] | None = None,
    writable: Iterable[StrPath] = (),
    readable: Iterable[StrPath] = (),
    hidden: Iterable[StrPath] = (),
    keep_env: Iterable[str] = (),
    store: StrPath | None = None,
    cwd: StrPath | None = None,
    on_stderr: Callable[[str], object] | None = None,
    stop_signal: int = signal.SIGTERM,
) -> AsyncIterator[Child]:
    """Starts `command`, behind the fence if `wake` is a scout, or raises `AgentFailed` with the reason.

    `env` is added to what it inherits. `writable`, `readable`, `hidden` and `keep_env` change what a scout has.
    `wake.cwd` wins over `cwd`. Each line of stderr goes to `on_stderr`, or else to the run's log.

    All that it started is ended when the child exits, the block ends, the caller is cancelled or this process dies.
    A cancellation ends it even while the block is shielded, so a block can read a child's last words. A
    `stop_signal` other than TERM goes to its group first, a second ahead of TERM.
    """
    require_processes()
    await anyio.lowlevel.checkpoint()
    folder, stores = working_folder(wake, cwd), _stores(store)
    added = ({} if wake is None else await environment.of_run(wake)) | dict(env or {})
    added |= {} if folder is None else {"PWD": folder}
    async with AsyncExitStack() as stack:
        try:
            child = Child(
                os.path.basename(command[0]), on_stderr or (wake.log if wake else lambda line: None)
            )
            stack.callback(child._close_pipes)
            temporary = _temporary_folder(wake)
            child._reaper = await stack.enter_async_context(
                open_reaper(child.stdin, child.stdout, child._stderr, temporary)
            )
            if wake is not None and temporary is not None:
                child.scratch = temporary if wake.shape == Shape.SCOUT else None
                added |= await environment.write_signals(wake, temporary)
            if wake is not None and child.scratch is not None:
                variables = environment.for_scout(added, keep_env, child.scratch)
                fence = Fence(
                    env=variables,
                    cwd=folder,
                    scratch=Path(child.scratch),
                    writable=writable,
                    readable=readable,
                    hidden=[*hidden, *(run.private_folders if (run := current_run()) else ())],
                    stores=stores,
                )
                arguments = await fence.around(command, wake)
            else:
                arguments = list(command)
                variables = environment.for_ship(added, _store_to_name(stores, told=store is not None))
            await child._reaper.start(
                arguments, variables, folder, fenced=child.scratch is not None, stop_signal=stop_signal
            )
        except OSError as error:
            raise _not_started(command[0], folder, error) from None
        try:
            async with anyio.create_task_group() as child._tasks:
                child._tasks.start_soon(child._supervise)
                await anyio.lowlevel.cancel_shielded_checkpoint()
                yield child
                child._tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) > 1:
                raise
            raise group.exceptions[0] from group.exceptions[0].__cause__


async def run_monitor(
    command: Sequence[str], wake: Wake, *, readable: Iterable[StrPath] = (), keep_env: Iterable[str] = ()
) -> str:
    """A monitor's stdout. Past the cap only a digest is kept, so that a change there still shows."""
    kept, digest, size = bytearray(), hashlib.sha256(), 0
    async with open_child(command, wake, readable=readable, keep_env=keep_env) as child:
        child.stdin.finish()
        async for chunk in child.stdout:
            kept += chunk[: MONITOR_OUTPUT_KEPT - len(kept)]
            digest.update(chunk)
            size += len(chunk)
        if await child.wait():
            raise child.failure(kept.decode(errors="replace"))
    output = kept.decode("utf-8-sig", errors="replace")
    return output if size == len(kept) else f"{output}\n[cut: {size:,} bytes, sha256 {digest.hexdigest()}]"


def argument_list(command: Sequence[StrPath], field: str = "command") -> tuple[str, ...]:
    """A command as a host gave it, checked."""
    if not isinstance(command, list | tuple) or not command or not command[0]:
        raise InvalidInput(
            field, f"{shown(command)} is not a list of arguments. No shell is used: write ['claude', '-p']."
        )
    for argument in command:
        if not isinstance(argument, str | os.PathLike) or "\0" in os.fspath(argument):
            raise InvalidInput(field, f"the argument {shown(argument)} is not text. Give strings or paths.")
    return tuple(map(os.fspath, command))


def working_folder(wake: Wake | None, default: StrPath | None = None) -> str | None:
    """The schedule's `cwd`, or else `default`. Raises `AgentFailed` if it is not a folder."""
    if (given := (wake and wake.cwd) or default) is None:
        return None
    path = os.path.abspath(os.path.expanduser(given))
    if not os.path.exists(path):
        problem = "does not exist. Create it, or name another"
    elif not os.path.isdir(path):
        problem = "is not a folder. Name one"
    elif not os.access(path, os.X_OK):
        problem = "cannot be entered by the scheduler's user. Change its mode, or name another"
    else:
        return path
    raise AgentFailed(f"its cwd, {path}, {problem}.", spent_nothing=True)


def _temporary_folder(wake: Wake | None) -> str | None:
    """For a scout's scratch files and a wake's signals. The keeper removes it, even if this process is killed."""
    if wake is None or not (wake.shape == Shape.SCOUT or wake.signals):
        return None
    return os.path.realpath(tempfile.mkdtemp(prefix=f"wakeful-{wake.shape}-"))


def _stores(given: StrPath | None) -> list[str]:
    """The store that the host named, and the one whose run this is."""
    stores = [] if given is None else [os.fspath(given)]
    if (run := current_run()) is not None:
        stores.append(run.store_name)
        if not (os.path.isabs(stores[-1]) or is_database(stores[-1])):
            stores.pop()
    return [
        store if is_database(store) else os.path.abspath(os.path.expanduser(store))
        for store in stores
        if store != ":memory:"
    ]


def _store_to_name(stores: Sequence[str], *, told: bool) -> str | None:
    """A database only if the host named it, since a run's name for one lacks its password."""
    return stores[0] if stores and (told or not is_database(stores[0])) else None


def _not_started(program: str, cwd: str | None, error: OSError) -> AgentFailed:
    if error.filename is not None:
        why = f"{error.filename}: {error.strerror}."
    elif (
        error.errno == errno.ENOENT and os.sep in program and os.path.isfile(os.path.join(cwd or "", program))
    ):
        why = "the interpreter on its #! line was not found. Check that line, and that it does not end in CR."
    elif error.errno == errno.ENOENT:
        why = "it was not found. Install it, put it on the scheduler's PATH, or give its full path."
    elif error.errno in (errno.EACCES, errno.ENOEXEC):
        why = "it is not executable. A script needs chmod +x and a #! line."
    else:
        why = f"{error.strerror}."
    return AgentFailed(f"{program!r} could not be started: {why}", spent_nothing=True)
