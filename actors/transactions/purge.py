"""Erasing one owner from the store. `actors.eraser` puts these steps in order.

Each step can be taken again. One that takes `after` does a page, and returns where the next starts, or None.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from ...kernel import codec
from ...kernel.model.snapshots import Entry, EntryKind
from ...kernel.ports import Filter
from ...kernel.rules.belongings import Belongings
from ...kernel.rules.routines import Identity
from ...kernel.state import notes
from ...kernel.state.accounts import OWNER
from ...kernel.state.damage import parents_left_in
from ...kernel.state.entries import ACKED, ACKED_KINDS, SENT, body_of, entry_of, with_body
from ...kernel.state.notes import NoteKind, PurgedSeries
from ...kernel.state.rows import DAMAGE, EntryRow, NoteRow, RunRow, SeriesRow
from ...kernel.state.runs import read_run
from ...kernel.state.series import DESTROYED, VISIBLE
from ...kernel.state.transcripts import spawner_of
from . import (
    commands,
    declared_ceilings,
    events,
    keyed,
    purge_orders,
    sessions,
    signals,
    transcripts,
    webhooks,
)
from .lookup import Reference
from .purge_orders import ERASED, deleted_series
from .work import UnitOfWork

PAGE = 500
SERIES_PAGE = 100

_ALL = 10**9
_KINDS = (*(kind.value for kind in EntryKind), SENT, *ACKED_KINDS)
_BLANKED = (
    "This alert was about a series that has since been erased. The status shows whether its cause lasts."
)


def _next(keys: Sequence[str]) -> str | None:
    return keys[-1] if len(keys) == PAGE else None


# First, so that nothing more starts or is sent


def has_series_or_entries(work: UnitOfWork, owner: str) -> bool:
    return bool(_series_left(work, owner) or work.tx.entries(_KINDS, owner=owner, limit=1))


def _series_left(work: UnitOfWork, owner: str) -> list[SeriesRow]:
    """One that was destroyed, and whose run has yet to end, is left until it has been noted."""
    ending = work.tx.find(Filter(owner=owner, statuses=[DESTROYED]), 0, _ALL)
    unnoted = [row for row in ending if not work.notes.exists(deleted_series(owner), row.id)]
    return [*unnoted, *work.tx.find(Filter(owner=owner, statuses=VISIBLE), 0, SERIES_PAGE)]


def erase_series_and_entries(work: UnitOfWork, owner: str) -> None:
    """One page of each. A series with a run in progress stays, hidden, until that run's cost is settled."""
    entries = work.tx.entries(_KINDS, owner=owner, limit=PAGE)
    _drop_entries(work, owner, entries)
    if len(entries) == PAGE:  # destroying a series would take its reports uncounted
        return
    for row in _series_left(work, owner):
        runs = work.tx.runs(row.n, None, _ALL)
        work.notes.put(deleted_series(owner), row.id, _summary(work, row, runs))
        work.notes.drop(notes.ITEM, row.id)
        if row.status != DESTROYED:
            commands.destroy(work, Reference(row.id, owner))
        purge_orders.count(work, owner, series=1, runs=len(runs))
        if work.out_of_time():
            break


def _summary(work: UnitOfWork, row: SeriesRow, runs: Iterable[RunRow]) -> PurgedSeries:
    series, used = work.checked(row), {row.session}
    for run in runs:
        with suppress(*DAMAGE):
            used.add(str(read_run(run).session or ""))
    if series is not None and series.lease is not None:
        used.add(series.lease.session or "")
    named = sorted(session for session in used if session and spawner_of(session) != row.id)
    of_mission = bool(row.mission) and not row.session and not (series and series.spec.spawns)
    return PurgedSeries(row.name, parents_left_in(row), named, of_mission)


def _drop_entries(work: UnitOfWork, owner: str, rows: Sequence[EntryRow]) -> None:
    work.changes.drop_inbox += [row.id for row in rows]
    purge_orders.count(work, owner, entries=len(rows))


# Last, when nothing is left that could write for it


