"""Child processes: started without a shell, each in its own process group, and never left behind."""

import errno
import hashlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from ...actors.context import current_run
from ...kernel.errors import AgentFailed, InvalidInput, shown
from ...kernel.model.schedule import Shape
from ...kernel.model.wake import Wake
from .fence import StrPath, fence, fenced_environment, is_database
from .pipes import Input, Lines, Output
from .reaper import Process, Reaper, exit_of, open_reaper

STDERR_KEPT = 1200  # bytes; with its preamble it fits in a run's reason
MONITOR_OUTPUT_KEPT = 1 << 20

_OF_A_RUN = ("WAKEFUL_SESSION", "WAKEFUL_KEY", "WAKEFUL_SERIES", "WAKEFUL_SCRATCH")


class Child:
    """A running command. Once it has exited, its group is ended and `stdout` ends too."""

    def __init__(self, name: str, scratch: str | None, on_stderr: Callable[[str], object] | None) -> None:
        self.name = name
        self.scratch = scratch  # a scout's own folder, under the same path inside and outside the fence
        self.stdin = Input()
        self.stdout = Output()
        self.pid = 0
        self.returncode: int | None = None
        self.stopped = False  # it was ended from here, and did not exit by itself
        self._stderr = Output()
        self._stderr_end = b""
        self._on_stderr = on_stderr
        self._pauses = 0
        self._running = anyio.CancelScope()
        self._ended = anyio.Event()
        self._tasks: TaskGroup

    @property
    def stderr(self) -> str:
        """The end of what it has written to stderr."""
        return self._stderr_end.decode(errors="replace").strip()

    def feed(self, data: bytes) -> None:
        """Writes `data` to stdin in the background, and closes it. The child need not read it."""
        self._tasks.start_soon(self._feed, data)

    async def wait(self) -> int:
        """The exit status, once the whole group has ended."""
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
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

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
        lines = Lines(self._on_stderr)
        try:
            with anyio.CancelScope(shield=True):  # a child that is told to stop must not block on a full pipe
                async for chunk in self._stderr:
                    self._stderr_end = (self._stderr_end + chunk)[-STDERR_KEPT:]
                    lines.feed(chunk)
                lines.feed(b"\n")
        finally:
            drained.set()

    async def _supervise(self, process: Process, reaper: Reaper) -> None:
        drained = anyio.Event()
        try:
            self._tasks.start_soon(self._keep_stderr, drained)
            with self._running:
                await exit_of(process)
        finally:
            with anyio.CancelScope(shield=True):
                self.stopped = process.poll() is None
                try:
                    self.returncode = await reaper.end_group()
                finally:
                    self._close_pipes()
                await drained.wait()
                self._ended.set()

    def _close_pipes(self) -> None:
        for pipe in (self.stdin, self.stdout, self._stderr):
            pipe.finish()

    def _start(self, arguments: Sequence[str], env: Mapping[str, str], cwd: StrPath | None) -> Process:
        process = subprocess.Popen(
            arguments,
            stdin=self.stdin.theirs,
            stdout=self.stdout.theirs,
            stderr=self._stderr.theirs,
            env=env,
            cwd=cwd,
            start_new_session=True,
        )
        self.pid = process.pid
        for pipe in (self.stdin, self.stdout, self._stderr):
            pipe.handed_over()
        return process


@asynccontextmanager
async def open_child(
    command: Sequence[str],
    wake: Wake | None = None,
    *,
    env: Mapping[str, str] | None = None,
    writable: Iterable[StrPath] = (),
    readable: Iterable[StrPath] = (),
    keep_env: Iterable[str] = (),
    store: StrPath | None = None,
    cwd: StrPath | None = None,
    on_stderr: Callable[[str], object] | None = None,
) -> AsyncIterator[Child]:
    """Starts `command`, behind the fence if `wake` is a scout, or raises `AgentFailed` with the reason.

    `env` is added to the host's environment. The child's group is ended when the child exits, the block
    ends, the caller is cancelled or this process dies. A cancellation ends it even while the block is
    shielded, so a block can read a child's last words.
    """
    if os.name != "posix":
        raise AgentFailed(
            "commands need Linux, macOS or another POSIX system. Use a Python agent instead.",
            spent_nothing=True,
        )
    await anyio.lowlevel.checkpoint()
    cwd = working_folder(wake, cwd)
    stores = _stores(store)
    environment = _environment(wake, stores, told=store is not None) | dict(env or {})
    async with AsyncExitStack() as stack:
        try:
            scout = wake is not None and wake.shape == Shape.SCOUT
            scratch = os.path.realpath(tempfile.mkdtemp(prefix="wakeful-scout-")) if scout else ""
            reaper = await stack.enter_async_context(open_reaper(scratch))
            arguments = list(command)
            if scout:
                environment = fenced_environment(environment, scratch)
                arguments[:0] = await fence(scratch, writable, stores)
                if os.sep not in command[0] and not shutil.which(command[0], path=environment.get("PATH")):
                    raise FileNotFoundError(errno.ENOENT, "", command[0])
            child = Child(
                os.path.basename(command[0]), scratch or None, on_stderr or (wake.log if wake else None)
            )
            stack.callback(child._close_pipes)
            process = child._start(arguments, environment, cwd)
            reaper.watch(process)
        except OSError as error:
            raise _not_started(command[0], error) from None
        try:
            async with anyio.create_task_group() as child._tasks:
                child._tasks.start_soon(child._supervise, process, reaper)
                await anyio.lowlevel.cancel_shielded_checkpoint()
                yield child
                child._tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) > 1:
                raise
            raise group.exceptions[0] from group.exceptions[0].__cause__


async def run_monitor(command: Sequence[str], wake: Wake) -> str:
    """A monitor's stdout. Past the cap only a digest is kept, so that a change there still shows."""
    kept, digest, size = bytearray(), hashlib.sha256(), 0
    async with open_child(command, wake) as child:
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
    if not os.path.isdir(path):
        what = "is not a folder" if os.path.exists(path) else "does not exist"
        raise AgentFailed(f"its cwd, {path}, {what}. Create the folder, or name another.", spent_nothing=True)
    return path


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


def _environment(wake: Wake | None, stores: Sequence[str], *, told: bool) -> dict[str, str]:
    env = {
        name: value
        for name, value in os.environ.items()
        if name not in _OF_A_RUN and not _secret(name, value)
    }
    if stores and (told or not is_database(stores[0])):  # a database's name lacks its password
        env["WAKEFUL_STORE"] = stores[0]
    if wake is not None:
        env.update(WAKEFUL_SESSION=wake.session, WAKEFUL_KEY=wake.key, WAKEFUL_SERIES=wake.series_id)
    return env


def _secret(name: str, value: str) -> bool:
    return value.startswith("whsec_") or (name.startswith("WAKEFUL_") and name.endswith(("TOKEN", "SECRET")))


def _not_started(program: str, error: OSError) -> AgentFailed:
    if error.filename not in (None, program):
        why = f"{error.filename}: {error.strerror}."
    elif error.errno == errno.ENOENT and os.path.isfile(program) and os.sep in program:
        why = "the interpreter on its #! line was not found. Check that line, and that it does not end in CR."
    elif error.errno == errno.ENOENT:
        why = "it was not found. Install it, put it on the scheduler's PATH, or give its full path."
    elif error.errno in (errno.EACCES, errno.ENOEXEC):
        why = "it is not executable. A script needs chmod +x and a #! line."
    else:
        why = f"{error.strerror}."
    return AgentFailed(f"{program!r} could not be started: {why}", spent_nothing=True)
