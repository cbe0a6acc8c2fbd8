"""What the rows of busy runs lag behind by.

A step changes a few figures in its series' row and in each account that it draws on. When a tick books many steps, it
puts those figures in one note instead, and the rows follow when they are next written. The note holds the figures as
they stand, and not what was added, so bringing a row up to date twice does no harm.
"""

from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from .. import codec
from .accounts import stored_ledger, usage_fields
from .fields import reader
from .rows import DAMAGE, AccountRow, SeriesRow, StateRow
from .runs import position_of
from .series import SeriesState

R = TypeVar("R", SeriesRow, StateRow)

_ATTEMPT = ("seq", "attempt")
_STEPPED = (
    "usd",
    "tokens",
    "steps",
    "estimated",
    "priced",
    "fallback_usd",
)  # with `reserved`, all that a step changes
_RESERVED = "reserved"
_figures = reader((*_ATTEMPT, *_STEPPED))


class Figures(NamedTuple):
    series: dict[str, Any]  # by its number: its ledger, and its run's figures
    accounts: dict[str, Any]  # by scope: the ledger


def read_figures(stored: list[Any]) -> Figures:
    series, accounts = map(dict, stored)
    return Figures({str(int(n)): each for n, each in series.items()}, accounts)


def figures_of(series: SeriesState) -> tuple[Any, ...]:
    run = series.lease
    assert run is not None
    return series.ledger and stored_ledger(series.ledger), *_figures(run), usage_fields(run.reserved)


def series_row_with(row: R, figures: Any) -> R:
    """A row that has moved on to another attempt, or cannot be read, stays as it is."""
    with suppress(*DAMAGE):
        (ledger, *values), state = figures, codec.loads(row.state)
        run, given = state[0], dict(zip((*_ATTEMPT, *_STEPPED, _RESERVED), values, strict=True))
        if all(run[position_of(name)] == given[name] for name in _ATTEMPT):
            for name, value in given.items():
                run[position_of(name)] = value
            return row._replace(ledger=row.ledger and codec.dumps(ledger), state=codec.dumps(state))
    return row


def account_row_with(row: AccountRow, ledger: Any) -> AccountRow:
    with suppress(*DAMAGE):
        body = codec.loads(row.body)
        if "ledger" in body:
            return row._replace(body=codec.dumps(body | {"ledger": ledger}))
    return row
