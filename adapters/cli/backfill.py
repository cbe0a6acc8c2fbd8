"""`wakeful schedule backfill`: running past occurrences."""

import click
from attrs import evolve

from ...kernel.model.schedule import DEFAULT_LANE
from ...kernel.model.snapshots import Backfill, Series
from ...kernel.time import units
from ..display.backfills import plan_lines
from ..display.views import view
from . import screens
from .caller import Caller
from .commands import command, json_option, pass_invocation
from .flags import complete_series, owner_option
from .invocation import Invocation
from .lanes import remark_on_stoppages
from .terminal import confirm, counted, remark, say, say_json, say_pairs


@command(
    examples="""
    wakeful schedule backfill nightly --from "7d ago" --dry-run
    wakeful schedule backfill nightly --from 2025-07-01 --to 2025-07-07 --redo
    wakeful schedule backfill nightly --stop
    """
)
@click.argument("series", shell_complete=complete_series)
@owner_option()
@click.option("--from", "start", metavar="TIME", help="The start of the span, in the series' zone.")
@click.option("--to", "end", metavar="TIME", help="Its end. A date alone includes that day. Default: now.")
@click.option("--redo", is_flag=True, help="Also run those that succeeded, or that history no longer covers.")
@click.option("--dry-run", is_flag=True, help="Print the plan, and start nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--stop", is_flag=True, help="End the backfill that is under way.")
@json_option
@pass_invocation
def backfill(
    invocation: Invocation,
    series: str,
    owner: str | None,
    start: str | None,
    end: str | None,
    redo: bool,
    dry_run: bool,
    yes: bool,
    stop: bool,
    as_json: bool,
) -> None:
    """Run the past occurrences that have no successful run.

    It shows how many there are and what they may cost, and asks. They go one at a time, behind live work.
    """
    if stop:
        if start or end or redo or dry_run:
            raise click.UsageError(
                "--stop ends the whole backfill. Leave out --from, --to, --redo and --dry-run."
            )
        return invocation.run(lambda caller: _stop(caller, series, owner, as_json))
    if start is None:
        raise click.UsageError('Give --from, such as --from "7d ago", or --stop.')
    invocation.operator_only("start a backfill")

    async def planned(caller: Caller) -> tuple[Series, Backfill]:
        found = await caller.get(series, owner)
        span = units.past_span(start, end or "now", found.schedule.trigger.tz, caller.scheduler.clock.now())
        return found, await caller.scheduler.plan_backfill(found, *span, redo=redo)

    found, plan = invocation.run(planned)
    starts = bool(plan.runs) and not dry_run
    if not as_json or (starts and not yes):
        _show(found, plan, err=as_json)
    if starts:
        if not yes:
            confirm(f"Start {counted(plan.runs, 'run')}?", "A backfill may cost money")
        plan = invocation.run(lambda caller: _start(caller, found, plan, redo))
    if as_json:
        say_json(view(plan) | {"runs": plan.runs, "started": starts})
    elif starts:
        say(f"Queued {counted(plan.runs, 'run')}. `wakeful schedule backfill {found.id} --stop` ends it.")


def _show(series: Series, plan: Backfill, *, err: bool) -> None:
    write = remark if err else say
    write(f"Backfill of {screens.title(series)}")
    say_pairs(plan_lines(plan, series.schedule.trigger.tz), write)
    if plan.succeeded or plan.unknown:
        remark("--redo also runs those that succeeded, or that history no longer covers.")


async def _start(caller: Caller, series: Series, plan: Backfill, redo: bool) -> Backfill:
    """The span is that of the runs that were shown, so none that has fallen due since is added."""
    started = await caller.scheduler.backfill(series, plan.due_times[0], plan.due_times[-1], redo=redo)
    remark_on_stoppages(await caller.status(), series.schedule.agent or DEFAULT_LANE)
    return evolve(plan, due_times=started.due_times)


async def _stop(caller: Caller, series: str, owner: str | None, as_json: bool) -> None:
    found = await caller.get(series, owner)
    dropped = await caller.api.stop_backfill(found)
    if as_json:
        say_json({"series_id": found.id, "dropped": dropped})
    elif dropped:
        say(f"Stopped the backfill of {screens.title(found)}. {counted(dropped, 'run')} will not start.")
    else:
        say(f"No run of a backfill of {screens.title(found)} is left to start.")
