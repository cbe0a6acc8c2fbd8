"""A queue file that wakeful did not write, as changes to the store's series.

An item is compared with what it held when it was written or last read, never with the series as it is
now, so only what someone edited is applied. Progress, history and spend are not in the file at all.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ....actors.books.books import Books
from ....kernel.errors import Conflict, InvalidInput, shown
from ....kernel.ports import Transaction
from ....kernel.settings import Settings
from ....kernel.state.rows import Row
from ....kernel.state.series import BROKEN
from . import changing
from .index import LISTED, Index
from .items import KEPT, extras_in, id_in, made_up_id
from .listing import Lister, kept_for
from .stamps import Aspects, Stamp, aspects_of, stamp_on

CAUSE = "queue_file"  # of the alerts raised here

_COPIES = 4  # edited copies of one item that are remembered, besides the one with no stamp


class Entry(NamedTuple):
    id: str
    item: Any
    stamp: Stamp | None
    problem: str | None = None


def alert(tx: Transaction, text: str) -> None:
    books = Books(tx, Settings(), {}, itertools.count(), 0)
    books.alert(None, CAUSE, text)
    books.flush()


class Reading:
    """One reading of an edited file, inside a transaction."""

    def __init__(self, tx: Transaction, index: Index, name: str, items: Sequence[Any]) -> None:
        self.books = Books(tx, Settings(), {}, itertools.count(), 0)
        self.outdated = False  # the file shows something that is not so, and should be rewritten soon
        self._index = index
        self._name = name
        self._lister = Lister()
        self._entries = _identify(items, index.store_id)
        self._revision = max((entry.stamp.revision for entry in self._entries if entry.stamp), default=0)
        self._copy = f"{index.store_id}:{self._revision}"  # shared by all saves of one copy of the file
        self._nameless = False  # an unreadable item has lost its id, and may be any that is missing
        self._ignored: list[str] = []

    def apply(self) -> None:
        books, ids = self.books, [entry.id for entry in self._entries]
        rows, kept = {row[1]: row for row in books.tx.by_id(ids)}, kept_for(books.tx, ids)
        missing = self._index.listed.keys() - {row[0] for row in rows.values()}
        self._nameless = bool(missing) and any(
            id_in(entry.item) is None and entry.id not in rows and not changing.readable(books, entry.item)
            for entry in self._entries
        )
        self._remove(books.tx.series(sorted(missing)))  # first, since it frees names
        numbers = iter(books.tx.allocate(len(ids) - len(rows)))
        for entry in self._entries:
            if row := rows.get(entry.id):
                self._known(entry, row, kept.get(entry.id, {}))
            elif entry.stamp or entry.id in kept:  # it has expired, or was destroyed
                self._finished(entry, self._base(entry, kept.get(entry.id, {})))
            else:
                self._change(entry, next(numbers), None, {}, None)
        self._tell(self._ignored, "have finished or were cancelled, and were not brought back. Give a new id")
        self.outdated |= self._revision != self._index.standing.written
        books.flush()

    def _base(self, entry: Entry, kept: dict[str, Any]) -> Aspects | None:
        """What the item held before this edit, if that is known."""
        if seen := kept.get("seen", {}).get(entry.stamp.text if entry.stamp else ""):
            return Aspects(*seen)
        return entry.stamp.aspects if entry.stamp else None

    def _finished(self, entry: Entry, base: Aspects | None, *, removed: bool = False) -> None:
        self.outdated = True
        if removed or entry.stamp is None or base != aspects_of(entry.item):
            self._ignored.append(entry.id)

    def _known(self, entry: Entry, row: Row, kept: dict[str, Any]) -> None:
        base = self._base(entry, kept)
        edited = base != aspects_of(entry.item)
        if row[2] not in LISTED and not (edited and changing.revivable(self.books, row, entry.item, base)):
            self._finished(entry, base, removed=kept.get("removed", False))
        elif edited:
            present = aspects_of(self._lister.item(row, kept.get("extras", {})))
            if row[2] == BROKEN and "before" in kept:
                base = Aspects(*kept["before"])
            elif entry.stamp and base == entry.stamp.aspects and present.definition != base.definition:
                if aspects_of(entry.item).definition != base.definition:
                    self._tell([entry.id], "were edited in an older copy, which has replaced a later change")
            self._change(entry, row[0], row, kept, base or present)

    def _change(
        self, entry: Entry, n: int, row: Row | None, kept: dict[str, Any], base: Aspects | None
    ) -> None:
        books, aspects = self.books, aspects_of(entry.item)
        seen = kept.get("seen", {})
        seen = {key: seen[key] for key in ("", *list(seen)[-_COPIES:]) if key in seen}
        note: dict[str, Any] = {"seen": seen | {entry.stamp.text if entry.stamp else "": list(aspects)}}
        if row is None or kept.get("copy") == self._copy or row[2] not in LISTED:
            note["copy"] = self._copy
        try:
            if entry.problem:
                raise Conflict(entry.problem)
            if row is None or base is None:
                changing.add(books, n, entry.id, entry.item)
            else:
                edited = Aspects(*(new != old for new, old in zip(aspects, base, strict=True)))
                changing.edit(books, row, entry.item, edited)
            note["extras"] = extras_in(entry.item)
            if typo := changing.misspelt(note["extras"].keys() - kept.get("extras", {}).keys()):
                self._tell([entry.id], f"have a key that is kept but has no effect: {typo}")
        except (InvalidInput, Conflict) as error:
            changing.set_aside(
                books, n, entry.id, row, entry.item, f"its item in the queue file is wrong: {error}"
            )
            note |= {"extras": kept.get("extras", {}), "unreadable": entry.item}
            if base is not None:
                note["before"] = list(base)
        books.put_note(KEPT + entry.id, note)

    def _remove(self, rows: Sequence[Row]) -> None:
        """Cancels the series that were in this copy of the file, and keeps those that came after it."""
        books, kept = self.books, kept_for(self.books.tx, [row[1] for row in rows])
        written = self._index.standing.written
        cancelled, paused, spared = [], [], []
        for row in rows:
            note, since = kept.get(row[1], {}), self._index.listed[row[0]]
            was_here = since <= self._revision or note.get("copy") == self._copy
            if row[2] == BROKEN and "unreadable" in note and (was_here or since <= written):
                changing.remove(books, row)
                books.drop_note(KEPT + row[1])
            elif was_here and not self._nameless:
                changing.remove(books, row)
                books.put_note(KEPT + row[1], note | {"removed": True})
                cancelled.append(row[1])
            elif was_here or (since <= written and not self._entries):
                changing.pause(books, row)
                paused.append(row[1])
            elif since <= written:
                spared.append(row[1])
        self.outdated |= len(cancelled) < len(rows)
        self._tell(cancelled, "were removed from it, and are cancelled")
        self._tell(paused, "are missing from it, perhaps by accident, and are paused. Resume or cancel them")
        self._tell(spared, "are missing from it because it is an older copy. They were kept")

    def _tell(self, ids: list[str], what: str) -> None:
        if ids:
            more = f" and {len(ids) - 10:,} more" if len(ids) > 10 else ""
            text = f"{self._name} was edited. These series {what}: {', '.join(ids[:10])}{more}."
            self.books.alert(None, CAUSE, text)


def _identify(items: Sequence[Any], store_id: str) -> list[Entry]:
    entries: dict[str, Entry] = {}
    repeats: Counter[str] = Counter()
    for item in items:
        series_id, problem = id_in(item) or "", None
        if series_id in entries:
            problem = f"an earlier item has the id {shown(series_id)} too. Give this one its own."
        if problem or not series_id:
            first = made_up_id(item, 0)
            while (series_id := made_up_id(item, repeats[first])) in entries:
                repeats[first] += 1
        stamp = stamp_on(item, store_id, series_id)
        entries[series_id] = Entry(series_id, item, stamp if stamp and stamp.ours else None, problem)
    return list(entries.values())
