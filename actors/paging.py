"""Long reads go a page at a time, so that none holds a snapshot or a thread for long."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ..kernel.budget import whole
from .books.books import Books
from .journal import Journal

T = TypeVar("T")

PAGE = 1000


async def pages(
    journal: Journal, read: Callable[[Books, T | None, int], list[T]], limit: int | None
) -> list[T]:
    """Calls `read(books, last item so far, size)` until `limit` items are in or a page falls short."""
    left = None if limit is None else whole(limit, "limit")
    items: list[T] = []
    while size := PAGE if left is None else min(PAGE, left - len(items)):
        page = await journal.read(partial(_page, read, items[-1] if items else None, size))
        items += page
        if len(page) < size:
            break
    return items


def _page(
    read: Callable[[Books, T | None, int], list[T]], last: T | None, size: int, books: Books
) -> list[T]:
    return read(books, last, size)
