"""Writing a run's log, and reading it."""

from collections.abc import Mapping, Sequence

from ...kernel.model.snapshots import LogLine, Run
from ...kernel.state.logs import Line, Position, kept_pages, lines_of, page_row
from ...kernel.state.positions import run_position
from .lookup import Reference
from .messages import Claim
from .run_queries import find_run
from .settle import holder
from .work import UnitOfWork


def save(work: UnitOfWork, claim: Claim, pages: Mapping[int, Sequence[Line]]) -> None:
    if (series := holder(work, claim)) is None or (run := series.lease) is None:
        return
    for number, lines in pages.items():
        work.put_log(page_row(series.n, run.ordinal, number, lines))
    if (count := max(pages) + 1) > run.log_pages:
        work.drop_logs(series.n, run.ordinal, kept_pages(run.log_pages) - kept_pages(count))
        run.log_pages, series.has_logged = count, True
        work.save(series)


def read(work: UnitOfWork, reference: Reference, after: Position) -> tuple[Run, list[LogLine]]:
    run = find_run(work, reference)
    place = run_position(run.cursor)
    return run, list(lines_of(work.tx.logs(place.n, place.ordinal, after.page), after))
