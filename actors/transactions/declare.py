"""Adding a series and changing its schedule. Every way in, the JSON queue's file included, comes through here."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from ...kernel import codec
from ...kernel.errors import Conflict, InvalidInput, shown
from ...kernel.model.budget import Usage
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series
from ...kernel.ports import Filter, Transaction
from ...kernel.rules import chains, cron_steps, lifecycle, starts, status, trust, waiting
from ...kernel.rules.telling import trouble_topic
from ...kernel.rules.trust import HOST, Author
from ...kernel.state import notes, waits
from ...kernel.state.accounts import SERIES, STORE, Account, Ledger, shared_scopes
from ...kernel.state.damage import ledger_left_in, parents_left_in
from ...kernel.state.rows import DAMAGE, SeriesRow
from ...kernel.state.runs import read_run
from ...kernel.state.series import ACTIVE, COMPLETED, PAUSED, UNFINISHED, SeriesState
from ...kernel.state.spec import Definition, definition_of, schedule_of
from ...kernel.time.listeners import On
from ...kernel.time.units import DAY
from . import damage, feeds, lanes, purge_orders, sessions, used_up
from .lookup import Reference, look_up, parent_of, readable
from .queries import show, show_all
from .work import UnitOfWork

Holder = SeriesState | SeriesRow  # of a name; a row if it cannot be read


class Rehearsal(UnitOfWork):
    """Lets a change be made in a read transaction, on working copies that are never written."""

    @classmethod
    def of(cls, work: UnitOfWork) -> "Rehearsal":
        return cls(work.tx, work.settings, is_alive=work.is_alive)

    def flush(self) -> None:
        pass


def declare(
    work: UnitOfWork, schedules: Sequence[Schedule], author: Author, *, rehearse: bool = False
) -> list[Series]:
    """Adds each schedule, or updates the series that has its name.

    A rehearsal raises the same errors inside a read transaction.
    """
    if rehearse:  # what a series follows may not be in the store yet
        work, schedules = Rehearsal.of(work), [each for each in schedules if not chains.leaders(each)]
    return show_all(work, _declare(work, schedules, author))


def preview_add(work: UnitOfWork, schedule: Schedule, author: Author) -> Series:
    """A new series has no id until it is saved, and so no place in its stagger."""
    [(series, as_stored)] = _declare(work := Rehearsal.of(work), [schedule], author)
    if series.stored is None:
        series.id, series.account, series.fire_at = "", None, series.due
    return show(work, series, as_stored)


def preview_update(
    work: UnitOfWork, reference: Reference, change: Schedule | Callable[[Schedule], Schedule]
) -> Series:
    return update(Rehearsal.of(work), reference, change)


def _declare(
    work: UnitOfWork, schedules: Sequence[Schedule], author: Author
) -> list[tuple[SeriesState, Schedule | None]]:
    """Each series, with its schedule if that is at hand."""
    parent = (row := parent_of(work, author)) and readable(work, row)
    lineage = trust.lineage_of(author, parent, work.settings)
    if parent is not None:
        schedules = [trust.inherit(schedule, parent) for schedule in schedules]
        _share_ledger(work, parent)
    work.tx.expect(partial(_first_reads, schedules=schedules))
    purge_orders.refuse(work, (schedule.owner for schedule in schedules))
    holders, terms = _read_ahead(work, schedules), parent and work.notes.get(notes.TERMS, parent.id)
    count = len(schedules)
    numbers = iter(range(-count, 0) if isinstance(work, Rehearsal) else work.tx.allocate(count))
    salt, shown_as = os.urandom(6).hex(), []
    for index, schedule in enumerate(schedules):
        definition = definition_of(schedule)
        try:
            series = _replace(work, holders.get((definition.name, definition.owner)), definition, author)
            if series is None:
                # Ids rise with time, so that adding many touches few pages. The salt keeps them apart.
                series_id = (
                    f"{'sched' if definition.spec.once else 'recur'}_{(work.now >> 10) + index:011x}{salt}"
                )
                series = add(work, next(numbers), series_id, definition, lineage)
                if terms:
                    work.notes.put(notes.TERMS, series.id, terms.value)
        except InvalidInput as error:
            if len(schedules) > 1 and schedule.name:
                raise InvalidInput(error.field, f"{error.problem} (In {shown(schedule.name)}.)") from None
            raise
        if definition.name:
            holders[definition.name, definition.owner] = series
        shown_as.append((series, _as_stored(series, definition, schedule)))
    return shown_as


def _as_stored(series: SeriesState, asked: Definition, schedule: Schedule) -> Schedule | None:
    """The schedule that was asked for, which spares making another, unless its start has been filled in."""
    return schedule if series.spec is asked.spec and series.anchor == asked.anchor else None


def _is_unchanged(work: UnitOfWork, series: SeriesState, new: Definition) -> bool:
    """One whose leader has ended is declared afresh all the same, since another series may have that name now."""
    old = series.definition()
    if not old.same_as(starts.pinned(new, old, work.now)):
        return False
    return not any(feed.closed and feed.leader for feed in series.feeds or ()) or (
        feeds.for_spec(work, series, new.spec) == series.feeds
    )


def _scopes(schedules: Sequence[Schedule]) -> list[str]:
    return [STORE, *(scope for each in schedules for scope in shared_scopes(None, each.mission, each.owner))]


def _names(schedules: Sequence[Schedule]) -> list[tuple[str, str]]:
    return [(each.name, each.owner or "") for each in schedules if each.name]


def _first_reads(tx: Transaction, schedules: Sequence[Schedule]) -> None:
    purges = [notes.PURGE.prefix + each.owner for each in schedules if each.owner]
    tx.notes([notes.TALLY.prefix, notes.EVENTS.prefix, *purges])
    tx.notes_under(notes.LANE.prefix)
    tx.accounts(_scopes(schedules))
    tx.by_name(_names(schedules))
    tx.allocate(0)


def _read_ahead(work: UnitOfWork, schedules: Sequence[Schedule]) -> dict[tuple[str, str], Holder]:
    """Fetches the accounts that they will draw on, and returns who holds each name and owner."""
    work.accounts.fetch(_scopes(schedules))
    return {(row.name, row.owner): work.checked(row) or row for row in work.tx.by_name(_names(schedules))}


def _replace(work: UnitOfWork, holder: Holder | None, new: Definition, author: Author) -> SeriesState | None:
    """The holder of a name with its new definition, or None if a new series is to have the name."""
    if holder is None or (isinstance(holder, SeriesState) and _is_unchanged(work, holder, new)):
        return holder
    trust.check_name_reuse(holder, author)
    if isinstance(holder, SeriesRow):
        return repair(work, holder, new, author)
    if trust.takes_name(holder, author):
        free_name(work, holder)
        return None
    return redefine(work, holder, new, author)


def free_name(work: UnitOfWork, series: SeriesState) -> None:
    series.name = ""
    work.save_definition(series)


def add(
    work: UnitOfWork, n: int, series_id: str, definition: Definition, lineage: str = "", *, since: int = 0
) -> SeriesState:
    """With `since`, a time in the past, what has fallen due from then on fires once. If it raises, nothing changed."""
    cron_steps.check(definition.spec)
    series = lifecycle.create(
        n, series_id, starts.pinned(definition, None, work.now), work.now, lineage, since
    )
    if definition.owner:
        trust.one_owner(definition.owner)
    lanes.check_prompt(work, definition)
    if lineage:
        _check_quota(work, series.owner)
    _check_run_budget(work, series, definition)
    if definition.spec.listeners:
        series.feeds = feeds.for_spec(work, series, definition.spec)
        feeds.follow(work, series)
    sessions.record(work, series.owner, series.session)
    work.save(series)
    work.tell("added", series)
    if definition.spec.has_deadlines:
        work.needs_tick = True
    elif series.fire_at is not None and (work.earliest is None or series.fire_at < work.earliest):
        work.earliest = series.fire_at
    return series


def update(
    work: UnitOfWork, reference: Reference, change: Schedule | Callable[[Schedule], Schedule]
) -> Series:
    row = look_up(work, reference)
    if isinstance(change, Schedule) and work.checked(row) is None:
        return show(work, repair(work, row, definition_of(change), reference.author))
    series = readable(work, row)
    lifecycle.check_changeable(series)
    schedule = change if isinstance(change, Schedule) else change(schedule_of(series.definition()))
    redefine(work, series, new := definition_of(schedule), reference.author)
    return show(work, series, _as_stored(series, new, schedule))


def check_identity(work: UnitOfWork, new: Definition, old: Holder | None) -> None:
    """Raises if a series would get another owner, or a name that is taken."""
    if old is not None and new.owner != old.owner:
        raise InvalidInput("owner", "it cannot be changed. Create a new series for the other owner.")
    if new.name and (old is None or new.name != old.name):
        work.flush()
        for row in work.tx.by_name([(new.name, new.owner)]):
            raise Conflict(
                f"Another series is named {shown(new.name)}: {row.id}. Choose another name, or cancel that one."
            )


def redefine(
    work: UnitOfWork, series: SeriesState, new: Definition, author: Author = HOST, *, since: int = 0
) -> SeriesState:
    """Raises before it changes anything, unless it revives an agent's series past its owner's quota."""
    if _is_unchanged(work, series, new):
        return series
    new = starts.pinned(new, series.definition(), work.now)
    check_identity(work, new, series)
    lanes.check_prompt(work, new)
    if new.spec.run_budget != series.spec.run_budget:
        _check_run_budget(work, series, new, author)
    limited = series.status == COMPLETED and (series.lineage or not author.is_host)
    unfinished = _unfinished(work, series.owner) if limited else 0
    fed = feeds.for_spec(work, series, new.spec) if lifecycle.needs_feeds(series, new.spec) else None
    result = lifecycle.redefine(series, new, work.now, by_agent=not author.is_host, since=since, feeds=fed)
    feeds.follow(work, series)
    if limited and series.status == ACTIVE:
        trust.check_quota(series.owner, unfinished, work.settings)
    if series.ledger is None:
        set_limits(work, work.accounts.own(series), series)
    if series.spec.ceilings:
        used_up.note_series(work, series)
    sessions.record(work, series.owner, series.session)
    work.save_definition(series, result)
    work.tell("updated", series)
    work.needs_tick = True
    return series


def repair(
    work: UnitOfWork, row: SeriesRow, new: Definition, author: Author = HOST, *, since: int = 0
) -> SeriesState:
    """A series that cannot be read starts afresh under its id. It keeps its lineage, its spend and a pause."""
    check_identity(work, new, row)
    lineage = codec.dumps(parents_left_in(row)) if row.lineage else ""
    series = lifecycle.create(row.n, row.id, starts.pinned(new, None, work.now), work.now, lineage, since)
    _check_run_budget(work, series, new)
    series.followed = [
        str(each) for each in chains.results(On.ANY) if feeds.followers(work, row.id, each, 1)
    ] or None
    series.feeds = feeds.for_spec(work, series, new.spec) or None
    damage.unlist(work, row)
    feeds.follow(work, series)
    series.stored, series.agents_priority = row, not author.is_host
    last = next((run.ordinal for run in work.tx.runs(row.n, None, 1)), 0)
    ledger = ledger_left_in(row) or _ledger_from_history(work, row)
    lifecycle.restore(
        series, ledger if row.ledger else work.accounts.get(SERIES + row.id).ledger, last, work.now
    )
    if not row.ledger:
        series.ledger = None
        set_limits(work, work.accounts.own(series), series)
    if damage.own_status(work, row) == PAUSED:
        status.change(series, "paused", work.now)
    status.finish_if_spent(series, work.now)
    sessions.record(work, series.owner, series.session)
    work.notes.drop(notes.BROKEN, row.id)
    work.alerts.close(trouble_topic(row.id))
    work.save_definition(series)
    damage.free_reservations(work, row)
    work.tell("updated", series)
    work.needs_tick = True
    return series


def _ledger_from_history(work: UnitOfWork, row: SeriesRow) -> Ledger:
    """The least that a series has spent. All of it counts as today's, since the day's part is not known."""
    total = Usage()
    for stored in work.tx.runs(row.n, None, 10**6):
        with suppress(*DAMAGE):
            run = read_run(stored)
            total.add(Usage(int(run.usd or 0), int(run.tokens or 0), int(run.steps), int(run.attempt)))
    return Ledger(total.usd, total.tokens, total.steps, total.runs, day=work.now // DAY)


def _share_ledger(work: UnitOfWork, parent: SeriesState) -> None:
    """Children draw on their parent's ledger, which must then outlast it."""
    if parent.ledger is not None:
        account = work.accounts.get(SERIES + parent.id)
        account.ledger, parent.ledger = work.accounts.own(parent).ledger, None
        set_limits(work, account, parent)
        work.save(parent)


