"""Whose a series' folder of spawned transcripts is. The store cannot say once the series has been deleted."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from ...kernel.errors import StoreError
from ...kernel.model.erasure import Erasure
from ..files.disk import sync_folder
from .transcript_file import TranscriptFile

MARK = "owner-"  # and a digest: the name of an empty file in the folder


def _mark_of(owner: str) -> str:
    return MARK + hashlib.sha256(owner.encode()).hexdigest()[:24]


def mark(series: Path, owner: str) -> None:
    (series / _mark_of(owner)).touch(0o600)


def folders_of(erasure: Erasure, spawned: Path) -> Iterator[Path]:
    """Those with the owner's mark, and those with none that were spawned from one of its sessions."""
    own, sessions = _mark_of(erasure.owner), set(erasure.sessions)
    for series in spawned.glob("*/"):
        with suppress(FileNotFoundError, NotADirectoryError, StoreError):  # it has expired, or is not ours
            names = os.listdir(series)
            if own in names:
                yield series
            elif names and not any(name.startswith(MARK) for name in names):
                with closing(TranscriptFile(series / names[0], write=False)) as file:
                    parent = file.parent
                if parent in sessions:
                    yield series


def remove(series: Path) -> None:
    """The mark goes last, in case this is cut short."""
    for path in list(series.glob("*.jsonl")):
        path.unlink()
    shutil.rmtree(series)
    sync_folder(series.parent)