def _erase_session_entries(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    """Those with no owner, as from before entries had one."""
    page = sorted(session for session in mine.sessions if session > after)[:PAGE]
    for session in page:
        rows = work.tx.entries(_KINDS, session=session, limit=_ALL)
        _drop_entries(work, mine.owner, [row for row in rows if not row.owner])
        work.notes.drop(notes.HOST_TURN, session)
    return _next(page)


def _erase_transcripts(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    """Those that its runs spawned have gone with their series."""
    page = sorted(session for session in mine.sessions if session > after)[:PAGE]
    transcripts.forget(work, page)
    return _next(page)


def _erase_spawned_marks(kind: NoteKind[Any]) -> "Chore":
    def erase(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
        keys = [row.key for row in work.tx.notes_under(kind.prefix, after, PAGE)]
        for session in (key.removeprefix(kind.prefix) for key in keys):
            if spawner_of(session) in mine.series:
                work.transcripts.unmark(session)
        return _next(keys)

    return erase


def _erase_queues(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    causes = [row.cause for row in work.tx.waits_under("", after, PAGE)]
    for cause in filter(mine.is_subject_of, causes):
        if work.queues.get(cause) is not None and work.tx.first_wake(cause) is None:
            work.queues.drop(cause)
    return _next(causes)


def _erase_lasting_alerts(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    rows = work.tx.notes_under(notes.ALERT.prefix, after, PAGE)
    for note in filter(None, map(notes.ALERT.read, rows)):
        if mine.is_subject_of(note.subject):
            work.notes.drop(notes.ALERT, note.subject)
            _drop_entries(work, mine.owner, [row] if (row := work.tx.entry(note.value.entry)) else [])
    return _next([row.key for row in rows])


def _without_owner(mine: Belongings, alert: Entry) -> str:
    """The text of an alert that has no owner, less what it says of this one."""
    if alert.series_id is None:
        return mine.redacted(alert.text, ERASED)
    return _BLANKED if alert.series_id in mine.series else alert.text


def _redact_alerts(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    """These are the operator's, and may be about what all owners share, so they stay."""
    rows = work.tx.entries([EntryKind.ALERT.value], after=after, limit=PAGE)
    for row in rows:
        if not row.owner and (text := _without_owner(mine, entry_of(row))) != (body := body_of(row)).text:
            body.text, body.name, body.title, body.key, body.error = text, None, None, None, None
            work.changes.inbox.append(with_body(row, body))
    return _next([row.id for row in rows])


def _erase_acked_alerts(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    """Any that has no owner may name this one. None is restored while a purge lasts, so none slips past both steps."""
    rows = work.tx.entries([ACKED + EntryKind.ALERT], after=after, limit=PAGE)
    work.changes.drop_inbox += [row.id for row in rows if not row.owner]
    return _next([row.id for row in rows])


def _erase_alert_events(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    last = events.erase_alerts(work, lambda alert: _without_owner(mine, alert) != alert.text, int(after or 0))
    return None if last is None else str(last)


def _erase_events(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    return after if events.erase(work, mine.owner) else None


def _erase_signals(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    for note in work.notes.each(notes.SPREADING):
        if note.value.owner == mine.owner:
            work.notes.drop(notes.SPREADING, note.subject)
    return after if signals.erase(work, mine.owner) else None


def _erase_webhooks(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    purge_orders.count(work, mine.owner, webhooks=(erased := webhooks.drop_owner(work, mine.owner, PAGE)))
    return after if erased else None


def _erase_answers(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    rows = work.tx.notes_under(notes.KEYED.prefix, after, PAGE)
    keyed.erase_answers(work, mine.owner, rows)
    return _next([row.key for row in rows])


def _erase_routines(kind: NoteKind[Any]) -> "Chore":
    """For a kind of note whose key ends in a routine's identity."""

    def erase(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
        rows = work.tx.notes_under(kind.prefix, after, PAGE)
        for row in rows:
            if _routines_owner(row) == mine.owner:
                work.notes.drop(kind, row.key.removeprefix(kind.prefix))
        return _next([row.key for row in rows])

    return erase


def _routines_owner(row: NoteRow) -> str | None:
    with suppress(*DAMAGE):
        return Identity(*codec.loads(row.key[row.key.index("[") :])).owner
    return None


def _drop_accounts(work: UnitOfWork, owner: str, scopes: Sequence[str]) -> None:
    """What they spent is in the store's own account too, and stays there."""
    stored = work.tx.accounts(scopes)
    for row in stored:
        work.accounts.drop(row.scope)
    for scope in scopes:
        work.notes.drop(notes.USED_UP, scope)
    purge_orders.count(work, owner, accounts=len(stored))


def _erase_shared_ledgers(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    page = sorted(scope for scope in mine.accounts if scope > after)[:PAGE]
    _drop_accounts(work, mine.owner, page)
    return _next(page)


def _erase_summaries(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    kind = deleted_series(mine.owner)
    keys = [row.key for row in work.tx.notes_under(kind.prefix, after, PAGE)]
    for key in keys:
        work.notes.drop(kind, key.removeprefix(kind.prefix))
    return _next(keys)


def _erase_session_record(work: UnitOfWork, mine: Belongings, after: str) -> str | None:
    page = sessions.of_owner(work, mine.owner, PAGE)
    purge_orders.count(work, mine.owner, sessions=sum(session in mine.sessions for session in page))
    return after if sessions.drop_owner(work, mine.owner, PAGE) else None


Chore = Callable[..., str | None]  # takes `mine` and `after`

CHORES: tuple[Chore, ...] = (
    _erase_session_entries,
    _erase_transcripts,
    _erase_spawned_marks(notes.LIVE_SESSION),
    _erase_spawned_marks(notes.CLOSED_SESSION),
    _erase_queues,
    _erase_lasting_alerts,
    _redact_alerts,
    _erase_acked_alerts,
    _erase_alert_events,
    _erase_events,
    _erase_signals,
    _erase_webhooks,
    _erase_answers,
    _erase_routines(notes.ROUTINE),
    _erase_routines(notes.IN_SOURCE),
    _erase_shared_ledgers,
    _erase_session_record,
    _erase_summaries,
)


def finish(work: UnitOfWork, mine: Belongings) -> None:
    """Erases what the host may have written to meanwhile, and concludes. Not if more has come that is the owner's."""
    owner = mine.owner
    if has_series_or_entries(work, owner) or sessions.of_owner(work, owner, 1) or events.erase(work, owner):
        return
    _drop_accounts(work, owner, [OWNER + owner])
    declared_ceilings.forget(work, OWNER + owner)
    for note in work.notes.each(notes.RECEIVER):
        if note.value.error is not None:  # it may quote an entry, and the next try brings a new one
            work.notes.put(notes.RECEIVER, note.subject, note.value._replace(error=ERASED))
    for lane in work.lanes.all().values():
        if lane.outage is not None:
            lane.outage.reason = mine.redacted(lane.outage.reason, ERASED)
    purge_orders.conclude(work, owner)
