"""Listings of any length, printed a page at a time."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import click
from attrs import frozen

from .commands import json_option, options
from .terminal import Table, json_bytes, remark

T = TypeVar("T")

PAGE = 1000
FIRST_SCREEN = 50

listing_options = options(
    click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Print at most this many."),
    click.option("--after", metavar="CURSOR", help="Go on from where an earlier listing stopped."),
    click.option(
        "--all",
        "everything",
        is_flag=True,
        help=f"Do not stop a table at {FIRST_SCREEN} rows. JSON never stops.",
    ),
    json_option,
)


@frozen
class Listing:
    limit: int | None
    after: str | None
    everything: bool
    as_json: bool

    async def say(
        self,
        fetch: Callable[..., Awaitable[list[T]]],
        *,
        cursor: Callable[[T], str],
        table: Table,
        row: Callable[[T], Sequence[str]],
        empty: str,
    ) -> None:
        """`fetch(limit=, after=)` reads a page."""
        left = self.limit or (None if self.everything or self.as_json else FIRST_SCREEN)
        after, count, more = self.after, 0, True
        while more and count != left:
            size = PAGE if left is None else min(PAGE, left - count)
            page = await fetch(limit=size + 1, after=after)
            more, page = len(page) > size, page[:size]
            if not page:
                break
            if self.as_json:
                click.echo((b",\n" if count else b"[\n") + b",\n".join(map(json_bytes, page)), nl=False)
            else:
                table.say(map(row, page))
            after, count = cursor(page[-1]), count + len(page)
        if self.as_json:
            click.echo(b"\n]" if count else b"[]")
        elif not count:
            remark(empty)
        elif more:
            remark(f"There are more. Add --all, or --after {after} for the next page.")
