"""What one item does to its series, by the same rules as a command.

`add` and `edit` raise `InvalidInput` or `Conflict` before they change anything.
"""

import difflib
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from typing import Any

from attrs import evolve

from ....actors.books import settling
from ....actors.books.books import Books
from ....actors.books.tick import ASK_STOP
from ....actors.transactions import commands
from ....kernel import codec
from ....kernel.checks import choice, label
from ....kernel.errors import Conflict, InvalidInput, shown
from ....kernel.model.options import OPTIONS, TRIGGERS
from ....kernel.model.parsing import parse_schedule
from ....kernel.model.schedule import Schedule
from ....kernel.model.snapshots import Outcome, Status
from ....kernel.record import Record
from ....kernel.rules import history, lifecycle
from ....kernel.rules.admission import Occurrence
from ....kernel.rules.results import Ending
from ....kernel.state.rows import DAMAGE, Row
from ....kernel.state.series import ACTIVE, ARCHIVED, BROKEN, COMPLETED, DESTROYED, PAUSED
from ....kernel.state.spec import definition_of, schedule_of
from ....kernel.time import units
from ....kernel.time.units import maybe_datetime, to_datetime, to_micros
from .items import count_in, fields_in, repeat_of
from .stamps import TIME_KEYS, Aspects, aspects_of

_ALL = Aspects(True, True, True, True)
_JCODE_KEYS = {
    *("id", "context", "created_at", "task_description", "working_dir", "git_branch"),
    *("additional_context", "relevant_files", "repeat", "target"),
}
_MEANINGFUL = (*OPTIONS, *_JCODE_KEYS, "status", "scheduled_for")


def _time(books: Books, holder: dict[str, Any], key: str, tz: object = None) -> int | None:
    if (value := holder.get(key)) is None:
        return None
    return to_micros(units.instant(value, key, units.zone(tz or "UTC").key, to_datetime(books.now)))


def _next_time(books: Books, item: dict[str, Any]) -> int | None:
    key = next((key for key in TIME_KEYS if item.get(key) is not None), TIME_KEYS[-1])
    return _time(books, item, key, item.get("tz") or item.get("timezone"))


def _schedule(books: Books, item: Any, old: Record | None, edited: Aspects) -> Schedule:
    """A time or count that was not edited is taken from `old`, where it may have moved on."""
    given = fields_in(item)
    at, repeat = _next_time(books, item), repeat_of(item)
    if item.get("at") is not None or not given.keys() & set(TRIGGERS):
        if at is None:
            raise InvalidInput("scheduled_for", 'it is missing. Give a time such as "2031-07-05T08:00:00Z".')
        unmoved = old.anchor if old is not None and old.rules.once and not edited.time else None
        given["at"] = to_datetime(unmoved or at)
    elif "interval" in given:
        if old is not None and old.rules.period and (not edited.time or (at or 0) <= (old.last_run_at or 0)):
            at = old.anchor
        given["start"] = maybe_datetime(at)
    if repeat is not None and old is not None and not edited.remaining:
        given.setdefault("max_iterations", old.rules.max_iterations)
    elif repeat is not None and repeat.get("remaining") is not None:
        done = (
            0 if old is None or (old.due is None and edited.time) else old.iterations
        )  # a revival counts anew
        given["max_iterations"] = done + count_in(repeat, "remaining")
    return parse_schedule(given, now=to_datetime(books.now), trusted=True)


def readable(books: Books, item: Any) -> bool:
    try:
        _schedule(books, item, None, _ALL)
    except InvalidInput:
        return False
    return True


def _status(item: dict[str, Any]) -> str:
    given = item.get("status")
    return ACTIVE if given in (None, BROKEN) else choice(Status, "status", given)


def _check_name(books: Books, schedule: Schedule, n: int) -> None:
    if schedule.name:
        books.flush()
        for row in books.tx.by_name([(schedule.name, schedule.owner or "")]):
            if row[0] != n and row[2] not in (ARCHIVED, DESTROYED):
                raise Conflict(f"series {row[1]} is named {shown(schedule.name)} too. Choose another name.")


def add(books: Books, n: int, series_id: str, item: Any, stored_status: str = "") -> Record:
    """An item that is overdue fires once, as it would have if wakeful had known it all along."""
    schedule = _schedule(books, item, None, _ALL)
    definition, status = definition_of(schedule), _status(item)
    _check_name(books, schedule, n)
    queued = None if item.get("start") else definition.anchor  # a past `start` only sets the grid
    record = lifecycle.create(n, series_id, definition, min(books.now, queued or books.now))
    record.created_at, record.stored_status = books.now, stored_status
    with suppress(InvalidInput):  # it is only for show
        record.created_at = _time(books, item, "created_at") or books.now
    record.lease = _lease(books, record, (repeat_of(item) or {}).get("active_run"))
    books.save_definition(record)
    _set_status(books, record, status)
    return record


def _lease(books: Books, record: Record, run: Any) -> Occurrence | None:
    """A child that jcode spawned holds the series as one of our own would."""
    if run is None:
        return None
    if not isinstance(run, dict) or not run.get("owner_session") or not run.get("started_at"):
        raise InvalidInput("repeat.active_run", "it needs owner_session and started_at. Remove it.")
    at = min(_time(books, run, "started_at") or 0, books.now)
    lease = Occurrence(0, at, at, at, started=at, ended=at, outcome=Outcome.OK, child=True)
    lease.session = label("owner_session", run["owner_session"])
    lease.stale_at = at + max(3 * record.rules.period, record.rules.timeout)
    return lease


