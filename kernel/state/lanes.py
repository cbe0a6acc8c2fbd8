"""The state of each lane, which all nodes share. A lane is known here by the name of its queue: see `waits`."""

from typing import Any, NamedTuple

from attrs import Factory, asdict, define, fields

from ..model.lane import LaneTerms
from .fields import reader

WHOLE_STORE = "*"  # its state says only whether the store is held


class Starts(NamedTuple):
    """Starts that were close together, counted as if all were at the time of the last."""

    at: int
    size: int


@define
class Outage:
    """From a lane's pause to the end of its ramp. See `rules.outages`."""

    since: int
    reason: str
    causes: list[str]  # digests of the failures that it accounts for
    next_at: int  # nothing starts before this
    probe: int | None = None  # the number of the series whose run is the probe
    works_since: int | None = None  # None while the lane is paused
    alerted: bool = False


@define
class LaneState:
    terms: LaneTerms = Factory(LaneTerms)  # those of the last node to start that hosts it
    had_agent: bool = False  # some node has hosted it with more than a stand-in
    running: int = 0
    starts: list[Starts] = Factory(list)  # within its rate's period
    held: bool = False
    open_since: int = 0  # a backlog counts from the end of a hold or a pause
    told: str = ""  # the topic of the alert that its backlog has raised
    failing: dict[str, list[str]] = Factory(dict)  # since the last success: by cause, digests of whose runs
    failed_after_paying: bool = False  # the last of those had had an answer from its model
    outage: Outage | None = None


_NAMES = [field.name for field in fields(LaneState)]
_values = reader(_NAMES)


def stored_lane(lane: LaneState) -> dict[str, Any]:
    """A copy, which later changes to the lane leave as it is."""
    stored = dict(zip(_NAMES, _values(lane), strict=True))
    stored.update(starts=[*lane.starts], failing={**lane.failing}, outage=lane.outage and asdict(lane.outage))
    return stored


def read_lane(stored: dict[str, Any]) -> LaneState:
    """Raises one of `DAMAGE` if it has the wrong shape."""
    lane = LaneState(**stored)
    lane.terms, lane.starts = LaneTerms(*lane.terms), [Starts(*map(int, each)) for each in lane.starts]
    lane.running, lane.open_since = int(lane.running), int(lane.open_since)
    lane.failing = {cause: list(whose) for cause, whose in lane.failing.items()}
    if stored["outage"] is not None:
        outage = lane.outage = Outage(**stored["outage"])
        outage.since, outage.next_at = int(outage.since), int(outage.next_at)
    return lane
