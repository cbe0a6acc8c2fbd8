"""The index of words: for each block of series and each term, which series of the block have it.

SQLite's FTS5 goes through every series that has a word before it answers for that word's beginning, and PostgreSQL's
GIN gives its answers in no order. Here a word that a million series share is a thousand short rows, which can be read
from any block on, and a new series touches only the last block.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from ...kernel.state.rows import DAMAGE, Row, ScheduleRow
from ...kernel.state.words import Search, terms_in, text_of
from .sql_base import LAST, SqlBase, first

BLOCK = 1024  # series, by their numbers
MOST_TERMS = 5000  # of one series. One that has more is filed under `_ANY`, and every search reads it.

_ANY = "*"
_ENTRY = "w.block, w.term, w.members"
_PAGE = 256  # series that are held in memory while the index is built
_MOST_LISTED = 100
_FIRST_MEMBER = 0x100
_BITS = {chr(_FIRST_MEMBER + place): 1 << place for place in range(BLOCK)}

_BLOCKS = (
    f"WITH RECURSIVE q(block) AS (SELECT {first('words', 'block', 'true')} UNION ALL "
    f"SELECT {first('words', 'block', 'block > q.block')} FROM q WHERE q.block IS NOT NULL) "
    "SELECT block FROM q WHERE block IS NOT NULL"
)


class _Wording(NamedTuple):
    n: int
    name: str
    session: str
    prompt: str


class _Entry(NamedTuple):
    block: int
    term: str
    members: str  # see `_stored`


def _text(row: _Wording | ScheduleRow) -> str:
    return text_of(row.name, row.session, row.prompt)


def _terms(text: str | None) -> set[str]:
    terms = set() if text is None else terms_in(text)
    return terms if len(terms) <= MOST_TERMS else {_ANY}


def _places(bits: int) -> Iterator[int]:
    while bits:
        yield (place := bits.bit_length() - 1)
        bits ^= 1 << place


def _stored(bits: int) -> str:
    """A few members are a character each, and many are a bitmap in hexadecimal."""
    if (count := bits.bit_count()) == 1:
        return chr(_FIRST_MEMBER + bits.bit_length() - 1)
    return f"{bits:x}" if count > _MOST_LISTED else "".join([chr(_FIRST_MEMBER + at) for at in _places(bits)])


def _bits(members: str) -> int:
    """Damaged ones count as the whole block. That is safe, since a search checks each series that it finds."""
    try:
        return abs(int(members, 16)) if members.isascii() else sum(map(_BITS.__getitem__, members))
    except DAMAGE:
        return (1 << BLOCK) - 1


def _wordings(tx: SqlBase, condition: str, parameters: Sequence[object]) -> list[_Wording]:
    return tx.select(_Wording, ", ".join(_Wording._fields), f"FROM schedules WHERE {condition}", parameters)


def build(tx: SqlBase) -> None:
    """Fills an empty index."""
    after = 0
    while page := _wordings(tx, "n > ? ORDER BY n LIMIT ?", (after, _PAGE)):
        _write(tx, ((row.n, None, _text(row)) for row in page))
        after = page[-1].n


def update(tx: SqlBase, put: Sequence[Row], dropped: Sequence[int]) -> None:
    """Comes before these rows are put into `schedules`, and those series dropped from it."""
    new: dict[int, str | None] = {row.n: _text(row) for row in map(ScheduleRow._make, put)}
    new |= dict.fromkeys(dropped)
    old = {
        row.n: _text(row)
        for among, batch in tx.key_batches(list(new))
        for row in _wordings(tx, f"n {among}", batch)
    }
    _write(tx, ((n, old.get(n), text) for n, text in new.items() if old.get(n) != text))


def _write(tx: SqlBase, rewordings: Iterable[tuple[int, str | None, str | None]]) -> None:
    """Each is a series' number, its old text and its new one."""
    gained: dict[int, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    lost: dict[int, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for n, old, new in rewordings:
        block, bit, terms = n // BLOCK, 1 << n % BLOCK, _terms(new)
        gains, losses = gained[block], lost[block]
        for term in terms:
            gains[term] |= bit
        for term in _terms(old) - terms:
            losses[term] |= bit
    for block, gains in gained.items():
        _write_block(tx, block, gains, lost[block])


def _write_block(tx: SqlBase, block: int, gains: dict[str, int], losses: dict[str, int]) -> None:
    emptied, joined = [], tx.joined("words", "w", "w.block = v.column1 AND w.term = v.column2")
    for source, parameters in tx.row_batches([(block, term) for term in gains.keys() | losses.keys()]):
        for _, term, members in tx.select(_Entry, _ENTRY, f"FROM ({source}) v {joined}", parameters):
            if bits := _bits(members) & ~losses.get(term, 0) | gains.pop(term, 0):
                gains[term] = bits
            else:
                emptied.append(term)
    for source, parameters in tx.row_batches([(block, term, _stored(gains[term])) for term in sorted(gains)]):
        tx.execute(
            f"INSERT INTO words (block, term, members) {source} "
            "ON CONFLICT (block, term) DO UPDATE SET members = excluded.members",
            parameters,
        )
    for among, batch in tx.key_batches(emptied):
        tx.execute(f"DELETE FROM words WHERE block = ? AND term {among}", [block, *batch])


class Matches:
    """The series that may match a search. Each block is looked up when it is first needed."""

    def __init__(self, tx: SqlBase, search: Search) -> None:
        self._tx, self._beginnings = tx, search.beginnings
        self._bits: dict[int, int] = {}  # by block
        self._complete = False
        self._by_id: dict[int, int] = defaultdict(int)
        spans = [(search.id, search.id), *((each, each + LAST) for each in search.id_beginnings)]
        ids = " UNION ALL ".join(["SELECT n FROM schedules WHERE id >= ? AND id <= ?"] * len(spans))
        for n in tx.numbers(ids, list(chain.from_iterable(spans))):
            self._by_id[n // BLOCK] |= 1 << n % BLOCK

    def among(self, numbers: Sequence[int]) -> list[int]:
        if not self._complete:
            self._look_up({n // BLOCK for n in numbers})
        bits = self._bits
        return [n for n in numbers if bits.get(n // BLOCK, 0) >> n % BLOCK & 1]

    def all(self, most: int) -> list[int] | None:
        """None if there are more than `most`."""
        bits = self._everywhere()
        if sum(map(int.bit_count, bits.values())) > most:
            return None
        return [block * BLOCK + place for block, members in bits.items() for place in _places(members)]

    def first_past(self, n: int, *, falling: bool) -> int:
        """A number from which to go on in that direction, with no match left out. It reads nothing."""
        blocks = [block for block, bits in self._bits.items() if bits] if self._complete else []
        if falling:
            return min(n, max(((each + 1) * BLOCK for each in blocks if each <= n // BLOCK), default=n))
        return max(n, min((each * BLOCK - 1 for each in blocks if each >= n // BLOCK), default=n))

    def _everywhere(self) -> dict[int, int]:
        if not self._complete:
            self._look_up({block for (block,) in self._tx.query(_BLOCKS)} | self._by_id.keys())
            self._complete = True
        return self._bits

    def _look_up(self, blocks: set[int]) -> None:
        blocks -= self._bits.keys()
        found = dict.fromkeys(blocks if self._beginnings else (), -1)
        for beginning in self._beginnings:
            having = self._having(beginning, found)
            found = {block: both for block, bits in having.items() if (both := bits & found[block])}
        unindexed = self._having(_ANY, blocks)
        self._bits |= {
            block: found.get(block, 0) | unindexed.get(block, 0) | self._by_id[block] for block in blocks
        }

    def _having(self, beginning: str, blocks: Iterable[int]) -> dict[int, int]:
        having: dict[int, int] = {}
        if wanted := sorted(blocks):
            source, numbers = self._tx.listed(wanted)
            joined = self._tx.joined("words", "w", "w.block = v.n AND w.term >= ? AND w.term < ?")
            parameters = (numbers, beginning, beginning + LAST)
            for block, _, members in self._tx.select(_Entry, _ENTRY, f"FROM {source} v {joined}", parameters):
                having[block] = having.get(block, 0) | _bits(members)
        return having
