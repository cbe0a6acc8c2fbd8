"""Lanes and holds as people read them."""

import click
from click.shell_completion import CompletionItem

from ...kernel.model.snapshots import Health
from ...kernel.model.wording import count_text
from ...kernel.rules import troubles
from .caller import Caller
from .flags import completions
from .screens import NOT_RUNNING
from .terminal import Table, remark


def stoppages(health: Health, only: str | None = None) -> list[str]:
    """A sentence for the store's hold, and one for each lane that keeps runs from starting on time."""
    return [each.text for each in troubles.of_lanes(health) if only is None or each.lane in (None, only)]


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
            count_text(lane.due),
            lane.rate or "-",
            lane.reason or "",
        ]
        for lane in health.lanes
    )


def complete_lane(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    async def names(caller: Caller) -> list[str]:
        return [lane.name for lane in (await caller.scheduler.status()).lanes]

    return completions(context, typed, names)
