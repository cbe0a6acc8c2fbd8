"""Removes the transcripts of spawned runs. Callers hold the folder's lock."""

from contextlib import closing, suppress
from pathlib import Path

from ...kernel.errors import StoreError
from ...kernel.ports import SessionState
from .owned import MARK
from .transcript_file import TranscriptFile

SWEEPS = 30  # in one `age`


def keep_newest(series: Path, count: int) -> None:
    paths = list(series.glob("*.jsonl"))
    if len(paths) > count:
        paths.sort(key=lambda path: path.stat().st_mtime_ns)
        for path in paths[:-count]:
            _remove(path, even_if_live=False)


def horizon(spawned: Path, now: float, age: float) -> float | None:
    """If a sweep is due, the time before which files have expired.

    A file is old only once a full set of sweeps has passed since, so a jump of the clock, which brings
    on one sweep, removes next to nothing.
    """
    record = spawned / "sweeps"
    try:
        sweeps = [at for at in map(float, record.read_text().split()) if at <= now]
    except (FileNotFoundError, ValueError):
        sweeps = []
    if sweeps and now - sweeps[-1] < age / SWEEPS:
        return None
    record.touch(0o600)
    record.write_text("\n".join(map(str, [*sweeps[-SWEEPS:], now])))
    return sweeps[-SWEEPS] if len(sweeps) >= SWEEPS else None


def drop_older(series: Path, before: float) -> None:
    for path in series.glob("*.jsonl"):
        if path.stat().st_mtime < before:
            _remove(path, even_if_live=True)
    drop_if_empty(series)


def drop_if_empty(series: Path) -> None:
    """A series' folder, with the mark of its owner."""
    if not any(series.glob("*.jsonl")):
        with suppress(OSError):
            for mark in series.glob(MARK + "*"):
                mark.unlink()
            series.rmdir()


def _remove(path: Path, *, even_if_live: bool) -> None:
    with suppress(StoreError), closing(TranscriptFile(path, write=False)) as file:  # not ours: left alone
        if not (file.in_turn() if even_if_live else file.state() is SessionState.LIVE):
            path.unlink()
