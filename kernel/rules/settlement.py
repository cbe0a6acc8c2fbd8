"""What the end of an attempt leads to: its cost, its record, a retry or its consequences, and its lease."""

from collections.abc import Sequence

from ..model.budget import DAILY
from ..settings import Settings
from ..state import lease
from ..state.accounts import Account
from ..state.runs import CRASHED, FAILURES, OK, SILENT, SUCCESSES, RunState
from ..state.series import ACTIVE, ARCHIVED, DESTROYED, SeriesState
from ..time.units import HOUR, MINUTE, SECOND
from . import (
    backfills,
    chains,
    health,
    history,
    ledger,
    listening,
    obstacles,
    overlap,
    spending,
    status,
    telling,
    timing,
)
from .results import Ending, Settlement

IDEMPOTENT_ATTEMPTS = 3
REMINDER_ATTEMPTS = 4  # of a one-shot that an agent made, for as long as each is known to have done nothing


def settle(
    series: SeriesState, ending: Ending, accounts: Sequence[Account], settings: Settings, now: int
) -> Settlement:
    """Ends the attempt that holds the series' lease. `now` is when it ended."""
    out, run = Settlement(), series.lease
    assert run is not None
    if series.lease_state == lease.RESISTING:  # it was closed while it resisted, and has ended at last
        overlap.skip_due(series, now - 1, now, out)
        series.move_lease(lease.FREE)
        return out
    run.ended = now if now > run.started else run.started
    run.outcome, run.reason, run.reply = ending.outcome, ending.reason, ending.reply
    if ending.remarks:
        run.reason = f"{ending.reason}\n{ending.remarks}" if ending.reason else ending.remarks
    spending.close(series, run, ending, accounts, settings, out)
    ledger.note_used_up(series, accounts, now, out)
    if run.usd is None and obstacles.is_capped(series, accounts[0], settings):
        out.used_up += ((accounts[0].scope, ledger.end_of(DAILY, now)),)

    delay = None
    if ending.outcome != OK:
        health.note_attempt(series, run, ending, settings)
        delay = retry_delay(series, run, ending, settings)
    if delay is None:
        _finish(series, run, ending, now, out)
    else:
        _plan_retry(series, run, ending, now + delay, out)
    _leave_lease(series, run, ending, settings)
    if series.feeds:
        listening.after_run(series, now, out)
    if series.backfill:
        backfills.after_run(series, run, now, out)
    if series.due is None:
        status.finish_if_spent(series, now)
    return out


def retry_delay(series: SeriesState, run: RunState, ending: Ending, settings: Settings) -> int | None:
    """How long until the same occurrence is tried again, or None if this outcome is final."""
    if series.status in (ARCHIVED, DESTROYED):
        return None
    if ending.retry_after is not None:
        return ending.retry_after
    lost = ending.cut_short or ending.outcome == CRASHED
    if not lost and ending.outcome not in FAILURES:
        return None
    repeatable = lost and series.spec.agent in settings.idempotent
    if series.is_one_shot() and series.lineage and ending.spent_nothing and not run.steps:
        if series.spec.retries < run.tries < REMINDER_ATTEMPTS:
            return MINUTE << (run.tries - 1)
    allowed = max(series.spec.retries + 1, IDEMPOTENT_ATTEMPTS if repeatable else 1)
    if run.tries >= allowed or spending.run_ceiling(series, run, settings):
        return None
    return 0 if lost else min(HOUR, 10 * SECOND << (run.tries - 1))


def _plan_retry(series: SeriesState, run: RunState, ending: Ending, at: int, out: Settlement) -> None:
    series.retry, series.retry_at = run, at
    out.ended += (run,)
    if ending.retry_after is None:
        run.failure = [run.outcome, run.reason or ""]
    else:
        run.tries -= 1
    if not ending.cut_short:
        telling.retry_planned(series, run, at, failed=ending.retry_after is None, out=out)


def _finish(series: SeriesState, run: RunState, ending: Ending, now: int, out: Settlement) -> None:
    if ending.outcome != CRASHED and series.fire_at is not None and series.fire_at < now:
        overlap.skip_due(series, now - 1, now, out)  # it fell due while no slot was free to look at it
    if not ending.called and run.tries == 1:
        run.usd = run.usd or 0  # no agent was called, so the cost is known
    if series.status == DESTROYED:
        out.ended += (run,)
        return
    if run.outcome in SUCCESSES:
        _keep_results(series, run, ending, now, out)
    elif ending.cut_short and ending.called:
        telling.cut_short(series, run, out)
        telling.no_answer(series, run, now, out)
    if ending.remarks or series.told_remarks:
        telling.remarks_alone(series, run, ending.remarks, out)
    if _did_nothing(series, run, ending):
        run.session = None
        history.conclude_folded(series, run, now, out)
    else:
        history.conclude(series, run, now, out)
    if series.followed:
        chains.pass_on(series, run, out, ending)
    if run.overtaken or series.replaced:
        overlap.count_replaced(series, run, out)


def _keep_results(series: SeriesState, run: RunState, ending: Ending, now: int, out: Settlement) -> None:
    if ending.baseline is not None:
        series.baseline = ending.baseline
    if run.reply:
        telling.reply(series, run, ending.remarks, asked=ending.reported, out=out)
    if ending.completes:
        history.account_for_due(series, "the run before it finished the series", now, out)
        listening.set_feeds(series, None, "the run before it finished the series", now, out)
        backfills.end(series, out)
        series.due = series.fire_at = None


def _did_nothing(series: SeriesState, run: RunState, ending: Ending) -> bool:
    """A check that found no news, cost nothing, and is still the last in history, so that it may be folded."""
    unnoticed = ending.outcome == SILENT and not ending.called and not run.steps and not ending.remarks
    return unnoticed and run.attempt == 1 and run.ordinal == series.ordinal


def _leave_lease(series: SeriesState, run: RunState, ending: Ending, settings: Settings) -> None:
    turn = series.turn
    if ending.resisting or (
        settings.has_sessions and (ending.child or (run.child and run.outcome == CRASHED))
    ):
        run.stale_at = run.started + max(3 * timing.gap_after(series, run.last_due), series.spec.timeout)
        run.session = ending.child or run.session
        series.move_lease(lease.RESISTING if ending.resisting else lease.DETACHED)
        return
    series.move_lease(lease.FREE)
    if ending.keeps_turn and series.retry is run and (series.status == ACTIVE or run.asked):
        series.turn = turn
