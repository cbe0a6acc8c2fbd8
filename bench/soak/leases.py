"""Checks who was allowed to run at each moment: in a series, a session and a lane, and on which process."""

from collections import defaultdict
from collections.abc import Iterator

from .evidence import LANES, SECOND, Call, Entry, Evidence, Fault, Spec
from .occurrences import when

NODE_LEASE = 12 * SECOND  # a node that is away this long may have been given up for dead
DEATHS = ("kill", "crash", "crash of the release")
CLAIM_TO_CALL = 2 * SECOND


def _with_those_alive(
    evidence: Evidence, calls: list[tuple[Call, Spec]]
) -> Iterator[tuple[Call, list[Call]]]:
    alive: list[tuple[Call, Spec]] = []
    for call, spec in sorted(calls, key=lambda pair: pair[0].began):
        alive = [pair for pair in alive if _holds_lease(evidence, *pair, call)]
        yield call, [other for other, _ in alive]
        alive.append((call, spec))


def overlaps(evidence: Evidence) -> Iterator[str]:
    groups: dict[str, list[tuple[Call, Spec]]] = defaultdict(list)
    for name, calls in evidence.calls.items():
        spec = evidence.specs[name]
        groups[spec.session or name] += [(call, spec) for call in calls]
    for group, calls in groups.items():
        for call, alive in _with_those_alive(evidence, calls):
            if alive:
                yield f"{group}: {call.key} began at {when(call.began)}, while {alive[0].key} was alive"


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


def false_crashes(evidence: Evidence) -> Iterator[str]:
    """A restart, rolling or not, is no excuse."""
    for name, entries in evidence.history.items():
        for entry in (entry for entry in entries if entry.outcome == "crashed"):
            calls = evidence.calls.get(name, ())
            call = next((c for c in calls if (c.key, c.attempt) == (entry.key, entry.attempt)), None)
            if not any(_explains(fault, entry, call) for fault in evidence.faults):
                where = f"on process {call.node}" if call else "and never reached the agent"
                yield f"{name}: {entry.key} started at {when(entry.started)} {where}"


def _explains(fault: Fault, entry: Entry, call: Call | None) -> bool:
    lapses = fault.kind in ("freeze", "full disk") and fault.ended - fault.began >= NODE_LEASE
    if not (lapses or fault.kind in DEATHS):
        return False
    if call is None:
        return fault.began - CLAIM_TO_CALL <= entry.started <= fault.ended
    struck = fault.kind == "full disk" or fault.node == call.node
    return struck and entry.started <= fault.ended and (not lapses or fault.began <= entry.ended)


def handed_over(evidence: Evidence) -> int:
    """How many runs of a process that was draining were alive when another process began one."""
    every, count = [call for calls in evidence.calls.values() for call in calls], 0
    for fault in (fault for fault in evidence.faults if fault.kind == "rolling restart"):
        others = (c.began for c in every if c.node != fault.node and c.began > fault.began)
        taken = min(others, default=evidence.ended)
        count += sum(c.node == fault.node and c.began < taken < (c.ended or 0) for c in every)
    return count


def lane_breaches(evidence: Evidence) -> Iterator[str]:
    calls: dict[str, list[tuple[Call, Spec]]] = defaultdict(list)
    claims: dict[str, list[tuple[int, Call]]] = defaultdict(list)  # when each run's last attempt was claimed
    for name, own in evidence.calls.items():
        spec, history = evidence.specs[name], evidence.history.get(name, ())
        called = {(call.key, call.attempt): call for call in own}
        calls[spec.lane] += [(call, spec) for call in own]
        claims[spec.lane] += [(e.started, c) for e in history if (c := called.get((e.key, e.attempt)))]
        for call in own:
            if call.lane != spec.lane:
                yield f"{call.key} of lane {spec.lane!r} reached the agent of {call.lane!r}"
    for lane, terms in LANES.items():
        for call, alive in _with_those_alive(evidence, calls[lane]) if terms.limit else ():
            if len(alive) >= terms.limit:
                yield f"{lane}: {call.key} began at {when(call.began)}, beside {len(alive)} others"
        starts = sorted(claimed for claimed, _ in claims[lane]) if terms.a_second else []
        for first, last in zip(starts, starts[terms.a_second :], strict=False):
            if last - first < SECOND:
                yield f"{lane}: more than {terms.a_second} runs started in the second from {when(first)}"
    for hold in evidence.holds:
        # A claim reads the clock before it waits for the lock, which the release may hold. The call is surely later.
        for claimed, call in claims[hold.lane]:
            if hold.began < claimed and call.began < hold.ended:
                yield f"{hold.lane}: {call.key} started at {when(claimed)}, while it was held"
