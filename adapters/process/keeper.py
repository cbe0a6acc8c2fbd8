"""The keeper: a small process that is the parent of one child, and ends all that the child started.

On Linux it is a subreaper: an orphan below it becomes its child, so no process can leave by `setsid` or by forking
twice. Elsewhere it reaches the child's process group. It takes orders from a pipe that the kernel closes however
the scheduler dies, so a dead scheduler reads as an order to end everything.

    stdin   a plan (see `reaper.Reaper.start`); `THAW` after a pause; `STOP` to end the child; `RELEASE` to remove
            the scratch and exit
    stdout  `started PID` or `refused ERRNO`; `exited STATUS` or `stopped STATUS`; `over`

It is started once for each child. So it imports as little as it can, and nothing from this package.
"""

import errno
import marshal
import os
import select
import stat
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable, Iterator
else:
    import _signal as signal  # `signal` imports `enum`, which is slow to load

STOP, RELEASE, THAW = b"s", b"r", b"t"

_ORDERS, _REPORTS = 0, 1
_KILL_PATIENCE = 10.0  # seconds, for what even KILL does not end

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_LANDLOCK_CREATE_RULESET, _LANDLOCK_RESTRICT_SELF, _LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET = 444, 446, 1


class _Linux:
    """System calls that `os` lacks. On other systems they do nothing."""

    def __init__(self) -> None:
        self._libc = None
        if sys.platform == "linux":
            import ctypes

            self._libc, self._word = ctypes.CDLL(None), ctypes.c_long

    def prctl(self, option: int, value: int) -> bool:
        return self._libc is not None and self._libc.prctl(option, *map(self._word, (value, 0, 0, 0))) == 0

    def close_abstract_sockets(self) -> None:
        """They have no path to hide, and X11 listens on one. Kernels before 6.12 refuse the ruleset."""
        assert self._libc is not None
        word, call = self._word, self._libc.syscall
        rules = bytes(16) + _LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET.to_bytes(8, sys.byteorder)
        if (ruleset := call(word(_LANDLOCK_CREATE_RULESET), rules, word(len(rules)), word(0))) >= 0:
            self.prctl(_PR_SET_NO_NEW_PRIVS, 1)
            call(word(_LANDLOCK_RESTRICT_SELF), word(ruleset), word(0))


class _Keeper:
    def __init__(self) -> None:
        self._host = os.getppid()
        self._linux = _Linux()
        self._adopts = self._linux.prctl(_PR_SET_CHILD_SUBREAPER, 1)
        self._leader = 0
        self._status: int | None = None
        self._order: bytes | None = None
        self._signals, wake_up = os.pipe()
        os.set_blocking(wake_up, False)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        # Only an order ends the keeper. Unlike SIG_IGN, a handler is not passed on to the child.
        for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def start(self, arguments: list[bytes], env: dict[bytes, bytes], cwd: bytes | None, fenced: bool) -> bool:
        failure, failed = os.pipe()  # a successful exec closes it
        self._leader = os.fork()
        if not self._leader:
            try:
                self._become(arguments, env, cwd, fenced)
            except (OSError, ValueError) as error:
                os.write(failed, b"%d" % getattr(error, "errno", errno.EINVAL))
            finally:
                os._exit(127)
        for descriptor in (failed, *_child_pipes()):
            os.close(descriptor)
        if number := os.read(failure, 16):
            os.waitpid(self._leader, 0)
            _report("refused", int(number))
            return False
        _report("started", self._leader)
        return True

    def _become(
        self, arguments: list[bytes], env: dict[bytes, bytes], cwd: bytes | None, fenced: bool
    ) -> None:
        os.setsid()
        self._linux.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if fenced and not os.stat(arguments[0]).st_mode & stat.S_ISUID:  # a setuid bwrap needs new privileges
            self._linux.close_abstract_sockets()
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
            signal.signal(number, signal.SIG_DFL)
        for standard, descriptor in enumerate(_child_pipes()):
            os.dup2(descriptor, standard)
            os.close(descriptor)
        if cwd is not None:
            os.chdir(cwd)
        os.execvpe(arguments[0], arguments, env)

    def await_exit(self) -> None:
        """Returns when the child has exited, or at an order."""
        while self._status is None and self._order is None:
            order = self._next_order()
            self._collect()  # first, since a child that has exited already was not stopped
            self._order = order

    def await_release(self) -> None:
        while self._order != RELEASE:
            self._order = self._next_order()

    def _next_order(self) -> bytes | None:
        """None if a signal comes first, or a second passes."""
        ready = select.select([_ORDERS, self._signals], [], [], 1.0)[0]
        if _ORDERS in ready:
            order = os.read(_ORDERS, 1) or RELEASE
            return self._thaw() if order == THAW else order
        if ready:
            os.read(self._signals, 4096)
        return RELEASE if os.getppid() != self._host else None  # a fork of a dead host may hold its pipe open

    def _thaw(self) -> bytes | None:
        """A process that left the child's group just as that was frozen has missed the signal to go on."""
        for group in self._groups():
            if group != self._leader:
                _send(group, signal.SIGCONT)
        return None

    def end_all(self, first: int, grace: float) -> None:
        """`first` for the child's group, TERM for everything, and KILL for what is left after the grace."""
        began = time.monotonic()
        if self._status is None and first != signal.SIGTERM:
            _send(self._leader, first, signal.SIGCONT)
            self._until_all_ended(began + grace / 2)
        if self._collect():
            for group in self._groups():
                _send(group, signal.SIGTERM, signal.SIGCONT)
            self._until_all_ended(began + grace)
        self._until_all_ended(time.monotonic() + _KILL_PATIENCE, self._kill_all)
        if self._collect():
            print("wakeful: a process that this command started cannot be ended.", file=sys.stderr)
        if self._status is None:
            _report("stopped", -signal.SIGKILL)

    def _until_all_ended(self, deadline: float, act: "Callable[[], bool]" = lambda: True) -> None:
        pause = 0.001
        while self._collect() and time.monotonic() < deadline and act():
            if select.select([self._signals], [], [], pause := min(2 * pause, 0.05))[0]:
                os.read(self._signals, 4096)

    def _kill_all(self) -> bool:
        """False if all that is left belongs to another user, as after `sudo`."""
        permitted = [_send(group, signal.SIGKILL) for group in self._groups()]
        return not permitted or any(permitted)

    def _collect(self) -> bool:
        """Reaps what has exited, and says whether anything is left."""
        try:
            while (exited := os.waitpid(-1, os.WNOHANG))[0]:
                if exited[0] == self._leader and self._status is None:
                    self._status = os.waitstatus_to_exitcode(exited[1])
                    _report("stopped" if self._order else "exited", self._status)
        except ChildProcessError:
            return not self._adopts and _has_members(self._leader)
        return True

    def _groups(self) -> "Iterator[int]":
        """Each process group below the keeper, once. No process can fork its way out of a signal to its group."""
        seen = set()
        if self._status is None or not self._adopts:
            seen.add(self._leader)
            yield self._leader
        for group in _groups_below(os.getpid()):
            if group not in seen:
                seen.add(group)
                yield group