def _set_status(books: Books, record: Record, status: str) -> None:
    if status in (ARCHIVED, COMPLETED):
        commands.cancel(books, record)
    elif (record.status, status) == (ACTIVE, PAUSED):
        commands.pause(books, record)
    elif (record.status, status) == (PAUSED, ACTIVE):
        commands.resume(books, record)


def revivable(books: Books, row: Row, item: Any, base: Aspects | None) -> bool:
    """A completed series runs again only if someone has given its item a new time that is yet to come."""
    if row[2] != COMPLETED or base is None or aspects_of(item).time == base.time:
        return False
    try:
        return (_next_time(books, item) or 0) > books.now
    except InvalidInput:
        return True  # to be shown as broken


def _recovered(books: Books, row: Row) -> Record | None:
    """The series' record, even if it was set aside for a fault in its item."""
    if row[2] != BROKEN:
        return books.adopt(row)
    try:
        aside = codec.loads(row[18])
        record = books.adopt((*row[:2], aside["status"], *row[3:18], aside["state"]))
    except DAMAGE:
        return None
    if record is not None:
        record.stored_status = BROKEN
    return record


def edit(books: Books, row: Row, item: Any, edited: Aspects) -> None:
    if (old := _recovered(books, row)) is None:
        record = add(books, row[0], row[1], item, row[2])
        if last := books.tx.runs(record.n, None, 1):
            record.rows, record.seq = last[0][1], books.now // units.SECOND  # past any key that it has used
        return
    redefined = edited.definition or edited.time or edited.remaining
    schedule, status = _schedule(books, item, old, edited), _status(item)
    if not edited.definition:
        schedule = _retimed(old, schedule, edited)
    if redefined:
        if (schedule.owner or "") != old.owner:
            raise InvalidInput("created_by_session", "it cannot be changed. Add a new item for that session.")
        _check_name(books, schedule, old.n)
        definition = definition_of(schedule)
        now, at = books.now, definition.anchor or 0
        if definition.rules.once and old.due is not None and at > (old.last_run_at or 0):
            now = min(now, at)  # overdue, and not what has fired already
        lifecycle.redefine(copy(old), definition, now)  # a rehearsal, since it may raise half way
        lifecycle.redefine(old, definition, now)
        if old.book is None:
            account = books.own_account(old)
            account.daily, account.total = old.rules.daily_budget, old.rules.total_budget
    books.save_definition(old)
    if edited.status:
        _set_status(books, old, status)


def _retimed(old: Record, schedule: Schedule, edited: Aspects) -> Schedule:
    """The series as it is now, with only the item's time and count."""
    present = schedule_of(old.definition())
    if edited.time and type(schedule.trigger) is type(present.trigger):
        for name in ("at", "start"):
            if hasattr(present.trigger, name):
                moved = evolve(present.trigger, **{name: getattr(schedule.trigger, name)})
                present = evolve(present, trigger=moved)
    return evolve(present, max_iterations=schedule.max_iterations) if edited.remaining else present


def set_aside(books: Books, n: int, series_id: str, row: Row | None, item: Any, problem: str) -> None:
    """The series' state is kept beside the problem, so that correcting the item brings it all back."""
    aside: dict[str, Any] = {}
    if row is None:
        books.save(_stand_in(books, n, series_id, item))
    elif row[2] == BROKEN:
        with suppress(*DAMAGE):
            aside = {key: codec.loads(row[18])[key] for key in ("status", "state")}
    elif (record := books.adopt(row)) and record.node:
        _interrupt(books, record)
    books.flush()
    stored = books.tx.series([n])[0]
    if row is not None and row[2] != BROKEN:
        aside = {"status": stored[2], "state": stored[18]}
    books.set_aside((*stored[:18], codec.dumps(aside | {"problem": problem[:500]})))
    books.flush()


def _stand_in(books: Books, n: int, series_id: str, item: Any) -> Record:
    context = item.get("context") if isinstance(item, dict) else None
    given = {"at": to_datetime(books.now), "prompt": shown(context or item)}
    schedule = parse_schedule(given, now=to_datetime(books.now))
    return lifecycle.create(n, series_id, definition_of(schedule), books.now)


def _interrupt(books: Books, record: Record) -> None:
    """Nothing settles the run of a broken series, so it is closed now and its reservation returned."""
    if (run := record.lease) is not None:
        books.put_note(f"{ASK_STOP}{record.node}:{record.key(run)}", None)
        if record.running():
            ending = Ending(Outcome.CANCELLED, "its item was edited, and is wrong", called=True)
            settling.close(books, record, run, ending)
    history.release(record)
    books.save(record)


def remove(books: Books, row: Row) -> None:
    if record := _recovered(books, row):
        commands.cancel(books, record)
    else:
        books.drop(row[0], row[2])


def pause(books: Books, row: Row) -> None:
    if record := books.adopt(row):
        commands.pause(books, record)


def misspelt(keys: Iterable[str]) -> str | None:
    """A key that is nearly one of ours. A misspelt ceiling would otherwise be no ceiling, in silence."""
    for key in sorted(set(keys) - _JCODE_KEYS):
        if near := difflib.get_close_matches(key[:40].lower(), _MEANINGFUL, n=1, cutoff=0.8):
            return f"{shown(key)}, which may be meant as {near[0]!r}"
    return None
