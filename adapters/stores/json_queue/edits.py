"""A queue file that wakeful did not write, as changes to the store's series.

An item is compared with what it held when it was written or last read, never with the series as it is
now, so only what someone edited is applied. Progress, history and spend are not in the file at all.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ....actors.transactions.work import UnitOfWork
from ....kernel.errors import Conflict, InvalidInput, shown
from ....kernel.model.options import HOST_ONLY
from ....kernel.model.snapshots import EntryKind
from ....kernel.rules.telling import trouble_topic
from ....kernel.settings import Settings
from ....kernel.state import notes
from ....kernel.state.entries import Notice
from ....kernel.state.rows import SeriesRow
from ....kernel.state.series import BROKEN
from . import changing, definitions, moving_times
from .chains import in_stages
from .index import LISTED, Index, JournalTransaction
from .items import ItemNote, extras_in, id_in, item_notes, made_up_id, own_keys_in, without
from .listing import Lister, series_with
from .stamps import STAMP, Aspects, Stamp, aspects_of, edited_since, stamp_on

CAUSE = "queue_file"  # of the alerts raised here

_COPIES = 4  # edited copies of one item that are remembered, besides the one with no stamp
_WORKPLACE = ("agent", "model", *HOST_ONLY)
_REFUSED = (InvalidInput, Conflict)


class FileItem(NamedTuple):
    """An item, with the id of its series."""

    id: str
    item: Any
    stamp: Stamp | None
    problem: str | None = None

    @property
    def stamp_text(self) -> str:
        return self.stamp.text if self.stamp else ""


class Steps:
    """The changes that the queue makes by itself in one transaction. A step that raises is undone."""

    def __init__(self, tx: JournalTransaction) -> None:
        self.tx = tx
        self.alerts: list[str] = []
        self._serial = itertools.count()

    @contextmanager
    def step(self) -> Iterator[UnitOfWork]:
        with self.tx.savepoint():
            yield (work := UnitOfWork(self.tx, Settings(), serial=self._serial))
            work.flush()
        self.alerts += work.alerts.texts

    def alert(self, text: str) -> None:
        with self.step() as work:
            work.post(Notice(EntryKind.ALERT, text, CAUSE))


def retry_over_ceiling(steps: Steps) -> None:
    """Brings back each series whose item was refused for a run budget that now fits under its ceilings."""
    _retry(steps, "run_budget", "its run_budget now fits")


def _retry(steps: Steps, field: str, because: str) -> None:
    """Tries again the items that were refused for `field`."""
    rows = {row.id: row for row in series_with(steps.tx, BROKEN)}
    found = item_notes(steps.tx, list(rows))
    items = {key: note["unreadable"] for key, note in found.items() if note.get("refused") == field}
    for series_id in itertools.chain.from_iterable(in_stages(items)):
        item, note = items[series_id], found[series_id]
        own = own_keys_in(item, note.get("extras", {}))
        with suppress(*_REFUSED), steps.step() as work:
            edited = edited_since(Aspects(*note.get("before", [0] * 4)), item)
            fixed = moving_times.fix(without(item, own), note.get("times", {}), work.now)
            changing.edit(work, rows[series_id], fixed.item, edited)
            _put_note(work, series_id, _remembered(note) | _accepted(item, own, fixed))
            text = f"Series {series_id} is back, because {because}."
            notice = Notice(EntryKind.ALERT, text, "recovered", topic=trouble_topic(series_id))
            work.post(notice, series_id=series_id)


class FileEdit:
    """One reading of an edited file, inside a transaction."""

    def __init__(self, steps: Steps, index: Index, name: str, items: Sequence[Any]) -> None:
        self.outdated = False  # the file shows something that is not so, and should be rewritten soon
        self._steps, self._tx = steps, steps.tx
        self._index = index
        self._name = name
        self._lister = Lister()
        self._items = _identify(items, index.store_id)
        self._revision = max((each.stamp.revision for each in self._items if each.stamp), default=0)
        self._copy = f"{index.store_id}:{self._revision}"  # shared by all saves of one copy of the file
        self._ignored: list[str] = []
        self._misspelt: list[tuple[str, str]] = []

    def apply(self) -> None:
        """Removals go first and additions last, so that a name can pass from one item to another."""
        ids = [each.id for each in self._items]
        rows, found = {row.id: row for row in self._tx.by_id(ids)}, item_notes(self._tx, ids)
        if missing := self._index.listed.keys() - {row.n for row in rows.values()}:
            self._remove(self._tx.series(sorted(missing)), doubtful=self._has_nameless(rows))
        new = [each for each in self._items if not (each.id in rows or each.stamp or found[each.id])]
        numbers = dict(zip((each.id for each in new), self._tx.allocate(len(new)), strict=True))
        by_id = dict(zip(ids, self._items, strict=True))
        for stage in in_stages({each.id: each.item for each in self._items}):
            for each in map(by_id.__getitem__, stage):
                if row := rows.get(each.id):
                    self._known(each, row, found[each.id])
                elif each.id not in numbers:  # it has expired, or was destroyed
                    self._finished(each, _base(each, found[each.id]))
            self._add({numbers[key]: by_id[key] for key in stage if key in numbers})
        _retry(self._steps, "after_series", "the series that it follows is there now")
        self._tell(
            [each.id for each in new if _is_copied_with_workplace(each.item)],
            f"came from another queue, and their keys among {', '.join(_WORKPLACE)} are read as options",
        )
        for series_id, typo in self._misspelt:
            self._tell([series_id], f"have a key that is kept but has no effect: {typo}")
        self._tell(self._ignored, "have finished or were cancelled, and were not brought back. Give a new id")
        self.outdated |= self._revision != self._index.file.written

    def _has_nameless(self, rows: dict[str, SeriesRow]) -> bool:
        """Whether an unreadable item has lost its id, and so may be any that is missing."""
        return any(
            id_in(each.item) is None
            and each.id not in rows
            and not definitions.readable(each.item, self._tx.now)
            for each in self._items
        )

    def _finished(self, each: FileItem, base: Aspects | None, *, removed: bool = False) -> None:
        self.outdated = True
        if removed or each.stamp is None or base != aspects_of(each.item):
            self._ignored.append(each.id)

    def _known(self, each: FileItem, row: SeriesRow, kept: ItemNote) -> None:
        base, aspects = _base(each, kept), aspects_of(each.item)
        edited = base != aspects
        if row.status not in LISTED and not (
            edited and changing.revivable(row, each.item, base, self._tx.now)
        ):
            self._finished(each, base, removed=kept.get("removed", False))
        elif edited:
            present = aspects_of(self._lister.item(row, kept.get("extras", {})))
            if row.status == BROKEN and "before" in kept:
                base = Aspects(*kept["before"])
            elif each.stamp and base == each.stamp.aspects:
                if base.definition not in (present.definition, aspects.definition):
                    self._tell([each.id], "were edited in an older copy, which has replaced a later change")
            self._edit(each, row, kept, base or present)

    def _edit(self, each: FileItem, row: SeriesRow, kept: ItemNote, base: Aspects) -> None:
        listed_anew = row.status == BROKEN or row.status not in LISTED
        note = self._note(each, kept, in_this_copy=listed_anew or kept.get("copy") == self._copy)
        own = own_keys_in(each.item, note["extras"], self._lister.item(row, {}))
        try:
            with self._steps.step() as work:
                _check_id(each)
                fixed = moving_times.fix(without(each.item, own), note.get("times", {}), work.now)
                changing.edit(work, row, fixed.item, edited_since(base, each.item))
                self._accept(work, each, note, own, fixed)
        except _REFUSED as error:
            with self._steps.step() as work:
                changing.set_aside(work, row, _problem(error))
                _put_note(work, each.id, note | _refusal(each, error) | {"before": list(base)})

    def _add(self, items: Mapping[int, FileItem]) -> None:
        """All in one step, since there may be very many and one that is refused has changed nothing."""
        with self._steps.step() as work:
            for n, each in items.items():
                note = self._note(each, {}, in_this_copy=True)
                try:
                    _check_id(each)
                    fixed = moving_times.fix(each.item, {}, work.now)
                    changing.add(work, n, each.id, fixed.item)
                    self._accept(work, each, note, {}, fixed)
                except _REFUSED as error:
                    changing.add_stand_in(work, n, each.id, each.item, _problem(error))
                    _put_note(work, each.id, note | _refusal(each, error))

    def _note(self, each: FileItem, kept: ItemNote, *, in_this_copy: bool) -> ItemNote:
        """The part of its note that is the same whether or not the item is refused."""
        seen = kept.get("seen", {})
        seen = {key: seen[key] for key in ("", *list(seen)[-_COPIES:]) if key in seen}
        seen[each.stamp_text] = list(aspects_of(each.item))
        note = ItemNote(seen=seen, extras=kept.get("extras", {}), times=kept.get("times", {}))
        return note | {"copy": self._copy} if in_this_copy else note

    def _accept(
        self, work: UnitOfWork, each: FileItem, note: ItemNote, own: dict[str, Any], fixed: moving_times.Fixed
    ) -> None:
        accepted = _accepted(each.item, own, fixed)
        if typo := definitions.misspelt(accepted["extras"].keys() - note["extras"].keys()):
            self._misspelt.append((each.id, typo))
        self.outdated |= fixed.had_any or "scheduled_for" not in each.item  # jcode needs that key
        _put_note(work, each.id, note | accepted)

    def _remove(self, rows: Sequence[SeriesRow], *, doubtful: bool) -> None:
        """Cancels the series that were in this copy of the file, and keeps those that came after it."""
        found, written = item_notes(self._tx, [row.id for row in rows]), self._index.file.written
        cancelled, paused, spared = [], [], []
        with self._steps.step() as work:
            for row in rows:
                note, since = found[row.id], self._index.listed[row.n]
                was_here = since <= self._revision or note.get("copy") == self._copy
                if row.status == BROKEN and "unreadable" in note and (was_here or since <= written):
                    changing.remove(work, row)
                    work.notes.drop(notes.ITEM, row.id)
                elif was_here and not doubtful:
                    changing.remove(work, row)
                    _put_note(work, row.id, note | {"removed": True})
                    cancelled.append(row.id)
                elif was_here or (since <= written and not self._items):
                    changing.pause(work, row)
                    paused.append(row.id)
                elif since <= written:
                    spared.append(row.id)
        self.outdated |= len(cancelled) < len(rows)
        self._tell(cancelled, "were removed from it, and are cancelled")
        self._tell(paused, "are missing from it, perhaps by accident, and are paused. Resume or cancel them")
        self._tell(spared, "are missing from it because it is an older copy. They were kept")

    def _tell(self, ids: list[str], what: str) -> None:
        if ids:
            more = f" and {len(ids) - 10:,} more" if len(ids) > 10 else ""
            self._steps.alert(f"{self._name} was edited. These series {what}: {', '.join(ids[:10])}{more}.")


def _identify(items: Sequence[Any], store_id: str) -> list[FileItem]:
    found: dict[str, FileItem] = {}
    repeats: Counter[str] = Counter()
    for item in items:
        series_id, problem = id_in(item) or "", None
        if series_id in found:
            problem = f"an earlier item has the id {shown(series_id)} too. Give this one its own."
        if problem or not series_id:
            first = made_up_id(item, 0)
            while (series_id := made_up_id(item, repeats[first])) in found:
                repeats[first] += 1
        stamp = stamp_on(item, store_id, series_id)
        found[series_id] = FileItem(series_id, item, stamp if stamp and stamp.ours else None, problem)
    return list(found.values())


def _is_copied_with_workplace(item: Any) -> bool:
    """Without its journal, nothing tells whether these keys were options where it was written."""
    return isinstance(item, dict) and STAMP in item and any(item.get(key) for key in _WORKPLACE)


def _check_id(each: FileItem) -> None:
    if each.problem:
        raise Conflict(each.problem)


def _base(each: FileItem, kept: ItemNote) -> Aspects | None:
    """What the item held before this edit, if that is known."""
    if seen := kept.get("seen", {}).get(each.stamp_text):
        return Aspects(*seen)
    return each.stamp.aspects if each.stamp else None


def _problem(error: Exception) -> str:
    return f"its item in the queue file is wrong: {error}"[:500].removesuffix(".")


def _accepted(item: dict[str, Any], own: dict[str, Any], fixed: moving_times.Fixed) -> ItemNote:
    return {"extras": extras_in(item) | own, "times": fixed.readings}


def _refusal(each: FileItem, error: Exception) -> ItemNote:
    return {"unreadable": each.item, "refused": error.field if isinstance(error, InvalidInput) else ""}


def _remembered(note: ItemNote) -> ItemNote:
    """The part of a note that outlasts a refusal."""
    return {"seen": note.get("seen", {}), "copy": note.get("copy", "")}


def _put_note(work: UnitOfWork, series_id: str, note: ItemNote) -> None:
    work.notes.put(notes.ITEM, series_id, dict(note))
