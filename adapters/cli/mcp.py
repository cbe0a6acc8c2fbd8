"""`wakeful mcp`: the `schedule` tool on stdio."""

import anyio
import click

from ...actors.api.scheduler import Scheduler
from ...kernel.model.parsing import parse_budget
from ..hosting.opening import open_scheduler
from ..tool import ScheduleTool
from .commands import command, pass_invocation
from .invocation import MEMORY, Invocation, default_tz


@command(
    examples="""
    claude mcp add wakeful -- wakeful mcp --session assistant --tz Europe/Berlin
    """
)
@click.option(
    "--session",
    envvar="WAKEFUL_SESSION",
    default="mcp",
    help="The conversation that schedules belong to and wake. Default: WAKEFUL_SESSION, or mcp.",
)
@click.option("--tz", metavar="ZONE", help="The user's zone. Default: WAKEFUL_TZ, or UTC.")
@click.option("--owner", help="Whose schedules it sees. Default: the session.")
@click.option("--floor", default="1m", metavar="DURATION", help="The least time between runs. Default 1m.")
@click.option(
    "--monitor-name", "monitors", metavar="NAME", multiple=True, help="Offer this registered monitor."
)
@click.option("--run-budget", metavar="BUDGET", help="Each new schedule's, and the most that it may ask for.")
@click.option("--daily-budget", metavar="BUDGET", help="Likewise, for a UTC day.")
@click.option("--total-budget", metavar="BUDGET", help="Likewise, for its life.")
@pass_invocation
def mcp(
    invocation: Invocation,
    /,
    session: str,
    tz: str | None,
    owner: str | None,
    floor: str,
    monitors: tuple[str, ...],
    **budgets: str | None,
) -> None:
    """Serve the `schedule` tool to an MCP client on stdio.

    It only changes the store. Run `wakeful serve` on the same store to fire what it adds.
    """
    from ..mcp import serve_stdio

    limits = {name: parse_budget(text, name) for name, text in budgets.items() if text is not None}

    def tool_of(scheduler: Scheduler) -> ScheduleTool:
        return ScheduleTool(
            scheduler,
            session=session,
            tz=tz or default_tz(),
            owner=owner,
            parent=invocation.key,
            floor=floor,
            monitors=monitors,
            **limits,
        )

    async def run() -> None:
        if invocation.missing:  # so that a wrong flag leaves no new store behind
            async with open_scheduler(MEMORY) as rehearsal:
                tool_of(rehearsal)
        async with open_scheduler(invocation.location) as scheduler:
            await serve_stdio(tool_of(scheduler))

    anyio.run(run)
