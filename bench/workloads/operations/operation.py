"""One operation, in each of its spellings."""

from collections.abc import Awaitable, Callable
from types import SimpleNamespace
from typing import NamedTuple

from wakeful import Scheduler

Call = Callable[[Scheduler, SimpleNamespace], Awaitable[object]]


class Operation(NamedTuple):
    title: str
    library: Call | None
    cli: str = ""
    http: str = ""  # a method, a path, and perhaps a JSON body. STREAM is a GET that ends at its first event.
    tool: str = ""  # its arguments, as JSON
    before: Call | None = None  # of each call, and not timed
    needed: bool = False  # by a later one, so every call is made even if it is slow


def by_name(action: str, more: str = "") -> str:
    return f'{{"action": "{action}", "schedule_id": "$name"{more}}}'
