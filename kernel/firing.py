"""The decisions around one run: whether it starts, what it reserves, and what its outcome leads to."""

from attrs import define

from . import timing
from .budget import RUNS, STEPS, amount_text
from .record import LETTERS, Occurrence, Record
from .settings import Settings
from .times import HOUR, MINUTE, SECOND, duration_text
from .values import Outcome

OVERLAP = "the previous run was still going"
SUCCESSES = (Outcome.OK, Outcome.SILENT)
FAILURES = (Outcome.FAILED, Outcome.TIMED_OUT, Outcome.CRASHED)
RECENT = 20
IDEMPOTENT_ATTEMPTS = 3


@define(weakref_slot=False)
class Ending:
    """How an attempt went."""

    outcome: Outcome
    reason: str | None = None
    reply: str | None = None
    called: bool = False  # the agent was reached, so money may have been spent
    reported: bool = False
    completes: bool = False
    child: str | None = None  # a session in which the work goes on
    baseline: str | None = None  # the monitor's output
    retry_after: int | None = None  # nothing was started; try again after this long
    keeps_turn: bool = False  # and keep its place at the head of the session's queue
    cut_short: bool = False  # by a shutdown or a lost node lease, through no fault of the agent
    resisting: bool = False  # its task is still alive
    at: int | None = None  # on the monotonic clock, since a store that is away may hear of it much later


def excuse(record: Record, due: int, now: int) -> str | None:
    """Why a due occurrence is skipped, if it is. Equal causes give equal words, so skips can share a record."""
    rules = record.rules
    assert record.fire_at is not None and record.due is not None
    late = now - due - (record.fire_at - record.due)
    if rules.max_lateness is not None and late > max(rules.max_lateness, SECOND // 10):
        return too_late(rules.max_lateness)
    if record.passed and due in record.passed:
        return "the clock went back, and this due time is already on record"
    if due < record.hold_until:
        return f"backing off after {record.failures} failures in a row"
    if rules.window is not None and late > MINUTE and not timing.in_window(rules, now):
        return f"it was missed, and it is now outside the active hours {rules.active_hours}"
    return None


def too_late(max_lateness: int) -> str:
    return f"it was later than its max_lateness of {duration_text(max_lateness)}"


def reservation(record: Record, so_far: Occurrence | None) -> list[int]:
    """What an attempt sets aside: its run budget less what earlier attempts used, or the last run's cost."""
    want = [*(amount or 0 for amount in record.estimate), 1] if record.estimate else [0, 0, 0, 1]
    if (budget := record.rules.run_budget) is not None:
        used = so_far.reported() if so_far else [0, 0, 0]
        for dimension, limit in enumerate(budget[:RUNS]):
            if limit is not None:
                want[dimension] = max(limit - used[dimension], 0)
    return want


def run_ceiling(record: Record, run: Occurrence, settings: Settings) -> str | None:
    """The run's own ceiling, if it has reached one. Only an empty `Budget()` lifts the default on steps."""
    limits = list(record.rules.run_budget or (None, None, settings.max_steps))[:RUNS]
    if limits[STEPS] is None and limits != [None, None, None]:
        limits[STEPS] = settings.max_steps
    for dimension, (limit, used) in enumerate(zip(limits, run.reported(), strict=True)):
        if limit is not None and used >= limit:
            return f"the run's ceiling of {amount_text(dimension, limit)}"
    return None


def retry_delay(record: Record, run: Occurrence, ending: Ending, settings: Settings) -> int | None:
    """How long until the same occurrence is tried again, or None if this outcome is final."""
    if ending.retry_after is not None:
        return ending.retry_after
    lost = ending.cut_short or ending.outcome is Outcome.CRASHED
    if not lost and ending.outcome not in FAILURES:
        return None
    allowed = max(record.rules.retries + 1, IDEMPOTENT_ATTEMPTS if lost and settings.idempotent else 1)
    if run.tries >= allowed or run_ceiling(record, run, settings):
        return None
    return 0 if lost else min(HOUR, 10 * SECOND << (run.tries - 1))


def gap_after(record: Record, run: Occurrence) -> int:
    """The time from this occurrence to the next: the period, or a cron's nearest thing to one."""
    if not record.rules.cron:
        return record.rules.period
    return (timing.following(record.rules, run.last_due) or run.last_due) - run.last_due


def note_outcome(record: Record, run: Occurrence, now: int) -> None:
    """Folds a final outcome into the series: its recent outcomes, its back-off and a heartbeat's pace."""
    outcome = run.outcome
    record.recent = record.recent[1 - RECENT :] + LETTERS[outcome]
    if outcome in SUCCESSES:
        record.failures = record.hold_until = 0
        if record.rules.slowest:
            _set_pace(record, run, now)
    elif outcome in FAILURES:
        record.failures += 1
        if record.failures >= 3:
            pause = gap_after(record, run) << min(record.failures - 2, 20)
            record.hold_until = max(run.last_due, run.started - timing.ON_TIME) + min(HOUR, pause)


def _set_pace(record: Record, run: Occurrence, now: int) -> None:
    rules = record.rules
    old = record.pace or rules.period
    new = min(2 * old, rules.slowest or 0) if run.outcome == Outcome.SILENT else rules.period
    record.pace = 0 if new == rules.period else new
    if new != old and record.due is not None:
        timing.set_due(record, timing.following(rules, max(run.started, now - new), new))
