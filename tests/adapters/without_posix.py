"""Runs the Python source in its first argument without the modules and names that Windows' Python lacks."""

import importlib
import mimetypes
import os
import select
import signal
import socket
import sys
import zoneinfo
from functools import partial
from types import SimpleNamespace

# These have code of their own for Windows, which they would not choose here, so they take what they need first.
PORTABLE = ("anyio._backends._asyncio", "click", "ctypes", "filelock", "platformdirs", "uvicorn.config")
MODULES = ("fcntl", "grp", "pty", "pwd", "readline", "resource", "syslog", "termios", "tty", "uvloop")
NAMES = {
    os: """fork forkpty register_at_fork killpg setsid getpgid setpgid getuid geteuid getgid getegid pread pwrite
        fchmod chown fchown mkfifo nice uname statvfs fdatasync set_blocking get_blocking sched_getaffinity wait waitid
        pidfd_open WNOHANG O_NOFOLLOW O_DIRECTORY O_NONBLOCK O_CLOEXEC O_SYNC""",
    signal: """SIGKILL SIGHUP SIGSTOP SIGCONT SIGCHLD SIGQUIT SIGPIPE SIGALRM SIGUSR1 SIGUSR2 SIGXFSZ SIGWINCH
        pthread_sigmask pthread_kill alarm setitimer""",
    socket: "AF_UNIX SO_REUSEPORT",
    select: "epoll poll",
}

for module in PORTABLE:
    importlib.import_module(module)
for name, module in list(sys.modules.items()):
    if name.startswith("filelock.") and hasattr(module, "os"):
        module.os = SimpleNamespace(**vars(os))
socket.socketpair = partial(socket.socketpair, socket.AF_UNIX)  # Windows makes a pair too, over TCP
sys.modules.update(dict.fromkeys(MODULES))
for module, names in NAMES.items():
    for name in names.split():
        vars(module).pop(name, None)
zoneinfo.reset_tzpath([])
mimetypes.add_type("text/plain", ".js")  # as its registry may say
sys.stdout.reconfigure(encoding="cp1252")  # as for a pipe or a file

del sys.argv[0]
exec(sys.argv[0], {"__name__": "__main__"})
