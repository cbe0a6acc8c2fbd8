"""`wakeful schedule ls` and `runs`: finding series and runs."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import click

from ...actors.api.listing import HealthFilter, span_of
from ...kernel.model.snapshots import Outcome, Status
from ...kernel.state.positions import RunOrder, SeriesOrder
from ...kernel.state.series import BROKEN
from . import screens
from .caller import Caller
from .commands import command, pass_invocation
from .flags import complete_series, owner_option
from .invocation import Invocation, default_tz
from .listing import Listing, listing_options


def _choice(values: Iterable[str]) -> "click.Choice[str]":
    return click.Choice(list(map(str, values)), case_sensitive=False)


@command(
    examples="""
    wakeful schedule ls --status active --search deploy
    wakeful schedule ls --search "reconcile invoices" --order newest
    wakeful schedule ls --health failing
    wakeful schedule ls --mission launch --json
    """
)
@click.option(
    "--status",
    type=_choice([*Status, BROKEN]),
    multiple=True,
    help="Only this status; may be repeated.",
)
@click.option("--mission", help="Only this mission's.")
@owner_option("Only this owner's.")
@click.option(
    "--search",
    metavar="WORDS",
    help="Only those with all of these in their name, session or prompt, or with this id.",
)
@click.option("--health", type=_choice(HealthFilter), help="Only those that are failing, or waiting.")
@click.option(
    "--order", type=_choice(SeriesOrder), default="oldest", show_default=True, help="Which come first."
)
@listing_options
@pass_invocation
def ls(
    invocation: Invocation,
    /,
    status: tuple[str, ...],
    mission: str | None,
    owner: str | None,
    search: str | None,
    health: str | None,
    order: str,
    **paging: Any,
) -> None:
    """List series."""
    filtered = status or mission or owner or search or health or paging["after"]

    async def work(caller: Caller) -> None:
        await Listing(**paging).say(
            partial(
                caller.series,
                owner,
                status=status,
                mission=mission,
                search=search,
                health=health,
                order=order,
            ),
            cursor=lambda series: series.cursor,
            table=screens.series_table(),
            row=partial(screens.series_row, now=caller.scheduler.clock.now()),
            empty="No series match." if filtered else "No series. Add one with `wakeful schedule create`.",
        )

    invocation.run(work, if_missing="empty")


@command(
    examples="""
    wakeful schedule runs
    wakeful schedule runs --from "12h ago" --outcome failed --outcome timed_out
    wakeful schedule runs --from yesterday --order cost --limit 10
    wakeful schedule runs nightly --limit 1 --json      # with the whole reply
    """
)
@click.argument("series", required=False, shell_complete=complete_series)
@owner_option()
@click.option("--from", "start", metavar="TIME", help="Only those that started from this time.")
@click.option("--to", "end", metavar="TIME", help="Only those that started up to this time, or on this date.")
@click.option("--outcome", type=_choice(Outcome), multiple=True, help="Only this outcome; may be repeated.")
@click.option("--lane", help="Only this lane's: a named agent, or default.")
@click.option(
    "--order", type=_choice(RunOrder), default="newest", show_default=True, help="Which come first."
)
@listing_options
@pass_invocation
def runs(
    invocation: Invocation,
    /,
    series: str | None,
    owner: str | None,
    start: str | None,
    end: str | None,
    outcome: tuple[str, ...],
    lane: str | None,
    order: str,
    **paging: Any,
) -> None:
    """List the runs of one series, of one owner or of all."""
    filtered = start or end or outcome or lane or paging["after"]

    async def work(caller: Caller) -> None:
        first, last = span_of({"--from": start, "--to": end}, default_tz(), caller.scheduler.clock.now())
        await Listing(**paging).say(
            partial(
                caller.runs, series, owner, start=first, end=last, outcome=outcome, lane=lane, order=order
            ),
            cursor=lambda run: run.cursor,
            table=screens.run_table(),
            row=partial(screens.run_row, now=caller.scheduler.clock.now(), tz=default_tz()),
            empty="No runs match." if filtered else "No runs are on record.",
        )

    invocation.run(work, if_missing="empty" if series is None else "refuse")
