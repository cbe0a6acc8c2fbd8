"""Adding and changing series."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from attrs import evolve

from ...kernel import codec, lifecycle
from ...kernel.budget import budget_of
from ...kernel.errors import Conflict, InvalidInput, NotFound, shown
from ...kernel.ports import Filter, Row
from ...kernel.record import ACTIVE, ARCHIVED, BROKEN, COMPLETED, DESTROYED, PAUSED, Record
from ...kernel.rules import Definition, definition_of, schedule_of
from ...kernel.schedule import Schedule, Shape, check_fit
from ...kernel.showing import broken_series, damage_in
from ...kernel.values import Outcome, Series
from . import history
from .books import Books
from .queries import look_up, show
from .tick import ASK_STOP


def declare(
    books: Books, schedules: Sequence[Schedule], by_agent: bool, parent: str | None, *, rehearse: bool = False
) -> list[Series]:
    """Adds each schedule, or updates the series that has its name. `parent` is the series whose run asks.

    A rehearsal raises the same errors inside a read transaction.
    """
    lineage = "[]" if by_agent else ""
    if parent is not None:
        inherited, lineage = _inherit(books, parent)
        schedules = [evolve(schedule, **inherited) for schedule in schedules]
    named = _holders(books, [(s.name, s.owner or "") for s in schedules if s.name])
    numbers = iter(range(-len(schedules), 0) if rehearse else books.tx.allocate(len(schedules)))
    salt = os.urandom(6).hex()
    made: list[tuple[Record, Schedule]] = []
    for index, schedule in enumerate(schedules):
        definition = definition_of(schedule)
        holder = named.get((definition.name, definition.owner))
        if lineage and isinstance(holder, Record) and holder.definition() != definition:
            holder = _yield_name(books, holder, by_agent=by_agent, in_run=parent is not None)
        try:
            if holder is None:
                # Ids rise with time, so that adding many touches few pages. The salt keeps them apart.
                kind = "sched" if definition.rules.once else "recur"
                series_id = f"{kind}_{(books.now >> 10) + index:011x}{salt}"
                record = _add(books, next(numbers), series_id, schedule, definition, lineage)
            elif isinstance(holder, Record):
                record = _redefine(books, holder, schedule, definition, by_agent=bool(lineage))
            else:
                record = _repair(books, holder, schedule)
        except InvalidInput as error:
            if len(schedules) > 1 and schedule.name:
                raise InvalidInput(error.field, f"{error.problem} (In {shown(schedule.name)}.)") from None
            raise
        if definition.name:
            named[definition.name, definition.owner] = record
        made.append((record, schedule))
    return [show(books, record, schedule) for record, schedule in made]


def _holders(books: Books, names: list[tuple[str, str]]) -> dict[tuple[str, str], Record | Row]:
    """Who holds each name: a record, or the row of a broken series."""
    rows = books.tx.by_name(names) if names else ()
    if names and books.tx.lock():  # another node may have taken a name before we had the lock
        rows = books.tx.by_name(names)
    return {(row[5], row[6]): books.adopt(row) or row for row in rows if row[2] not in (ARCHIVED, DESTROYED)}


def owner_below(books: Books, parent: str) -> str:
    """The owner of what a run of `parent` creates. A spawned session would be new each time, so it never is."""
    for row in books.tx.by_id([parent]):
        return str(row[6] or row[8] or parent)
    raise NotFound(
        f"This run belongs to series {parent}, which is not in this store, so it cannot add schedules."
    )


def _yield_name(books: Books, holder: Record, *, by_agent: bool, in_run: bool) -> Record | None:
    """Reusing a name must not let an agent replace the host's series, or a run get round the depth limit."""
    if by_agent and not holder.lineage:
        raise Conflict(f"The host has a series named {holder.label()}. Choose another name.")
    if in_run and holder.lineage and holder.due is None:
        holder.name = ""
        books.save_definition(holder)
        return None
    return holder


def _inherit(books: Books, parent: str) -> tuple[dict[str, Any], str]:
    """What a run's children take from its series, and their lineage."""
    inherited: dict[str, Any] = {"owner": owner_below(books, parent)}
    record = _editable(books, parent)
    if record.mission:
        inherited["mission"] = record.mission
    if record.rules.shape is Shape.SCOUT:
        inherited["shape"] = Shape.SCOUT
    lineage = [*codec.loads(record.lineage or "[]"), record.id]
    if len(lineage) > books.settings.max_depth:
        raise Conflict(
            f"Schedules made by scheduled runs may go {books.settings.max_depth} deep, and this one would be "
            f"deeper. To do something repeatedly, use one recurring schedule (an interval or a cron)."
        )
    if record.book is not None:  # children will draw on its ledger, which must then outlast it
        books.account(f"series:{record.id}").book, record.book = books.own_account(record).book, None
        _share_limits(books, record)
        books.save(record)
    return inherited, codec.dumps(lineage)


def _share_limits(books: Books, record: Record) -> None:
    account = books.own_account(record)
    account.daily, account.total = record.rules.daily_budget, record.rules.total_budget
    books.limit(account)


def _add(
    books: Books, n: int, series_id: str, schedule: Schedule, definition: Definition, lineage: str
) -> Record:
    record = lifecycle.create(n, series_id, definition, books.now, lineage)
    if lineage:
        _check_quota(books, record.owner)
    if schedule.run_budget is not None:
        _check_fit(books, record, schedule)
    books.save(record)
    books.tell("added", record)
    if record.fire_at is not None and (books.earliest is None or record.fire_at < books.earliest):
        books.earliest = record.fire_at
    return record


