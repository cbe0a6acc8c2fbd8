"""Checks that the store keeps no more than it should, and that it stops growing."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from .evidence import DAY, MEGABYTE, SECOND, Evidence
from .occurrences import when

BYTES_A_ROW = 2048  # at most, of a series, a run or an inbox entry
LEAK_A_RUN = 40  # bytes. A run takes several times as many while it is kept.
SIGNALS_STAY = 7 * DAY  # at least, however short history is
BYTES_A_SIGNAL = 512
PAGES = 2**17  # bytes, since tables and indexes grow in steps


class Growth(NamedTuple):
    before: int
    after: int
    allowed: int


def _longest_stay(evidence: Evidence) -> int:
    """Of a record, since what has expired goes only at a pass of upkeep, and those are at least a minute apart."""
    return evidence.history_age + max(130 * SECOND, evidence.history_age // 30)


def excesses(evidence: Evidence) -> Iterator[str]:
    if evidence.most_runs_kept > evidence.history_runs:
        yield f"a series keeps {evidence.most_runs_kept} runs"
    for what, oldest in evidence.oldest_kept.items():
        since = max(oldest, evidence.began)  # only the time that the store has been running counts
        down = sum(fault.ended - fault.began for fault in evidence.faults if fault.ended > since)
        if evidence.ended - since - down > _longest_stay(evidence):
            yield f"a {what} from {when(oldest)} is still kept"
    rows = len(evidence.specs) + evidence.runs_kept + evidence.entries_kept
    if evidence.sizes and (size := evidence.sizes[-1][1]) > 64 * MEGABYTE + BYTES_A_ROW * rows:
        yield f"the store takes {size // MEGABYTE} MB for {rows:,} series, runs and inbox entries"


def late_growth(evidence: Evidence) -> Growth | None:
    """In the second half of the soak. None if history was not yet full by then.

    The peak of the last quarter is held against that of the third. A journal grows until it is compacted, so it is
    judged by its sizes after the first and the last compaction, if there were two.
    """
    middle = (evidence.began + evidence.ended) // 2
    if middle - evidence.began < _longest_stay(evidence):
        return None
    sizes = [(at, size) for at, size in evidence.sizes if middle <= at <= evidence.ended]
    if evidence.is_journal:
        troughs = [second for first, second in pairwise(sizes) if second[1] < 0.7 * first[1]]
        if len(troughs) < 2:
            return None
        (start, before), (end, after) = troughs[0], troughs[-1]
        unseen = max(second[1] - first[1] for first, second in pairwise(sizes))  # between two looks
    else:
        start, end, unseen = (middle + evidence.ended) // 2, evidence.ended, 0
        before, after = (max(size for at, size in sizes if (at > start) == late) for late in (False, True))
    added = sum(start < standing.created <= end for standing in evidence.standings.values())
    runs = sum(start < entry.started <= end for entries in evidence.history.values() for entry in entries)
    signals = _signals_between(evidence, start, end) if start - evidence.began < SIGNALS_STAY else 0
    return Growth(
        before, after, PAGES + unseen + BYTES_A_ROW * added + BYTES_A_SIGNAL * signals + LEAK_A_RUN * runs
    )


def _signals_between(evidence: Evidence, start: int, end: int) -> int:
    """The end of a followed run is one too."""
    sent = (edit.ended for edits in evidence.edits.values() for edit in edits if edit.verb == "signal")
    leaders = {spec.leader for spec in evidence.specs.values()}
    ends = (entry.ended for name in leaders for entry in evidence.history.get(name, ()) if entry.attempt)
    return sum(start < at <= end for at in (*sent, *ends))


def unlevelled(evidence: Evidence) -> Iterator[str]:
    if (growth := late_growth(evidence)) and growth.after > growth.before + growth.allowed:
        yield f"it grew from {growth.before:,} to {growth.after:,} bytes, where {growth.allowed:,} more are allowed"
