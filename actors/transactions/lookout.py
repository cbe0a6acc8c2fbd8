"""The end of a tick: the alerts of lanes that are behind or have caught up, and when the timer is next needed."""

from typing import NamedTuple

from ...kernel.ports import Outlook
from ...kernel.rules import lanes as rules
from ...kernel.state.accounts import STORE
from ...kernel.time.units import MINUTE
from . import damage, lanes
from .claim import Round
from .work import UnitOfWork


class Plan(NamedTuple):
    wakes: dict[str, int]  # when each of this node's lanes can next start a run, given a slot
    look_at: int | None  # when something else needs a tick
    has_waits: bool


def tell_of_lanes(work: UnitOfWork, round_: Round, before: Outlook) -> list[int] | None:
    """Raises and closes their alerts. Returns when to look again, or None if no lane can have any news.

    `before` is from the start of the tick. It is enough to rule news out, which spares reading another.
    """
    if not _behind(work, round_, before):
        if not any(lane.told or lane.outage for lane in work.lanes.all().values()):
            return None
    looks = lanes.give_all_clears(work, work.outlook().wakes)
    for queue in _behind(work, round_, work.outlook()):
        if not work.lanes.get(queue).told:  # under another of its names
            looks += _tell_backlog(work, round_, queue)
    return looks


def plan(work: UnitOfWork, round_: Round, outlook: Outlook, told: list[int] | None) -> Plan:
    """It comes after the commit, so it reads nothing. `told` is what `tell_of_lanes` returned."""
    wakes, looks = {}, [*(told or ()), outlook.look_at, outlook.expires_at]
    for queue, first in outlook.wakes.items():
        at = rules.behind_at(work.lanes.get(queue), first, round_.conditions.up_since)
        if at is not None and (told is None or at > work.now):
            looks.append(at)
        if queue in work.settings.lanes:
            if (obstacle := lanes.obstacle(work, queue)) is None:
                wakes[queue] = first
            elif obstacle.until is not None:
                wakes[queue] = max(first, obstacle.until)
    return Plan(wakes, min((at for at in looks if at is not None), default=None), outlook.has_waits)


def _behind(work: UnitOfWork, round_: Round, outlook: Outlook) -> list[str]:
    """The lanes whose backlog is due to raise an alert."""
    return [
        queue
        for queue, first in outlook.wakes.items()
        if (at := rules.behind_at(work.lanes.get(queue), first, round_.conditions.up_since)) is not None
        and at <= work.now
    ]


def _tell_backlog(work: UnitOfWork, round_: Round, queue: str) -> list[int]:
    """For a lane that is far behind. If it is not yet clear why, it returns when to look again."""
    opening = round_.lanes.get(queue)
    if opening is not None and not opening.filled and not round_.out_of_slots:
        return [work.now]
    if opening is not None and opening.terms.limit is not None:  # a count that damage left too high
        damage.recount(work, [STORE])
    cause = lanes.obstacle(work, queue)
    if cause is None and opening is not None and round_.out_of_slots:
        cause = rules.slots_taken(work.settings.max_concurrent_runs)
    if cause is None:  # it is for the nodes that host it to say
        return [work.now + MINUTE]
    lanes.tell_backlog(work, work.lanes.get(queue), cause)
    return []
