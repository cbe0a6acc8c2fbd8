"""Places in a listing of series or runs, and the cursors that stand for them."""

import re
import string
from enum import StrEnum
from typing import NamedTuple

from ..errors import InvalidInput, shown
from .rows import RunPosition, SeriesRow
from .series import ACTIVE

# The keys of the series that come after all others.
UNNAMED = "\U0010ffff" * 2
NEVER = 2**62

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_SERIES_CURSOR = re.compile("n_([0-9]{1,18})(?:_next_([0-9]{1,19})|_name_((?:[0-9a-f]{2})+))?")


class SeriesOrder(StrEnum):
    OLDEST = "oldest"
    NEWEST = "newest"
    NAME = "name"
    NEXT = "next"


class RunOrder(StrEnum):
    NEWEST = "newest"
    COST = "cost"


class SeriesPosition(NamedTuple):
    """In every order, series are listed by rising position."""

    key: int | str
    n: int


def numbered(n: int, order: SeriesOrder) -> SeriesPosition:
    """In the two orders of age, which need no more than the number."""
    return SeriesPosition(-n if order is SeriesOrder.NEWEST else n, n)


def position_of(row: SeriesRow, order: SeriesOrder) -> SeriesPosition:
    if order is SeriesOrder.NAME:  # databases agree on the case of ASCII alone
        return SeriesPosition(str(row.name).translate(_ASCII_LOWER) or UNNAMED, row.n)
    if order is SeriesOrder.NEXT:
        wake_at = row.wake_at if row.status == ACTIVE else None
        return SeriesPosition(wake_at if isinstance(wake_at, int) else NEVER, row.n)
    return numbered(row.n, order)


def series_cursor(row: SeriesRow, order: SeriesOrder) -> str:
    """It holds its key, so that the next page starts there even if the series has moved or gone."""
    if order in (SeriesOrder.OLDEST, SeriesOrder.NEWEST):
        return f"n_{row.n}"
    key = position_of(row, order).key
    return f"n_{row.n}_{order}_{key.encode().hex() if isinstance(key, str) else max(key, 0)}"


def series_number(cursor: str) -> int | None:
    """The number in a series' cursor, or None if this is no such cursor."""
    return int(found[1]) if (found := _SERIES_CURSOR.fullmatch(cursor)) else None


def series_position(cursor: str, order: SeriesOrder) -> SeriesPosition | None:
    """None if this is no series' cursor."""
    if not (found := _SERIES_CURSOR.fullmatch(cursor)):
        return None
    n, wake_at, name = found.groups()
    if order in (SeriesOrder.OLDEST, SeriesOrder.NEWEST):
        return numbered(int(n), order)
    if order is SeriesOrder.NEXT and wake_at:
        return SeriesPosition(min(int(wake_at), NEVER), int(n))
    if order is SeriesOrder.NAME and name and 0 not in (key := bytes.fromhex(name)):
        return SeriesPosition(key.decode(errors="replace"), int(n))
    raise _of_another_order(cursor, order)


def run_cursor(position: RunPosition, order: RunOrder = RunOrder.NEWEST) -> str:
    cursor = f"{position.at}_{position.n}_{position.ordinal}"
    return f"{cursor}_{position.usd}" if order is RunOrder.COST else cursor


def run_position(cursor: str, order: RunOrder = RunOrder.NEWEST) -> RunPosition:
    if not (found := re.fullmatch("[0-9]{1,18}_[0-9]{1,18}_[0-9]{1,18}(_[0-9]{1,18})?", cursor)):
        raise InvalidInput("after", f"{shown(cursor)} is not a cursor. Use the last run's `cursor`.")
    if order is RunOrder.COST and not found[1]:
        raise _of_another_order(cursor, order)
    return RunPosition(*map(int, cursor.split("_")))


def _of_another_order(cursor: str, order: str) -> InvalidInput:
    return InvalidInput(
        "after", f"{shown(cursor)} is not from a listing by {order}. Keep one order from page to page."
    )