def _groups_below(ancestor: int) -> "Iterator[int]":
    """The group of each descendant, as soon as it is known, and the newest first: those may be about to move on."""
    if os.path.realpath("/proc/self") != f"/proc/{ancestor}":  # none, or that of another PID namespace
        return
    is_below = {ancestor: True, 0: False}
    for pid in sorted(map(int, filter(str.isdigit, os.listdir("/proc"))), reverse=True):
        line_of_descent = {}
        while pid not in is_below and (fields := process_status(pid)):
            is_below[pid] = False
            line_of_descent[pid] = int(fields[2])
            pid = int(fields[1])
        if is_below.get(pid):
            is_below.update(dict.fromkeys(line_of_descent, True))
            yield from (group for group in line_of_descent.values() if group > 1)  # to kill, 1 means all


def process_status(pid: int) -> list[bytes]:
    """State, parent, group and the rest. Empty if it has gone, or there is no /proc."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return file.read(4096).rpartition(b")")[2].split(maxsplit=3)
    except OSError:
        return []


def _send(group: int, *numbers: int) -> bool:
    """False if that is not permitted."""
    try:
        for number in numbers:
            os.killpg(group, number)
    except OSError as error:
        return error.errno != errno.EPERM
    return True


def _has_members(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True


def _child_pipes() -> list[int]:
    """The child's stdin and stdout. Its stderr is the keeper's own."""
    return [int(argument) for argument in sys.argv[1:]]


def _read(size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := os.read(_ORDERS, size - len(data))):
            raise EOFError
        data += more
    return data


def _report(word: str, number: int = 0) -> None:
    try:  # noqa: SIM105
        os.write(_REPORTS, f"{word} {number}\n".encode())
    except BrokenPipeError:
        pass


def remove_tree(folder: "str | os.PathLike[str]") -> None:
    """As much as can be removed, even of folders that were made read-only. No symlink is followed."""
    try:
        return os.rmdir(folder)
    except OSError:
        import shutil  # only now, since it takes as long as all the rest of the keeper's start

    shutil.rmtree(folder, ignore_errors=True)
    unopened = [os.fspath(folder)]
    while unopened:
        try:
            if stat.S_ISDIR(os.lstat(path := unopened.pop()).st_mode):
                os.chmod(path, 0o700)
                unopened += [os.path.join(path, name) for name in os.listdir(path)]
        except OSError:
            pass
    shutil.rmtree(folder, ignore_errors=True)


def main() -> None:
    keeper = _Keeper()
    try:
        plan = marshal.loads(_read(int.from_bytes(_read(8))))
        if keeper.start(plan["arguments"], plan["env"], plan["cwd"], plan["fenced"]):
            try:
                keeper.await_exit()
            finally:
                keeper.end_all(plan["stop_signal"], plan["grace"])
            _report("over")
            keeper.await_release()
    except EOFError:  # the scheduler gave up before the start
        pass
    finally:
        if scratch := os.environ.get("WAKEFUL_SCRATCH"):
            remove_tree(scratch)
    os._exit(0)  # sooner than the interpreter would
