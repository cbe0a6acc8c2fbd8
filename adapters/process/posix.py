"""The one check for what Windows lacks: process groups, their signals, `flock`, and replacing an open file."""

import os

from ...kernel.errors import AgentFailed


class NeedsPosix(AgentFailed):
    """Its message says what cannot run on this system, and what to do instead. In a run, nothing is charged."""


def is_posix() -> bool:
    return hasattr(os, "fork")


def require_posix(what: str, instead: str) -> None:
    """Call it where the feature is set up, so that it is refused before anything has started."""
    if not is_posix():
        raise NeedsPosix(
            f"{what} needs Linux, macOS or another POSIX system. On Windows, run wakeful in WSL, or {instead}.",
            spent_nothing=True,
        )


def require_processes() -> None:
    require_posix("Running a command or a coding agent", "use a Python function or a URL")