def set_limits(work: UnitOfWork, account: Account, series: SeriesState) -> None:
    if (account.limits or {}) != series.spec.limits:
        account.set_limits(series.spec.limits)
        open_ceiling_queues(work, account)


def open_ceiling_queues(work: UnitOfWork, account: Account) -> None:
    """For an account whose ceilings have changed. Their alerts close, and the new ones tell when they are reached."""
    scope, account.ledger.alerted = account.scope, None
    for queue in work.queues.under(waits.ceiling_causes(scope)):
        waiting.open_wide(queue)
    work.queues.open(waits.RESERVED + scope)
    for row in work.tx.notes_under(notes.ALERT.prefix + waits.ceiling_causes(scope)):
        work.alerts.close(row.key.removeprefix(notes.ALERT.prefix))


def _unfinished(work: UnitOfWork, owner: str) -> int:
    work.flush()
    return (
        work.tx.count(Filter(owner=owner, statuses=UNFINISHED), work.settings.max_series_per_owner)
        if owner
        else 0
    )


def _check_quota(work: UnitOfWork, owner: str) -> None:
    trust.check_quota(owner, _unfinished(work, owner), work.settings)


def _check_run_budget(work: UnitOfWork, series: SeriesState, new: Definition, author: Author = HOST) -> None:
    if new.spec.run_budget is not None:
        scopes = shared_scopes(series.parents(), new.mission, new.owner)
        shared = work.accounts.drawn_on(series, scopes)[1:]
        trust.check_run_budget(new.spec.run_budget, shared, by_agent=bool(series.lineage) or author.by_agent)
