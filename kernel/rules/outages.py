"""Telling a lane's outage from one user's trouble, and coming out of it.

    the lane is   it starts                    until
    open          all that is due              OWNERS_TO_PAUSE owners fail alike, with no success between
    paused        one probe at a time          a run works
    ramping       at a rate that keeps rising  RAMP has passed, or it pauses again

A series counts once for each cause until it has worked again, so those that always fail do not pause it day after day.
"""

from math import ceil

from ..model.snapshots import EntryKind
from ..state.entries import Notice
from ..state.lanes import LaneState, Outage
from ..state.runs import FAILED, TIMED_OUT, RunState
from ..state.series import SeriesState
from ..state.waits import lane_name
from ..time.occurrences import staggered
from ..time.units import MINUTE, SECOND, duration_text
from . import telling, trust
from .results import Ending

OWNERS_TO_PAUSE = 5
FIRST_WAIT = 5 * SECOND
LONGEST_WAIT = 2 * MINUTE
BRIEF_WAIT = MINUTE  # runs that are told to wait for less raise no alert, unless the probe is told so too
RAMP = MINUTE
DOUBLES_EVERY = 5 * SECOND  # the rate of a ramp, from 2 starts a second

_MOST_CAUSES = 8
_TOLD_TO_WAIT = "wait"


def cause_of(ending: Ending) -> str | None:
    """What endings that are alike have in common. None for one that says nothing against its lane."""
    if ending.postponed:
        return _TOLD_TO_WAIT
    failed = ending.called and ending.outcome in (FAILED, TIMED_OUT)
    return telling.cause_in(ending.reason) if failed else None


def explains(outage: Outage, ending: Ending) -> bool:
    return cause_of(ending) in outage.causes


def failed(lane: LaneState, series: SeriesState, run: RunState, ending: Ending, now: int) -> None:
    if (cause := cause_of(ending)) is None:
        return
    lane.failed_after_paying = run.priced
    outage, down = lane.outage, _count(lane, series, cause)
    if outage is not None and outage.works_since is None:
        if outage.probe == series.n:
            outage.next_at = now + _wait(outage, ending, now)
    elif down:
        outage = lane.outage = outage or Outage(now, telling.first_line(ending.reason), [], now)
        outage.works_since, outage.next_at = None, now + _wait(outage, ending, now)
    if outage is not None and down and cause not in outage.causes:
        outage.causes = [*outage.causes[1 - _MOST_CAUSES :], cause]


def _count(lane: LaneState, series: SeriesState, cause: str) -> bool:
    """Says whether enough owners have failed with this cause. A series with no owner stands for one."""
    whose = lane.failing.pop(cause, [])
    if series.lane_cause != cause and (owner := telling.digest(trust.owner_below(series))) not in whose:
        whose = [*whose, owner][:OWNERS_TO_PAUSE]
    series.lane_cause = cause
    if whose:
        lane.failing = dict([*lane.failing.items(), (cause, whose)][-_MOST_CAUSES:])
    return len(whose) == OWNERS_TO_PAUSE


def _wait(outage: Outage, ending: Ending, now: int) -> int:
    """Half as long as the outage has lasted, or as long as the provider asked for."""
    wait = min(max((now - outage.since) // 2, ending.retry_after or FIRST_WAIT), LONGEST_WAIT)
    return wait + _jitter(wait // 4, now)


def _jitter(window: int, seed: int) -> int:
    return staggered("lane", seed, window) - seed


def alert(queue: str, outage: Outage, ending: Ending, *, probe: bool) -> Notice | None:
    """The outage's one alert, if an ending that it explains is the first to be worth it."""
    if outage.alerted or (ending.postponed and not probe and (ending.retry_after or 0) < BRIEF_WAIT):
        return None
    outage.alerted = True
    text = (
        f'Lane "{lane_name(queue)}" is paused, because several owners\' runs in a row ended alike. It tries one at a '
        f"time, and starts up again by itself once one works. The reason: {outage.reason}"
    )
    return Notice(EntryKind.ALERT, text, "outage", topic=_topic(queue))


def _topic(queue: str) -> str:
    return f"outage:{lane_name(queue)}"


def worked(lane: LaneState, now: int) -> None:
    lane.failing, lane.failed_after_paying = {}, False
    if (outage := lane.outage) is not None and outage.works_since is None:
        outage.probe = None
        outage.works_since = outage.next_at = lane.open_since = now


def answered(lane: LaneState, now: int) -> None:
    """A run has paid for a step. That shows sooner than its end would that its provider works."""
    if not lane.failed_after_paying:
        worked(lane, now)


def _rate(works_since: int, now: int) -> float:
    return 2 ** (1 + min(max(now - works_since, 0), RAMP) / DOUBLES_EVERY)


def room(outage: Outage, now: int) -> int:
    if now < outage.next_at or outage.probe is not None:
        return 0
    return 1 if outage.works_since is None else ceil(_rate(outage.works_since, now) / 10)


def count_start(outage: Outage, n: int, now: int) -> None:
    if outage.works_since is None:
        outage.probe = n
    else:
        gap = ceil(SECOND / _rate(outage.works_since, now))
        outage.next_at = max(outage.next_at, now) + gap // 2 + _jitter(gap, now + n)


def ends_at(outage: Outage) -> int | None:
    return None if outage.works_since is None else outage.works_since + RAMP


def end(queue: str, lane: LaneState) -> Notice | None:
    """At `ends_at`. Gives the all-clear, which says what was wrong since the alert may not have been read."""
    outage, lane.outage = lane.outage, None
    if outage is None or not outage.alerted:
        return None
    lasted = duration_text(((outage.works_since or 0) - outage.since) // SECOND * SECOND)
    text = (
        f'Lane "{lane_name(queue)}" works again, after an outage of {lasted}. The reason was: {outage.reason}'
    )
    return Notice(EntryKind.ALERT, text, "recovered", topic=_topic(queue))
