"""Lanes: what is in their way, how they are shown, what endings say of them, their alerts, and holding them."""

from collections.abc import Mapping, Sequence

from ...kernel.errors import InvalidInput, NotFound, shown, suggestion
from ...kernel.model.lane import LaneTerms
from ...kernel.model.snapshots import LaneHealth
from ...kernel.model.wake import Step
from ...kernel.rules import lanes, outages, waiting
from ...kernel.rules.lanes import Obstacle
from ...kernel.rules.results import Ending
from ...kernel.state import notes, waits
from ...kernel.state.lanes import WHOLE_STORE, LaneState
from ...kernel.state.runs import SUCCESSES
from ...kernel.state.spec import Definition
from ...kernel.time.units import to_timedelta
from .messages import Message
from .work import UnitOfWork


def terms_of(work: UnitOfWork, queue: str) -> LaneTerms:
    return work.settings.lanes.get(queue) or work.lanes.get(queue).terms


def hosted(work: UnitOfWork) -> list[str] | None:
    """The names of the lanes that some node hosts, or None if there is no node."""
    if not work.lanes.nodes_read:
        nodes = [note.value for note in work.notes.each(notes.NODE)]
        work.lanes.hosted = sorted({name for node in nodes for name in node.lanes}) if nodes else None
        work.lanes.nodes_read = True
    return work.lanes.hosted


def obstacle(work: UnitOfWork, queue: str) -> Obstacle | None:
    """What keeps every node from starting a run in a lane, besides a lack of slots."""
    if work.lanes.get(WHOLE_STORE).held:
        return lanes.STORE_HELD
    if queue not in work.settings.lanes and queue != waits.NO_AGENT:
        if (names := hosted(work)) is not None and waits.lane_name(queue) not in names:
            return lanes.unhosted(queue)
    return lanes.obstacle(work.lanes.home(queue), work.lanes.get(queue), terms_of(work, queue), work.now)


def check_prompt(work: UnitOfWork, new: Definition) -> None:
    """Where no node has yet hosted the lane, it is the run that is refused."""
    queue = new.spec.lane
    if new.spec.calls_agent and not new.prompt.strip() and not terms_of(work, queue).free:
        if queue in work.settings.lanes or waits.lane_name(queue) in (hosted(work) or ()):
            raise InvalidInput(
                "prompt",
                f"it is empty, and {shown(new.spec.agent)} is not a free lane. Say what it should do.",
            )


def _known(work: UnitOfWork) -> list[str]:
    """The queues of the lanes that have a node, a series, a run or a hold."""
    busy = [queue for queue, lane in work.lanes.all().items() if lane.held or lane.running]
    queues = {*map(waits.lane_queue, hosted(work) or ()), *work.settings.lanes, *work.outlook().wakes, *busy}
    return sorted(queues - {waits.NO_AGENT, WHOLE_STORE})


def health(work: UnitOfWork, most: int) -> tuple[LaneHealth, ...]:
    """`most` is how far to count the series that are due."""
    known = _known(work)
    homes = {
        home: [each for each in known if work.lanes.home(each) == home]
        for home in map(work.lanes.home, known)
    }
    return tuple(_shown(work, home, queues, most) for home, queues in homes.items())


def _shown(work: UnitOfWork, queue: str, queues: Sequence[str], most: int) -> LaneHealth:
    lane, terms, found = work.lanes.get(queue), terms_of(work, queue), obstacle(work, queue)
    state, reason = (found.state, found.reason) if found else (lanes.OPEN, None)
    if lane.outage is not None and state not in (lanes.HELD, lanes.UNHOSTED):
        state, reason = lanes.PAUSED if lane.outage.works_since is None else lanes.RAMPING, lane.outage.reason
    behind = max(0, *(work.now - work.outlook().wakes.get(each, work.now) for each in queues))
    due = min(sum(work.tx.count_due(each, 0, work.now + 1, most) for each in queues), most)
    return LaneHealth(
        waits.lane_name(queue), state, reason, lane.running, due, to_timedelta(behind),
        terms.limit, terms.rate, terms.free,
    )  # fmt: skip


def set_held(work: UnitOfWork, name: str | None, *, held: bool) -> None:
    """Holds or releases one lane, or with no `name` the store. A misspelt name must not look like a hold."""
    queue = WHOLE_STORE if name is None else waits.lane_queue(name)
    if name is not None and queue not in (known := _known(work)):
        names = [waits.lane_name(each) for each in known]
        hint = suggestion(name, names) or f" There is {', '.join(names) or 'none'}."
        raise NotFound(f"No lane is named {shown(name)}.{hint}")
    if (lane := work.lanes.get(queue)).held == held:
        return
    lane.held = held
    for each in work.outlook().wakes if name is None else [queue]:
        forget_backlog(work, state := work.lanes.get(each))
        state.open_since = state.open_since if held else work.now
    work.needs_tick = True


# In a tick


def hear(work: UnitOfWork, messages: Sequence[Message]) -> None:
    """Goes through a tick's endings before any is settled, so that the first few of an outage are known for it."""
    troubled = any(lane.failing or lane.outage for lane in work.lanes.all().values())
    for _, about, detail in messages:
        if type(detail) is Ending and detail.outcome not in SUCCESSES:
            series = work.series.get(about.n)
            if series and (run := series.running()) and run.seq == about.seq and run.lane is not None:
                outages.failed(work.lanes.get(run.lane), series, run, detail, work.now)
                troubled = True
        elif troubled and (series := work.series.get(about.n)) and (run := series.running()):
            lane = work.lanes.get(run.lane or waits.DEFAULT)
            if type(detail) is Ending and detail.called:
                outages.worked(lane, work.now)
            elif type(detail) is Step and (detail.usd or detail.tokens) and not detail.estimated:
                outages.answered(lane, work.now)


def tell_backlog(work: UnitOfWork, lane: LaneState, cause: Obstacle) -> None:
    if all(other.told != cause.topic for other in work.lanes.all().values()):
        work.post(waiting.waiting_alert(cause.reason, cause.topic))
    lane.told = cause.topic


def forget_backlog(work: UnitOfWork, lane: LaneState) -> None:
    topic, lane.told = lane.told, ""
    if topic and all(other.told != topic for other in work.lanes.all().values()):
        work.alerts.close(topic)


def give_all_clears(work: UnitOfWork, wakes: Mapping[str, int]) -> list[int]:
    """For the lanes that have caught up, or have come through their ramp. Returns when other ramps end."""
    ends, behind = [], {work.lanes.home(queue) for queue, first in wakes.items() if first <= work.now}
    for queue, lane in work.lanes.all().items():
        if lane.told and queue not in behind:
            forget_backlog(work, lane)
        if lane.outage is not None and (at := outages.ends_at(lane.outage)) is not None:
            if at > work.now:
                ends.append(at)
            elif notice := outages.end(queue, lane):
                work.post(notice)
    return ends
