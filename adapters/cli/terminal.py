"""Writing to the terminal. Data goes to stdout and remarks to stderr, and no text can steer either."""

import re
import shutil
import sys
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from ...kernel import codec
from ..display.views import view

# Controls, line separators, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    **dict.fromkeys(("ok", "active"), "green"),
    **dict.fromkeys(("paused", "skipped", "cancelled", "over_budget"), "yellow"),
    **dict.fromkeys(("failed", "timed_out", "crashed", "broken", "alert"), "red"),
    "running": "cyan",
}
_TINTED = ("STATUS", "OUTCOME", "LAST RUN", "KIND")


def escaped(text: str) -> str:
    """Keeps newlines and tabs, and spells out whatever else a terminal would obey."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int) -> str:
    line = escaped(" ".join(text[: limit * 8].split()))
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def say(text: str = "") -> None:
    _echo(escaped(text))


def _echo(text: str) -> None:
    """Spells out what stdout's encoding lacks. On Windows, that of a pipe or a file is not UTF-8."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def remark(text: str) -> None:
    click.echo(escaped(text), err=True)


def confirm(question: str, stake: str) -> None:
    """Ends the command unless the answer is yes. `stake` says why a script must give --yes."""
    if not sys.stdin.isatty():
        raise click.UsageError(f"{stake}, and there is no terminal to ask. Add --yes.")
    click.confirm(escaped(question), abort=True, err=True)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def json_bytes(value: Any, *, pretty: bool = False) -> bytes:
    text = (codec.pretty if pretty else codec.dumps)(view(value))
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def say_json(value: Any) -> None:
    click.echo(json_bytes(value, pretty=True))


def say_pairs(pairs: Iterable[tuple[str, str | None]], write: Callable[[str], None] = say) -> None:
    """Labels and values, without the empty ones. A value's further lines stay in its column."""
    kept = [(label, value) for label, value in pairs if value]
    width = max(len(label) for label, _ in kept) + 2
    for label, value in kept:
        write(f"  {label:<{width}}" + value.rstrip().replace("\n", "\n  " + " " * width))


class Table:
    """Rows in columns, a page at a time. The last column is cut to fit a terminal."""

    def __init__(self, *headers: str) -> None:
        self._headers = headers
        self._widths = [len(header) for header in headers]
        self._begun = False

    def say(self, rows: Iterable[Sequence[str]]) -> None:
        cells = [[one_line(cell, 200) for cell in row] for row in rows]
        for row in cells:
            self._widths = list(map(max, self._widths, map(_width, row)))
        room = 120
        if sys.stdout.isatty():
            room = max(shutil.get_terminal_size().columns - sum(width + 2 for width in self._widths[:-1]), 30)
        lines = [] if self._begun else [click.style(self._line(self._headers, room), bold=True)]
        self._begun = True
        _echo("\n".join(lines + [self._line(row, room) for row in cells]))

    def _line(self, row: Sequence[str], room: int) -> str:
        line = ""
        for header, width, cell in zip(self._headers, self._widths, row[:-1], strict=False):
            colour = header in _TINTED and _COLOURS.get(cell.partition(" ")[0])
            line += (click.style(cell, fg=colour) if colour else cell) + " " * (width + 2 - _width(cell))
        return (line + one_line(row[-1], room)).rstrip()


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


@contextmanager
def progress(what: str) -> Iterator[Callable[[int], None]]:
    """Counts a long job's work on stderr: in place on a terminal, otherwise a line every few seconds."""
    live = sys.stderr.isatty()
    pause = 0.25 if live else 2.0
    started = last = time.monotonic()

    def report(done: int) -> None:
        nonlocal last
        if time.monotonic() - last >= pause:
            last = time.monotonic()
            click.echo(("\r" if live else "") + f"{what}: {done:,}", err=True, nl=not live)

    try:
        yield report
    finally:
        if live and last != started:
            click.echo("\r\x1b[K", err=True, nl=False)
