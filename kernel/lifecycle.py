"""What commands do to a series.

active ⇄ paused       pause, resume
active → completed    its last run has ended; a new trigger or a higher limit makes it active again
any → archived        cancel; this is final, and frees the name
"""

from attrs import evolve

from . import timing
from .errors import Conflict
from .record import ACTIVE, ARCHIVED, COMPLETED, PAUSED, Occurrence, Record
from .rules import Definition

MAX_QUEUED = 20


def create(n: int, series_id: str, definition: Definition, now: int, lineage: str = "") -> Record:
    record = Record(n, series_id, ACTIVE, now, lineage, *definition)
    timing.set_due(record, timing.checked_first_due(definition.rules, definition.anchor, now))
    return record


def redefine(record: Record, definition: Definition, now: int) -> None:
    """Keeps status, history and spend, and the next time unless the trigger is new."""
    old, new = record.rules, definition.rules
    retimed = (old.cron, old.period, old.heartbeat, record.anchor) != (
        new.cron, new.period, new.heartbeat, definition.anchor,
    ) or (old.tz != new.tz and bool(new.cron))  # fmt: skip
    due = record.due
    if retimed:
        due = timing.checked_first_due(new, definition.anchor, now)
        record.pace = record.hold_until = 0
        if old.once and record.retry is not None and not record.retry.manual:
            record.retry = None  # it has been moved, and must not fire at both times
        if record.due is None or new.once:
            record.iterations = 0
    elif new.once:
        pass
    elif due is None:
        if (old.max_iterations, old.until) != (new.max_iterations, new.until):
            due = timing.first_due(new, definition.anchor, now)
            if due is not None and due <= (record.last_run_at or 0):
                due = timing.following(new, due)
    elif (old.window, old.until, old.tz) != (new.window, new.until, new.tz):
        widened = old.window != new.window or old.tz != new.tz
        if widened or (new.until is not None and due > new.until):
            due = timing.from_now(evolve(record, rules=new), now)
            if due is None and new.until is None:
                timing.checked_first_due(new, definition.anchor, now)
    if old.monitor != new.monitor:
        record.baseline = ""
    record.pace = min(record.pace, new.slowest or 0)
    for name, value in zip(Definition._fields, definition, strict=True):
        setattr(record, name, value)
    timing.set_due(record, due)
    stop_waiting(record)
    if record.status == COMPLETED and record.due is not None:
        record.status, record.finished_at = ACTIVE, None
    finish_if_spent(record, now)


def stop_waiting(record: Record) -> None:
    """Has the timer look at the series afresh."""
    record.gate = record.waiting = ""
    record.wait_until = 0
    if not record.node:
        record.turn = ""


def finish_if_spent(record: Record, now: int) -> None:
    """Completes an active series that has nothing left to run."""
    if record.due is None and record.status == ACTIVE and record.retry is None and not record.running():
        record.status, record.finished_at = COMPLETED, now


def pause(record: Record) -> None:
    _require(record, "paused", ACTIVE, PAUSED)
    record.status = PAUSED
    stop_waiting(record)


def resume(record: Record, now: int) -> None:
    """Nothing fires for the pause, except a one-shot, which would otherwise be lost."""
    _require(record, "resumed", ACTIVE, PAUSED)
    if record.status == PAUSED:
        record.status, record.hold_until = ACTIVE, 0
        if record.fire_at is not None and record.fire_at < now and not record.rules.once:
            timing.set_due(record, timing.from_now(record, now))
        finish_if_spent(record, now)


def archive(record: Record, now: int) -> None:
    if record.status != ARCHIVED:
        record.status, record.finished_at = ARCHIVED, now
    record.due = record.fire_at = record.retry = record.queued = None
    stop_waiting(record)


def ask_to_run(record: Record, context: str | None, now: int) -> Occurrence:
    """An extra occurrence, outside the trigger and its count. One that waits to be retried goes instead."""
    _require(record, "run", ACTIVE, PAUSED, COMPLETED)
    record.wait_until = 0
    if record.retry is not None:
        record.retry.manual, record.retry_at = True, now
        if context is None:
            return record.retry
    queued = record.queued or []
    for occurrence in queued:
        if occurrence.context == context:
            return occurrence
    if len(queued) >= MAX_QUEUED:
        raise Conflict(
            f"{record.label()} already has {MAX_QUEUED} runs waiting. Try again when they are done."
        )
    record.seq += 1
    record.queued = [*queued, Occurrence(record.seq, now, now, now, manual=True, context=context)]
    return record.queued[-1]


def boot(record: Record, now: int) -> None:
    """A heartbeat beats when a scheduler starts, though never sooner than one period after its last."""
    if record.due is not None:
        earliest = now if record.last_run_at is None else max(now, record.last_run_at + record.rules.period)
        due = timing.first_due(record.rules, None, earliest)
        if due is not None and due < record.due:
            record.pace = 0
            timing.set_due(record, due)


def rewind(record: Record, on_record: list[int], now: int) -> None:
    """After a large step back of the clock: brings home whatever was left in the future."""
    record.hold_until = record.wait_until = 0
    record.retry_at = min(record.retry_at, now)
    if record.lease is not None and record.lease.started > now:
        record.lease.stale_at -= record.lease.started - now
    for occurrence in record.queued or ():
        occurrence.due = min(occurrence.due, now)
    if record.due is not None and record.due > now and not record.rules.once:
        record.passed = sorted({moment for moment in [*on_record, *(record.passed or ())] if moment > now})
        timing.set_due(record, timing.from_now(record, now))


def _require(record: Record, verb: str, *statuses: str) -> None:
    if record.status not in statuses:
        fix = "Create it again." if record.status == ARCHIVED else "Give it a new trigger to revive it."
        raise Conflict(f"{record.label()} is {record.status}, so it cannot be {verb}. {fix}")
