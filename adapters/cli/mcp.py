"""`wakeful mcp`: the `schedule` tool on stdio."""

import os
from collections.abc import Iterable
from typing import Any

import anyio
import click

from ...actors.api.scheduler import Scheduler
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import Budget
from ...kernel.model.options import OPTIONS, Setter
from ...kernel.model.parsing import parse_budget
from ...kernel.model.snapshots import EnclosingRun
from ...kernel.model.terms import Terms, read_defaults
from ...kernel.rules.requests import check_steps
from ..hosting.opening import open_scheduler
from ..tool import ScheduleTool
from .commands import command, pass_invocation
from .invocation import MEMORY, Invocation, default_tz
from .terminal import remark
from .workplaces import check_folder


def _defaults_from(flags: Iterable[str]) -> dict[str, Any]:
    given: dict[str, str] = {}
    for flag in flags:
        name, equals, value = flag.partition("=")
        if not equals:
            raise InvalidInput("default", f"{shown(flag)} is not NAME=VALUE. Write it like retries=2.")
        if name in given:
            raise InvalidInput("default", f"{shown(name)} is given twice. Keep one, with commas for a list.")
        given[name] = value
    return read_defaults(given)


def _within_a_run(defaults: dict[str, Any]) -> dict[str, Any]:
    """There the flags may be the agent's own words, so they set only what it could set with any command."""
    hosts = [name for name in defaults if OPTIONS[name].setter is Setter.HOST or name in ("agent", "model")]
    if hosts:
        remark(f"Inside a run these defaults are not used, and the run's own are: {', '.join(hosts)}.")
    return {name: value for name, value in defaults.items() if name not in hosts}


async def _check_within_a_run(tool: ScheduleTool, run: EnclosingRun, run_budget: Budget) -> None:
    """The tool takes its session and budgets for the host's word, and here they may be the agent's."""
    if tool.owner == run.owner and tool.session not in (run.session, run.owner):
        await tool.scheduler.for_owner(run.owner, parent=run.key).check_session(tool.session)
    check_steps(run_budget, tool.scheduler.settings)


@command(
    examples="""
    claude mcp add wakeful -- wakeful mcp --session assistant --tz Europe/Berlin
    wakeful mcp --default retries=2 --default timeout=10m
    """
)
@click.option(
    "--session",
    help="The conversation that schedules belong to and wake. Default: the run's, else WAKEFUL_SESSION, else mcp.",
)
@click.option("--tz", metavar="ZONE", help="The user's zone. Default: WAKEFUL_TZ, or UTC.")
@click.option("--owner", help="Whose schedules it sees. Default: the session.")
@click.option("--floor", default="1m", metavar="DURATION", help="The least time between runs. Default 1m.")
@click.option(
    "--monitor-name", "monitors", metavar="NAME", multiple=True, help="Offer this registered monitor."
)
@click.option("--agent", "agents", metavar="NAME", multiple=True, help="Offer this named agent.")
@click.option(
    "--signal",
    "signals",
    metavar="NAME",
    multiple=True,
    help="Offer only these signals. It may be a pattern.",
)
@click.option(
    "--default",
    "default_flags",
    metavar="NAME=VALUE",
    multiple=True,
    help="A schedule option for all that the model makes, such as retries=2. May be repeated.",
)
@click.option("--run-budget", metavar="BUDGET", help="Each new schedule's, and the most that it may ask for.")
@click.option("--daily-budget", metavar="BUDGET", help="Likewise, for a UTC day.")
@click.option("--monthly-budget", metavar="BUDGET", help="Likewise, for a UTC calendar month.")
@click.option("--total-budget", metavar="BUDGET", help="Likewise, for its life.")
@pass_invocation
def mcp(
    invocation: Invocation,
    /,
    session: str | None,
    tz: str | None,
    owner: str | None,
    floor: str,
    monitors: tuple[str, ...],
    agents: tuple[str, ...],
    signals: tuple[str, ...],
    default_flags: tuple[str, ...],
    **budgets: str | None,
) -> None:
    """Serve the `schedule` tool to an MCP client on stdio.

    It only changes the store. Run `wakeful serve` on the same store to fire what it adds.
    """
    from ..mcp import serve_stdio

    defaults = _defaults_from(default_flags)
    if invocation.key:
        invocation.require_store()
        defaults, agents = _within_a_run(defaults), ()
    check_folder(Terms(defaults=defaults).sample())
    limits: dict[str, Any] = {
        name: parse_budget(text, name) for name, text in budgets.items() if text is not None
    }

    async def tool_of(scheduler: Scheduler) -> ScheduleTool:
        run = await scheduler.enclosing_run(invocation.key)
        default = run.owner if run else os.environ.get("WAKEFUL_SESSION") or "mcp"
        tool = ScheduleTool(
            scheduler,
            session=default if session is None else session,
            tz=tz or default_tz(),
            owner=owner,
            parent=invocation.key,
            floor=floor,
            monitors=monitors,
            agents=agents,
            signals=signals or None,
            defaults=defaults,
            **limits,
        )
        if run is not None:
            await _check_within_a_run(tool, run, limits.get("run_budget") or Budget())
        return tool

    async def run() -> None:
        if invocation.missing:  # so that a wrong flag leaves no new store behind
            async with open_scheduler(MEMORY) as rehearsal:
                await tool_of(rehearsal)
        async with open_scheduler(invocation.location) as scheduler:
            await serve_stdio(await tool_of(scheduler))

    anyio.run(run)
