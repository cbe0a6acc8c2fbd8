"""What is wrong with the store at present. It goes by causes and never by alerts, which someone may have taken."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from attrs import evolve, frozen

from ..model.snapshots import Health, LaneHealth, Level, Trouble
from ..model.wording import count_text, spelled
from ..state import waits
from ..state.accounts import STORE
from ..state.series import BROKEN
from ..time.units import duration_text
from . import telling
from .lanes import HELD, OPEN, PAUSED, RAMPING, UNHOSTED
from .waiting import LONG_WAIT

KINDS = (
    *("store", "no_scheduler", "stalled", "behind", "hold", "lane", "receiver"),
    *("failing", "broken", "ceiling", "waiting"),
)

# The kinds of cause in `Health.waiting`.
WAITING_FOR = {
    "hold": "a release",
    "lane": "room in a lane",
    "session": "a session",
    "owner": "its owner's other runs",
    "reserved": "room in a budget",
    "ceiling": "a ceiling to lift",
    "hours": "active hours",
    "inbox": "room in the inbox",
    "account": "a damaged account",
    "node": "another node",
    "error": "another try after an error",
}
ORDINARY_WAITS = (
    waits.SESSION,
    waits.OWNER,
    waits.RESERVED,
    waits.HOURS,
)  # a trouble only once they are long

BEHIND = timedelta(seconds=5)
STALLED_AFTER = timedelta(minutes=1)
CEILINGS_NAMED = 5  # besides the store's

_ALL_IS_WELL = "The scheduler is running, and on time."


class Exhausted(NamedTuple):
    """A ceiling that has no room."""

    scope: str
    name: str
    lifts: str


@frozen
class Evidence:
    """What the troubles depend on, besides the figures of a `Health`."""

    last_start: datetime | None  # of any run; needed only while the scheduler is far behind
    failure: str | None  # one failing series, and its reason
    ceilings: Sequence[Exhausted]
    more_ceilings: bool  # there may be others, which were not looked at
    queued: Mapping[str, int]  # the series in the queues of each of `waits.KINDS`
    long_waits: Mapping[str, str]  # by kind: the reason of a wait that has become long


def judged(health: Health, evidence: Evidence) -> Health:
    """`health`, with its state, headline and troubles."""
    health = evolve(health, stalled=health.problem or _stall(health, evidence.last_start))
    found = [
        *of_pace(health),
        *of_lanes(health),
        *_of_ceilings(evidence.ceilings, more=evidence.more_ceilings),
        *_of_series(health, evidence.failure),
        *_of_receivers(health),
        *_of_waits(evidence),
    ]
    found.sort(key=lambda trouble: trouble.level is not Level.BAD)
    state, headline = (found[0].level, found[0].text) if found else (Level.OK, _ALL_IS_WELL)
    return evolve(health, state=state, headline=headline, troubles=tuple(found))


def _stall(health: Health, last_start: datetime | None) -> str | None:
    """Being behind is no stall while runs still start, or while every slot is in use."""
    if health.behind < STALLED_AFTER:
        return None
    if not health.running:
        return "Schedules are overdue, and no process is firing them."
    if _is_full(health) or (last_start is not None and health.now - last_start < STALLED_AFTER):
        return None
    return "Schedules are overdue and slots are free, but nothing has started for a minute."


def _is_full(health: Health) -> bool:
    """Whether every slot is in use. Those of a node that drains do not count."""
    firing = [node for node in health.nodes if not node.draining]
    return bool(firing) and all(node.running >= node.max_concurrent_runs for node in firing)


def _overdue(of: Health | LaneHealth) -> str:
    return f"{count_text(of.due)} due, the oldest for {spelled(timedelta(seconds=of.behind // timedelta(seconds=1)))}"


def of_pace(health: Health) -> Iterator[Trouble]:
    """Whether anything fires, and fires on time."""
    overdue = f" ({_overdue(health)})" if health.behind >= BEHIND else ""
    if health.problem:
        yield Trouble("store", Level.BAD, health.problem)
    elif health.nodes and all(node.draining for node in health.nodes):
        text = f"Every scheduler is draining, so nothing new starts{overdue}. Start another with `wakeful serve`."
        yield Trouble("no_scheduler", Level.BAD, text)
    elif not health.running:
        text = f"No scheduler is running, so nothing fires{overdue}. Start one with `wakeful serve`."
        yield Trouble("no_scheduler", Level.BAD, text)
    elif health.stalled:
        yield Trouble("stalled", Level.BAD, health.stalled, health.due)
    elif overdue:
        advice = " Every run slot is in use; see --max-concurrent-runs." * _is_full(health)
        text = f"The scheduler is running, but behind: {_overdue(health)}.{advice}"
        yield Trouble("behind", Level.WARNING, text, health.due)


def of_lanes(health: Health) -> Iterator[Trouble]:
    """The store's hold, and each lane that keeps runs from starting on time."""
    if health.on_hold:
        yield Trouble("hold", Level.WARNING, "The store is held, so nothing starts until `wakeful release`.")
    for lane in health.lanes:
        name, why = lane.name, f": {lane.reason.rstrip('.')}" if lane.reason else ""
        level = Level.BAD if lane.state in (PAUSED, UNHOSTED) else Level.WARNING
        if lane.state == HELD:
            if not health.on_hold:
                text = f"The lane {name} is held until `wakeful release {shlex.quote(name)}`."
                yield Trouble("hold", level, text, lane=name)
        elif lane.state in (PAUSED, RAMPING):
            yield Trouble(
                "lane", level, f"The lane {name} is {lane.state} because of an outage{why}.", lane=name
            )
        elif lane.state != OPEN and lane.behind >= BEHIND:
            yield Trouble(
                "lane", level, f"A lane is behind, with {_overdue(lane)}{why}.", lane.due, lane=name
            )
        elif lane.state == UNHOSTED:
            yield Trouble("lane", Level.WARNING, f"The series of one lane will not run{why}.", lane=name)


