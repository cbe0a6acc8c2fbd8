"""How many runs a lane may start, what is in its way, and when its backlog is worth an alert."""

from typing import NamedTuple

from ..errors import shown
from ..model.lane import LaneTerms
from ..state.lanes import LaneState, Starts
from ..state.waits import DEFAULT, lane_name
from . import outages
from .waiting import LONG_WAIT

OPEN, FULL, HELD, PAUSED, RAMPING, UNHOSTED = "open", "full", "held", "paused", "ramping", "unhosted"
UNLIMITED = 2**31

_PARTS_OF_A_PERIOD = 60  # a rate's starts are counted in so many, which bounds what is stored


class Obstacle(NamedTuple):
    state: str
    reason: str
    topic: str  # of its alert, which lanes with the same obstacle share
    until: int | None = None  # when it ends by itself


STORE_HELD = Obstacle(HELD, "the store is held, until someone releases it", "hold:")


def topic_of(queue: str) -> str:
    return f"lane:{lane_name(queue)}"


def slots_taken(slots: int) -> Obstacle:
    return Obstacle(FULL, f"every slot is taken. Raise max_concurrent_runs from {slots:,}", "slots")


def unhosted(queue: str) -> Obstacle:
    if queue == DEFAULT:
        missing, fix = "a default agent, and the series names no other", "Give it an agent"
    else:
        missing, fix = f"an agent named {shown(lane_name(queue))}", "Install or declare it, and restart"
    return Obstacle(UNHOSTED, f"no running scheduler has {missing}. {fix}", topic_of(queue))


def _counted(lane: LaneState, terms: LaneTerms, now: int) -> list[Starts]:
    return [each for each in lane.starts if each.at > now - terms.period]


def room(lane: LaneState, terms: LaneTerms, now: int) -> int:
    """How many runs it may start now, unless the whole store is held."""
    if terms.stand_in and lane.had_agent:
        return 0
    most = 0 if lane.held else UNLIMITED if lane.outage is None else outages.room(lane.outage, now)
    if terms.limit is not None:
        most = min(most, terms.limit - lane.running)
    if terms.starts is not None:
        most = min(most, terms.starts - sum(each.size for each in _counted(lane, terms, now)))
    return max(most, 0)


def obstacle(queue: str, lane: LaneState, terms: LaneTerms, now: int) -> Obstacle | None:
    """Why it has no room, if it has none."""
    if room(lane, terms, now):
        return None
    name, topic, outage = f'lane "{lane_name(queue)}"', topic_of(queue), lane.outage
    if lane.held:
        return Obstacle(HELD, f"{name} is held, until someone releases it", topic)
    if terms.stand_in and lane.had_agent:
        return unhosted(queue)
    if outage is not None and not outages.room(outage, now):
        if outage.works_since is not None:
            return Obstacle(RAMPING, f"{name} is starting up again after an outage", topic, outage.next_at)
        until = outage.next_at if outage.probe is None else None
        return Obstacle(PAUSED, f"{name} is paused for an outage", topic, until)
    if terms.limit is not None and lane.running >= terms.limit:
        return Obstacle(FULL, f"{name} is full. Raise its limit from {terms.limit:,}", topic)
    until = _counted(lane, terms, now)[0].at + terms.period
    return Obstacle(FULL, f"{name} is at its rate. Raise its rate from {terms.rate}", topic, until)


def count_start(lane: LaneState, terms: LaneTerms, n: int, now: int) -> None:
    lane.running += 1
    if terms.starts is not None:
        starts, part = lane.starts, terms.period // _PARTS_OF_A_PERIOD
        if starts and starts[-1].at // part >= now // part:
            starts[-1] = Starts(max(now, starts[-1].at), starts[-1].size + 1)
        else:
            lane.starts = [*_counted(lane, terms, now), Starts(now, 1)]
    if lane.outage is not None:
        outages.count_start(lane.outage, n, now)


def count_end(lane: LaneState, n: int) -> None:
    if lane.running:  # or else its run came with an import
        lane.running -= 1
    if lane.outage is not None and lane.outage.probe == n:
        lane.outage.probe = None


def behind_at(lane: LaneState, first_due: int, up_since: int) -> int | None:
    """When its backlog is to raise an alert. None if that has been raised, or an outage's has."""
    if lane.told or (lane.outage is not None and lane.outage.alerted):
        return None
    return max(first_due, up_since, lane.open_since) + LONG_WAIT


def rewind(lane: LaneState, now: int) -> None:
    """After a large step back of the clock."""
    lane.open_since = min(lane.open_since, now)
    lane.starts = [Starts(min(each.at, now), each.size) for each in lane.starts]
    if (outage := lane.outage) is not None:
        outage.since, outage.next_at = min(outage.since, now), min(outage.next_at, now)
        outage.works_since = outage.works_since and min(outage.works_since, now)
