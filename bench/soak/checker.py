"""Judges a soak by comparing three accounts: the agent's, the history's, and the triggers'."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median

from . import causes
from .evidence import DAY, MINUTE, SECOND, STEP_COST, Call, Evidence, Sample, Spec
from .occurrences import unaccounted, when

HISTORY_RUNS = 100
HISTORY_AGE = 30 * DAY
NODE_LEASE = 12 * SECOND  # a node that is away this long may have been given up for dead
LONG_ENOUGH = 5 * MINUTE  # to tell a leak from warming up
MEGABYTE = 2**20
BYTES_A_ROW = 2048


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
        "No series or session overlaps itself": list(_overlaps(evidence)),
        "The ledger adds up": [*of_each_series(_miscosts), *_imbalances(evidence)],
        "The store stays within its retention": list(_excesses(evidence)),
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


def _overlaps(evidence: Evidence) -> Iterator[str]:
    groups: dict[str, list[tuple[Call, Spec]]] = defaultdict(list)
    for name, calls in evidence.calls.items():
        spec = evidence.specs[name]
        groups[spec.session or name] += [(call, spec) for call in calls]
    for group, calls in groups.items():
        alive: list[tuple[Call, Spec]] = []
        for call, spec in sorted(calls, key=lambda pair: pair[0].began):
            alive = [pair for pair in alive if _holds_lease(evidence, *pair, call)]
            if alive:
                yield f"{group}: {call.key} began at {when(call.began)}, while {alive[0][0].key} was alive"
            alive.append((call, spec))


def _holds_lease(evidence: Evidence, call: Call, spec: Spec, newcomer: Call) -> bool:
    now = newcomer.began
    if (call.ended or evidence.deaths.get(call.node, evidence.ended)) <= now:
        return False
    if spec.behaviour == "resists" and now >= call.due + max(3 * spec.gap, spec.timeout):
        return False
    return call.node == newcomer.node or not any(
        fault.began + NODE_LEASE <= now and call.began < fault.ended
        for fault in evidence.faults
        if fault.kind == "full disk" or (fault.kind == "freeze" and fault.node == call.node)
    )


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
    if evidence.reserved:
        yield "something is still reserved, with nothing running"


def _excesses(evidence: Evidence) -> Iterator[str]:
    for what, most in (("runs", evidence.most_runs_kept), ("reports", evidence.most_reports_kept)):
        if most > HISTORY_RUNS:
            yield f"a series keeps {most} {what}"
    if evidence.oldest_kept is not None:
        oldest = evidence.oldest_kept
        down = sum(fault.ended - fault.began for fault in evidence.faults if fault.ended > oldest)
        if evidence.ended - oldest - down > HISTORY_AGE + DAY:
            yield f"a run from {when(oldest)} is still kept"
    rows = len(evidence.specs) + evidence.runs_kept + evidence.entries_kept
    if evidence.sizes and (size := evidence.sizes[-1][1]) > 64 * MEGABYTE + BYTES_A_ROW * rows:
        yield f"the store takes {size // MEGABYTE} MB for {rows:,} series, runs and inbox entries"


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
        if evidence.history_in_memory:  # then it may grow with history, until retention stops that
            entries = (entry for entries in evidence.history.values() for entry in entries[-HISTORY_RUNS:])
            memory += BYTES_A_ROW // 2 * sum(early[0].at < entry.started < late[-1].at for entry in entries)
        for measure, allowance in (("memory", memory), ("descriptors", 3), ("tasks", 50)):
            before, after = (median(getattr(sample, measure) for sample in part) for part in (early, late))
            if after > before + allowance:
                yield f"process {life[0].node}: {measure} grew from {before:,.0f} to {after:,.0f}"
