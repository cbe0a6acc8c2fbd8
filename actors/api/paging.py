"""Long reads go a page at a time, so that none holds a snapshot or a thread for long."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ...kernel.checks import whole
from ..transactions.work import UnitOfWork
from ..writer import Writer

T = TypeVar("T")

PAGE = 1000


async def pages(
    writer: Writer, read: Callable[[UnitOfWork, T | None, int], list[T]], limit: int | None
) -> list[T]:
    """Calls `read(work, last item so far, size)` until `limit` items are in or a page falls short."""
    left = None if limit is None else whole(limit, "limit")
    items: list[T] = []
    while size := PAGE if left is None else min(PAGE, left - len(items)):
        page = await writer.read(partial(_page, read, items[-1] if items else None, size))
        items += page
        if len(page) < size:
            break
    return items


def _page(
    read: Callable[[UnitOfWork, T | None, int], list[T]], last: T | None, size: int, work: UnitOfWork
) -> list[T]:
    return read(work, last, size)
