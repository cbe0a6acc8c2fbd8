"""Whether processes are alive. A zombie is not: in a container, nobody may ever come to collect it."""

import os


def is_alive(pid: int) -> bool:
    if not 0 < pid < 2**31:
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return _status(str(pid))[:1] != [b"Z"]


def only_zombies_in(group: int) -> bool:
    """False where there is no /proc to tell."""
    if not _status("self"):
        return False
    member = str(group).encode()
    statuses = (_status(name) for name in os.listdir("/proc") if name.isdigit())
    return not any(status[2:3] == [member] and status[0] != b"Z" for status in statuses)


def _status(pid: str) -> list[bytes]:
    """State, parent, group and the rest."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return file.read(4096).rpartition(b")")[2].split(maxsplit=3)
    except OSError:
        return []
