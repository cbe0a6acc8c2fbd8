"""A whole store as JSON Lines, and back into any other.

The file is a header, each series followed by its runs, the inbox, the notes (the ledger among them),
and a last line with a checksum. It holds no series numbers, since each store gives out its own.
"""

import hashlib
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from operator import itemgetter
from typing import Any, BinaryIO

from ..actors.books.books import read_note
from ..actors.books.claiming import HOLD, STUCK
from ..actors.books.tick import ASK_REWIND, ASK_STOP
from ..actors.courier import BATCH
from ..kernel import codec
from ..kernel.errors import Conflict, InvalidInput, StoreError, shown
from ..kernel.ports import Changes, Store, Transaction
from ..kernel.rules import ledger
from ..kernel.state.notes import CLOCK, TALLY, UPTIME
from ..kernel.state.rows import Row
from ..kernel.state.series import ARCHIVED, DESTROYED
from ..kernel.state.waits import ACCOUNT, NODE
from .stores import StoreLike, store_at
from .stores.migrations.format1 import COLUMNS

FORMAT = 1
MAX_LINE = 64 << 20

Progress = Callable[[int], object]
Line = tuple[str, dict[str, Any]]  # a kind and its columns

_PAGE = 500
_IMPORTED = "imported:"  # note of an export whose inbox entries have come in, by its checksum
_LOCAL_NOTES = (TALLY, NODE, BATCH, HOLD, ASK_STOP, _IMPORTED)  # about processes, or worked out again
_COUNTED_AS = {"series": "series", "run": "runs", "entry": "inbox", "note": "notes"}
_LINES = {
    "series": (*COLUMNS["schedules"][1:], *COLUMNS["progress"][1:]),
    "run": COLUMNS["runs"][1:],
    "entry": (*(column for column in COLUMNS["inbox"] if column != "n"), "series"),
    "note": COLUMNS["notes"],
}
_OPTIONAL = frozenset(("anchor", "finished_at", "wake_at"))
_NUMBERS = _OPTIONAL | {"created_at", "boot", "priority", "ordinal", "at", "ready_at"}
_NO_PROGRESS = (1, 0, "", "", "", "")  # due and unreadable, so the series will be set aside


def export_store(store: StoreLike, out: BinaryIO, *, progress: Progress | None = None) -> dict[str, int]:
    """Writes one snapshot of `store`, which may be in use. `progress` is told how many lines are done."""
    source = store_at(store)
    if (path := getattr(source, "path", None)) is not None and not path.exists():
        raise StoreError(f"{source.name} does not exist, so there is nothing to export. Check the path.")
    counts, checksum = dict.fromkeys(_COUNTED_AS.values(), 0), hashlib.sha256()
    with closing(_snapshot(source)) as lines:
        out.write(codec.dumps({"wakeful_export": FORMAT}).encode() + b"\n")
        for page in _pages(lines, counts, progress):
            data = "".join(codec.dumps({kind: values}) + "\n" for kind, values in page).encode()
            checksum.update(data)
            out.write(data)
    out.write(codec.dumps({"end": counts, "sha256": checksum.hexdigest()}).encode() + b"\n")
    out.flush()
    return counts


def import_store(store: StoreLike, source: BinaryIO, *, progress: Progress | None = None) -> dict[str, int]:
    """Adds all of an export to `store` in one transaction, or raises and adds none of it.

    The file is checked into a temporary copy first, so a slow pipe never holds the store's locks.
    """
    target, counts = store_at(store), dict.fromkeys(_COUNTED_AS.values(), 0)
    with tempfile.TemporaryFile() as spool:
        checksum = _check(source, spool.write)
        spool.seek(0)
        with _transaction(target, write=True) as tx:
            arrival = _Arrival(tx, target)
            for page in _pages((codec.loads(line).popitem() for line in spool), counts, progress):
                arrival.take(page)
            arrival.finish(checksum if counts["inbox"] else None)
    return counts


