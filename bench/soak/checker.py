"""Judges a soak by comparing three accounts: the agent's, the history's, and the triggers'."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median

from . import causes, growth, leases
from .evidence import DAY, MEGABYTE, MINUTE, STEP_COST, Evidence, Sample, Spec
from .occurrences import unaccounted, when

LONG_ENOUGH = 5 * MINUTE  # to tell a leak from warming up


def check(evidence: Evidence) -> dict[str, list[str]]:
    """What is wrong, under the promise that it breaks. Every list is empty after a clean soak."""

    def of_each_series(find) -> list[str]:
        known = (spec for spec in evidence.specs.values() if spec.name in evidence.standings)
        return [f"{spec.name}: {fault}" for spec in known for fault in find(evidence, spec)]

    lost = [f"{name} is gone" for name in evidence.specs.keys() - evidence.standings.keys()]
    return {
        "No series is lost, and no scheduler dies": [*lost, *evidence.mishaps],
        "No occurrence starts twice": of_each_series(_repeats),
        "Every occurrence is on record": of_each_series(unaccounted),
        "Each signal, and each end of a followed run, is in one run or on record": of_each_series(
            causes.unheard
        ),
        "A backfill runs what it promised, and repeats no success": of_each_series(causes.misfilled),
        "History agrees with the agent": of_each_series(_disagreements),
        "No series or session overlaps itself": list(leases.overlaps(evidence)),
        "A run is on record as crashed only if its process was struck": list(leases.false_crashes(evidence)),
        "Each lane keeps to its series, its limit, its rate and its holds": list(
            leases.lane_breaches(evidence)
        ),
        "The ledger adds up": [*of_each_series(_miscosts), *_imbalances(evidence)],
        "The store stays within its retention": list(growth.excesses(evidence)),
        "The store's size levels off": list(growth.unlevelled(evidence)),
        "The migration from format 1 loses nothing": list(_lost_in_migration(evidence)),
        "Memory, descriptors and tasks stay flat": list(_leaks(evidence)),
    }


def _repeats(evidence: Evidence, spec: Spec) -> Iterator[str]:
    by_due = defaultdict(list)
    for call in evidence.calls.get(spec.name, ()):
        by_due[call.due, call.key if call.signals or call.backfill else None].append(call)
    asked_for = {edit.key for edit in evidence.edits.get(spec.name, ())}
    allowed = 1 + spec.retries + (spec.behaviour == "postpones")
    for (due, _), calls in by_due.items():
        if len(calls) > 1:
            attempts = {(call.key, call.attempt) for call in calls}
            keys = Counter(call.key for call in calls)
            if len(attempts) < len(calls) or len(keys.keys() - asked_for) > 1 or max(keys.values()) > allowed:
                yield f"{when(due)} started {len(calls)} times, as {sorted(attempts)}"


def _disagreements(evidence: Evidence, spec: Spec) -> Iterator[str]:
    entries = {entry.key: entry for entry in evidence.history.get(spec.name, ())}
    calls = {(call.key, call.attempt): call for call in evidence.calls.get(spec.name, ())}
    for call in calls.values():
        entry = entries.get(call.key)
        if entry is None or entry.attempt < call.attempt or entry.due != call.due:
            yield f"attempt {call.attempt} at {call.key} reached the agent, but history has {entry}"
    for entry in entries.values():
        call = calls.get((entry.key, entry.attempt))
        if entry.outcome == "running":
            yield f"{entry.key} was left running"
        elif entry.outcome == "ok" and not (call and call.answered):
            yield f"{entry.key} is on record as ok, but the agent gave no answer"
        elif entry.outcome == "failed" and (call is None or call.answered):
            yield f"{entry.key} is on record as failed ({entry.reason}), but the agent did not fail"
        elif entry.outcome not in ("ok", "silent") and not entry.reason:
            yield f"{entry.key} is {entry.outcome}, with no reason"
        elif "replaced it" in (entry.reason or "") and spec.overlap != "replace":
            yield f"{entry.key} was replaced, and should have been left to finish"
        elif "was still going" in (entry.reason or "") and spec.overlap != "skip":
            yield f"{entry.key} was skipped, and should have waited for the run before it"
    edits = evidence.edits.get(spec.name, ())
    stopped = min((edit.began for edit in edits if edit.verb == "cancel"), default=evidence.ended)
    for edit in edits:
        if edit.key and edit.key not in entries and edit.ended < stopped - evidence.patience:
            yield f"{edit.key} was asked for and has no record"


def _miscosts(evidence: Evidence, spec: Spec) -> Iterator[str]:
    entries = evidence.history.get(spec.name, ())
    asked, booked = Counter(), Counter()
    for call in evidence.calls.get(spec.name, ()):
        if call.asked:
            asked[call.key] += call.asked * STEP_COST
            booked[call.key] += call.booked * STEP_COST
    for entry in entries:
        if entry.cost < booked[entry.key] or (entry.cost > asked[entry.key] and not entry.estimated):
            yield f"{entry.key} cost {entry.cost}, but the agent spent {booked[entry.key]} to {asked[entry.key]}"
        if spec.run_ceiling and booked[entry.key] > spec.run_ceiling + STEP_COST:
            yield f"{entry.key} spent {booked[entry.key]}, more than a step past its ceiling"
    if (total := sum(entry.cost for entry in entries)) != evidence.standings[spec.name].cost:
        yield f"its runs cost {total}, but its ledger says {evidence.standings[spec.name].cost}"
    if spec.daily_ceiling:
        days = Counter()
        for call in evidence.calls.get(spec.name, ()):
            if call.ended and call.began // DAY == call.ended // DAY:
                days[call.began // DAY] += call.booked * STEP_COST
        for day, spent in days.items():
            if spent > spec.daily_ceiling + STEP_COST:
                yield f"it spent {spent} on {when(day * DAY)[:10]}, more than a step past its daily ceiling"


def _imbalances(evidence: Evidence) -> Iterator[str]:
    total = sum(entry.cost for entries in evidence.history.values() for entry in entries)
    if total != evidence.spent:
        yield f"all runs cost {total}, but the store's ledger says {evidence.spent}"
    owners = Counter()
    for name, entries in evidence.history.items():
        owners[evidence.specs[name].owner] += sum(entry.cost for entry in entries)
    for owner in owners.keys() - {""} | evidence.owners_spent.keys():
        if owners[owner] != (booked := evidence.owners_spent.get(owner, 0)):
            yield f"the runs of {owner} cost {owners[owner]}, but its ledger says {booked}"
    if evidence.reserved:
        yield "something is still reserved, with nothing running"


def _lost_in_migration(evidence: Evidence) -> Iterator[str]:
    for name, before in evidence.before_migration.items():
        if (after := evidence.after_migration.get(name, "gone")) != before:
            yield f"{name} was {before}, and is {after}"


def steady_stretches(evidence: Evidence) -> list[list[Sample]]:
    """The samples of each process that fired for long enough to be judged."""
    lives = defaultdict(list)
    for sample in evidence.samples:
        if sample.role == "ticker":
            lives[sample.node].append(sample)
    return [life for life in lives.values() if len(life) >= 8 and life[-1].at - life[0].at >= LONG_ENOUGH]


def _leaks(evidence: Evidence) -> Iterator[str]:
    """Compares the second quarter of each stretch, when caches are warm, with the last."""
    for life in steady_stretches(evidence):
        quarter = len(life) // 4
        early, late = life[quarter : 2 * quarter], life[-quarter:]
        memory = 12 * MEGABYTE
        if (
            evidence.is_journal
        ):  # which is held in memory, so that grows with history, until retention stops that
            entries = (
                entry for entries in evidence.history.values() for entry in entries[-evidence.history_runs :]
            )
            memory += (
                growth.BYTES_A_ROW // 2 * sum(early[0].at < entry.started < late[-1].at for entry in entries)
            )
        for measure, allowance in (("memory", memory), ("descriptors", 3), ("tasks", 50)):
            before, after = (median(getattr(sample, measure) for sample in part) for part in (early, late))
            if after > before + allowance:
                yield f"process {life[0].node}: {measure} grew from {before:,.0f} to {after:,.0f}"
