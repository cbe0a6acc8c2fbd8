"""Deleting what has expired, a page at a time."""

from ...kernel.model.snapshots import EntryKind
from ...kernel.ports import Filter
from ...kernel.rules import retention
from ...kernel.state import notes
from ...kernel.state.accounts import SERIES, read_account
from . import damage
from .work import UnitOfWork

PAGE = 500
SERIES_PAGE = 20  # each takes its whole history with it


def count_uptime(work: UnitOfWork, elapsed: int) -> int:
    """Adds running time, and returns the time before which history has expired, or 0."""
    age = work.settings.history_age
    uptime = retention.count_uptime(work.notes.get(notes.UPTIME), elapsed, age, work.now)
    work.notes.put(notes.UPTIME, "", uptime)
    return retention.horizon(uptime, age, work.now)


def prune(work: UnitOfWork, before: int) -> bool:
    """Says whether there may be more."""
    tx = work.tx
    expired = tx.find(Filter(finished_before=before), 0, SERIES_PAGE)
    for row in expired:
        if (series := work.checked(row)) and retention.still_in_use(series, before):
            series.finished_at = work.now
            work.save_definition(series)
        else:
            damage.discard(work, row)
    changes = work.changes
    changes.drop_runs += tx.old_runs(before, PAGE)
    if not work.settings.collects_reports:
        for kind in (EntryKind.REPORT, EntryKind.ALERT):
            changes.drop_inbox += [row.id for row in tx.entries([kind.value], limit=PAGE) if row.at < before]
    changes.drop_notes += tx.old_notes([kind.prefix for kind in notes.KINDS if kind.expires], before, PAGE)
    return bool(expired or changes)


def prune_accounts(work: UnitOfWork, before: int, after: str) -> str | None:
    """Drops the ledgers of parents that are gone, unless they have ceilings. Returns where the next page starts."""
    rows = work.tx.accounts_under(SERIES, after, PAGE)
    idle = {row.scope.removeprefix(SERIES): row for row in rows if row.at < before}
    for series_id in idle.keys() - {row.id for row in work.tx.by_id(list(idle))}:
        if not read_account(SERIES + series_id, idle[series_id]).limits:
            work.changes.drop_accounts.append(SERIES + series_id)
    return rows[-1].scope if len(rows) == PAGE else None
