"""`wakeful hold` and `release`."""

import click

from ...kernel.model.snapshots import Health
from .caller import Caller
from .commands import command, json_option, pass_invocation
from .invocation import Invocation
from .lanes import complete_lane, stoppages
from .terminal import counted, remark, say, say_json

_lane = click.argument("lane", required=False, shell_complete=complete_lane)


@command(
    examples="""
    wakeful hold                # the whole store
    wakeful hold claude         # one lane
    wakeful hold default        # the series that name no agent
    """
)
@_lane
@json_option
@pass_invocation
def hold(invocation: Invocation, lane: str | None, as_json: bool) -> None:
    """Start no run, in the store or one lane, until `release`.

    Runs in progress go on. A hold lasts through restarts.
    """
    invocation.operator_only("hold the store or a lane")

    async def work(caller: Caller) -> Health:
        await caller.scheduler.hold(lane)
        return await caller.scheduler.status()

    health = invocation.run(work)
    if as_json:
        say_json(health)
        return
    say(f"Held {_title(lane)}. Nothing starts there until it is released.")
    running = sum(each.running for each in health.lanes if each.name == lane)
    if count := running if lane else health.runs_in_progress:
        say(f"Still in progress: {counted(count, 'run')}. `wakeful schedule stop` ends one.")


@command(
    examples="""
    wakeful release
    wakeful release claude
    """
)
@_lane
@json_option
@pass_invocation
def release(invocation: Invocation, lane: str | None, as_json: bool) -> None:
    """Lift a hold. Each series that fell due fires once."""
    invocation.operator_only("release the store or a lane")

    async def work(caller: Caller) -> Health:
        await caller.scheduler.release(lane)
        return await caller.scheduler.status()

    health = invocation.run(work)
    say_json(health) if as_json else say(f"Released {_title(lane)}.")
    for sentence in stoppages(health):
        remark(sentence)


def _title(lane: str | None) -> str:
    return "the store" if lane is None else f"the lane {lane}"
