"""Listing series and runs, for the host or for one owner."""

from collections.abc import Iterable
from typing import Literal

from ...kernel.checks import choice, label, text
from ...kernel.model.snapshots import Run, Series, Status
from ...kernel.ports import Filter
from ...kernel.state.series import BROKEN
from ...kernel.state.showing import run_position
from ..transactions import queries
from ..transactions.work import UnitOfWork
from ..writer import Writer
from .arguments import one_or_more
from .paging import pages
from .references import Ref, reference

StatusName = Status | Literal["active", "paused", "completed", "archived", "broken"]
Statuses = StatusName | Iterable[StatusName] | None


def series_filter(status: Statuses, owner: str | None, mission: str | None, search: str | None) -> Filter:
    statuses = [
        BROKEN if each == BROKEN else choice(Status, "status", each).value
        for each in one_or_more(status or ())
    ]
    return Filter(
        statuses=[*statuses, BROKEN] if Status.PAUSED in statuses else statuses,
        owner=label("owner", owner),
        mission=label("mission", mission),
        search=text("search", search, 200) if search else None,
    )


def cursor_of(after: Series | Run | str | None) -> str:
    return after.cursor if isinstance(after, Series | Run) else label("after", after or None) or ""


async def list_series(writer: Writer, where: Filter, limit: int | None, after: Ref | None) -> list[Series]:
    first = reference(writer, cursor_of(after), where.owner)

    def page(work: UnitOfWork, last: Series | None, size: int) -> list[Series]:
        start = first._replace(text=last.cursor) if last else first
        position = queries.position(work, start) if start.text else 0
        return [queries.show_row(work, row) for row in work.tx.find(where, position, size)]

    return await pages(writer, page, limit)


async def list_runs(
    writer: Writer, series: Ref | None, owner: str | None, limit: int | None, after: Run | str | None
) -> list[Run]:
    where, whose = None if series is None else reference(writer, series, owner), label("owner", owner)

    def page(work: UnitOfWork, last: Run | None, size: int) -> list[Run]:
        cursor = cursor_of(last or after)
        return queries.runs(work, where, run_position(cursor) if cursor else None, size, owner=whose)

    return await pages(writer, page, limit)
