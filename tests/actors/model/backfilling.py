"""What a backfill is to run, by the oracle's times and the series' history."""

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from tests.actors.model.checks import SUCCESSES, is_quiet_check
from tests.actors.model.oracle import occurrences

_TIMING = ("trigger", "active_hours", "skip_dates")


class Asked(NamedTuple):
    at: datetime
    redo: bool
    due_times: tuple[datetime, ...]


def _succeeded(runs, due):
    """The successful runs for an occurrence."""
    return [
        run
        for run in runs
        if run.outcome in SUCCESSES
        and (run.source == "backfill" or not (run.source or run.manual))
        and (run.due_at == due or (is_quiet_check(run) and run.first_due_at <= due <= run.last_due_at))
    ]


def the_plan_is_what_was_missed(life, series, runs, start, asked, plan):
    """`series` and `runs` are as they were when it was asked for."""
    if repeats := [due for due in plan.due_times if _succeeded(runs, due) and not asked.redo]:
        yield f"{life.id}: a backfill would repeat {repeats}"
    if not life.predictable or life.has_changed(*_TIMING):
        return
    coming = series.next_due_at if series.status == "active" else None
    past = {
        due
        for due in occurrences(life.schedule, start - timedelta(microseconds=1), asked.at)
        if coming is None or due < coming
    }
    done = set() if asked.redo else {due for due in past if _succeeded(runs, due)}
    if not set(plan.due_times) <= past or plan.runs + plan.succeeded + plan.underway != len(past):
        yield f"{life.id}: from {start} to {asked.at} it had {sorted(past)}, and the plan is {plan}"
    elif plan.succeeded > len(done) or plan.underway > series.backfill_left + 2:
        yield f"{life.id}: {len(done)} have succeeded, and the plan is {plan}"


def a_backfill_runs_what_it_promised_once(life, runs, alerts):
    made_up = [run for run in runs if run.source == "backfill"]
    promised = Counter(due for asked in life.backfills for due in asked.due_times)
    if extra := Counter(run.due_at for run in made_up) - promised:
        yield f"{life.id}: no backfill promised {sorted(extra)}"
    redone = {due for asked in life.backfills if asked.redo for due in asked.due_times}
    for run in made_up:
        own = [each for each in _succeeded(runs, run.due_at) if each.due_at == run.due_at]
        earlier = [each for each in own if each.started_at < run.started_at]
        if earlier and run.due_at not in redone:
            yield f"{run.key} repeats {earlier[0].key}, which succeeded"
    ends = [
        alert.created_at for alert in alerts if alert.series_id == life.id and "has stopped" in alert.text
    ]
    ended = max([*ends, *life.backfill_stops], default=None)
    for asked in life.backfills:
        if not life.finite and (ended is None or ended < asked.at):
            ran = {run.due_at for run in made_up if run.started_at >= asked.at}
            if missing := set(asked.due_times) - ran:
                yield f"{life.id}: a backfill promised {sorted(missing)}, which did not run"
