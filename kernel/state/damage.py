"""Telling whether a stored series can be read, and what is left of one that cannot.

The check of every value is too slow for each fire. It is made for commands, and whenever a rule has failed.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from .. import codec
from ..model.budget import Usage
from . import lease
from .accounts import Ledger, checked_ledger
from .rows import DAMAGE, ScheduleRow, SeriesRow, StateRow
from .runs import LETTERS, RunState
from .series import BROKEN, Backfilling, Cost, Fold, SeriesState
from .series_rows import read_series
from .signals import Feed
from .spec import schedule_of

_RECORDS = (SeriesState, RunState, Usage, Cost, Fold, Feed, Backfilling)
_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def _conforms(value: Any, hint: Any) -> bool:
    if isinstance(hint, UnionType):
        return any(_conforms(value, each) for each in get_args(hint))
    if get_origin(hint) is list:
        return isinstance(value, list) and all(_conforms(item, *get_args(hint)) for item in value)
    if hint in _RECORDS and isinstance(value, hint):
        _check_fields(value)
    return isinstance(value, get_origin(hint) or hint) and (hint is not int or -(2**62) < value < 2**63)


def _check_fields(record: object) -> None:
    for name, hint in _hints(type(record)).items():
        if not _conforms(getattr(record, name), hint):
            raise ValueError(f"its {name} is {getattr(record, name)!r:.40}")


def check_series(row: SeriesRow) -> SeriesState:
    """`read_series`, which also raises if any value is of the wrong type or does not go with the others."""
    series = read_series(row)
    _check_fields(series)
    if row.ledger:
        checked_ledger(codec.loads(row.ledger))
    if series.lease_state not in lease.CHANGES or (series.lease is None) != (
        series.lease_state == lease.FREE
    ):
        raise ValueError("its lease is incomplete")
    if (run := series.running()) and run.reserved is None:
        raise ValueError("its run has no reservation")
    if not set(series.recent) <= set(LETTERS.values()) or not _conforms(series.parents(), list[str]):
        raise ValueError("its recent outcomes or its lineage make no sense")
    schedule_of(series.definition())
    return series


def damage_in(row: SeriesRow) -> str | None:
    """Why a series' row cannot be read, if it cannot."""
    try:
        check_series(row)
    except DAMAGE as error:
        return f"its record cannot be read: {error}"[:300]
    return None


def ledger_left_in(row: SeriesRow) -> Ledger | None:
    """A damaged series' own ledger, if that part can be read."""
    with suppress(*DAMAGE):
        return checked_ledger(codec.loads(row.ledger))
    return None


def parents_left_in(row: SeriesRow) -> list[str]:
    with suppress(*DAMAGE):
        return [parent for parent in codec.loads(row.lineage) if isinstance(parent, str)]
    return []


def set_aside_rows(row: SeriesRow) -> tuple[ScheduleRow, StateRow]:
    """The same rows, marked as broken and in no queue."""
    definition: dict[str, Any] = {
        name: getattr(row, name) for name in ScheduleRow._fields if name in SeriesRow._fields
    }
    definition.update(status=BROKEN, finished_at=None, boot=0)
    return (
        ScheduleRow(**definition),
        StateRow(row.n, "", row.owner, 0, None, None, "", "", row.ledger, row.state),
    )
