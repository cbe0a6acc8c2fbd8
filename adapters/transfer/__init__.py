"""A whole store as JSON Lines, and back into any other.

layout     the kinds of row in an export, and their columns
file       the header, the checksum, and checking a file
format1    the rows of a format 1 export, as those of the present format
exporting  a store's tables as rows
importing  rows into a store that may have some of its own
"""

import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import BinaryIO

from ...kernel.errors import StoreError
from ...kernel.ports import Store, Transaction
from ..stores import StoreLike, store_at
from . import file
from .exporting import rows_in
from .importing import Import
from .layout import COUNTED_AS, PAGE, ExportRow

__all__ = ["export_store", "import_store"]

BATCH = (
    4 << 20
)  # bytes that go in together. Each batch rewrites the index of words for its last thousand series.

Progress = Callable[[int], object]


def export_store(store: StoreLike, out: BinaryIO, *, progress: Progress | None = None) -> dict[str, int]:
    """Writes one snapshot of `store`, which may be in use. `progress` is told how many lines are done."""
    source = store_at(store)
    if (path := getattr(source, "path", None)) is not None and not path.exists():
        raise StoreError(f"{source.name} does not exist, so there is nothing to export. Check the path.")
    counts = dict.fromkeys(COUNTED_AS.values(), 0)
    with closing(_snapshot(source)) as rows:
        file.write(out, _pages(rows, counts, progress), counts)
    return counts


def import_store(store: StoreLike, source: BinaryIO, *, progress: Progress | None = None) -> dict[str, int]:
    """Adds all of an export to `store` in one transaction, or raises and adds none of it.

    The file is checked into a temporary copy first, so a slow pipe never holds the store's locks.
    """
    target, counts = store_at(store), dict.fromkeys(COUNTED_AS.values(), 0)
    with tempfile.TemporaryFile() as copy:
        checksum = file.check(source, copy)
        copy.seek(0)
        with _transaction(target, write=True) as tx:
            arriving = Import(tx, target)
            while lines := copy.readlines(BATCH):
                arriving.take(list(chain.from_iterable(_pages(map(file.decoded, lines), counts, progress))))
            arriving.finish(checksum if counts["inbox"] or counts["transcripts"] else None)
    return counts


@contextmanager
def _transaction(store: Store, *, write: bool) -> Iterator[Transaction]:
    store.open()
    try:
        with store.transaction(time.time_ns() // 1000, write=write) as tx:
            yield tx
    finally:
        store.close()


def _snapshot(store: Store) -> Generator[ExportRow, None, None]:
    """A generator, so that an error in writing the rows out is not taken for the store's."""
    with _transaction(store, write=False) as tx:
        yield from rows_in(tx)


def _pages(
    rows: Iterator[ExportRow], counts: dict[str, int], progress: Progress | None
) -> Iterator[list[ExportRow]]:
    while page := list(islice(rows, PAGE)):
        yield page
        for row in page:
            counts[COUNTED_AS[row.kind]] += 1
        if progress:
            progress(sum(counts.values()))
