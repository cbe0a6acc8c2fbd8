"""What commands do to a series. One that raises has changed nothing."""

from attrs import evolve

from ..errors import Conflict
from ..model.budget import Usage
from ..state.accounts import Ledger
from ..state.runs import CANCELLED, RunState
from ..state.series import ACTIVE, COMPLETED, PAUSED, SeriesState
from ..state.showing import not_here
from ..state.signals import Feed
from ..state.spec import Definition, Spec
from ..time.units import DAY
from . import backfills, cron_steps, history, listening, rezoning, status, timing, waiting
from .results import Settlement

MAX_QUEUED = 20
STOPPED = "it was stopped on request"


def create(
    n: int, series_id: str, definition: Definition, now: int, lineage: str = "", since: int = 0
) -> SeriesState:
    """Its first occurrence is the first from `since`, or from `now`."""
    series = SeriesState(n, series_id, ACTIVE, now, lineage, *definition, Ledger(day=now // DAY))
    series.agents_priority = bool(lineage)
    timing.set_due(series, timing.first_due(definition.spec, definition.anchor, since or now))
    return series


def redefine(
    series: SeriesState,
    new: Definition,
    now: int,
    *,
    by_agent: bool = False,
    since: int = 0,
    feeds: list[Feed] | None = None,
) -> Settlement:
    """Keeps status, history and spend, and the next time unless the trigger is new. `feeds` are those of `new`."""
    check_changeable(series)
    cron_steps.check(new.spec, series.spec)
    out, old = Settlement(), series.spec
    retimed = (old.trigger.identity, series.anchor) != (new.spec.trigger.identity, new.anchor)
    due: int | None
    if rezoned := rezoning.rezone(series, new, now):
        due, series.passed = rezoned
        retimed, series.due = False, due  # it is the same occurrence, so nothing is lost
    else:
        due = _first_due(series, new, since or now) if retimed else _due_within(series, new.spec, now)
    spent = series.due is None and not series.listens()
    restarts = (retimed or _listens_anew(old, new.spec)) and (spent or new.spec.once)
    used_up = not restarts and series.iterations >= (new.spec.max_iterations or series.iterations + 1)
    if retimed or used_up or due != series.due:
        history.account_for_due(series, "the schedule was changed before it could start", now, out)
    if retimed:
        _forget_old_times(series, now, out)
    if restarts:
        series.iterations = 0
    _take_options(series, new, by_agent=by_agent)
    timing.set_due(series, due)
    reason = "the schedule was changed before it could start"
    listening.set_feeds(series, feeds if series.has_runs_left() else None, reason, now, out)
    waiting.leave(series)
    if series.status == COMPLETED and (series.due is not None or _may_hear(series, now)):
        status.change(series, "revived", now)
    status.finish_if_spent(series, now)
    return out


def _listens_anew(old: Spec, new: Spec) -> bool:
    return [each.fields() for each in old.listeners] != [each.fields() for each in new.listeners]


def _may_hear(series: SeriesState, now: int) -> bool:
    return series.listens() and (series.spec.until is None or series.spec.until >= now)


def needs_feeds(series: SeriesState, new: Spec) -> bool:
    """Whether it is to listen under a new spec. One that has finished does so only with a new trigger or new limits."""
    old = series.spec
    same = (old.trigger.identity, old.max_iterations, old.until) == (
        new.trigger.identity,
        new.max_iterations,
        new.until,
    )
    return bool(new.listeners) and (series.feeds is not None or not same or _listens_anew(old, new))


def _first_due(series: SeriesState, new: Definition, now: int) -> int | None:
    """A start that has only just passed still counts, unless the series has run since."""
    due = timing.first_due(new.spec, new.anchor, now)
    if due is not None and due < now and due <= (series.last_run_at or 0) and not new.spec.once:
        return new.spec.timetable.resume(now, due, new.anchor)
    return due


def _due_within(series: SeriesState, new: Spec, now: int) -> int | None:
    """The next time of a series that keeps its trigger, under new active hours and a new end."""
    old, due = series.spec, series.due
    if new.once:
        return due
    if due is None:
        return _revived_due(series, new, now)
    narrowed_anew = (old.hours, old.tz, old.skip_dates) != (new.hours, new.tz, new.skip_dates)
    if narrowed_anew or (new.until is not None and due > new.until):
        due = timing.from_now(evolve(series, spec=new), now)
        if due is None and new.until is None:
            timing.first_due(new, series.anchor, now)  # says why it can never fire
    return due


def _revived_due(series: SeriesState, new: Spec, now: int) -> int | None:
    if (series.spec.max_iterations, series.spec.until) == (new.max_iterations, new.until):
        return None
    due = new.timetable.first(now, series.anchor)
    if due is not None and due <= (series.last_run_at or 0):
        return new.timetable.after(due, series.grid())
    return due


def _forget_old_times(series: SeriesState, now: int, out: Settlement) -> None:
    series.pace = series.backoff_until = 0
    series.floating = False
    if series.spec.once and (run := series.retry) is not None and not run.asked:
        series.retry = None  # a one-shot that is moved must not fire at both times
        history.skip(series, run, "it was moved to another time", now, out)


def _take_options(series: SeriesState, new: Definition, *, by_agent: bool) -> None:
    if series.spec.monitor != new.spec.monitor:
        series.baseline = ""
    if series.spec.priority != new.spec.priority:
        series.agents_priority = by_agent
    series.pace = min(series.pace, new.spec.slowest or 0)
    if series.pace <= new.spec.timetable.period:
        series.pace = 0
    series.in_time_until = series.recheck_at = 0
    for name, value in zip(Definition._fields, new, strict=True):
        setattr(series, name, value)


def check_changeable(series: SeriesState) -> None:
    status.require(series, "changed")
    _require_known(series, "changed")


def check_runnable(series: SeriesState) -> None:
    status.require(series, "run")
    _require_known(series, "run")


def _require_known(series: SeriesState, change: str) -> None:
    if series.spec.unknown:
        raise Conflict(f"{series.label()} cannot be {change} here: {not_here(series)}. Use a node that does.")


def pause(series: SeriesState, now: int) -> Settlement:
    status.require(series, "paused")
    out = Settlement()
    if not series.spec.once:  # a one-shot keeps its time, and fires when it is resumed
        history.account_for_due(series, "the series was paused before it could start", now, out)
    status.change(series, "paused", now)
    series.paused_by_file = False
    waiting.leave(series)
    return out


def resume(series: SeriesState, now: int) -> Settlement:
    """Nothing fires for the pause, except a one-shot, which would otherwise be lost."""
    _require_known(series, "resumed")
    paused = series.status == PAUSED
    status.change(series, "resumed", now)
    series.paused_by_file = False
    if paused:
        series.backoff_until, series.fold = 0, None
        if series.retry is not None:
            series.retry.sealed = True
        if series.fire_at is not None and series.fire_at < now and not series.spec.once:
            timing.set_due(series, timing.from_now(series, now))
        listening.plan(series, now)
        status.finish_if_spent(series, now)
    return Settlement()


def cancel(series: SeriesState, now: int) -> Settlement:
    """Archives the series, with all that was yet to start on record."""
    out, reason = Settlement(), "the series was cancelled before it could start"
    history.account_for_due(series, reason, now, out)
    if series.retry is not None:
        history.skip(series, series.retry, "the series was cancelled", now, out)
    for run in series.queued or ():
        _record_cancelled(series, run, reason, now, out)
    listening.set_feeds(series, None, reason, now, out)
    backfills.end(series, out)
    _end(series, "cancelled", now)
    return out


def stop_waiting(series: SeriesState, run: RunState, now: int) -> Settlement:
    """Ends an occurrence that waits to be tried again, or that was asked for and has not started."""
    out = Settlement()
    series.retry = None if run is series.retry else series.retry
    series.queued = [each for each in series.queued or () if each is not run] or None
    _record_cancelled(series, run, STOPPED, now, out)
    waiting.leave(series)
    status.finish_if_spent(series, now)
    return out


def _record_cancelled(series: SeriesState, run: RunState, reason: str, now: int, out: Settlement) -> None:
    history.place(series, run)
    run.started, run.ended, run.outcome, run.reason = run.started or now, now, CANCELLED, reason
    history.conclude(series, run, now, out)


def destroy(series: SeriesState, now: int) -> None:
    _end(series, "destroyed", now)


def _end(series: SeriesState, change: str, now: int) -> None:
    status.change(series, change, now)
    series.due = series.fire_at = series.retry = series.queued = series.feeds = series.backfill = None
    series.heard_at = 0
    waiting.leave(series)


def ask_to_run(series: SeriesState, context: str | None, now: int) -> RunState:
    """An extra occurrence, outside the trigger and its count. One that waits to be retried goes instead."""
    status.require(series, "run")
    queued = series.queued or []
    run = series.retry if context is None else None
    run = run or next((each for each in queued if each.context == context), None)
    if run is None:
        if len(queued) >= MAX_QUEUED:
            raise Conflict(
                f"{series.label()} already has {MAX_QUEUED} runs waiting. Try again when they are done, "
                "or have it wait on a signal, which gathers any number."
            )
        series.seq += 1
        run = RunState(series.seq, now, now, now, manual=True, context=context, asked=True)
        series.queued = [*queued, run]
    series.recheck_at = 0
    if series.retry is not None:
        series.retry.asked, series.retry_at = True, min(series.retry_at, now)
    if series.retry is not None or series.heard_at:  # what that waits for may not hold this run back
        waiting.leave(series)
    return run


def boot(series: SeriesState, now: int) -> bool:
    """A heartbeat beats when a scheduler starts, though never sooner than one period after its last."""
    if series.status != ACTIVE or series.due is None or series.spec.unknown:
        return False
    timetable = series.spec.timetable
    earliest = now if series.last_run_at is None else max(now, series.last_run_at + timetable.period)
    if (due := timetable.first(earliest, None)) is None or due >= series.due:
        return False
    series.pace = 0
    timing.set_due(series, due)
    return True


def rewind(series: SeriesState, on_record: list[int], now: int) -> None:
    """After a large step back of the clock: moves each time that is now far in the future back to the present.

    `on_record` are the due times in its history, which must not fire again.
    """
    series.backoff_until = series.recheck_at = series.in_time_until = 0
    series.retry_at, series.fold = min(series.retry_at, now), None
    if series.lease is not None and series.lease.started > now:
        series.lease.stale_at -= series.lease.started - now
    for run in series.queued or ():
        run.due = min(run.due, now)
    listening.rewind(series, now)
    series.backfill = series.backfill and series.backfill._replace(at=min(series.backfill.at, now))
    if series.due is not None and series.due > now and not series.spec.once and not series.spec.unknown:
        series.passed = sorted({moment for moment in [*on_record, *(series.passed or ())] if moment > now})
        timing.set_due(series, timing.from_now(series, now))
    waiting.leave(series)


def restore(series: SeriesState, ledger: Ledger, last_ordinal: int, now: int) -> None:
    """Gives a series that was made afresh, in the place of one that could not be read, what is left of that one."""
    series.ledger, series.account, series.ordinal = ledger, None, last_ordinal
    ledger.reserved = Usage()
    series.seq = now // 1_000_000  # past every key that it has used, since none fires more than once a second
    if not series.spec.once:
        series.iterations = ledger.runs
        timing.set_due(series, series.due)
