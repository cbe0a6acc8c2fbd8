"""Whether processes are alive. A zombie is not: in a container, nobody may ever come to collect it."""

import os

from .keeper import process_status


def is_alive(pid: int) -> bool:
    if not 0 < pid < 2**31:
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return process_status(pid)[:1] != [b"Z"]
