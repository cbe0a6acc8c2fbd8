"""A soak's summary, and its plots."""

from collections import Counter, defaultdict
from pathlib import Path

from ..figures import percentile
from .checker import steady_stretches
from .evidence import DAY, MEGABYTE, MINUTE, SECOND, Evidence
from .growth import late_growth
from .leases import handed_over


def lateness(evidence: Evidence) -> list[tuple[int, float]]:
    """When each first attempt began and how late, in seconds, leaving out series that are staggered, and backfills."""
    return [
        (call.began, (call.began - call.due) / SECOND)
        for name, calls in evidence.calls.items()
        if not evidence.specs[name].stagger
        for call in calls
        if call.attempt == 1 and not call.backfill
    ]


def _tally(counts: Counter) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "none"


def summary(title: str, evidence: Evidence, findings: dict[str, list[str]]) -> str:
    outcomes: Counter[str] = Counter()
    for entries in evidence.history.values():
        for entry in entries:
            outcomes[entry.outcome] += 1
    occurrences = sum(entry.count for entries in evidence.history.values() for entry in entries)
    edits = Counter(edit.verb for edits in evidence.edits.values() for edit in edits)
    lanes = Counter(call.lane or "default" for calls in evidence.calls.values() for call in calls)
    late = [seconds for _, seconds in lateness(evidence)] or [0]
    facts = {
        "Series": f"{len(evidence.specs):,}",
        "Owners": f"{len({spec.owner for spec in evidence.specs.values()} - {''}):,}",
        "Agent calls": f"{lanes.total():,}; by lane, {_tally(lanes)}",
        "Holds of a lane": f"{len(evidence.holds):,}",
        "Written by the last release": _tally(Counter(name.split()[0] for name in evidence.before_migration)),
        "Occurrences on record": f"{occurrences:,}, as {_tally(outcomes)}",
        "Records by cause": _tally(
            Counter(entry.source or "time" for entries in evidence.history.values() for entry in entries)
        ),
        "Faults": _tally(Counter(fault.kind for fault in evidence.faults)),
        "Runs that went on beside the next process in a rolling restart": f"{handed_over(evidence):,}",
        "Store failures that schedulers met": f"{evidence.store_failures:,}",
        "Edits": f"{_tally(edits)}; {evidence.refused_edits:,} refused by a failing store",
        "Lateness, faults included": f"median {percentile(late, 50):.3f} s, p99 {percentile(late, 99):.3f} s, "
        f"worst {max(late):.1f} s",
        "Spent": f"${evidence.spent / 1e6:,.3f}",
        "Store at the end": f"{evidence.sizes[-1][1] / MEGABYTE:,.0f} MB, {evidence.runs_kept:,} runs",
    }
    if growth := late_growth(evidence):
        before, after, allowed = (f"{size / MEGABYTE:,.2f}" for size in growth)
        facts["Store in the second half"] = f"from {before} to {after} MB, where {allowed} more were allowed"
    if stretches := steady_stretches(evidence):
        life = max(stretches, key=len)
        first, last = life[len(life) // 4], life[-1]
        facts["Longest life, from a quarter in to its end"] = (
            f"{(last.at - life[0].at) / MINUTE:.0f} min; {first.memory / MEGABYTE:.0f} to "
            f"{last.memory / MEGABYTE:.0f} MB; {first.descriptors} to {last.descriptors} descriptors"
        )
    lines = [
        f"# {title}",
        "",
        "| | |",
        "|---|---|",
        *(f"| {name} | {fact} |" for name, fact in facts.items()),
        "",
    ]
    for promise, faults in findings.items():
        verdict = f"**FAILED** ({len(faults):,})" if faults else "held"
        if "flat" in promise and not stretches:
            verdict = "not judged, as no process fired for five minutes"
        elif "levels off" in promise and not growth:
            verdict = "not judged, as the soak was too short: it takes seven minutes, or 62 virtual days"
        elif "migration" in promise and not evidence.before_migration:
            verdict = "not judged, as only a soak in real time has one"
        lines += [f"- {promise}: {verdict}", *(f"  - {fault}" for fault in faults[:8])]
    return "\n".join([*lines, "", *evidence.notes, ""])


def plot(title: str, evidence: Evidence, path: Path) -> None:
    from matplotlib.figure import Figure

    span = evidence.ended - evidence.began
    unit, unit_name = (DAY, "days") if span > DAY else (MINUTE, "minutes")
    measures = [("memory", "memory (MB)", MEGABYTE), ("descriptors", "descriptors", 1), ("tasks", "tasks", 1)]
    measures = measures if evidence.samples else []
    figure = Figure(figsize=(10, 4 + 2 * len(measures)), layout="constrained")
    top, *middle, bottom = every = figure.subplots(2 + len(measures), sharex=True)

    def draw(axes, points: list[tuple[int, float]], **style) -> None:
        axes.plot([(at - evidence.began) / unit for at, _ in points], [y for _, y in points], lw=1, **style)

    slots = defaultdict(list)
    for at, seconds in lateness(evidence):
        slots[at - at % (span // 180)].append(seconds)
    for rank in (50, 99):
        draw(top, [(at, percentile(slots[at], rank)) for at in sorted(slots)], label=f"p{rank}")
    top.set_yscale("symlog", linthresh=1 if span > DAY else 0.001)
    top.set(title=title, ylabel="lateness (s)", ylim=(0, None))
    top.legend(loc="upper center", ncols=2)

    lives = defaultdict(list)
    for sample in evidence.samples:
        lives[sample.node].append(sample)
    for axes, (measure, label, scale) in zip(middle, measures, strict=True):
        for life in lives.values():
            draw(axes, [(sample.at, getattr(sample, measure) / scale) for sample in life])
        axes.set(ylabel=label, ylim=(0, 1.1 * axes.get_ylim()[1]))

    draw(bottom, [(at, size / MEGABYTE) for at, size in evidence.sizes])
    bottom.set(
        ylabel="store (MB)", ylim=(0, None), xlabel=f"{unit_name}; faults are shaded, one colour a process"
    )
    for axes in every:
        for fault in evidence.faults:
            start, end = ((at - evidence.began) / unit for at in (fault.began, fault.ended))
            axes.axvspan(start, end, color="grey", alpha=0.2)
    figure.savefig(path, dpi=100)
