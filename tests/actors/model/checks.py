"""The promises, each as a function that lists where it was broken."""

from collections import Counter, defaultdict
from datetime import timedelta
from itertools import groupby, pairwise

from tests.actors.model.oracle import in_hours

FAILURES = {"failed", "timed_out", "crashed"}
SUCCESSES = {"ok", "silent"}
LONG_WAIT = timedelta(minutes=10, seconds=1)


def is_quiet_check(run):
    """A monitor found no news. Such checks share a record."""
    return run.outcome == "silent" and run.session is None


def each_occurrence_is_on_one_record(life, runs):
    spans = sorted(
        (run.first_due_at, run.last_due_at, run.count) for run in runs if not (run.manual or run.source)
    )
    for one, other in pairwise(spans):
        if one[1] >= other[0] and life.predictable:
            yield f"{life.id}: the records {one} and {other} overlap"
    if missing := life.asked - {run.key for run in runs}:
        yield f"{life.id}: {missing} were asked for, and are not on record"
    if not life.predictable:
        return
    heard = [run.first_due_at for run in runs if run.attempt and not run.manual]  # these use up its runs too
    last = spans[-1][1] if spans else min(heard, default=None)
    for due in sorted(life.due):
        if not any(first <= due <= end for first, end, _ in spans) and not (
            life.finite and last and due > last
        ):
            yield f"{life.id}: the occurrence at {due} is on no record"
    for first, end, count in spans:
        sure, maybe = (sum(first <= due <= end for due in dues) for dues in (life.due, life.maybe_due))
        if not max(sure, 1) <= count <= sure + maybe:
            yield f"{life.id}: the record from {first} to {end} counts {count}, and there were {sure}"


def overlap_is_as_asked(life, runs, came):
    """`came` are the instants at which a signal was sent or another series' run ended."""
    policies = {each.overlap for each in life.schedules()}
    for run in runs:
        if "previous run was still going" in (run.reason or "") and "skip" not in policies:
            yield f"{run.key} was skipped, and should have waited for the run before it"
        if "replaced it" in (run.reason or "") and ("replace" not in policies or run.source == "backfill"):
            yield f"{run.key} was replaced, and should have been left to finish"
        elif "replaced it" in (run.reason or "") and run.ended_at == run.started_at:
            if run.started_at not in came:
                yield f"{run.key} was replaced by something that already waited when it started"


def no_attempt_is_made_twice_or_forgotten(witness, runs):
    by_key = {run.key: run for run in runs}
    yield from (
        f"{attempt} was made {count} times" for attempt, count in witness.attempts.items() if count > 1
    )
    for key, answers in witness.answers.items():
        outcome = by_key[key].outcome if key in by_key else None
        if outcome in (None, "running") or (outcome == "skipped" and set(answers) != {"later"}):
            yield f"{key} is on record as {outcome}, and its agent answered {answers}"


def every_failure_streak_alerts(life, runs, alerts):
    """Its own alert, or that of a lane that was in an outage."""
    told = {alert.key for alert in alerts if alert.cause in ("failing", "crashed")}
    clears = [alert.created_at for alert in alerts if alert.cause == "recovered" and not alert.series_id]
    for began in (alert.created_at for alert in alerts if alert.cause == "outage"):
        ended = max((at for at in clears if at > began), default=None)
        told |= {
            run.key for run in runs if began - timedelta(minutes=1) <= run.ended_at <= (ended or run.ended_at)
        }
    ran = [run for run in reversed(runs) if run.outcome in FAILURES | SUCCESSES or run.attempt > 1]
    in_order = sorted(ran, key=lambda run: run.started_at)  # in one instant, the order of history
    for _, streak in groupby(in_order, key=lambda run: run.outcome in SUCCESSES):
        keys = {run.key: run.outcome for run in streak}  # it may begin with an attempt that was tried again
        if FAILURES & set(keys.values()) and not keys.keys() & told:
            yield f"{life.id}: {sorted(keys)} failed, and no alert says so"


def nothing_starts_outside_its_hours(lives, witness):
    """A run may start a minute late, its monitor may take a little longer, and what is asked for knows no hours."""
    for now, wake in witness.times:
        life = lives[wake.series_id]
        recent = [each for since, each in life.hours if since < now - timedelta(seconds=5)][-1:]
        recent += [each for since, each in life.hours if now - timedelta(seconds=5) <= since <= now]
        inside = any(in_hours(each, now - timedelta(seconds=back)) for each in recent for back in (0, 70))
        if not inside and not life.asked and not wake.backfill:
            yield f"{wake.key} started at {now}, outside its active hours"


def the_ledger_adds_up(witness, everything, runs, balances):
    by_series = defaultdict(float)
    for run in runs:
        by_series[run.series_id] += run.usd or 0
    yield from (
        f"{key} spent {usd}, and its record says less"
        for key, usd in witness.spent.items()
        if usd > next((run.usd or 0 for run in runs if run.key == key), 0)
    )
    for series in everything:
        if series.usd_total != by_series[series.id]:
            yield f"{series.id}: its ledger says {series.usd_total} and its runs {by_series[series.id]}"
    for balance in balances:
        kind, _, name = balance.scope.partition(":")
        if kind != "mission":  # a series may change its mission
            spent = sum(by_series[s.id] for s in everything if not name or s.schedule.owner == name)
            if balance.spent_total.usd != spent:
                yield f"{balance.scope}: its ledger says {balance.spent_total.usd} and its runs {spent}"
        if balance.reserved.usd or balance.reserved.runs:
            yield f"{balance.scope}: {balance.reserved} is reserved with nothing running"


def nothing_waits_unseen(everything, health, alerts, up_since, seen):
    """While a scheduler runs: what is overdue says why, counts in `status`, and in the end raises an alert.

    One may wait for its lane and then for something else, so `seen` keeps when each wait was first seen.
    """
    idle = [series for series in everything if series.next_run_at and series.last_outcome != "running"]
    overdue = [series for series in idle if series.next_run_at < health.now - timedelta(seconds=6)]
    yield from (f"{series.id} is overdue, and does not say why" for series in overdue if not series.waiting)
    if len(overdue) > health.due + sum(getattr(health, "waiting", {}).values()):
        yield f"{len(overdue)} series are overdue, and the status is {health}"
    told = Counter(alert.cause for alert in alerts)
    for series in overdue:
        if series.signals_waiting and "active hours" in (series.waiting or ""):  # which is what it asked for
            continue
        since = seen.setdefault((series.id, series.next_run_at, series.waiting), health.now)
        if max(series.next_run_at, up_since, since - LONG_WAIT) < health.now - 2 * LONG_WAIT:
            causes = ["ceiling"] if "ceiling" in (series.waiting or "") else ["waiting", "backlog", "ceiling"]
            subject = (series.waiting or "").partition(" is in another turn")
            named = [
                alert
                for alert in alerts
                if subject[0] in alert.text
                or "slot" in alert.text
                or "lane" in alert.text
                or "held" in alert.text
            ]
            if not any(told[cause] for cause in causes) or (subject[1] and not named):
                yield f"{series.id} has long waited ({series.waiting}), and no alert says so"
