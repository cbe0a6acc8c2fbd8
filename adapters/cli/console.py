"""What `serve` prints. A thread writes it, so a full pipe or a stopped terminal never holds up a run."""

import logging
import os
import queue
import threading
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from operator import itemgetter

from ...kernel.model.snapshots import Event, Outcome, Run
from ...kernel.time import units
from . import screens
from .terminal import escaped, one_line

_END, STDOUT, STDERR = 0, 1, 2
BACKLOG = 10_000


class Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.SimpleQueue[tuple[int, str]] = queue.SimpleQueue()
        self._dropped = 0
        self._writer = threading.Thread(target=self._write, name="wakeful console", daemon=True)
        self._writer.start()

    def say(self, text: str, stream: int = STDOUT) -> None:
        lost = f"({self._dropped:,} lines were dropped because the output was not read)\n" * bool(
            self._dropped
        )
        if self._lines.qsize() < BACKLOG:
            self._lines.put((stream, f"{lost}{escaped(text)}\n"))
            self._dropped = 0
        else:
            self._dropped += 1

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            self.say(self.format(record))
        else:
            self.say(f"{record.levelname.title()}: {self.format(record)}", STDERR)

    def drain(self, seconds: float = 2.0) -> None:
        """Writes what is waiting, if that takes no longer than this, and stops."""
        self._lines.put((_END, ""))
        self._writer.join(seconds)

    def _write(self) -> None:
        """All that waits goes in one write, since each takes the GIL from the scheduler."""
        while True:
            waiting = [self._lines.get(), *(self._lines.get() for _ in range(self._lines.qsize()))]
            for stream, lines in groupby(waiting, key=itemgetter(0)):
                if stream == _END:
                    return
                encoding = os.device_encoding(stream) or "utf-8"
                data = "".join(text for _, text in lines).encode(encoding, "backslashreplace")
                with suppress(OSError):  # nobody reads any more, and the schedules must go on
                    while data:
                        data = data[os.write(stream, data) :]


class RunLog:
    """An observer that prints a line for each run that ends."""

    def __init__(self, console: Console, tz: str, unmetered_cap: int | None, *, quiet: bool) -> None:
        self._console = console
        self._zone = units.zone(tz)
        self._cap = unmetered_cap
        self._quiet = quiet
        self._warned = False

    def __call__(self, event: Event) -> None:
        run = event.run
        if event.kind != "ended" or run is None:
            return
        if not self._quiet:
            self._console.say(self._line(run, event.at))
        if not self._warned and _unmetered(run):
            self._warned = True
            held = (
                "Nothing limits such calls, because of --max-unmetered-calls."
                if self._cap is None
                else f"Each series is held to {self._cap:,} such calls a day (--max-unmetered-calls)."
            )
            self._console.say(f"The agent reported no cost, so dollar ceilings cannot meter it. {held}")

    def _line(self, run: Run, at: datetime) -> str:
        detail = screens.detail(run) or (f"woke {run.session}" if run.session else "")
        return (
            f"{at.astimezone(self._zone):%Y-%m-%d %H:%M:%S %Z}  {run.name or run.series_id:<16}  "
            f"{run.outcome:<7}  {screens.took(run):>5}  {screens.cost(run):<7}  {one_line(detail, 160)}"
        ).rstrip()


def _unmetered(run: Run) -> bool:
    return run.usd is None and run.outcome in (Outcome.OK, Outcome.SILENT)
