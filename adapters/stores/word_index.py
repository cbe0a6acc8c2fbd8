"""The index of words: for each block of series and each term, which series of the block have it.

SQLite's FTS5 goes through every series that has a word before it answers for that word's beginning, and PostgreSQL's
GIN gives its answers in no order. Here a word that a million series share is a thousand short rows, which can be read
from any block on, and a new series touches only the last block.

The newest few series are left out, and every search reads them. So series that are added singly are indexed together.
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

MOST_LEFT_OUT = 32

_ANY = "*"
_MARK = -1  # as a block, whose one row has the number up to which series are indexed
_ENTRY = "w.block, w.term, w.members"
_PAGE = 256  # prompts that are held in memory while the index is built
_MOST_LISTED = 100
_FIRST_MEMBER = 0x100
_BITS = {chr(_FIRST_MEMBER + place): 1 << place for place in range(BLOCK)}

_BLOCKS = (
    f"WITH RECURSIVE q(block) AS (SELECT {first('words', 'block', 'block >= 0')} UNION ALL "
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
    members: str  # a few are a character each, and many are a bitmap in hexadecimal


def _text(row: _Wording | ScheduleRow) -> str:
    return text_of(row.name, row.session, row.prompt)


def _terms(text: str | None) -> set[str]:
    terms = terms_in(text) if text else set()
    return terms if len(terms) <= MOST_TERMS else {_ANY}


def _places(bits: int) -> Iterator[int]:
    while bits:
        yield (place := bits.bit_length() - 1)
        bits ^= 1 << place


def _bits(members: str) -> int:
    """Damaged ones count as the whole block. That is safe, since a search checks each series that it finds."""
    try:
        return (
            abs(int(members, 16)) if members and members.isascii() else sum(map(_BITS.__getitem__, members))
        )
    except DAMAGE:
        return (1 << BLOCK) - 1


def _changed(members: str, gained: str, lost: str) -> str:
    if members and members.isascii():
        bits = _bits(members) & ~_bits(lost) | _bits(gained)
        return f"{bits:x}" if bits else ""
    members = members.translate(dict.fromkeys(map(ord, gained + lost))) + gained if members else gained
    return members if len(members) <= _MOST_LISTED else f"{_bits(members):x}"


def _wordings(tx: SqlBase, condition: str, parameters: Sequence[object]) -> list[_Wording]:
    return tx.select(_Wording, ", ".join(_Wording._fields), f"FROM schedules WHERE {condition}", parameters)


def _indexed_to(tx: SqlBase) -> int:
    """If the mark is damaged, all count as left out, and the next new series has them indexed again."""
    marks = tx.query(f"SELECT members FROM words WHERE block = {_MARK} AND term = ''")
    return next((int(mark) for (mark,) in marks if str(mark).isdecimal()), 0)


def _mark(tx: SqlBase, n: int) -> None:
    _put(tx, [_Entry(_MARK, "", str(n))])


def build(tx: SqlBase) -> None:
    """Fills an empty index."""
    _mark(tx, _index_past(tx, 0))


def _index_past(tx: SqlBase, after: int) -> int:
    """Goes a block at a time, and returns the highest number."""
    last = after
    while ahead := tx.numbers("SELECT n FROM schedules WHERE n > ? ORDER BY n LIMIT 1", [last]):
        last = ahead[0] | BLOCK - 1
        pages = (
            _wordings(tx, "n >= ? AND n < ?", (start, min(start + _PAGE, last + 1)))
            for start in range(ahead[0], last + 1, _PAGE)
        )
        _write(tx, ((row.n, None, _text(row)) for row in chain.from_iterable(pages)))
    return after if last == after else tx.numbers("SELECT n FROM schedules ORDER BY n DESC LIMIT 1", [])[0]


def update(tx: SqlBase, put: Sequence[Row], dropped: Sequence[int]) -> None:
    """Comes before these rows are put into `schedules`, and those series dropped from it."""
    rows, last = list(map(ScheduleRow._make, put)), _indexed_to(tx)
    if (newest := max((row.n for row in rows), default=0)) > last + MOST_LEFT_OUT:
        _mark(tx, last := max(newest, _index_past(tx, last)))
    new: dict[int, str | None] = {row.n: _text(row) for row in rows if row.n <= last}
    new |= dict.fromkeys(n for n in dropped if n <= last)
    old = {
        row.n: _text(row)
        for among, batch in tx.key_batches(list(new))
        for row in _wordings(tx, f"n {among}", batch)
    }
    _write(tx, ((n, old.get(n), text) for n, text in new.items() if old.get(n) != text))


def _write(tx: SqlBase, rewordings: Iterable[tuple[int, str | None, str | None]]) -> None:
    """Each is a series' number, its old text and its new one."""
    gained: dict[int, dict[str, str]] = defaultdict(lambda: defaultdict(str))  # members, by block and term
    lost: dict[int, dict[str, str]] = defaultdict(lambda: defaultdict(str))
    for n, old, new in rewordings:
        member, terms = chr(_FIRST_MEMBER + n % BLOCK), _terms(new)
        gains, losses = gained[n // BLOCK], lost[n // BLOCK]
        for term in terms:
            gains[term] += member
        for term in _terms(old) - terms:
            losses[term] += member
    for block, gains in gained.items():
        _write_block(tx, block, gains, lost[block])


def _write_block(tx: SqlBase, block: int, gains: dict[str, str], losses: dict[str, str]) -> None:
    terms = sorted(gains.keys() | losses.keys())
    old = _members(tx, block, terms)
    new = {term: _changed(old.get(term, ""), gains[term], losses.get(term, "")) for term in terms}
    _put(tx, [(block, term, each) for term, each in new.items() if each])
    for among, batch in tx.key_batches([term for term in old if not new[term]]):
        tx.execute(f"DELETE FROM words WHERE block = ? AND term {among}", [block, *batch])


def _put(tx: SqlBase, entries: Sequence[Row]) -> None:
    for source, parameters in tx.row_batches(entries):
        tx.execute(
            f"INSERT INTO words (block, term, members) {source} "
            "ON CONFLICT (block, term) DO UPDATE SET members = excluded.members",
            parameters,
        )


def _members(tx: SqlBase, block: int, terms: list[str]) -> dict[str, str]:
    if len(terms) > BLOCK and not tx.query("SELECT 1 FROM words WHERE block = ? LIMIT 1", [block]):
        return {}
    joined = tx.joined("words", "w", "w.block = v.column1 AND w.term = v.column2")
    return {
        entry.term: str(entry.members)
        for source, parameters in tx.row_batches([(block, term) for term in terms])
        for entry in tx.select(_Entry, _ENTRY, f"FROM ({source}) v {joined}", parameters)
    }


class Matches:
    """The series that may match a search. Each block is looked up when it is first needed."""

    def __init__(self, tx: SqlBase, search: Search) -> None:
        self._tx, self._beginnings = tx, search.beginnings
        self._bits: dict[int, int] = {}  # by block
        self._complete = False
        self._by_id: dict[int, int] = defaultdict(int)  # and those that are left out of the index
        spans = [(search.id, search.id), *((each, each + LAST) for each in search.id_beginnings)]
        ids = " UNION ALL ".join(["SELECT n FROM schedules WHERE id >= ? AND id <= ?"] * len(spans))
        ids += " UNION ALL SELECT n FROM schedules WHERE n > ?"
        for n in tx.numbers(ids, [*chain.from_iterable(spans), _indexed_to(tx)]):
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
