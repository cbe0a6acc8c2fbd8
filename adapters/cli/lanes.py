"""Lanes and holds as people read them."""

import shlex
from collections.abc import Iterator
from datetime import timedelta

import click
from click.shell_completion import CompletionItem

from ...kernel.model.snapshots import Health, LaneHealth
from ...kernel.rules.lanes import HELD, OPEN, PAUSED, RAMPING
from ..display.views import spelled
from .caller import Caller
from .flags import completions
from .screens import NOT_RUNNING
from .terminal import Table, remark

BEHIND = timedelta(seconds=5)


def overdue(of: Health | LaneHealth) -> str:
    return f"{of.due:,} due, the oldest for {spelled(timedelta(seconds=of.behind // timedelta(seconds=1)))}"


def stoppages(health: Health, only: str | None = None) -> Iterator[str]:
    """A sentence for the store's hold, and one for each lane that keeps runs from starting on time."""
    if health.on_hold:
        yield "The store is held, so nothing starts until `wakeful release`."
    for lane in (each for each in health.lanes if only in (None, each.name)):
        why = f": {lane.reason.rstrip('.')}" if lane.reason else ""
        if lane.state == HELD:
            if not health.on_hold:
                yield f"The lane {lane.name} is held until `wakeful release {shlex.quote(lane.name)}`."
        elif lane.state in (PAUSED, RAMPING):
            yield f"The lane {lane.name} is {lane.state} because of an outage{why}."
        elif lane.state != OPEN and lane.behind >= BEHIND:
            yield f"A lane is behind, with {overdue(lane)}{why}."


def remark_on_stoppages(health: Health, only: str | None = None) -> None:
    """For a command that has just asked for a run."""
    for sentence in stoppages(health, only):
        remark(sentence)
    if not health.running:
        remark(NOT_RUNNING)


def say_lanes(health: Health) -> None:
    Table("LANE", "STATE", "RUNS", "DUE", "RATE", "WHY").say(
        [
            lane.name + " (free)" * lane.free,
            lane.state,
            f"{lane.running:,}" + (f" of {lane.limit:,}" if lane.limit else ""),
            f"{lane.due:,}",
            lane.rate or "-",
            lane.reason or "",
        ]
        for lane in health.lanes
    )


def complete_lane(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    async def names(caller: Caller) -> list[str]:
        return [lane.name for lane in (await caller.scheduler.status()).lanes]

    return completions(context, typed, names)
