"""Which run, if any, the calling code is inside.

A task that is started during a run inherits its context, and may live on for days. So code counts as inside a run only
while that run lasts.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from os import PathLike
from typing import Protocol


class RunContext(Protocol):
    @property
    def key(self) -> str: ...

    @property
    def session(self) -> str: ...

    @property
    def store_name(self) -> str: ...

    @property
    def private_folders(self) -> Sequence[str | PathLike[str]]:
        """Where its session store keeps everyone's conversations, if that is on this machine."""

    @property
    def stopping(self) -> bool:
        """Whether it has been told to stop. This is so before the interrupt reaches its code."""

    @property
    def ended(self) -> bool: ...


started_in: ContextVar[RunContext | None] = ContextVar("wakeful_run", default=None)


def current_run(store_name: str | None = None) -> RunContext | None:
    """With `store_name`, only a run of that store's."""
    run = started_in.get()
    return None if run is None or run.ended or store_name not in (None, run.store_name) else run
