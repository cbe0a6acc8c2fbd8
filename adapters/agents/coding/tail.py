"""Following files of JSON lines while a program writes them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..answers import json_value
from .turn import Event


class Tails:
    """Remembers how far each file has been read."""

    def __init__(self) -> None:
        self._read: dict[Path, int] = {}

    def skip(self, paths: Iterable[Path]) -> None:
        """Passes over what these hold now, which earlier runs wrote."""
        for path in paths:
            with suppress(FileNotFoundError):
                self._read[path] = path.stat().st_size

    def lines_in(self, path: Path) -> Iterator[bytes]:
        """The whole lines that are new."""
        start = self._read.get(path, 0)
        if not path.is_file() or path.stat().st_size <= start:
            return
        with path.open("rb") as file:
            file.seek(start)
            while (line := file.readline()).endswith(b"\n"):
                self._read[path] = file.tell()
                yield line

    def events_in(self, path: Path, holding: bytes = b"") -> Iterator[Event]:
        """Those of them that are JSON objects. Only lines `holding` some text are parsed."""
        for line in self.lines_in(path):
            if holding in line and isinstance(event := json_value(line), dict):
                yield event
