"""Series that follow one another: which ends of a run count, and the order in which to declare them."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from ..errors import InvalidInput
from ..model.schedule import Schedule
from ..state.runs import FAILURES, OVER_BUDGET, SILENT, SUCCESSES, RunState
from ..state.series import SeriesState
from ..time.listeners import After, On
from ..time.triggers import Timed, parts_of
from .results import Ending, Settlement

_NAMED_IN_A_CYCLE = 10


def results(on: On) -> tuple[On, ...]:
    return (On.OK, On.FAILED) if on is On.ANY else (on,)


def pass_on(series: SeriesState, run: RunState, out: Settlement, ending: Ending | None = None) -> None:
    """For a run's final outcome. A skip, a run that someone stopped and a monitor with no news wake nobody."""
    if run.outcome in SUCCESSES:
        result = None if run.outcome == SILENT and ending and not ending.called else On.OK
    elif run.outcome in FAILURES or run.outcome == OVER_BUDGET or (ending and ending.cut_short):
        result = On.FAILED
    else:
        result = None
    if result is not None and result in (series.followed or ()):
        out.links += ((result, run),)


def leaders(schedule: Schedule) -> list[str]:
    if isinstance(schedule.trigger, Timed):
        return []
    return [each.series for each in parts_of(schedule.trigger)[1] if isinstance(each, After)]


def in_order(schedules: Sequence[Schedule]) -> Sequence[int]:
    """Their indexes, with each after those that it follows by name."""
    if not any(map(leaders, schedules)):
        return range(len(schedules))
    named: dict[tuple[str | None, str | None], int] = {}
    sorter = TopologicalSorter[int]()
    for index, each in enumerate(schedules):
        earlier = named.get((each.name, each.owner)) if each.name else None
        sorter.add(index, *(() if earlier is None else (earlier,)))
        named[each.name, each.owner] = index
    for index, each in enumerate(schedules):
        found = (named.get((name, each.owner), named.get((name, None))) for name in leaders(each))
        sorter.add(index, *(leader for leader in found if leader is not None))
    try:
        return list(sorter.static_order())
    except CycleError as error:
        raise cycle([f'"{schedules[index].name}"' for index in error.args[1]]) from None


def cycle(labels: Sequence[str]) -> InvalidInput:
    """Each of `labels` would wake the next, and the last is the first again."""
    path = labels if len(labels) <= _NAMED_IN_A_CYCLE else [*labels[:5], "...", *labels[-4:]]
    return InvalidInput(
        "after_series",
        f"these would wake each other for ever: {', then '.join(path)}. Give one of them a time or a signal instead.",
    )
