"""Listing series and runs, for the host or for one owner."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Literal

from attrs import evolve

from ...kernel.checks import choice, label, text
from ...kernel.errors import InvalidInput
from ...kernel.model.snapshots import Outcome, Run, Series, Status
from ...kernel.ports import Filter, Listing, RunFilter
from ...kernel.state import positions, waits
from ...kernel.state.positions import RunOrder, SeriesOrder
from ...kernel.state.series import BROKEN
from ...kernel.time.timetables import ON_TIME
from ...kernel.time.units import aware, past_span, to_micros
from ..transactions import queries, run_queries
from ..transactions.lookup import look_up
from ..transactions.work import UnitOfWork
from ..writer import Writer
from .arguments import one_or_more
from .paging import pages
from .references import Ref, reference

StatusName = Status | Literal["active", "paused", "completed", "archived", "broken"]
Statuses = StatusName | Iterable[StatusName] | None
Outcomes = Outcome | str | Iterable[Outcome | str] | None
HealthName = Literal["failing", "waiting"]
SeriesOrderName = Literal["oldest", "newest", "name", "next"]
RunOrderName = Literal["newest", "cost"]

_LONGEST_CURSOR = 2000  # one holds a name


class HealthFilter(StrEnum):
    FAILING = "failing"
    WAITING = "waiting"


def series_listing(
    status: Statuses,
    owner: str | None,
    mission: str | None,
    search: str | None,
    health: str | None,
    order: str,
) -> Listing:
    """For `waiting`, the time is left to each read."""
    statuses = [
        BROKEN if each == BROKEN else choice(Status, "status", each).value
        for each in one_or_more(status or ())
    ]
    wanted = choice(HealthFilter, "health", health) if health else None
    return Listing(
        where=Filter(
            statuses=(*statuses, BROKEN) if Status.PAUSED in statuses else tuple(statuses),
            owner=label("owner", owner),
            mission=label("mission", mission),
        ),
        search=text("search", search or "", 200).strip() or None,
        failing=wanted is HealthFilter.FAILING,
        waiting_at=0 if wanted is HealthFilter.WAITING else None,
        order=choice(SeriesOrder, "order", order),
    )


def run_filter(
    start: datetime | None, end: datetime | None, outcome: Outcomes, owner: str | None, lane: str | None
) -> RunFilter:
    where = RunFilter(
        outcomes=tuple({choice(Outcome, "outcome", each).value for each in one_or_more(outcome or ())}),
        owner=label("owner", owner),
        lane=None if lane is None else waits.lane_queue(label("lane", lane)),
    )
    if start is not None:
        where.start = to_micros(aware(start, "start"))
    if end is not None:
        where.end = to_micros(aware(end, "end"))
    _check_span(start, end, "end")
    return where


def _check_span(start: datetime | None, end: datetime | None, field: str) -> None:
    if start and end and end < start:
        raise InvalidInput(field, f"{end.isoformat()} is before the start, {start.isoformat()}. Swap them.")


def span_of(
    typed: Mapping[str, str | None], tz: str, now: datetime
) -> tuple[datetime | None, datetime | None]:
    """From a start and an end as people type them, by the names of their fields. A date alone is included whole."""

    def read(field: str, side: int) -> datetime | None:
        try:
            return past_span(typed[field], typed[field], tz, now)[side] if typed[field] else None
        except InvalidInput as error:
            raise InvalidInput(field, error.problem) from None

    first, last = typed
    _check_span(start := read(first, 0), end := read(last, 1), last)
    return start, end


def cursor_of(after: Series | Run | str | None) -> str:
    if isinstance(after, Series | Run):
        return after.cursor
    if isinstance(after, str) and len(after) <= _LONGEST_CURSOR and positions.series_number(after):
        return after
    return label("after", after or None) or ""


async def list_series(writer: Writer, asked: Listing, limit: int | None, after: Ref | None) -> list[Series]:
    first, order = reference(writer, cursor_of(after), asked.where.owner), asked.order

    def page(work: UnitOfWork, last: Series | None, size: int) -> list[Series]:
        start = last.cursor if last else first.text
        position = positions.series_position(start, order)
        if start and position is None:
            position = positions.position_of(look_up(work, first), order)
        now = asked if asked.waiting_at is None else evolve(asked, waiting_at=work.now - ON_TIME)
        rows = work.tx.listing(now, position, size)
        found = queries.show_rows(work, rows)
        if order in (SeriesOrder.OLDEST, SeriesOrder.NEWEST):
            return found
        return [
            evolve(each, cursor=positions.series_cursor(row, order))
            for each, row in zip(found, rows, strict=True)
        ]

    # One that fires or is renamed between two pages comes round again.
    return list({series.id: series for series in await pages(writer, page, limit)}.values())


async def list_runs(
    writer: Writer,
    series: Ref | None,
    where: RunFilter,
    order: str,
    limit: int | None,
    after: Run | str | None,
) -> list[Run]:
    of, by = (
        None if series is None else reference(writer, series, where.owner),
        choice(RunOrder, "order", order),
    )

    def page(work: UnitOfWork, last: Run | None, size: int) -> list[Run]:
        cursor = cursor_of(last or after)
        return run_queries.runs(
            work, of, positions.run_position(cursor, by) if cursor else None, size, where, by
        )

    return await pages(writer, page, limit)
