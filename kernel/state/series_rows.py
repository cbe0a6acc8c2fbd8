"""A series' two rows: reading them, and writing them."""

from typing import Any

from attrs import fields, fields_dict

from .. import codec
from .accounts import read_ledger, stored_ledger
from .fields import reader
from .rows import Row, SeriesRow
from .runs import restored_run, stored_run
from .series import BACKFILL_RANK, COMPLETED, TOP_RANK, Backfilling, Cost, Fold, Place, SeriesState
from .signals import Feed
from .spec import read_spec
from .waits import FIRST_CAUSE

_FIELDS = [each.name for each in fields(SeriesState) if each.init]
_schedule_columns = reader(_FIELDS[: _FIELDS.index("spec")])
_USUAL, _RARE = _FIELDS.index("lease_state"), _FIELDS.index("failures")
_SHORTEST = _RARE - _FIELDS.index("lease")
_usual_state = reader(_FIELDS[_USUAL:_RARE])
_rare_state = reader(_FIELDS[_RARE:])
_RARE_DEFAULTS = tuple(fields_dict(SeriesState)[name].default for name in _FIELDS[_RARE:])


def read_series(row: SeriesRow) -> SeriesState:
    """Raises one of `DAMAGE` if the row has the wrong shape. `damage.check_series` also looks at every value."""
    (
        n, series_id, status, created_at, lineage, name, owner, mission, session, prompt, metadata, rules, anchor,
        waits_for, priority, wake_at, node, turn, ledger, state,
    ) = row  # fmt: skip
    series = SeriesState(
        n, series_id, status, created_at, lineage, name, owner, mission, session, prompt, metadata, read_spec(rules),
        anchor, read_ledger(codec.loads(ledger)) if ledger else None, node, turn,
        waits_for if waits_for >= FIRST_CAUSE else "", *(stored := codec.loads(state)),
    )  # fmt: skip
    if len(stored) < _SHORTEST or type(series.due) is not type(series.fire_at):
        raise ValueError("its state is incomplete")
    if series.lease or series.retry or series.queued or series.last_cost or series.fold:
        lease, retry, queued, cost, fold, *_ = stored
        series.lease, series.retry = lease and restored_run(lease), retry and restored_run(retry)
        series.queued = queued and [restored_run(run) for run in queued]
        series.last_cost, series.fold = cost and Cost(*cost), fold and Fold(*fold)
    if series.feeds or series.backfill:
        feeds, backfill = series.feeds, series.backfill
        series.feeds, series.backfill = (
            feeds and [Feed(*each) for each in feeds],
            backfill and Backfilling(*backfill),
        )
        series.listed = series.subjects()
    series.stored = Place(status, waits_for, priority, wake_at, turn, series.is_failing())
    return series


def schedule_row(series: SeriesState) -> Row:
    declared = series.name and not series.lineage and series.status == COMPLETED  # these never expire
    finished_at = None if declared else series.finished_at
    return (
        *_schedule_columns(series),
        series.spec.text,
        series.anchor,
        finished_at,
        int(series.spec.at_boot),
    )


def place_of(series: SeriesState) -> Place:
    wake_at, spec = series.wake_at(), series.spec
    rank = TOP_RANK if series.favoured else spec.agents_rank if series.agents_priority else spec.hosts_rank
    if series.backfill and not (series.favoured or series.retry) and series.backfill_at() is not None:
        rank = BACKFILL_RANK
    queue = "" if wake_at is None else series.waits_for or spec.lane
    return Place(series.status, queue, rank, wake_at, series.turn, series.is_failing())


def state_row(series: SeriesState, place: Place | None = None) -> Row:
    place, (n, node, turn, ledger, state) = place or place_of(series), progress_row(series)
    expires_at = series.expires_at() if series.spec.has_deadlines or series.backfill else None
    return (
        n,
        place.waits_for,
        series.owner,
        place.priority,
        place.wake_at,
        expires_at,
        node,
        turn,
        ledger,
        state,
        int(place.failing),
    )


def progress_row(series: SeriesState) -> tuple[Any, ...]:
    lease, retry, queued, cost, fold = (
        series.lease,
        series.retry,
        series.queued,
        series.last_cost,
        series.fold,
    )
    state: tuple[Any, ...] = (
        lease and stored_run(lease),
        retry and stored_run(retry),
        queued and [stored_run(run) for run in queued],
        cost and tuple(cost),
        fold and tuple(fold),
    )
    state += _usual_state(series)
    ledger = "" if series.ledger is None else codec.to_bytes(stored_ledger(series.ledger)).decode()
    if (rare := _rare_state(series)) != _RARE_DEFAULTS:
        return series.n, series.node, series.turn, ledger, codec.dumps_rows(state + rare)
    return series.n, series.node, series.turn, ledger, codec.to_bytes(state).decode()
