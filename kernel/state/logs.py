"""A run's log, as pages of lines. The first pages and the last are kept, so that its size is bounded."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from .. import codec
from ..model.snapshots import LogLine
from ..time.units import to_datetime
from .rows import DAMAGE, LogRow

MAX_LINE = 4000  # characters, as is the next
PAGE_SIZE = 8000
FIRST_PAGES = 4
LAST_PAGES = 28

LEFT_OUT = "[the log is too long, and lines are left out here]"
LINE_OVERHEAD = 24  # what its time takes, so that empty lines fill a page too


class Line(NamedTuple):
    at: int
    text: str


class Position(NamedTuple):
    """Of a line in its log."""

    page: int
    line: int


def page_row(n: int, ordinal: int, page: int, lines: Sequence[Line]) -> LogRow:
    return LogRow(n, ordinal, page, lines[0].at, codec.dumps_rows(lines))


def kept_pages(count: int) -> set[int]:
    """Those that are kept of a log that has had this many."""
    return {*range(min(count, FIRST_PAGES)), *range(max(count - LAST_PAGES, 0), count)}


def lines_of(rows: Sequence[LogRow], after: Position) -> Iterator[LogLine]:
    """From the page of `after` on. A line of its own marks where pages are missing."""
    expected = after.page
    for row in rows:
        if row.part > expected:
            yield LogLine(to_datetime(row.at), LEFT_OUT, f"{row.part}_-1")
        expected = row.part + 1
        with suppress(*DAMAGE):
            for index, (at, text) in enumerate(codec.loads(row.body)):
                if (row.part, index) > after:
                    yield LogLine(to_datetime(at), str(text), f"{row.part}_{index}")