def _of_ceilings(ceilings: Sequence[Exhausted], *, more: bool) -> Iterator[Trouble]:
    named = CEILINGS_NAMED + any(each.scope == STORE for each in ceilings)
    for each in ceilings[:named]:
        text = f"There is no room under {each.name}. It lifts {each.lifts}."
        yield Trouble("ceiling", Level.BAD if each.scope == STORE else Level.WARNING, text, scope=each.scope)
    if (rest := len(ceilings) - named) > 0:
        text = f"There is no room in {'at least ' * more}{rest:,} more budget{'s' * (rest > 1)}."
        yield Trouble("ceiling", Level.WARNING, text, rest)


def _series(count: int) -> str:
    return "1 series is" if count == 1 else f"{count_text(count)} series are"


def _of_series(health: Health, failure: str | None) -> Iterator[Trouble]:
    if health.failing:
        which = f"{', such as' if health.failing > 1 else ':'} {failure}" if failure else ""
        yield Trouble("failing", Level.BAD, f"{_series(health.failing)} failing{which}.", health.failing)
    if broken := health.series.get(BROKEN):
        yield Trouble("broken", Level.BAD, f"{_series(broken)} broken, and cannot be read.", broken)


def _of_receivers(health: Health) -> Iterator[Trouble]:
    for each in health.receivers:
        if each.error is not None:
            text = f"Nothing is reaching {each.name}: {telling.first_line(each.error).rstrip('.')}."
            yield Trouble("receiver", Level.BAD, text, each.waiting, receiver=each.name)


def _of_waits(evidence: Evidence) -> Iterator[Trouble]:
    for kind, count in evidence.queued.items():
        text = f"{_series(count)} waiting for {WAITING_FOR[kind.removesuffix(':')]}"
        if kind not in ORDINARY_WAITS:
            yield Trouble("waiting", Level.BAD if kind == waits.ACCOUNT else Level.WARNING, f"{text}.", count)
        elif reason := evidence.long_waits.get(kind):
            text += f". One has waited for over {duration_text(LONG_WAIT)}: {reason}."
            yield Trouble("waiting", Level.WARNING, text, count)