@contextmanager
def _transaction(store: Store, *, write: bool) -> Iterator[Transaction]:
    store.open()
    try:
        with store.transaction(time.time_ns() // 1000, write=write) as tx:
            yield tx
    finally:
        store.close()


def _pages(lines: Iterator[Line], counts: dict[str, int], progress: Progress | None) -> Iterator[list[Line]]:
    while page := list(islice(lines, _PAGE)):
        yield page
        for kind, _ in page:
            counts[_COUNTED_AS[kind]] += 1
        if progress:
            progress(sum(counts.values()))


# Export


def _scan(tx: Transaction, table: str) -> Iterator[Row]:
    after = None
    while rows := tx.scan(table, after, _PAGE):
        yield from rows
        after = rows[-1]


class _Beside:
    """A table that is read in step with the schedules, by series number."""

    def __init__(self, tx: Transaction, table: str) -> None:
        self._rows = _scan(tx, table)
        self._next = next(self._rows, None)

    def rows_of(self, n: int) -> Iterator[Row]:
        while (row := self._next) is not None and row[0] <= n:
            self._next = next(self._rows, None)
            if row[0] == n:
                yield row[1:]


def _fits(column: str, value: Any) -> bool:
    if column not in _NUMBERS:
        return isinstance(value, str) and "\0" not in value
    return (type(value) is int and -(2**63) <= value < 2**63) or (value is None and column in _OPTIONAL)


def _line(kind: str, row: Row) -> Line:
    """SQLite lets a damaged row hold any type. It travels as what the column can hold, and stays damaged."""
    return kind, {
        column: value if _fits(column, value) else 0 if column in _NUMBERS else repr(value)
        for column, value in zip(_LINES[kind], row, strict=True)
    }


def _snapshot(store: Store) -> Generator[Line, None, None]:
    """A generator, so that an error in writing the lines out is not taken for the store's."""
    with _transaction(store, write=False) as tx:
        yield from _exported(tx)


def _exported(tx: Transaction) -> Iterator[Line]:
    states, runs = _Beside(tx, "progress"), _Beside(tx, "runs")
    for n, *definition in _scan(tx, "schedules"):
        yield _line("series", [*definition, *next(states.rows_of(n), _NO_PROGRESS)])
        for run in runs.rows_of(n):
            yield _line("run", run)
    entries = _scan(tx, "inbox")
    while page := list(islice(entries, _PAGE)):
        ids = {row[0]: row[1] for row in tx.series(sorted({entry[3] for entry in page}))}
        for entry in page:
            yield _line("entry", [*entry[:3], *entry[4:], ids.get(entry[3], "")])
    for key, at, body in _scan(tx, "notes"):
        if key.startswith(STUCK):  # names a series by its number
            for row in tx.series([int(body)]):
                yield _line("note", [key.removesuffix(body) + row[1], at, row[1]])
        elif not key.startswith(_LOCAL_NOTES):
            yield _line("note", [key, at, "0" if key == ASK_REWIND else body])


# Import


def _refusal(why: str) -> InvalidInput:
    return InvalidInput("file", f"{why}. Nothing was imported. Export the store again.")


def _check(source: BinaryIO, keep: Callable[[bytes], object]) -> str:
    """Hands `keep` each line between the header and the end. Returns their checksum."""
    checksum, ended, started, in_series = hashlib.sha256(), False, False, False
    for number, raw in enumerate(iter(lambda: source.readline(MAX_LINE), b""), 1):
        if not (line := raw.strip()):
            continue
        try:
            value = codec.loads(line.decode("utf-8-sig"))
        except ValueError:
            value = None
        if not started:
            _check_header(value)
            started = True
        elif ended:
            raise _refusal(f"line {number:,} comes after the end of the export")
        elif isinstance(value, dict) and "end" in value:
            if value.get("sha256") != checksum.hexdigest():
                raise _refusal("it fails its checksum, so lines were changed, added or removed")
            ended = True
        elif not _well_formed(value) or ("run" in value and not in_series):
            fault = "damaged" if raw.endswith(b"\n") else "cut short"
            raise _refusal(f"line {number:,} is {fault}")
        else:
            in_series = "series" in value or "run" in value
            checksum.update(line + b"\n")
            keep(codec.dumps(value).encode() + b"\n")
    if not ended:
        raise _refusal("it is cut short" if started else "it is empty")
    return checksum.hexdigest()


def _check_header(header: Any) -> None:
    version = header.get("wakeful_export") if isinstance(header, dict) else None
    if not isinstance(version, int):
        raise InvalidInput(
            "file",
            "it is not a wakeful export in UTF-8. Make one with `wakeful export`; to move a queue file, "
            "open it as the store and export that.",
        )
    if version > FORMAT:
        raise InvalidInput(
            "file", f"it has format {version}, and this wakeful reads up to {FORMAT}. Upgrade wakeful."
        )


def _well_formed(value: Any) -> bool:
    if not isinstance(value, dict) or len(value) != 1:
        return False
    [(kind, values)] = value.items()
    return (
        kind in _LINES
        and isinstance(values, dict)
        and values.keys() == set(_LINES[kind])
        and all(map(_fits, values, values.values()))
    )


def _row(table: str, values: dict[str, Any], n: int) -> Row:
    return [n if column == "n" else values[column] for column in COLUMNS[table]]


class _Arrival:
    """Puts pages of an export into a transaction, under the target's own series numbers."""

    def __init__(self, tx: Transaction, store: Store) -> None:
        self._tx = tx
        self._store = store
        self._n = 0  # of the series that the next runs belong to
        self._statuses: Counter[str] = Counter()
        self._leases = 0
        tx.lock()

    def take(self, page: list[Line]) -> None:
        tx, changes = self._tx, Changes()
        series = [values for kind, values in page if kind == "series"]
        self._check_free(series)
        numbers = iter(tx.allocate(len(series)) if series else ())
        for kind, values in page:
            if kind == "series":
                self._n = next(numbers)
                self._statuses[values["status"]] += 1
                self._leases += bool(values["node"])
                changes.schedules.append(_row("schedules", values, self._n))
                changes.progress.append(_row("progress", values, self._n))
            elif kind == "run":
                changes.runs.append(_row("runs", values, self._n))
        tx.apply(changes)
        self._take_entries([values for kind, values in page if kind == "entry"])
        self._take_notes([values for kind, values in page if kind == "note"])

    def _clash(self, what: str) -> Conflict:
        return Conflict(
            f"{self._store.name} already has {what}. Nothing was imported. Import into a new store."
        )

    def _check_free(self, series: list[dict[str, Any]]) -> None:
        for row in self._tx.by_id([values["id"] for values in series]):
            raise self._clash(f"the series {shown(row[1])}")
        names = [
            (s["name"], s["owner"]) for s in series if s["name"] and s["status"] not in (ARCHIVED, DESTROYED)
        ]
        for row in self._tx.by_name(names):
            if row[2] not in (ARCHIVED, DESTROYED):
                raise self._clash(f"a series named {shown(row[5])}")

    def _numbers(self, ids: Iterable[str]) -> dict[str, int]:
        return {row[1]: row[0] for row in self._tx.by_id(list(set(ids)))}

    def _take_entries(self, entries: list[dict[str, Any]]) -> None:
        numbers = self._numbers(values["series"] for values in entries)
        self._tx.apply(Changes(inbox=[_row("inbox", e, numbers.get(e["series"], 0)) for e in entries]))

    def _take_notes(self, notes: list[dict[str, Any]]) -> None:
        held = {key: body for key, _, body in self._tx.notes([values["key"] for values in notes])}
        numbers = self._numbers(values["body"] for values in notes if values["key"].startswith(STUCK))
        changes = Changes()
        for key, at, body in map(itemgetter(*COLUMNS["notes"]), notes):
            if key.startswith(STUCK) and body in numbers:
                key, body = key.removesuffix(body) + str(numbers[body]), str(numbers[body])
            elif key.startswith(ACCOUNT) and key in held:
                body = self._joined_account(key, held[key], body)
            elif key in (CLOCK, UPTIME) and key in held:
                continue
            changes.notes.append((key, at, body))
        self._tx.apply(changes)

    def _joined_account(self, key: str, held: str, arriving: str) -> str:
        """Ceilings that the target has set stay. Two ledgers are never added: one may include the other."""
        ours, theirs = read_note(key, held), read_note(key, arriving)
        spent = [any(account["book"][ledger.TOTAL : ledger.UNMETERED]) for account in (ours, theirs)]
        if all(spent):
            raise self._clash(f"spend of its own in the ledger of {shown(key.removeprefix(ACCOUNT))}")
        limits = {name: ours[name] or theirs[name] for name in ("daily", "total")}
        return codec.dumps((ours if spent[0] else theirs) | limits)

    def finish(self, checksum: str | None) -> None:
        tx = self._tx
        if self._leases and not self._store.shared and self._store.has_leader():
            raise Conflict(
                f"The export has runs in progress, which a scheduler closes when it starts, and one is already "
                f"running on {self._store.name}. Nothing was imported. Stop it, import, and start it again."
            )
        if checksum is not None:
            if tx.notes([_IMPORTED + checksum]):
                raise self._clash("this export")
            tx.apply(Changes(notes=[(_IMPORTED + checksum, tx.now, "null")]))
        for key, _, body in tx.notes([TALLY]):
            self._statuses.update(read_note(key, body))
        tx.apply(Changes(notes=[(TALLY, tx.now, codec.dumps(dict(self._statuses)))]))
