"""Reads JSON Lines from the end, so that the cost does not depend on a file's length."""

import os
from collections.abc import Iterator
from typing import Any

from ...kernel import codec

_BLOCK = 16 * 1024


def records_backwards(fd: int) -> Iterator[dict[str, Any]]:
    """The objects in a file, last first. A line that is torn or damaged is passed over."""
    for line in _lines_backwards(fd):
        try:
            record = codec.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict):
            yield record


def last_line_start(fd: int) -> int:
    """Where the last line that is not empty begins."""
    start = os.fstat(fd).st_size + 1
    for line in _lines_backwards(fd):
        start -= len(line) + 1
        if line:
            break
    return start


def _lines_backwards(fd: int) -> Iterator[bytes]:
    end, pieces = os.fstat(fd).st_size, list[bytes]()
    while end:
        start = max(end - _BLOCK, 0)
        first, *others = os.pread(fd, end - start, start).split(b"\n")
        for piece in reversed(others):
            yield b"".join([piece, *reversed(pieces)])
            pieces.clear()
        pieces.append(first)
        end = start
    yield b"".join(reversed(pieces))