def _check_quota(books: Books, owner: str) -> None:
    if not owner:
        raise InvalidInput("owner", "a schedule that an agent makes needs one. Name the calling session.")
    most = books.settings.max_series_per_owner
    books.tx.lock()
    books.flush()
    if books.tx.count(Filter(owner=owner, statuses=(ACTIVE, PAUSED)), most) >= most:
        raise Conflict(
            f"{shown(owner)} already has {most} unfinished schedules, which is the limit. Cancel one."
        )


def _check_fit(books: Books, record: Record, schedule: Schedule) -> None:
    assert schedule.run_budget is not None
    for account in books.accounts(record, record.scopes())[1:]:
        for ceiling in account.ceilings:
            limits: list[int | None] = [None] * 4
            limits[ceiling.dimension] = ceiling.limit
            whose = account.describe(ceiling).rpartition(" of ")[0]
            check_fit(schedule.run_budget, budget_of(limits), whose)


def _redefine(books: Books, record: Record, schedule: Schedule, new: Definition, *, by_agent: bool) -> Record:
    old = record.definition()
    if old == new:
        return record
    status = record.status
    lifecycle.redefine(record, new, books.now)
    if (by_agent or record.lineage) and status == COMPLETED and record.status == ACTIVE:
        _check_quota(books, record.owner)
    if schedule.run_budget is not None and new.rules.run_budget != old.rules.run_budget:
        _check_fit(books, record, schedule)
    if record.book is None:
        _share_limits(books, record)
    books.save_definition(record)
    return _changed(books, record, "updated")


def _repair(books: Books, row: Row, schedule: Schedule) -> Record:
    """A broken series starts afresh under its id. Its keys and history carry on from the last record."""
    record = lifecycle.create(row[0], row[1], definition_of(schedule), books.now)
    record.stored_status = row[2]
    record.rows = next((run[1] for run in books.tx.runs(record.n, None, 1)), 0)
    record.seq = books.now // 1_000_000  # the count is lost, and no series has fired more than once a second
    books.save_definition(record)
    return _changed(books, record, "updated")


def _changed(books: Books, record: Record, event: str) -> Record:
    books.save(record)
    books.tell(event, record)
    books.stirred = True
    return record


def _editable(books: Books, reference: str) -> Record:
    row = look_up(books, reference)
    if (record := books.adopt(row)) is None:
        raise Conflict(
            f"Series {row[1]} is broken: {damage_in(row)}. Give it a whole new schedule, or destroy it."
        )
    return record


def update(books: Books, reference: str, change: Schedule | Callable[[Schedule], Schedule]) -> Series:
    row = look_up(books, reference)
    if isinstance(change, Schedule) and books.adopt(row) is None:
        return show(books, _repair(books, row, change))
    record = _editable(books, row[1])
    if record.status == ARCHIVED:
        raise Conflict(f"{record.label()} is archived, so it cannot be changed. Create it again.")
    schedule = change if isinstance(change, Schedule) else change(schedule_of(record.definition()))
    if (schedule.owner or "") != record.owner:
        raise InvalidInput("owner", "it cannot be changed. Create a new series for the other owner.")
    if schedule.name and schedule.name != record.name and _holders(books, [(schedule.name, record.owner)]):
        raise Conflict(
            f"Another series is named {shown(schedule.name)}. Choose another name, or cancel that one."
        )
    return show(books, _redefine(books, record, schedule, definition_of(schedule), by_agent=False), schedule)


def pause(books: Books, record: Record) -> None:
    if record.status == ACTIVE:
        history.defer(books, record, books.now, "the series was paused before it could start")
        record.status, record.finished_at = ACTIVE, None  # even if that was its last occurrence
    lifecycle.pause(record)
    _changed(books, record, "paused")


def resume(books: Books, record: Record) -> None:
    lifecycle.resume(record, books.now)
    _changed(books, record, "resumed")


def cancel(books: Books, record: Record) -> None:
    for run in record.queued or ():
        run.ordinal, run.started, run.ended = books.next_ordinal(record), books.now, books.now
        run.outcome, run.reason = Outcome.CANCELLED, "the series was cancelled before it started"
        books.put_run(record.n, run)
    history.defer(books, record, books.now, "the series was cancelled before it could start")
    _end(books, record)
    _changed(books, record, "cancelled")


def _end(books: Books, record: Record) -> None:
    lifecycle.archive(record, books.now)
    if record.node and record.lease is not None:
        books.put_note(f"{ASK_STOP}{record.node}:{record.key(record.lease)}", None)


def apply(books: Books, command: Callable[[Books, Record], None], reference: str) -> Series:
    record = _editable(books, reference)
    command(books, record)
    return show(books, record)


def apply_to_mission(
    books: Books, command: Callable[[Books, Record], None], mission: str, after: int
) -> tuple[list[Series], int | None]:
    """One page of a mission's unfinished series, and where the next page starts."""
    rows = books.tx.find(Filter(mission=mission, statuses=(ACTIVE, PAUSED)), after, 500)
    changed = []
    for row in rows:
        if record := books.adopt(row):
            command(books, record)
        changed.append(show(books, record) if record else broken_series(row))
    return changed, rows[-1][0] if rows else None


def destroy(books: Books, reference: str) -> None:
    """A series with a live run stays, hidden, until the run is settled, so its spend is not lost."""
    row = look_up(books, reference)
    books.changes.trim_reports.append((row[0], 2**62))
    if row[2] == BROKEN or (record := books.adopt(row)) is None:
        books.drop(row[0], row[2])
        return
    _end(books, record)
    record.status = DESTROYED
    books.changes.trim_runs.append((record.n, record.rows))
    _changed(books, record, "destroyed")


def run_now(books: Books, reference: str, context: str | None) -> str:
    record = _editable(books, reference)
    key = record.key(lifecycle.ask_to_run(record, context, books.now))
    books.save(record)
    books.stirred = True
    return key
