"""Finding the ceilings that have no room, without reading every account.

Whatever uses a ceiling up, or is turned away by one, leaves a note under its scope. A note is only a hint: it is
checked against the account whenever it is read, so nothing has to remove it when the ceiling is raised.
"""

from collections.abc import Iterable, Sequence

from ...kernel.rules import health, ledger, promises
from ...kernel.rules.troubles import Exhausted
from ...kernel.state import notes
from ...kernel.state.accounts import MISSION, OWNER, SERIES, STORE, Account
from ...kernel.state.notes import Note, UsedUp
from ...kernel.state.series import SeriesState
from . import lanes
from .caches import PAGE
from .work import UnitOfWork

MOST_CHECKED = 100  # of each kind of scope


def note_accounts(work: UnitOfWork, accounts: Iterable[Account]) -> None:
    """For shared accounts that have been charged outside a run, or given new ceilings."""
    for account in accounts:
        if not account.scope.startswith(SERIES) and (ceiling := ledger.spent_ceiling(account)):
            until = ledger.end_of(ceiling.window, work.now)
            work.notes.put(notes.USED_UP, account.scope, UsedUp(0, by_agent=False), until)


def note_series(work: UnitOfWork, series: SeriesState) -> None:
    """The same for a series."""
    if stop := _stop_of(work, series, work.accounts.drawn_on(series, series.scopes())):
        work.notes.put(notes.USED_UP, stop.scope, UsedUp(series.n, bool(series.lineage)), stop.until)


def find(work: UnitOfWork) -> tuple[list[Exhausted], bool]:
    """From the widest scope to the narrowest; and whether there may be more."""
    hints, more = [work.notes.get(notes.USED_UP, STORE) or Note(STORE, 0, UsedUp(0, by_agent=False))], False
    for kind in (MISSION, OWNER, SERIES):
        rows = work.tx.notes_under(notes.USED_UP.prefix + kind, "", PAGE)
        current = [note for row in rows if row.at > work.now and (note := notes.USED_UP.read(row))]
        hints += current[:MOST_CHECKED]
        more |= len(rows) == PAGE or len(current) > MOST_CHECKED
    return list(filter(None, _checked(work, hints))), more


def sweep(work: UnitOfWork, after: str) -> str | None:
    """Drops one page of the notes that no longer hold. Returns where the next page starts."""
    rows = work.tx.notes_under(notes.USED_UP.prefix, after, MOST_CHECKED)
    hints = list(filter(None, map(notes.USED_UP.read, rows)))
    holding = {each.scope for each in _checked(work, hints) if each}
    for scope in {row.key.removeprefix(notes.USED_UP.prefix) for row in rows} - holding:
        work.notes.drop(notes.USED_UP, scope)
    return rows[-1].key if len(rows) == MOST_CHECKED else None


def _checked(work: UnitOfWork, hints: Sequence[Note[UsedUp]]) -> list[Exhausted | None]:
    work.accounts.fetch(note.subject for note in hints if not note.subject.startswith(SERIES))
    found = [_spent_outright(work, note) for note in hints]
    work.load(note.value.n for note, each in zip(hints, found, strict=True) if note.value.n and not each)
    work.accounts.fetch(scope for series in work.series.values() for scope in series.scopes() or ())
    return [each or _stops_its_series(work, note) for note, each in zip(hints, found, strict=True)]


def _spent_outright(work: UnitOfWork, note: Note[UsedUp]) -> Exhausted | None:
    if note.subject.startswith(SERIES):  # which is no trouble unless it holds a run back
        return None
    account = work.accounts.get(note.subject)
    if note.subject.startswith(OWNER):
        account = account.with_defaults(work.accounts.get(STORE), by_agent=note.value.by_agent)
    ceiling = ledger.spent_ceiling(account)
    return ceiling and Exhausted(account.scope, account.describe(ceiling), ceiling.window.lifts)


def _stops_its_series(work: UnitOfWork, note: Note[UsedUp]) -> Exhausted | None:
    """A ceiling may have something left, and yet less than one run needs."""
    if (series := work.series.get(note.value.n)) is None:
        return None
    own, *shared = work.accounts.drawn_on(series, series.scopes())
    accounts = [each for each in (own, *shared) if each.scope == note.subject]
    stop = _stop_of(work, series, accounts) if accounts else None
    return stop and Exhausted(
        stop.scope, stop.full_name.replace(series.id, series.name or series.id), stop.lifts
    )


def _stop_of(work: UnitOfWork, series: SeriesState, accounts: Sequence[Account]) -> promises.Stop | None:
    stop = promises.stop_of(series, accounts, lanes.terms_of(work, series.spec.lane), work.settings, work.now)
    return stop if stop and health.is_stopped(series, stop, work.now) else None
