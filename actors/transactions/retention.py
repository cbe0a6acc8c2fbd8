"""Deleting what has expired, a page at a time."""

from collections.abc import Sequence

from ...kernel.model.snapshots import EntryKind
from ...kernel.ports import Filter
from ...kernel.rules import retention
from ...kernel.rules.ledger import first_today
from ...kernel.state import notes
from ...kernel.state.accounts import SERIES, STORE, read_account
from ...kernel.state.entries import ACKED_KINDS, SENT, Notice, body_of
from ...kernel.state.rows import EntryRow
from ...kernel.time.units import duration_text
from . import damage, events, inbox, signals
from .work import UnitOfWork

PAGE = 500
SERIES_PAGE = 20  # each takes its whole history with it


def count_uptime(work: UnitOfWork, elapsed: int) -> int:
    """Adds running time, and returns the time before which history has expired, or 0."""
    age = work.settings.history_age
    uptime = retention.count_uptime(work.notes.get(notes.UPTIME), elapsed, age, work.now)
    work.notes.put(notes.UPTIME, "", uptime)
    return retention.horizon(uptime, age, work.now)


def horizon(work: UnitOfWork) -> int:
    """The same, as of the running time that has been counted."""
    uptime = work.notes.get(notes.UPTIME)
    return retention.horizon(uptime.value, work.settings.history_age, work.now) if uptime else 0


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
    for kind in (EntryKind.REPORT, EntryKind.ALERT):
        old = [row for row in tx.entries([kind.value], limit=PAGE) if row.at < before]
        _drop_unread(work, old, f"after {duration_text(work.settings.history_age)}")
    changes.drop_inbox += [row.id for row in tx.ready_entries(SENT, PAGE) if row.at < before]
    events.prune(work, before)
    signals.prune(work, before)
    changes.drop_notes += tx.old_notes([kind.prefix for kind in notes.KINDS if kind.expires], before, PAGE)
    return bool(expired or changes)


def drop_lapsed(work: UnitOfWork) -> bool:
    """Drops what is kept only until a set time. Says whether there may be more."""
    acked = (row for kind in ACKED_KINDS for row in work.tx.ready_entries(kind, PAGE))
    work.changes.drop_inbox += [row.id for row in acked if row.ready_at <= work.now]
    work.changes.drop_notes += work.tx.old_notes(
        [notes.KEYED.prefix, notes.SIGNED_OUT.prefix], work.now, PAGE
    )
    return bool(work.changes)


def bound_inbox(work: UnitOfWork) -> bool:
    """Drops the oldest entries past `max_unread`. Says whether there may be more."""
    most, more = work.settings.max_unread, False
    for kind in (EntryKind.REPORT, EntryKind.ALERT):
        if (excess := work.tx.count_entries(kind.value, most + 10 * PAGE) - most) > 0:
            _drop_unread(work, work.tx.entries([kind.value], limit=excess), f"past the first {most:,}")
            more |= excess == 10 * PAGE
    return more


def _drop_unread(work: UnitOfWork, rows: Sequence[EntryRow], when: str) -> None:
    work.changes.drop_inbox += [row.id for row in rows]
    lost = next((body for body in map(body_of, rows) if body.cause not in ("dropped", "recovered")), None)
    if lost is not None and first_today(work.accounts.get(STORE), "dropped"):
        example = f' One was from "{lost.name or lost.series_id}".' if lost.series_id else ""
        text = (
            f"Reports or alerts that nobody has taken are being dropped, {when}.{example} "
            "Give the scheduler a receiver, acknowledge them, or turn a series' reports off with report=False."
        )
        work.post(Notice(EntryKind.ALERT, text, "dropped", topic="dropped"))


def close_ended_alerts(work: UnitOfWork, after: str) -> str | None:
    """Closes one page of the alerts whose time is up, or that have been taken. Returns where the next page starts."""
    rows = work.tx.notes_under(notes.ALERT.prefix, after, PAGE)
    for note in filter(None, map(notes.ALERT.read, rows)):
        ends_at = note.value.ends_at
        if (ends_at is not None and ends_at <= work.now) or not inbox.even_if_acked(work, note.value.entry):
            work.alerts.close(note.subject)
    return rows[-1].key if len(rows) == PAGE else None


def prune_accounts(work: UnitOfWork, before: int, after: str) -> str | None:
    """Drops the ledgers of parents that are gone, unless they have ceilings. Returns where the next page starts."""
    rows = work.tx.accounts_under(SERIES, after, PAGE)
    idle = {row.scope.removeprefix(SERIES): row for row in rows if row.at < before}
    for series_id in idle.keys() - {row.id for row in work.tx.by_id(list(idle))}:
        if not read_account(SERIES + series_id, idle[series_id]).limits:
            work.changes.drop_accounts.append(SERIES + series_id)
    return rows[-1].scope if len(rows) == PAGE else None
