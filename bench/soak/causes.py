"""Checks the runs that no due time starts: those for signals, for the ends of other runs, and for backfills."""

from collections import Counter
from collections.abc import Iterator

from .evidence import Entry, Evidence, Spec
from .occurrences import may_retry, when

FAILURES = ("failed", "timed_out", "crashed", "over_budget")
DEPENDABLE = ("answers", "reports", "works")  # behaviours under which a backfill neither stops nor is put off


def unheard(evidence: Evidence, spec: Spec) -> Iterator[str]:
    owed, maybe = _ends(evidence, spec) if spec.leader else (set(evidence.owed.get(spec.name, ())), set())
    given: dict[str, tuple[str, ...]] = {}
    for call in evidence.calls.get(spec.name, ()):
        if given.setdefault(call.key, call.signals) != call.signals:
            yield f"the attempts at {call.key} had different signals"
    counts = Counter(signal for signals in given.values() for signal in signals)
    for signal, count in counts.items():
        if count > 1 or not (signal in owed or signal in maybe):
            yield f"it was given {signal} in {count} runs, and was owed it {int(signal in owed)} times"
    heard = [entry for entry in evidence.history.get(spec.name, ()) if entry.source in ("signal", "after")]
    for entry in heard:
        if entry.key in given and entry.count != len(given[entry.key]):
            yield f"{entry.key} took {len(given[entry.key])} signals, and its record says {entry.count}"
    standing = evidence.standings[spec.name]
    total, least = sum(entry.count for entry in heard) + standing.signals_waiting, len(owed | counts.keys())
    if not least <= total <= len(owed | maybe | counts.keys()):
        yield f"it was owed {least} signals, and {total} are on record or waiting"
    if standing.signals_waiting and standing.status == "active" and not spec.daily_ceiling:
        resumed = [edit.ended for edit in evidence.edits.get(spec.name, ()) if edit.verb == "resume"]
        if (
            standing.next_run is None
            or max([standing.next_run, *resumed]) < evidence.ended - evidence.patience
        ):
            yield f"{standing.signals_waiting} signals have waited since {when(standing.next_run or 0)}"


def _ends(evidence: Evidence, spec: Spec) -> tuple[set[str], set[str]]:
    """The keys of the leader's runs that must have woken it, and of those that may have."""
    leader, history = evidence.specs[spec.leader], evidence.history.get(spec.leader, [])
    called = {(call.key, call.attempt) for call in evidence.calls.get(leader.name, ())}
    cancels = [edit for edit in evidence.edits.get(spec.name, ()) if edit.verb == "cancel"]
    last = max((entry for entry in history if entry.attempt), key=lambda entry: entry.started, default=None)
    owed, maybe = set(), set()
    for entry in history:
        if _is_an_end(entry, called) and not any(edit.ended < entry.ended for edit in cancels):
            unsure = any(edit.began - evidence.patience < entry.ended for edit in cancels)
            (maybe if unsure or (entry is last and may_retry(leader, [entry])) else owed).add(entry.key)
    return owed, maybe


def _is_an_end(entry: Entry, called: set[tuple[str, int]]) -> bool:
    if entry.outcome == "silent":  # a monitor with no news wakes nobody
        return (entry.key, entry.attempt) in called
    return entry.outcome in ("ok", *FAILURES) or (
        entry.outcome == "cancelled" and "shut down" in entry.reason
    )


def misfilled(evidence: Evidence, spec: Spec) -> Iterator[str]:
    history, edits = evidence.history.get(spec.name, ()), evidence.edits.get(spec.name, ())
    made_up = [entry for entry in history if entry.source == "backfill"]
    promised = Counter(due for edit in edits for due in edit.dues)
    for due in Counter(entry.due for entry in made_up) - promised:
        yield f"no backfill promised a run for {when(due)}"
    for entry in made_up:
        for other in history:
            timed = other.source == "backfill" or not (other.source or other.manual)
            if timed and other.due == entry.due and other.outcome in ("ok", "silent"):
                if other.started < entry.started:
                    yield f"{entry.key} repeats {other.key}, which succeeded"
    if spec.behaviour in DEPENDABLE and not any(edit.verb in ("pause", "cancel") for edit in edits):
        ran = {entry.due for entry in made_up}
        for edit in edits:
            missing = set(edit.dues) - ran
            if len(missing) > evidence.standings[spec.name].backfill_left:
                yield f"a backfill promised a run for {when(min(missing))}, which neither ran nor waits"
            elif missing and edit.ended < evidence.ended - evidence.patience and 2 * spec.work < spec.gap:
                yield f"the backfill of {when(edit.ended)} has not finished"
